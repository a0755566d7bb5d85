"""Numbers as text that is short and yet does not mislead."""

import math
from collections.abc import Sequence

MORE_DIGITS = "..."
# The fewest significant digits that a threshold keeps.
SIGNIFICANT = 3
# A midpoint this many steps of a float from a decimal of up to SHORT_DIGITS digits is taken to be it.
NOISE, SHORT_DIGITS = 2, 13


def number_text(number: float, decimals: int | None) -> str:
    """Return a rounded figure. One that would keep under two digits keeps two, so none passes for zero."""
    if decimals is None or not math.isfinite(number):
        return _in_full(number)
    rounded = round(float(number), decimals)
    if abs(rounded) < 10.0**-decimals * 9.5 and number and (decimals or not rounded):
        rounded = float(f"{number:.2g}")
    return _in_full(rounded)


def share_text(share: float, decimals: int | None) -> str:
    """Return a rounded share, with enough decimals that one short of 1 does not pass for it."""
    while decimals is not None and decimals < SHORT_DIGITS - 1 and round(share, decimals) == 1:
        decimals += 1
    return number_text(share, decimals)


def threshold_text(threshold: float, decimals: int | None, others: Sequence[float] = ()) -> tuple[str, bool]:
    """Return a threshold's digits, and whether the number that they spell is itself at or below it.

    Digits are cut and never rounded, with a mark that more follow. Enough stay to tell the threshold from
    a round number and from `others`.
    """
    if decimals is None or not math.isfinite(threshold):
        return _in_full(threshold), True
    short = float(f"{threshold:.{SHORT_DIGITS}g}")
    noise = NOISE * math.ulp(threshold)
    if abs(short - threshold) > noise or any(abs(short - other) <= 2 * noise for other in others):
        short = threshold
    text = _in_full(short)
    digits, mark, exponent = text.partition("e")
    if "." in digits:
        first = len(digits) - len(digits.lstrip("-0."))
        end = max(digits.index(".") + 1 + max(decimals, 1), first + SIGNIFICANT + ("." in digits[first:]))
        rivals = [rival for rival in map(_in_full, others) if rival.partition("e")[2] == exponent]
        while end < len(digits) and (
            digits[:end].replace(".", "").endswith(("00", "99"))
            or any(rival.startswith(digits[:end]) for rival in rivals)
        ):
            end += 1
        if len(digits) - end > len(MORE_DIGITS):
            return digits[:end] + MORE_DIGITS + mark + exponent, True
    return text, short <= threshold


def _in_full(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")
