"""A fitted tree as the text, rule and drawing exports show it, and the options that all exports share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._estimator.base import check_model
from fastforest._estimator.checks import (
    ABOVE_ZERO,
    BOOLEAN,
    NONE,
    Choices,
    Kind,
    check_parameter,
    integer_from,
    one_of,
)
from fastforest._estimator.docs import documented_with, parse_entries
from fastforest._estimator.state import FittedState
from fastforest._input.messages import printable
from fastforest._learners.cart.estimators import TreeState
from fastforest._learners.gradient_boosting.base import SumOfRounds
from fastforest._model.aggregation import first_best
from fastforest.export._conditions import ConditionFormatter, number_text
from fastforest.export._decoded_tree import DecodedTree

_COUNT, _POSITIVE = integer_from(0), integer_from(1)
_OPTIONS: Choices = {
    "decimals": (_COUNT, NONE),
    "fontname": (Kind("a string", lambda value: isinstance(value, str)),),
    "fontsize": (ABOVE_ZERO, NONE),
    "label": (one_of("all", "root", "none"),),
    "max_depth": (_COUNT, NONE),
    "max_levels": (_POSITIVE, NONE),
    "precision": (_COUNT, NONE),
    "spacing": (_POSITIVE,),
}
_CHECKED_WHERE_USED = ("ax", "class_names", "feature_names", "fill_colors", "out_file")
_PARAMETERS = """
model : estimator
    Any fitted fastforest model that is made only of fastforest's trees.
threshold : float
    With two classes, predict ``classes_[1]`` where ``predict_proba(X)[:, 1] >= threshold``. Classes are
    sorted, so of "churned" and "stayed" that is "stayed". By default, the answer is `predict`'s.
decision_tree : fitted tree
    A single tree, or one of an ensemble's `estimators_`.
max_depth : int
    The depth of the last nodes to show, where the root's is 0. Their children are drawn as "(...)".
feature_names : sequence of str
    Names to use in place of the training table's.
class_names : sequence of str or bool
    Names to use in place of `classes_`, in its order; with several outputs, a sequence for each. False leaves
    the classes' names out.
label : {'all', 'root', 'none'}
    Which boxes name their figures.
filled : bool
    Whether to colour each box: by its class, and more strongly the greater that class's lead; by its value in
    regression; by its purity if there are several outputs.
impurity : bool
    Whether to show each node's impurity.
node_ids : bool
    Whether to show each node's id.
proportion : bool
    Whether to show rows as a percentage of the root's, and classes as shares.
rounded : bool
    Whether boxes have round corners.
decimals, precision : int or None
    The decimals of printed figures. A threshold keeps more where it needs them, and ends in "..." if any were
    cut. None writes every number exactly.
max_levels : int or None
    The most levels that a condition spells out before it counts the rest. None spells out all.
fill_colors : list of Matplotlib colours
    With `filled`, a colour for each class (of the first output), or one for a regression tree.
"""
documented_export = documented_with(parse_entries(_PARAMETERS))


def check_options(**options: object) -> None:
    """Raise a ValueError for an invalid option. Any that is not in `_OPTIONS` is a boolean."""
    for name, value in options.items():
        if name not in _CHECKED_WHERE_USED:
            check_parameter(name, value, {name: _OPTIONS.get(name, (BOOLEAN,))})


class ReadableTree(ConditionFormatter):
    """One tree's conditions in words, and its predictions, which have an item for each output.

    It takes the arguments of an export, as its `locals()`, and keeps them in `options`.
    """

    def __init__(self, decision_tree: Any, **options: Any) -> None:
        check_options(**options)
        model = check_model(decision_tree, "tree")
        if hasattr(type(model), "estimators_"):
            index = "[0, 0]" if isinstance(model, SumOfRounds) else "[0]"
            raise TypeError(
                f"Expected one tree, but this {type(model).__name__} is a whole ensemble. "
                f"Pass one of its trees, such as model.estimators_{index}."
            )
        self.options, self.state = options, model._fitted
        decoded = DecodedTree(self.state.trees[0], self.state.schema)
        decimals = options.get("decimals", options.get("precision"))
        super().__init__(decoded, options.get("feature_names"), decimals, options["max_levels"])
        self.classes, self.names = self.state.classes, _class_names(self.state, options.get("class_names"))
        self._tie_margin: float = getattr(model, "_tie_margin", 0.0)
        self._starts = np.cumsum(self.state.n_classes)[:-1].tolist()
        # ID3 and C4.5 have no criterion to choose.
        criterion = getattr(model, "criterion", "entropy")
        is_indirect = isinstance(self.state, TreeState) and self.state.indirect
        has_impurity = not is_indirect or decoded.impurities[decoded.features < 0].any()
        self.impurity_name = criterion if has_impurity else None
        if not self.classes and not decoded.impurities.any():
            self.with_gaps.clear()  # An isolation tree marks every node as having met a missing value.

    def shares(self, node: int) -> list[NDArray[np.float64]]:
        """Return a classifier's class shares."""
        return np.split(self.decoded.values[node], self._starts)

    def best_codes(self, node: int) -> list[int]:
        """Return the code of the class that a classifier predicts."""
        # An inner node's shares are summed from its leaves', with rounding that must not break a tie.
        margin = self._tie_margin or (1e-12 if self.decoded.children(node) else 0.0)
        return [int(first_best(shares[np.newaxis], margin)[0]) for shares in self.shares(node)]

    def texts(self, node: int) -> list[str]:
        """Return the label or the number that is predicted, in words."""
        if not self.classes:
            return self.rounded(self.decoded.values[node])
        return [names[best] for names, best in zip(self.names, self.best_codes(node), strict=True)]

    def rounded(self, numbers: Iterable[float]) -> list[str]:
        """Return these numbers, rounded."""
        return [number_text(number, self.decimals) for number in numbers]


def _class_names(state: FittedState, given: Any) -> list[list[str]]:
    if given is None or isinstance(given, bool | np.bool_) or not state.classes:
        return [list(map(printable, classes)) for classes in state.classes]
    lists = [given] if len(state.classes) == 1 else given
    names = [
        list(map(printable, one)) if np.iterable(one) and not isinstance(one, str) else [] for one in lists
    ]
    if tuple(map(len, names)) != state.n_classes:
        wanted = f"{state.n_classes[0]} names"
        if len(state.classes) > 1:
            wanted = f"a list of names for each output, of lengths {list(state.n_classes)}"
        raise ValueError(f"class_names must hold {wanted}, in the order of classes_.")
    return names
