"""Fills for the boxes of a drawn tree."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastforest.export._decoded_tree import DecodedTree
from fastforest.export._node_predictions import NodePredictions

# Okabe and Ito's colours, which stay apart under colour blindness, with grey for their black. The first
# three also differ in lightness. Further classes reuse them; each box names its class.
PALETTE = ("#e69f00", "#0072b2", "#f0e442", "#cc79a7", "#009e73", "#d55e00", "#999999", "#56b4e9")
WHITE, BLACK = "#ffffff", "#000000"
# Below this relative luminance, white text reads better than black.
DARK = 0.24


def fills(
    decoded: DecodedTree, predictions: NodePredictions, nodes: list[int], fill_colors: Iterable[Any] | None
) -> list[str]:
    """Return each node's colour: by class and its lead, by value, or with several outputs by purity."""
    n_colours = len(predictions.classes[0]) if predictions.classes else 1
    palette = PALETTE if fill_colors is None else _read_colours(list(fill_colors), n_colours)
    if len(predictions.classes) == 1:
        return [_class_fill(decoded, node, palette) for node in nodes]
    is_single = decoded.tree.width == 1
    # Halved, so that the range of any finite values is finite.
    amounts = np.nan_to_num(decoded.values[nodes, 0] if is_single else -decoded.impurities[nodes]) / 2
    strengths = (amounts - amounts.min()) / (np.ptp(amounts) or 1)
    return [_tint(palette[0], strength) for strength in strengths.tolist()]


def font_colour(fill: str) -> str:
    """Return the colour of text that reads best on a fill."""
    linear = [((channel / 255 + 0.055) / 1.055) ** 2.4 for channel in bytes.fromhex(fill[1:])]
    return WHITE if np.dot(linear, (0.2126, 0.7152, 0.0722)) < DARK else BLACK


def _read_colours(colours: list[Any], n_wanted: int) -> list[str]:
    if len(colours) != n_wanted:
        raise ValueError(
            f"fill_colors has {len(colours)} colours, but this tree needs {n_wanted}: one for each class, or "
            "one in regression."
        )
    # Imported late, since Matplotlib is optional.
    from matplotlib.colors import to_hex

    return [to_hex(colour) for colour in colours]


def _class_fill(decoded: DecodedTree, node: int, palette: Sequence[str]) -> str:
    shares = decoded.values[node]
    second, first = np.sort(np.append(shares, 0))[-2:].tolist()
    lead = (first - second) / (1 - second) if decoded.weights[node] else 0
    return _tint(palette[int(shares.argmax()) % len(palette)], lead)


def _tint(colour: str, strength: float) -> str:
    return "#" + bytes(round(255 - (255 - channel) * strength) for channel in bytes.fromhex(colour[1:])).hex()
