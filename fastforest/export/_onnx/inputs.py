"""The graph's inputs, and the nodes that encode them and their views as the engine's numbers."""

from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper

from fastforest._input.columns.column import SPACES, Column
from fastforest._input.columns.views import STEPS, View
from fastforest._input.schema import Schema
from fastforest._input.series import NANOS, PLURALS, TEMPORAL
from fastforest._input.temporal import TICKS_PER_SECOND
from fastforest._input.text.numbers import THOUSANDS
from fastforest._input.text.reading import Reading
from fastforest._input.text.units import NO_UNIT
from fastforest._model import nodes
from fastforest.export._onnx.graph import ML, ROWS, Graph, tensor, value_info
from fastforest.export._portable import (
    TRIMMED,
    Order,
    PortableModel,
    Spellings,
    check_texts,
    input_names,
    stray_words,
)

# The least int64, which is NumPy's NaT.
NOT_A_TIME = -(2**63)
_INFINITY = r"[-+]?(?i:inf(inity)?)"


class InputType(NamedTuple):
    """The type of an input, and what it takes, in words."""

    dtype: type
    doc: str


DIGITS = InputType(object, "Whole numbers, as text. For a missing value, ''.")


def encode_inputs(portable: PortableModel, graph: Graph, unit: str) -> str:
    """Declare the inputs, and return a float64 matrix that has a column for each of the schema's features."""
    schema = portable.schema
    columns = [schema.column(position) for position in range(schema.n_columns)]
    digits = _digit_columns(schema)
    input_types = [DIGITS if at in digits else _input_type(column, unit) for at, column in enumerate(columns)]
    has_one_type = len({input_type.dtype for input_type in input_types}) == 1
    if schema.names is None and schema.labels is None and has_one_type:
        doc = " ".join(dict.fromkeys(input_type.doc for input_type in input_types))
        graph.inputs.append(value_info("X", input_types[0].dtype, [ROWS, len(columns)], doc))
        if not schema.views and all(column.kind in ("number", "boolean", "empty") for column in columns):
            return "X"
        sources = graph.add_many(len(columns), "Split", "X", axis=1, num_outputs=len(columns))
    else:
        names = input_names(schema)
        check_texts(names, "A column's name", "ONNX")
        if "" in names:
            raise ValueError(
                "A column has an empty name, which an ONNX input cannot. Name it, and fit again."
            )
        graph.inputs += [
            value_info(name, input_type.dtype, [ROWS], input_type.doc)
            for name, input_type in zip(names, input_types, strict=True)
        ]
        sources = [graph.add("Unsqueeze", name, [1]) for name in names]
    words = {}
    for position, name in word_inputs(schema).items():
        doc = f"The text of {schema._where(position)}, for its words and units. Where there are none, ''."
        graph.inputs.append(value_info(name, object, [ROWS], doc))
        words[position] = graph.add("Unsqueeze", name, [1])
    used, encoded = set(portable.used_features()), []
    needed = set(schema.column_of[list(used)].tolist())
    for position, (column, source) in enumerate(zip(columns, sources, strict=True)):
        where = schema._where(position)
        if position not in needed:
            encoded.append(_zeros(graph, source))
        elif position in digits:
            words[position] = source
            encoded.append(_parse_digits(graph, source, column.reading, stray_words(schema, position), where))
        elif column.category is not None:
            codes = _codes(graph, source, column, unit, where)
            encoded.append(_respell(graph, source, codes, column, where))
        elif column.holds in TEMPORAL:
            _check_range(portable, position, unit)
            encoded.append(_seconds(graph, source, column.origin, unit))
        else:
            encoded.append(source)
    for at, view in enumerate(schema.views, schema.n_columns):
        own, feature, where = encoded[view.column], schema.column(at), schema._where(at)
        if at not in used:
            encoded.append(_zeros(graph, own))
        elif schema.is_calendar(at):
            encoded.append(_calendar_view(graph, own, view, columns[view.column].origin))
        elif view.kind == "number":
            encoded.append(_parse_digits(graph, sources[view.column], feature.reading, [], where))
        elif view.kind == "unit":
            reading = columns[view.column].reading
            encoded.append(_parse_units(graph, words[view.column], own, reading, feature, where))
        else:
            source = own if view.kind == "level" else words[view.column]
            encoded.append(_codes(graph, source, feature, unit, where))
    return graph.add("Concat", *encoded, axis=1)


def word_inputs(schema: Schema) -> dict[int, str]:
    """Return the name of a further input, of text, for each typed column that had words or several units."""
    names, digits, found = input_names(schema), _digit_columns(schema), dict[int, str]()
    for view in schema.views:
        if view.kind in ("word", "unit") and view.column not in digits | found.keys():
            name = f"word({names[view.column]})"
            while name in names or name in found.values():
                name += "_"
            found[view.column] = name
    return found


def _digit_columns(schema: Schema) -> set[int]:
    """Return the columns of whole numbers that came as text, which the graph can parse itself."""
    return {view.column for view in schema.views if view.kind == "level"}


