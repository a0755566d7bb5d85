"""An estimator as a model file, and as a pickle.

A file holds its class's name, its parameters and its fitted state. A pickle holds its attributes as they
are, and the state as a file's bytes: no private class appears in it, so any of them may move or change.
"""

import inspect
import io
import os
from pathlib import Path
from typing import Any

from sklearn.base import ClassifierMixin

from fastforest._estimator.checks import check_parameters, integer_from, is_function
from fastforest._estimator.state import FittedState
from fastforest._input.messages import listing, warn
from fastforest._storage.container import (
    VERSION,
    Reader,
    UnstorableError,
    Writer,
    check_version,
    reading,
    refuse_unknown,
    require,
)
from fastforest._storage.records import Record
from fastforest._storage.streams import replacing
from fastforest._storage.values import decode, encode

PICKLE_KEY = "_fastforest"
# The only classes that a file may name. Nothing is ever imported by name.
REGISTRY: dict[str, type[Any]] = {}


def is_registered(cls: type[Any]) -> bool:
    """Return whether this very class is registered, and not just one of its bases."""
    return REGISTRY.get(cls.__name__) is cls


def _read_state(record: Record, model: Any) -> FittedState:
    # The tags may rest on parameters, which a model that is being unpickled does not have yet.
    return model._state_class.read(record, isinstance(model, ClassifierMixin))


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


def _defaults_of(cls: type[Any]) -> dict[str, Any]:
    """Return a registered class's parameters with their defaults."""
    return {name: parameter.default for name, parameter in inspect.signature(cls).parameters.items()}


def write_model(model: Any, writer: Writer) -> dict[str, Any]:
    """Write an estimator, fitted or not, and return its entry in the manifest."""
    if not is_registered(type(model)):
        raise UnstorableError(f"the class {type(model).__name__}, which is not one of fastforest's own")
    # Loading makes the same checks, and a file that will not load must not replace one that will.
    _check_parameters(model)
    parameters = model.get_params(deep=False)
    if extras := [name for name in vars(model) if name not in (*parameters, "_state")]:
        warn(f"A model file leaves out added attributes: {listing(extras)}. A pickle would keep them.")
    written = {name: _write_parameter(name, value, writer) for name, value in parameters.items()}
    entry = {"class": type(model).__name__, "parameters": written}
    return entry if model._state is None else entry | {"fitted": model._state.write(writer)}


def _check_parameters(model: Any) -> None:
    # The limit on n_estimators is for a fit. A model of version 1 may have asked for more, and stopped early.
    check_parameters(model, {**model._choices, "n_estimators": (integer_from(1),)})


def _write_parameter(name: str, value: Any, writer: Writer) -> Any:
    if name == "oob_score" and callable(value):
        warn(
            "A model file cannot hold a function, so oob_score is saved as True. oob_score_ keeps its "
            "value, but set oob_score again before fitting the loaded model. A pickle would keep it."
        )
        return True
    if name == "loss" and is_function(value):  # Predictions do not need it, and a fit asks for it again.
        return "custom"
    if name == "interaction_cst" and isinstance(value, list | tuple):  # A file holds no sets.
        value = [sorted(own, key=str) if isinstance(own, set | frozenset) else own for own in value]
    try:
        if hasattr(value, "get_params"):
            return {"$model": write_model(value, writer)}
        return encode(value, writer)
    except UnstorableError as error:
        raise UnstorableError(f"{error} in the parameter '{name}'") from error


def read_model(record: Record) -> Any:
    """Return an estimator. A parameter that is newer than the file takes its default."""
    with record:
        class_name = record.raw("class")
        require(type(class_name) is str, "it names no class")
        if class_name not in REGISTRY:
            refuse_unknown(f"a model of the class {class_name!r:.80}")
        cls = REGISTRY[class_name]
        with record.record("parameters") as given:
            model = cls(**{name: _read_parameter(given, name) for name in _defaults_of(cls) if name in given})
        _check_parameters(model)
        return model._adopt(_read_state(record.record("fitted"), model)) if "fitted" in record else model


def _read_parameter(parameters: Record, name: str) -> Any:
    encoded = parameters.raw(name)
    if type(encoded) is dict and list(encoded) == ["$model"]:
        return read_model(Record(encoded["$model"], parameters.reader, "a nested model"))
    return decode(encoded, parameters.reader)


def pack_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return what a pickle holds for an estimator with these attributes."""
    packed: dict[str, Any] = {"version": VERSION}
    if (state := attributes.get("_state")) is not None:
        file = io.BytesIO()
        writer = Writer(file, objects=[])
        writer.finish({"fitted": state.write(writer)})
        packed |= {"bytes": file.getvalue(), "objects": writer.objects}
    # The result stays flat, since subclasses are used to adding to it and deleting from it by name.
    return {name: value for name, value in attributes.items() if name != "_state"} | {PICKLE_KEY: packed}


def unpack_attributes(pickled: dict[str, Any], model: object) -> dict[str, Any]:
    """Return the attributes of a model, with defaults for the parameters that are newer than its pickle."""
    attributes = dict(pickled)
    # A subclass's own __getstate__ may have returned its __dict__.
    packed = attributes.pop(PICKLE_KEY, {"version": VERSION})
    cls = type(model)
    for base in filter(is_registered, cls.__mro__):
        for name, default in _defaults_of(base).items():
            if name not in attributes and not hasattr(cls, name):
                attributes[name] = default
    with reading(f"The pickle of a {cls.__name__}"):
        check_version(packed["version"])
        if "bytes" in packed:
            reader = Reader(io.BytesIO(packed["bytes"]), packed["objects"])
            with Record(reader.manifest, reader, "the manifest") as manifest:
                attributes["_state"] = _read_state(manifest.record("fitted"), model)
    return attributes
