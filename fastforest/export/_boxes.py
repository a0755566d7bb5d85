"""What a drawn tree shows at each node, and in which colour, whichever program draws it."""

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastforest.export._conditions import OR_MISSING, number_text, one_or_list, weights_text
from fastforest.export._readable_tree import ReadableTree

CUT_OFF = "(...)"
SYMBOLS = {"<=": "≤", ">=": "≥", "!=": "≠"}
# Stands in for a space at which a line must not break. Users' text has no control characters left.
NO_BREAK = "\0"
# Okabe and Ito's colours, which stay distinct under colour blindness, with grey for their black. The first
# three also differ in lightness. Further classes reuse them; each box names its class.
PALETTE = ("#e69f00", "#0072b2", "#f0e442", "#cc79a7", "#009e73", "#d55e00", "#999999", "#56b4e9")
WHITE, BLACK = "#ffffff", "#000000"
# Below this relative luminance, white text reads better than black.
DARK = 0.24


class Box(NamedTuple):
    """One drawn node. `test` labels the branch from its parent, and `children` are those that are drawn."""

    parent: int
    children: Sequence[int]
    depth: int
    test: list[str]
    lines: list[str]
    fill: str


def tree_boxes(tree: ReadableTree, max_children: int | None = None) -> dict[int, Box]:
    """Return a tree's boxes by node, in reading order. Those just past `max_depth` say only `CUT_OFF`."""
    decoded, options = tree.decoded, tree.options
    last = None if options["max_depth"] is None else options["max_depth"] + 1
    visits = list(decoded.walk(last, max_children))
    fills = _fills(tree, [node for node, depth, *_ in visits if depth != last]) if options["filled"] else {}
    boxes = {}
    for node, depth, branch, above in visits:
        test = [] if branch is None else _test_lines(tree.test(branch, above), options)
        children = () if depth == last else decoded.children(node)[:max_children]
        lines = [CUT_OFF] if depth == last else _lines(tree, node)
        boxes[node] = Box(int(decoded.parents[node]), children, depth, test, lines, fills.get(node, WHITE))
    return boxes


def wrapped(lines: list[str], width: int) -> list[str]:
    """Break lines to about `width` characters: after a comma or an equals sign, or else between words."""
    result = []
    for line in lines:
        if len(line) <= width:
            result.append(line)
            continue
        items = (
            line.replace(" ", NO_BREAK)
            .replace(f",{NO_BREAK}", ", ")
            .replace(f"{NO_BREAK}={NO_BREAK}", f"{NO_BREAK}= ")
        )
        for part in textwrap.wrap(items, width, break_long_words=False, break_on_hyphens=False):
            result += textwrap.wrap(part.replace(NO_BREAK, " "), max(2 * width, 40), break_on_hyphens=False)
    return result


def _lines(tree: ReadableTree, node: int) -> list[str]:
    decoded, options = tree.decoded, tree.options
    lines = [f"node #{node}"] if options.get("node_ids") else []
    if decoded.children(node):
        lines.append(f"{tree.name(int(decoded.features[node]))}?")
    figures = {}
    if options["impurity"] and tree.impurity_name:
        figures[tree.impurity_name] = number_text(decoded.impurities[node], tree.decimals)
    rows, weight = decoded.rows[node], decoded.weights[node]
    figures |= {"samples": str(rows), "value": one_or_list(tree.texts(node))}
    if options.get("proportion"):
        figures["samples"], weight = f"{number_text(100 * rows / decoded.rows[0], 1)}%", bool(weight)
    if tree.classes:
        named = options.get("class_names") is not False
        outputs = zip(tree.names, tree.shares(node), strict=True)
        lists = [weights_text(names, own * weight, tree.decimals, named=named) for names, own in outputs]
        figures |= {"value": one_or_list(lists)} | ({"class": figures["value"]} if named else {})
    is_labelled = options["label"] == "all" or (options["label"] == "root" and not node)
    return lines + [f"{name} = {text}" if is_labelled else text for name, text in figures.items()]


def _test_lines(test: str, options: dict[str, Any]) -> list[str]:
    if options.get("special_characters", True):
        sign, _, rest = test.partition(" ")
        test = f"{SYMBOLS.get(sign, sign)} {rest}"
    return [test.removesuffix(OR_MISSING), OR_MISSING.strip()] if test.endswith(OR_MISSING) else [test]


def _fills(tree: ReadableTree, nodes: list[int]) -> dict[int, str]:
    """Return each node's colour: by class and its lead, by value, or with several outputs by purity."""
    decoded, palette = tree.decoded, _palette(tree)
    values, hues = decoded.values[nodes], [0] * len(nodes)
    if len(tree.classes) == 1:
        second, first = np.sort(np.column_stack([values, hues]))[:, -2:].T
        strengths = (first - second) / (1 - second) * (decoded.weights[nodes] > 0)
        hues = (values.argmax(axis=1) % len(palette)).tolist()
    else:
        # Halved, so that the range of any finite values is finite.
        amounts = np.nan_to_num(values[:, 0] if decoded.tree.width == 1 else -decoded.impurities[nodes]) / 2
        strengths = (amounts - amounts.min()) / (np.ptp(amounts) or 1)
    return dict(zip(nodes, map(_tint, (palette[hue] for hue in hues), strengths.tolist()), strict=True))


def font_colour(fill: str) -> str:
    """Return the colour of text that reads best on a fill."""
    linear = [((channel / 255 + 0.055) / 1.055) ** 2.4 for channel in bytes.fromhex(fill[1:])]
    return WHITE if np.dot(linear, (0.2126, 0.7152, 0.0722)) < DARK else BLACK


def _palette(tree: ReadableTree) -> Sequence[str]:
    if (given := tree.options.get("fill_colors")) is None:
        return PALETTE
    # Imported late, since Matplotlib is optional.
    from matplotlib.colors import to_hex

    colours, n_wanted = list(map(to_hex, given)), len(tree.classes[0]) if tree.classes else 1
    if len(colours) != n_wanted:
        raise ValueError(
            f"fill_colors has {len(colours)} colours, but this tree needs {n_wanted}: one for each class, or "
            "one in regression."
        )
    return colours


def _tint(colour: str, strength: float) -> str:
    return "#" + bytes(round(255 - (255 - channel) * strength) for channel in bytes.fromhex(colour[1:])).hex()
