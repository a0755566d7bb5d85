"""What stands around a number: its sign, and its unit."""

import re
from typing import NamedTuple

from fastforest._input.text.reading import Reading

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
