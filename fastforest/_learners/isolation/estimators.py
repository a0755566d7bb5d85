"""The isolation forest."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import OutlierMixin

from fastforest._engine.data.specs import Bags
from fastforest._engine.data.weighted_draws import relative_weights
from fastforest._engine.grow.isolating_split import average_path_length
from fastforest._engine.predict.predictor import Ensemble
from fastforest._estimator.checks import (
    FRACTION,
    Choices,
    check_parameters,
    integer_from,
    is_integer,
    number,
    one_of,
)
from fastforest._estimator.snapshots import cached_view, snapshot
from fastforest._estimator.state import FittedState
from fastforest._input.columns.encoding import ENGINE_TYPES
from fastforest._input.columns.learning import lists_columns
from fastforest._input.containers.table import Table
from fastforest._input.messages import warn
from fastforest._input.schema import Schema, TableLike, Values
from fastforest._input.targets.weights import eligible_rows, read_weights
from fastforest._learners.bagged.sampling import Batch, Sampling
from fastforest._learners.bagged.state import SAMPLING
from fastforest._learners.cart.estimators import DecisionTreeRegressor
from fastforest._learners.cart.parameters import (
    CategoricalFeatures,
    RandomStateLike,
    count_features,
    draw_seed,
)
from fastforest._learners.ensemble.base import BaseEnsemble, check_warm_start, progress_bar
from fastforest._learners.ensemble.state import TREE_PARAMETERS, EnsembleState
from fastforest._learners.isolation.growing import (
    depth_limit,
    drawn_rows,
    grow_batch,
    level_frequencies,
    level_totals,
    sample_rows,
)
from fastforest._model.aggregation import PathLength
from fastforest._model.nodes import leaf_values
from fastforest._storage.container import require
from fastforest._storage.records import any_value, field_table

# The score of a row whose path is of the average length, which the paper takes for the border.
AUTO_OFFSET = -0.5
# More than any depth of 30 and any leaf of 2**30 rows add up to.
LONGEST_PATH = 100

# Liu, Ting and Zhou found that larger samples hide anomalies among one another.
AUTO_SAMPLES = 256


OFFSET = field_table(
    "offset",
    float,
    any_value("score")
    .of(float)
    .must(lambda score: type(score) is float and -1 <= score <= 0, "its offset is not a score"),
)


@dataclass(frozen=True, kw_only=True)
class IsolationState(EnsembleState):
    """The state of an isolation forest, whose leaves hold path lengths."""

    # How the trees drew their rows, which `sample_rows` replays, and their columns.
    sampling: Sampling
    # The score below which a row is an anomaly.
    offset: float = AUTO_OFFSET

    parts = (*FittedState.parts, SAMPLING, OFFSET, TREE_PARAMETERS)

    @cached_property
    def aggregation(self) -> PathLength:
        """How the trees combine. A warm start may have changed the size of their samples."""
        batches = self.sampling.batches
        total = sum((own.stop - own.start) * average_path_length(own.bags.n_draws or 0) for own in batches)
        return PathLength(self.ensemble, total / self.sampling.n_trees, self.offset)

    @cached_property
    def _n_rows(self) -> int:
        return max(batch.n_rows for batch in self.sampling.batches)

    def check(self) -> None:
        """Refuse trees and samples that are not an isolation forest's."""
        lengths = map(leaf_values, self.trees)
        are_lengths = self.width == 1 and all(0 <= own.min() <= own.max() < LONGEST_PATH for own in lengths)
        require(are_lengths, "its leaves do not hold path lengths")
        self.check_splits()
        for batch in self.sampling.batches:
            require(batch.bags.n_draws and batch.bags.groups is None, "a sample is not a number of rows")
        self.check_columns(self.sampling.columns(self.schema.n_columns))


