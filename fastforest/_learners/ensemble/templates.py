"""The parameters with which an ensemble's trees were grown."""

from typing import Any

from fastforest._estimator.state import FittedState, Template
from fastforest._storage.container import Writer
from fastforest._storage.errors import require
from fastforest._storage.records import Record
from fastforest._storage.trees import MAX_COUNT

_CLASSIC_CLASSES = {"id3": "ID3Classifier", "c45": "C45Classifier"}


def write_templates(templates: tuple[Template, ...], writer: Writer) -> dict[str, Any]:
    """Write each run of trees that share their parameters."""
    from fastforest._storage.models import write_model  # A model has parts, and this part has models.

    return {"runs": [{"n_trees": n_trees, "tree": write_model(tree, writer)} for tree, n_trees in templates]}


def read_templates(record: Record) -> tuple[Template, ...]:
    """Return the templates, for `check_templates`."""
    from fastforest._storage.models import read_model

    return tuple(
        Template(read_model(run.record("tree")), run.integer("n_trees", 1, MAX_COUNT))
        for run in record.records("runs")
    )


def check_templates(state: FittedState) -> None:
    """Check that the templates cover the trees, and are of their class."""
    n_trees, name = sum(template.n_trees for template in state.templates), _tree_class(state)
    require(n_trees == len(state.ensemble.trees), "its trees and their parameters differ in number")
    suits = all(type(tree).__name__ == name and tree._state is None for tree, _ in state.templates)
    require(suits, "its trees' parameters are of another class")


def _tree_class(state: FittedState) -> str:
    if state.tree_class:
        return state.tree_class
    if state.rounds and state.rounds.algorithm in _CLASSIC_CLASSES:
        return _CLASSIC_CLASSES[state.rounds.algorithm]
    return "DecisionTreeClassifier" if state.classes and not state.boosting else "DecisionTreeRegressor"
