"""The graph's inputs, and the nodes that encode them and their views as the engine's numbers."""

from collections.abc import Iterable, Mapping
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto

from fastforest._input.columns.column import SPACES, STEPS, Column, View
from fastforest._input.schema import Schema
from fastforest._input.series import NANOS, PLURALS, TEMPORAL
from fastforest._input.temporal import TICKS_PER_SECOND
from fastforest._input.text.numbers import NO_UNIT, THOUSANDS
from fastforest._input.text.reading import Reading
from fastforest._model import nodes
from fastforest.export._onnx.graph import ML, Graph, tensor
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
    # Whole numbers that came as text are parsed by the graph itself.
    digits = {view.column for view in schema.views if view.kind == "level"}
    input_types = [DIGITS if at in digits else _input_type(column, unit) for at, column in enumerate(columns)]
    inputs, word_inputs = _declare_columns(graph, schema, input_types), _declare_words(graph, schema, digits)
    if isinstance(inputs, list):
        sources = [graph.add("Unsqueeze", name, [1]) for name in inputs]
    elif schema.views or schema._encoded_columns:
        sources = graph.add_many(len(columns), "Split", inputs, axis=1, num_outputs=len(columns))
    else:
        return inputs
    texts = {position: sources[position] for position in digits}
    texts |= {position: graph.add("Unsqueeze", name, [1]) for position, name in word_inputs.items()}

    used = portable.used_features()
    needed, encoded = {*used, *schema.column_of[used].tolist()}, list[str]()
    for at, position in enumerate(schema.column_of.tolist()):
        feature, view, where = schema.column(at), schema.view(at), schema._where(at)
        column, source, kind = columns[position], sources[position], view and view.kind
        if at not in needed:
            value = graph.add("ConstantOfShape", graph.add("Shape", source), value=tensor([0.0]))
        elif view and schema.is_calendar(at):
            value = _calendar_view(graph, encoded[position], view, column.origin)
        elif kind == "number" or at in digits:
            value = _parse_digits(graph, source, feature.reading, stray_words(schema, at), where)
        elif kind == "unit":
            value = _parse_units(graph, texts[position], encoded[position], column.reading, feature, where)
        elif view:
            value = _codes(graph, (encoded if kind == "level" else texts)[position], feature, unit, where)
        elif column.category is not None:
            value = _respell(graph, source, _codes(graph, source, column, unit, where), column, where)
        elif column.holds in TEMPORAL:
            _check_range(portable, position, unit)
            value = _seconds(graph, source, column.origin, unit)
        else:
            value = source
        encoded.append(value)
    return graph.add("Concat", *encoded, axis=1)


def _declare_columns(graph: Graph, schema: Schema, input_types: list[InputType]) -> str | list[str]:
    """Return the one input of an array whose columns have one type, or else an input for each column."""
    dtypes, docs = zip(*input_types, strict=True)
    if schema.names is None and schema.labels is None and len(set(dtypes)) == 1:
        return graph.input("X", dtypes[0], " ".join(dict.fromkeys(docs)), len(dtypes))
    check_texts(names := input_names(schema), "A column's name", "ONNX")
    if "" in names:
        raise ValueError("A column has an empty name, which an ONNX input cannot. Name it, and fit again.")
    return list(map(graph.input, names, dtypes, docs))


def _declare_words(graph: Graph, schema: Schema, digits: set[int]) -> dict[int, str]:
    """Return a further input, of text, for each typed column that had words or several units."""
    inputs, names = {}, input_names(schema)
    for position in sorted({view.column for view in schema.views if view.kind in ("word", "unit")} - digits):
        doc = f"The text of {schema._where(position)}, for its words and units. Where there are none, ''."
        inputs[position] = graph.input(f"word({names[position]})", object, doc)
    return inputs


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


def _codes(graph: Graph, source: str, column: Column, unit: str, where: str) -> str:
    """Return the codes of a category's levels."""
    if column.holds == "text":
        return _text_codes(graph, source, column.code_of, where)
    if isinstance(column.missing_key, float):
        source = graph.add("Where", graph.add("IsNaN", source), column.missing_key, source)
    keys: list[Any] = list(column.code_of)
    dtype = _input_type(column, unit).dtype
    if column.holds in TEMPORAL:
        tick = NANOS // TICKS_PER_SECOND[unit]
        for key, code in zip(keys, column.code_of.values(), strict=True):
            if key % tick or abs(key // tick) >= -NOT_A_TIME:
                raise _unit_error(where, f"has the level {column.text_at(code)}", unit)
        keys = [key // tick for key in keys]
    elif dtype is np.float64:
        for key in keys:
            if isinstance(key, int) and (key.bit_length() > 1023 or float(key) != key):
                raise ValueError(
                    f"{where} has the level {key}, and neither int64 nor float64 holds all of its levels. "
                    "Convert it to text, and fit again."
                )
    return _look_up(graph, source, tensor(keys, dtype), column.code_of.values())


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


def _text_codes(graph: Graph, texts: str, codes: Mapping[Any, int], where: str) -> str:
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
    everywhere = graph.add("Equal", blanks, blanks)

    def join(start: str, piece: str) -> str:
        # ONNX Runtime's StringConcat appends to what its output held, so a Scan's own buffer gets a copy.
        return graph.add("Compress", graph.add("StringConcat", start, piece), everywhere)

    for part in parts:
        pieces, _ = graph.add_many(2, "StringSplit", texts, delimiter=part)
        texts = graph.scan(blanks, pieces, [object, object], join)
    return graph.add("Slice", texts, [0], [-1])


def _fail_if(graph: Graph, values: str, is_unread: str, advice: str) -> str:
    """Return the values. If any is unread, an index is out of range in a node whose name gives the advice."""
    index = graph.add("Cast", is_unread, to=TensorProto.INT64)
    name = f"fastforest: {advice}. This graph cannot read a cell ({index})"
    return graph.add("Add", values, graph.add("Gather", [0.0], index, name=name))
