"""Random forests, and extremely randomised trees."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone

from fastforest._engine.data.specs import Target
from fastforest._engine.predict.predictor import Ensemble
from fastforest._estimator.base import Classifier, Regressor
from fastforest._estimator.checks import BOOLEAN, MAPPING, MAPPINGS, NONE, Choices, check_parameters, one_of
from fastforest._estimator.dependence import ALWAYS_RECURSIVE
from fastforest._estimator.snapshots import cached_view
from fastforest._estimator.state import NO_TREES
from fastforest._input.schema import TableLike
from fastforest._input.targets.values import read_quantiles
from fastforest._input.targets.weights import ClassWeight, Groups
from fastforest._learners.bagged.base import (
    Bagged,
    FitArguments,
    FitPlan,
    out_of_bag_predictions,
    out_of_bag_probabilities,
)
from fastforest._learners.bagged.out_of_bag import Metric
from fastforest._learners.bagged.state import BaggedState
from fastforest._learners.cart.estimators import GROWTH_PARAMETERS, BaseTree
from fastforest._learners.cart.parameters import CategoricalFeatures, Constraints, RandomStateLike
from fastforest._learners.forest.quantiles import KeptTargets, calibrate, keep_targets, leaf_quantiles
from fastforest._learners.forest.state import ForestState
from fastforest._model.nodes import Indicator, decision_paths

# The most trees grown for each fold of the calibration. More would cost time, and narrow intervals a little.
TREES_PER_FOLD = 32


class BaseForest(Bagged):
    """What random forests, extra trees and survival forests share."""

    _splitter: ClassVar[str] = "best"
    _state_class: ClassVar[type[BaggedState]] = ForestState
    _descriptions = """
    estimator_ : DecisionTreeClassifier or DecisionTreeRegressor
        An unfitted tree with the forest's growth parameters.
    estimators_ : tuple of DecisionTreeClassifier or DecisionTreeRegressor
        Views of the trees.
    """

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Grow the forest. If this fails or is interrupted, a forest fitted earlier stays as it was.

        {sections: self}
        """
        return self._fit(FitArguments(X, y, sample_weight, groups))

    def _check_fit(self) -> None:
        check_parameters(self, self._choices)
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("max_samples needs a bootstrap. Set bootstrap=True or max_samples=None.")
        self._check_out_of_bag()

    def _plan(self, given: FitArguments, earlier: BaggedState | None) -> FitPlan:
        schema, values = self._read_table(given.X, earlier)
        target, classes = self._read_target(given.y, given.sample_weight, values.shape[0], earlier)
        sampling, added = self._draws(target, classes, schema.n_columns, given.groups, earlier)
        counted = sampling.batches[-1].counted_target(target)
        rules = self._template._tree_rules(schema, counted, in_ensemble=True)
        state = ForestState(schema, classes, NO_TREES, rules.max_features, sampling=sampling)
        return FitPlan(state, values, target, added, rules)

    def apply(self, X: TableLike) -> NDArray[np.intp]:
        """Find the leaf that each row reaches in each tree.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_estimators)
            Node ids, which index the arrays of each tree's `tree_`.
        """
        return self._leaves(X)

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
        return self._tree_template(self._fitted)

    @property
    def estimator(self) -> BaseTree:
        """The same as `estimator_`, before a fit too. Changing it does not change the forest."""
        return self._template

    @property
    def _template(self) -> BaseTree:
        # A survival forest has only some of them.
        parameters = {name: getattr(self, name) for name in GROWTH_PARAMETERS if hasattr(self, name)}
        return self._tree_classes["cart"](**parameters, splitter=self._splitter)

    @property
    @cached_view
    def estimators_(self) -> tuple[BaseTree, ...]:
        """The trees, as fitted estimators with the forest's labels and column names.

        They are views, made on first use: nothing done to them changes the forest.
        """
        return tuple(self._fitted_trees(self._fitted.sampling.seed, self._fitted.classes))


class ForestClassifier(BaseForest, Classifier):
    """A forest that can weigh its classes in the whole table, or in each bag."""

    oob_decision_function_ = property(out_of_bag_probabilities)
    _choices: ClassVar[Choices] = {
        **Classifier._choices,
        "class_weight": (MAPPING, MAPPINGS, one_of("balanced", "balanced_subsample"), NONE),
    }
    _descriptions = """
    class_weight : dict, list of dict, {'balanced', 'balanced_subsample'} or None
        A factor on each row's weight, by label; a class left out has 1. 'balanced' gives every class the same
        total weight, sample weights included. 'balanced_subsample' also evens out each tree's own draws
        exactly. Several outputs take a dict each, and their factors are multiplied.
    """

    def _table_class_weight(self) -> ClassWeight | None:
        return None if self._balances_bags else self.class_weight


