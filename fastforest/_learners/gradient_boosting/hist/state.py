"""The state of histogram boosting: the rounds, and the scores that early stopping saw."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastforest._estimator.state import Part
from fastforest._learners.gradient_boosting.state import BoostingState
from fastforest._storage.container import Writer
from fastforest._storage.errors import require
from fastforest._storage.records import Record
from fastforest._storage.values import encode


class History(NamedTuple):
    """What early stopping measured. Higher is better.

    Attributes
    ----------
    is_on : bool
        Whether the last fit could stop early.
    train, validation : tuple of float
        The scores before the first round that was measured, and after each.
    watched : tuple of float
        The scores that decide when to stop, since a warm start last changed their rows or their measure.
    """

    is_on: bool = False
    train: tuple[float, ...] = ()
    validation: tuple[float, ...] = ()
    watched: tuple[float, ...] = ()


SCORES = History._fields[1:]


def _write_history(history: History, writer: Writer) -> dict[str, Any]:
    scores = {name: np.array(getattr(history, name), np.float64) for name in SCORES}
    return {"is_on": history.is_on, **encode(scores, writer)}


def _read_history(record: Record, earlier: dict[str, Any]) -> History:
    scores = [record.value(name) for name in SCORES]
    are_lists = all(type(own) is np.ndarray and own.dtype == np.float64 and own.ndim == 1 for own in scores)
    require(are_lists, "its scores of early stopping are not lists of numbers")
    return History(record.flag("is_on"), *(tuple(own.tolist()) for own in scores))


@dataclass(frozen=True, kw_only=True)
class HistState(BoostingState):
    """The state of histogram boosting."""

    history: History

    parts = (*BoostingState.parts, Part("early_stopping", _write_history, _read_history, field="history"))

    @property
    def width(self) -> int:
        """The number of values in a leaf. A scorer may ask before there is a tree."""
        return 1
