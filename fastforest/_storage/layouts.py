"""The parts that each kind of learner has, and the rules that hold between them."""

from fastforest._estimator.state import FittedState
from fastforest._storage.errors import require
from fastforest._storage.registry import Layout


def has_one_tree(state: FittedState) -> None:
    """Check a lone tree."""
    require(len(state.ensemble.trees) == 1, "a lone tree has several trees")


def has_a_share_for_each_class(state: FittedState) -> None:
    """Check a model whose leaves, if it is a classifier, hold class shares."""
    n_classes = sum(map(len, state.classes))
    require(n_classes in (0, state.ensemble.trees[0].width), "its leaves and its classes differ in number")


TREE = Layout(
    ("schema", "ensemble", "max_features"), ("classes",), (has_one_tree, has_a_share_for_each_class)
)
FOREST = Layout((*TREE.required, "sampling"), ("classes", "out_of_bag"), (has_a_share_for_each_class,))
