"""A tree drawn in Graphviz's DOT language, with Matplotlib, which is imported only then, or as HTML."""

import os
from collections.abc import Iterable
from html import escape
from importlib.util import find_spec
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from fastforest._input.messages import printable
from fastforest._learners.cart.estimators import BaseTree
from fastforest._storage.streams import in_place
from fastforest.export._boxes import CUT_OFF, Box, font_colour, tree_boxes, wrapped
from fastforest.export._readable_tree import ReadableTree, documented_export

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Annotation

# Characters to a line in a box, on a branch and in the caption, and anywhere in a notebook.
BOX_WIDTH, TEST_WIDTH, CAPTION_WIDTH, HTML_WIDTH = 28, 22, 30, 24
# A label of more lines than this is written as a sum of strings.
MANY_LINES = 40
# About as many nodes, and branches of one node, as a notebook's cell has room for.
MAX_NODES, MAX_BRANCHES = 21, 10
# Where a viewer drops the style, the tree still reads as a nested list. `important` overrides Jupyter's own.
STYLE = """<style>
.fastforest {overflow-x: auto; padding: 8px; background: #fff; color: #000; font: 12px/1.3 sans-serif}
.fastforest ul {display: flex; width: max-content; margin: 0 !important; padding: 0 !important}
.fastforest li {display: flex; flex-direction: column; align-items: center; position: relative; margin: 0}
.fastforest div {margin: 0 3px; padding: 3px 5px; border: 1px solid #666; border-radius: 4px}
.fastforest li {text-align: center; white-space: nowrap}
.fastforest li ul {position: relative; margin-top: 8px !important}
.fastforest span {padding: 0 4px}
.fastforest span::before, .fastforest span:not(:last-child)::after, .fastforest li ul::before {
  content: ""; display: block; width: 1px; height: 8px; margin: auto; background: #666}
.fastforest li ul::before {position: absolute; inset: -8px 0 auto}
.fastforest li li::before {content: ""; position: absolute; inset: 0 0 auto; border-top: 1px solid #666}
.fastforest li li:first-child::before {left: 50%}
.fastforest li li:last-child::before {right: 50%}
</style>"""


@documented_export
def export_graphviz(
    decision_tree: Any,
    out_file: str | os.PathLike[str] | IO[str] | None = None,
    *,
    max_depth: int | None = None,
    feature_names: Iterable[str] | None = None,
    class_names: Iterable[Any] | bool | None = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int | None = 3,
    fontname: str = "helvetica",
    max_levels: int | None = 6,
    fill_colors: Iterable[Any] | None = None,
) -> str | None:
    """Write a tree in Graphviz's DOT language, which ``dot -Tsvg tree.dot -o tree.svg`` draws.

    A box names the column that its node tests, and each branch shows the values that take it.

    {parameters}
    out_file : str, path or open text file, optional
        Where to write. A path is written as UTF-8.
    leaves_parallel : bool, default=False
        Whether to line up all leaves at the far end.
    rotate : bool, default=False
        Whether the tree grows from left to right.
    special_characters : bool, default=False
        Whether to write ≤, ≥ and ≠ for <=, >= and !=.
    fontname : str, default="helvetica"
        The font of all text.

    Returns
    -------
    str or None
        The DOT source, unless it went to `out_file`.
    """
    tree = ReadableTree(**locals())
    if not (out_file is None or isinstance(out_file, str | os.PathLike) or hasattr(out_file, "write")):
        raise TypeError(f"out_file is {out_file!r}, but must be a path, an open text file or None.")
    boxes, font = tree_boxes(tree), f"fontname={_quoted([printable(fontname)])}"
    style = ",".join(["filled"] * filled + ["rounded"] * rounded) or "solid"
    lines = [
        "digraph Tree {",
        f"graph [rankdir={'LR' if rotate else 'TB'}, ordering=out, {font}];",
        f'node [shape=box, style="{style}", {font}];',
        f"edge [{font}];",
    ]
    if tree.missing_note:
        lines.append(f"label={_quoted(wrapped([tree.missing_note], CAPTION_WIDTH))};")
    for node, box in boxes.items():
        colours = f', fillcolor="{box.fill}", fontcolor="{font_colour(box.fill)}"' if filled else ""
        lines.append(f"{node} [label={_quoted(wrapped(box.lines, BOX_WIDTH))}{colours}];")
        if box.test:
            # The spaces keep a label off the lines beside it.
            test = _quoted([f" {line} " for line in wrapped(box.test, TEST_WIDTH)])
            lines.append(f"{box.parent} -> {node} [label={test}];")
    if leaves_parallel:
        lines.append(f"{{rank=same; {'; '.join(str(node) for node in boxes if not boxes[node].children)}}}")
    source = "\n".join([*lines, "}", ""])
    if out_file is None:
        return source
    if isinstance(out_file, str | os.PathLike):
        with in_place(out_file) as file:
            file.write(source.encode())
    else:
        out_file.write(source)
    return None


