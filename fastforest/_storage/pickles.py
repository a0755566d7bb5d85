"""An estimator's state for pickle: its attributes as they are, and what it learned as a model file's bytes.

No class of the package's own appears in it, so that any of them may move or change.
"""

import io
from typing import Any

from fastforest._storage.container import VERSION, Reader, Writer, check_version
from fastforest._storage.errors import reading
from fastforest._storage.models import defaults_of
from fastforest._storage.parts import read_state, write_state
from fastforest._storage.records import Record
from fastforest._storage.registry import is_registered

KEY = "_fastforest"


def pack_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return what a pickle holds for an estimator with these attributes."""
    packed: dict[str, Any] = {"version": VERSION}
    if (state := attributes.get("_state")) is not None:
        file = io.BytesIO()
        writer = Writer(file, objects=[])
        writer.finish({"fitted": write_state(state, writer)})
        packed |= {"bytes": file.getvalue(), "objects": writer.objects}
    # The result stays flat, since subclasses are used to adding to it and deleting from it by name.
    return {name: value for name, value in attributes.items() if name != "_state"} | {KEY: packed}


def unpack_attributes(pickled: dict[str, Any], model: object) -> dict[str, Any]:
    """Return the attributes of a model, with defaults for the parameters that are newer than its pickle."""
    attributes = dict(pickled)
    # A subclass's own __getstate__ may have returned its __dict__.
    packed = attributes.pop(KEY, {"version": VERSION})
    cls = type(model)
    for base in filter(is_registered, cls.__mro__):
        for name, default in defaults_of(base).items():
            if name not in attributes and not hasattr(cls, name):
                attributes[name] = default
    with reading(f"The pickle of a {cls.__name__}"):
        check_version(packed["version"])
        if "bytes" in packed:
            reader = Reader(io.BytesIO(packed["bytes"]), packed["objects"])
            with Record(reader.manifest, reader, "the manifest") as manifest:
                attributes["_state"] = read_state(manifest.record("fitted"), model)
    return attributes
