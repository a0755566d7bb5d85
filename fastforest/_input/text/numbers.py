"""Numbers in text: with marks of thousands, either decimal mark, and a sign and a unit around them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from math import nan
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest._input.cells import EXACT_DIGITS
from fastforest._input.series import Form, Parsed, Series
from fastforest._input.text.reading import Ambiguity, Counts, Reading, few, vote
from fastforest._input.text.shapes import MAX_LENGTH, Shapes, shape_of

CURRENCY_SIGNS = "$\xa2\xa3\xa4\xa5\u0e3f\uffe0\uffe1\uffe5" + "".join(map(chr, range(0x20A0, 0x20C1)))
CURRENCY_NAMES = (
    "CHF", "JPY", "CNY", "INR", "CAD", "AUD", "NZD", "BRL", "MXN", "SEK", "NOK", "DKK", "PLN", "CZK", "HUF",
    "RUB", "TRY", "ZAR", "KRW", "kr", "z\u0142", "K\u010d", "Rs", "Rp", "RM", "Fr", "Ft", "\u5186", "\u5143",
)  # fmt: skip
_CURRENCY = re.compile("|".join([f"[A-Z]{{0,3}}[{CURRENCY_SIGNS}]", *CURRENCY_NAMES]))
SYNONYMS = {"US$": "$", "USD": "$", "EUR": "€", "GBP": "£"}
# Amounts in these are written with a decimal point.
POINT_CURRENCIES = frozenset({"$", "£", "¥", "₹", "JPY", "CNY", "INR", "Rs", "AUD", "NZD", "A$", "NZ$"})
# The level of a bare number, among numbers of several units.
NO_UNIT = "no unit"
SPACES = " \t\r\n\xa0\u2009\u202f"
# What typesetters and word processors write for a minus.
DASHES = "\N{MINUS SIGN}\N{EN DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}"
_PLAIN = str.maketrans(DASHES, "-" * len(DASHES), SPACES)
# A plural's s, or an abbreviation's point.
_ENDING = re.compile(r"(?:(?<=[a-z]{2})s)?(?:(?<=[^\W\d])\.)?\Z")
_SIGNED = re.compile(r"([-+]?)(.*?)([-+]?)", re.DOTALL)

THOUSANDS = " '\u2019\xa0\u2009\u202f"
_OTHER_MARK = {".": ",", ",": "."}
# A bound, as in <5, is a stray among exact values, and so is a range.
_NO_SECOND_UNIT = re.compile(r"[<>≤≥~+0-9]")


class Affix(NamedTuple):
    """A number's unit, its sign, and whether that is the brackets which accountants write for a minus."""

    unit: str
    sign: int = 1
    is_bracketed: bool = False

    def under(self, reading: Reading) -> "Affix | None":
        """Return what it means to a reading, or None if that does not have its unit."""
        if self.is_bracketed and f"({self.unit})" in reading.units:
            return Affix(f"({self.unit})")
        accepts_any = (
            not any(reading.units) and is_money(self.unit) and not (self.unit == "%" and reading.units)
        )
        return self if accepts_any or not self.unit or self.unit in reading.units else None


def read_affix(before: str, after: str) -> Affix | None:
    """Return the meaning of the text before and after a number, whatever its spaces. None if it has none."""
    before, after = (text.strip().translate(_PLAIN) for text in (before, after))
    if re.fullmatch(r"[^()]*\([^()+-]*", before) and re.fullmatch(r"[^()-]*\)[^()]*", after):
        return Affix(_unit(before.replace("(", "") + after.replace(")", "")), -1, True)
    found = _SIGNED.fullmatch(before)
    assert found
    signs, unit = found[1] + found[3], _unit(found[2] + after)
    if after.endswith("-") and is_money(without := _unit(found[2] + after[:-1])):
        signs, unit = signs + "-", without
    # Marks alone are a slip of the hand, and an address is no amount.
    if len(signs) > 1 or "@" in unit or (unit and not unit.strip("-.,:'")):
        return None
    return Affix(unit, -1 if signs == "-" else 1)