class ForestRegressor(BaseForest, Regressor):
    """A forest that can keep its leaves' targets, and predict their quantiles."""

    keep_targets: bool
    _fitted: ForestState
    oob_prediction_ = property(out_of_bag_predictions)
    _choices: ClassVar[Choices] = {**Regressor._choices, "keep_targets": (BOOLEAN,)}
    _descriptions = """
    keep_targets : bool
        Whether to keep the training targets of each leaf and calibrate them, for `predict_quantiles` and
        prediction intervals. It needs one output, a longer fit, and 4 bytes a row and 12 a node.
    """

    def _plan(self, given: FitArguments, earlier: BaggedState | None) -> FitPlan:
        plan = super()._plan(given, earlier)
        if not self.keep_targets:
            return plan
        kept = getattr(earlier, "leaf_targets", None)
        if earlier and not kept:
            raise ValueError(
                "The earlier trees kept no targets, so warm_start cannot go on with keep_targets=True. "
                "Set warm_start=False to begin again."
            )
        if plan.target.width > 1:
            raise ValueError(
                f"y has {plan.target.width} outputs, but keep_targets=True needs just one. "
                "Fit a forest for each."
            )
        return replace(plan, state=replace(cast("ForestState", plan.state), leaf_targets=kept))

    def _conclude(self, plan: FitPlan, members: tuple[Any, ...]) -> BaggedState:
        state = cast("ForestState", super()._conclude(plan, members))
        if not (self.keep_targets and plan.added):
            return state
        n_threads, groups = self._n_threads, plan.sampling.batches[-1].bags.groups
        earlier = state.leaf_targets.by_leaf if state.leaf_targets else None
        by_leaf = keep_targets(earlier, state.ensemble, plan.table, plan.target, n_threads)
        grow = partial(self._grow_fold, plan, groups)
        calibration = calibrate(grow, plan.table, plan.target, groups, plan.sampling.seed, n_threads)
        return replace(state, leaf_targets=KeptTargets(by_leaf, calibration))

    def _grow_fold(self, plan: FitPlan, groups: Groups | None, target: Target, seed: int) -> Ensemble:
        """Grow a small forest like this one, on a target whose held-out rows have no weight."""
        small = clone(self).set_params(n_estimators=min(self.n_estimators, TREES_PER_FOLD), random_state=seed)
        sampling, added = small._draws(target, (), plan.state.schema.n_columns, groups, None)
        plan = replace(plan, state=replace(plan.state, sampling=sampling), target=target, added=added)
        return Ensemble(small._grower(plan.with_effects())(added, None))

    def predict_quantiles(self, X: TableLike, quantiles: ArrayLike) -> NDArray[np.float64]:
        """Predict quantiles of the target. Those at 0.05 and 0.95 bound a 90% prediction interval.

        Each tree shares one vote among the training rows in and around a row's leaf, and a quantile is read
        from all the votes. `fit` chose by cross-validation how many rows to pool and where to read each
        quantile, so that it holds for new rows. The forest must have been fitted with ``keep_targets=True``.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles)
            Training targets, with a column for each quantile in the order given. A higher quantile is never
            lower.

        Examples
        --------
        >>> from fastforest import RandomForestRegressor
        >>> X, y = [[0]] * 500 + [[1]] * 500, [7] * 500 + [1, 2, 3, 4, 5] * 100
        >>> forest = RandomForestRegressor(keep_targets=True, random_state=0).fit(X, y)
        >>> forest.predict_quantiles([[0], [1]], [0.05, 0.5, 0.95]).tolist()
        [[7.0, 7.0, 7.0], [1.0, 3.0, 5.0]]
        """
        state, n_threads = self._fitted, self._n_threads
        if state.leaf_targets is None:
            raise ValueError(
                "This forest kept no targets, so has no quantiles. Fit it with keep_targets=True."
            )
        wanted = read_quantiles(quantiles)
        values = state.encode(X, n_threads)
        return leaf_quantiles(state.leaf_targets, state.ensemble, values, wanted, n_threads)


class RandomForestClassifier(ForestClassifier):
    """A forest of exact classification trees, each grown on random rows and random columns.

    {parameters}

    {attributes}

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
        self._keep_parameters(locals())


class RandomForestRegressor(ForestRegressor):
    """A forest of exact regression trees, each grown on random rows and, if asked, random columns.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastforest import RandomForestRegressor
    >>> X, y = [[value] for value in range(40)], [1.0] * 20 + [5.0] * 20
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[2], [37]]).tolist()
    [1.0, 5.0]
    """

    _recursion_base = ALWAYS_RECURSIVE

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
        self._keep_parameters(locals())


class ExtraTreesClassifier(ForestClassifier):
    """Extremely randomised classification trees: a node takes the best of a few random tests.

    Each column that a node draws offers one test: a threshold drawn uniformly between its least and
    greatest values in the node, or a random subset of its levels. By default every tree has every row.

    {parameters}

    {attributes}
    estimator_ : DecisionTreeClassifier
        An unfitted tree with the forest's growth parameters and ``splitter='random'``.

    Examples
    --------
    >>> from fastforest import ExtraTreesClassifier
    >>> X, y = [[value] for value in range(20)], ["low"] * 10 + ["high"] * 10
    >>> ExtraTreesClassifier(random_state=0).fit(X, y).predict([[2], [17]]).tolist()
    ['low', 'high']
    """

    _splitter = "random"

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
        bootstrap: bool = False,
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
        self._keep_parameters(locals())


class ExtraTreesRegressor(ForestRegressor):
    """Extremely randomised regression trees: a node takes the best of one random test for each column.

    A test is a threshold drawn uniformly between the column's least and greatest values in the node, or a
    random subset of its levels. By default every tree has every row.

    {parameters}

    {attributes}
    estimator_ : DecisionTreeRegressor
        An unfitted tree with the forest's growth parameters and ``splitter='random'``.

    Examples
    --------
    >>> from fastforest import ExtraTreesRegressor
    >>> X, y = [[value] for value in range(40)], [1.0] * 20 + [5.0] * 20
    >>> ExtraTreesRegressor(random_state=0).fit(X, y).predict([[2], [37]]).tolist()
    [1.0, 5.0]
    """

    _splitter = "random"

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
        bootstrap: bool = False,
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
        self._keep_parameters(locals())
