"""What a command writes: messages, and results, which are written atomically and never over an input."""

import errno
import os
import re
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager
from difflib import get_close_matches
from pathlib import Path
from typing import BinaryIO, TextIO

from fastforest._input.messages import printable, warn
from fastforest._input.text.reading import Ambiguity
from fastforest._storage.streams import named_descriptor, replacing, spooling

# What a spreadsheet would compute. A lone sign, or one before a number or a word (+, -1, +ve), is a label.
_FORMULA = re.compile(r"\s*(=.|[-+@](?![\w .,]*\Z|[-+]*\Z|[\d.]+e[-+]\d+\Z))", re.DOTALL)


def log(message: str) -> None:
    """Write one line to standard error."""
    print(printable(" ".join(message.splitlines())), file=sys.stderr, flush=True)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def section(title: str, rows: list[tuple[str, str]]) -> list[str]:
    """Return the lines of a part of a report: its title, and two aligned columns."""
    width = max((len(printable(name)) for name, _ in rows), default=0)
    return ["", title, *(f"  {printable(name):<{width}}  {printable(fact)}" for name, fact in rows)]


def disambiguating_options(ambiguity: Ambiguity) -> str:
    """Return the option for each way to read a column."""
    option = ambiguity.setting.replace("_", "-")
    return " or ".join(f"--{option} '{choice}'" for choice in ambiguity.choices)


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known word, with a space before it; or nothing."""
    by_folded = {name.casefold(): name for name in known}
    nearest = get_close_matches(word.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""


def as_text(value: object) -> str:
    """Return a label or a cell as text. A missing one is empty."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return "" if value is None else str(value)


def escape_formulas(texts: list[str], subject: str) -> list[str]:
    """Return texts that a spreadsheet will not compute. `subject` is what the warning calls them."""
    if not (formulas := set(filter(_FORMULA.match, set(texts)))):
        return texts
    warn(f"{subject} is written after an apostrophe, or a spreadsheet would compute it.")
    return [f"'{text}" if text in formulas else text for text in texts]


def check_output(output: str, *inputs: str, option: str = "--output", takes_pipes: bool = True) -> None:
    """Refuse, before any long work, a path that would lose an input or cannot be written."""
    path = Path(output)
    for name in inputs:
        if path.is_file() and Path(name).exists() and path.samefile(name):
            raise ValueError(f"{option} {output!r} would replace the input {name!r}. Choose another path.")
    if path.is_dir() or output.endswith(("/", os.sep)):
        raise ValueError(f"{option} {output!r} is a folder. Give the path of a file.")
    if named_descriptor(output):
        return
    if _is_pipe_or_device(output) and not takes_pipes:
        raise ValueError(f"{option} {output!r} is a device, pipe or socket. Give an ordinary file.")
    if not path.parent.is_dir():
        raise ValueError(f"{option} {output!r} is in a folder that does not exist. Create it first.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), output)


def _is_pipe_or_device(output: str) -> bool:
    return Path(output).exists() and not Path(output).is_file()


def report_stream(output: str) -> TextIO:
    """Return standard output, or standard error if a report would be mixed into `output` there."""
    descriptor = named_descriptor(output)
    return sys.stderr if descriptor and os.path.samestat(Path(output).stat(), os.fstat(1)) else sys.stdout


def whole_output(output: str | None) -> AbstractContextManager[BinaryIO]:
    """Return a file whose bytes reach `output`, or standard output, only if its block succeeds."""
    return spooling(output) if output is None or _is_pipe_or_device(output) else replacing(output)
