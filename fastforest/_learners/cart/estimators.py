"""The base of all single trees, and the CART trees with their cost-complexity pruning path."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from fastforest._effects.fitting import SINGLE_TREE, fit_effects
from fastforest._engine.criteria import resolve_criterion
from fastforest._engine.data.bags import tree_seeds
from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Rules, Target
from fastforest._engine.grow.grower import grow_trees
from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._estimator.base import Classifier, Estimator, Probabilities, Regressor
from fastforest._estimator.checks import check_parameters, is_integer
from fastforest._estimator.dependence import ALWAYS_RECURSIVE
from fastforest._estimator.snapshots import cached_view, on_snapshot
from fastforest._estimator.state import FittedState
from fastforest._estimator.tree_view import TreeView
from fastforest._input.columns.column import OF_TEXT
from fastforest._input.schema import Schema, TableLike
from fastforest._input.targets.labels import Labels
from fastforest._input.targets.weights import ClassWeight
from fastforest._learners.cart.parameters import (
    CategoricalFeatures,
    Constraints,
    RandomStateLike,
    count_features,
    draw_seed,
    read_constraints,
)
from fastforest._model.importances import gains, risks
from fastforest._model.nodes import Indicator, decision_paths, is_fractional, is_multiway, stops_missing
from fastforest._storage.container import require
from fastforest._storage.records import field_table

# Alphas this close, relatively, are tied, so that rounding does not add steps to the path.
TIE_TOLERANCE = 1e-12

INDIRECT = field_table("indirect", lambda: True, optional=True)


@dataclass(frozen=True)
class TreeState(FittedState):
    """The state of a single tree."""

    # Whether it is a member that was not grown on a target itself, and so may record no impurity.
    indirect: bool = False

    parts = (*FittedState.parts, INDIRECT)

    def check(self) -> None:
        """Refuse all but one tree of this kind."""
        require(len(self.trees) == 1, "a single tree has several trees")
        super().check()
        self.check_splits(self.trees[0], self.classes)

    @staticmethod
    def check_splits(tree: Tree, classes: tuple[Labels, ...]) -> None:
        """Refuse a tree that was read, alone or in an ensemble, unless it is a CART tree."""
        is_classic = is_multiway(tree) | stops_missing(tree) | is_fractional(tree)
        require(not is_classic.any(), "a node is of another kind of tree")


class BaseTree(Estimator):
    """What all single trees share.

    An ensemble can grow any of them in the engine, from its `_tree_rules` and `_n_levels`.
    """

    categorical_features: CategoricalFeatures
    _as_html: ClassVar[Callable[[Any], str]]  # `fastforest.export` supplies it.
    _takes_views: ClassVar[bool] = True
    _state_class: ClassVar[type[TreeState]] = TreeState
    _descriptions = """
    random_state : int, RandomState or None
        The source of random columns and thresholds. A tree that tries every threshold of every column ignores
        it: ties go to the lowest column, then the lowest threshold.
    splitter : {'best', 'random'}
        'best' tries every threshold of a column. 'random' tries one, drawn uniformly between the column's
        least and greatest values in the node.
    """

    # Without these, scikit-learn's routing would take check_input for data about the rows.
    __metadata_request__fit: ClassVar[dict[str, str]] = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar[dict[str, str]] = {"check_input": UNUSED}

    @abstractmethod
    def _tree_rules(self, schema: Schema, target: Target, *, in_ensemble: bool) -> Rules:
        """Return the rules for this table and target, once `check_parameters` has passed."""

    def _n_levels(self, schema: Schema) -> NDArray[np.int32] | None:
        """Return what `RankedTable` needs to know: the number of levels of each column taken as nominal."""
        return schema.n_levels

    def fit(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None, check_input: bool = True
    ) -> Self:
        """Grow the tree.

        {sections: self}
        """
        check_parameters(self, self._choices)
        n_threads = self._n_threads
        schema, values = Schema.learn(X, self.categorical_features, n_threads, takes_views=self._takes_views)
        target, classes = self._read_target(y, sample_weight, values.shape[0])
        rules = self._tree_rules(schema, target, in_ensemble=False)
        seed = draw_seed(getattr(self, "random_state", 0)) if rules.shuffle_features else 0
        effects = fit_effects(schema, values, target, SINGLE_TREE if rules.algorithm == "cart" else None)
        table = RankedTable(values, n_threads, rules.needs_values, self._n_levels(schema))
        table = effects.ranked(table, n_threads)
        (tree,) = grow_trees(table, target, rules, Bags(), tree_seeds(seed, 0, 1), n_threads)
        return self._adopt_tree(effects.schema, classes, tree, rules.max_features)

    def _adopt_tree(
        self, schema: Schema, classes: tuple[Labels, ...], tree: Tree, n_drawn: int, indirect: bool = False
    ) -> Self:
        return self._adopt(self._state_class(schema, classes, Ensemble([tree]), n_drawn, indirect))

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
    @cached_view
    def tree_(self) -> TreeView:
        """The nodes as read-only arrays, under scikit-learn's names."""
        state = self._fitted
        return TreeView(state.ensemble, state.schema, state.n_classes)

    @on_snapshot
    def _repr_html_inner(self) -> str:
        """Return what a notebook shows: scikit-learn's table of parameters, and then the tree."""
        return str(super()._repr_html_inner()) + (self._as_html() if self._state else "")

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        # There is no `_repr_html_` under scikit-learn's display="text".
        return {"text/plain": repr(self)} | (
            {"text/html": self._repr_html_()} if hasattr(self, "_repr_html_") else {}
        )


