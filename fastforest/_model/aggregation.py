"""How a model's trees combine. `predict`, SHAP, partial dependence and the exports all read it here.

Scores have a row for each row of an encoded table. Sums keep the trees' order, since rounding settles ties.
Votes and medians repeat large operands: NumPy crashes if it cannot allocate the buffer to broadcast them.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._model.links import (
    IDENTITY,
    AnomalyScore,
    BoundedSoftmax,
    ClassLink,
    Floats,
    Link,
    Operation,
    compute_numpy,
)
from fastforest._model.nodes import leaf_classes, missing_goes_right, split_features, thresholds
from fastforest._model.rewrite import voting_tree
from fastforest._model.tables import row_blocks

Steps: TypeAlias = tuple[tuple[Operation, float | Floats], ...]

# The staged medians take about 50 bytes for each member and each row of a block.
ROWS_PER_BLOCK = 2048

# C4.5 takes probabilities this close to a row's highest to be tied with it.
C45_TIE_MARGIN = 1e-6
# Where the weight is this close to a half, the order of adding decides, and it must be that of `predict`.
HALF_MARGIN = 1e-12
# The log odds in a vote of a class that had no weight in training.
ABSENT_LOG_ODDS = -40.0


class Aggregation(ABC):
    """The arithmetic from leaves to a prediction.

    Attributes
    ----------
    ensemble : Ensemble
        The trees. AdaBoost of other estimators has none, and passes in its members' answers.
    weights : ndarray of shape (n_trees,)
        Each tree's weight.
    width : int
        The number of scores that a row has.
    link : Link
        From the scores to the predictions.
    steps : tuple of (operation, operand)
        What is done to the trees' totals, in turn, to make them scores. An array has an operand for each.
    init : estimator or None
        One whose predictions the scores start from.
    """

    link: Link = IDENTITY
    steps: Steps = ()
    init: Any = None

    def __init__(self, ensemble: Ensemble, weights: Floats, width: int) -> None:
        self.ensemble, self.weights, self.width = ensemble, weights, width

    @abstractmethod
    def scores(self, values: Any, n_threads: int) -> Floats:
        """Return the scores, of shape (n_rows, width)."""


class Mean(Aggregation):
    """The mean of the leaves' values, as in a single tree, a forest or bagging."""

    def __init__(self, ensemble: Ensemble) -> None:
        n_trees = len(ensemble.trees)
        super().__init__(ensemble, np.full(n_trees, 1 / n_trees), ensemble.trees[0].width)
        self.steps = (("divide", float(n_trees)),) if n_trees > 1 else ()

    def scores(self, values: Any, n_threads: int) -> Floats:
        sums = self.ensemble.sum_leaves(values, n_threads)
        for _, n_trees in self.steps:
            sums /= n_trees
        return sums


class PathLength(Mean):
    """An isolation forest: the mean path length, whose link gives a score. Below `offset` lie anomalies."""

    def __init__(self, ensemble: Ensemble, usual_length: float, offset: float) -> None:
        super().__init__(ensemble)
        self.link, self.offset = AnomalyScore(usual_length=usual_length), offset

    def anomaly_scores(self, values: Any, n_threads: int) -> Floats:
        """Return a score for each row, from -1 for the oddest to 0."""
        return self.link.to_predictions(self.scores(values, n_threads))


class Sum(Aggregation):
    """Gradient boosting: score k is ``baseline[k]``, plus the weighted leaf of each tree k, k + width, ...

    `stretches` has each range of trees that share a weight, and that weight, which multiplies their sum.
    """

    def __init__(self, ensemble: Ensemble, weights: Floats, baseline: Floats, link: Link, init: Any) -> None:
        super().__init__(ensemble, weights, len(baseline))
        self.baseline, self.link, self.init = baseline, link, init
        self.stretches: list[tuple[range, float]] = []
        first = 0
        for weight, equal in groupby(weights.tolist()):
            self.stretches.append((range(first, first := first + len(list(equal))), weight))

    @cached_property
    def _ensembles(self) -> list[tuple[Ensemble, float]]:
        """Each stretch's trees, and its weight."""
        trees = self.ensemble.trees
        return [(Ensemble(trees[own.start : own.stop], self.width), weight) for own, weight in self.stretches]

    def scores(self, values: Any, n_threads: int, start: Floats | None = None) -> Floats:
        """Return the scores. `start`, of shape (width, n_rows), takes the baseline's place."""
        totals = self.baseline[:, np.newaxis] if start is None else start
        for ensemble, weight in self._ensembles:
            totals = totals + weight * ensemble.sum_leaves(values, n_threads).T
        return totals.T

    def staged_scores(self, values: Any, n_threads: int, start: Floats) -> Iterator[Floats]:
        """Yield the scores after each round. The last have the bits that `scores` gives."""
        trees, width = self.ensemble.trees, self.width
        for stretch, weight in self.stretches:
            sums = np.zeros((width, values.shape[0]))
            for first in stretch[::width]:
                sums += Ensemble(trees[first : first + width], width).sum_leaves(values, n_threads).T
                yield (start + weight * sums).T
            start = start + weight * sums


