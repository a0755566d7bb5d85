"""Plots of a fitted model. Matplotlib is imported only when one is drawn."""

import math
from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from fastforest._estimator.base import check_model, state_of
from fastforest._estimator.checks import NONE, Kind, check_parameter, integer_from, is_integer
from fastforest._estimator.state import FittedState
from fastforest._estimator.threads import resolve_threads
from fastforest._input.columns.column import Column
from fastforest._input.containers.table import Table
from fastforest._input.messages import listing, printable
from fastforest._input.schema import Schema, TableLike
from fastforest._input.targets.labels import label_key, label_list
from fastforest._learners.bagged.state import BaggedState
from fastforest._learners.survival.state import SurvivalState
from fastforest._model.importances import importances as impurity_importances
from fastforest._model.links import IDENTITY, Floats, Logistic
from fastforest.export._conditions import level_text, number_text
from fastforest.inspection._out_of_bag import out_of_bag_errors, read_training
from fastforest.inspection._shap import SummedTrees, explainable_state

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A chart has fewer pixels than this across, and more curves than this would be unreadable.
MOST_TIMES, MOST_CURVES = 2000, 100
# Distinguishable with any kind of colour blindness.
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#555555"
# A new figure's size, in inches.
WIDTH, MARGINS, ROW_HEIGHT, CURVE_HEIGHT = 7.5, 1.3, 0.3, 4.0
# A longer label loses its middle, so that it leaves room for the chart.
LONGEST_LABEL = 44
# Past this many curves the colours repeat, and a legend would mislead.
LONGEST_LEGEND = 10


