"""A tree's boxes on Matplotlib's Axes: their layout, in multiples of the font size, and their artists."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.text import Annotation
from matplotlib.textpath import text_to_path
from numpy.typing import NDArray

from fastforest._input.messages import warn
from fastforest.export._boxes import BLACK, WHITE, Box, font_colour, wrapped

LINE_HEIGHT = 1.25
# Between a box's text and its edge, between neighbours, and above and below a branch's label.
PADDING, GAP, STEM = 0.35, 0.5, 0.6
POINTS_PER_INCH = 72
# Font sizes: a new figure's, the most that text grows to, the least that can be read, Matplotlib's least.
USUAL, LARGEST, LEGIBLE, SMALLEST = 10, 14, 4, 1
# The longest side of a new figure, in inches.
LARGEST_FIGURE = 40
# Characters to a line. Short lines are tried if the text cannot have its usual size.
LONG_LINE, SHORT_LINE = 26, 18
LINE_COLOUR = "#666666"


class Layout(NamedTuple):
    """Boxes with their lines broken, and for each its middle, its top and the top of its branch.

    Distances run right and down from the upper left corner.
    """

    boxes: list[Box]
    caption: list[str]
    x: NDArray[np.float64]
    tops: NDArray[np.float64]
    forks: NDArray[np.float64]
    text_widths: NDArray[np.float64]
    width: float
    height: float

    def font_size(self, width: float, height: float) -> float:
        """Return the greatest font size that fits in a space."""
        return min(width / self.width, height / self.height)


def _lay_out(boxes: list[Box], caption: str, line_length: int, measure: Callable[[str], float]) -> Layout:
    """Arrange boxes in tiers, with lines of about `line_length` characters whose widths `measure` gives."""
    boxes = [
        box._replace(lines=wrapped(box.lines, line_length), test=wrapped(box.test, line_length))
        for box in boxes
    ]
    text_widths = np.array([max(map(measure, box.lines + box.test)) for box in boxes])
    widths = text_widths + 2 * PADDING + GAP
    x = _middles(boxes, widths)
    x -= (x - widths / 2).min()

    depths = np.array([box.depth for box in boxes])
    label_heights, box_heights = np.zeros((2, depths.max() + 1))
    np.maximum.at(
        label_heights, depths, [len(box.test) * LINE_HEIGHT + 2 * STEM * bool(box.test) for box in boxes]
    )
    np.maximum.at(box_heights, depths, [len(box.lines) * LINE_HEIGHT + 2 * PADDING + STEM for box in boxes])
    bottoms = GAP + np.cumsum(label_heights + box_heights)
    tops = bottoms - box_heights

    lines = wrapped([caption], line_length) if caption else []
    tree_width = float((x + widths / 2).max())
    width = max([tree_width, *map(measure, lines)])
    x += (width - tree_width) / 2
    height = float(bottoms[-1]) + len(lines) * LINE_HEIGHT
    return Layout(boxes, lines, x, tops[depths], (tops - label_heights)[depths], text_widths, width, height)


def _middles(boxes: list[Box], widths: NDArray[np.float64]) -> NDArray[np.float64]:
    """Push each subtree up against its left siblings, and centre each parent over its children."""
    children: list[list[int]] = [[] for _ in boxes]
    for place, box in enumerate(boxes[1:], 1):
        children[box.parent].append(place)
    x = np.zeros(len(boxes))
    # How far a subtree reaches to the left and right of its root, at each of its depths.
    reaches: dict[int, tuple[NDArray[np.float64], NDArray[np.float64]]] = {}
    for place in reversed(range(len(boxes))):
        left = right = np.empty(0)
        for child in children[place]:
            child_left, child_right = reaches.pop(child)
            if shared := min(len(right), len(child_left)):
                x[child] = (right[:shared] - child_left[:shared]).max()
            left = np.concatenate([left, child_left[shared:] + x[child]])
            right = np.concatenate([child_right + x[child], right[shared:]])
        middle = x[children[place][-1]] / 2 if children[place] else 0
        x[children[place]] -= middle
        reaches[place] = (
            np.append(-widths[place] / 2, left - middle),
            np.append(widths[place] / 2, right - middle),
        )
    for place, box in enumerate(boxes[1:], 1):
        x[place] += x[box.parent]
    return x


class FontFitter(Artist):
    """Sizes a tree's text just before each drawing, since a layout engine or the user may resize the Axes."""

    def __init__(self, ax: Axes, layout: Layout, texts: list[Annotation]) -> None:
        super().__init__()
        self._ax, self._layout, self._texts = ax, layout, texts
        self.set(zorder=0, in_layout=False)

    def draw(self, renderer: RendererBase) -> None:
        """Set the greatest size at which each text keeps to its place."""
        pixels = np.asarray(renderer.points_to_pixels(1.0))
        room = self._layout.font_size(*np.array(self._ax.bbox.size) / pixels)
        size = min(room, LARGEST)
        # Glyphs snap to pixels, so small text can come out wider than its outlines.
        widest = np.argsort(self._layout.text_widths)[-8:].tolist()
        allowed = (self._layout.text_widths + PADDING / 2) * self._ax.bbox.width / self._layout.width
        while size > SMALLEST and any(self._width(renderer, at, size) > allowed[at] for at in widest):
            size *= 0.95
        for text in self._texts:
            text.set_fontsize(max(size, SMALLEST))

    def _width(self, renderer: RendererBase, place: int, size: float) -> float:
        box, font = self._layout.boxes[place], self._texts[place].get_fontproperties().copy()
        font.set_size(size)
        return max(
            renderer.get_text_width_height_descent(line, font, False)[0] for line in box.lines + box.test
        )