def _zeros(graph: Graph, like: str) -> str:
    return graph.add("ConstantOfShape", graph.add("Shape", like), value=tensor([0.0]))


def _codes(graph: Graph, source: str, column: Column, unit: str, where: str) -> str:
    if isinstance(column.missing_key, float):
        source = graph.add("Where", graph.add("IsNaN", source), column.missing_key, source)
    keys = _keys(column, _input_type(column, unit), unit, where)
    return _look_up(graph, source, keys, column.code_of.values())


def append_orders(graph: Graph, table: str, orders: list[Order]) -> str:
    """Return the matrix with the derived columns after its own."""
    columns, codes = [table], {}
    for feature, places in orders:
        if feature not in codes:
            column = graph.add("Gather", table, [feature], axis=1)
            known = graph.add("Where", graph.add("IsNaN", column), -1.0, column)
            codes[feature] = graph.add("Cast", known, to=TensorProto.INT64)
        columns.append(graph.add("Gather", np.append(places, np.nan), codes[feature]))
    return graph.add("Concat", *columns, axis=1) if orders else table


def _input_type(column: Column, unit: str) -> InputType:
    if column.missing_key == "":
        return InputType(object, "Text. For a missing value, ''.")
    if column.holds == "text":
        marks = ("?" * length for length in count())
        blank = next(text for text in marks if column.respelled(text) not in column.code_of)
        return InputType(object, f"Text. For a missing value, any that is not a level, such as {blank!r}.")
    if column.holds in TEMPORAL:
        since = {"time": " since midnight", "duration": ""}.get(column.holds, " since 1970-01-01 UTC")
        doc = f"{PLURALS[column.holds].capitalize()}, in {unit}{since}. {NOT_A_TIME} is missing."
        return InputType(np.int64, doc)
    whole = (isinstance(key, int) and NOT_A_TIME <= key < -NOT_A_TIME for key in column.code_of)
    if column.has_wide_keys and all(whole):
        return InputType(np.int64, "Integers. For a missing value, any that is not a level.")
    what = "Booleans, as 0 and 1" if column.holds == "boolean" else "Numbers"
    return InputType(np.float64, f"{what}. NaN is missing.")