def is_currency(unit: str) -> bool:
    """Return whether a unit is a currency's sign or name."""
    return bool(_CURRENCY.fullmatch(unit))


def is_money(unit: str) -> bool:
    """Return whether a unit is a currency, a percent sign or nothing: those in which accounts are written."""
    return unit in ("", "%") or is_currency(unit)


def _unit(text: str) -> str:
    text = _ENDING.sub("", text, count=1)
    return SYNONYMS.get(text, text)


def _pattern(decimal: str) -> re.Pattern[str]:
    grouped = rf"99?9?(?P<group>[{_OTHER_MARK[decimal]}{THOUSANDS}])[09]99(?:(?P=group)[09]99)*"
    # India groups by two above the thousands.
    grouped += r"|99?(?:,99)+,999" if decimal == "." else ""
    # In Rs.500 the point is the word's. A unit may have a number of its own, as m2 and /10 do.
    return re.compile(
        rf"(?P<before>[^09]*?)(?P<body>(?P<whole>{grouped}|[09]+|(?<![^\W\d])(?=[{decimal}]9))"
        rf"(?P<fraction>[{decimal}]9*)?(?P<power>[eE][-+]?[09]+)?)(?:(?<=[.,])[-{DASHES}])?"
        r"(?P<after>[^09]*|\s*(?:/|[^\W\d])[^09]*[09]+[^09]*)"
    )


_PATTERNS = {mark: _pattern(mark) for mark in ".,"}
_INFINITY = re.compile(r"(?P<before>\s*[-+]?)(?P<body>(?i:inf(?:inity)?))(?P<after>\s*)")


class _Layout(NamedTuple):
    """Where a shape has its number, and the characters of it that Python's `float` needs."""

    start: int
    stop: int
    places: tuple[int, ...]
    affix: Affix | None  # None if it has digits, which a shape does not show.
    is_whole: bool
    is_marked: bool


class _Group(NamedTuple):
    """The texts that have one shape and one affix."""

    shape: int
    members: NDArray[np.intp]
    layout: _Layout
    affix: Affix


def parse_numbers(texts: Shapes, reading: Reading) -> Parsed:
    """Return the number in each text. Those that are too long for a float come as integers."""
    values = np.full(len(texts.codes), np.nan)
    units = np.full(len(values), None) if reading.units[1:] else None
    ambiguous, wide = [], dict[int, int]()
    for mark in reading.decimal or ",.":
        for shape, members, layout, found in _groups(texts, mark):
            if (affix := found.under(reading)) is None:
                continue
            if layout.is_marked and not np.isnan(values[members[0]]):  # The comma has read it too.
                usual = _usual_mark(_mark_of(texts.shapes[shape], layout), affix.unit, has_hundreds=True)
                ambiguous += [] if usual else [texts.texts[members[0]]]
                if usual == ",":
                    continue
            characters = texts.characters(shape, layout.places, members)
            characters[characters == ord(",")] = ord(".")
            digits = characters.view(f"S{len(layout.places)}")[:, 0]
            with np.errstate(over="ignore"):
                values[members] = affix.sign * digits.astype(np.float64)
            if units is not None:
                units[members] = affix.unit or NO_UNIT
            if layout.is_whole and len(layout.places) > EXACT_DIGITS:
                wide |= {at: affix.sign * int(own) for at, own in zip(members, digits.tolist(), strict=True)}
    series = Series("number", values, reading=reading)
    if wide:
        series = replace(series, values=values.astype(object), missing=np.isnan(values))
        series.values[list(wide)] = list(wide.values())
    ambiguity = Ambiguity(min(ambiguous), "decimal", (".", ",")) if ambiguous else None
    return Parsed(series, np.isnan(values) & ~texts.is_missing, ambiguity, units)


