"""What an estimator tells the grower: the target, the growth rules and the bags."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

# Any bag of such rows has a finite weight.
HEAVIEST_WEIGHT = 1e290


def check_heaviest(weights: NDArray[np.float64] | None) -> None:
    """Refuse weights whose sums could overflow."""
    if weights is not None and (heaviest := weights.max()) > HEAVIEST_WEIGHT:
        raise ValueError(f"A row's weight is {heaviest:g}. Scale the weights to below {HEAVIEST_WEIGHT:g}.")


@dataclass(frozen=True)
class Target:
    """What the trees learn."""

    # Class codes or finite numbers, C-contiguous, of shape (n_rows, n_outputs).
    values: NDArray[np.int32] | NDArray[np.float64]
    n_classes: tuple[int, ...] = ()  # of each output; empty for regression
    weights: NDArray[np.float64] | None = None  # contiguous, finite, not negative and not all zero

    @property
    def width(self) -> int:
        """The number of values in a leaf: all outputs' class shares end to end, or their means."""
        return sum(self.n_classes) or int(self.values.shape[1])

    def take(self, rows: NDArray[Any] | slice) -> Self:
        """Return the target of some rows."""
        return replace(
            self, values=self.values[rows], weights=None if self.weights is None else self.weights[rows]
        )


class SurvivalTarget(Target):
    """A target of two columns: 1 for an event or 0 for a censored row, and the time."""

    @property
    def width(self) -> int:
        """A leaf's one value is its risk."""
        return 1


class LevelEffect(NamedTuple):
    """A category of many levels as a column of whole numbers, called places, that rise with its effect."""

    feature: int  # the category's position in the table
    level_places: NDArray[np.uint32]  # each level's at prediction, or `UNSEEN` for one that training lacks
    unseen_place: int  # that of an effect of zero
    row_places: NDArray[np.uint16]  # each training row's, found without its own target

    def stored_order(self) -> NDArray[np.uint32]:
        """Return the levels' places as a tree lists them: after their number."""
        return np.append(np.uint32(len(self.level_places)), self.level_places)


class Interactions(NamedTuple):
    """Which columns one path may test: any `free_columns`, which is at least 1, or those of one of `sets`.

    A view counts as its column.
    """

    free_columns: int
    sets: tuple[tuple[int, ...], ...] = ()


@dataclass(frozen=True)
class Rules:
    """How a tree chooses its splits and when it stops, with every fraction of rows made a count.

    With `shuffle_features` off, a tree that looks at every feature takes them in column order.
    `order_levels_once` orders a category's levels for the whole tree; otherwise they are ordered at
    each node. `monotonic_cst` holds -1, 0 or 1 for each column, and is about the mean or the share of the
    second of two classes. `l2_regularization` and `min_hessian`, the least weighted sum of Hessians in a
    leaf, are for the criterion "gradients". Under "log_rank", `keeps_steps` stores each leaf's curve.

    Only histograms heed `l1_regularization`, `min_gain`, `interactions`, and the shares of the columns that a
    tree draws and, in place of `max_features`, that a node draws of those that it may test. With
    `random_thresholds` they score one of each feature's allowed cuts, drawn evenly among the bins.

    The table's last features may be views of the others, whose positions `viewed_columns` has, in order. A
    view is not drawn, but is searched wherever its column is, unless that has a monotonic constraint. It
    must pass an F test, unless it is among the `level_views`, which have their columns' numbers as levels.

    The `algorithm` "id3" heeds only `max_depth`. So does "c45", with the last three fields; a `confidence`
    of None turns its pruning off. Both need the criterion "entropy".
    """

    criterion: str
    max_features: int
    shuffle_features: bool = True
    random_thresholds: bool = False
    max_depth: int | None = None
    max_leaf_nodes: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    order_levels_once: bool = False
    monotonic_cst: tuple[int, ...] | None = None
    viewed_columns: tuple[int, ...] = ()
    level_views: tuple[int, ...] = ()
    l2_regularization: float = 0.0
    min_hessian: float = 0.0
    l1_regularization: float = 0.0
    min_gain: float = 0.0
    tree_share: float = 1.0
    drawn_share: float = 0.0
    interactions: Interactions | None = None
    keeps_steps: bool = False
    algorithm: str = "cart"
    min_branch_weight: float = 0.0
    min_value_gap: float = 0.0
    confidence: float | None = None

    @property
    def needs_values(self) -> bool:
        """Whether the ranked table must keep each column's distinct values."""
        return self.random_thresholds or self.algorithm != "cart"


@dataclass(frozen=True)
class Strata:
    """A sample that takes a set number of draws from each class."""

    codes: NDArray[np.uint16]  # the class of each row of positive weight
    quotas: NDArray[np.uint32]  # each class's number of draws, which is at most its number of rows
    replace: NDArray[np.bool_]  # whether each class is drawn with replacement

    @property
    def size(self) -> int:
        """The number of draws from all classes."""
        return int(self.quotas.sum())


@dataclass(frozen=True)
class Bags:
    """How each tree draws its rows from those of positive weight."""

    n_draws: int | None = None  # None takes each row once
    replace: bool = True  # whether a row or group can be drawn again
    # Whether to weight each row by the inverse of its class's share of the bag's draws.
    balance_classes: bool = False
    # Each row's group, if a draw takes a whole one. They are numbered from 0 in the order of their first
    # rows of positive weight, and those with no such row come last.
    groups: NDArray[np.uint32] | None = None
    # If the rows of positive weight are not equally likely, their weights over the greatest. These steer
    # the draw, and the target's multiply its counts.
    weights: NDArray[np.float32] | None = None
    # If given, a tree takes this sample, from a bootstrap of the groups if there are any. With `replace`,
    # its bag is then a bootstrap of the sample, of `n_draws` at most, and otherwise the sample itself.
    strata: Strata | None = None


def columns_of_features(n_features: int, viewed_columns: Sequence[int]) -> NDArray[np.intp]:
    """Return each feature's column, in a table whose last features are views of the `viewed_columns`."""
    n_columns = n_features - len(viewed_columns)
    return np.concatenate([np.arange(n_columns), np.array(viewed_columns, np.intp)])


class RankedOutcomes(NamedTuple):
    """The outcomes of a table's rows."""

    # The distinct times at which a row of positive weight had its event, ascending.
    event_times: NDArray[np.float64]
    # For each row, twice the number of those that are at most its time, plus 1 for an event.
    ranks: NDArray[np.uint32]
    # One column: a row's event less the Nelson-Aalen hazard at its time. Levels are ordered by their means.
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
