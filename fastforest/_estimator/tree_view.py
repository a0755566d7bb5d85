"""One tree as scikit-learn's parallel arrays, and the partial dependence that is read from them."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._input.schema import Schema
from fastforest._model import nodes
from fastforest._model.aggregation import stack_by_output
from fastforest._model.importances import column_gains, importances
from fastforest._model.levels import used_levels
from fastforest._model.nodes import Indicator, decision_paths

NO_CHILD = -1
# The points of a grid go down the tree in blocks, each with about this many pairs of a branch and a point.
PAIRS_AT_ONCE = 2**22


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Return a view of `array` that refuses writes."""
    view = array.view()
    view.flags.writeable = False
    return view


class TreeView:
    """A fitted tree's nodes as read-only arrays, each built when first asked for.

    Node 0 is the root, and children come after their parent. Siblings have consecutive ids, so the
    numbering is not scikit-learn's: follow `children_left` and `children_right`, or `children`.

    In ID3 and C4.5 a node can have more than two children. A tree with such a node has no
    `children_left` or `children_right`, since code that followed them would miss branches. A branch that
    got no training rows is a leaf of weight zero with its parent's `value`.

    A node may test a `view` of its column, such as a date's weekday. A tree with such a node gives its
    `threshold` and `levels` only through `with_views`, since code that compared them with the column itself
    would take wrong branches.

    Parameters
    ----------
    ensemble : Ensemble
        A predictor that holds just this tree.
    schema : Schema
        The training table's columns.
    n_classes : tuple of int
        The number of classes of each output. Empty in regression.
    shows_views : bool, default=False
        Whether it is the result of `with_views`.
    """

    _ensemble: Ensemble
    _tree: Tree
    _schema: Schema
    _widths: tuple[int, ...]
    _shows_views: bool

    def __init__(
        self, ensemble: Ensemble, schema: Schema, n_classes: tuple[int, ...], shows_views: bool = False
    ) -> None:
        tree = ensemble.trees[0]
        widths = n_classes or (1,) * tree.width
        vars(self).update(
            _ensemble=ensemble, _tree=tree, _schema=schema, _widths=widths, _shows_views=shows_views
        )

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"tree_ is read-only, so {name} cannot be set. Fit again to change the tree.")

    def __repr__(self) -> str:
        return (
            f"<tree with node_count={self.node_count}, n_leaves={self.n_leaves}, max_depth={self.max_depth}>"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        schema = self._schema.keeping(used_levels([self._tree], self._schema.level_counts))
        return type(self), (self._ensemble, schema, self._widths, self._shows_views)

    @property
    def node_count(self) -> int:
        """The number of nodes, leaves included."""
        return self._tree.n_nodes

    @property
    def capacity(self) -> int:
        """The length of the arrays, which is `node_count`."""
        return self._tree.n_nodes

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return self._tree.n_leaves

    @property
    def n_features(self) -> int:
        """The number of columns in the training table."""
        return self._schema.n_columns

    @property
    def n_outputs(self) -> int:
        """The number of outputs."""
        return len(self._widths)

    @property
    def n_classes(self) -> NDArray[np.intp]:
        """The number of classes of each output: 1 in regression."""
        return read_only(np.array(self._widths, dtype=np.intp))

    @property
    def max_n_classes(self) -> int:
        """The largest of `n_classes`."""
        return max(self._widths)

    @cached_property
    def max_depth(self) -> int:
        """The number of splits on the longest path."""
        return int(self._tree.depths().max())

    @cached_property
    def n_children(self) -> NDArray[np.intp]:
        """The number of children of each node: 0 at a leaf."""
        return read_only(np.bincount(self._tree.parents()[1:], minlength=self.node_count))

    def children(self, node: int) -> range:
        """List a node's children.

        Parameters
        ----------
        node : int
            The node's id.

        Returns
        -------
        range
            Their ids: lower values first, or in the order of `levels`. A leaf has none.
        """
        if not 0 <= node < self.node_count:
            raise IndexError(f"There is no node {node}: the ids are from 0 to {self.node_count - 1}.")
        first = int(self._first_child[node])
        return range(first, first + int(self.n_children[node]))

    @cached_property
    def _first_child(self) -> NDArray[np.intp]:
        return nodes.first_children(self._tree)

    @cached_property
    def children_left(self) -> NDArray[np.intp]:
        """Each node's child for values up to the threshold, or for its first `levels`; -1 at a leaf."""
        if (most := self.n_children.max()) > 2:
            raise AttributeError(
                f"This tree has a node with {most} children, which children_left and children_right cannot "
                "describe. Use tree_.children(node)."
            )
        return read_only(np.where(self.n_children, self._first_child, NO_CHILD))

    @cached_property
    def children_right(self) -> NDArray[np.intp]:
        """Each node's child for values above the threshold, or for its second `levels`; -1 at a leaf."""
        return read_only(np.where(self.n_children, self.children_left + 1, NO_CHILD))

    @cached_property
    def feature(self) -> NDArray[np.intp]:
        """The column that each node tests, or -2 at a leaf. See also `view`."""
        return read_only(self._by_node(self._schema.column_of, nodes.NO_FEATURE))

    @cached_property
    def view(self) -> NDArray[np.str_]:
        """The view of its column that each node tests, or "" for the column itself and at a leaf.

        A date has "weekday", "day_of_month", "day_of_year" and "time_of_day". Values that came as text may
        have "level", "word" and "unit", and levels such as week 12 have "number".
        """
        kinds = [""] * self.n_features + [view.kind for view in self._schema.views]
        return read_only(self._by_node(np.array(kinds), ""))

    @cached_property
    def view_offset(self) -> NDArray[np.int64]:
        """The seconds ahead of UTC at which each node reads the calendar of a column with a time zone."""
        offsets = [0] * self.n_features + [view.offset for view in self._schema.views]
        return read_only(self._by_node(np.array(offsets, np.int64), 0))

    def with_views(self) -> "TreeView":
        """Return this tree for code that takes `view` into account.

        Returns
        -------
        TreeView
            The same nodes. Where one tests a view, its `threshold` or `levels` are the view's: the names
            "Mon" to "Sun", a day of the year from 1, seconds since midnight, whole numbers, or words.
        """
        return TreeView(self._ensemble, self._schema, self._widths, shows_views=True)

    @cached_property
    def _features(self) -> NDArray[np.intp]:
        return nodes.split_features(self._tree)

    @cached_property
    def _thresholds(self) -> NDArray[np.float64]:
        return nodes.thresholds(self._tree)

    def _by_node(self, by_feature: NDArray[Any], at_leaf: Any) -> NDArray[Any]:
        return np.where(self._features < 0, at_leaf, by_feature[np.maximum(self._features, 0)])

    @cached_property
    def threshold(self) -> NDArray[np.float64]:
        """The greatest value that each node sends left, or -2 at a leaf.

        It is NaN where the node tests a category: see `levels`. So it is for a `view`: see `with_views`.
        Dates and times count in seconds, and ordered categories by their place in the order.
        """
        hidden = (self.view != "") & (not self._shows_views)
        return read_only(np.where(hidden, np.nan, self._thresholds))

    @cached_property
    def is_categorical(self) -> NDArray[np.bool_]:
        """Whether each node tests a set of `levels`, and so has no threshold."""
        return read_only(np.isnan(self.threshold))

    @cached_property
    def split_kind(self) -> NDArray[np.int8]:
        """-1 for a leaf, 0 for a split by a threshold, and 1 for a split of a category."""
        return read_only(np.where(self.feature < 0, -1, self.is_categorical).astype(np.int8))

    @cached_property
    def missing_go_to_left(self) -> NDArray[np.uint8]:
        """One where a node sends missing values left; zero elsewhere and at a leaf."""
        if (nodes.stops_missing(self._tree) | nodes.is_fractional(self._tree)).any():
            raise AttributeError(
                "This tree has no missing_go_to_left: ID3 stops a missing value at the node, and C4.5 sends "
                "it down every branch, in proportion to weighted_n_node_samples."
            )
        goes_left = ~nodes.missing_goes_right(self._tree) & ~nodes.is_leaf(self._tree)
        return read_only(goes_left.astype(np.uint8))

    @cached_property
    def impurity(self) -> NDArray[np.float64]:
        """Each node's impurity under the criterion."""
        return read_only(self._tree.impurities())

    @cached_property
    def n_node_samples(self) -> NDArray[np.intp]:
        """The number of distinct training rows in each node. In C4.5, part of a row counts as one."""
        return read_only(self._tree.node_rows())

    @cached_property
    def weighted_n_node_samples(self) -> NDArray[np.float64]:
        """The total weight of each node's training rows."""
        return read_only(self._tree.node_weights())

    @cached_property
    def value(self) -> NDArray[np.float64]:
        """Each node's class shares, mean or median, of shape (node_count, n_outputs, max_n_classes)."""
        return read_only(stack_by_output(self._tree.node_values(), self._widths))

    def apply(self, X: Any) -> NDArray[np.intp]:
        """Find each row's leaf.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The rows, as the model's `predict` takes them.

        Returns
        -------
        ndarray of shape (n_rows,)
            The id of the leaf, or of the ID3 or C4.5 node that finds the row's value missing.
        """
        return self._ensemble.apply(self._schema.encode(X), 1)[:, 0]

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Read the value of each row's leaf.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The rows, as the model's `predict` takes them.

        Returns
        -------
        ndarray of shape (n_rows, max_n_classes) or (n_rows, n_outputs, max_n_classes)
            Class shares or, in regression, one number.
        """
        values = self._ensemble.sum_leaves(self._schema.encode(X), 1)
        return values if self.n_outputs == 1 else stack_by_output(values, self._widths)

    def levels(self, node: int) -> list[list[Any]]:
        """List the levels that a category's node sends to each child.

        Parameters
        ----------
        node : int
            The node's id.

        Returns
        -------
        list of list
            One for each of `children`. A level that is in none counts as a missing value. A loaded model may
            lack levels that go the way of missing values.
        """
        codes = self._tree.levels(node)
        if self.view[node] and not self._shows_views:
            raise ValueError(
                f"Node {node} tests the view {str(self.view[node])!r} of column {self.feature[node]}, so its "
                "threshold or levels cannot be compared with the column itself. Read them from "
                "tree_.with_views(), and see tree_.view for what each node tests."
            )
        column = self._schema.column(int(self._features[node]))
        return [[column.value_at(code) for code in own.tolist() if column.has_level(code)] for own in codes]

    def decision_path(self, X: Any) -> Indicator:
        """Mark the nodes on each row's path.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The rows, as the model's `predict` takes them.

        Returns
        -------
        CSR matrix of shape (n_rows, node_count)
            1 where the row passes through the node.
        """
        return decision_paths([self._tree], self.apply(X)[:, np.newaxis])[0]

    def compute_feature_importances(self, normalize: bool = True) -> NDArray[np.float64]:
        """Add up each column's decrease in impurity.

        Parameters
        ----------
        normalize : bool, default=True
            Whether to give shares of the total.

        Returns
        -------
        ndarray of shape (n_features,)
            The decreases, or their shares.
        """
        return self._schema.by_column(importances([self._tree]) if normalize else column_gains(self._tree))

    def compute_node_depths(self) -> NDArray[np.intp]:
        """Return each node's depth, counting the root as 1."""
        return self._tree.depths() + 1

    def compute_partial_dependence(
        self, X: ArrayLike, target_features: ArrayLike, out: NDArray[np.float64]
    ) -> None:
        """Add a regression tree's partial dependence at each point of a grid to `out`.

        A split on any other column is taken both ways, in proportion to its children's training weight.

        Parameters
        ----------
        X : array-like of shape (n_points, n_targets)
            The grid, in the units of `threshold`, with a code for each level of a category. A column's
            views follow from it.
        target_features : array-like of shape (n_targets,)
            The column of the training table that each column of the grid stands for.
        out : ndarray of shape (n_points,)
            Updated in place.
        """
        columns = np.asarray(target_features, np.intp).tolist()
        grid = self._schema.select(columns).add_views(np.asarray(X, np.float64))
        out += tree_dependence(self, grid, np.array(self._schema.features_of(columns), np.intp))[0]


def tree_dependence(
    view: TreeView, grid: NDArray[np.float64], features: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Return the partial dependence, by the weighted walk of Friedman (2001), of shape (n_outputs, n_points).

    The grid is over the engine's `features`, among which are the views of each column that is swept.
    """
    left, right, weight = view.children_left, view.children_right, view.weighted_n_node_samples
    is_swept = np.isin(view._features, features)
    # Only swept splits depend on the point. So each leaf is added, by its share of the weight at the other
    # splits, to the last branch of a swept split on its path. Branch 0 is the root.
    share, branch = np.ones(view.node_count), np.zeros(view.node_count, np.intp)
    swept_by_depth, splits, n_branches = [], np.zeros(1, np.intp), 1
    while len(splits := splits[left[splits] >= 0]):
        swept = is_swept[splits]
        swept_by_depth.append(splits[swept])
        for children in left[splits], right[splits]:
            share[children] = share[splits] * np.where(swept, 1, weight[children] / weight[splits])
            branch[children] = branch[splits]
            branch[children[swept]] = n_branches + np.arange(swept.sum())
            n_branches += swept.sum()
        splits = np.concatenate([left[splits], right[splits]])
    leaves = left < 0
    totals = [
        np.bincount(branch[leaves], share[leaves] * own, n_branches) for own in view.value[leaves, :, 0].T
    ]

    blocks, step = [], max(1, PAIRS_AT_ONCE // n_branches)
    for points in np.split(grid, range(step, len(grid), step)):
        reached = np.ones((n_branches, len(points)), dtype=bool)
        for splits in filter(len, swept_by_depth):
            goes_left, above = _goes_left(view, splits, points, features), reached[branch[splits]]
            reached[branch[left[splits]]] = above & goes_left
            reached[branch[right[splits]]] = above & ~goes_left
        blocks.append(np.einsum("ob,bp->op", totals, reached))
    return np.hstack(blocks)


def _goes_left(
    view: TreeView, splits: NDArray[np.intp], points: NDArray[np.float64], features: NDArray[np.intp]
) -> NDArray[np.bool_]:
    values = points.T[(view._features[splits, None] == features).argmax(axis=1)]
    thresholds = view._thresholds[splits, None]
    left, right = values <= thresholds, values > thresholds
    for at in np.flatnonzero(np.isnan(view._thresholds)[splits]):
        left[at], right[at] = (np.isin(values[at], codes) for codes in view._tree.levels(splits[at]))
    return np.where(view.missing_go_to_left[splits, None], ~right, left)
