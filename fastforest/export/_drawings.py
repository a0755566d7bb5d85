"""A tree drawn in Graphviz's DOT language, or with Matplotlib, which is imported only then."""

import os
from collections.abc import Iterable
from importlib.util import find_spec
from typing import IO, TYPE_CHECKING, Any

from fastforest._input.messages import printable
from fastforest._storage.streams import in_place
from fastforest.export._boxes import font_colour, tree_boxes, wrapped
from fastforest.export._readable_tree import ReadableTree, documented_export

# Characters to a line in a box, on a branch and in the caption.
BOX_WIDTH, TEST_WIDTH, CAPTION_WIDTH = 28, 22, 30
# A label of more lines than this is written as a sum of strings.
MANY_LINES = 40
if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Annotation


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