@lru_cache(maxsize=4096)
def number_in(cell: object, reading: Reading) -> float:
    """Return what `parse_numbers` finds in one level, such as week 12. A whole number needs no arrays."""
    if not isinstance(cell, str):
        return nan
    layout = _layout(shape_of(cell), reading.decimal or ".")
    if layout and layout.is_whole and layout.affix and (affix := layout.affix.under(reading)):
        return affix.sign * float(cell[layout.start : layout.stop])
    return float(parse_numbers(Shapes([cell]), reading).series.values[0])


def choose_numbers(texts: Shapes, counts: Counts, decimal: str | None = None) -> Parsed:
    """Return the numbers, by the reading that suits the most rows. A given decimal mark wins a tie."""
    found = {mark: [own for own in _groups(texts, mark) if not _is_code(texts, own)] for mark in ".,"}
    mark, ambiguity = _choose_mark(texts, counts, found, decimal)
    groups = found[mark or "."]
    reading = Reading(True, mark, _choose_units(texts, groups, counts))
    groups = [group for group in groups if group.affix.under(reading)]
    parsed = parse_numbers(texts, replace(reading, decimal=mark or "."))
    shows_mark = _n_rows([own for own in groups if own.layout.is_marked], counts) > few(counts.sum())
    series, form = replace(parsed.series, reading=reading), _form(texts, groups, counts, reading)
    return replace(parsed, series=series, ambiguity=ambiguity, form=form, shows_mark=shows_mark)


@lru_cache(maxsize=4096)
def _layout(shape: str, decimal: str) -> _Layout | None:
    found = len(shape) <= MAX_LENGTH and (_PATTERNS[decimal].fullmatch(shape) or _INFINITY.fullmatch(shape))
    if not found or (affix := read_affix(found["before"], found["after"])) is None:
        return None
    (start, stop), body = found.span("body"), found["body"]
    places = tuple(at for at in range(start, stop) if shape[at].isalnum() or shape[at] in f"+-{decimal}")
    is_shown = not re.search("[09]", found["after"])
    return _Layout(start, stop, places, affix if is_shown else None, body.isdigit(), bool({*body} & {*".,"}))


def _groups(texts: Shapes, decimal: str) -> Iterator[_Group]:
    for at, shape in enumerate(texts.shapes):
        if (layout := _layout(shape, decimal)) is None:
            continue
        if layout.affix:
            yield _Group(at, texts.members(at), layout, layout.affix)
            continue
        by_ending = defaultdict(list)
        for member in texts.members(at).tolist():
            by_ending[texts.texts[member][layout.stop :]].append(member)
        for ending, members in by_ending.items():
            if affix := read_affix(shape[: layout.start], ending):
                yield _Group(at, np.array(members), layout, affix)


def _is_code(texts: Shapes, group: _Group) -> bool:
    """Return whether letters run into the number from the left, as in P0001, shop-03 and v3.10."""
    before = texts.shapes[group.shape][: group.layout.start]
    return bool(re.search(r"[^\W\d][^\s\w$]*_*\Z", before)) and not is_money(group.affix.unit)


def _mark_of(shape: str, layout: _Layout) -> str:
    return "," if "," in shape[layout.start : layout.stop] else "."


def _usual_mark(shown: str, unit: str, has_hundreds: bool, keeps_zeros: bool = False) -> str | None:
    """Return the decimal mark that convention suggests for numbers such as 1.234, or None."""
    # Whoever writes 950 for 950.000 does not write 1.200 for 1.2. And money seldom has three decimals.
    if has_hundreds and (keeps_zeros or (is_currency(unit) and unit not in POINT_CURRENCIES)):
        return _OTHER_MARK[shown]
    return "." if unit in POINT_CURRENCIES or (shown == "." and not is_currency(unit)) else None