def _quoted(lines: list[str]) -> str:
    # Graphviz reads HTML entities even in a plain string, and older versions limit each string's length.
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    joint = '\\n" + "' if len(lines) > MANY_LINES else "\\n"
    return f'"{joint.join(escaped)}"'


@documented_export
def plot_tree(
    decision_tree: Any,
    *,
    max_depth: int | None = None,
    feature_names: Iterable[str] | None = None,
    class_names: Iterable[Any] | bool | None = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int | None = 3,
    ax: "Axes | None" = None,
    fontsize: float | None = None,
    max_levels: int | None = 6,
    fill_colors: Iterable[Any] | None = None,
) -> "list[Annotation]":
    """Draw a tree with Matplotlib.

    A box names the column that its node tests, and each branch shows the values that take it.

    {parameters}
    ax : matplotlib Axes, optional
        Where to draw, after clearing it. The default is the current Axes or, if no figure is open, a new
        figure of the size that the tree needs, up to 40 inches a side.
    fontsize : float, optional
        The size of the text, in points. By default it follows the size of the Axes, so that no boxes overlap.

    Returns
    -------
    list of matplotlib Annotation
        The boxes, each parent before its children, and then the branches' labels.

    Warns
    -----
    UserWarning
        If `fontsize` is None and the text must be under 4 points. It gives the size that the tree needs.
    """
    tree = ReadableTree(**locals())
    if find_spec("matplotlib") is None:
        raise ImportError('plot_tree needs Matplotlib. In a clone of fastforest, run: pip install ".[plot]"')
    from fastforest.export._canvas import draw_tree

    return draw_tree(tree_boxes(tree), tree.missing_note, ax, fontsize, rounded)


def tree_html(model: BaseTree) -> str:
    """Return what a notebook shows of a tree: as many whole levels as fit, and always the root's children."""
    sizes = np.bincount(model._fitted.trees[0].depths()).cumsum()
    depth = max(int((sizes <= MAX_NODES).sum()) - 1, 1)
    tree = ReadableTree(
        model, max_depth=depth, label="all", filled=True, impurity=True, precision=3, max_levels=6
    )
    boxes = {node: box for node, box in tree_boxes(tree, MAX_BRANCHES).items() if box.depth <= depth}
    note = tree.missing_note
    if len(boxes) < sizes[-1]:
        note += (
            f" These are {len(boxes)} of its {sizes[-1]:,} nodes. fastforest.export.export_text shows more."
        )
    # The other classes keep MathJax, in its versions 2 and 3, from reading names with $ as formulas.
    section = '<section class="fastforest tex2jax_ignore mathjax_ignore">'
    return f"{STYLE}{section}<ul>{_html_item(tree, boxes, 0)}</ul><p>{note}</p></section>"


def _html_item(tree: ReadableTree, boxes: dict[int, Box], node: int) -> str:
    box = boxes[node]
    below = [_html_item(tree, boxes, child) for child in box.children if child in boxes]
    if len(below) < len(tree.decoded.children(node)):
        below.append(f"<li><span>{CUT_OFF}</span></li>")
    test, lines = ("<br>".join(map(escape, wrapped(own, HTML_WIDTH))) for own in (box.test, box.lines))
    label, children = f"<span>{test}</span>" * bool(test), f"<ul>{''.join(below)}</ul>" * bool(below)
    colours = f"background: {box.fill}; color: {font_colour(box.fill)}"
    return f'<li>{label}<div style="{colours}">{lines}</div>{children}</li>'
