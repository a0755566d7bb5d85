"""What an ensemble of any `estimator` keeps: the class of its trees, or members that only a pickle holds."""

from typing import Any

import numpy as np

from fastforest._engine.predict.predictor import Ensemble
from fastforest._estimator.state import FittedState, Members
from fastforest._model.nodes import NO_FEATURE, split_features
from fastforest._storage.container import Writer
from fastforest._storage.errors import UnstorableError, require
from fastforest._storage.records import Record
from fastforest._storage.trees import MAX_COUNT
from fastforest._storage.values import encode

CLASSIC_TREES = ("ID3Classifier", "C45Classifier")


def write_members(members: Members, writer: Writer) -> dict[str, Any]:
    """Leave the members to the pickle that surrounds the bytes."""
    if writer.objects is None:
        raise UnstorableError(f"a fitted {type(members.estimators[0]).__name__}")
    # Each is kept whole, even one that is a mapping.
    writer.objects.append(members.estimators)
    return {"estimators": {"$object": len(writer.objects) - 1}, "width": encode(members.width, writer)}


def read_members(record: Record) -> Members:
    """Return the members of a pickled ensemble."""
    estimators = record.value("estimators")
    require(record.reader.objects and type(estimators) is tuple and estimators, "only a pickle holds members")
    return Members(estimators, record.integer("width", 1, MAX_COUNT))


def read_tree_class(record: Record, is_classifier: bool) -> str:
    """Return the name of the class of an ensemble's trees."""
    name = record.raw("name")
    names = ("DecisionTreeClassifier", *CLASSIC_TREES) if is_classifier else ("DecisionTreeRegressor",)
    require(name in names, "its trees are of an unknown class")
    return name


def each_tree_alone(state: FittedState) -> list[FittedState]:
    """Return a lone tree's state for each tree, to be checked as one."""
    trees = state.ensemble.trees
    return [FittedState(state.schema, state.classes, Ensemble([tree]), state.max_features) for tree in trees]


def keeps_to_its_columns(state: FittedState) -> None:
    """Check that each tree tests only columns that it drew."""
    pools = state.sampling.columns(state.schema.n_columns) if state.sampling else ()
    for tree, pool in zip(state.ensemble.trees, pools, strict=True):
        is_drawn = np.isin(split_features(tree), np.append(pool, NO_FEATURE))
        require(is_drawn.all(), "a tree tests a column that it did not draw")