def plot_importances(
    importances: Any,
    *,
    feature_names: Iterable[str] | None = None,
    max_features: int | None = 20,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the columns' importances as bars, the greatest at the top.

    An error bar is one standard deviation each way, over the trees or the repeats.

    Parameters
    ----------
    importances : Bunch or fitted model
        The result of `oob_permutation_importance` or of scikit-learn's `permutation_importance`. A model
        stands for its `feature_importances_`, which have error bars in a forest or bagging.
    feature_names : sequence of str, optional
        Names to use in place of the training table's. scikit-learn's result has none of its own.
    max_features : int or None, default=20
        The most columns to show. None shows all.
    ax : matplotlib Axes, optional
        Where to draw. The default is a new figure of the height that the bars need.

    Returns
    -------
    matplotlib Axes
    """
    _check_plot("plot_importances", max_features)
    read = _permutation_bars if isinstance(importances, Mapping) else _impurity_bars
    names, sizes, spreads, unit = read(importances)
    if feature_names is not None:
        names = [feature_names] if isinstance(feature_names, str) else list(map(str, feature_names))
    if len(names) != len(sizes):
        raise ValueError(f"feature_names has {len(names)} names for {len(sizes)} columns. Give one for each.")
    shown = np.argsort(-sizes, kind="stable")[:max_features]
    if spreads is not None:
        spreads, unit = spreads[shown], f"{unit} (± 1 standard deviation)"
    ax = _bar_axes([names[at] for at in shown], unit, ax)
    ax.barh(range(len(shown)), sizes[shown], 0.7, xerr=spreads, color=BLUE, ecolor="black", capsize=2)
    ax.axvline(0, color=GREY, linewidth=0.8)
    return ax


def plot_contributions(
    model: Any,
    X: TableLike,
    row: int = 0,
    *,
    output: Any = None,
    max_features: int | None = 10,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw one row's SHAP values as steps from the base value to its prediction, the largest first.

    Parameters
    ----------
    model : fitted model
        Any that `shap_values` takes.
    X : array, sparse matrix or frame of shape (n_rows, n_columns)
        A table that contains the row.
    row : int, default=0
        The row's position in X. A negative one counts from the end.
    output : label or int, optional
        The class to explain, which by default is the row's most probable one. If the model has several
        outputs, it is a position on the last axis of `shap_values`, and 0 by default.
    max_features : int or None, default=10
        The most columns to show. The others are added up in one step. None shows all.
    ax : matplotlib Axes, optional
        Where to draw. The default is a new figure of the height that the steps need.

    Returns
    -------
    matplotlib Axes
    """
    _check_plot("plot_contributions", max_features)
    state, n_threads = explainable_state(model, "plot_contributions"), resolve_threads(model.n_jobs)
    state = state.with_categories_from(X)
    table = state.encode(X, n_threads)
    cells = table[[_position("row", row, table.shape[0])]]
    cells = cells.toarray() if issparse(cells) else cells
    (values,), bases = SummedTrees(state).path_dependent(cells, n_threads)
    if isinstance(state.aggregation.link, Logistic):  # The one score is the second class's.
        values, bases = np.hstack([-values, values]), np.append(-bases, bases)
    score = _chosen_score(state, output, bases + values.sum(axis=0))

    steps, names = values[:, score], state.schema.column_names()
    order = np.argsort(-np.abs(steps), kind="stable")
    shown, rest = np.split(order, [max_features or len(order)])
    labels = [f"{names[at]} = {_column_text(state.schema, at, cells[0])}" for at in shown.tolist()]
    sizes = steps[shown]
    if len(rest):
        labels.append(f"{len(rest):,} other column{'s' * (len(rest) > 1)}")
        sizes = np.append(sizes, steps[rest].sum())
    return _draw_waterfall(labels, sizes, bases[score], _unit_of(state, score), ax)


def plot_oob_error(model: Any, X: TableLike, y: ArrayLike, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the out-of-bag error of a model's first trees against their number.

    The error is a classifier's share of wrong rows, a regressor's mean squared error, or 1 less a survival
    forest's concordance. Each point is over the rows of positive weight that one of those trees left
    out. No tree is grown again.

    Parameters
    ----------
    model : fitted model
        Any that `oob_permutation_importance` takes.
    X : array, sparse matrix or frame of shape (n_rows, n_columns)
        The training table, with its rows in the same order. Any other is refused.
    y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        The training target.
    ax : matplotlib Axes, optional
        Where to draw, beside any curves already there. The default is a new figure.

    Returns
    -------
    matplotlib Axes
        The errors are ``ax.lines[-1].get_ydata()``.
    """
    _check_plot("plot_oob_error")
    from matplotlib.ticker import MaxNLocator

    training = read_training(model, X, y, "plot_oob_error")
    unit = "Out-of-bag error rate" if training.state.classes else "Out-of-bag mean squared error"
    if isinstance(training.state, SurvivalState):
        unit = "1 − out-of-bag concordance"
    errors = out_of_bag_errors(training)
    ax = _curve_axes("Number of trees", unit, ax)
    ax.plot(np.arange(1, len(errors) + 1), errors, marker="o", markevery=[-1], markersize=4)
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    return ax


def plot_survival(
    model: Any,
    X: TableLike,
    *,
    labels: Iterable[Any] | None = None,
    cumulative_hazard: bool = False,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the predicted survival curve of each row of a short table.

    Parameters
    ----------
    model : fitted RandomSurvivalForest
        One that was not grown with `low_memory`.
    X : array, sparse matrix or frame of shape (n_rows, n_columns)
        The chosen rows, 100 at most.
    labels : sequence, optional
        A name for each row, in the legend. The default is a pandas frame's index, or else the positions.
    cumulative_hazard : bool, default=False
        Whether to draw that in place of the probability of survival.
    ax : matplotlib Axes, optional
        Where to draw, beside any curves already there. The default is a new figure.

    Returns
    -------
    matplotlib Axes
    """
    _check_plot("plot_survival")
    forest: Any = check_model(model)
    if not isinstance(forest._fitted, SurvivalState):
        raise TypeError(f"plot_survival needs a RandomSurvivalForest, not a {type(model).__name__}.")
    if (n_rows := Table(X).n_rows) > MOST_CURVES:
        raise ValueError(f"X has {n_rows:,} rows, too many curves to tell apart. Pass up to {MOST_CURVES}.")
    if labels is None:
        labels = (f"row {at}" for at in (X.index if is_pandas_dataframe(X) else range(n_rows)))
    names = [labels] if isinstance(labels, str) else list(map(str, labels))
    if len(names) != n_rows:
        raise ValueError(f"labels has {len(names)} names for {n_rows} rows. Give one for each.")
    times = np.union1d(0, forest.unique_times_)
    times = times if len(times) <= MOST_TIMES else np.linspace(0, times[-1], MOST_TIMES)
    if cumulative_hazard:
        curves, unit = forest.predict_cumulative_hazard_function(X, times=times), "Cumulative hazard"
    else:
        curves, unit = forest.predict_survival_function(X, times=times), "Probability of survival"
    ax = _curve_axes("Time", unit, ax)
    for curve, name in zip(curves, names, strict=True):
        # Matplotlib leaves a label that starts with an underscore out of the legend.
        ax.step(times, curve, where="post", label=" " * name.startswith("_") + _shortened(name))
    ax.set_ylim(bottom=0, auto=None)
    if len(names) <= LONGEST_LEGEND:
        for text in ax.legend().get_texts():
            text.set_parse_math(False)
    return ax


def _check_plot(caller: str, max_features: int | None = None) -> None:
    check_parameter("max_features", max_features, {"max_features": (integer_from(1), NONE)})
    if find_spec("matplotlib") is None:
        raise ImportError(f'{caller} needs Matplotlib. In a clone of fastforest, run: pip install ".[plot]"')


def _permutation_bars(result: Mapping[str, Any]) -> tuple[list[str], Floats, Floats | None, str]:
    if "importances_mean" not in result:
        raise ValueError(
            f"Expected a result with importances_mean, but it has {listing(list(result))}. If it is for "
            "several scores, pass one score's."
        )
    sizes, spreads = np.asarray(result["importances_mean"]), np.asarray(result["importances_std"])
    names = result.get("feature_names", [f"feature_{at}" for at in range(len(sizes))])
    return list(names), sizes, spreads, "Permutation importance"


def _impurity_bars(model: Any) -> tuple[list[str], Floats, Floats | None, str]:
    model = check_model(model)
    state, spreads = state_of(model, "plot_importances"), None
    if isinstance(state, BaggedState):
        shares = [state.schema.by_column(impurity_importances([tree])) for tree in state.ensemble.trees]
        spreads = np.std(shares, axis=0)
    return state.schema.column_names(), model.feature_importances_, spreads, "Impurity importance"


def _position(name: str, value: Any, count: int) -> int:
    kind = Kind(
        f"a position from 0 to {count - 1}", lambda given: is_integer(given) and -count <= given < count
    )
    check_parameter(name, value, {name: (kind,)})
    return int(value) % count


def _chosen_score(state: FittedState, output: Any, scores: Floats) -> int:
    if len(state.classes) != 1:
        return _position("output", 0 if output is None else output, len(scores))
    if output is None:
        # Rounding must not settle a tie, which `predict` gives to the first class.
        return int(np.argmax(scores >= scores.max() - 1e-12))
    labels = label_list(state.classes[0])
    if label_key(output) not in (keys := list(map(label_key, labels))):
        raise ValueError(f"The parameter 'output' is {output!r}, but must be a class: {listing(labels)}.")
    return keys.index(label_key(output))


def _unit_of(state: FittedState, score: int) -> str:
    link = state.aggregation.link
    if isinstance(state, SurvivalState):
        return "Risk score"
    if not state.classes:
        return link.score_name if state.n_outputs == 1 else f"{link.score_name} of output_{score}"
    # A leaf has all outputs' classes end to end.
    output, label = [(at, label) for at, own in enumerate(state.classes) for label in label_list(own)][score]
    name = str(label) if len(state.classes) == 1 else f"output_{output} = {label}"
    return f"{'Probability' if link == IDENTITY else link.score_name} of {name}"


def _column_text(schema: Schema, position: int, row: Floats) -> str:
    """Return a row's value in a column. A word among numbers or dates is in one of its views."""
    features = schema.features_of([position])
    present = next((at for at in features if not math.isnan(row[at])), features[-1])
    return _cell_text(schema.column(position if schema.is_calendar(present) else present), row[present])


def _cell_text(column: Column, cell: np.floating[Any]) -> str:
    if math.isnan(cell):
        return "missing or unseen" if column.category else "missing"
    if column.kind == "number":
        # Converting through text keeps a float32 from gaining spurious digits.
        return number_text(float(str(cell)), 3)
    return level_text(column, int(cell)) if column.category else column.text_at(float(cell))


def _draw_waterfall(names: Sequence[str], steps: Floats, base: float, unit: str, ax: "Axes | None") -> "Axes":
    """Draw bars that lead, each from the end of the one above, from a base value to a prediction."""
    ends = base + np.append(0, steps.cumsum())
    span = float(np.ptp(ends) or abs(base) or 1)
    first, last = (_value_text(end, span) for end in ends[[0, -1]])
    ax = _bar_axes([f"base value: {first}", *names, f"prediction: {last}"], unit, ax)
    places = np.arange(1, len(ends))
    ax.use_sticky_edges = False
    ax.barh(places, steps, 0.7, ends[:-1], color=[ORANGE if step > 0 else BLUE for step in steps])
    ax.vlines(ends, np.arange(len(ends)), np.arange(len(ends)) + 1, GREY, linewidth=0.8)
    ax.plot(ends[[0, -1]], [0, len(ends)], "o", color="black")
    for place, step, right in zip(places.tolist(), steps, np.maximum(ends[:-1], ends[1:]), strict=True):
        text = _value_text(step, span)
        text = f"+{text}" if float(text) > 0 else text
        ax.annotate(text, (right, place), (4, 0), textcoords="offset points", va="center", fontsize="small")
    for label in ax.get_yticklabels()[:: len(ends)]:
        label.set_fontweight("bold")
    low, high = ax.get_xlim()
    ax.set_xlim(low, high + 0.13 * (high - low))  # for the last figure
    return ax


def _curve_axes(xlabel: str, ylabel: str, ax: "Axes | None") -> "Axes":
    ax = ax or _new_axes(CURVE_HEIGHT)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.grid(visible=True, alpha=0.3)
    return ax


def _bar_axes(names: Sequence[str], unit: str, ax: "Axes | None") -> "Axes":
    """Return Axes with a row for each name, the first at the top. No name is read as a formula."""
    ax = ax or _new_axes(MARGINS + ROW_HEIGHT * len(names))
    ax.set_yticks(range(len(names)), list(map(_shortened, names)), parse_math=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.set_xlabel(printable(unit), parse_math=False)
    ax.grid(visible=True, axis="x", alpha=0.3)
    ax.set_axisbelow(True)
    return ax


def _new_axes(height: float) -> "Axes":
    from matplotlib import pyplot  # A caller who brings an Axes may not want a backend chosen.

    return pyplot.subplots(figsize=(WIDTH, height), layout="constrained")[1]


def _shortened(name: str) -> str:
    text, half = printable(name), LONGEST_LABEL // 2
    return text if len(text) <= LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


def _value_text(number: float, span: float) -> str:
    """Return a number to about a thousandth of the chart's span. What is mere rounding shows as zero."""
    return number_text(number if abs(number) > 1e-12 * span else 0.0, max(3 - math.ceil(math.log10(span)), 0))