def draw_tree(
    boxes: list[Box], caption: str, ax: Axes | None, fontsize: float | None, rounded: bool
) -> list[Annotation]:
    """Draw the boxes, and return their annotations followed by those of the branches."""
    font = FontProperties(size=1)
    measure = cache(lambda line: text_to_path.get_text_width_height_descent(line, font, False)[0])
    layout = _lay_out(boxes, caption, LONG_LINE, measure)
    if ax is None:
        ax = _default_axes(layout, fontsize or USUAL)
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, but is a {type(ax).__name__}.")
    ax.clear()
    ax.set_axis_off()
    space = np.array(ax.bbox.size) * POINTS_PER_INCH / ax.figure.dpi
    if layout.font_size(*space) < 0.99 * (fontsize or USUAL):
        narrower = _lay_out(boxes, caption, SHORT_LINE, measure)
        layout = max(layout, narrower, key=lambda option: option.font_size(*space))
    size = fontsize or max(min(layout.font_size(*space), LARGEST), SMALLEST)
    if fontsize is None and size < LEGIBLE:
        width, height = np.ceil(np.array([layout.width, layout.height]) * 2 * LEGIBLE / POINTS_PER_INCH)
        warn(
            f"The tree's {len(boxes)} boxes are too small to read here. Pass a lower max_depth, or an ax of "
            f"about {width:.0f} by {height:.0f} inches, or use export_text."
        )
    _add_lines(ax, layout, size)
    texts = _add_texts(ax, layout, size, rounded)
    if fontsize is None:
        ax.add_artist(FontFitter(ax, layout, texts))
    return texts[: 2 * len(boxes) - 1]


def _default_axes(layout: Layout, fontsize: float) -> Axes:
    from matplotlib import pyplot

    if pyplot.get_fignums():
        return pyplot.gca()
    # The margins leave room for a title.
    inches = np.array([layout.width, layout.height]) * fontsize / POINTS_PER_INCH
    width, height = np.clip(inches, 1, LARGEST_FIGURE) + np.array([0.2, 0.5])
    figure = pyplot.figure(figsize=(width, height))
    figure.subplots_adjust(0.1 / width, 0.1 / height, 1 - 0.1 / width, 1 - 0.4 / height)
    return figure.add_subplot()


def _add_lines(ax: Axes, layout: Layout, size: float) -> None:
    """Join each box to its parent with right angles, which cannot cross another box."""
    x, forks = layout.x / layout.width, 1 - layout.forks / layout.height
    # Lines end under the top of a box's text, which is inside the box at any font size.
    tops = 1 - (layout.tops + PADDING) / layout.height
    paths = [
        [(x[box.parent], tops[box.parent]), (x[box.parent], forks[at]), (x[at], forks[at]), (x[at], tops[at])]
        for at, box in enumerate(layout.boxes[1:], 1)
    ]
    lines = LineCollection(paths, colors=LINE_COLOUR, linewidths=size / 12, transform=ax.transAxes, zorder=1)
    ax.add_collection(lines, autolim=False)


def _add_texts(ax: Axes, layout: Layout, size: float, rounded: bool) -> list[Annotation]:
    def add(lines: list[str], x: float, y: float, **style: Any) -> Annotation:
        text = ax.annotate(
            "\n".join(lines),
            (x / layout.width, 1 - y / layout.height),
            xycoords="axes fraction",
            ha="center",
            fontsize=size,
            # Names are text, whatever dollar signs and backslashes they contain.
            parse_math=False,
            usetex=False,
            **style,
        )
        text.set_in_layout(False)
        return text

    shape = {
        "boxstyle": f"{'round' if rounded else 'square'},pad={PADDING}",
        "ec": LINE_COLOUR,
        "lw": size / 12,
    }
    plain = {"boxstyle": "square,pad=0.1", "fc": WHITE, "ec": "none"}
    placed = list(zip(layout.boxes, layout.x, layout.tops, layout.forks, strict=True))
    texts = [
        add(
            box.lines, x, top + PADDING, va="top", color=font_colour(box.fill), bbox={**shape, "fc": box.fill}
        )
        for box, x, top, _ in placed
    ]
    texts += [
        add(box.test, x, (top + fork) / 2, va="center", color=BLACK, bbox=plain)
        for box, x, top, fork in placed[1:]
    ]
    if layout.caption:
        texts.append(add(layout.caption, layout.width / 2, layout.height, va="bottom", style="italic"))
    return texts
