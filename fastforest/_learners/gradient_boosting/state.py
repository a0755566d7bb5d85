"""A gradient-boosted model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._learners.gradient_boosting.losses import make_loss
from fastforest._model.aggregation import Sum
from fastforest._model.links import Softmax


class Round(NamedTuple):
    """A round's learning rate, and the mean losses after it. One that was not measured is NaN."""

    rate: float
    train_loss: float
    oob_loss: float
    oob_improvement: float
    held_loss: float


@dataclass(frozen=True)
class Boosting:
    """What gradient boosting learns.

    Attributes
    ----------
    loss : str
        Its name, which fixes the link.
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
    def has_estimator(self) -> bool:
        """Whether the scores start from an estimator's predictions."""
        return not (self.init is None or isinstance(self.init, str))

    def history(self, field: str) -> NDArray[np.float64]:
        """Return one of `Round`'s fields for every round."""
        return np.array([getattr(past, field) for past in self.rounds], np.float64)

    def aggregation(self, ensemble: Ensemble, n_classes: int) -> Sum:
        """Return how the trees combine. `n_classes` is 0 in regression."""
        # A single class is certain, whatever its score.
        link = Softmax() if n_classes == 1 else make_loss(self.loss, n_classes).link
        weights = np.repeat(self.history("rate"), self.width)
        return Sum(ensemble, weights, self.baseline, link, self.init if self.has_estimator else None)
