"""The random survival forest, and the step functions that it predicts."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.utils import Tags

from fastforest._engine.data.specs import Rules, SurvivalTarget, Target, columns_of_features
from fastforest._engine.explain.permuter import shuffled
from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._estimator.checks import BOOLEAN, Choices
from fastforest._estimator.state import NO_TREES, FittedState
from fastforest._input.schema import TableLike
from fastforest._input.targets.labels import Labels
from fastforest._input.targets.values import read_outcomes, read_times
from fastforest._input.targets.weights import read_weights
from fastforest._learners.bagged.base import FitArguments, FitPlan
from fastforest._learners.bagged.out_of_bag import OutOfBag, score_out_of_bag
from fastforest._learners.bagged.state import BaggedState
from fastforest._learners.cart.parameters import CategoricalFeatures, RandomStateLike
from fastforest._learners.forest.estimators import BaseForest
from fastforest._learners.survival.state import SurvivalState, Timeline
from fastforest._learners.survival.statistics import concordance, fill_curves
from fastforest._model.nodes import is_leaf, split_features
from fastforest._model.tables import by_rows, row_blocks

# Curves at every training time are refused past this many values, which take 16 GB.
MAX_CURVE_VALUES = 2**31


@dataclass(frozen=True, eq=False)
class StepFunction:
    """A curve that is `y[i]` from `x[i]` until the next time, and `start` before the first."""

    x: NDArray[np.float64]
    y: NDArray[np.float64]
    start: float

    # Code written for scikit-survival plots `a * y + b`.
    a: ClassVar[float] = 1.0
    b: ClassVar[float] = 0.0

    @property
    def domain(self) -> tuple[float, float]:
        """The first and last time at which the curve is known."""
        return 0.0, float(self.x[-1])

    def __call__(self, x: ArrayLike) -> Any:
        """Return the curve at one time, as a number, or at several."""
        times = read_times(x)
        if times.max() > self.x[-1]:
            raise ValueError(
                f"The curve ends at {self.x[-1]}, the last time in training, but {times.max()} was asked for."
            )
        n_before = self.x.searchsorted(times, "right")
        values = np.where(n_before > 0, self.y[n_before - 1], self.start)
        return values[0] if len(values) == 1 else values

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, StepFunction):
            return NotImplemented
        return self.start == other.start and np.array_equal([self.x, self.y], [other.x, other.y])


class RandomSurvivalForest(BaseForest):
    """A forest for times to an event, some of them censored, whose splits are exact by the log-rank test.

    {parameters}

    {attributes}
    estimators_ : tuple of DecisionTreeRegressor
        Views of the trees, which predict the risk score.

    Examples
    --------
    >>> import pandas as pd
    >>> from fastforest import RandomSurvivalForest
    >>> X = pd.DataFrame({"load": ["heavy"] * 20 + ["light"] * 20})
    >>> y = pd.DataFrame({"failed": [True] * 20 + [False] * 20, "days": [10] * 20 + [90] * 20})
    >>> forest = RandomSurvivalForest(random_state=0).fit(X, y)
    >>> forest.predict_survival_function(X.iloc[[0, -1]], times=[5, 30]).tolist()
    [[1.0, 0.0], [1.0, 1.0]]
    """

    low_memory: bool
    _state_class = SurvivalState
    _fitted: SurvivalState
    _several_outputs = _trees_fit_target = False
    _choices: ClassVar[Choices] = {"low_memory": (BOOLEAN,), "oob_score": (BOOLEAN,)}
    _descriptions = """
    y : structured array or frame of shape (n_rows,) or (n_rows, 2)
        Two fields or columns. The first says whether the event happened: True or False, 1 or 0, or yes or no.
        The second is the time of the event or, without one, the time at which follow-up ended. Durations are
        read as days.
    oob_score : bool
        Whether to measure the concordance of the out-of-bag risk scores.
    low_memory : bool
        Whether to keep only the risk scores, and no curves.
    return_array : bool
        Whether to return one array, with a column for each of `unique_times_`, in place of functions.
    times : float or array-like of shape (n_times,)
        Return an array of the curves at just these times, in any order. Past the last of `unique_times_` a
        curve keeps its last value.
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 6,
        min_samples_leaf: float = 3,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        bootstrap: bool = True,
        oob_score: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        warm_start: bool = False,
        max_samples: float | None = None,
        low_memory: bool = False,
        categorical_features: CategoricalFeatures = "from_dtype",
    ) -> None:
        self._keep_parameters(locals())

    def _unfitted_trees(self, seed: int) -> Iterator[Any]:
        return (tree.set_params(criterion="log_rank") for tree in super()._unfitted_trees(seed))

    def _read_target(
        self, y: ArrayLike, sample_weight: ArrayLike | None, n_rows: int, earlier: FittedState | None = None
    ) -> tuple[Target, tuple[Labels, ...]]:
        return SurvivalTarget(read_outcomes(y, n_rows), weights=read_weights(sample_weight, n_rows)), ()

    def _plan(self, given: FitArguments, earlier: BaggedState | None) -> FitPlan:
        plan = super()._plan(given, earlier)
        weights = plan.target.weights
        events, times = plan.target.values[slice(None) if weights is None else weights > 0].T
        if not events.any():
            raise ValueError(
                "y has no events: every row of positive weight is censored, so there is no risk to learn. "
                "Check that its first column is True where the event happened."
            )
        rules = replace(cast("Rules", plan.rules), criterion="log_rank", keeps_steps=not self.low_memory)
        # The times of a table that adds no tree are not kept.
        timeline = Timeline.of(times, events > 0) if plan.added else cast("SurvivalState", earlier).timeline
        state = SurvivalState(
            plan.state.schema, (), NO_TREES, rules.max_features, sampling=plan.sampling, timeline=timeline
        )
        return replace(plan, state=state, rules=rules, earlier=earlier)

    def _score_out_of_bag(self, values: NDArray[np.float64], target: Target) -> OutOfBag:
        return score_out_of_bag(values, target, lambda outcomes, risks: concordance(outcomes, risks[:, 0]))

    def predict(self, X: TableLike) -> NDArray[np.float64]:
        """Predict a risk score: the cumulative hazard, summed over the times of the events in training.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            The higher the score, the sooner the event is expected.
        """
        return self._mean_leaves(X)[:, 0]

    def predict_survival_function(
        self, X: TableLike, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> NDArray[Any]:
        """Predict the probability of no event up to each time: the mean of the leaves' Kaplan-Meier curves.

        {sections: curves}
        """
        return self._curves(X, return_array, times, of_survival=True)

    def predict_cumulative_hazard_function(
        self, X: TableLike, return_array: bool = False, *, times: ArrayLike | None = None
    ) -> NDArray[Any]:
        """Predict the cumulative hazard at each time: the mean of the leaves' Nelson-Aalen curves.

        {sections: curves}
        """
        return self._curves(X, return_array, times, of_survival=False)

    def _curves(
        self, X: TableLike, return_array: bool, times: ArrayLike | None, *, of_survival: bool
    ) -> NDArray[Any]:
        state, n_threads = self._fitted, self._n_threads
        values = by_rows(state.encode(X, n_threads))
        if times is None:
            grid = self.unique_times_
            if values.shape[0] * len(grid) > MAX_CURVE_VALUES:
                raise ValueError(
                    f"The curves of {values.shape[0]:,} rows at all {len(grid):,} times would hold over "
                    f"{MAX_CURVE_VALUES:,} values. Pass the times that you need as times=, or fewer rows."
                )
        else:
            grid, places = np.unique(read_times(times), return_inverse=True)
        curves, start = np.zeros((values.shape[0], len(grid))), 0
        for block in row_blocks(values, len(state.trees)):
            own = curves[start : start + block.shape[0]]
            fill_curves(state.ensemble, block, grid, of_survival, own, n_threads)
            start += len(own)
        if times is not None:
            return curves.take(places, axis=1)
        if return_array:
            return curves
        return np.fromiter((StepFunction(grid, own, float(of_survival)) for own in curves), object)

    def score(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Measure Harrell's concordance: how often, of two rows, the one that fails first has more risk.

        {parameters}

        Returns
        -------
        float
            0.5 for chance and 1 at best. A pair weighs the product of its rows' weights.
        """
        return self._score_of(self.predict(X), y, sample_weight)

    def _score_of(self, predicted: NDArray[Any], y: ArrayLike, sample_weight: ArrayLike | None) -> float:
        n_rows = len(predicted)
        score = concordance(read_outcomes(y, n_rows), predicted, read_weights(sample_weight, n_rows))
        if math.isnan(score):
            raise ValueError(
                "y has no comparable pairs, so it has no concordance. That needs an event, and another row "
                "that outlasted it."
            )
        return score

    @property
    def unique_times_(self) -> NDArray[np.float64]:
        """The distinct times of the training rows of positive weight, in ascending order."""
        return self._fitted.timeline.times.copy()

    @property
    def is_event_time_(self) -> NDArray[np.bool_]:
        """Whether an event happened at each of `unique_times_`."""
        return self._fitted.timeline.is_event.copy()

    @property
    def oob_prediction_(self) -> NDArray[np.float64]:
        """Each training row's risk score from the trees that did not draw it; NaN if all did."""
        return self._out_of_bag.predictions(())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


# A column, some rows, and those rows of the table with that column shuffled.
Mixed: TypeAlias = tuple[int, Any, Any]


def concordance_drops(
    tree: Tree, viewed_columns: Sequence[int], X: Any, outcomes: NDArray[Any], seed: int, n_threads: int
) -> NDArray[np.float64] | None:
    """Return the fall for each column, given the tree's out-of-bag rows. None if no two are comparable."""
    single = Ensemble([tree])
    risks = single.sum_leaves(X, n_threads)[:, 0] if len(outcomes) else np.empty(0)
    if np.isnan(before := concordance(outcomes, risks)):
        return None
    column_of = columns_of_features(X.shape[1], viewed_columns)
    tested = np.unique(column_of[split_features(tree)[~is_leaf(tree)]])
    donors = X[shuffled(np.arange(len(outcomes)), seed)]
    drops = np.zeros(X.shape[1] - len(viewed_columns))
    mixing = (
        _mixed_sparse_rows(X, donors, tested) if issparse(X) else _mixed_tables(X, donors, column_of, tested)
    )
    for column, rows, mixed in mixing:
        after = risks.copy()
        after[rows] = single.sum_leaves(mixed, n_threads)[:, 0]
        if (after != risks).any():
            drops[column] = before - concordance(outcomes, after)
    return drops


def _mixed_tables(X: Any, donors: Any, column_of: NDArray[Any], columns: NDArray[Any]) -> Iterator[Mixed]:
    """Yield the table with each column in turn, and its views, taken from the donors."""
    mixed = X.copy()
    for column in columns:
        moved = column_of == column
        mixed[:, moved] = donors[:, moved]
        yield column, slice(None), mixed
        mixed[:, moved] = X[:, moved]


def _mixed_sparse_rows(X: Any, donors: Any, columns: NDArray[Any]) -> Iterator[Mixed]:
    """Likewise, but only the rows in which the column changes. A sparse table has no views."""
    changes = (donors != X).tocsc()
    for column in columns:
        if len(rows := changes.indices[changes.indptr[column] : changes.indptr[column + 1]]):
            own, donated = X[rows], donors[rows]
            own.data[own.indices == column] = donated.data[donated.indices != column] = 0
            yield column, rows, own + donated
