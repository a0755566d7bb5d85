"""A gradient-boosted model, and the scores that it gives."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree

CLASS_LOSSES = ("log_loss", "exponential")
NUMBER_LOSSES = ("squared_error", "absolute_error", "huber", "quantile", "poisson")


class Round(NamedTuple):
    """A round's learning rate, and the mean losses after it. One that was not measured is NaN."""

    rate: float
    train_loss: float
    oob_loss: float
    oob_improvement: float
    held_loss: float


@dataclass(frozen=True)
class Boosting:
    """What turns trees into scores.

    Score k is ``baseline[k]``, plus ``scales[t]`` times the leaf value of each tree t with t % width == k.

    Attributes
    ----------
    loss : str
        Its name, which fixes the link. A probability is the logistic function of one score ("exponential":
        of twice it) or the softmax of several. A "poisson" mean is the exponential of the score.
    seed : int
        The source of every tree's seed.
    baseline : ndarray of shape (width,)
        The scores before any tree. Zeros if there is an `init`.
    init : estimator, "zero" or None
        A fitted estimator's predictions, as scores, take the baseline's place.
    trees : tuple of Tree
        Those of the state's ensemble.
    rounds : tuple of Round
        One for each `width` trees.
    held_checksum : int
        Of the held-out rows' targets and last scores, by which a warm start knows them again.
    """

    loss: str
    seed: int
    baseline: NDArray[np.float64]
    init: Any = None
    trees: tuple[Tree, ...] = ()
    rounds: tuple[Round, ...] = ()
    held_checksum: int = 0

    @property
    def width(self) -> int:
        """The number of trees in a round: 1, or the number of classes if that is over two."""
        return len(self.baseline)

    @property
    def scales(self) -> NDArray[np.float64]:
        """The factor on each tree's leaf values."""
        return np.repeat(self.history("rate"), self.width)

    @property
    def has_estimator(self) -> bool:
        """Whether the scores start from an estimator's predictions."""
        return not (self.init is None or isinstance(self.init, str))

    def history(self, field: str) -> NDArray[np.float64]:
        """Return one of `Round`'s fields for every round."""
        return np.array([getattr(past, field) for past in self.rounds], np.float64)

    @cached_property
    def _runs(self) -> list[tuple[float, list[Ensemble]]]:
        """Each stretch of rounds with one learning rate, and its trees for each score."""
        runs, first, width = [], 0, self.width
        for rate, rounds in groupby(past.rate for past in self.rounds):
            stop = first + width * len(list(rounds))
            runs.append((rate, [Ensemble(self.trees[first + k : stop : width]) for k in range(width)]))
            first = stop
        return runs

    def scores(self, start: NDArray[np.float64], values: Any, n_threads: int) -> NDArray[np.float64]:
        """Return the scores, of shape (width, n_rows), given those before any tree."""
        for rate, ensembles in self._runs:
            sums = [ensemble.sum_leaves(values, n_threads).T for ensemble in ensembles]
            start = start + rate * (sums[0] if len(sums) == 1 else np.concatenate(sums))
        return start

    def staged_scores(
        self, start: NDArray[np.float64], values: Any, n_threads: int
    ) -> Iterator[NDArray[np.float64]]:
        """Yield the scores after each round. The last have the bits that `scores` gives."""
        for rate, ensembles in self._runs:
            sums = np.zeros((self.width, values.shape[0]))
            for trees in zip(*(ensemble.trees for ensemble in ensembles), strict=True):
                for total, tree in zip(sums, trees, strict=True):
                    total += Ensemble([tree]).sum_leaves(values, n_threads)[:, 0]
                yield start + rate * sums
            start = start + rate * sums
