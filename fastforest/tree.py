"""The base of all lone trees, and the CART trees."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from fastforest._engine.bags import tree_seeds
from fastforest._engine.grower import grow_trees
from fastforest._engine.predictor import Ensemble
from fastforest._engine.ranks import RankedTable
from fastforest._engine.specs import Bags, Rules, Target
from fastforest._estimator.base import Classifier, Estimator, Probabilities, Regressor
from fastforest._estimator.checks import check_parameters
from fastforest._estimator.docs import documented
from fastforest._estimator.growth import CategoricalFeatures, GrowthParameters, RandomStateLike, draw_seed
from fastforest._estimator.monotonic import Constraints
from fastforest._estimator.state import FittedState
from fastforest._estimator.threads import resolve_threads
from fastforest._input.labels import Labels
from fastforest._input.schema import Schema, TableLike
from fastforest._input.weights import ClassWeight
from fastforest._model.paths import Indicator, decision_paths
from fastforest._model.pruning import pruning_path
from fastforest._model.view import TreeView

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor"]


class BaseTree(Estimator):
    """What all lone trees share.

    An ensemble can grow any of them in the engine, from its `_tree_rules` and `_n_levels`.
    """

    categorical_features: CategoricalFeatures

    # Without these, scikit-learn's routing would take check_input for data about the rows.
    __metadata_request__fit: ClassVar[dict[str, str]] = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar[dict[str, str]] = {"check_input": UNUSED}

    @abstractmethod
    def _tree_rules(self, schema: Schema, target: Target, *, in_ensemble: bool) -> Rules:
        """Return the rules for this table and target, once `check_parameters` has passed."""

    def _n_levels(self, schema: Schema) -> NDArray[np.int32] | None:
        """Return what `RankedTable` needs to know: the number of levels of each column taken as nominal."""
        return schema.n_levels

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
        n_threads = resolve_threads(self.n_jobs)
        schema, values = Schema.learn(X, self.categorical_features, n_threads)
        target, classes = self._read_target(y, sample_weight, values.shape[0])
        rules = self._tree_rules(schema, target, in_ensemble=False)
        seed = draw_seed(getattr(self, "random_state", 0)) if rules.shuffle_features else 0
        table = RankedTable(values, n_threads, rules.needs_values, self._n_levels(schema))
        trees = grow_trees(table, target, rules, Bags(), tree_seeds(seed, 0, 1), n_threads)
        return self._adopt(FittedState(schema, classes, Ensemble(trees), rules.max_features))

    @documented
    def apply(self, X: TableLike, check_input: bool = True) -> NDArray[np.intp]:
        """Find the leaf that each row reaches.

        In ID3 and C4.5, a row whose value is missing or unknown at an inner node gets that node's id.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            Node ids, which index the arrays of `tree_`.
        """
        return self._leaves(X)[:, 0]

    @documented
    def decision_path(self, X: TableLike, check_input: bool = True) -> Indicator:
        """Find the nodes that each row passes through, down to the one that `apply` gives.

        {parameters}

        Returns
        -------
        CSR matrix of shape (n_rows, n_nodes)
            One for each node on a row's path, the root and the leaf included.
        """
        return decision_paths(self._fitted.ensemble.trees, self._leaves(X))[0]

    def get_depth(self) -> int:
        """Return the number of splits on the longest path from the root."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self.tree_.n_leaves

    @property
    def tree_(self) -> TreeView:
        """The nodes as read-only arrays, under scikit-learn's names."""
        return self._view

    @cached_property
    def _view(self) -> TreeView:
        state = self._fitted
        return TreeView(state.ensemble, state.schema, state.n_classes)


class CartTree(GrowthParameters, BaseTree):
    """What the classification and regression trees share."""

    splitter: str
    random_state: RandomStateLike

    def _tree_rules(self, schema: Schema, target: Target, *, in_ensemble: bool) -> Rules:
        return self._rules(
            schema, target, in_ensemble=in_ensemble, random_thresholds=self.splitter == "random"
        )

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

    @property
    def max_features_(self) -> int:
        """The number of columns that `max_features` came to."""
        return self._fitted.max_features


@documented
class DecisionTreeClassifier(Classifier, CartTree):
    """A classification tree that considers every threshold, and learns where missing values go.

    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them
        The labels, sorted; with several outputs, those of each.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the decrease in impurity.
    feature_names_in_ : ndarray of shape (n_columns,)
        The column names, after fitting on a frame that has them.
    max_features_ : int
        The number of columns that a node draws.
    n_classes_ : int or ndarray of int
        The number of classes; with several outputs, that of each.
    n_features_in_, n_outputs_ : int
        The numbers of columns and outputs.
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
        class_weight: ClassWeight | None = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Constraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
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
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    @property
    def n_classes_(self) -> int | NDArray[np.intp]:
        """The number of classes; with several outputs, an array of them."""
        counts = self._fitted.n_classes
        return counts[0] if len(counts) == 1 else np.array(counts, dtype=np.intp)

    @documented
    def predict(self, X: TableLike, check_input: bool = True) -> Labels:
        """Predict the heaviest class of each row's leaf. A tie goes to the first in `classes_`.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            Labels from `classes_`.
        """
        return super().predict(X)

    @documented
    def predict_proba(self, X: TableLike, check_input: bool = True) -> Probabilities:
        """Predict class probabilities: each class's share of the weight in a row's leaf.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or a list with one for each output
            One column for each of `classes_`.
        """
        return super().predict_proba(X)


@documented
class DecisionTreeRegressor(Regressor, CartTree):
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
        monotonic_cst: Constraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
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
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    @documented
    def predict(self, X: TableLike, check_input: bool = True) -> NDArray[np.float64]:
        """Predict the weighted mean target of each row's leaf, or its median under 'absolute_error'.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The predictions.
        """
        return super().predict(X)
