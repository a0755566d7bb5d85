"""The nodes that compute a date's views, and that read levels, whole numbers and units in text."""

from collections.abc import Iterable, Mapping

import numpy as np
from onnx import TensorProto, helper

from fastforest._input.columns.column import SPACES, Column
from fastforest._input.columns.views import STEPS, View
from fastforest._input.text.numbers import THOUSANDS
from fastforest._input.text.reading import Reading
from fastforest._input.text.units import NO_UNIT
from fastforest.export._onnx.graph import ML, Graph, described, tensor
from fastforest.export._portable import check_texts
from fastforest.export._spellings import TRIMMED, Spellings

_INFINITY = r"[-+]?(?i:inf(inity)?)"


def calendar_view(graph: Graph, seconds: str, view: View, origin: int) -> str:
    """Take a view's steps in integers, which no optimiser rounds."""
    is_missing = graph.add("IsNaN", seconds)
    whole = graph.add("Floor", graph.add("Where", is_missing, 0.0, seconds))
    value = graph.add("Add", graph.add("Cast", whole, to=TensorProto.INT64), origin + view.offset)
    for factor, shift, period, divisor in STEPS[view.kind]:
        value = graph.add("Add", graph.add("Mul", value, factor), shift)
        value = graph.add("Div", graph.add("Mod", value, period), divisor)
    return graph.add("Where", is_missing, np.nan, graph.add("Cast", value, to=TensorProto.DOUBLE))


def look_up(graph: Graph, source: str, keys: TensorProto, codes: Iterable[float]) -> str:
    """Return the code of each key, and NaN for any other value."""
    tables = {
        "keys_tensor": keys,
        "values_tensor": tensor(list(codes), float),
        "default_tensor": tensor([np.nan]),
    }
    return graph.add("LabelEncoder", source, domain=ML, **tables)


def respell(graph: Graph, texts: str, codes: str, column: Column, where: str) -> str:
    """Take the steps of `Column.respelled`, for the texts that have no code."""
    if not (near := column.level_of_folded):
        return codes
    is_unknown = graph.add("IsNaN", codes)
    unknown = graph.add("Compress", texts, graph.add("Reshape", is_unknown, [-1]))
    near_codes = {text: column.code_of[level] for text, level in near.items()}
    found = _text_codes(graph, _without(graph, unknown, " ", to_lower=True), near_codes, where)
    has_others = _matches(graph, unknown, f".*{_one_of(SPACES[1:])}.*")
    found = _stopping(graph, found, has_others, f"take the tabs and no-break spaces out of {where}")
    return graph.add("ScatterND", codes, graph.add("Transpose", graph.add("NonZero", is_unknown)), found)


def parse_digits(graph: Graph, texts: str, reading: Reading, words: list[str], where: str) -> str:
    """Return the plain numbers in text, with NaN for a stray. A number such as 1,234 makes the run fail."""
    spellings = Spellings(reading)
    affixes = [pair for pair, own in spellings.affixes.items() if own.unit and own.sign > 0]
    letters = sorted({letter for pair in affixes for letter in "".join(pair)})
    number = "[0-9]+"
    if not affixes and spellings.value_of("1.234") == 1.234:
        number = r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?"
    sign = "" if "-" in letters else "[-+]?"
    forms = [_INFINITY] * (not affixes) + [
        _around(pair, number if pair[0] else sign + number) for pair in [("", ""), *affixes]
    ]
    is_plain = _matches(graph, texts, f" *({'|'.join(forms)}) *")
    plain = graph.add("Reshape", graph.add("Where", is_plain, texts, np.array("0", object)), [-1])
    if affixes:
        plain = _without(graph, plain, " ", *([spellings.ending] if spellings.ending else letters))
    values = graph.add("Cast", graph.add("Reshape", plain, [-1, 1]), to=TensorProto.DOUBLE)

    # `predict` may read whatever has a digit, and around it no letters but those of a unit.
    skipped = f"{_one_of(TRIMMED + THOUSANDS + '0123456789eE')}*"
    spelled = [skipped.join(["", *map(_one_of, word), ""]) for word in spellings.words]
    spelled += [f".*{_one_of(spellings.signs)}.*"] if spellings.signs else []
    is_unread = graph.add(
        "And", _matches(graph, texts, "|".join(spelled)), _matches(graph, texts, ".*[0-9].*")
    )
    is_unread = graph.add("Or", is_unread, _matches(graph, texts, f"{skipped}{_INFINITY}{skipped}"))
    is_range = _matches(graph, texts, ".*[0-9] *- *[0-9].*" + ("" if "+" in letters else r"|.*[0-9]\+"))
    is_unread = graph.add("And", is_unread, graph.add("Not", graph.add("Or", is_plain, is_range)))
    if words:
        is_unread = graph.add(
            "And", is_unread, graph.add("IsNaN", _text_codes(graph, texts, dict.fromkeys(words, 0), where))
        )
    return _stopping(
        graph,
        graph.add("Where", is_plain, values, np.nan),
        is_unread,
        f"write the numbers of {where} in plain digits",
    )


