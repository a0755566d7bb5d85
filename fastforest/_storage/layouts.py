"""The parts that each kind of learner has, and the rules that hold between them."""

from fastforest._estimator.state import FittedState
from fastforest._learners.ensemble.stored import CLASSIC_TREES, each_tree_alone, keeps_to_its_columns
from fastforest._model.nodes import is_fractional, is_leaf, is_multiway, stops_missing
from fastforest._storage.errors import require
from fastforest._storage.registry import Layout


def has_one_tree(state: FittedState) -> None:
    """Check a lone tree."""
    require(len(state.ensemble.trees) == 1, "a lone tree has several trees")


def has_a_share_for_each_class(state: FittedState) -> None:
    """Check a model whose leaves, if it is a classifier, hold class shares."""
    n_classes = sum(map(len, state.classes))
    require(n_classes in (0, state.ensemble.trees[0].width), "its leaves and its classes differ in number")


def has_trees_of_its_class(state: FittedState) -> None:
    """Check bagging's trees, each of which is also shown as a lone tree."""
    check = has_classic_splits if state.tree_class in CLASSIC_TREES else has_binary_splits
    for alone in each_tree_alone(state):
        check(alone)


def has_binary_splits(state: FittedState) -> None:
    """Check a lone CART tree."""
    tree = state.ensemble.trees[0]
    is_classic = is_multiway(tree) | stops_missing(tree) | is_fractional(tree)
    require(not is_classic.any(), "a node is of another kind of tree")


def reaches_its_targets(state: FittedState) -> None:
    """Check a forest that keeps targets, in which every row must go down to one leaf."""
    for alone in each_tree_alone(state) if state.leaf_targets else ():
        has_binary_splits(alone)


def has_classic_splits(state: FittedState) -> None:
    """Check an ID3 or C4.5 tree, whose answer for a missing value rests on its weights."""
    require(len(state.classes) == 1, "an ID3 or C4.5 tree has several outputs")
    tree = state.ensemble.trees[0]
    weights, is_inner = tree.node_weights(), ~is_leaf(tree)
    require((stops_missing(tree) ^ is_fractional(tree))[is_inner].all(), "a node is of another kind of tree")
    require(weights[0] > 0 and weights[is_inner].all(), "a node that was split has no weight")
    # The margin is for rounding.
    require((weights[1:] / 1.001 <= weights[tree.parents()[1:]]).all(), "a child outweighs its parent")


def has_boosted_trees(state: FittedState) -> None:
    """Check AdaBoost's trees, each of which is also shown as a lone tree."""
    require(state.n_outputs == 1, "an AdaBoost model has several outputs")
    has_a_share_for_each_class(state)
    check = has_binary_splits if state.rounds and state.rounds.algorithm == "cart" else has_classic_splits
    for alone in each_tree_alone(state):
        check(alone)


_LONE = (has_one_tree, has_a_share_for_each_class)
TREE = Layout(("schema", "ensemble", "max_features"), ("classes",), (*_LONE, has_binary_splits))
ADABOOST = Layout(
    (*TREE.required, "rounds"),
    ("classes", "templates"),
    (has_boosted_trees,),
    with_members=Layout(("schema", "max_features", "members", "rounds"), ("classes",)),
)
CLASSIC_TREE = Layout((*TREE.required, "classes"), (), (*_LONE, has_classic_splits))
_BAGGED = ("classes", "out_of_bag")
FOREST = Layout(
    (*TREE.required, "sampling"),
    (*_BAGGED, "leaf_targets", "templates"),
    (has_a_share_for_each_class, reaches_its_targets),
)
GRADIENT_BOOSTING = Layout((*TREE.required, "boosting"), ("classes", "templates"))
BAGGING = Layout(
    (*FOREST.required, "tree_class"),
    (*_BAGGED, "templates"),
    (has_a_share_for_each_class, has_trees_of_its_class, keeps_to_its_columns),
    with_members=Layout(("schema", "max_features", "members", "sampling"), _BAGGED),
)
