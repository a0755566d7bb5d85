"""A tree drawn with Matplotlib, which is imported only then."""

from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from fastforest.export._boxes import DrawOptions, tree_boxes
from fastforest.export._options import check_options, documented_export

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Annotation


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

    A box names the column that its node tests, and each branch shows the values that take it, missing
    ones included.

    {parameters}
    ax : matplotlib Axes, optional
        Where to draw, after clearing it. The default is the current Axes or, if no figure is open, a new
        figure of the size that the tree needs.
    fontsize : float, optional
        The size of the text, in points. By default it follows the size of the Axes, so that no boxes overlap.

    Returns
    -------
    list of matplotlib Annotation
        The boxes, each parent before its children, and then the branches' labels.

    Warns
    -----
    UserWarning
        If the text must be too small to read. The warning gives the size that the tree needs.
    """
    check_options(rounded=rounded, fontsize=fontsize)
    options = DrawOptions(max_depth, label, filled, impurity, node_ids, proportion, precision, max_levels)
    boxes, caption = tree_boxes(
        decision_tree, feature_names, class_names, options, symbols=True, fill_colors=fill_colors
    )
    if find_spec("matplotlib") is None:
        raise ImportError('plot_tree needs Matplotlib. In a clone of fastforest, run: pip install ".[plot]"')
    from fastforest.export._canvas import draw_tree

    return draw_tree(boxes, caption, ax, fontsize, rounded)
