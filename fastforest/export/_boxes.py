"""What a drawn tree shows at each node, and in which colour, whichever program draws it."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from fastforest.export._conditions import OR_MISSING, number_text
from fastforest.export._decoded_tree import DecodedTree
from fastforest.export._readable_tree import ReadableTree, bracketed, check_options, one_or_list

CUT_OFF = "(...)"
SYMBOLS = {"<=": "≤", ">=": "≥", "!=": "≠"}
# With more classes than this, a box names its heaviest few in place of a list of all.
MANY_CLASSES, HEAVIEST = 10, 3
# Stands in for a space at which a line must not break. Users' text has no control characters left.
NO_BREAK = "\0"
# Okabe and Ito's colours, which stay distinct under colour blindness, with grey for their black. The first
# three also differ in lightness. Further classes reuse them; each box names its class.
PALETTE = ("#e69f00", "#0072b2", "#f0e442", "#cc79a7", "#009e73", "#d55e00", "#999999", "#56b4e9")
WHITE, BLACK = "#ffffff", "#000000"
# Below this relative luminance, white text reads better than black.
DARK = 0.24


@dataclass(frozen=True)
class DrawOptions:
    """The options that `export_graphviz` and `plot_tree` share."""

    max_depth: int | None
    label: str
    filled: bool
    impurity: bool
    node_ids: bool
    proportion: bool
    precision: int | None
    max_levels: int | None


class Box(NamedTuple):
    """One drawn node. `parent` is a place in the list of boxes, and `test` labels the branch from it."""

    node: int
    parent: int
    depth: int
    test: list[str]
    lines: list[str]
    fill: str
    is_end: bool


def tree_boxes(
    model: Any,
    feature_names: Iterable[str] | None,
    class_names: Any,
    options: DrawOptions,
    symbols: bool,
    fill_colors: Iterable[Any] | None,
) -> tuple[list[Box], str]:
    """Return a tree's boxes in reading order, and its caption. `symbols` writes ≤ for <=, and so on."""
    check_options(**asdict(options))
    tree = ReadableTree(model, feature_names, class_names, options.precision, options.max_levels)
    decoded, formatter = tree.decoded, tree.formatter
    last = None if options.max_depth is None else options.max_depth + 1
    visits = list(decoded.walk(last))
    shown = [node for node, depth, _ in visits if depth != last]
    colours: dict[int, str] = {}
    if options.filled:
        colours = dict(zip(shown, _fills(tree, shown, fill_colors), strict=True))
    places = {node: place for place, (node, _, _) in enumerate(visits)}
    impurity = tree.impurity_name if options.impurity else None
    boxes = []
    for node, depth, branch in visits:
        lines = [CUT_OFF]
        if depth != last:
            lines = [f"node #{node}"] if options.node_ids else []
            if decoded.children(node):
                lines.append(f"{formatter.name(int(decoded.features[node]))}?")
            statistics = [(impurity, *tree.rounded([decoded.impurities[node]]))] if impurity else []
            statistics += _statistics(tree, node, options.proportion)
            if tree.classes and class_names is not False:
                statistics.append(("class", one_or_list(tree.texts(node))))
            is_labelled = options.label == "all" or (options.label == "root" and not node)
            lines += [f"{name} = {text}" if is_labelled else text for name, text in statistics]
        test = [] if branch is None else _test_lines(formatter.test(branch), branch.missing, symbols)
        parent = places.get(int(decoded.parents[node]), -1)
        is_end = depth == last or not decoded.children(node)
        boxes.append(Box(node, parent, depth, test, lines, colours.get(node, WHITE), is_end))
    return boxes, formatter.missing_note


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


def _statistics(tree: ReadableTree, node: int, proportion: bool) -> list[tuple[str, str]]:
    decoded = tree.decoded
    rows = int(decoded.rows[node])
    samples = f"{number_text(100 * rows / decoded.rows[0], 1)}%"
    statistics = [("samples", samples if proportion else str(rows))]
    if not tree.classes:
        return [*statistics, ("value", one_or_list(tree.texts(node)))]
    total = bool(decoded.weights[node]) if proportion else decoded.weights[node]
    lists = []
    for names, shares in zip(tree.names, tree.shares(node), strict=True):
        if len(shares) <= MANY_CLASSES:
            lists.append(bracketed(tree.rounded(shares * total)))
            continue
        present = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares * total)]
        amounts = tree.rounded(shares[present[:HEAVIEST]] * total)
        texts = [f"{names[code]}: {amount}" for code, amount in zip(present, amounts, strict=False)]
        lists.append(bracketed(texts + [f"... {len(present) - HEAVIEST} more"] * (len(present) > HEAVIEST)))
    return [*statistics, ("value", one_or_list(lists))]


def _test_lines(test: str, takes_missing: bool, symbols: bool) -> list[str]:
    if symbols:
        sign, _, rest = test.partition(" ")
        test = f"{SYMBOLS.get(sign, sign)} {rest}"
    if takes_missing and test.endswith(OR_MISSING):
        return [test.removesuffix(OR_MISSING), OR_MISSING.strip()]
    return [test]


def _fills(tree: ReadableTree, nodes: list[int], fill_colors: Iterable[Any] | None) -> list[str]:
    """Return each node's colour: by class and its lead, by value, or with several outputs by purity."""
    decoded = tree.decoded
    n_colours = len(tree.classes[0]) if tree.classes else 1
    palette = PALETTE if fill_colors is None else _read_colours(list(fill_colors), n_colours)
    if len(tree.classes) == 1:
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