def _keys(column: Column, input_type: InputType, unit: str, where: str) -> TensorProto:
    keys: list[Any] = list(column.code_of)
    if column.holds == "text":
        check_texts(keys, where, "ONNX")
    elif column.holds in TEMPORAL:
        tick = NANOS // TICKS_PER_SECOND[unit]
        for key, code in zip(keys, column.code_of.values(), strict=True):
            if key % tick or abs(key // tick) >= -NOT_A_TIME:
                raise _unit_error(where, f"has the level {column.text_at(code)}", unit)
        keys = [key // tick for key in keys]
    elif input_type.dtype is np.float64:
        for key in keys:
            if isinstance(key, int) and (key.bit_length() > 1023 or float(key) != key):
                raise ValueError(
                    f"{where} has the level {key}, and neither int64 nor float64 holds all of its levels. "
                    "Convert it to text, and fit again."
                )
    return tensor(keys, input_type.dtype)


def _check_range(portable: PortableModel, position: int, unit: str) -> None:
    column, where = portable.schema.column(position), portable.schema._where(position)
    by_tree = [nodes.thresholds(tree)[nodes.split_features(tree) == position] for tree in portable.trees]
    cuts = np.concatenate(by_tree)
    beyond = np.isfinite(cuts) & (np.abs(cuts + column.origin) >= -NOT_A_TIME / TICKS_PER_SECOND[unit])
    if beyond.any():
        raise _unit_error(where, f"is split at {column.text_at(cuts[beyond][0])}", unit)


def _unit_error(where: str, fault: str, unit: str) -> ValueError:
    return ValueError(f"{where} {fault}, which an int64 cannot hold in {unit}. Pass another time_unit.")


def _seconds(graph: Graph, ticks: str, origin: int, unit: str) -> str:
    """Mirror `temporal.seconds_after`, so that it rounds alike."""
    rate = TICKS_PER_SECOND[unit]
    is_missing = graph.add("Equal", ticks, NOT_A_TIME)
    ticks = graph.add("Where", is_missing, 0, ticks)
    rest = graph.add("Mod", ticks, rate)
    seconds = graph.add("Sub", graph.add("Div", graph.add("Sub", ticks, rest), rate), origin)
    whole, fraction = (graph.add("Cast", value, to=TensorProto.DOUBLE) for value in (seconds, rest))
    total = graph.add("Add", whole, graph.add("Div", fraction, float(rate)))
    return graph.add("Where", is_missing, np.nan, total)


def _calendar_view(graph: Graph, seconds: str, view: View, origin: int) -> str:
    """Compute a calendar view in integers, which no optimiser rounds."""
    is_missing = graph.add("IsNaN", seconds)
    whole = graph.add("Floor", graph.add("Where", is_missing, 0.0, seconds))
    value = graph.add("Add", graph.add("Cast", whole, to=TensorProto.INT64), origin + view.offset)
    for factor, shift, period, divisor in STEPS[view.kind]:
        value = graph.add("Add", graph.add("Mul", value, factor), shift)
        value = graph.add("Div", graph.add("Mod", value, period), divisor)
    return graph.add("Where", is_missing, np.nan, graph.add("Cast", value, to=TensorProto.DOUBLE))


def _look_up(graph: Graph, source: str, keys: TensorProto, codes: Iterable[float]) -> str:
    """Return the code of each key, and NaN for any other value."""
    values, default = tensor(list(codes), float), tensor([np.nan])
    return graph.add(
        "LabelEncoder", source, domain=ML, keys_tensor=keys, values_tensor=values, default_tensor=default
    )


def _respell(graph: Graph, texts: str, codes: str, column: Column, where: str) -> str:
    """Mirror `Column.respelled`, for the texts that have no code."""
    if not (near := column.level_of_folded):
        return codes
    is_unknown = graph.add("IsNaN", codes)
    unknown = graph.add("Compress", texts, graph.add("Reshape", is_unknown, [-1]))
    near_codes = {text: column.code_of[level] for text, level in near.items()}
    found = _text_codes(graph, _without(graph, unknown, " ", to_lower=True), near_codes, where)
    has_others = _matches(graph, unknown, f".*{_one_of(SPACES[1:])}.*")
    found = _fail_if(graph, found, has_others, f"take the tabs and no-break spaces out of {where}")
    return graph.add("ScatterND", codes, graph.add("Transpose", graph.add("NonZero", is_unknown)), found)


def _parse_digits(graph: Graph, texts: str, reading: Reading, words: list[str], where: str) -> str:
    """Return the plain numbers in text, with NaN for a word. A number such as 1,234 makes the run fail."""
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
    is_spelled = _matches(graph, texts, "|".join(spelled))
    is_unread = graph.add("And", is_spelled, _matches(graph, texts, ".*[0-9].*"))
    is_unread = graph.add("Or", is_unread, _matches(graph, texts, f"{skipped}{_INFINITY}{skipped}"))
    is_range = _matches(graph, texts, ".*[0-9] *- *[0-9].*" + ("" if "+" in letters else r"|.*[0-9]\+"))
    is_unread = graph.add("And", is_unread, graph.add("Not", graph.add("Or", is_plain, is_range)))
    if words:
        word_codes = _text_codes(graph, texts, dict.fromkeys(words, 0), where)
        is_unread = graph.add("And", is_unread, graph.add("IsNaN", word_codes))
    numbers = graph.add("Where", is_plain, values, np.nan)
    return _fail_if(graph, numbers, is_unread, f"write the numbers of {where} in plain digits")


def _parse_units(graph: Graph, texts: str, numbers: str, reading: Reading, units: Column, where: str) -> str:
    """Return the code of the unit in each text that has a number."""
    codes, is_unread = graph.constant(np.nan), graph.add("Not", _matches(graph, texts, ""))
    for unit in sorted({"", *reading.units}):
        pairs = [pair for pair, own in Spellings(reading).affixes.items() if own.unit == unit]
        forms = "|".join(_around(pair, r"[.,]?[0-9]([0-9.,' ]*[0-9])?([eE][-+]?[0-9]+)?") for pair in pairs)
        has_unit = _matches(graph, texts, f" *({forms}) *")
        codes = graph.add("Where", has_unit, float(units.code_of.get(unit or NO_UNIT, np.nan)), codes)
        is_unread = graph.add("And", is_unread, graph.add("Not", has_unit))
    is_missing = graph.add("IsNaN", numbers)
    is_unread = graph.add("And", is_unread, graph.add("Not", is_missing))
    codes = graph.add("Where", is_missing, np.nan, codes)
    return _fail_if(graph, codes, is_unread, f"write the units of {where} as in training")


def _text_codes(graph: Graph, texts: str, codes: Mapping[str, int], where: str) -> str:
    check_texts(codes, where, "ONNX")
    return _look_up(graph, texts, tensor(list(codes), object), codes.values())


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
        *given, result = (value_info(name, object, [None]) for name in (start, piece, copy))
        body = helper.make_graph(nodes, "join", given, [result])
        pieces, _ = graph.add_many(2, "StringSplit", texts, delimiter=part)
        texts = graph.add("Scan", blanks, pieces, body=body, num_scan_inputs=1, scan_input_axes=[1])
    return graph.add("Slice", texts, [0], [-1])


def _fail_if(graph: Graph, values: str, is_unread: str, advice: str) -> str:
    """Return the values. If any is unread, an index is out of range in a node whose name gives the advice."""
    index = graph.add("Cast", is_unread, to=TensorProto.INT64)
    name = f"fastforest: {advice}. This graph cannot read a cell ({index})"
    return graph.add("Add", values, graph.add("Gather", [0.0], index, name=name))
