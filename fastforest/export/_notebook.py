"""A tree as HTML, which a notebook shows below a fitted single tree. The browser lays it out."""

from html import escape

import numpy as np

from fastforest._learners.cart.estimators import BaseTree
from fastforest.export._boxes import CUT_OFF, Box, font_colour, tree_boxes, wrapped
from fastforest.export._readable_tree import ReadableTree

# About as many nodes, and branches of one node, as a notebook's cell has room for.
MAX_NODES, MAX_BRANCHES = 21, 10
LINE_LENGTH = 24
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


def tree_html(model: BaseTree) -> str:
    """Return the top of a fitted tree: as many whole levels as fit, and always the root's children."""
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
    return f"{STYLE}{section}<ul>{_item(tree, boxes, 0)}</ul><p>{note}</p></section>"


def _item(tree: ReadableTree, boxes: dict[int, Box], node: int) -> str:
    box = boxes[node]
    below = [_item(tree, boxes, child) for child in box.children if child in boxes]
    if len(below) < len(tree.decoded.children(node)):
        below.append(f"<li><span>{CUT_OFF}</span></li>")
    test, lines = ("<br>".join(map(escape, wrapped(own, LINE_LENGTH))) for own in (box.test, box.lines))
    label, children = f"<span>{test}</span>" * bool(test), f"<ul>{''.join(below)}</ul>" * bool(below)
    colours = f"background: {box.fill}; color: {font_colour(box.fill)}"
    return f'<li>{label}<div style="{colours}">{lines}</div>{children}</li>'
