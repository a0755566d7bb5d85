"""`fastforest show`, and the lines that describe a fitted model, which `fit` prints too."""

import sys
from argparse import Namespace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.metrics import root_mean_squared_error

from fastforest import load
from fastforest._cli.output import counted
from fastforest._estimator.base import r_squared
from fastforest._input.columns.column import Column
from fastforest._input.messages import listing, printable
from fastforest._input.schema import Schema
from fastforest._input.targets.labels import label_list
from fastforest._learners.auto.state import AutoState
from fastforest._learners.bagged.state import BaggedState
from fastforest._learners.survival.state import SurvivalState
from fastforest.export import export_text
from fastforest.inspection import shap_values

MAX_IMPORTANCES = 20
MAX_ANOMALIES = 5
# The width of the bar of the most important column.
BAR = 30
NO_SCORE = ("", "Score: none, as there are too few rows or classes to hold any out")


def run(options: Namespace) -> None:
    """Print a summary of a saved model, and a single tree in full."""
    model = load(options.model)
    state, is_tree = model._fitted, hasattr(type(model), "tree_")
    lines = [printable(" ".join(model.__repr__(N_CHAR_MAX=sys.maxsize).split()))]
    if is_tree:
        lines.append(f"Leaves: {model.get_n_leaves():,}, at depths up to {model.get_depth():,}")
    else:
        lines.append(f"{'Trees' if state.trees else 'Members'}: {len(state.members):,}")
    lines += class_lines(model)
    if isinstance(state, BaggedState) and state.out_of_bag:
        lines.append(f"Out-of-bag score: {state.out_of_bag.score:.3f}")
    if isinstance(state, AutoState):
        lines.append(f"Out-of-fold score: {state.out_of_bag.score:.3f}")
    print(*lines, *column_lines(model), *importance_lines(model), sep="\n")
    if is_tree:
        print("\nTree\n" + export_text(model, max_depth=None, decimals=4, max_levels=None), end="")


def class_lines(model: Any) -> list[str]:
    """Return a line for the classes of each output, and none for a regressor."""
    return [
        f"Classes: {len(classes):,} ({listing(list(map(str, label_list(classes))))})"
        for classes in model._fitted.classes
    ]


def column_lines(model: Any) -> list[str]:
    """Return each column's name and type."""
    schema = model._fitted.schema
    rows = [
        (name, _type_of(schema.column(at)) + _words_of(schema, at))
        for at, name in enumerate(schema.column_names())
    ]
    return ["", "Columns", *_aligned(rows)]


def score_lines(model: Any, how: str, truth: NDArray[Any], predicted: NDArray[Any], guess: Any) -> list[str]:
    """Return the score on rows that were not learned from, beside that of a constant guess."""
    if is_classifier(model):
        baseline = f"{_accuracies(model, truth, guess)} (always {str(guess)!r})"
        score = _accuracies(model, truth, predicted)
    else:
        baseline = f"{_errors(truth, np.full(len(truth), guess))} (always the mean, {guess:.6g})"
        score = _errors(truth, predicted)
    rows = [("model", score), ("baseline", baseline)]
    return ["", f"Score on {counted(len(truth), 'row')}, {how}", *_aligned(rows)]


def concordance_lines(model: Any) -> list[str]:
    """Return a survival forest's out-of-bag score."""
    if not model.oob_score or np.isnan(model.oob_score_):
        return ["", "Score: none, as no rows that can be compared were out of bag"]
    rows = [("model", f"concordance {model.oob_score_:.3f}"), ("baseline", "concordance 0.500 (by chance)")]
    return ["", "Score, out of bag", *_aligned(rows)]


def importance_lines(model: Any) -> list[str]:
    """Return the most important columns, the greatest first."""
    shares = getattr(model, "feature_importances_", None)
    if shares is None:
        return []
    if not shares.any():
        return ["", "Importances: none, as no split gained anything"]
    names, order = model._fitted.schema.column_names(), np.argsort(-shares, kind="stable")
    rows = [
        (names[at], f"{shares[at]:.3f} {'#' * round(BAR * shares[at] / shares.max())}".rstrip())
        for at in order[:MAX_IMPORTANCES]
    ]
    if len(rest := order[MAX_IMPORTANCES:]):
        rows.append((f"({len(rest):,} more)", f"{shares[rest].sum():.3f}"))
    gain = "log-rank statistics" if isinstance(model._fitted, SurvivalState) else "decrease in impurity"
    return ["", f"Importances (share of the {gain})", *_aligned(rows)]


def anomaly_lines(model: Any, X: Any) -> list[str]:
    """Return the number of anomalies, and the oddest rows, each with its oddest column."""
    scores = model.score_samples(X)
    n_odd = int(np.count_nonzero(scores < model.offset_))
    lines = ["", f"Anomalies: {n_odd:,} ({n_odd / len(scores):.1%}), with scores below {model.offset_:.3f}"]
    if not n_odd:
        return lines
    oddest = np.argsort(scores, kind="stable")[: min(n_odd, MAX_ANOMALIES)]
    explained = shap_values(model, X.take(oddest))
    rows = [
        (f"row {row + 1:,}", f"{scores[row]:.3f}, mostly for its {explained.feature_names[column]!r}")
        for row, column in zip(oddest.tolist(), explained.values.argmin(axis=1), strict=True)
    ]
    return lines + _aligned(rows)


def _accuracies(model: Any, truth: Any, predicted: Any) -> str:
    is_right = predicted == truth
    accuracy = f"accuracy {np.mean(is_right):.3f}"
    if not hasattr(model, "sampling_strategy"):
        return accuracy
    # A balanced forest gives up accuracy on purpose, and by that alone would seem worse than the baseline.
    codes = np.unique(truth, return_inverse=True)[1]
    return f"{accuracy}, balanced accuracy {np.mean(np.bincount(codes, is_right) / np.bincount(codes)):.3f}"


def _errors(truth: Any, predicted: Any) -> str:
    error = f"RMSE {root_mean_squared_error(truth, predicted):.6g}"
    return f"{error}, R2 {round(r_squared(truth, predicted), 3) + 0:.3f}" if np.ptp(truth) else error


def _type_of(column: Column) -> str:
    if column.kind in ("nominal", "ordered"):
        kind = "ordered category" if column.kind == "ordered" else "category"
        return f"{kind}, {counted(len(column.keys) - column.missing_is_level, 'level')}"
    units = " or ".join(filter(None, column.reading.units))
    facts = column.kind, column.zone, column.reading.date_format, units and f"in {units}"
    return ", ".join(filter(None, facts))


def _words_of(schema: Schema, position: int) -> str:
    views = schema._views_of.get(position, {})
    words = [word for at, view in views.items() if view.kind == "word" for word in schema.column(at).levels]
    return f", with the words {listing(words)}" if words else ""


def _aligned(rows: list[tuple[str, str]]) -> list[str]:
    names = [printable(name) for name, _ in rows]
    width = max(map(len, names))
    return [f"  {name:<{width}}  {printable(fact)}" for name, (_, fact) in zip(names, rows, strict=True)]
