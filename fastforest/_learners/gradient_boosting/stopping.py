"""Early stopping: the rows that it scores, how it scores them, and when it stops."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._engine.data.specs import Target
from fastforest._input.containers.table import take
from fastforest._input.messages import listing
from fastforest._input.schema import Schema, TableLike, open_table
from fastforest._input.targets.labels import Labels, find_labels, label_list
from fastforest._input.targets.values import read_labels, read_numbers
from fastforest._input.targets.weights import read_weights
from fastforest._learners.gradient_boosting.loop import BoostingLoop, Rounds
from fastforest._learners.gradient_boosting.losses import Floats, Loss, WeightedTarget
from fastforest._learners.gradient_boosting.rows import RowSubset, divide_rows, read_offsets
from fastforest._learners.gradient_boosting.state import History
from fastforest._model.tables import by_rows

# Returns the score of the training rows, and then that of any held out.
Measure: TypeAlias = Callable[[], list[float]]

# A scorer sees no more of the training rows than this, as in scikit-learn.
MOST_SCORED_ROWS = 10_000


class Validation(NamedTuple):
    """The validation set that `fit` was given."""

    X: TableLike
    y: ArrayLike
    weights: ArrayLike | None
    offset: ArrayLike | None

    @classmethod
    def of(cls, *given: Any, has_offset: bool) -> Self | None:
        """Return the set, from `fit`'s arguments in the order of the fields, or None if there are none."""
        names = "X_val", "y_val", "sample_weight_val", "offset_val"
        passed = [name for name, value in zip(names, given, strict=True) if value is not None]
        for name in ("X_val", "y_val", *["offset_val"] * has_offset):
            if passed and name not in passed:
                raise ValueError(
                    f"{passed[0]} is provided, but {name} was not provided. Pass both, or neither."
                )
        return cls(*given) if passed else None

    def rows(
        self, schema: Schema, classes: tuple[Labels, ...], n_outputs: int, loss: Loss, n_threads: int
    ) -> RowSubset:
        """Return its rows of positive weight, read as the training table's were."""
        try:
            values = by_rows(schema.encode(self.X, n_threads))
            n_rows = values.shape[0]
            y = read_later_target(self.y, "y", classes, n_outputs, n_rows)
            offsets = read_offsets(self.offset, n_rows, loss.width, sum(map(len, classes)))
            target = Target(y, tuple(map(len, classes)), read_weights(self.weights, n_rows))
            loss.check_rows(target)
        except ValueError as error:
            raise ValueError(f"In X_val, y_val, sample_weight_val or offset_val: {error}") from None
        return divide_rows(values, target, offsets)[0]


def read_later_target(
    y: ArrayLike, name: str, classes: tuple[Labels, ...], n_outputs: int, n_rows: int
) -> NDArray[Any]:
    """Return more rows of a target whose outputs are known: numbers, or indices into the training classes."""
    labels, values = read_labels(y, n_rows) if classes else ((), read_numbers(y, n_rows))
    if values.shape[1] != n_outputs:
        raise ValueError(f"{name} has {values.shape[1]} outputs, but training has {n_outputs}.")
    if not classes:
        return values
    positions = find_labels(labels[0], classes[0])
    if new := label_list(labels[0][positions < 0]):
        raise ValueError(f"There are classes that y lacks: {listing(new)}. Drop their rows.")
    return positions.take(values.astype(np.intp))


def by_loss(loop: Rounds) -> Measure:
    """Return the measure that is minus the loss, on scikit-learn's scale. The loop has it for each round."""
    loss, n_earlier = loop.loss, len(loop.rounds)
    terms = loop.means(_constant_term)

    def measure() -> list[float]:
        if len(loop.rounds) > n_earlier:
            losses = [loop.rounds[-1].train_loss, loop.rounds[-1].held_loss]
        else:
            losses = loop.means(type(loss).held_out_mean)
        return [term - mean / loss.factor for term, mean in zip(terms, losses, strict=False)]

    return measure


def _constant_term(loss: Loss, truth: WeightedTarget, scores: Floats) -> float:
    return loss.constant_term(truth)


