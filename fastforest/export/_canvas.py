"""A tree's boxes on Matplotlib's Axes: their layout, in multiples of the font size, and their artists."""

from collections.abc import Callable
from functools import cache
from heapq import nlargest
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.text import Annotation
from matplotlib.textpath import text_to_path

from fastforest._input.messages import warn
from fastforest._model.links import Floats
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
GREY = "#666666"


class Layout:
    """Boxes in tiers, with lines of about `line_length` characters whose widths `measure` gives.

    By node, `x` has each box's middle and `widths` its text's width. By depth, `forks` has the top of the
    branches and `tops` that of the boxes. Distances run right and down from the upper left corner.
    """

    def __init__(
        self, boxes: dict[int, Box], caption: str, line_length: int, measure: Callable[[str], float]
    ) -> None:
        self.caption = wrapped([caption], line_length) if caption else []
        self.boxes = boxes = {
            node: box._replace(lines=wrapped(box.lines, line_length), test=wrapped(box.test, line_length))
            for node, box in boxes.items()
        }
        self.widths = {node: max(map(measure, box.lines + box.test)) for node, box in boxes.items()}
        self.x, left, right = _middles(boxes, self.widths)
        self.width = max([right - left, *map(measure, self.caption)])
        self.x[0] = (self.width - left - right) / 2
        heights = np.zeros((max(box.depth for box in boxes.values()) + 1, 2))
        for node, box in boxes.items():
            self.x[node] += self.x.get(box.parent, 0)
            label = len(box.test) * LINE_HEIGHT + 2 * STEM if box.test else 0
            own = label, len(box.lines) * LINE_HEIGHT + 2 * PADDING + STEM
            heights[box.depth] = np.maximum(heights[box.depth], own)
        edges = np.append(GAP, heights).cumsum()
        self.forks, self.tops = edges[:-1:2], edges[1::2]
        self.height = float(edges[-1]) + len(self.caption) * LINE_HEIGHT

    def font_size(self, ax: Axes) -> float:
        """Return the greatest font size at which the tree fits the Axes."""
        pixels = min(ax.bbox.width / self.width, ax.bbox.height / self.height)
        return float(pixels * POINTS_PER_INCH / ax.figure.dpi)

    def point(self, x: float, y: float) -> tuple[float, float]:
        """Return a place as fractions of the Axes."""
        return x / self.width, 1 - y / self.height


def _middles(boxes: dict[int, Box], widths: dict[int, float]) -> tuple[dict[int, float], float, float]:
    """Push each subtree up against its left siblings, and centre each parent over its children.

    Return how far each box is to the right of its parent, and the tree's left and right ends from its root.
    """
    x = dict.fromkeys(boxes, 0.0)
    # How far a subtree reaches to the left and right of its root, at each of its depths.
    reaches: dict[int, tuple[Floats, Floats]] = {}
    for node, box in reversed(boxes.items()):
        left = right = np.empty(0)
        for child in box.children:
            child_left, child_right = reaches.pop(child)
            if shared := min(len(right), len(child_left)):
                x[child] = (right[:shared] - child_left[:shared]).max()
            left = np.concatenate([left, child_left[shared:] + x[child]])
            right = np.concatenate([child_right + x[child], right[shared:]])
        middle, half = x[box.children[-1]] / 2 if box.children else 0, (widths[node] + GAP) / 2 + PADDING
        x |= {child: x[child] - middle for child in box.children}
        reaches[node] = np.append(-half, left - middle), np.append(half, right - middle)
    return x, reaches[0][0].min(), reaches[0][1].max()


