"""Plots of a fitted model. Matplotlib is imported only when one is drawn."""

import math
from collections.abc import Iterable, Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from numpy.typing import ArrayLike
from sklearn.base import is_outlier_detector

from fastforest._estimator.base import check_model, state_of
from fastforest._estimator.checks import NONE, Kind, check_parameter, integer_from, is_integer
from fastforest._estimator.state import FittedState
from fastforest._input.containers.table import Table, take
from fastforest._input.messages import listing, printable
from fastforest._input.schema import TableLike, match_table
from fastforest._input.targets.labels import label_key, label_list
from fastforest._input.targets.weights import read_weights
from fastforest._learners.bagged.state import BaggedState
from fastforest._learners.survival.state import SurvivalState
from fastforest._model.importances import importances as impurity_importances
from fastforest._model.links import IDENTITY, Floats, Link, Logistic
from fastforest._model.tables import dense
from fastforest.export._conditions import cell_texts, display_names, number_text
from fastforest.inspection._dependence import Dependence, dependence, predictions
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
# Partial dependence has this many panels in a row, each of this width and height.
PANELS_ACROSS, PANEL = 3, (4.5, 3.5)
TIME_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}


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
    names = display_names("feature_names", feature_names, names, "columns")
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
    state = explainable_state(model, "plot_contributions")
    X = match_table(state.schema, X)
    cells = dense(take(X, [_position("row", row, X.shape[0])]))
    (values,), bases = SummedTrees(state).path_dependent(state.encode(cells), model._n_threads)
    if isinstance(state.aggregation.link, Logistic):  # The one score is the second class's.
        values, bases = np.hstack([-values, values]), np.append(-bases, bases)
    score = _chosen_score(state, output, bases + values.sum(axis=0))

    steps, names = values[:, score], state.schema.column_names()
    order = np.argsort(-np.abs(steps), kind="stable")
    shown, rest = np.split(order, [max_features or len(order)])
    labels = [f"{names[at]} = {cell_texts(Table(cells).read(at, 'X'))[0]}" for at in shown.tolist()]
    sizes = steps[shown]
    if len(rest):
        labels.append(f"{len(rest):,} other column{'s' * (len(rest) > 1)}")
        sizes = np.append(sizes, steps[rest].sum())
    unit = _axis_label(state, state.aggregation.link, _score_names(state, len(bases))[score])
    return _draw_waterfall(labels, sizes, bases[score], unit, ax)


def plot_partial_dependence(
    model: Any,
    X: TableLike,
    features: str | int | Iterable[str | int],
    *,
    output: Any = None,
    grid_resolution: int = 50,
    sample_weight: ArrayLike | None = None,
    ax: Any = None,
) -> Any:
    """Draw how the average prediction changes with a column, in a panel for each column.

    Each point is the mean prediction for X once every row is given that value. The prediction is
    `predict_proba`, `predict` or, in an isolation forest, `score_samples`. A category gets a dot for each of
    its 20 most frequent levels. Numbers, dates and times get an axis, and beside it a dot for a missing value
    or a word among them. A date's point includes the effect of its weekday and its season.

    Parameters
    ----------
    model : fitted model
        Any of fastforest's.
    X : array, sparse matrix or frame of shape (n_rows, n_columns)
        The rows to average over, which also supply the values. All are predicted for each point, so pass a
        sample of a long table.
    features : str, int or a list of them
        The columns, by name or by position in the training table.
    output : label or int, optional
        The class to draw, or the position of one of several outputs. By default all are drawn, but of two
        classes only the second.
    grid_resolution : int, default=50
        The most points on a curve. They are evenly spaced quantiles of the column's distinct values.
    sample_weight : array-like of shape (n_rows,), optional
        The rows' weights in the average.
    ax : matplotlib Axes or a list of them, optional
        Where to draw, one for each column. The default is a new figure, whose panels share their y axis.

    Returns
    -------
    matplotlib Axes, or a list of them if `features` is a list
        The means are ``ax.lines[0].get_ydata()``.
    """
    _check_plot("plot_partial_dependence")
    check_parameter("grid_resolution", grid_resolution, {"grid_resolution": (integer_from(2),)})
    model = check_model(model)
    state = model._fitted
    listed = features if isinstance(features, Iterable) and not isinstance(features, str) else [features]
    names, X = state.schema.column_names(), match_table(state.schema, X)
    positions = [_column_position(own, names) for own in listed]
    axes = None if ax is None else list(np.ravel(ax))
    if not positions or (axes and len(axes) != len(positions)):
        raise ValueError("features must list at least one column, and ax must have one Axes for each.")
    weights, first_row = read_weights(sample_weight, X.shape[0]), predictions(model, X)[0]
    scores = [1] if state.n_classes == (2,) else list(range(len(first_row)))
    scores = scores if output is None else [_chosen_score(state, output, first_row)]
    if len(scores) > LONGEST_LEGEND:
        raise ValueError(f"The model has {len(scores):,} classes or outputs. Choose one with output.")
    labels = [_score_names(state, len(first_row))[at] for at in scores]
    unit = _axis_label(state, IDENTITY, labels[0] if len(labels) == 1 else "")
    unit = "Score (lower is more anomalous)" if is_outlier_detector(model) else unit
    found = [dependence(model, X, at, scores, grid_resolution, weights) for at in positions]

    axes = axes or _new_panels(len(positions))
    for panel, at, own in zip(axes, positions, found, strict=True):
        _draw_dependence(own, names[at], f"Average {unit[0].lower()}{unit[1:]}", panel)
    if len(labels) > 1:
        _add_legend(axes[0], labels)
    return axes if listed is features else axes[0]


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
    index = X.index if is_pandas_dataframe(X) else range(n_rows)
    names = display_names("labels", labels, [f"row {at}" for at in index], "rows")
    times = np.union1d(0, forest.unique_times_)
    times = times if len(times) <= MOST_TIMES else np.linspace(0, times[-1], MOST_TIMES)
    if cumulative_hazard:
        curves, unit = forest.predict_cumulative_hazard_function(X, times=times), "Cumulative hazard"
    else:
        curves, unit = forest.predict_survival_function(X, times=times), "Probability of survival"
    ax = _curve_axes("Time", unit, ax)
    ax.step(times, curves.T, where="post")
    ax.set_ylim(bottom=0, auto=None)
    _add_legend(ax, names)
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


