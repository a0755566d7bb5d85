"""Formatting values for messages, and issuing warnings at the caller's line."""

import inspect
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeAlias

MAX_LISTED = 5
# A longer cell is cut short in a message.
MAX_QUOTED = 60

Caught: TypeAlias = tuple[str, type[Warning]]
_caught: ContextVar[list[Caught] | None] = ContextVar("caught", default=None)


def listing(items: Sequence[object]) -> str:
    """Return the first few items, quoted, with a count of the others."""
    shown = ", ".join(map(repr, items[:MAX_LISTED]))
    return shown if len(items) <= MAX_LISTED else f"{shown} and {len(items) - MAX_LISTED} more"


def quoted(text: str) -> str:
    """Return the start of a cell, in quotes."""
    return repr(text if len(text) <= MAX_QUOTED else text[:MAX_QUOTED] + "...")


def printable(value: object) -> str:
    """Return a value as one line, with control characters spelled out, so that no terminal obeys them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(value))


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the line which called into the package."""
    if (caught := _caught.get()) is not None:
        caught.append((message, category))
        return
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("fastforest."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def caught_warnings() -> Iterator[list[Caught]]:
    """Collect what this thread passes to `warn`. `warnings.catch_warnings` would take other threads' too."""
    caught: list[Caught] = []
    token = _caught.set(caught)
    try:
        yield caught
    finally:
        _caught.reset(token)
