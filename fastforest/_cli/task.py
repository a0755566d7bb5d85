"""Classification or regression, and the target in the form that each needs."""

import re
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fastforest._cli.columns import text_of
from fastforest._cli.messages import counted, missing_options
from fastforest._cli.models import CLASSIFICATION, REGRESSION
from fastforest._input.columns.deciding import by_row
from fastforest._input.containers.arrow_rows import take_rows
from fastforest._input.messages import quoted, warn
from fastforest._input.series import Series
from fastforest._input.targets.labels import encode_labels
from fastforest._input.targets.outcomes import outcomes_of
from fastforest._input.targets.outputs import Output
from fastforest._input.targets.values import check_amounts
from fastforest._input.text.parsed import Parsed
from fastforest._input.text.units import is_money

# A target of whole numbers with more distinct values than this is taken for a quantity.
MAX_WHOLE_CLASSES = 20
# A target of text with more distinct labels than this, for each row, is taken for an identifier.
MAX_DISTINCT_SHARE = 0.9

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_LIKELY_MARKERS = {"NA", "N/A", "n/a", "#N/A", "?", "NaN", "nan", "NULL", "null"}


@dataclass(frozen=True)
class Target:
    """A target column.

    Attributes
    ----------
    labels : pyarrow.ChunkedArray
        Its cells, as they are written.
    numbers : ndarray or None
        Their values, unless they are names.
    parsed : Parsed or None
        How those were read from text.
    strays : tuple of str
        The texts among them that are no numbers.
    """

    name: str
    labels: Any
    numbers: Any = None
    parsed: Parsed | None = None
    strays: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, labels: Any, series: Series, task: str | None) -> Self:
        """Return the target that has these cells, for a task that may be still to choose."""
        parsed = series.parsed
        values = by_row(parsed.series, series) if parsed else series
        if values.holds != "number" or (parsed and parsed.form in ("labels", "codes")):
            return cls(name, labels)
        numbers = values.spread(np.where(values.present(), values.values, np.nan).astype(np.float64), np.nan)
        if not parsed:
            return cls(name, labels, numbers)
        strays = tuple(sorted(map(str, series.values[parsed.is_stray])))
        if task == CLASSIFICATION or (task is None and _could_be_classes(len(series.values), len(labels))):
            # Where numbers would lose a word or a unit, or merge 3.1 with 3.10, the cells are names.
            texts = np.array(list(map(text_of, series.values[parsed.series.present()])), object)
            n_labels = len(encode_labels(Output(texts, name))[0])
            has_unit = not all(map(is_money, parsed.series.reading.units))
            if strays or has_unit or n_labels > len(np.unique(numbers[numbers == numbers])):
                return cls(name, labels)
        return cls(name, labels, numbers, parsed, strays)

    def take(self, rows: NDArray[np.intp]) -> Self:
        """Return some rows."""
        return replace(self, labels=take_rows(self.labels, rows), numbers=self.numbers[rows])

    def choose_task(self) -> tuple[str, str]:
        """Return the task that the target suggests, and the reason."""
        if self.numbers is None:
            n_rows, n_labels = len(self.labels), len(pc.unique(self.labels.cast(pa.large_string())))
            if n_labels > max(MAX_WHOLE_CLASSES, MAX_DISTINCT_SHARE * n_rows):
                raise ValueError(
                    f"The target has {n_labels:,} distinct labels in {n_rows:,} rows, too many to learn "
                    "from. Choose another --target, or insist with --task classification."
                )
            return CLASSIFICATION, "it holds labels"
        distinct = np.unique(self.numbers)
        if len(distinct) > 2 and (distinct != np.floor(distinct)).any():
            return REGRESSION, "it holds fractions"
        task = CLASSIFICATION if _could_be_classes(len(distinct), len(self.numbers)) else REGRESSION
        return task, f"it holds {counted(len(distinct), 'distinct number')}"

    def as_numbers(self) -> NDArray[np.float64]:
        """Return a regressor's y."""
        if self.numbers is None or self.strays or not np.isfinite(self.numbers).all():
            row = 0 if self.numbers is None else int(np.isfinite(self.numbers).argmin())
            cells = self.strays or (str(self.labels[row]),)
            raise ValueError(
                f"Regression needs plain, finite numbers, but {self.name!r} holds {quoted(cells[0])}. "
                f"Give {missing_options(cells)} if that marks a missing value, or --task classification."
            )
        if self.parsed:
            check_amounts(self.parsed, f"column {self.name!r}", ", or give --task classification")
        return self.numbers

    def as_labels(self) -> NDArray[Any]:
        """Return a classifier's y: the labels as they were written."""
        if pa.types.is_integer(self.labels.type) or pa.types.is_boolean(self.labels.type):
            return self.labels.to_numpy()
        classes, codes = encode_labels(Output(self.labels.cast(pa.large_string()), repr(self.name)))
        for marker in sorted(_LIKELY_MARKERS.intersection(classes)):
            warn(
                f"{marker!r} is one of the classes. If it marks a missing target, give --missing {marker!r}."
            )
        # Integers that print as they were written serve better than text: they sort, and Python expects them.
        return (classes.astype(np.int64) if all(map(_PLAIN_INTEGER.fullmatch, classes)) else classes)[codes]

    def as_outcomes(self, events: Any, event: str) -> NDArray[np.float64]:
        """Return each row's event, as 1 or 0, and its time."""
        times = self.labels if self.numbers is None or self.strays else self.as_numbers()
        outcomes = outcomes_of(
            Output(events, f"--event {event!r}"),
            Output(times, f"--target {self.name!r}"),
            "Give the time as --target, and the yes or no as --event.",
        )
        if not outcomes[:, 0].any():
            raise ValueError(
                f"--event {event!r} has no events: every row is censored, so there is no risk to learn. "
                "Give a column that is yes or 1 where the event happened."
            )
        return outcomes


def _could_be_classes(n_distinct: int, n_rows: int) -> bool:
    return n_distinct <= max(2, min(MAX_WHOLE_CLASSES, n_rows // 2))  # Classes repeat.