class FontFitter(Artist):
    """Sizes a tree's text just before each drawing, since a layout engine or the user may resize the Axes."""

    def __init__(self, ax: Axes, layout: Layout, texts: list[Annotation]) -> None:
        super().__init__()
        self._ax, self._layout, self._texts = ax, layout, texts
        self.set(zorder=0, in_layout=False)

    def draw(self, renderer: RendererBase) -> None:
        """Set the greatest size at which each text keeps to its place."""
        layout, size = self._layout, min(self._layout.font_size(self._ax), LARGEST)
        # Glyphs snap to pixels, so small text can come out wider than its outlines.
        for node in nlargest(8, layout.widths, key=layout.widths.__getitem__):
            room = (layout.widths[node] + PADDING / 2) * self._ax.bbox.width / layout.width
            for line in layout.boxes[node].lines + layout.boxes[node].test:
                while size > SMALLEST and _width(renderer, line, size) > room:
                    size *= 0.95
        for text in self._texts:
            text.set_fontsize(max(size, SMALLEST))


def _width(renderer: Any, line: str, size: float) -> float:
    return float(renderer.get_text_width_height_descent(line, FontProperties(size=size), False)[0])


def draw_tree(
    boxes: dict[int, Box], caption: str, ax: Axes | None, fontsize: float | None, rounded: bool
) -> list[Annotation]:
    """Draw the boxes, and return their annotations followed by those of the branches."""
    measure = cache(lambda line: _width(text_to_path, line, 1))
    layout = Layout(boxes, caption, LONG_LINE, measure)
    if ax is None:
        ax = _default_axes(layout, fontsize or USUAL)
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, but is a {type(ax).__name__}.")
    ax.clear()
    ax.set_axis_off()
    if layout.font_size(ax) < 0.99 * (fontsize or USUAL):
        layout = max(layout, Layout(boxes, caption, SHORT_LINE, measure), key=lambda one: one.font_size(ax))
    size = fontsize or max(min(layout.font_size(ax), LARGEST), SMALLEST)
    if fontsize is None and size < LEGIBLE:
        width, height = np.ceil(np.array([layout.width, layout.height]) * 2 * LEGIBLE / POINTS_PER_INCH)
        warn(
            f"The tree's {len(boxes)} boxes are too small to read here. Pass a lower max_depth, or an ax of "
            f"about {width:.0f} by {height:.0f} inches, or use export_text."
        )
    texts = _add_artists(ax, layout, size, rounded)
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


def _add_artists(ax: Axes, layout: Layout, size: float, rounded: bool) -> list[Annotation]:
    """Draw the tree, and return the texts of the boxes, of the branches and of the caption."""

    def add(lines: list[str], x: float, y: float, **style: Any) -> Annotation:
        # Names are text, whatever dollar signs and backslashes they contain.
        style |= {"parse_math": False, "usetex": False, "ha": "center", "fontsize": size, "in_layout": False}
        return ax.annotate("\n".join(lines), layout.point(x, y), xycoords="axes fraction", **style)

    frame = {"boxstyle": f"{'round' if rounded else 'square'},pad={PADDING}", "ec": GREY, "lw": size / 12}
    plain = {"boxstyle": "square,pad=0.1", "fc": WHITE, "ec": "none"}
    texts, labels, paths = [], [], []
    for node, box in layout.boxes.items():
        x, fork, top = layout.x[node], layout.forks[box.depth], layout.tops[box.depth]
        colours = {"color": font_colour(box.fill), "bbox": frame | {"fc": box.fill}}
        texts.append(add(box.lines, x, top + PADDING, va="top", **colours))
        if node:
            labels.append(add(box.test, x, (top + fork) / 2, va="center", color=BLACK, bbox=plain))
            # Right angles cannot cross another box. The ends are inside the boxes at any font size.
            start, above = layout.x[box.parent], layout.tops[box.depth - 1]
            corners = (start, above + PADDING), (start, fork), (x, fork), (x, top + PADDING)
            paths.append([layout.point(*corner) for corner in corners])
    lines = LineCollection(paths, colors=GREY, linewidths=size / 12, transform=ax.transAxes, zorder=1)
    ax.add_collection(lines, autolim=False)
    if layout.caption:
        labels.append(add(layout.caption, layout.width / 2, layout.height, va="bottom", style="italic"))
    return texts + labels
