"""What a drawn tree shows at each node, whichever program draws it."""

import textwrap
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from fastforest._estimator.base import check_model
from fastforest.export._colours import WHITE, fills
from fastforest.export._conditions import OR_MISSING, ConditionFormatter
from fastforest.export._decoded_tree import DecodedTree, decode_tree
from fastforest.export._node_predictions import NodePredictions, bracketed, impurity_name, one_or_list
from fastforest.export._numbers import number_text
from fastforest.export._options import check_options

CUT_OFF = "(...)"
SYMBOLS = {"<=": "≤", ">=": "≥", "!=": "≠"}
# With more classes than this, a box names its heaviest few in place of a list of all.
MANY_CLASSES, HEAVIEST = 10, 3
# Stands in for a space at which a line must not break. Users' text has no control characters left.
NO_BREAK = "\0"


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
    model = check_model(model, "tree")
    decoded = decode_tree(model)
    formatter = ConditionFormatter(decoded, feature_names, options.precision, options.max_levels)
    predictions = NodePredictions(model, decoded, class_names, options.precision)
    last = None if options.max_depth is None else options.max_depth + 1
    visits = list(decoded.walk(last))
    shown = [node for node, depth, _ in visits if depth != last]
    colours: dict[int, str] = {}
    if options.filled:
        colours = dict(zip(shown, fills(decoded, predictions, shown, fill_colors), strict=True))
    places = {node: place for place, (node, _, _) in enumerate(visits)}
    impurity = impurity_name(model, decoded) if options.impurity else None
    boxes = []
    for node, depth, branch in visits:
        lines = [CUT_OFF]
        if depth != last:
            lines = [f"node #{node}"] if options.node_ids else []
            if decoded.children(node):
                lines.append(f"{formatter.name(int(decoded.features[node]))}?")
            facts = [(impurity, *predictions.rounded([decoded.impurities[node]]))] if impurity else []
            facts += _facts(decoded, predictions, node, options.proportion)
            if predictions.classes and class_names is not False:
                facts.append(("class", one_or_list(predictions.texts(node))))
            is_labelled = options.label == "all" or (options.label == "root" and not node)
            lines += [f"{name} = {text}" if is_labelled else text for name, text in facts]
        test = [] if branch is None else _test_lines(formatter.test(branch), branch.missing, symbols)
        parent, is_end = (
            places.get(int(decoded.parents[node]), -1),
            depth == last or not decoded.children(node),
        )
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


def _facts(
    decoded: DecodedTree, predictions: NodePredictions, node: int, proportion: bool
) -> list[tuple[str, str]]:
    rows = int(decoded.rows[node])
    samples = f"{number_text(100 * rows / decoded.rows[0], 1)}%"
    facts = [("samples", samples if proportion else str(rows))]
    if not predictions.classes:
        return [*facts, ("value", one_or_list(predictions.texts(node)))]
    total = bool(decoded.weights[node]) if proportion else decoded.weights[node]
    lists = []
    for names, shares in zip(predictions.names, predictions.shares(node), strict=True):
        if len(shares) <= MANY_CLASSES:
            lists.append(bracketed(predictions.rounded(shares * total)))
            continue
        present = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares * total)]
        amounts = predictions.rounded(shares[present[:HEAVIEST]] * total)
        texts = [f"{names[code]}: {amount}" for code, amount in zip(present, amounts, strict=False)]
        lists.append(bracketed(texts + [f"... {len(present) - HEAVIEST} more"] * (len(present) > HEAVIEST)))
    return [*facts, ("value", one_or_list(lists))]


def _test_lines(test: str, takes_missing: bool, symbols: bool) -> list[str]:
    if symbols:
        sign, _, rest = test.partition(" ")
        test = f"{SYMBOLS.get(sign, sign)} {rest}"
    if takes_missing and test.endswith(OR_MISSING):
        return [test.removesuffix(OR_MISSING), OR_MISSING.strip()]
    return [test]