class TreeClassifier(Classifier, BaseTree):
    """What all single trees of classes share."""

    __metadata_request__predict_proba: ClassVar[dict[str, str]] = {"check_input": UNUSED}

    def predict(self, X: TableLike, check_input: bool = True) -> Labels:
        """Predict each row's most probable class. A tie goes to the first in `classes_`.

        {sections}
        """
        return super().predict(X)

    def predict_proba(self, X: TableLike, check_input: bool = True) -> Probabilities:
        """Predict class probabilities: each class's share of the weight in a row's leaf.

        Where a node finds a row's value missing or its level unknown, ID3 answers with that node's own
        shares, and C4.5 with the mean of all its branches' answers, by their training weight.

        {sections}
        """
        return super().predict_proba(X)


class CartTree(BaseTree):
    """What the classification and regression trees share."""

    criterion: str
    max_depth: int | None
    min_samples_split: float
    min_samples_leaf: float
    min_weight_fraction_leaf: float
    max_features: float | str | None
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    monotonic_cst: Constraints
    splitter: str
    random_state: RandomStateLike

    def _tree_rules(self, schema: Schema, target: Target, *, in_ensemble: bool) -> Rules:
        random_thresholds = self.splitter == "random"
        criterion = resolve_criterion(self.criterion, target)
        n_rows = len(target.values) if target.weights is None else int(np.count_nonzero(target.weights))
        n_columns = schema.n_columns
        max_features = count_features(self.max_features, n_columns)
        # A limit past the number of rows has no effect, and clipping there keeps it within a C integer.
        ceiling = n_rows + 1
        return Rules(
            criterion=criterion,
            max_features=max_features,
            shuffle_features=in_ensemble or random_thresholds or max_features < n_columns,
            random_thresholds=random_thresholds,
            max_depth=_clip(self.max_depth, ceiling),
            max_leaf_nodes=_clip(self.max_leaf_nodes, ceiling),
            min_samples_split=max(min(_count_rows(self.min_samples_split, n_rows), ceiling), 2),
            min_samples_leaf=min(_count_rows(self.min_samples_leaf, n_rows), ceiling),
            min_weight_fraction_leaf=float(self.min_weight_fraction_leaf),
            min_impurity_decrease=float(self.min_impurity_decrease),
            ccp_alpha=float(self.ccp_alpha),
            order_levels_once=in_ensemble,
            monotonic_cst=read_constraints(self.monotonic_cst, schema, target),
            viewed_columns=tuple(view.column for view in schema.views),
            level_views=tuple(at for at, view in enumerate(schema.views, n_columns) if view.kind in OF_TEXT),
        )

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


