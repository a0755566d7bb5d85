"""What ensembles keep: the parameters of their trees, or members that only a pickle holds."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.predictor import Ensemble
from fastforest._estimator.saving import read_model, write_model
from fastforest._estimator.state import CLASSES, MAX_FEATURES, SCHEMA, FittedState
from fastforest._learners.cart.estimators import BaseTree, DecisionTreeClassifier, DecisionTreeRegressor
from fastforest._learners.classic.estimators import C45Classifier, ID3Classifier
from fastforest._model.nodes import NO_FEATURE, split_features
from fastforest._storage.container import UnstorableError, Writer, require
from fastforest._storage.records import MAX_COUNT, Known, Part, Record
from fastforest._storage.values import encode


class TreeParameters(NamedTuple):
    """An unfitted tree that has the parameters with which `n_trees` consecutive trees were grown."""

    tree: Any
    n_trees: int


def _write_tree_parameters(runs: tuple[TreeParameters, ...], writer: Writer) -> dict[str, Any]:
    return {"runs": [{"n_trees": n_trees, "tree": write_model(tree, writer)} for tree, n_trees in runs]}


def _read_tree_parameters(record: Record, earlier: Known) -> tuple[TreeParameters, ...]:
    return tuple(
        TreeParameters(read_model(run.record("tree")), run.integer("n_trees", 1, MAX_COUNT))
        for run in record.records("runs")
    )


TREE_PARAMETERS = Part(
    "templates", _write_tree_parameters, _read_tree_parameters, optional=True, field="tree_parameters"
)


class ForeignMembers(NamedTuple):
    """Fitted estimators that the engine did not grow, and the number of values in each one's answer."""

    estimators: tuple[Any, ...]
    width: int


def _write_foreign(members: ForeignMembers, writer: Writer) -> dict[str, Any]:
    """Leave the members to the pickle that surrounds the bytes."""
    if writer.objects is None:
        raise UnstorableError(f"a fitted {type(members.estimators[0]).__name__}")
    # Each is kept whole, even one that is a mapping.
    writer.objects.append(members.estimators)
    return {"estimators": {"$object": len(writer.objects) - 1}, "width": encode(members.width, writer)}


def _read_foreign(record: Record, earlier: Known) -> ForeignMembers:
    """Return the members of a pickled ensemble."""
    estimators = record.value("estimators")
    require(record.reader.objects and type(estimators) is tuple and estimators, "only a pickle holds members")
    return ForeignMembers(estimators, record.integer("width", 1, MAX_COUNT))


FOREIGN = Part("members", _write_foreign, _read_foreign, field="foreign")


def count_members(known: Known) -> int:
    """Return the number of trees, or of other members, among the parts that have been read."""
    return len(known["foreign"].estimators if "foreign" in known else known["ensemble"].trees)


def tree_classes(is_classifier: object) -> dict[str, type[BaseTree]]:
    """Return the classes that the engine grows, by algorithm. A subclass may have a `fit` of its own."""
    if is_classifier:
        return {"cart": DecisionTreeClassifier, "id3": ID3Classifier, "c45": C45Classifier}
    return {"cart": DecisionTreeRegressor}


@dataclass(frozen=True, kw_only=True)
class EnsembleState(FittedState):
    """The state of an ensemble."""

    # One entry, and another for each warm start that changed the trees' parameters.
    tree_parameters: tuple[TreeParameters, ...] = ()

    # For an ensemble of any `estimator`: the parts that it has whether or not its members are trees.
    member_parts: ClassVar[tuple[Part, ...]] = ()

    @property
    def foreign(self) -> ForeignMembers | None:
        """The members, if they are not our trees. An ensemble of any `estimator` makes this a field."""
        return None

    @property
    def members(self) -> tuple[Any, ...]:
        """The trees, or the estimators that stand in for them."""
        return self.foreign.estimators if self.foreign else self.trees

    @property
    def width(self) -> int:
        """The number of values that a member predicts for a row."""
        return (self.foreign or self.trees[0]).width

    @property
    def tree_class(self) -> type[BaseTree]:
        """The class as which each tree is shown."""
        return tree_classes(self.classes)["cart"]

    def with_members(self, members: tuple[Any, ...]) -> Self:
        """Return the state with these members."""
        return replace(self, ensemble=Ensemble(members))

    @classmethod
    def parts_to_read(cls, record: Record) -> tuple[Part, ...]:
        """Return the parts of an ensemble of trees, or of other estimators."""
        if cls.member_parts and FOREIGN.key in record:
            return (SCHEMA, CLASSES, MAX_FEATURES, FOREIGN, *cls.member_parts)
        return tuple(part for part in cls.parts if part is not FOREIGN)

    @classmethod
    def read(cls, record: Record, is_classifier: bool) -> Self:
        """Return the state, if any recorded parameters cover its trees and are of their class."""
        state = super().read(record, is_classifier)
        if runs := state.tree_parameters:
            n_trees = sum(run.n_trees for run in runs)
            require(n_trees == len(state.trees), "its trees and their parameters differ in number")
            suits = all(type(tree) is state.tree_class and tree._state is None for tree, _ in runs)
            require(suits, "its trees' parameters are of another class")
        return state

    def check_splits(self) -> None:
        """Check each tree's nodes as those of a single tree of `tree_class`."""
        for tree in self.trees:
            self.tree_class._state_class.check_splits(tree, self.classes)

    def check_columns(self, pools: Iterable[NDArray[np.intp]]) -> None:
        """Refuse a tree that tests a column outside its pool."""
        for tree, pool in zip(self.trees, pools, strict=True):
            is_drawn = np.isin(split_features(tree), [*self.schema.features_of(pool.tolist()), NO_FEATURE])
            require(is_drawn.all(), "a tree tests a column that it did not draw")
