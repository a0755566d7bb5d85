"""The recursion method of scikit-learn's `partial_dependence`, for the classes whose namesakes have it."""

import inspect
import sys
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.predictor import Ensemble
from fastforest._estimator.state import FittedState
from fastforest._estimator.tree_view import TreeView, tree_dependence
from fastforest._input.containers.table import Table
from fastforest._input.messages import warn
from fastforest._input.schema import Schema
from fastforest._model.aggregation import Mean, Sum

CALLER = "sklearn.inspection._partial_dependence"
# The base that always gets the recursion, and gradient boosting's, which gets it only without an `init`.
ALWAYS_RECURSIVE, RECURSIVE_WITHOUT_INIT = "BaseHistGradientBoosting", "BaseGradientBoosting"


def allow_recursion(cls: type, base_name: str) -> None:
    """Register a class with one of the abstract bases by which scikit-learn picks the recursion.

    A public class would not do: shap would take the model for scikit-learn's, and misread it.
    """
    if base := getattr(sys.modules.get(CALLER), base_name, None):
        base.register(cls)


def recursive_dependence(
    state: FittedState, grid: NDArray[Any], target_features: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Return a row for each output or score, and a column for each point of the grid."""
    schema, trees = state.schema, state.ensemble.trees
    own = {position: column for column, position in enumerate(_positions_in_callers_table(schema))}
    known = [at for at, position in enumerate(target_features) if position in own]
    columns = [own[target_features[at]] for at in known]
    features, points = np.array(schema.features_of(columns), np.intp), np.empty((len(grid), 0))
    if known:
        labels = tuple(repr(schema.names[at]) if schema.names else str(at) for at in columns)
        swept = replace(schema.select(columns), names=None, labels=labels)
        points = np.asarray(swept.encode(grid[:, known]), np.float64)
    curves = (tree_dependence(TreeView(Ensemble([tree]), schema, ()), points, features) for tree in trees)
    if isinstance(aggregation := state.aggregation, Mean):
        return np.asarray(sum(curves)) / len(trees)
    if not isinstance(aggregation, Sum):
        raise ValueError('The recursion is for a mean or a sum of trees. Pass method="brute".')
    if aggregation.init is not None:
        warn('The recursion leaves out what init predicts. Pass method="brute" to include it.')
    scores = np.zeros((aggregation.width, len(grid)))
    for index, (curve, weight) in enumerate(zip(curves, aggregation.weights, strict=True)):
        scores[index % len(scores)] += weight * curve[0]
    return scores


def _positions_in_callers_table(schema: Schema) -> list[int]:
    """Return where the model's columns are in the table that `partial_dependence` was given.

    It passes on only positions in that table. Our models take a frame's columns in any order, so without
    the table itself the curve could be another column's.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__") == CALLER and "X" in frame.f_locals:
            return list(schema.match(Table(frame.f_locals["X"])))
    raise ValueError(
        "The recursion cannot find the table that partial_dependence was given, so it cannot tell which "
        'columns are meant. Pass method="brute".'
    )
