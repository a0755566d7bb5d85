"""A fitted tree as the text, rule and drawing exports show it, and the options that all exports share."""

import math
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._estimator.base import check_model
from fastforest._estimator.checks import BOOLEAN, NONE, Choices, Kind, check_parameter, integer_from, one_of
from fastforest._estimator.docs import documented_with, parse_entries
from fastforest._estimator.state import FittedState
from fastforest._input.messages import printable
from fastforest._model.aggregation import first_best
from fastforest.export._conditions import ConditionFormatter, number_text
from fastforest.export._decoded_tree import DecodedTree, decode_tree

_COUNT, _POSITIVE = integer_from(0), integer_from(1)
_SIZE = Kind("a number above 0", lambda value: isinstance(value, Real) and 0 < float(value) < math.inf)
_OPTIONS: Choices = {
    "decimals": (_COUNT, NONE),
    "fontname": (Kind("a string", lambda value: isinstance(value, str)),),
    "fontsize": (_SIZE, NONE),
    "label": (one_of("all", "root", "none"),),
    "max_depth": (_COUNT, NONE),
    "max_levels": (_POSITIVE, NONE),
    "precision": (_COUNT, NONE),
    "spacing": (_POSITIVE,),
}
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
    the class out.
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
        check_parameter(name, value, {name: _OPTIONS.get(name, (BOOLEAN,))})


class ReadableTree:
    """One tree's nodes, its conditions in words, and its predictions, which have an item for each output."""

    def __init__(
        self,
        model: Any,
        feature_names: Iterable[str] | None,
        class_names: Any,
        decimals: int | None,
        max_levels: int | None,
    ) -> None:
        model = check_model(model, "tree")
        self.decoded, self._decimals = decode_tree(model), decimals
        self.formatter = ConditionFormatter(self.decoded, feature_names, decimals, max_levels)
        self.state: FittedState = model._fitted
        self._tie_margin: float = getattr(model, "_tie_margin", 0.0)
        self._starts = np.cumsum(self.state.n_classes)[:-1].tolist()
        self.classes, self.names = self.state.classes, _class_names(self.state, class_names)
        self.impurity_name = _impurity_name(model, self.decoded)

    def shares(self, node: int) -> list[NDArray[np.float64]]:
        """Return a classifier's class shares."""
        return np.split(self.decoded.values[node], self._starts)

    def best_codes(self, node: int) -> list[int]:
        """Return the code of the class that a classifier predicts."""
        return [int(first_best(shares[np.newaxis], self._tie_margin)[0]) for shares in self.shares(node)]

    def values(self, node: int) -> list[Any]:
        """Return the label or the number that is predicted."""
        if not self.classes:
            return self.decoded.values[node].tolist()
        labels = [classes[best] for classes, best in zip(self.classes, self.best_codes(node), strict=True)]
        return [
            label.item() if isinstance(label, np.generic) and label.dtype.kind not in "mM" else label
            for label in labels
        ]

    def texts(self, node: int) -> list[str]:
        """Return `values` in words."""
        if not self.classes:
            return self.rounded(self.decoded.values[node])
        return [names[best] for names, best in zip(self.names, self.best_codes(node), strict=True)]

    def rounded(self, numbers: Iterable[float]) -> list[str]:
        """Return these numbers, rounded."""
        return [number_text(number, self._decimals) for number in numbers]


def bracketed(texts: Iterable[str]) -> str:
    """Return texts as a list."""
    return f"[{', '.join(texts)}]"


def one_or_list(texts: list[str]) -> str:
    """Return a single output's text bare, and those of several as a list."""
    return texts[0] if len(texts) == 1 else bracketed(texts)


def _impurity_name(model: Any, decoded: DecodedTree) -> str | None:
    """Return the name of a tree's impurity, if it has one. ID3 and C4.5 have no criterion to choose."""
    # An isolation tree has no target. It records zeros, which would read as pure nodes.
    if getattr(model, "splitter", None) == "random" and decoded.children(0) and not any(decoded.impurities):
        return None
    return getattr(model, "criterion", "entropy")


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
