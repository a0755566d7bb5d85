"""A `FittedState` as named parts: one for each of its fields that holds anything."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from fastforest._estimator.state import NO_TREES, FittedState
from fastforest._input.stored import schema_from_state, schema_to_state
from fastforest._learners.adaboost.stored import read_rounds, write_rounds
from fastforest._learners.bagged.stored import (
    read_out_of_bag,
    read_sampling,
    write_out_of_bag,
    write_sampling,
)
from fastforest._learners.ensemble.stored import read_members, read_tree_class, write_members
from fastforest._learners.ensemble.templates import check_templates, read_templates, write_templates
from fastforest._learners.forest.stored import read_leaf_targets, write_leaf_targets
from fastforest._learners.gradient_boosting.stored import read_boosting, write_boosting
from fastforest._storage.container import CLAIMS_PER_BYTE, Writer
from fastforest._storage.errors import UnstorableError, require
from fastforest._storage.records import Record
from fastforest._storage.registry import Layout, layout_of
from fastforest._storage.trees import read_trees, write_trees
from fastforest._storage.values import decode_labels, encode, encode_labels


class Part(NamedTuple):
    """How one field is stored.

    Attributes
    ----------
    write : callable
        Takes the field's value and the writer, and returns a JSON object.
    read : callable
        Takes that object and the parts read before it, checks it against them, and returns the value.
    """

    write: Callable[[Any, Writer], dict[str, Any]]
    read: Callable[[Record, dict[str, Any]], Any]


def _read_classes(record: Record, earlier: dict[str, Any]) -> tuple[NDArray[Any], ...]:
    classes = tuple(
        decode_labels(output.raw("labels"), record.reader) for output in record.records("outputs")
    )
    require(all(labels.ndim == 1 and len(labels) for labels in classes), "an output has no classes")
    require(all(len(set(labels.tolist())) == len(labels) for labels in classes), "a class is repeated")
    return classes


# In the order in which they are read. The names are those of the fields, and are part of the format.
PARTS = {
    "schema": Part(
        lambda schema, writer: {"state": encode(schema_to_state(schema), writer)},
        lambda record, earlier: schema_from_state(record.value("state")),
    ),
    "classes": Part(
        lambda classes, writer: {"outputs": [{"labels": encode_labels(own, writer)} for own in classes]},
        _read_classes,
    ),
    "ensemble": Part(write_trees, lambda record, earlier: read_trees(record, earlier["schema"])),
    "max_features": Part(
        lambda count, writer: {"count": int(count)},
        lambda record, earlier: record.integer("count", 1, earlier["schema"].n_columns),
    ),
    "tree_class": Part(
        lambda name, writer: {"name": name},
        lambda record, earlier: read_tree_class(record, bool(earlier["classes"])),
    ),
    "members": Part(write_members, lambda record, earlier: read_members(record)),
    "sampling": Part(write_sampling, read_sampling),
    "out_of_bag": Part(
        write_out_of_bag,
        lambda record, earlier: read_out_of_bag(
            record, earlier.get("sampling"), (earlier.get("members") or earlier["ensemble"].trees[0]).width
        ),
    ),
    "boosting": Part(write_boosting, read_boosting),
    "rounds": Part(write_rounds, read_rounds),
    "leaf_targets": Part(write_leaf_targets, read_leaf_targets),
    "templates": Part(write_templates, lambda record, earlier: read_templates(record)),
}
# For a user's class that derives from an abstract base alone.
ANY_PARTS = Layout(("schema", "ensemble", "max_features"), tuple(PARTS))


def write_state(state: FittedState, writer: Writer) -> dict[str, Any]:
    """Write a fitted state, and return its entry in the manifest."""
    writer.claim(_most_values(state))
    written = {}
    for name, value in (state.__getstate__() | {"schema": state.used_schema}).items():
        # Leaving out what is empty lets an earlier release read a model that uses nothing new.
        if value is None or (type(value) is tuple and not value):
            continue
        try:
            written[name] = PARTS[name].write(value, writer)
        except UnstorableError as error:
            raise UnstorableError(f"{error} in its {name}") from error
    return written


def read_state(record: Record, model: object) -> FittedState:
    """Return a fitted state, checked as one for this model."""
    layout = layout_of(type(model)) or ANY_PARTS
    if "members" in record and layout.with_members:
        layout = layout.with_members
    parts: dict[str, Any] = {"classes": (), "ensemble": NO_TREES}
    with record:
        for name, part in PARTS.items():
            if name in layout.required or (name in layout.optional and name in record):
                with record.record(name) as fields:
                    parts[name] = part.read(fields, parts)
    # The tags may rest on parameters, which a model that is being unpickled does not have yet.
    is_classifier = isinstance(model, ClassifierMixin)
    require(bool(parts["classes"]) == is_classifier, "a classifier has classes, and a regressor none")
    state = FittedState(**parts)
    record.reader.claim(_most_values(state), "values for its nodes or predictions")
    for check in layout.checks:
        check(state)
    if state.templates:
        check_templates(state)
    return state


def _most_values(state: FittedState) -> int:
    """Return the size of the largest `tree_.value`, or of a modest batch of predictions if that is more."""
    if state.members:
        return 0
    trees = state.ensemble.trees
    # `tree_.value` pads each output to the most classes that any has.
    width = max(trees[0].width, len(state.classes) * max(map(len, state.classes), default=0))
    return width * max(CLAIMS_PER_BYTE, max(tree.n_nodes for tree in trees))
