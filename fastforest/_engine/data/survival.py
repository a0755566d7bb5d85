"""A survival target, in the forms that the grower reads."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.specs import Target


class RankedOutcomes(NamedTuple):
    """The outcomes of a table's rows.

    Attributes
    ----------
    event_times : ndarray
        The distinct times at which a row of positive weight had its event, ascending.
    ranks : ndarray of shape (n_rows,)
        Twice the number of those that are at most the row's time, plus 1 for an event.
    scores : ndarray of shape (n_rows, 1)
        The row's event less the table's Nelson-Aalen hazard at its time. Levels are ordered by their means.
    """

    event_times: NDArray[np.float64]
    ranks: NDArray[np.uint32]
    scores: NDArray[np.float64]


def rank_outcomes(target: Target) -> RankedOutcomes:
    """Return those of a `SurvivalTarget`."""
    events, times = target.values.T
    weights = np.ones(len(times)) if target.weights is None else target.weights / target.weights.max()
    is_event = (events > 0) if target.weights is None else (events > 0) & (target.weights > 0)
    event_times = np.unique(times[is_event])
    ranks = event_times.searchsorted(times, "right")
    at_risk = np.bincount(ranks, weights)[::-1].cumsum()[::-1]
    failed = np.bincount(ranks, weights * is_event)
    hazards = np.divide(failed, at_risk, out=np.zeros(len(failed)), where=at_risk > 0).cumsum()
    scores = (is_event - hazards[ranks])[:, np.newaxis]
    return RankedOutcomes(event_times, (2 * ranks + is_event).astype(np.uint32), scores)
