"""What the command tells its user."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from fastforest._input.messages import MAX_LISTED, printable
from fastforest._input.text.reading import Ambiguity


def log(message: str) -> None:
    """Write one line to standard error."""
    print(printable(" ".join(message.splitlines())), file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def missing_options(cells: Sequence[str]) -> str:
    """Return the options that make some cells missing, as a shell takes them."""
    return " ".join(f"--missing={shlex.quote(printable(cell))}" for cell in cells[:MAX_LISTED])


def settling_options(ambiguity: Ambiguity) -> str:
    """Return the option for each way to read a column."""
    option = ambiguity.setting.replace("_", "-")
    return " or ".join(f"--{option} '{choice}'" for choice in ambiguity.choices)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known word, with a space before it; or nothing."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
