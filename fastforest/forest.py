"""Random forests."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.metrics import r2_score

from fastforest._engine.bags import tree_seeds
from fastforest._engine.grower import grow_trees
from fastforest._engine.predictor import Ensemble
from fastforest._engine.ranks import RankedTable
from fastforest._engine.specs import Bags, Rules, Target
from fastforest._engine.tree import Tree
from fastforest._estimator.base import Classifier, Estimator, Regressor
from fastforest._estimator.checks import MAPPING, NONE, Choices, check_parameters, is_integer, one_of
from fastforest._estimator.docs import documented
from fastforest._estimator.growth import GROWTH_PARAMETERS, GrowthParameters, RandomStateLike, draw_seed
from fastforest._estimator.progress import progress_bar
from fastforest._estimator.state import FittedState
from fastforest._estimator.threads import resolve_threads
from fastforest._input.cells import Floats
from fastforest._input.messages import warn
from fastforest._input.schema import Schema, TableLike
from fastforest._input.weights import eligible_rows
from fastforest._model.bagging import Batch, OutOfBag, Sampling, out_of_bag_values
from fastforest._model.paths import Indicator, decision_paths
from fastforest.tree import BaseTree, DecisionTreeClassifier, DecisionTreeRegressor

__all__ = ["RandomForestClassifier", "RandomForestRegressor"]

Metric: TypeAlias = Callable[[Any, Any], float]

# The engine counts a bag's draws in 32-bit integers.
MAX_DRAWS = 2**31 - 1


class BaseForest(GrowthParameters, Estimator):
    """What the classification and regression forests share."""

    n_estimators: int
    bootstrap: bool
    max_samples: float | None
    oob_score: bool | Metric
    random_state: RandomStateLike
    verbose: int
    warm_start: bool
    _tree_class: ClassVar[type[BaseTree]]

    @documented
    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the forest. If this fails or is interrupted, a forest fitted earlier stays as it was.

        {parameters}

        Returns
        -------
        self
            The fitted forest.
        """
        check_parameters(self, self._choices)
        self._check_bootstrap()
        earlier = self._state if self.warm_start else None
        schema, values = (earlier.schema, earlier.schema.encode(X)) if earlier else Schema.learn(X)
        target, classes = self._read_target(
            y, sample_weight, len(values), earlier.classes if earlier else None
        )
        eligible = eligible_rows(target.weights)
        n_eligible = len(values if eligible is None else eligible)
        rules = self._rules(n_eligible, schema.n_columns, shuffle=True)

        sampling = self._resume(len(values)) if earlier else Sampling(draw_seed(self.random_state))
        trees = earlier.ensemble.trees if earlier else ()
        if len(trees) < self.n_estimators:
            batch = Batch(len(trees), int(self.n_estimators), self._bags(n_eligible), len(values), eligible)
            sampling = Sampling(sampling.seed, (*sampling.batches, batch))
            trees += self._grow(values, target, rules, batch, sampling.seed)

        ensemble = Ensemble(trees)
        out_of_bag = self._estimate_out_of_bag(ensemble, sampling, values, target) if self.oob_score else None
        return self._adopt(FittedState(schema, classes, ensemble, rules.max_features, sampling, out_of_bag))

    def _check_bootstrap(self) -> None:
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("max_samples needs a bootstrap. Set bootstrap=True or max_samples=None.")
        if not self.bootstrap and self.oob_score:
            raise ValueError(
                "No row is out of bag without a bootstrap. Set bootstrap=True or oob_score=False."
            )

    def _resume(self, n_rows: int) -> Sampling:
        """Return the earlier trees' sampling, after checking that a warm start can follow it."""
        sampling = self._sampling
        if self.n_estimators < sampling.n_trees:
            raise ValueError(
                f"n_estimators={self.n_estimators} is fewer than the {sampling.n_trees} trees already grown. "
                "Raise it, or set warm_start=False to begin again."
            )
        if self.oob_score and any(batch.n_rows != n_rows for batch in sampling.batches):
            raise ValueError(
                f"X has {n_rows} rows, unlike the table of the earlier trees, so their out-of-bag rows are "
                "unknown. Pass that table, or turn off oob_score or warm_start."
            )
        if self.n_estimators == sampling.n_trees:
            warn(f"warm_start kept all {sampling.n_trees} trees and grew none. Raise n_estimators for more.")
        return sampling

    def _bags(self, n_rows: int) -> Bags:
        if not self.bootstrap:
            return Bags()
        amount = 1.0 if self.max_samples is None else self.max_samples
        n_draws = amount if is_integer(amount) else float(amount) * n_rows
        if n_draws > MAX_DRAWS:
            raise ValueError(
                f"max_samples={self.max_samples} asks for more than {MAX_DRAWS} draws a tree. Lower it."
            )
        return Bags(n_draws=max(int(n_draws), 1))

    def _grow(
        self, values: Floats, target: Target, rules: Rules, batch: Batch, seed: int
    ) -> tuple[Tree, ...]:
        n_threads = resolve_threads(self.n_jobs)
        seeds = tree_seeds(seed, batch.start, batch.stop)
        with progress_bar(self.verbose, len(seeds)) as progress:
            table = RankedTable(values, n_threads, keep_values=rules.random_thresholds)
            return tuple(grow_trees(table, target, rules, batch.bags, seeds, n_threads, progress))

    def _estimate_out_of_bag(
        self, ensemble: Ensemble, sampling: Sampling, X: Floats, target: Target
    ) -> OutOfBag:
        values = out_of_bag_values(ensemble, sampling, X, resolve_threads(self.n_jobs))
        scored = ~np.isnan(values[:, 0])
        if n_unscored := len(X) - np.count_nonzero(scored):
            warn(
                f"{n_unscored} of {len(X)} rows were never out of bag. Their out-of-bag predictions are NaN, "
                "and oob_score_ leaves them out. Raise n_estimators to cover them."
            )
        if target.weights is not None:
            scored &= target.weights > 0
        if not scored.any():
            return OutOfBag(values, math.nan)
        metric = self.oob_score if callable(self.oob_score) else self._default_metric
        return OutOfBag(values, metric(target.values[scored, 0], self._decide(values[scored])))

    @staticmethod
    @abstractmethod
    def _decide(values: NDArray[np.float64]) -> NDArray[Any]:
        """Turn mean leaf values into predictions of the encoded target."""

    @staticmethod
    @abstractmethod
    def _default_metric(truth: NDArray[Any], predicted: NDArray[Any]) -> float:
        """Score out-of-bag predictions when `oob_score` is not a function."""

    @documented
    def apply(self, X: TableLike) -> NDArray[np.intp]:
        """Find the leaf that each row reaches in each tree.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_estimators)
            Node ids, which index the arrays of each tree's `tree_`.
        """
        return self._leaves(X)

    @documented
    def decision_path(self, X: TableLike) -> tuple[Indicator, NDArray[np.intp]]:
        """Find the nodes that each row passes through, in all trees.

        {parameters}

        Returns
        -------
        indicator : CSR matrix of shape (n_rows, n_nodes)
            One for each node on a row's paths. The columns are the trees' nodes, tree after tree.
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Tree i has the columns from ``n_nodes_ptr[i]`` up to ``n_nodes_ptr[i + 1]``.
        """
        return decision_paths(self._fitted.ensemble.trees, self._leaves(X))

    @property
    def estimator_(self) -> BaseTree:
        """An unfitted tree with the forest's growth parameters."""
        self._fitted  # noqa: B018  A fitted attribute must be absent before fit.
        return self._tree_class(**{name: getattr(self, name) for name in (*GROWTH_PARAMETERS, "n_jobs")})

    @property
    def estimators_(self) -> tuple[BaseTree, ...]:
        """The trees, as fitted estimators with the forest's labels and column names.

        They are views, made on first use: nothing done to them changes the forest.
        """
        return self._view

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The rows that each tree drew, in ascending order, with a row repeated for each of its draws."""
        return [
            np.repeat(np.arange(len(counts), dtype=np.int32), counts.astype(np.intp))
            for counts in self._sampling.counts()
        ]

    @property
    def oob_score_(self) -> float:
        """The unweighted score of the rows of positive weight that were ever out of bag; NaN if none was."""
        return self._out_of_bag.score

    @property
    def _sampling(self) -> Sampling:
        return cast("Sampling", self._fitted.sampling)

    @property
    def _out_of_bag(self) -> OutOfBag:
        if (estimate := self._fitted.out_of_bag) is None:
            raise AttributeError("This forest has no out-of-bag estimate. Fit it with oob_score=True.")
        return estimate

    @cached_property
    def _view(self) -> tuple[BaseTree, ...]:
        state, trees = self._fitted, self._fitted.ensemble.trees
        members = []
        for tree, seed in zip(trees, tree_seeds(self._sampling.seed, 0, len(trees)).tolist(), strict=True):
            member = self.estimator_
            member.random_state = seed % 2**32
            member._adopt(FittedState(state.schema, state.classes, Ensemble([tree]), state.max_features))
            members.append(member)
        return tuple(members)

    def __len__(self) -> int:
        return len(self._fitted.ensemble.trees)

    def __bool__(self) -> bool:
        # Otherwise `forest or default` would ask an unfitted forest for its length.
        return True

    def __getitem__(self, index: int) -> BaseTree:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[BaseTree]:
        return iter(self.estimators_)


@documented
class RandomForestClassifier(Classifier, BaseForest):
    """A forest of exact classification trees, each grown on random rows and random columns.

    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    estimator_ : DecisionTreeClassifier
        An unfitted tree with the forest's growth parameters.
    estimators_ : tuple of DecisionTreeClassifier
        Views of the trees.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the decrease in impurity, averaged over the trees.
    feature_names_in_ : ndarray of shape (n_columns,)
        The column names, after fitting on a frame that has them.
    n_classes_, n_features_in_, n_outputs_ : int
        The numbers of classes, columns and outputs.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        With `oob_score`, each training row's out-of-bag probabilities: NaN if every tree drew it.
    oob_score_ : float
        With `oob_score`, the score of the rows that have such probabilities.

    Examples
    --------
    >>> from fastforest import RandomForestClassifier
    >>> X, y = [[value] for value in range(20)], ["low"] * 10 + ["high"] * 10
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([[2], [17]]).tolist()
    ['low', 'high']
    """

    _tree_class = DecisionTreeClassifier
    _choices: ClassVar[Choices] = {
        **Classifier._choices,
        "class_weight": (MAPPING, one_of("balanced", "balanced_subsample"), NONE),
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Metric = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Mapping[Any, float] | str | None = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples

    @property
    def oob_decision_function_(self) -> NDArray[np.float64]:
        """Each training row's class probabilities from the trees that did not draw it; NaN if all did."""
        return self._out_of_bag.values

    @property
    def _balances_bags(self) -> bool:
        return bool(self.bootstrap) and self.class_weight == "balanced_subsample"

    def _table_class_weight(self) -> Mapping[Any, float] | str | None:
        return None if self._balances_bags else self.class_weight

    def _bags(self, n_rows: int) -> Bags:
        return replace(super()._bags(n_rows), balance_classes=self._balances_bags)

    @staticmethod
    def _decide(values: NDArray[np.float64]) -> NDArray[Any]:
        return values.argmax(axis=1)

    @staticmethod
    def _default_metric(truth: NDArray[Any], predicted: NDArray[Any]) -> float:
        return float(np.mean(truth == predicted))


