"""A target as class codes, as floats or as survival outcomes, and the quantiles or times asked of it."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import DataConversionWarning

from fastforest._input import cells
from fastforest._input.columns.learning import by_row, warn_of_ambiguity
from fastforest._input.containers import objects
from fastforest._input.messages import listing, quoted, warn
from fastforest._input.series import Parsed
from fastforest._input.targets.labels import Codes, Labels, encode_labels, find_labels, label_list
from fastforest._input.targets.outputs import Output, plain_values, refuse_missing, split_outputs
from fastforest._input.text.parsing import BOOLEANS, choose_amounts, parse
from fastforest._input.text.reading import Reading

# Sums of weighted squares must stay finite.
MAX_TARGET = 1e100
# In a table of up to this many rows, a class for nearly every row is no sign of a mistake.
SMALL_TABLE_ROWS = 20

EVENTS: dict[object, int] = {1: 1, 0: 0, "1": 1, "0": 0} | BOOLEANS
DAY = np.timedelta64(1, "D")


def read_numbers(y: ArrayLike, n_rows: int) -> NDArray[np.float64]:
    """Return a regression target as contiguous finite floats, with a column for each output."""
    return _side_by_side([read_number_column(output) for output in split_outputs(y, n_rows)])


def read_quantiles(quantiles: ArrayLike) -> NDArray[np.float64]:
    """Return one or more numbers from 0 to 1, as a 1-D array."""
    given = np.atleast_1d(cells.as_array(quantiles, "quantiles"))
    if given.ndim > 1 or not len(given):
        raise ValueError(f"quantiles has shape {given.shape}. Pass a number, or a list such as [0.05, 0.95].")
    values = cells.as_floats(given, "quantiles").astype(np.float64)
    if (outside := ~((values >= 0) & (values <= 1))).any():
        raise ValueError(
            f"quantiles must be from 0 to 1, but holds {given[outside.argmax()]}. "
            "For the 95th percentile, pass 0.95."
        )
    return values


def read_labels(y: ArrayLike, n_rows: int, known: Sequence[Labels] = ()) -> tuple[tuple[Labels, ...], Codes]:
    """Return each output's sorted classes, and the rows' indices among them, a column for each output.

    If `known` classes are given, they are the ones returned, and every label must be one of them.
    """
    outputs = split_outputs(y, n_rows)
    if known:
        check_output_count(len(outputs), len(known))
        return tuple(known), _side_by_side(list(map(_known_codes, outputs, known)))
    classes, codes = zip(*map(encode_labels, outputs), strict=True)
    for output, labels in zip(outputs, classes, strict=True):
        # The opening words are scikit-learn's, which its users' warning filters look for.
        if n_rows > SMALL_TABLE_ROWS and len(labels) > round(n_rows / 2):
            warn(
                "The number of unique classes is greater than 50% of the number of samples: "
                f"{output.where} has {len(labels)} in {n_rows} rows. If it is a quantity, use a regressor."
            )
    return classes, _side_by_side(codes)


def correct_rows(y: ArrayLike, predicted: Labels) -> NDArray[np.bool_]:
    """Return whether each row's predicted labels equal those of `y`, by value and in every output."""
    truths, guesses = split_outputs(y, len(predicted)), split_outputs(predicted, len(predicted))
    check_output_count(len(truths), len(guesses))
    correct = np.ones(len(predicted), dtype=bool)
    for truth, guess in zip(truths, guesses, strict=True):
        classes, guessed = encode_labels(guess, allow_fractions=True)
        labels, codes = encode_labels(truth, allow_fractions=_has_fractions(classes))
        (label,), (known,) = label_list(labels[:1]), label_list(classes[:1])
        if isinstance(label, str) != isinstance(known, str):
            raise ValueError(
                f"{truth.where} holds labels such as {label!r}, but the model's are such as {known!r}. "
                "Pass labels of the type that it was fitted on."
            )
        correct &= find_labels(labels, classes)[codes] == guessed
    return correct