# The parameters that an ensemble of CART trees hands on to them.
GROWTH_PARAMETERS = {*CartTree.__annotations__, "categorical_features", "n_jobs"}
GROWTH_PARAMETERS -= {"splitter", "random_state"}


def _clip(limit: int | None, ceiling: int) -> int | None:
    return None if limit is None else min(int(limit), ceiling)


def _count_rows(amount: float, n_rows: int) -> int:
    return int(amount) if is_integer(amount) else math.ceil(amount * n_rows)


class DecisionTreeClassifier(TreeClassifier, CartTree):
    """A classification tree that considers every threshold, and learns where missing values go.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastforest import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [8], [9]], ["low", "low", "high", "high"])
    >>> tree.predict([[4], [6]]).tolist()
    ['low', 'high']
    """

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
        self._keep_parameters(locals())

    @property
    def n_classes_(self) -> int | NDArray[np.intp]:
        """The number of classes; with several outputs, an array of them."""
        counts = self._fitted.n_classes
        return counts[0] if len(counts) == 1 else np.array(counts, dtype=np.intp)


class DecisionTreeRegressor(Regressor, CartTree):
    """A regression tree that considers every threshold, and learns where missing values go.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastforest import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [8], [9]], [10, 20, 70, 80])
    >>> tree.predict([[4], [6]]).tolist()
    [15.0, 75.0]
    """

    _recursion_base = ALWAYS_RECURSIVE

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
        self._keep_parameters(locals())

    def predict(self, X: TableLike, check_input: bool = True) -> NDArray[np.float64]:
        """Predict the weighted mean target of each row's leaf, or its median under 'absolute_error'.

        {sections}
        """
        return super().predict(X)


class _Cut(NamedTuple):
    """The collapse of one subtree. Its alpha is negated so that a heap yields the latest cut first."""

    minus_alpha: float
    risk_added: float
    leaves_removed: int


def pruning_path(tree: Tree) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the alphas at which subtrees collapse, in order, and the leaves' total risk after each.

    Both start with the whole tree, at alpha zero. Each node hands its parent a heap of the cuts in its
    subtree. Merging the smaller heap into the larger makes this O(n log² n) at any depth.
    """
    parents, node_gains = tree.parents().tolist(), gains(tree).tolist()
    n_children = np.bincount(tree.parents()[1:], minlength=tree.n_nodes)
    heaps: dict[int, list[_Cut]] = {}
    for node in np.flatnonzero(n_children)[::-1].tolist():
        cuts, risk, n_leaves = heaps.pop(node, []), node_gains[node], int(n_children[node]) - 1
        # A cut below that would come no earlier than this node's never happens apart: it joins this one.
        while cuts and -cuts[0].minus_alpha >= risk / n_leaves * (1 - TIE_TOLERANCE):
            later = heappop(cuts)
            risk, n_leaves = risk + later.risk_added, n_leaves + later.leaves_removed
        heappush(cuts, _Cut(-(risk / n_leaves), risk, n_leaves))
        smaller, heaps[parents[node]] = sorted((heaps.get(parents[node], []), cuts), key=len)
        for cut in smaller:
            heappush(heaps[parents[node]], cut)
    path = sorted(heaps.get(-1, []), reverse=True)
    alphas = np.array([0.0, *(-cut.minus_alpha for cut in path)])
    return alphas, np.cumsum([risks(tree)[n_children == 0].sum(), *(cut.risk_added for cut in path)])
