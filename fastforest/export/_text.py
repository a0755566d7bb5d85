"""A tree as text: indented, or as one rule for each leaf."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._input.columns.column import Column
from fastforest._input.schema import Schema, TableLike
from fastforest._input.targets.labels import label_list
from fastforest._model.tables import read_column
from fastforest.export._conditions import (
    OR_MISSING,
    bracketed,
    one_or_list,
    one_or_tuple,
    passes_no_number,
    passing_codes,
    share_text,
)
from fastforest.export._decoded_tree import Branch, DecodedTree, extended
from fastforest.export._readable_tree import ReadableTree, documented_export


@documented_export
def export_text(
    decision_tree: Any,
    *,
    feature_names: Iterable[str] | None = None,
    class_names: Iterable[Any] | None = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int | None = 2,
    show_weights: bool = False,
    max_levels: int | None = 10,
) -> str:
    """Write a tree as indented text, with a line for each branch and each leaf.

    If a column had missing values in training, the branch that takes them ends in "or missing". For ID3 and
    C4.5, a last line says what happens to them.

    {parameters}
    class_names : sequence of str, optional
        Names to use in place of `classes_`, in its order; with several outputs, a sequence for each.
    max_depth : int or None, default=10
        The depth of the last splits to show, where the root's is 0. None shows all.
    spacing : int, default=3
        The width of each step of indentation, after its bar.
    show_weights : bool, default=False
        Whether a classifier's leaves list each class's training weight.

    Returns
    -------
    str
        The lines, each ending in a newline.

    Examples
    --------
    >>> from fastforest import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [9]], ["low", "low", "high"])
    >>> print(export_text(tree, feature_names=["dose"]), end="")
    |--- dose <= 5.5
    |   |--- class: low
    |--- dose > 5.5
    |   |--- class: high
    """
    tree = ReadableTree(**locals())
    step, twig = "|" + " " * spacing, "|" + "-" * spacing + " "
    last = None if max_depth is None else max_depth + 1
    lines = []
    for node, depth, branch, above in tree.decoded.walk(last):
        if branch is not None:
            lines.append(step * (depth - 1) + twig + tree.condition(branch, above))
        if not tree.decoded.children(node):
            lines.append(step * depth + twig + _leaf_text(tree, node, show_weights))
        elif depth == last:
            lines.append(f"{step * depth}{twig}truncated branch of depth {_height(tree.decoded, node)}")
    return "".join(f"{line}\n" for line in [*lines, tree.missing_note] if line)


def _leaf_text(tree: ReadableTree, node: int, show_weights: bool) -> str:
    if not tree.classes:
        return f"value: {bracketed(tree.texts(node))}"
    weight, weights = tree.decoded.weights[node], ""
    if show_weights:
        lists = [bracketed(tree.rounded(shares * weight)) for shares in tree.shares(node)]
        weights = f"weights: {one_or_list(lists)} "
    remark = "" if weight else " (no training rows)"
    return f"{weights}class: {one_or_list(tree.texts(node))}{remark}"


def _height(decoded: DecodedTree, node: int) -> int:
    """Return the number of nodes on the longest path from `node` down."""
    count, layer = 0, [node]
    while layer:
        count, layer = count + 1, [child for parent in layer for child in decoded.children(parent)]
    return count


@dataclass(frozen=True)
class Condition:
    """A rule's whole condition on one column, or of one view of it.

    Attributes
    ----------
    column : str
        The column's name, or the view's, such as ``weekday(placed)``.
    position : int
        The column's place in the training table.
    view : str or None
        The view whose bounds and levels these are, such as "weekday", if they are not the column's own.
    lower, upper : number, date or time, or None
        A value passes if ``lower < value <= upper``, exactly. None is no bound. A zoned timestamp is in UTC.
    missing : bool
        Whether a missing value passes, and so a level that the training table lacked.
    text : str
        The condition in words, which `str` also gives.
    """

    column: str
    position: int
    view: str | None
    lower: Any
    upper: Any
    missing: bool
    text: str
    _branch: Branch = field(repr=False, hash=False)
    _column: Column = field(repr=False, compare=False)

    @cached_property
    def levels(self) -> tuple[Any, ...] | None:
        """If not None, the only values that pass.

        They are a category's or a boolean's levels, or none at all when the condition is "is missing".
        """
        # Listed on demand, since most of a column's levels can pass in most rules.
        if (codes := passing_codes(self._branch, self._column)) is not None:
            return tuple(map(self._column.value_at, sorted(codes)))
        return () if passes_no_number(self._branch) else None

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Rule:
    """The conditions that lead to one leaf, and its prediction.

    Attributes
    ----------
    node : int
        The leaf's id, as `apply` gives it.
    conditions : tuple of Condition
        At most one for each column and view, in the order in which the path first tests them.
    prediction : label or float
        What the leaf predicts; with several outputs, a tuple.
    support : float
        The leaf's share of the training weight, which in a forest is that of the tree's bag.
    confidence : float or None
        The predicted class's share of the leaf's weight; with several outputs, a tuple. None in regression,
        and for a leaf that no training row reached.
    weight : float
        The leaf's training weight: its number of rows, if they had no weights.
    impurity : float
        The leaf's impurity under the tree's criterion.
    text : str
        The rule in words, which `str` also gives.
    """

    node: int
    conditions: tuple[Condition, ...]
    prediction: Any
    support: float
    confidence: float | tuple[float, ...] | None
    weight: float
    impurity: float
    text: str
    _schema: Schema = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self.text

    def matches(self, X: TableLike) -> NDArray[np.bool_]:
        """Find the rows that the rule covers.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns)
            The rows, as the model's `predict` takes them.

        Returns
        -------
        ndarray of shape (n_rows,)
            Whether each row satisfies every condition.
        """
        values = self._schema.encode(X)
        passed = np.ones(values.shape[0], dtype=np.bool_)
        for condition in self.conditions:
            passed &= condition._branch.passes(read_column(values, condition._branch.feature))
        return passed


class Rules(tuple[Rule, ...]):
    """A tuple of rules that prints one to a line."""

    _note = ""

    def __repr__(self) -> str:
        return "\n".join(filter(None, [*map(str, self), self._note]))


@documented_export
def export_rules(
    decision_tree: Any,
    *,
    feature_names: Iterable[str] | None = None,
    class_names: Iterable[Any] | None = None,
    max_depth: int | None = None,
    decimals: int | None = 3,
    max_levels: int | None = 10,
) -> Rules:
    """Turn a tree into a rule for each leaf, with the conditions on each column merged.

    Any row matches exactly one rule of a CART tree. In ID3 and C4.5, a row that lacks a value that its path
    needs matches none. The text mentions missing values only for a column that had some in training.

    {parameters}
    class_names : sequence of str, optional
        Names to print in place of `classes_`, in its order; with several outputs, a sequence for each.
    max_depth : int, optional
        The most splits in a rule. Nodes at this depth are treated as leaves.

    Returns
    -------
    tuple of Rule
        The rules from left to right. Printing it gives one to a line. A rule has `node`, `conditions`,
        `prediction`, `support`, `confidence`, `weight`, `impurity` and `matches(X)`. A condition has
        `column`, `position`, `view`, `lower`, `upper`, `levels` and `missing`, never rounded or cut.

    Examples
    --------
    >>> from fastforest import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [3], [9]], ["low", "low", "low", "high"])
    >>> export_rules(tree, feature_names=["dose"])
    if dose <= 6 then low  [support 0.75, confidence 1]
    if dose > 6 then high  [support 0.25, confidence 1]
    """
    tree = ReadableTree(**locals())
    # Neighbouring leaves share most of their conditions.
    condition_of = cache(partial(_condition, tree))
    rules = Rules(
        _rule(tree, node, tuple(map(condition_of, extended(above, branch).values())))
        for node, depth, branch, above in tree.decoded.walk(max_depth)
        if depth == max_depth or not tree.decoded.children(node)
    )
    rules._note = tree.missing_note
    return rules


def _condition(tree: ReadableTree, branch: Branch) -> Condition:
    column, view = tree.decoded.schema.column(branch.feature), tree.decoded.schema.view(branch.feature)
    lower = upper = None
    if branch.codes is None and passing_codes(branch, column) is None and not passes_no_number(branch):
        lower = None if branch.lower is None else column.value_at(branch.lower)
        upper = None if branch.upper is None or branch.upper == math.inf else column.value_at(branch.upper)
    name, text = tree.feature_names[branch.feature], tree.condition(branch, {})
    position, kind = (view.column, view.kind) if view else (branch.feature, None)
    return Condition(name, position, kind, lower, upper, branch.missing, text, branch, column)


def _rule(tree: ReadableTree, node: int, conditions: tuple[Condition, ...]) -> Rule:
    weight, impurity = float(tree.decoded.weights[node]), float(tree.decoded.impurities[node])
    support, confidence = weight / float(tree.decoded.weights[0]), None
    figures = f"support {tree.rounded([support])[0]}"
    if not weight:
        figures += ", no training rows"
    elif tree.classes:
        shares = [float(shares.max()) for shares in tree.shares(node)]
        confidence = one_or_tuple(shares)
        figures += f", confidence {one_or_list([share_text(share, tree.decimals) for share in shares])}"
    elif tree.impurity_name:
        figures += f", {tree.impurity_name} {tree.rounded([impurity])[0]}"
    text = f"{_premise(conditions)} {one_or_list(tree.texts(node))}  [{figures}]"
    labels = [
        label_list(own[[best]])[0] for own, best in zip(tree.classes, tree.best_codes(node), strict=False)
    ]
    prediction, schema = one_or_tuple(labels or tree.decoded.values[node].tolist()), tree.state.used_schema
    return Rule(node, conditions, prediction, support, confidence, weight, impurity, text, schema)


def _premise(conditions: tuple[Condition, ...]) -> str:
    texts = [condition.text for condition in conditions]
    if len(texts) > 1:
        texts = [f"({text})" if text.endswith(OR_MISSING) else text for text in texts]
    return f"if {' and '.join(texts)} then" if texts else "always"