class Vote(Aggregation):
    """SAMME: a class scores the weighted mean of 1 from its voters, and equal parts of -1 from the rest.

    A tree votes for its first class within `tie_margin` of its best. A class that `is_absent` does not count.
    """

    link: ClassLink

    def __init__(
        self, ensemble: Ensemble, weights: Floats, is_absent: NDArray[np.bool_], algorithm: str | None
    ) -> None:
        super().__init__(ensemble, weights, len(is_absent))
        self.algorithm, self.tie_margin = algorithm, C45_TIE_MARGIN if algorithm == "c45" else 0.0
        self.is_absent, self.n_classes = is_absent, float(np.count_nonzero(~is_absent))
        self.link = BoundedSoftmax(temperature=max(self.n_classes - 1, 1.0))
        self.steps = self._steps_for(float(weights.cumsum()[-1]))

    def _steps_for(self, total: float) -> Steps:
        n_others = self.link.temperature
        shift = np.where(self.is_absent, -ABSENT_LOG_ODDS * n_others**2, 1.0) if self.is_absent.any() else 1.0
        return ("divide", total), ("multiply", self.n_classes), ("subtract", shift), ("divide", n_others)

    @cached_property
    def _voters(self) -> Ensemble:
        return Ensemble(list(map(voting_tree, self.ensemble.trees, self.weights)))

    def answers(self, values: Any, n_threads: int) -> Iterator[NDArray[Any]]:
        """Yield each tree's class codes."""
        return (tree_classes(tree, str(self.algorithm), values, n_threads) for tree in self.ensemble.trees)

    def scores(self, values: Any, n_threads: int) -> Floats:
        if self.algorithm == "cart":
            return _apply(self.steps, self._voters.sum_leaves(values, n_threads))
        return self.combine(self.answers(values, n_threads), values.shape[0])

    def combine(self, answers: Iterable[NDArray[Any]], n_rows: int) -> Floats:
        """Return the scores, given each member's class codes."""
        *_, votes = self._tally(answers, n_rows)
        return _apply(self.steps, votes)

    def combine_staged(self, answers: Iterable[NDArray[Any]], n_rows: int) -> Iterator[Floats]:
        """Yield `combine` of the first member, the first two, and so on."""
        for votes, total in zip(self._tally(answers, n_rows), self.weights.cumsum(), strict=True):
            yield _apply(self._steps_for(total), votes)

    def _tally(self, answers: Iterable[NDArray[Any]], n_rows: int) -> Iterator[Floats]:
        """Yield one array of votes, which each member adds to."""
        votes, rows = np.zeros((n_rows, self.width)), np.arange(n_rows)
        for codes, weight in zip(answers, self.weights, strict=True):
            votes[rows, codes] += weight
            yield votes


class Median(Aggregation):
    """AdaBoost.R2: the least of the trees' answers that has half of the weight at or below it."""

    def __init__(self, ensemble: Ensemble, weights: Floats) -> None:
        super().__init__(ensemble, weights, 1)

    @cached_property
    def _node_values(self) -> tuple[Floats, NDArray[np.intp]]:
        """All trees' values end to end, and where each tree's start."""
        values = [tree.node_values()[:, 0] for tree in self.ensemble.trees]
        return np.concatenate(values), np.cumsum([0, *map(len, values[:-1])])

    def answers(self, values: Any, n_threads: int) -> Iterator[Floats]:
        """Yield each tree's predictions."""
        return (Ensemble([tree]).sum_leaves(values, n_threads)[:, 0] for tree in self.ensemble.trees)

    def scores(self, values: Any, n_threads: int) -> Floats:
        (joined, starts), medians = self._node_values, []
        for block in row_blocks(values, len(starts)):
            leaves = self.ensemble.apply(block, n_threads)
            leaves += np.tile(starts, (len(leaves), 1))
            medians.append(weighted_medians(joined.take(leaves), self.weights))
        return np.concatenate(medians)[:, np.newaxis]

    def combine(self, answers: Iterable[Floats], n_rows: int) -> Floats:
        """Return the scores, given each member's predictions."""
        return weighted_medians(self._stack(answers, n_rows), self.weights)[:, np.newaxis]

    def combine_staged(self, answers: Iterable[Floats], n_rows: int) -> Iterator[Floats]:
        """Yield `combine` of the first member, the first two, and so on."""
        table = self._stack(answers, n_rows)
        for block in row_blocks(table, 1, ROWS_PER_BLOCK):
            block[:] = staged_medians(block, self.weights)
        for stage in range(len(self.weights)):
            yield table[:, stage : stage + 1].copy()

    def _stack(self, answers: Iterable[Floats], n_rows: int) -> Floats:
        table = np.empty((n_rows, len(self.weights)))
        for index, column in enumerate(answers):
            table[:, index] = column
        return table


