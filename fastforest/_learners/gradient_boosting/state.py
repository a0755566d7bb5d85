"""Gradient boosting's state, and how it is stored."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import Tree
from fastforest._estimator.saving import read_model, write_model
from fastforest._estimator.state import FittedState, Part
from fastforest._learners.cart.base import BaseTree
from fastforest._learners.cart.estimators import DecisionTreeRegressor
from fastforest._learners.ensemble.state import TREE_PARAMETERS, EnsembleState
from fastforest._learners.gradient_boosting.losses import LOSSES, loss_names, make_loss, task_of
from fastforest._model.aggregation import Sum
from fastforest._model.links import Softmax
from fastforest._storage.container import Writer
from fastforest._storage.errors import refuse_unknown, require
from fastforest._storage.records import Record
from fastforest._storage.values import encode


class RoundStats(NamedTuple):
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
    rounds : tuple of RoundStats
        One for each `width` trees.
    held_checksum : int
        Of the held-out rows' targets and last scores, by which a warm start knows them again.
    """

    loss: str
    seed: int
    baseline: NDArray[np.float64]
    init: Any = None
    trees: tuple[Tree, ...] = ()
    rounds: tuple[RoundStats, ...] = ()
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
        """Return one of `RoundStats`'s fields for every round."""
        return np.array([getattr(past, field) for past in self.rounds], np.float64)


def _write_boosting(boosting: Boosting, writer: Writer) -> dict[str, Any]:
    """Write all but the trees, and return the entry in the manifest."""
    fields = {"loss": boosting.loss, "seed": boosting.seed, "held_checksum": boosting.held_checksum}
    fields |= {"baseline": boosting.baseline, **{name: boosting.history(name) for name in RoundStats._fields}}
    entry = encode(fields, writer)
    if boosting.has_estimator and writer.objects is None:
        entry["init_model"] = write_model(boosting.init, writer)
    elif boosting.init is not None:
        entry["init"] = encode(boosting.init, writer)
    return entry


def _read_boosting(record: Record, earlier: dict[str, Any]) -> Boosting:
    """Return the model, checked against its trees and classes."""
    trees, classes = earlier["ensemble"].trees, earlier["classes"]
    n_classes = sum(map(len, classes))
    width = n_classes if n_classes > 2 else 1
    require(len(classes) <= 1 and trees[0].width == 1, "a boosted model has several outputs")
    require(len(trees) % width == 0, "a round lacks a tree for some class")
    loss = record.raw("loss")
    require(type(loss) is str, "it names no loss")
    if all(loss != known.name for known in LOSSES):
        refuse_unknown(f"the loss {loss!r:.80}")
    require(loss in loss_names(task_of(n_classes)), "its loss does not suit its target")

    baseline = record.array("baseline", np.float64, width)
    history = {name: record.array(name, np.float64, len(trees) // width) for name in RoundStats._fields}
    require(np.isfinite(baseline).all(), "a baseline is not finite")
    require((np.isfinite(history["rate"]) & (history["rate"] >= 0)).all(), "a learning rate is invalid")
    rounds = tuple(map(RoundStats._make, zip(*(column.tolist() for column in history.values()), strict=True)))
    seed, checksum = (record.integer(name, 0, 2**32 - 1) for name in ("seed", "held_checksum"))
    return Boosting(loss, seed, baseline, _read_init(record, bool(classes)), trees, rounds, checksum)


def _read_init(record: Record, has_classes: bool) -> Any:
    if "init_model" in record:
        init = read_model(record.record("init_model"))
        require(init.__sklearn_is_fitted__(), "its initial estimator is not fitted")
    elif "init" in record:
        init = record.value("init")
    else:
        return None
    is_zero = isinstance(init, str) and init == "zero"
    require(is_zero or hasattr(init, "predict_proba" if has_classes else "predict"), "its init is invalid")
    return init


@dataclass(frozen=True, kw_only=True)
class BoostingState(EnsembleState):
    """The state of gradient boosting, whose leaves hold steps of a score."""

    boosting: Boosting

    parts = (*FittedState.parts, Part("boosting", _write_boosting, _read_boosting), TREE_PARAMETERS)

    @cached_property
    def aggregation(self) -> Sum:
        """How the trees combine."""
        boosting, n_classes = self.boosting, sum(self.n_classes)
        # A single class is certain, whatever its score.
        link = Softmax() if n_classes == 1 else make_loss(boosting.loss, n_classes).link
        weights = np.repeat(boosting.history("rate"), boosting.width)
        return Sum(
            self.ensemble, weights, boosting.baseline, link, boosting.init if boosting.has_estimator else None
        )

    @property
    def tree_class(self) -> type[BaseTree]:
        """The class as which each tree is shown."""
        return DecisionTreeRegressor

    def check(self) -> None:
        """Refuse nothing more: leaves hold no class shares, and the trees were checked with `boosting`."""
