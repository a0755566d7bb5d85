"""Random forests."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._engine.bags import tree_seeds
from fastforest._engine.predictor import Ensemble
from fastforest._engine.specs import Bags
from fastforest._estimator.bagged import Bagged, BaggedClassifier, BaggedRegressor, Metric
from fastforest._estimator.checks import MAPPING, MAPPINGS, NONE, Choices, check_parameters, one_of
from fastforest._estimator.docs import documented
from fastforest._estimator.growth import (
    GROWTH_PARAMETERS,
    CategoricalFeatures,
    GrowthParameters,
    RandomStateLike,
)
from fastforest._estimator.monotonic import Constraints
from fastforest._estimator.plan import Plan
from fastforest._estimator.state import NO_TREES, FittedState
from fastforest._estimator.threads import resolve_threads
from fastforest._input.quantiles import read_quantiles
from fastforest._input.schema import Schema, TableLike
from fastforest._input.weights import ClassWeight
from fastforest._model.paths import Indicator, decision_paths
from fastforest._model.quantiles import keep_targets, leaf_quantiles
from fastforest.tree import BaseTree, DecisionTreeClassifier, DecisionTreeRegressor

__all__ = ["RandomForestClassifier", "RandomForestRegressor"]


class BaseForest(GrowthParameters, Bagged):
    """What random forests and extra trees share."""

    _tree_class: ClassVar[type[BaseTree]]
    _splitter: ClassVar[str] = "best"

    @documented
    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Grow the forest. If this fails or is interrupted, a forest fitted earlier stays as it was.

        {parameters}

        Returns
        -------
        self
            The fitted forest.
        """
        return self._fit(X, y, sample_weight, groups=groups)

    def _check_fit(self) -> None:
        check_parameters(self, self._choices)
        self._check_bootstrap()

    def _read_table(self, X: TableLike, earlier: FittedState | None) -> tuple[Schema, Any]:
        n_threads = resolve_threads(self.n_jobs)
        if earlier:
            return earlier.schema.extend(X, n_threads)
        return Schema.learn(X, self.categorical_features, n_threads)

    def _plan(
        self,
        earlier: FittedState | None,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None = None,
    ) -> Plan:
        schema, values = self._read_table(X, earlier)
        target, classes = self._read_target(y, sample_weight, values.shape[0], earlier)
        rules = self._rules(schema, target, in_ensemble=True, random_thresholds=self._splitter == "random")
        sampling, added = self._draws(schema, target, groups, earlier)
        state = FittedState(schema, classes, NO_TREES, rules.max_features, sampling)
        return Plan(state, values, target, added, rules)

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
        parameters = {name: getattr(self, name) for name in (*GROWTH_PARAMETERS, "n_jobs")}
        return self._tree_class(**parameters, splitter=self._splitter)

    @property
    def estimators_(self) -> tuple[BaseTree, ...]:
        """The trees, as fitted estimators with the forest's labels and column names.

        They are views, made on first use: nothing done to them changes the forest.
        """
        return self._view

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


class ForestClassifier(BaggedClassifier, BaseForest):
    """A forest whose classes can be balanced in each bag."""

    _tree_class = DecisionTreeClassifier
    _choices: ClassVar[Choices] = {
        **BaggedClassifier._choices,
        "class_weight": (MAPPING, MAPPINGS, one_of("balanced", "balanced_subsample"), NONE),
    }

    @property
    def _balances_bags(self) -> bool:
        return bool(self.bootstrap) and self.class_weight == "balanced_subsample"

    def _table_class_weight(self) -> ClassWeight | None:
        return None if self._balances_bags else self.class_weight

    def _bags(self, n_rows: int, n_units: int) -> Bags:
        return replace(super()._bags(n_rows, n_units), balance_classes=self._balances_bags)


class ForestRegressor(BaggedRegressor, BaseForest):
    """A forest that can keep its leaves' targets, and predict their quantiles."""

    keep_targets: bool
    _tree_class = DecisionTreeRegressor

    def _plan(
        self,
        earlier: FittedState | None,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None = None,
    ) -> Plan:
        if self.keep_targets and earlier and not earlier.leaf_targets:
            raise ValueError(
                "The earlier trees kept no targets, so warm_start cannot go on with keep_targets=True. "
                "Set warm_start=False to begin again."
            )
        plan = super()._plan(earlier, X, y, sample_weight, groups)
        if not self.keep_targets:
            return plan
        if plan.target.width > 1:
            raise ValueError(
                f"y has {plan.target.width} outputs, but keep_targets=True needs just one. "
                "Fit a forest for each."
            )
        return replace(
            plan, state=replace(plan.state, leaf_targets=earlier.leaf_targets if earlier else None)
        )

    def _conclude(self, plan: Plan, members: tuple[Any, ...]) -> FittedState:
        state = super()._conclude(plan, members)
        if not self.keep_targets:
            return state
        n_threads = resolve_threads(self.n_jobs)
        kept = keep_targets(state.leaf_targets, state.ensemble, plan.table, plan.target, n_threads)
        return replace(state, leaf_targets=kept)

    @documented
    def predict_quantiles(self, X: TableLike, quantiles: ArrayLike) -> NDArray[np.float64]:
        """Predict quantiles of the target, by Meinshausen's quantile regression forest.

        Each tree shares one vote among the training rows in a row's leaf, by their weights. Quantile q is
        the least target that has, with those below it, at least the share q of the votes. The forest must
        have been fitted with ``keep_targets=True``.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles)
            Training targets, with a column for each quantile in the order given.

        Examples
        --------
        >>> from fastforest import RandomForestRegressor
        >>> X, y = [[0]] * 50 + [[1]] * 50, [7] * 50 + list(range(1, 51))
        >>> forest = RandomForestRegressor(keep_targets=True, random_state=0).fit(X, y)
        >>> forest.predict_quantiles([[0], [1]], [0.1, 0.9]).tolist()
        [[7.0, 7.0], [5.0, 45.0]]
        """
        state, n_threads = self._fitted, resolve_threads(self.n_jobs)
        if state.leaf_targets is None:
            raise ValueError(
                "This forest kept no targets, so has no quantiles. Fit it with keep_targets=True."
            )
        wanted = read_quantiles(quantiles)
        values = state.schema.encode(X, n_threads)
        return leaf_quantiles(state.leaf_targets, state.ensemble, values, wanted, n_threads)


@documented
class RandomForestClassifier(ForestClassifier):
    """A forest of exact classification trees, each grown on random rows and random columns.

    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them
        The labels, sorted; with several outputs, those of each.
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
    n_classes_ : int or list of int
        The number of classes; with several outputs, that of each.
    n_features_in_, n_outputs_ : int
        The numbers of columns and outputs.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes) or (n_rows, n_classes, n_outputs)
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
        class_weight: ClassWeight | None = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Constraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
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
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features


@documented
class RandomForestRegressor(ForestRegressor):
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
    oob_prediction_ : ndarray of shape (n_rows,) or (n_rows, n_outputs)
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
        monotonic_cst: Constraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        keep_targets: bool = False,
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
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.keep_targets = keep_targets
