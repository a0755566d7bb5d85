"""Weka's ARFF, as its manual specifies it."""

import re
from collections.abc import Callable, Iterable
from datetime import date, datetime
from typing import Any, NamedTuple

from fastforest._input.messages import quoted

# A comma separates values as a space does, but nothing between two is a missing value.
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}]|[^\s,{}%]+|(?<=,)(?=\s*,)""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
# Java's patterns of dates, and strptime's.
_DATE_FIELDS = {
    "yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d",
    "DDD": "%j", "D": "%j", "EEEE": "%A", "EEE": "%a", "HH": "%H", "H": "%H", "hh": "%I", "h": "%I",
    "mm": "%M", "m": "%M", "ss": "%S", "s": "%S", "SSS": "%f", "a": "%p", "Z": "%z", "X": "%z", "XX": "%z",
    "XXX": "%z", "z": "%Z", "%": "%%",
}  # fmt: skip


class Attribute(NamedTuple):
    """A column: how a value is read, the one that a sparse row leaves out, and whether it is a category."""

    name: str
    read: Callable[[str], Any]
    zero: Any
    is_nominal: bool = False


def read_arff(lines: Iterable[str], file: str) -> tuple[list[Attribute], list[list[Any]], list[float]]:
    """Return the attributes, the rows and their weights."""
    attributes: list[Attribute] = []
    rows, weights, is_data = [], [], False
    for number, line in enumerate(lines, 1):
        if not (tokens := [token for token in _TOKEN.findall(line) if token[:1] != "%"]):
            continue
        try:
            if is_data:
                is_weighted = len(tokens) > 3 and tokens[-3::2] == ["{", "}"]
                weights.append(float(tokens[-2]) if is_weighted else 1.0)
                rows.append(_row(tokens[:-3] if is_weighted else tokens, attributes))
            elif (keyword := tokens[0].lower()) == "@attribute" and len(tokens) > 2:
                attributes.append(_attribute(_unquoted(tokens[1]), *tokens[2:]))
            elif keyword == "@data" and attributes:
                is_data = True
            elif keyword != "@relation":
                raise ValueError(
                    f"expected @attribute NAME TYPE, and then @data, but found {quoted(line.strip())}"
                )
        except (ValueError, re.error) as error:
            raise ValueError(f"{file!r} cannot be read as ARFF, on line {number}: {error}.") from None
    if not is_data:
        raise ValueError(f"{file!r} cannot be read as ARFF: it has no @data line.")
    return attributes, rows, weights


def _attribute(name: str, kind: str, *rest: str) -> Attribute:
    if kind.lower() in ("numeric", "real", "integer"):  # Weka takes all three for floats.
        return Attribute(name, float, 0.0)
    if kind.lower() == "string":
        return Attribute(name, str, None)
    if kind.lower() == "date":
        form = re.sub(r"'[^']*'|([a-zA-Z])\1*|%", _date_field, " ".join(map(_unquoted, rest)))
        read = (lambda text: datetime.strptime(text, form)) if form else datetime.fromisoformat
        has_time = not form or re.search("%[HIMS]", form)
        return Attribute(name, read if has_time else lambda text: read(text).date(), date(1970, 1, 1))
    if kind != "{" or rest[-1:] != ("}",):
        raise ValueError(f"the type of {name!r} is not numeric, string, date or a list of levels in braces")
    levels = dict.fromkeys(map(_unquoted, rest[:-1]))

    def level(text: str) -> str:
        if text not in levels:
            raise ValueError("it is not among the declared levels")
        return text

    return Attribute(name, level, next(iter(levels), None), True)


def _date_field(found: re.Match[str]) -> str:
    if found[0][0] != "'" and found[0] not in _DATE_FIELDS:
        raise ValueError(f"{found[0]!r} in the date format is not known")
    return _DATE_FIELDS.get(found[0]) or found[0][1:-1].replace("%", "%%") or "'"


def _row(tokens: list[str], attributes: list[Attribute]) -> list[Any]:
    if tokens[0] != "{":
        if len(tokens) != len(attributes):
            raise ValueError(f"it has {len(tokens)} values for {len(attributes)} attributes")
        return list(map(_value, tokens, attributes))
    row, places = [attribute.zero for attribute in attributes], list(map(int, tokens[1:-1:2]))
    if tokens[-1] != "}" or len(tokens) % 2 or not all(0 <= at < len(row) for at in places):
        raise ValueError(f"a sparse row is pairs of an index below {len(row)} and a value, in braces")
    for at, token in zip(places, tokens[2::2], strict=True):
        row[at] = _value(token, attributes[at])
    return row


def _value(token: str, attribute: Attribute) -> Any:
    try:
        return None if token in ("?", "") else attribute.read(_unquoted(token))
    except ValueError as error:
        raise ValueError(f"{attribute.name!r} cannot hold {quoted(token)} ({error})") from None


def _unquoted(token: str) -> str:
    if token[:1] not in ("'", '"'):
        return token
    if len(token) < 2 or token[-1] != token[0]:
        raise ValueError("a quote is never closed")
    return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), token[1:-1])
