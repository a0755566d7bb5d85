"""Places for a tree's boxes, such that none overlap. Lengths are in multiples of the font size."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest.export._boxes import Box, wrapped

LINE_HEIGHT = 1.25
# Between a box's text and its edge, between neighbours, and above and below a branch's label.
PADDING, GAP, STEM = 0.35, 0.5, 0.6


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


def lay_out(boxes: list[Box], caption: str, line_length: int, measure: Callable[[str], float]) -> Layout:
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
    """Push each subtree up against its elder siblings, and centre each parent over its children."""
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