def _apply(steps: Steps, totals: Floats) -> Floats:
    for operation, operand in steps:
        totals = compute_numpy(operation, totals, operand)
    return totals


def tree_classes(tree: Tree, algorithm: str, values: Any, n_threads: int) -> NDArray[Any]:
    """Return the code of the class that a single tree predicts for each row."""
    single = Ensemble([tree])
    if algorithm == "cart":
        if tree.n_nodes == 3 and isinstance(values, np.ndarray) and not np.isnan(cut := thresholds(tree)[0]):
            # A stump on numbers, the usual member: one comparison costs a fraction of a traversal.
            column = values[:, split_features(tree)[0]].astype(np.float64)
            goes_right = ~(column <= cut) if missing_goes_right(tree)[0] else column > cut
            _, left, right = leaf_classes(tree)
            return goes_right.astype(np.int32) * (right - left) + left
        return leaf_classes(tree).take(single.apply(values, n_threads)[:, 0])
    # In ID3 and C4.5, a row with a missing value need not end in one leaf.
    margin = C45_TIE_MARGIN if algorithm == "c45" else 0.0
    blocks = (single.sum_leaves(block, n_threads) for block in row_blocks(values, tree.width))
    return np.concatenate([first_best(shares, margin) for shares in blocks])


def weighted_medians(answers: Floats, weights: Floats) -> Floats:
    """Return each row's least answer that has half of the weight at or below it. A member has a column."""
    order = answers.argsort(axis=1)
    below = weights.take(order).cumsum(axis=1)
    halves = (below[:, -1] / 2).repeat(len(weights)).reshape(below.shape)
    starts = np.arange(0, answers.size, len(weights))
    return answers.take(starts + order.take(starts + (below >= halves).argmax(axis=1)))


def staged_medians(answers: Floats, weights: Floats) -> Floats:
    """Return `weighted_medians` of the first member, the first two, and so on, with a column for each.

    Each row has a Fenwick tree of the weight so far by the answer's rank, so a stage takes logarithmic time.
    """
    n_rows, n_members = answers.shape
    order = answers.argsort(axis=1)
    ascending, ranks = np.take_along_axis(answers, order, axis=1), order.argsort(axis=1) + 1
    # Rank r is at sums[r, row]. The last of them, which no search reads, takes what falls off the end.
    size = 1 << n_members.bit_length()
    sums, rows = np.zeros((size + 1) * n_rows), np.arange(n_rows)
    medians = np.empty_like(answers)
    for stage, half in enumerate(weights.cumsum() / 2):
        at = ranks[:, stage]
        for _ in range(n_members.bit_length()):
            sums[at * n_rows + rows] += weights[stage]
            at = np.minimum(at + (at & -at), size)
        low, high = (
            ascending[rows, np.minimum(_count_below(sums, rows, size, half * factor), n_members - 1)]
            for factor in (1 - HALF_MARGIN, 1 + HALF_MARGIN)
        )
        if (unsure := low != high).any():
            low[unsure] = weighted_medians(answers[unsure, : stage + 1], weights[: stage + 1])
        medians[:, stage] = low
    return medians


def _count_below(sums: Floats, rows: NDArray[np.intp], size: int, wanted: float) -> NDArray[np.intp]:
    """Return how many of each row's lowest ranks have less than `wanted` in all."""
    at, remaining = rows.copy(), np.full(len(rows), wanted)
    while size := size // 2:
        block = sums.take(at + size * len(rows))
        passed = block < remaining
        remaining -= np.where(passed, block, 0.0)
        at += np.where(passed, size * len(rows), 0)
    return at // len(rows)


def split_by_output(values: Floats, widths: Sequence[int]) -> list[Floats]:
    """Return each output's columns, as contiguous arrays."""
    bounds = pairwise(accumulate(widths, initial=0))
    return [np.ascontiguousarray(values[:, start:stop]) for start, stop in bounds]


def stack_by_output(values: Floats, widths: Sequence[int]) -> Floats:
    """Return an array of shape (n_rows, n_outputs, max(widths)), in which zeros pad the narrower outputs."""
    shape = (len(values), len(widths), max(widths))
    if min(widths) == max(widths):
        return values.reshape(shape)
    stacked = np.zeros(shape)
    stacked[:, np.arange(max(widths)) < np.array(widths)[:, np.newaxis]] = values
    return stacked


def first_best(shares: Floats, margin: float = 0.0) -> NDArray[np.intp]:
    """Return the index of each row's first share that is within `margin` of its largest."""
    if not margin:
        return shares.argmax(axis=1)
    return (shares >= shares.max(axis=1, keepdims=True) - margin).argmax(axis=1)


def best_classes(shares: Sequence[Floats], margin: float = 0.0) -> NDArray[np.intp]:
    """Return `first_best` with a column for each output."""
    return np.column_stack([first_best(output, margin) for output in shares])