def _choose_mark(
    texts: Shapes, counts: Counts, found: dict[str, list[_Group]], given: str | None
) -> tuple[str | None, Ambiguity | None]:
    marked = {mark: [group for group in groups if group.layout.is_marked] for mark, groups in found.items()}
    if not any(marked.values()):
        return given, None
    best = vote({mark: _n_rows(groups, counts) for mark, groups in marked.items()})
    if len(best) == 1 or given:
        return given if given in best else best[0], None
    both = {group.shape for group in marked[","]}
    two_way = [group for group in marked["."] if group.shape in both]
    if not two_way:
        return ".", None
    top = max(two_way, key=lambda group: (counts[group.members].sum(), texts.shapes[group.shape]))
    n_rows, n_marked = _n_rows(found["."], counts), _n_rows(marked["."], counts)
    ends = [texts.characters(own.shape, [own.layout.stop - 1], own.members)[:, 0] for own in two_way]
    n_zeros = sum(counts[own.members[end == ord("0")]].sum() for own, end in zip(two_way, ends, strict=True))
    shown = _mark_of(texts.shapes[top.shape], top.layout)
    # Amounts just short of a thousand are many and varied, which a 0 or a 999 for "none" is not.
    hundreds = [
        own for own in found["."] if texts.shapes[own.shape][own.layout.start : own.layout.stop] == "999"
    ]
    n_varied = sum(len(own.members) for own in hundreds)
    has_hundreds = _n_rows(hundreds, counts) > few(n_rows) and n_varied > min(3, few(len(counts)))
    usual = _usual_mark(shown, top.affix.unit, has_hundreds, n_zeros > few(n_marked))
    example = min(texts.texts[at] for at in top.members.tolist())
    if usual and is_currency(top.affix.unit):
        return usual, None
    # Without a currency as evidence, the table's other columns may still override it.
    mark = usual or "."
    return mark, Ambiguity(example, "decimal", (mark, _OTHER_MARK[mark]), usual is not None)


def _choose_units(texts: Shapes, groups: list[_Group], counts: Counts) -> tuple[str, ...]:
    """Return the commonest unit, and any others that more than a few rows have."""
    n_rows, n_texts = Counter[str](), Counter[str]()
    for group in (own for own in groups if texts.shapes[own.shape].strip() != "0"):  # Zero needs no unit.
        n_rows[group.affix.unit] += int(counts[group.members].sum())
        n_texts[group.affix.unit] += len(group.members)
    enough = few(n_rows.total())
    # Words that go with one number only, as in 5more, are no unit.
    units = sorted(unit for unit in n_rows if is_money(unit) or n_texts[unit] > 1)
    top = max(units, key=n_rows.__getitem__, default="")
    # Brackets around every number are no minus, except in accounts.
    in_brackets = [group for group in groups if group.affix == Affix(top, -1, True)]
    if in_brackets and not is_currency(top) and _n_rows(in_brackets, counts) >= n_rows.total() - enough:
        return (f"({top})",)
    if re.search("[0-9]", top):
        return (top,) if n_rows[top] >= n_rows.total() - enough else ("",)
    others = [unit for unit in units if n_rows[unit] > enough and not _NO_SECOND_UNIT.search(unit)]
    chosen = {top, *others}
    # An amount with no sign is in the one currency that the others have.
    return tuple(sorted(chosen - {""} if len(chosen) == 2 and any(map(is_currency, chosen)) else chosen))


def _form(texts: Shapes, groups: list[_Group], counts: Counts, reading: Reading) -> Form:
    def n_rows(pattern: str) -> int:
        return _n_rows([own for own in groups if re.fullmatch(pattern, texts.shapes[own.shape])], counts)

    n_all = _n_rows(groups, counts)
    if 2 * n_rows(rf"\s*[-+]?[09]{{{EXACT_DIGITS + 1},}}(\.9)?\s*") > n_all:
        return "codes"
    are_whole = _n_rows([group for group in groups if group.layout.is_whole], counts) >= n_all - few(n_all)
    if not are_whole or any(unit and is_money(unit) for unit in reading.units):
        return "amounts"
    return "labels" if 2 * n_rows(r"[^09]*[^\W\d][^09]*[09]+\W*") > n_all and any(reading.units) else "digits"


def _n_rows(groups: list[_Group], counts: Counts) -> int:
    return sum(int(counts[group.members].sum()) for group in groups)
