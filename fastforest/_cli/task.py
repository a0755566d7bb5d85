"""Classification or regression, and the target in the form that each needs."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fastforest._cli.messages import counted
from fastforest._cli.models import CLASSIFICATION, REGRESSION
from fastforest._cli.training import Training
from fastforest._input.messages import quoted, warn
from fastforest._input.targets.outcomes import outcomes_of
from fastforest._input.targets.outputs import Output

# A target of whole numbers with more distinct values than this is taken for a quantity.
MAX_WHOLE_CLASSES = 20
# A target of text with more distinct labels than this, for each row, is taken for an identifier.
MAX_DISTINCT_SHARE = 0.9

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_LIKELY_MARKERS = {"NA", "N/A", "n/a", "#N/A", "?", "NaN", "nan", "NULL", "null"}


def choose_task(training: Training) -> tuple[str, str]:
    """Return the task that the target suggests, and the reason."""
    if not _holds_numbers(training.values):
        n_rows, n_labels = len(training.labels), len(pc.unique(training.labels))
        if n_labels > max(MAX_WHOLE_CLASSES, MAX_DISTINCT_SHARE * n_rows):
            raise ValueError(
                f"The target has {n_labels:,} distinct labels in {n_rows:,} rows, too many to learn from. "
                "Choose another --target, or insist with --task classification."
            )
        return CLASSIFICATION, "it holds labels"
    distinct = np.unique(_as_floats(training.values))
    if len(distinct) > 2 and (distinct != np.floor(distinct)).any():
        return REGRESSION, "it holds fractions"
    # Classes repeat.
    few = len(distinct) <= max(2, min(MAX_WHOLE_CLASSES, len(training.values) // 2))
    return CLASSIFICATION if few else REGRESSION, f"it holds {counted(len(distinct), 'distinct number')}"


def read_target(training: Training, task: str, name: str) -> NDArray[Any]:
    """Return the labels as they were written, or the numbers."""
    if task == CLASSIFICATION:
        return _as_labels(training.labels, training.values)
    row = 0
    if _holds_numbers(training.values):
        numbers = _as_floats(training.values)
        if np.isfinite(numbers).all():
            return numbers
        row = int(np.isfinite(numbers).argmin())
    raise ValueError(
        f"Regression needs plain, finite numbers, but {name!r} holds {quoted(str(training.labels[row]))}. "
        "Give --missing if that marks a missing value, or --task classification."
    )


def read_survival(training: Training, event: str, time: str) -> NDArray[np.float64]:
    """Return each row's event, as 1 or 0, and its time."""
    outcomes = outcomes_of(
        Output(training.events, f"--event {event!r}"),
        Output(training.values, f"--target {time!r}"),
        "Give the time as --target, and the yes or no as --event.",
    )
    if not outcomes[:, 0].any():
        raise ValueError(
            f"--event {event!r} has no events: every row is censored, so there is no risk to learn. Give a "
            "column that is yes or 1 where the event happened."
        )
    return outcomes


def _holds_numbers(column: Any) -> bool:
    return any(test(column.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def _as_floats(column: Any) -> NDArray[np.float64]:
    return column.cast(pa.float64(), safe=False).to_numpy()


def _as_labels(column: Any, values: Any) -> NDArray[Any]:
    if pa.types.is_integer(column.type) or pa.types.is_boolean(column.type):
        return column.to_numpy()
    text = column.cast(pa.large_string())
    if _holds_numbers(values):
        # 1 and 1.0 are one class, which takes the shortest spelling.
        pairs = pa.table({"value": values, "text": text}).group_by(["value", "text"]).aggregate([])
        longest_first = sorted(pairs.to_pylist(), key=lambda pair: (-len(pair["text"]), pair["text"]))
        spelling = {pair["value"]: pair["text"] for pair in longest_first}
        text = pa.array(spelling.values()).take(pc.index_in(values, pa.array(list(spelling), values.type)))
    labels = pc.unique(text).to_pylist()
    for marker in sorted(_LIKELY_MARKERS.intersection(labels)):
        warn(f"{marker!r} is one of the classes. If it marks a missing target, give --missing {marker!r}.")
    # Integers that print as they were written serve better than text: they sort, and Python expects them.
    return (text.cast(pa.int64()) if all(map(_PLAIN_INTEGER.fullmatch, labels)) else text).to_numpy()
