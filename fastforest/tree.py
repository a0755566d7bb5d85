"""Lone CART trees."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from fastforest._engine.bags import tree_seeds
from fastforest._engine.grower import grow_trees
from fastforest._engine.predictor import Ensemble
from fastforest._engine.ranks import RankedTable
from fastforest._engine.specs import Bags
from fastforest._estimator.base import Classifier, Estimator, Regressor
from fastforest._estimator.checks import check_parameters
from fastforest._estimator.docs import documented
from fastforest._estimator.growth import GrowthParameters, RandomStateLike, draw_seed
from fastforest._estimator.state import FittedState
from fastforest._estimator.threads import resolve_threads
from fastforest._input.schema import Schema, TableLike
from fastforest._input.targets import Labels
from fastforest._model.paths import Indicator, decision_paths
from fastforest._model.pruning import pruning_path
from fastforest._model.view import TreeView

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor"]


class BaseTree(GrowthParameters, Estimator):
    """What the classification and regression trees share."""

    splitter: str
    random_state: RandomStateLike

    # Without these, scikit-learn's routing would take check_input for data about the rows.
    __metadata_request__fit: ClassVar[dict[str, str]] = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar[dict[str, str]] = {"check_input": UNUSED}

    @documented
    def fit(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None, check_input: bool = True
    ) -> Self:
        """Grow the tree.

        {parameters}

        Returns
        -------
        self
            The fitted tree.
        """
        check_parameters(self, self._choices)
        schema, values = Schema.learn(X)
        target, classes = self._read_target(y, sample_weight, len(values))
        n_rows = len(values) if target.weights is None else int(np.count_nonzero(target.weights))
        random_thresholds = self.splitter == "random"
        rules = self._rules(n_rows, schema.n_columns, shuffle=False, random_thresholds=random_thresholds)
        seed = draw_seed(self.random_state) if rules.shuffle_features else 0
        n_threads = resolve_threads(self.n_jobs)
        table = RankedTable(values, n_threads, keep_values=rules.random_thresholds)
        trees = grow_trees(table, target, rules, Bags(), tree_seeds(seed, 0, 1), n_threads)
        return self._adopt(FittedState(schema, classes, Ensemble(trees), rules.max_features))

    @documented
    def apply(self, X: TableLike, check_input: bool = True) -> NDArray[np.intp]:
        """Find the leaf that each row reaches.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            Node ids, which index the arrays of `tree_`.
        """
        return self._leaves(X)[:, 0]

    @documented
    def decision_path(self, X: TableLike, check_input: bool = True) -> Indicator:
        """Find the nodes that each row passes through.

        {parameters}

        Returns
        -------
        CSR matrix of shape (n_rows, n_nodes)
            One for each node on a row's path, the root and the leaf included.
        """
        return decision_paths(self._fitted.ensemble.trees, self._leaves(X))[0]

    @documented
    def cost_complexity_pruning_path(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Bunch:
        """Grow an unpruned copy of this tree, and list the values of `ccp_alpha` at which it shrinks.

        {parameters}

        Returns
        -------
        Bunch
            `ccp_alphas` holds those values in ascending order, after a first zero. `impurities` holds the
            weighted mean impurity of the leaves that remain at each.
        """
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = pruning_path(unpruned._fitted.ensemble.trees[0])
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def get_depth(self) -> int:
        """Return the number of splits on the longest path from the root."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self.tree_.n_leaves

    @property
    def max_features_(self) -> int:
        """The number of columns that `max_features` came to."""
        return self._fitted.max_features

    @property
    def tree_(self) -> TreeView:
        """The nodes as read-only arrays, under scikit-learn's names."""
        return self._view

    @cached_property
    def _view(self) -> TreeView:
        return TreeView(self._fitted.ensemble, self._fitted.schema.encode)


@documented
class DecisionTreeClassifier(Classifier, BaseTree):
    """A classification tree that considers every threshold, and learns where missing values go.

    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the decrease in impurity.
    feature_names_in_ : ndarray of shape (n_columns,)
        The column names, after fitting on a frame that has them.
    max_features_ : int
        The number of columns that a node draws.
    n_classes_, n_features_in_, n_outputs_ : int
        The numbers of classes, columns and outputs.
    tree_ : TreeView
        The nodes, as read-only arrays.

    Examples
    --------
    >>> from fastforest import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [8], [9]], ["low", "low", "high", "high"])
    >>> tree.predict([[4], [6]]).tolist()
    ['low', 'high']
    """

    __metadata_request__predict_proba: ClassVar[dict[str, str]] = {"check_input": UNUSED}

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomStateLike = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Mapping[Any, float] | str | None = None,
        ccp_alpha: float = 0.0,
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.n_jobs = n_jobs

    @documented
    def predict(self, X: TableLike, check_input: bool = True) -> Labels:
        """Predict the heaviest class of each row's leaf. A tie goes to the first in `classes_`.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.
        """
        return super().predict(X)

    @documented
    def predict_proba(self, X: TableLike, check_input: bool = True) -> NDArray[np.float64]:
        """Predict class probabilities: each class's share of the weight in a row's leaf.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            One column for each of `classes_`.
        """
        return super().predict_proba(X)


@documented
class DecisionTreeRegressor(Regressor, BaseTree):
    """A regression tree that considers every threshold, and learns where missing values go.

    {parameters}

    Attributes
    ----------
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the decrease in impurity.
    feature_names_in_ : ndarray of shape (n_columns,)
        The column names, after fitting on a frame that has them.
    max_features_ : int
        The number of columns that a node draws.
    n_features_in_, n_outputs_ : int
        The numbers of columns and outputs.
    tree_ : TreeView
        The nodes, as read-only arrays.

    Examples
    --------
    >>> from fastforest import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [8], [9]], [10, 20, 70, 80])
    >>> tree.predict([[4], [6]]).tolist()
    [15.0, 75.0]
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomStateLike = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.ccp_alpha = ccp_alpha
        self.n_jobs = n_jobs

    @documented
    def predict(self, X: TableLike, check_input: bool = True) -> NDArray[np.float64]:
        """Predict the weighted mean target of each row's leaf.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            The predictions.
        """
        return super().predict(X)