def parse_units(graph: Graph, texts: str, numbers: str, reading: Reading, units: Column, where: str) -> str:
    """Return the code of the unit in each text that has a number."""
    codes, is_unread = graph.constant(np.nan), graph.add("Not", _matches(graph, texts, ""))
    for unit in {"", *reading.units}:
        pairs = [pair for pair, own in Spellings(reading).affixes.items() if own.unit == unit]
        forms = "|".join(_around(pair, r"[.,]?[0-9]([0-9.,' ]*[0-9])?([eE][-+]?[0-9]+)?") for pair in pairs)
        has_unit = _matches(graph, texts, f" *({forms}) *")
        codes = graph.add("Where", has_unit, float(units.code_of.get(unit or NO_UNIT, np.nan)), codes)
        is_unread = graph.add("And", is_unread, graph.add("Not", has_unit))
    is_missing = graph.add("IsNaN", numbers)
    is_unread = graph.add("And", is_unread, graph.add("Not", is_missing))
    return _stopping(
        graph,
        graph.add("Where", is_missing, np.nan, codes),
        is_unread,
        f"write the units of {where} as in training",
    )


def _text_codes(graph: Graph, texts: str, codes: Mapping[str, int], where: str) -> str:
    check_texts(codes, where, "ONNX")
    return look_up(graph, texts, tensor(list(codes), object), codes.values())


def _matches(graph: Graph, texts: str, pattern: str) -> str:
    return graph.add("RegexFullMatch", texts, pattern=f"(?s:{pattern})")


def _one_of(letters: str) -> str:
    return "[" + "".join(rf"\x{{{ord(letter):x}}}" for letter in letters) + "]"


def _around(affixes: tuple[str, str], number: str) -> str:
    return " *".join([*map(_one_of, affixes[0]), number, *map(_one_of, affixes[1])])


def _without(graph: Graph, texts: str, *parts: str, to_lower: bool = False) -> str:
    """Return a vector of texts without some parts. ONNX cannot replace text, but can split it and join it."""
    # A further text keeps every tensor from being empty, which these operators refuse.
    texts = graph.add("Concat", texts, np.array(["\x01"], object), axis=0)
    if to_lower:
        texts = graph.add(
            "StringNormalizer", texts, case_change_action="LOWER", is_case_sensitive=1, locale="C"
        )
    blanks = graph.add("Expand", np.array("", object), graph.add("Shape", texts))
    for part in parts:
        # ONNX Runtime's StringConcat appends to what its output held, so a Scan's own buffer gets a copy.
        start, piece, both, copy = (graph.name() for _ in range(4))
        nodes = [
            helper.make_node("StringConcat", [start, piece], [both]),
            helper.make_node("Compress", [both, graph.add("Equal", blanks, blanks)], [copy]),
        ]
        *given, result = (described(name, object, [None]) for name in (start, piece, copy))
        body = helper.make_graph(nodes, "join", given, [result])
        pieces, _ = graph.add_many(2, "StringSplit", texts, delimiter=part)
        texts = graph.add("Scan", blanks, pieces, body=body, num_scan_inputs=1, scan_input_axes=[1])
    return graph.add("Slice", texts, [0], [-1])


def _stopping(graph: Graph, values: str, is_unread: str, advice: str) -> str:
    """Return the values, unless any is unread. Then a node that is named for the cause fails."""
    index = graph.add("Cast", is_unread, to=TensorProto.INT64)
    return graph.add(
        "Add",
        values,
        graph.add(
            "Gather", [0.0], index, name=f"fastforest: {advice}. This graph cannot read a cell ({index})"
        ),
    )
