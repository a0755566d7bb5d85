"""The measures by which trees choose their splits. Information is in bits.

Missing values in a column are treated as C4.5 treats them. Impurities are taken on the rows whose value is
known, a gain is then multiplied by those rows' share of the weight, and the split information counts the
missing rows as one more branch.
"""

from collections.abc import Callable, Iterator, Mapping, ValuesView
from operator import attrgetter
from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas, get_pyarrow, is_polars_series
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtr

from fastforest._engine.data.specs import Target
from fastforest._engine.python_threads import map_in_threads
from fastforest._estimator.docs import documented_with
from fastforest._estimator.threads import resolve_threads
from fastforest._input import cells
from fastforest._input.columns.column import Column
from fastforest._input.messages import warn
from fastforest._input.schema import Schema, TableLike
from fastforest._input.targets.labels import Labels, encode_labels
from fastforest._input.targets.outputs import split_outputs
from fastforest._input.targets.weights import eligible_rows, read_weights
from fastforest._measures import (
    NO_BRANCH,
    FeatureScore,
    SplitStats,
    best_threshold,
    group_sums,
    impurity_of_counts,
)
from fastforest._model.links import Floats
from fastforest._model.tables import by_columns, read_column

__all__ = [
    "conditional_entropy",
    "entropy",
    "gain_ratio",
    "gini",
    "gini_reduction",
    "information_content",
    "information_gain",
    "majority_vote_error",
    "rank_features",
    "split_information",
    "weighted_gini",
]

# With shorter columns, threads would mostly wait for the GIL.
_THREADED_ROWS = 20_000
# Each measure's criterion, how it is read from a split, and whether more of it is better.
_MEASURES: dict[str, tuple[str, Callable[[SplitStats], float], bool]] = {
    "information_gain": ("entropy", attrgetter("gain"), True),
    "gain_ratio": ("entropy", SplitStats.gain_ratio, True),
    "gini_reduction": ("gini", attrgetter("gain"), True),
    "conditional_entropy": ("entropy", attrgetter("after"), False),
    "weighted_gini": ("gini", attrgetter("after"), False),
}
_USE_COUNTS = "Pass a label for each row, or each class's count or share as counts=[...]."
_COLUMN = "array-like of shape (n_rows,)"
_documented = documented_with(
    {
        "x": (_COLUMN, "One column of any type. Each distinct value is a level, and has a branch."),
        "y": (_COLUMN, "The labels, of any type. A missing one is an error."),
        "sample_weight": (_COLUMN, "How many rows each row counts as."),
        "counts": (
            "array-like or dict",
            "In place of `y`: the number of rows in each class, or their shares.",
        ),
    }
)


def information_content(p: ArrayLike) -> float | NDArray[np.float64]:
    """Measure the surprise of an event: −log2(p).

    Parameters
    ----------
    p : float or array-like
        Its probability.

    Returns
    -------
    float or ndarray
        Bits, in the shape of `p`. Infinite where `p` is 0.

    Examples
    --------
    >>> information_content(1 / 8)
    3.0
    """
    with np.errstate(divide="ignore"):
        return _plain(0.0 - np.log2(_read_probabilities(p, "p")))


@_documented
def entropy(
    y: ArrayLike | None = None, sample_weight: ArrayLike | None = None, *, counts: Any = None
) -> float:
    """Measure the mean surprise of a label: −Σ p log2(p), over the classes' shares p.

    {parameters}

    Returns
    -------
    float
        Bits: 0 for one class, and log2(k) for k equal ones.

    Examples
    --------
    >>> entropy(["yes", "yes", "no", "no"])
    1.0
    >>> round(entropy(counts=[9, 5]), 3)
    0.94
    """
    return impurity_of_counts(_class_weights(y, sample_weight, counts), "entropy")


@_documented
def gini(y: ArrayLike | None = None, sample_weight: ArrayLike | None = None, *, counts: Any = None) -> float:
    """Measure the chance that two labels, drawn with replacement, differ: 1 − Σ p².

    {parameters}

    Returns
    -------
    float
        0 for one class, and 1 − 1/k for k equal ones.

    Examples
    --------
    >>> gini(["yes", "yes", "yes", "no"])
    0.375
    >>> round(gini(counts=[9, 5]), 3)
    0.459
    """
    return impurity_of_counts(_class_weights(y, sample_weight, counts), "gini")