def check_output_count(n_outputs: int, n_fitted: int) -> None:
    """Check that `y` has as many outputs as a fitted model."""
    if n_outputs != n_fitted:
        raise ValueError(
            f"y has {n_outputs} {'output' if n_outputs == 1 else 'outputs'}, but the model was fitted on "
            f"{n_fitted}. Pass the same columns, in the same order."
        )


def warn_of_column(y: ArrayLike) -> None:
    """Warn if a learner of one output was given a table of one column."""
    if tuple(getattr(y, "shape", ()))[1:] == (1,):
        # The opening words are scikit-learn's, which its checks and its users' filters look for.
        message = "A column-vector y was passed when a 1d array was expected. Its one column is used."
        warn(message, DataConversionWarning)


def _side_by_side(columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return columns[0].reshape(-1, 1) if len(columns) == 1 else np.column_stack(columns)


def read_number_column(
    output: Output,
    need: str = "a regressor needs numbers",
    advice: str = "Correct it, or use a classifier.",
    reading: Reading | None = None,
) -> NDArray[np.float64]:
    """Return a column as finite floats. `need` and `advice` go into the error for text.

    If the column is part of a longer one, `reading` is that of the whole.
    """
    column, where = plain_values(output), output.where
    if column.dtype.kind in "mM":
        raise ValueError(
            f"{where} holds dates or durations, but a regressor needs numbers. Convert it, to seconds say."
        )
    if column.dtype.kind in "OUT" and any(issubclass(own, str) for own in set(map(type, column.tolist()))):
        column = _parse_numbers(column, where, f"{need}. {advice}", reading)
    values = np.require(cells.as_floats(column, where), np.float64, ["C", "A"])
    if not np.abs(values).max() <= MAX_TARGET:
        refuse_missing(np.isnan(values), where)
        row = int(np.abs(values).argmax())
        raise ValueError(
            f"{where} must be finite and at most {MAX_TARGET:g} in size, but holds {values[row]} "
            f"(row {row}). Drop such rows, or scale y down."
        )
    return values


def check_amounts(parsed: Parsed, where: str, other_remedy: str = "") -> None:
    """Refuse a target whose numbers cannot be compared, and warn of one that reads two ways."""
    if (units := parsed.series.reading.units)[1:]:
        raise ValueError(
            f"{where} has several units ({listing(units)}). Convert it to one of them{other_remedy}."
        )
    warn_of_ambiguity(parsed, where)


def _parse_numbers(column: NDArray[Any], where: str, objection: str, reading: Reading | None) -> NDArray[Any]:
    series = objects.read(column.tolist(), where)
    if series.holds == "text":
        parsed = parse(series, "number", reading) if reading else choose_amounts(series)
        if parsed.is_stray.any() or parsed.form == "labels":
            row = int(series.spread(parsed.is_stray | (parsed.form == "labels"), False).argmax())
            raise ValueError(f"{where} holds text ({quoted(str(column[row]))}, row {row}), but {objection}")
        check_amounts(parsed, where)
        series = by_row(parsed.series, series)
    return series.filled(np.nan)


def _known_codes(output: Output, known: Labels) -> Codes:
    labels, codes = encode_labels(output, allow_fractions=_has_fractions(known))
    positions = find_labels(labels, known)
    if new := label_list(labels[positions < 0]):
        raise ValueError(
            f"{output.where} has classes that the earlier trees never saw: {listing(new)}. "
            "Fit with warm_start=False."
        )
    return positions[codes]


def _has_fractions(classes: Labels) -> bool:
    return classes.dtype.kind == "f" and bool((classes != np.floor(classes)).any())


def read_outcomes(y: Any, n_rows: int) -> NDArray[np.float64]:
    """Return a survival target: 1 for an event or 0 for a censored row, and the time of either."""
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
