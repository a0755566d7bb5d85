"""Gradient boosting's state, and how it is stored."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._estimator.saving import read_model, write_model
from fastforest._estimator.state import NO_TREES, FittedState
from fastforest._input.targets.labels import Labels
from fastforest._learners.cart.estimators import BaseTree, DecisionTreeRegressor
from fastforest._learners.ensemble.state import TREE_PARAMETERS, EnsembleState
from fastforest._learners.gradient_boosting.losses import (
    CUSTOM,
    LOSSES,
    QUANTILES,
    link_of,
    loss_names,
    task_of,
)
from fastforest._model.aggregation import Sum
from fastforest._model.links import ClassLink, Softmax
from fastforest._storage.container import Writer, refuse_unknown, require
from fastforest._storage.records import Field, Known, Part, Record, any_value, field_table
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
    """What gradient boosting learns."""

    # The loss's name, which determines the link.
    loss: str
    # The source of every tree's seed.
    seed: int
    # The scores before any tree. Zeros if there is an `init`. Of shape (width,).
    baseline: NDArray[np.float64]
    # An estimator, "zero" or None. A fitted estimator's predictions, as scores, take the baseline's place.
    init: Any = None
    # Those of the state's ensemble.
    trees: tuple[Tree, ...] = ()
    # One for each `width` trees.
    rounds: tuple[RoundStats, ...] = ()
    # Those that the scores stand for, if the loss has a list of them.
    quantiles: tuple[float, ...] = ()

    @property
    def width(self) -> int:
        """The number of trees in a round: one for each output, quantile, or class of three or more."""
        return len(self.baseline)

    @property
    def has_estimator(self) -> bool:
        """Whether the scores start from an estimator's predictions."""
        return not (self.init is None or isinstance(self.init, str))

    @property
    def has_splits(self) -> NDArray[np.bool_]:
        """Whether any of each score's trees has a split."""
        return np.array([tree.n_nodes for tree in self.trees]).reshape(-1, self.width).max(axis=0) > 1

    def history(self, field: str) -> NDArray[np.float64]:
        """Return one of `RoundStats`'s fields for every round."""
        return np.array([getattr(past, field) for past in self.rounds], np.float64)


def _write_boosting(boosting: Boosting, writer: Writer) -> dict[str, Any]:
    """Write all but the trees, and return the entry in the manifest."""
    fields = {"loss": boosting.loss, "seed": boosting.seed, "baseline": boosting.baseline}
    fields |= {name: boosting.history(name) for name in RoundStats._fields}
    if boosting.quantiles:
        fields["quantiles"] = np.array(boosting.quantiles)
    entry = encode(fields, writer)
    if boosting.has_estimator and writer.objects is None:
        entry["init_model"] = write_model(boosting.init, writer)
    elif boosting.init is not None:
        entry["init"] = encode(boosting.init, writer)
    return entry


def _read_boosting(record: Record, earlier: Known) -> Boosting:
    """Return the model, checked against its trees and classes."""
    trees, classes = earlier["ensemble"].trees, earlier["classes"]
    n_classes = sum(map(len, classes))
    baseline = record.value("baseline")
    require(_is_list(baseline) and len(baseline) and np.isfinite(baseline).all(), "a baseline is not finite")
    width = len(baseline)
    require(len(classes) <= 1 and trees[0].width == 1, "a boosted model has several outputs")
    require(
        not classes or width == (n_classes if n_classes > 2 else 1), "its baseline does not suit its classes"
    )
    require(len(trees) % width == 0, "a round lacks a tree for some class")
    loss = record.raw("loss")
    require(type(loss) is str, "it names no loss")
    if loss not in (CUSTOM, QUANTILES, *(known.name for known in LOSSES)):
        refuse_unknown(f"the loss {loss!r:.80}")
    suited = (CUSTOM, *loss_names(task_of(n_classes)), *(() if classes else (QUANTILES,)))
    require(loss in suited, "its loss does not suit its target")

    history = {name: record.array(name, np.float64, len(trees) // width) for name in RoundStats._fields}
    require((np.isfinite(history["rate"]) & (history["rate"] >= 0)).all(), "a learning rate is invalid")
    rounds = tuple(map(RoundStats._make, zip(*(column.tolist() for column in history.values()), strict=True)))
    if "held_checksum" in record:  # Before version 3, a warm start knew the held-out rows by it.
        record.integer("held_checksum", 0, 2**32 - 1)
    seed = record.integer("seed", 0, 2**32 - 1)
    quantiles = tuple(record.array("quantiles", np.float64, width).tolist()) if loss == QUANTILES else ()
    return Boosting(loss, seed, baseline, _read_init(record, bool(classes)), trees, rounds, quantiles)


def _is_list(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype == np.float64 and value.ndim == 1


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


class History(NamedTuple):
    """The scores that were measured for early stopping, or on a validation set. Higher is better."""

    # Whether the last fit could stop early.
    is_enabled: bool = False
    # train, validation: the scores before the first round that was measured, and after each.
    train: tuple[float, ...] = ()
    validation: tuple[float, ...] = ()
    # The scores that decide when to stop, since a warm start last changed their rows or their measure.
    watched: tuple[float, ...] = ()


def _scores(key: str) -> Field:
    scores = any_value(key).of(lambda history: np.array(getattr(history, key), np.float64))
    return scores.must(_is_list, "its scores of early stopping are not lists of numbers")


EARLY_STOPPING = field_table(
    "early_stopping",
    lambda is_enabled, *scores: History(is_enabled, *(tuple(own.tolist()) for own in scores)),
    Field("is_on", lambda record, known: record.flag("is_on"), "is_enabled"),
    *map(_scores, History._fields[1:]),
    optional=True,
    field="history",
)
BOOSTING = Part("boosting", _write_boosting, _read_boosting)


@dataclass(frozen=True, kw_only=True)
class BoostingState(EnsembleState):
    """The state of gradient boosting, whose leaves hold steps of a score."""

    boosting: Boosting
    history: History = field(default_factory=History)

    parts = (*FittedState.parts, BOOSTING, TREE_PARAMETERS, EARLY_STOPPING)

    @property
    def n_outputs(self) -> int:
        """The number of columns that `predict` gives."""
        return 1 if self.classes else self.boosting.width

    @cached_property
    def aggregation(self) -> Sum:
        """How the trees combine."""
        boosting, n_classes = self.boosting, sum(self.n_classes)
        # A single class is certain, whatever its score.
        link = Softmax() if n_classes == 1 else link_of(boosting.loss, n_classes)
        weights = np.repeat(boosting.history("rate"), boosting.width)
        init = boosting.init if boosting.has_estimator else None
        return Sum(self.ensemble, weights, boosting.baseline, link, init)

    def labels(self, scores: NDArray[np.float64]) -> Labels:
        """Return each row's most probable class."""
        return self.classes[0].take(cast("ClassLink", self.aggregation.link).to_codes(scores))

    def with_rounds(self, boosting: Boosting) -> Self:
        """Return the state with these rounds and their trees."""
        return replace(
            self, ensemble=Ensemble(boosting.trees) if boosting.trees else NO_TREES, boosting=boosting
        )

    @property
    def tree_class(self) -> type[BaseTree]:
        """The class as which each tree is shown."""
        return DecisionTreeRegressor

    def check(self) -> None:
        """Refuse nothing more: leaves hold no class shares, and the trees were checked with `boosting`."""
