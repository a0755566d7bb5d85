"""Saving a model to a path, and loading it."""

import io
import os
from pathlib import Path
from typing import Any

from fastforest._storage.atomic import replacing
from fastforest._storage.container import Reader, Writer
from fastforest._storage.errors import UnstorableError, reading, require
from fastforest._storage.models import read_model, write_model
from fastforest._storage.records import Record


def save_model(model: object, path: str | os.PathLike[str]) -> None:
    """Write a model file, or leave `path` as it was."""
    try:
        with replacing(path) as file:
            writer = Writer(file)
            writer.finish(write_model(model, writer))
    except UnstorableError as error:
        raise TypeError(f"A model file cannot hold {error}. Change that, or pickle the model.") from error


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, in this release or any earlier one, on any machine.

    Unlike unpickling, this runs no code from the file. Every size and index is checked first.

    Parameters
    ----------
    path : str or path-like
        The model file.

    Returns
    -------
    estimator
        The model, of the class that was saved, with its parameters and all that it had learned.

    Raises
    ------
    ValueError
        If the file is empty, cut short, altered, not a model file, or from a newer release. The message
        says which.
    OSError
        If the file cannot be read.
    """
    with Path(path).open("rb") as file, reading(f"The file {os.fspath(path)!r}"):
        reader = Reader(file if file.seekable() else io.BytesIO(file.read()))
        manifest = Record(reader.manifest, reader, "the manifest")
        require("fitted" in manifest, "it holds nothing fitted")
        return read_model(manifest)