def by_scorer(
    loop: BoostingLoop,
    scorer: Callable[..., float],
    model_with_scores: Callable[[TableLike, Floats], Any],
    tables: tuple[TableLike, ...],
    classes: tuple[Labels, ...],
) -> Measure:
    """Return the measure that asks a scorer, with rows and labels in the form that the user gave.

    The training and the held-out rows come from `tables`. `model_with_scores` returns the model so far, with
    one table's scores cached, so that it need not walk its trees for that table.
    """

    def scoring(
        rows: RowSubset, X: TableLike, scores: Floats, places: NDArray[np.intp]
    ) -> Callable[[], float]:
        table = take(open_table(X)[1], places if rows.indices is None else rows.indices[places])
        target = rows.target.take(places)
        y = classes[0].take(target.values[:, 0].astype(np.intp)) if classes else rows.truth.y[..., places].T
        weights = {} if target.weights is None else {"sample_weight": target.weights}
        return lambda: float(scorer(model_with_scores(table, scores[:, places].T), table, y, **weights))

    parts = [scoring(loop.training, tables[0], loop.scores, _sample(loop.training, loop.earlier.seed))]
    if loop.held:
        parts.append(scoring(loop.held, tables[1], loop.held_scores, np.arange(loop.held_scores.shape[1])))
    return lambda: [score() for score in parts]


def _sample(rows: RowSubset, seed: int) -> NDArray[np.intp]:
    """Return the places of the rows that a scorer sees. Each class has its share, and at least one row."""
    y = rows.target.values[:, 0]
    if len(y) <= MOST_SCORED_ROWS:
        return np.arange(len(y))
    order = np.random.default_rng(seed).permutation(len(y))
    if not rows.target.n_classes:
        return np.sort(order[:MOST_SCORED_ROWS])
    order = order[y[order].argsort(kind="stable")]
    firsts = np.flatnonzero(np.diff(y[order], prepend=-1))
    return np.union1d(order[np.arange(MOST_SCORED_ROWS) * len(y) // MOST_SCORED_ROWS], order[firsts])


class StoppingRule(NamedTuple):
    """Stop once `patience` rounds in a row have not beaten the score before them by `tolerance`.

    If that `is_relative`, it is a share of the gain so far, so that the target's unit does not matter.
    """

    patience: int
    tolerance: float
    is_relative: bool


class ScoreTracker:
    """The scores of one fit, which go on from those of any earlier one. With no `rule`, they stop nothing."""

    def __init__(self, measure: Measure, earlier: History, rule: StoppingRule | None) -> None:
        self.measure, self.rule, self.n_rounds = measure, rule, 0
        first = measure()
        self.scores = [list(earlier.train), list(earlier.validation)]
        self.measured = self.scores[: len(first)]
        for scores, score in zip(self.measured, first, strict=True):
            scores += [] if scores else [score]
        # Scores of other rows, or by another measure, say nothing about when to stop now.
        self.watched = list(earlier.watched) if earlier.watched[-1:] == (first[-1],) else first[-1:]

    def add_round(self) -> None:
        """Score the round just made."""
        latest = self.measure()
        for scores, score in zip(self.measured, latest, strict=True):
            scores.append(score)
        self.watched.append(latest[-1])
        self.n_rounds += 1

    def has_stalled(self) -> bool:
        """Return whether the rule says to stop."""
        if self.rule is None or len(self.watched) <= self.rule.patience:
            return False
        before, *latest = self.watched[-self.rule.patience - 1 :]
        unit = abs(max(before, *latest) - self.watched[0]) if self.rule.is_relative else 1.0
        return not any(score > before + self.rule.tolerance * unit for score in latest)

    def keep_best(self, fewest: int) -> int:
        """Forget this fit's rounds after its best, but keep the `fewest`. Return how many were dropped."""
        if self.rule is None:
            return 0
        candidates = np.nan_to_num(self.watched[fewest - self.n_rounds - 1 :], nan=-np.inf)
        n_dropped = len(candidates) - 1 - int(candidates.argmax())
        for scores in (*self.measured, self.watched):
            del scores[len(scores) - n_dropped :]
        return n_dropped

    def history(self) -> History:
        """Return the scores so far."""
        return History(self.rule is not None, *map(tuple, (*self.scores, self.watched)))
