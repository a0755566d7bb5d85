"""A tree as indented text."""

from collections.abc import Iterable
from typing import Any

from fastforest.export._conditions import bracketed, one_or_list
from fastforest.export._decoded_tree import DecodedTree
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
