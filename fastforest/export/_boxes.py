"""What a drawn tree shows at each node, whichever program draws it."""

import textwrap
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from fastforest._estimator.recognition import check_model
from fastforest.export._answers import Answers, bracketed, impurity_name, one_or_list
from fastforest.export._colours import WHITE, fills
from fastforest.export._numbers import figure
from fastforest.export._options import check_options
from fastforest.export._outline import Outline, outline_of
from fastforest.export._wording import OR_MISSING, Wording

CUT_OFF = "(...)"
SYMBOLS = {"<=": "≤", ">=": "≥", "!=": "≠"}
# With more classes than this, a box names its heaviest few in place of a list of all.
MANY_CLASSES, HEAVIEST = 10, 3
# Stands in for a space at which a line must not break. Users' text has no control characters left.
GLUE = "\0"


@dataclass(frozen=True)
class Contents:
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


def describe(
    model: Any,
    feature_names: Iterable[str] | None,
    class_names: Any,
    contents: Contents,
    symbols: bool = False,
    fill_colors: Iterable[Any] | None = None,
) -> tuple[list[Box], str]:
    """Return a tree's boxes in reading order, and its caption. `symbols` writes ≤ for <=, and so on."""
    check_options(**asdict(contents))
    model = check_model(model, "tree")
    outline = outline_of(model)
    wording = Wording(outline, feature_names, contents.precision, contents.max_levels)
    answers = Answers(model, outline, class_names, contents.precision)
    last = None if contents.max_depth is None else contents.max_depth + 1
    visits = list(outline.walk(last))
    shown = [node for node, depth, _ in visits if depth != last]
    colours: dict[int, str] = {}
    if contents.filled:
        colours = dict(zip(shown, fills(outline, answers, shown, fill_colors), strict=True))
    places = {node: place for place, (node, _, _) in enumerate(visits)}
    boxes = []
    for node, depth, branch in visits:
        lines = [CUT_OFF]
        if depth != last:
            lines = [f"node #{node}"] if contents.node_ids else []
            if outline.children(node):
                lines.append(f"{wording.name(int(outline.features[node]))}?")
            facts = [(impurity_name(model), *answers.figures([outline.impurities[node]]))] * contents.impurity
            facts += _facts(outline, answers, node, contents.proportion)
            if answers.classes and class_names is not False:
                facts.append(("class", one_or_list(answers.texts(node))))
            is_labelled = contents.label == "all" or (contents.label == "root" and not node)
            lines += [f"{name} = {text}" if is_labelled else text for name, text in facts]
        test = [] if branch is None else _test_lines(wording.test(branch), branch.missing, symbols)
        parent, is_end = (
            places.get(int(outline.parents[node]), -1),
            depth == last or not outline.children(node),
        )
        boxes.append(Box(node, parent, depth, test, lines, colours.get(node, WHITE), is_end))
    return boxes, wording.missing_note


def wrapped(lines: list[str], width: int) -> list[str]:
    """Break lines to about `width` characters: after a comma or an equals sign, or else between words."""
    result = []
    for line in lines:
        if len(line) <= width:
            result.append(line)
            continue
        items = line.replace(" ", GLUE).replace(f",{GLUE}", ", ").replace(f"{GLUE}={GLUE}", f"{GLUE}= ")
        for part in textwrap.wrap(items, width, break_long_words=False, break_on_hyphens=False):
            result += textwrap.wrap(part.replace(GLUE, " "), max(2 * width, 40), break_on_hyphens=False)
    return result


def _facts(outline: Outline, answers: Answers, node: int, proportion: bool) -> list[tuple[str, str]]:
    rows = int(outline.rows[node])
    samples = f"{figure(100 * rows / outline.rows[0], 1)}%"
    facts = [("samples", samples if proportion else str(rows))]
    if not answers.classes:
        return [*facts, ("value", one_or_list(answers.texts(node)))]
    total = bool(outline.weights[node]) if proportion else outline.weights[node]
    lists = []
    for names, shares in zip(answers.names, answers.shares(node), strict=True):
        if len(shares) <= MANY_CLASSES:
            lists.append(bracketed(answers.figures(shares * total)))
            continue
        present = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares * total)]
        amounts = answers.figures(shares[present[:HEAVIEST]] * total)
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