class IsolationForest(OutlierMixin, BaseEnsemble):
    """A forest of random trees that finds anomalies: the rows that few random cuts separate from the rest.

    It needs no target. A rare level of a category, or one that training never saw, is an anomaly as an
    extreme number is. `fastforest.inspection.shap_values` says which columns make a row odd.

    {parameters}

    Attributes
    ----------
    estimator_ : DecisionTreeRegressor
        An unfitted tree like the members.
    estimators_ : tuple of DecisionTreeRegressor
        The trees. Each predicts a row's path length.
    estimators_features_ : list of ndarray
        The columns that each tree drew.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    feature_names_in_ : ndarray of shape (n_columns,)
        The column names, after fitting on a frame that has them.
    is_categorical_ : ndarray of shape (n_columns,) or None
        Which columns were read as categories.
    max_samples_ : int
        The number of rows that a tree draws.
    n_features_in_ : int
        The number of columns.
    offset_ : float
        The value of `score_samples` below which a row is an anomaly.

    Examples
    --------
    >>> import numpy as np
    >>> X = [[amount, "card"] for amount in np.random.default_rng(0).normal(20, 2, 300)]
    >>> forest = IsolationForest(random_state=0).fit(X)
    >>> forest.predict([[20, "card"], [90, "card"], [20, "voucher"]]).tolist()
    [1, -1, -1]
    """

    max_samples: float | str
    contamination: float | str
    max_features: float
    bootstrap: bool
    _fitted: IsolationState
    _state_class = IsolationState
    _several_outputs = _trees_fit_target = False
    # The first of a month, or shop 1, is at an end of such a view, and is no rarer for that.
    _unused_views = ("day_of_month", "number")
    _choices: ClassVar[Choices] = {
        "max_samples": (one_of("auto"), integer_from(1), FRACTION),
        "contamination": (one_of("auto"), number("a number in (0, 0.5]", lambda value: 0 < value <= 0.5)),
        "max_features": (integer_from(1), FRACTION),
    }
    _descriptions = """
    max_samples : 'auto', int or float
        How many rows each tree draws: 256, a count, or a fraction of the rows of positive weight. It is never
        more than there are.
    contamination : 'auto' or float
        The share of the training rows that are to count as anomalies, which sets `offset_`. With 'auto', a
        row is one if its path is shorter than the average path of a random tree.
    max_features : int or float
        How many columns each tree draws: a count, or a fraction.
    bootstrap : bool
        Whether a tree may draw a row more than once.
    categorical_features : 'from_dtype', array-like or None
        Text and unordered category columns are cut by how rare their levels are. Names, indices or a boolean
        mask mark other columns, such as integer codes, to be cut in that way too.
    y : object
        Ignored. Pipelines pass it.
    sample_weight : array-like of shape (n_rows,)
        Finite weights, none negative, in proportion to which rows are drawn. A row of weight zero has no
        effect on the trees or on `offset_`.
    """

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: float | str = "auto",
        contamination: float | str = "auto",
        max_features: float = 1.0,
        bootstrap: bool = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: CategoricalFeatures = "from_dtype",
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: TableLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees, and find `offset_`.

        {sections: self}
        """
        self._check_fit()
        earlier, table, n_threads = self._earlier, Table(X), self._n_threads
        weights = read_weights(sample_weight, table.n_rows)
        seed = earlier.sampling.seed if earlier else draw_seed(self.random_state)
        batch = self._batch(table.n_rows, table.n_columns, weights)
        rows = drawn_rows(seed, batch) if self._encodes_drawn_rows_only(table) else None
        if earlier:
            schema, values = earlier.schema.extend(table.source, n_threads, rows=rows)
        else:
            learn = partial(Schema.learn, without=self._unused_views, rows=rows)
            schema, values = learn(table.source, self.categorical_features, n_threads)
        totals = level_totals(schema, values, None if weights is None else weights / weights.max())
        state = self._grow(
            schema, values, rows if values.shape[0] < table.n_rows else None, totals, seed, batch
        )
        return self._adopt_trees(replace(state, offset=self._offset(state, values, batch.eligible)))

    def _check_fit(self) -> None:
        check_parameters(self, self._choices)

    def _grow(
        self,
        schema: Schema,
        values: Values,
        rows: NDArray[np.uint32] | None,
        totals: dict[int, NDArray[np.float64]],
        seed: int,
        batch: Batch,
    ) -> IsolationState:
        """Return the state with the batch's trees. `values` has only the table's `rows`, or all if None."""
        earlier, n_rows = self._earlier, batch.n_rows if batch.eligible is None else len(batch.eligible)
        frequencies = level_frequencies(schema, values, totals, n_rows, earlier.schema if earlier else None)
        sampling = earlier.sampling if earlier else Sampling(seed)
        trees, parameters = (earlier.trees, earlier.tree_parameters) if earlier else ((), ())
        if n_added := batch.stop - batch.start:
            sampling = Sampling(seed, (*sampling.batches, batch))
            with progress_bar(self.verbose, n_added) as progress:
                trees += tuple(grow_batch(frequencies, values, rows, sampling, self._n_threads, progress))
        schema = frequencies.schema
        return IsolationState(schema, (), Ensemble(trees), 1, sampling=sampling, tree_parameters=parameters)

    def _adopt_trees(self, state: IsolationState) -> Self:
        """End a fit. The trees that a warm start kept stay the very objects that they were."""
        if self._earlier and (view := vars(self._fitted).get("view")):
            grown = snapshot(self)._adopt(state)
            state = grown._fitted
            vars(state)["view"] = view + grown.estimators_[len(view) :]
        return self._adopt(state)

    def _batch(self, n_rows: int, n_columns: int, weights: NDArray[np.float64] | None) -> Batch:
        """Return how the new trees draw their rows and columns."""
        start = len(self) if self._earlier else 0
        check_warm_start(self.n_estimators, start)
        eligible = eligible_rows(weights)
        n_draws = self._count_draws(n_rows if eligible is None else len(eligible))
        if is_integer(self.max_features) and self.max_features > n_columns:
            raise ValueError(
                f"max_features={self.max_features} is more than X's {n_columns} columns. Lower it."
            )
        n_kept = count_features(self.max_features, n_columns)
        bags = Bags(n_draws, bool(self.bootstrap), weights=relative_weights(weights))
        columns = Bags(n_kept, replace=False) if n_kept < n_columns else Bags()
        return Batch(start, int(self.n_estimators), bags, n_rows, eligible, columns, steered=True)

    def _count_draws(self, n_rows: int) -> int:
        if isinstance(self.max_samples, str):
            return min(AUTO_SAMPLES, n_rows)
        if not is_integer(self.max_samples):
            return max(int(self.max_samples * n_rows), 1)
        if self.max_samples > n_rows:
            # Users' warning filters look for scikit-learn's last words.
            warn(
                f"max_samples={self.max_samples} is more than the {n_rows} rows that can be drawn, so "
                "max_samples will be set to n_samples for estimation."
            )
        return min(int(self.max_samples), n_rows)

    def _encodes_drawn_rows_only(self, table: Table) -> bool:
        """Return whether to encode only the drawn rows. A contamination scores all; floats need no copy."""
        is_floats = isinstance(table.source, np.ndarray) and table.source.dtype in ENGINE_TYPES
        is_in_place = is_floats and not lists_columns(self.categorical_features)
        return isinstance(self.contamination, str) and not is_in_place

    def _offset(self, state: IsolationState, values: Values, eligible: NDArray[np.uint32] | None) -> float:
        if isinstance(self.contamination, str):
            return AUTO_OFFSET
        scores = state.aggregation.anomaly_scores(values, self._n_threads)
        scores = scores if eligible is None else scores[eligible]
        return float(np.percentile(scores, 100 * self.contamination))

    def _read_target(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError("An IsolationForest has no target.")

    def score_samples(self, X: TableLike) -> NDArray[np.float64]:
        """Score how ordinary each row is. The lower, the odder.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            ``-2 ** (-length / usual)``, from -1 to 0, where `length` is the mean of the row's path lengths,
            and `usual` is the average path length in a random tree of `max_samples_` rows.
        """
        state, n_threads = self._fitted, self._n_threads
        return state.aggregation.anomaly_scores(state.encode(X, n_threads), n_threads)

    def decision_function(self, X: TableLike) -> NDArray[np.float64]:
        """Score each row so that an anomaly is below zero.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            `score_samples` less `offset_`.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: TableLike) -> NDArray[np.int64]:
        """Say which rows are anomalies.

        {sections: anomalies}
        """
        return np.where(self.decision_function(X) < 0, np.int64(-1), np.int64(1))

    def fit_predict(
        self, X: TableLike, y: object = None, sample_weight: ArrayLike | None = None
    ) -> NDArray[np.int64]:
        """Grow the trees, and say which of the training rows are anomalies.

        {sections: anomalies}
        """
        return self.fit(X, sample_weight=sample_weight).predict(X)

    @property
    def offset_(self) -> float:
        """The value of `score_samples` below which a row is an anomaly."""
        return self._fitted.offset

    @property
    def max_samples_(self) -> int:
        """The number of rows that a tree draws; after warm starts, one of the last trees."""
        return self._fitted.sampling.batches[-1].bags.n_draws or 0

    @property
    def feature_importances_(self) -> NoReturn:
        """Absent, since random cuts decrease no impurity."""
        raise AttributeError(
            "An IsolationForest has no feature_importances_, since its cuts are random. "
            "fastforest.inspection.shap_values says which columns make a row odd."
        )

    @property
    def estimator_(self) -> DecisionTreeRegressor:
        """An unfitted tree with the parameters that the members show."""
        return self._tree_template(self._fitted)

    @property
    @cached_view
    def estimators_(self) -> tuple[DecisionTreeRegressor, ...]:
        """The trees. Each predicts path lengths from the columns in its entry of `estimators_features_`."""
        return tuple(self._fitted_trees(self._fitted.sampling.seed, (), self.estimators_features_))

    @property
    def estimators_features_(self) -> list[NDArray[np.intp]]:
        """The columns that each tree drew, in ascending order."""
        return list(self._fitted.sampling.columns(self.n_features_in_))

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The rows that each tree drew, in ascending order, with a row repeated for each of its draws."""
        seed, batches = self._fitted.sampling.seed, self._fitted.sampling.batches
        return [rows for batch in batches for rows in sample_rows(seed, batch).astype(np.int32)]

    @property
    def _template(self) -> DecisionTreeRegressor:
        return DecisionTreeRegressor(splitter="random", max_features=1)

    def _tree_template(self, state: Any) -> DecisionTreeRegressor:
        template = self._template
        template.max_depth = depth_limit(state.sampling.batches[-1].bags.n_draws)
        return template
