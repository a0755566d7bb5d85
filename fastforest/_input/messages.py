"""Helpers for the wording and the placing of errors and warnings."""

import inspect
import warnings
from collections.abc import Sequence

MAX_LISTED = 5


def listing(items: Sequence[object]) -> str:
    """Return the first few items, quoted, with a count of the others."""
    shown = ", ".join(map(repr, items[:MAX_LISTED]))
    return shown if len(items) <= MAX_LISTED else f"{shown} and {len(items) - MAX_LISTED} more"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the line which called into the package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("fastforest."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