def _column_position(feature: Any, names: list[str]) -> int:
    if is_integer(feature):
        return _position("features", feature, len(names))
    if not isinstance(feature, str) or feature not in names:
        raise ValueError(f"features has {feature!r}, which is not one of the columns: {listing(names)}.")
    return names.index(feature)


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


def _score_names(state: FittedState, n_scores: int) -> list[str]:
    """Return the class or the output of each score. Several outputs have their classes end to end."""
    if not state.classes:
        return [f"output_{at}" for at in range(n_scores)] if n_scores > 1 else [""]
    prefixes = [f"output_{at} = " * (len(state.classes) > 1) for at in range(len(state.classes))]
    return [f"{prefixes[at]}{label}" for at, own in enumerate(state.classes) for label in label_list(own)]


def _axis_label(state: FittedState, link: Link, name: str) -> str:
    if isinstance(state, SurvivalState):
        return "Risk score"
    unit = "Probability" if state.classes and link == IDENTITY else link.score_name
    return f"{unit} of {name}" if name else unit


def _draw_dependence(found: Dependence, name: str, unit: str, ax: "Axes") -> None:
    column, points, dots = found.column, found.points, ax
    if len(points) and column.kind in ("date", "datetime"):
        # Each date has its own weekday, so a line between two would show a trend that is not there.
        ax.plot(list(map(column.value_at, points)), found.at_points, ".")
        dates = import_module("matplotlib.dates")
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=8))
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        name += " (UTC)" * bool(column.zone)
    elif len(points):
        if column.kind in ("time", "duration"):
            points = points + column.origin
            word = next((own for own, size in TIME_UNITS.items() if abs(points).max() >= 2 * size), "seconds")
            points, name = points / TIME_UNITS[word], f"{name} ({word})"
        ax.plot(points, found.at_points, ".-")
        ax.locator_params("x", integer=bool((points == points.round()).all()))
    if n_levels := len(found.levels):
        if len(points):
            dots = ax.inset_axes((1.02, 0, 0.08 * n_levels, 1), sharey=ax)
            dots.tick_params(left=False, labelleft=False)
        dots.plot(found.at_levels, "o")
        texts = list(map(_shortened, found.levels))
        slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        has_room = dots is ax and n_levels * max(map(len, texts)) < LONGEST_LABEL
        dots.set_xticks(range(n_levels), texts, parse_math=False, **{} if has_room else slant)
        dots.set_xlim(-0.5, n_levels - 0.5)
        dots.grid(visible=True, alpha=0.3)
    _curve_axes(name, unit, ax)


def _add_legend(ax: "Axes", names: Sequence[str]) -> None:
    """Name the last lines that were drawn. No name is read as a formula."""
    for line, name in zip(ax.lines[-len(names) :], names, strict=True):
        # Matplotlib leaves a label that starts with an underscore out of the legend.
        line.set_label(" " * name.startswith("_") + _shortened(name))
    if len(names) <= LONGEST_LEGEND:
        for text in ax.legend().get_texts():
            text.set_parse_math(False)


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
    ax = ax or _new_figure(WIDTH, CURVE_HEIGHT).subplots()
    ax.set_xlabel(_shortened(xlabel), parse_math=False)
    ax.set_ylabel(_shortened(ylabel), parse_math=False)
    ax.grid(visible=True, alpha=0.3)
    return ax


def _bar_axes(names: Sequence[str], unit: str, ax: "Axes | None") -> "Axes":
    """Return Axes with a row for each name, the first at the top. No name is read as a formula."""
    ax = ax or _new_figure(WIDTH, MARGINS + ROW_HEIGHT * len(names)).subplots()
    ax.set_yticks(range(len(names)), list(map(_shortened, names)), parse_math=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.set_xlabel(printable(unit), parse_math=False)
    ax.grid(visible=True, axis="x", alpha=0.3)
    ax.set_axisbelow(True)
    return ax


def _new_panels(count: int) -> "list[Axes]":
    down, across = math.ceil(count / PANELS_ACROSS), min(count, PANELS_ACROSS)
    figure = _new_figure(max(WIDTH, PANEL[0] * across), PANEL[1] * down + 0.5)
    first = figure.add_subplot(down, across, 1)
    return [first, *(figure.add_subplot(down, across, at + 1, sharey=first) for at in range(1, count))]


def _new_figure(width: float, height: float) -> Any:
    from matplotlib import pyplot  # A caller who brings an Axes may not want a backend chosen.

    return pyplot.figure(figsize=(width, height), layout="constrained")


def _shortened(name: str) -> str:
    text, half = printable(name), LONGEST_LABEL // 2
    return text if len(text) <= LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


def _value_text(number: float, span: float) -> str:
    """Return a number to about a thousandth of the chart's span. What is mere rounding shows as zero."""
    return number_text(number if abs(number) > 1e-12 * span else 0.0, max(3 - math.ceil(math.log10(span)), 0))
