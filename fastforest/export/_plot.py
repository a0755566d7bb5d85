"""A tree drawn with Matplotlib, which is imported only then."""

from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from fastforest.export._boxes import Contents, describe
from fastforest.export._options import check_options

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Annotation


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

    Parameters
    ----------
    decision_tree : fitted tree
        A lone tree, or one of an ensemble's `estimators_`.
    max_depth : int, optional
        The depth of the last nodes to show, where the root's is 0. Their children are drawn as "(...)".
    feature_names : sequence of str, optional
        Names to use in place of the training table's.
    class_names : sequence of str or bool, optional
        Names to use in place of `classes_`, in its order; with several outputs, a sequence for each.
        False leaves the class out.
    label : {"all", "root", "none"}, default="all"
        Which boxes name their figures.
    filled : bool, default=False
        Whether to colour each box: by its class, and more strongly the greater that class's lead; by its
        value in regression; by its purity if there are several outputs.
    impurity : bool, default=True
        Whether to show each node's impurity.
    node_ids : bool, default=False
        Whether to show each node's id.
    proportion : bool, default=False
        Whether to show rows as a percentage of the root's, and classes as shares.
    rounded : bool, default=False
        Whether boxes have round corners.
    precision : int or None, default=3
        The decimals of figures. A threshold keeps more where it needs them, and ends in "..." if any were
        cut. None writes every number exactly.
    max_levels : int or None, default=6
        The most levels that a branch spells out before it counts the rest. None spells out all.
    fill_colors : list of Matplotlib colours, optional
        With `filled`, a colour for each class (of the first output), or one for a regression tree.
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
    contents = Contents(max_depth, label, filled, impurity, node_ids, proportion, precision, max_levels)
    boxes, caption = describe(
        decision_tree, feature_names, class_names, contents, symbols=True, fill_colors=fill_colors
    )
    if find_spec("matplotlib") is None:
        raise ImportError('plot_tree needs Matplotlib. In a clone of fastforest, run: pip install ".[plot]"')
    from fastforest.export._canvas import draw_tree

    return draw_tree(boxes, caption, ax, fontsize, rounded)