@_documented
def conditional_entropy(x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Measure the entropy that is left once `x` is known: the branches' entropies, averaged by weight.

    Rows whose `x` is missing are left out, as in C4.5. If all are, this is the entropy of `y`.

    {parameters}

    Returns
    -------
    float
        Bits.

    Examples
    --------
    >>> round(conditional_entropy(["a", "a", "b", "b"], ["yes", "yes", "yes", "no"]), 4)
    0.5
    """
    return _split(x, y, sample_weight, "entropy").after


@_documented
def information_gain(x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Measure what `x` says about `y`: the entropy less the conditional entropy. ID3 takes the highest.

    As in C4.5, it is taken on the rows whose `x` is known, and multiplied by their share of the weight.

    {parameters}

    Returns
    -------
    float
        Bits. With no missing values, this is the mutual information.

    Examples
    --------
    >>> round(information_gain(["a", "a", "b", "b"], ["yes", "yes", "yes", "no"]), 4)
    0.3113
    """
    return _split(x, y, sample_weight, "entropy").gain


@_documented
def split_information(x: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Measure how finely `x` divides the rows: the entropy of its own levels.

    As in C4.5, the rows whose `x` is missing count as one more level.

    {parameters}

    Returns
    -------
    float
        Bits.

    Examples
    --------
    >>> split_information(["a", "a", "b", None])
    1.5
    """
    return _split(x, np.zeros(_count_rows(x, "x")), sample_weight, "entropy").split_information


@_documented
def gain_ratio(x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Divide the information gain by the split information, as C4.5 does to handicap many-valued columns.

    Missing values of `x` lower the gain and count as a level in the split information.

    {parameters}

    Returns
    -------
    float
        From 0 to 1. It is 0 if `x` has only one value.

    Examples
    --------
    >>> round(gain_ratio(["a", "a", "b", "b"], ["yes", "yes", "yes", "no"]), 4)
    0.3113
    """
    return _split(x, y, sample_weight, "entropy").gain_ratio()


@_documented
def weighted_gini(x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Measure the Gini impurity that is left once `x` is known: that of the branches, averaged by weight.

    Rows whose `x` is missing are left out, as in C4.5. If all are, this is the Gini impurity of `y`.

    {parameters}

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> round(weighted_gini(["a", "a", "b", "b"], ["yes", "yes", "yes", "no"]), 4)
    0.25
    """
    return _split(x, y, sample_weight, "gini").after


@_documented
def gini_reduction(x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """Measure the Gini impurity less the weighted Gini. CART takes the highest among two-way splits.

    As in C4.5, it is taken on the rows whose `x` is known, and multiplied by their share of the weight.

    {parameters}

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> round(gini_reduction(["a", "a", "b", "b"], ["yes", "yes", "yes", "no"]), 4)
    0.125
    """
    return _split(x, y, sample_weight, "gini").gain


@_documented
def rank_features(
    X: TableLike,
    y: ArrayLike,
    measure: str | Callable[..., float] = "information_gain",
    sample_weight: ArrayLike | None = None,
    *,
    categorical_features: ArrayLike | str | None = "from_dtype",
) -> list[FeatureScore]:
    """Score each column by the best single test on it.

    Text, unordered categories and booleans get a branch for each level. Numbers, times and ordered categories
    are cut in two, where the impurity falls most. That holds for the gain ratio too, as in C4.5, but no
    charge is made for the threshold. Missing values are treated as C4.5 treats them.

    {parameters}
    X : table of shape (n_rows, n_columns)
        Anything that the estimators take.
    y : array-like of shape (n_rows,)
        Class labels, as a classifier takes them.
    measure : str or function, default="information_gain"
        "information_gain", "gain_ratio" or "gini_reduction", of which more is better; "conditional_entropy"
        or "weighted_gini", of which less is; or this module's function of that name.
    categorical_features : "from_dtype" or array-like, default="from_dtype"
        Names, positions or a mask of further columns to treat as unordered, such as integer codes.

    Returns
    -------
    list of (feature, score, threshold)
        Named tuples, best first, with ties in the table's order. `feature` is a name, or a position if `X`
        has no names. `threshold` is the t of ``feature <= t``, in the column's own type (in UTC, if it has a
        time zone), or None if the column is not cut.

    Examples
    --------
    >>> rank_features([["a", 1], ["b", 2], ["a", 8], ["b", 9]], ["low", "low", "high", "high"])
    [FeatureScore(feature=1, score=1.0, threshold=5.0), FeatureScore(feature=0, score=0.0, threshold=None)]
    """
    is_ours = callable(measure) and getattr(measure, "__module__", None) == __name__
    name = getattr(measure, "__name__", None) if is_ours else measure
    if not isinstance(name, str) or name not in _MEASURES:
        raise ValueError(f"measure must be one of {', '.join(map(repr, _MEASURES))}, but is {measure!r}.")
    schema, values = Schema.learn(X, categorical_features, takes_views=False)
    target, rows, _ = _read_classes(y, sample_weight, values.shape[0], allow_fractions=False)
    values, (criterion, read, higher_is_better) = by_columns(values), _MEASURES[name]

    def score(at: int) -> FeatureScore:
        split, threshold = _best_split(schema.column(at), read_column(values, at, rows), target, criterion)
        return FeatureScore(schema.names[at] if schema.names else at, read(split), threshold)

    # Searching a long column takes most of the time, and releases the GIL.
    n_threads = resolve_threads(None) if len(target.values) >= _THREADED_ROWS else 1
    scores = map_in_threads(score, range(schema.n_columns), n_threads)
    # Rounding keeps the last bits of a sum from breaking a tie.
    return sorted(scores, key=lambda entry: round(entry.score, 12), reverse=higher_is_better)


def majority_vote_error(n_voters: ArrayLike, error_rate: ArrayLike) -> float | NDArray[np.float64]:
    """Find the chance that most voters are wrong, if each errs independently on a two-way question.

    A coin settles a tie, so an even number of voters does exactly as well as one fewer. Trees grown on one
    table are far from independent, and a forest gains less than this.

    Parameters
    ----------
    n_voters : int or array-like of int
        How many vote: at least 1.
    error_rate : float or array-like
        The chance that one voter is wrong.

    Returns
    -------
    float or ndarray
        A probability. Arrays are broadcast together.

    Examples
    --------
    >>> round(majority_vote_error(25, 0.35), 4)
    0.0604
    """
    n, p = _read_floats(n_voters, "n_voters"), _read_probabilities(error_rate, "error_rate")
    if not (valid := np.isfinite(n) & (n >= 1) & (n == np.floor(n))).all():
        raise ValueError(f"n_voters must be a whole number, at least 1, but holds {n[~valid][0]:g}.")
    # For 2k − 1 voters the binomial tail is the incomplete beta function I_p(k, k). That is a tail of
    # Student's t with 2k degrees of freedom, which stays accurate at any k.
    degrees = n + n % 2
    with np.errstate(divide="ignore", over="ignore"):
        return _plain(stdtr(degrees, np.sqrt(degrees) * (p - 0.5) / np.sqrt(p * (1 - p))))


def _class_weights(y: ArrayLike | None, sample_weight: ArrayLike | None, counts: Any) -> Floats:
    """Return each class's weight, from either the labels or the counts."""
    if (y is None) == (counts is None) or (y is None and sample_weight is not None):
        raise TypeError("Give either y, the rows' labels, with any sample_weight, or counts alone.")
    if y is None:
        counts = counts.values() if isinstance(counts, Mapping) else counts
        counts = list(counts) if isinstance(counts, ValuesView | Iterator) else counts
        weights = _read_floats(counts, "counts")
        if weights.ndim != 1 or not (weights.any() and weights.min() >= 0 and weights.max() < np.inf):
            raise ValueError("counts must list a number for each class: none negative, and not all zero.")
        return weights / weights.max()
    target, _, classes = _read_classes(y, sample_weight, _count_rows(y, "y"))
    if sample_weight is None and len(target.values) > 1 and cells.is_number_type(type(classes[0])):
        labels = _read_floats(classes, "y")[target.values[:, 0].astype(np.intp)]
        # Shares may have been rounded, as in 0.33, 0.33, 0.33.
        if labels.min() >= 0 and labels.max() < 1 and abs(labels.sum() - 1) <= 0.05:
            raise ValueError(f"y looks like the classes' shares. {_USE_COUNTS}")
        # Classes are usually numbered from 0 or 1, so a few rows with higher numbers are likelier counts.
        is_few = len(labels) <= max(len(classes), 3)
        if is_few and labels.min() >= 0 and labels.max() > len(labels) and not (labels % 1).any():
            warn(f"y is read as the labels of {len(labels)} rows, but looks like counts. {_USE_COUNTS}")
    return group_sums(target.values[:, 0], target.weights, len(classes))


def _split(x: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None, criterion: str) -> SplitStats:
    """Measure the split that has a branch for each value of one column, whatever its type."""
    if (n_rows := _count_rows(x, "x")) != (n_labels := _count_rows(y, "y")):
        raise ValueError(f"x has {n_rows} rows but y has {n_labels}. Give one label for each row.")
    schema, values = Schema.learn(_as_table(x), [0], takes_views=False)
    if schema.n_columns != 1:
        raise ValueError(f"x must be one column, but has {schema.n_columns}. Use rank_features for a table.")
    target, rows, _ = _read_classes(y, sample_weight, n_rows)
    return _best_split(schema.column(0), read_column(values, 0, rows), target, criterion)[0]


def _best_split(column: Column, numbers: Floats, target: Target, criterion: str) -> tuple[SplitStats, Any]:
    """Return a column's split by levels or at its best threshold, and that threshold or None."""
    codes, n_branches, threshold = numbers, max(len(column.keys), 2), None
    if column.kind not in ("nominal", "boolean"):
        threshold = best_threshold(numbers, target, criterion)
        codes, n_branches = np.where(numbers > (np.inf if threshold is None else threshold), 1.0, 0.0), 2
    branches = np.where(np.isnan(numbers), NO_BRANCH, codes).astype(np.intp)
    split = SplitStats(target, branches, n_branches, criterion)
    return split, None if threshold is None else column.value_at(threshold)


def _read_classes(
    y: ArrayLike, sample_weight: ArrayLike | None, n_rows: int, *, allow_fractions: bool = True
) -> tuple[Target, NDArray[np.uint32] | None, Labels]:
    """Return the target of the rows of positive weight, those rows unless they are all, and the classes."""
    outputs = split_outputs(y, n_rows)
    if len(outputs) != 1:
        raise ValueError(f"y must be one column of labels, but has {len(outputs)}. Measure each in turn.")
    classes, codes = encode_labels(outputs[0], allow_fractions)
    if (weights := read_weights(sample_weight, n_rows)) is not None:
        weights = np.ldexp(weights, -np.frexp(weights.max())[1])  # At most 1, so that no sum overflows.
    target, rows = Target(codes.reshape(-1, 1), (len(classes),), weights), eligible_rows(weights)
    return target if rows is None else target.take(rows), rows, classes


def _count_rows(values: Any, name: str) -> int:
    """Return the length of a column, which must have one."""
    unordered = isinstance(values, str | bytes | set | frozenset | dict)
    if unordered or not hasattr(values, "__len__") or getattr(values, "ndim", 1) == 0:
        raise ValueError(
            f"{name} must hold a value for each row, but is of type {type(values).__name__}. "
            "Pass a list, an array or a series. entropy and gini also take counts=."
        )
    length = values.shape[0] if hasattr(values, "shape") else len(values)
    if not length:
        raise ValueError(f"{name} is empty. Give at least one row.")
    return int(length)


def _read_floats(values: ArrayLike, name: str) -> Floats:
    """Return numbers in an array of any shape."""
    given = cells.as_array(values, name)
    return cells.as_floats(given.reshape(-1), name).astype(np.float64).reshape(given.shape)


def _read_probabilities(values: ArrayLike, name: str) -> Floats:
    numbers = _read_floats(values, name)
    if not (inside := (numbers >= 0) & (numbers <= 1)).all():
        raise ValueError(f"{name} must be a probability, from 0 to 1, but holds {numbers[~inside][0]}.")
    return numbers


def _as_table(x: Any) -> Any:
    pd, pa = get_pandas(), get_pyarrow()
    if pd is not None and isinstance(x, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(x, copy=False).to_frame("x")
    if pa is not None and isinstance(x, pa.Array | pa.ChunkedArray):
        return pa.table({"x": x})
    if is_polars_series(x):
        return x.to_frame()
    if hasattr(x, "columns"):
        return x
    array = cells.as_array(x, "x")
    return array.reshape(-1, 1) if array.ndim == 1 else array


def _plain(values: Any) -> float | NDArray[np.float64]:
    return values if values.ndim else float(values)
