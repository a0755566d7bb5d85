"""A survival target: for each row, whether the event happened and when, or else when follow-up ended."""

from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._input import cells
from fastforest._input.messages import listing
from fastforest._input.targets.labels import encode_labels, label_list
from fastforest._input.targets.outputs import Output, plain_values, refuse_missing, split_outputs
from fastforest._input.targets.values import read_number_column
from fastforest._input.text.parsing import BOOLEANS

EVENTS: dict[object, int] = {1: 1, 0: 0, "1": 1, "0": 0} | BOOLEANS
DAY = np.timedelta64(1, "D")


def read_outcomes(y: Any, n_rows: int) -> NDArray[np.float64]:
    """Return two columns: 1 for an event or 0 for a censored row, and the time."""
    event, time = _two_columns(y, n_rows)
    return outcomes_of(event, time, "Put the event first and the time second.")


def outcomes_of(event: Output, time: Output, if_swapped: str) -> NDArray[np.float64]:
    """Return the same from two columns. `if_swapped` is the advice for that mistake."""
    if plain_values(time).dtype == bool:
        raise _swapped(event, time, if_swapped)
    try:
        events = _read_events(event)
    except ValueError:
        if _holds_events(time):
            raise _swapped(event, time, if_swapped) from None
        raise
    times = _read_time_column(time)
    if times.min() < 0:
        row = int(np.argmax(times < 0))
        raise ValueError(
            f"{time.where} has a negative time ({times[row]}, row {row}). Count each row's time from the "
            "start of its follow-up."
        )
    return np.column_stack([events, times + 0.0])  # which makes 0 of -0


def read_times(times: ArrayLike) -> NDArray[np.float64]:
    """Return the times at which curves are asked for, as a 1-D array."""
    given = np.atleast_1d(cells.as_array(times, "times"))
    if given.ndim > 1 or not len(given):
        raise ValueError(f"times has shape {given.shape}. Pass a number, or a list such as [30, 365].")
    values = _read_time_column(Output(given, "times"))
    if values.min() < 0:
        raise ValueError(f"times must not be negative, but holds {values.min()}.")
    return values


def _two_columns(y: Any, n_rows: int) -> list[Output]:
    if isinstance(y, np.ndarray) and y.dtype.names:
        names = y.dtype.names
        outputs = [Output(split_outputs(y[at], n_rows)[0].column, f"y's field {at!r}") for at in names]
    else:
        outputs = split_outputs(y, n_rows)
    if len(outputs) != 2:
        raise ValueError(
            f"y must have two columns or fields, the event and then the time, but has {len(outputs)}. "
            "Pass a structured array, or a frame such as table[['event', 'time']]."
        )
    return outputs


def _read_events(output: Output) -> NDArray[np.float64]:
    classes, codes = encode_labels(output, allow_fractions=True)
    labels = label_list(classes)
    keys = [label.strip().lower() if isinstance(label, str) else label for label in labels]
    if others := [label for label, key in zip(labels, keys, strict=True) if key not in EVENTS]:
        raise ValueError(
            f"{output.where} must say whether the event happened, as True or False, 1 or 0, or yes or no, "
            f"but holds {listing(others)}. Compare it with the value that means an event."
        )
    return np.array([EVENTS[key] for key in keys], np.float64)[codes]


def _holds_events(output: Output) -> bool:
    try:
        _read_events(output)
    except ValueError:
        return False
    return True


def _swapped(event: Output, time: Output, advice: str) -> ValueError:
    return ValueError(
        f"The event and the time seem to be swapped: {time.where} holds yes or no, but is taken for the "
        f"time, and {event.where} for the event. {advice}"
    )


def _read_time_column(output: Output) -> NDArray[np.float64]:
    column = plain_values(output)
    if column.dtype == object and all(isinstance(cell, timedelta) for cell in column):
        column = np.array([cell / timedelta(days=1) for cell in column])
    if column.dtype.kind == "M":
        raise ValueError(
            f"{output.where} holds dates. Subtract the date on which each row's follow-up began."
        )
    if column.dtype.kind == "m":
        refuse_missing(np.isnat(column), output.where)
        column = column / DAY
    return read_number_column(Output(column, output.where), "a time must be a number", "Correct it.")
