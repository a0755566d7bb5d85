"""The Matplotlib artists of a drawn tree."""

from collections.abc import Callable
from functools import cache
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
from fastforest.export._boxes import BLACK, WHITE, Box, font_colour
from fastforest.export._layout import PADDING, Layout, lay_out

POINTS_PER_INCH = 72
# Font sizes: a new figure's, the most that text grows to, the least that can be read, Matplotlib's least.
USUAL, LARGEST, LEGIBLE, SMALLEST = 10, 14, 4, 1
# The longest side of a new figure, in inches.
LARGEST_FIGURE = 40
# Characters to a line. Shorter lines are tried until the text can have its usual size.
LINE_LENGTHS = (26, 18)
LINE_COLOUR = "#666666"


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
        while size > SMALLEST and any(
            self._width(renderer, place, size) > self._allowed(place) for place in widest
        ):
            size *= 0.95
        for text in self._texts:
            text.set_fontsize(max(size, SMALLEST))

    def _width(self, renderer: RendererBase, place: int, size: float) -> float:
        box, font = self._layout.boxes[place], self._texts[place].get_fontproperties().copy()
        font.set_size(size)
        return max(
            renderer.get_text_width_height_descent(line, font, False)[0] for line in box.lines + box.test
        )

    def _allowed(self, place: int) -> float:
        return (self._layout.text_widths[place] + PADDING / 2) * self._ax.bbox.width / self._layout.width


def draw_tree(
    boxes: list[Box], caption: str, ax: Axes | None, fontsize: float | None, rounded: bool
) -> list[Annotation]:
    """Draw the boxes, and return their annotations followed by those of the branches."""
    measure = _measurer()
    layout = lay_out(boxes, caption, LINE_LENGTHS[0], measure)
    if ax is None:
        ax = _default_axes(layout, fontsize or USUAL)
    elif not isinstance(ax, Axes):
        raise TypeError(f"ax must be one Matplotlib Axes, but is a {type(ax).__name__}.")
    ax.clear()
    ax.set_axis_off()
    space = np.array(ax.bbox.size) * POINTS_PER_INCH / ax.figure.dpi
    for line_length in LINE_LENGTHS[1:]:
        if layout.font_size(*space) >= 0.99 * (fontsize or USUAL):
            break
        narrower = lay_out(boxes, caption, line_length, measure)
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


def _measurer() -> Callable[[str], float]:
    font = FontProperties(size=1)
    return cache(lambda line: text_to_path.get_text_width_height_descent(line, font, False)[0])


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
            # Names are text, whatever dollar signs and backslashes they hold.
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