@documented
class RandomForestRegressor(Regressor, BaseForest):
    """A forest of exact regression trees, each grown on random rows and, if asked, random columns.

    {parameters}

    Attributes
    ----------
    estimator_ : DecisionTreeRegressor
        An unfitted tree with the forest's growth parameters.
    estimators_ : tuple of DecisionTreeRegressor
        Views of the trees.
    estimators_samples_ : list of ndarray
        The rows that each tree drew.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the decrease in impurity, averaged over the trees.
    feature_names_in_ : ndarray of shape (n_columns,)
        The column names, after fitting on a frame that has them.
    n_features_in_, n_outputs_ : int
        The numbers of columns and outputs.
    oob_prediction_ : ndarray of shape (n_rows,)
        With `oob_score`, each training row's out-of-bag prediction: NaN if every tree drew it.
    oob_score_ : float
        With `oob_score`, the score of the rows that have such a prediction.

    Examples
    --------
    >>> from fastforest import RandomForestRegressor
    >>> X, y = [[value] for value in range(40)], [1.0] * 20 + [5.0] * 20
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[2], [37]]).tolist()
    [1.0, 5.0]
    """

    _tree_class = DecisionTreeRegressor

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Metric = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples

    @property
    def oob_prediction_(self) -> NDArray[np.float64]:
        """Each training row's prediction from the trees that did not draw it; NaN if all did."""
        return self._out_of_bag.values[:, 0]

    @staticmethod
    def _decide(values: NDArray[np.float64]) -> NDArray[Any]:
        return values[:, 0]

    @staticmethod
    def _default_metric(truth: NDArray[Any], predicted: NDArray[Any]) -> float:
        return float(r2_score(truth, predicted)) if len(truth) > 1 else math.nan
