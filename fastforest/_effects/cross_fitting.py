"""Effects as places for the engine: each level's from all its rows, and each row's from other rows."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest._effects.shrinkage import MixedModel, Units, sums

N_FOLDS = 5
# One training row in this many gets an effect of zero. From those the trees learn what to do with an unseen
# level, even where known levels all but fix the target.
ROWS_PER_UNSEEN = 5
# Places are 16-bit.
MOST_STEPS = 2**14


class Dealing(NamedTuple):
    """Each unit's cell, which is its level and its fold, and the rows that are to pass for unseen."""

    cells: NDArray[np.intp]
    as_unseen: NDArray[np.intp]


def deal(units: Units, random: np.random.Generator) -> Dealing:
    """Deal a category's rows into folds at random, with each group in one fold."""
    draws = random.integers(N_FOLDS * ROWS_PER_UNSEEN, size=len(units.codes), dtype=np.uint16)
    if units.groups is None:
        folds = draws // ROWS_PER_UNSEEN
    else:
        folds = (random.permutation(units.groups.max() + 1) % N_FOLDS)[units.groups]
    return Dealing(units.levels * N_FOLDS + folds, np.flatnonzero(draws % ROWS_PER_UNSEEN == 0))


class Grid:
    """The places of one model's effects, which are rounded to whole steps and counted from the least.

    A step is `step_share` of the noise's standard deviation. Finer ones would only let a tree memorise rows.

    Attributes
    ----------
    of_levels : ndarray
        Each level's place.
    missing, unseen : int
        The places of the effect of a missing value, and of zero.
    """

    def __init__(self, model: MixedModel, missing: float, step_share: float) -> None:
        effects = np.append(model.effects(), [missing, 0.0])
        noise = math.sqrt(model.noise / model.h.mean())
        self._model, self._step = model, max(step_share * noise, np.abs(effects).max() / MOST_STEPS, 1e-100)
        steps = np.rint(effects / self._step).astype(np.intp)
        places = (steps - steps.min()).astype(np.uint16)
        self.of_levels, (self.missing, self.unseen) = places[:-2], places[-2:].tolist()
        # A row takes the nearest place that is in use, so that no cut leaves a side that nothing can reach.
        used = np.flatnonzero(np.bincount(places))
        nearest = np.searchsorted(used[:-1] + used[1:], 2 * np.arange(used[-1] + 1))
        self._nearest, self.is_constant = used[nearest].astype(np.uint16), len(used) == 1

    def of_rows(self, units: Units, cells: NDArray[np.intp]) -> NDArray[np.uint16]:
        """Return each row's place, from its level's units in the other folds."""
        model, n_cells = self._model, units.n_levels * N_FOLDS
        own_g, own_h = (
            sums(cells, amounts, n_cells).reshape(-1, N_FOLDS).T for amounts in (model.g, model.h)
        )
        steps = np.rint(model.effects(own_g, own_h).T / self._step + self.unseen).clip(
            0, len(self._nearest) - 1
        )
        places = self._nearest[steps.astype(np.intp).ravel()][cells]
        return places if units.of_rows is None else places[units.of_rows]
