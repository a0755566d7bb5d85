"""Numbers in text: with marks of thousands, either decimal mark, a currency or a percent sign."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fastforest._input.cells import EXACT_DIGITS
from fastforest._input.series import Series
from fastforest._input.text.parsed import Ambiguity, Parsed
from fastforest._input.text.shapes import MAX_LENGTH, Shapes

_SIGN = "[-+\N{MINUS SIGN}]"
CURRENCY_SIGNS = "$\xa2\xa3\xa4\xa5\u0e3f\uffe0\uffe1\uffe5" + "".join(map(chr, range(0x20A0, 0x20C1)))
CURRENCY_NAMES = (
    "USD", "EUR", "GBP", "CHF", "JPY", "CNY", "INR", "CAD", "AUD", "NZD", "BRL", "MXN", "SEK", "NOK", "DKK",
    "PLN", "CZK", "HUF", "RUB", "TRY", "ZAR", "KRW", "kr.", "kr", "z\u0142", "K\u010d", "Rs.", "Rs", "Fr.",
    "Ft", "\u5186", "\u5143",
)  # fmt: skip
CURRENCY = "|".join([f"(?:[A-Z]{{1,3}} ?)?[{CURRENCY_SIGNS}]", *map(re.escape, CURRENCY_NAMES)])


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    # India groups by two above the thousands.
    grouped = (
        rf"99?9?(?P<group>[{thousands} '\u2019\xa0\u2009\u202f])[09]99(?:(?P=group)[09]99)*"
        r"|99?(?:,99)+,999" + ("(?!)" if decimal == "," else "")
    )
    return re.compile(
        rf"\s*(?P<outer>(?:{CURRENCY})\s*(?=\())?(?P<open>\()?(?P<sign>{_SIGN})?"
        rf"(?:(?P<before>{CURRENCY})\s*(?P<inner>{_SIGN})?)?"
        rf"(?P<body>(?:{grouped}|[09]+|(?=[{decimal}]9))(?P<fraction>[{decimal}]9*)?(?:[eE][-+]?[09]+)?"
        rf"|(?i:inf(?:inity)?))\s*(?P<after>%|{CURRENCY})?(?P<trailing>-)?(?(open)\))\s*"
    )


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


class _Layout(NamedTuple):
    """Where a shape has the characters that Python's `float` needs."""

    places: tuple[int, ...]
    is_negative: bool
    unit: str
    is_plain_whole: bool


@lru_cache(maxsize=4096)
def _layout(shape: str, decimal: str) -> _Layout | None:
    found = _PATTERNS[decimal].fullmatch(shape)
    if found is None or sum(map(bool, found.group("open", "sign", "inner", "trailing"))) > 1:
        return None
    places = tuple(
        at for at in range(*found.span("body")) if shape[at].isalnum() or shape[at] in f"+-{decimal}"
    )
    is_negative = bool(found["open"] or found["trailing"]) or (found["sign"] or found["inner"] or "+") != "+"
    unit = "".join(filter(None, found.group("outer", "before", "after"))).strip()
    return _Layout(places, is_negative, unit, shape.strip().lstrip("+-").isdigit())


def parse_numbers(texts: Shapes, decimal: str | None = None) -> Parsed:
    """Return the numbers, with the decimal mark that reads the most. A given one wins a tie."""
    sizes = np.bincount(texts.codes).tolist()
    layouts = {mark: _layouts(texts, mark, sizes) for mark in ".,"}
    n_read = {mark: sum(sizes[at] for at in layouts[mark]) for mark in ".,"}
    marked = [at for at in layouts["."] | layouts[","] if re.search(r"[09][.,]|[.,]9", texts.shapes[at])]
    is_tied = bool(marked) and n_read["."] == n_read[","]
    mark = decimal if is_tied and decimal else "," if n_read[","] > n_read["."] else "."

    ambiguity = None
    if is_tied and not decimal:
        example = min(texts.texts[row] for at in marked for row in texts.members(at).tolist())
        units = {layout.unit for layout in layouts["."].values()}
        # A point is taken for decimals, and no price in dollars or pounds has a decimal comma.
        if "\N{EURO SIGN}" in units or ("," in example and not any(unit in "$£¥₹" for unit in units if unit)):
            ambiguity = Ambiguity(example, "decimal", (".", ","))

    chosen = layouts[mark]
    values = np.full(len(texts.codes), np.nan)
    for at, layout in chosen.items():
        characters = texts.characters(at, layout.places)
        characters[characters == ord(",")] = ord(".")
        with np.errstate(over="ignore"):
            sizes_read = characters.view(f"S{len(layout.places)}")[:, 0].astype(np.float64)
        values[texts.members(at)] = -sizes_read if layout.is_negative else sizes_read
    are_digits = all(layout.is_plain_whole for layout in chosen.values())
    return Parsed(
        _exact(texts, chosen, values),
        np.isnan(values) & ~texts.is_missing,
        decimal=mark if marked else None,
        ambiguity=ambiguity,
        digit_shapes=tuple(texts.shapes[at].strip().lstrip("+-") for at in chosen) if are_digits else (),
        may_mark_thousands=is_tied and not decimal and any("." in texts.shapes[at] for at in marked),
        unit=max((layout.unit for layout in chosen.values()), default=""),
    )


def _layouts(texts: Shapes, decimal: str, sizes: list[int]) -> dict[int, _Layout]:
    """Return the layout of each shape that is a number. Amounts in a second unit are not comparable."""
    short = ((at, shape) for at, shape in enumerate(texts.shapes) if len(shape) <= MAX_LENGTH)
    layouts = {at: layout for at, shape in short if (layout := _layout(shape, decimal))}
    units: Counter[str] = Counter()
    for at, layout in layouts.items():
        units[layout.unit] += sizes[at]
    unit = max(sorted(filter(None, units)), key=units.__getitem__, default="")
    return {at: layout for at, layout in layouts.items() if layout.unit in ("", unit)}


def _exact(texts: Shapes, layouts: dict[int, _Layout], values: np.ndarray) -> Series:
    """Return the column of these floats, in which whole numbers that they may have rounded are integers."""
    wide = [
        at for at, layout in layouts.items() if layout.is_plain_whole and len(layout.places) > EXACT_DIGITS
    ]
    if not wide:
        return Series("number", values)
    exact = values.astype(object)
    for at in wide:
        exact[texts.members(at)] = [int(texts.texts[row]) for row in texts.members(at).tolist()]
    return Series("number", exact, np.isnan(values))
