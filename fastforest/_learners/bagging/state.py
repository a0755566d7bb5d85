"""Bagging's state, and how it is stored."""

from dataclasses import dataclass
from typing import Any

from fastforest._estimator.state import FittedState, Part
from fastforest._learners.bagged.state import BAGGED_PARTS, BaggedState
from fastforest._learners.cart.base import BaseTree
from fastforest._learners.ensemble.state import (
    CLASSIFICATION_TREES,
    FOREIGN,
    REGRESSION_TREES,
    TREE_PARAMETERS,
    MetaEstimatorState,
)
from fastforest._storage.errors import require
from fastforest._storage.records import Record


def _read_tree_class(record: Record, earlier: dict[str, Any]) -> type[BaseTree]:
    name, allowed = record.raw("name"), CLASSIFICATION_TREES if earlier["classes"] else REGRESSION_TREES
    named = [cls for cls in allowed.values() if cls.__name__ == name]
    require(named, "its trees are of an unknown class")
    return named[0]


TREE_CLASS = Part(
    "tree_class", lambda cls, writer: {"name": cls.__name__}, _read_tree_class, field="grown_as"
)


@dataclass(frozen=True, kw_only=True)
class BaggingState(BaggedState, MetaEstimatorState):
    """The state of bagging.

    Attributes
    ----------
    grown_as : class or None
        The class of the trees. None if the members are other estimators.
    """

    grown_as: type[BaseTree] | None = None

    parts = (*FittedState.parts, *BAGGED_PARTS, TREE_CLASS, FOREIGN, TREE_PARAMETERS)
    member_parts = BAGGED_PARTS

    @property
    def tree_class(self) -> type[BaseTree]:
        """The class as which each tree is shown."""
        return self.grown_as or super().tree_class

    def check(self) -> None:
        """Refuse a tree that is not of its class, or tests a column that it did not draw."""
        super().check()
        self.check_splits()
        self.check_columns(self.sampling.columns(self.schema.n_columns))
