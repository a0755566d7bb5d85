"""A training file as a table and a target, and the choice between classification and regression."""

import re
import shlex
from argparse import Namespace
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fastforest._cli.columns import Cells, cell_text, clean_cells, to_text_column, training_series
from fastforest._cli.layout import LayoutHints
from fastforest._cli.main import CLASSIFICATION, REGRESSION
from fastforest._cli.matching import REMEMBERED, as_frame, match_columns, opened_for
from fastforest._cli.output import as_text, counted, disambiguating_options
from fastforest._cli.source import Source, opened
from fastforest._engine.python_threads import map_in_threads
from fastforest._input.columns.learning import by_row, listed_positions
from fastforest._input.containers.table import SeriesFrame, take_cells
from fastforest._input.messages import MAX_LISTED, listing, printable, quoted, warn
from fastforest._input.series import Parsed, Series
from fastforest._input.targets.labels import encode_labels, find_labels, label_list
from fastforest._input.targets.outputs import Output
from fastforest._input.targets.values import check_amounts, outcomes_of
from fastforest._input.text.numbers import is_money
from fastforest._input.text.reading import Reading

# A target of whole numbers with more distinct values than this is taken for a quantity.
MAX_WHOLE_CLASSES = 20
# A target of text with more distinct labels than this, for each row, is taken for an identifier.
MAX_DISTINCT_SHARE = 0.9

_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_LIKELY_MARKERS = {"NA", "N/A", "n/a", "#N/A", "?", "NaN", "nan", "NULL", "null"}

# The file is read in batches of up to this many rows and cells. Arrow holds no more than 2 GB in one.
BATCH_ROWS, BATCH_CELLS = 65_536, 2**23


@dataclass(frozen=True)
class Target:
    """A target column."""

    name: str
    # Its cells, as they are written, in a pyarrow.ChunkedArray.
    labels: Any
    # An array of their values, unless they are names.
    numbers: Any = None
    # How those were read from text.
    parsed: Parsed | None = None
    # The texts among them that are no numbers.
    strays: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, labels: Any, series: Series, task: str | None) -> Self:
        """Return the target that has these cells, for a task that may be still to choose."""
        parsed = series.parsed
        values = by_row(parsed.series, series) if parsed else series
        if values.holds != "number" or (parsed and parsed.form in ("labels", "codes")):
            return cls(name, labels)
        numbers = values.filled(np.nan).astype(np.float64)
        if not parsed:
            return cls(name, labels, numbers)
        strays = tuple(sorted(map(str, series.values[parsed.is_stray])))
        if task == CLASSIFICATION or (task is None and _could_be_classes(len(series.values), len(labels))):
            # Where numbers would lose a word or a unit, or merge 3.1 with 3.10, the cells are names.
            texts = np.array(list(map(cell_text, series.values[parsed.series.present()])), object)
            n_labels = len(encode_labels(Output(texts, name))[0])
            has_unit = not all(map(is_money, parsed.series.reading.units))
            if strays or has_unit or n_labels > len(np.unique(numbers[numbers == numbers])):
                return cls(name, labels)
        return cls(name, labels, numbers, parsed, strays)

    def take(self, rows: NDArray[np.intp]) -> Self:
        """Return some rows."""
        return replace(self, labels=take_cells(self.labels, rows), numbers=self.numbers[rows])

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
            options = " ".join(f"--missing={shlex.quote(printable(cell))}" for cell in cells[:MAX_LISTED])
            raise ValueError(
                f"Regression needs plain, finite numbers, but {self.name!r} holds {quoted(cells[0])}. "
                f"Give {options} if that marks a missing value, or --task classification."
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


@dataclass(frozen=True)
class Training:
    """The rows of a file that have a target."""

    # The columns to learn from.
    X: SeriesFrame
    # The `Target`, or None if there is none.
    target: Any
    # The column of `--event`, if any, as it is written, in a pyarrow.ChunkedArray.
    events: Any
    # An array of the rows' weights, if the file declares any.
    weights: Any
    # How many rows had no target.
    n_left_out: int
    # What the model is to remember.
    file_options: dict[str, Any]


def read_training(options: Namespace, categorical_features: Any, task: str | None) -> Training:
    """Read `options.file`, for a task that may be still to choose."""
    given = tuple(name for name in (options.target, options.event) if name is not None)
    is_by_place = re.fullmatch(r"column\d+", options.target or "")
    with opened(options, LayoutHints(given, not is_by_place)) as source:
        targets = list(map(source.find, given))
        if len(set(targets)) < len(targets):
            raise ValueError(f"--target and --event are both {options.event!r}. Give the time as --target.")
        features = _features(source, targets)
        listed = listed_positions(categorical_features, len(features), [source.names[at] for at in features])
        return _read_rows(source, features, targets, sorted(listed), task)


def read_examples(options: Namespace, model: Any) -> tuple[SeriesFrame, NDArray[Any], Any]:
    """Return the X, y and weights of `options.file`, for a model that is already fitted."""
    schema, classes = model._fitted.schema, model._fitted.classes
    options.ignore = [*options.ignore, options.target]
    with opened_for(schema, options) as source:
        target, features = source.find(options.target), match_columns(source, schema)
        if target in features:
            raise ValueError(f"The tree takes {options.target!r} as input, so that is not its --target.")
        # Text stays text here, so that the model reads it as it did in training.
        as_written = list(range(len(features))) if source.is_text else []
        found = _read_rows(source, features, [target], as_written, CLASSIFICATION if classes else REGRESSION)
    y = found.target.as_labels() if classes else found.target.as_numbers()
    if classes:  # A model from Python has labels of any type. `explain_split` names one that it lacks.
        codes = find_labels(y.astype(str), np.array(list(map(as_text, label_list(classes[0])))))
        y = np.where(codes < 0, y.astype(object), classes[0].astype(object)[codes])
    return as_frame(schema, found.X.columns), y, found.weights


def _read_rows(
    source: Source, features: list[int], targets: list[int], listed: list[int], task: str | None
) -> Training:
    """Read the columns at these positions. The features that are `listed` are left as they are written."""
    options, positions = source.options, [*features, *targets]
    batches = list(source.batches(min(BATCH_ROWS, 1 + BATCH_CELLS // len(source.names)), positions))
    if not batches:
        raise ValueError(f"{options.file!r} has a header, but no rows.")
    columns = map_in_threads(
        lambda chunks: clean_cells(_joined(chunks), options.missing, source.is_text),
        list(zip(*batches, strict=True)),
        pa.cpu_count(),
    )
    del batches
    names, width, n_rows = [source.names[at] for at in positions], len(features), len(columns[0])
    written = [to_text_column(cells) if isinstance(cells, list) else cells for cells in columns[width:]]
    rows = np.flatnonzero(np.all([np.ones(n_rows, bool), *(own.is_valid() for own in written)], axis=0))
    if len(rows) < n_rows:
        columns = [take_cells(cells, rows) for cells in columns]
    no_target = ValueError(f"{options.file!r} has no row with a value in {options.target!r}.")
    if not len(rows):
        raise no_target

    nominal = [at for at, position in enumerate(positions) if position in source.nominal]
    data = training_series(columns[: width + 1], names, {*listed, *nominal}, options, source.is_text)
    for at, series in enumerate(data):
        data[at] = _as_declared(series, at in nominal, at in listed, source, f"column {names[at]!r}")
    _refuse_ambiguous(data[: width if task == CLASSIFICATION else None], names, width, listed)
    X, target = SeriesFrame(names[:width], data[:width]), None
    if targets:
        target = Target.of(options.target, take_cells(written[0], rows), data[width], task)
        if target.numbers is not None and not target.strays and np.isnan(target.numbers).any():
            kept = np.flatnonzero(~np.isnan(target.numbers))
            X, target, rows = X.take(kept), target.take(kept), rows[kept]
        if not len(rows):
            raise no_target
    events = take_cells(written[1], rows) if written[1:] else None
    weights = None if source.weights is None else np.array(source.weights)[rows]
    return Training(X, target, events, weights, n_rows - len(rows), _file_options(options, source, targets))


def _joined(parts: tuple[Cells, ...]) -> Cells:
    if isinstance(parts[0], list):
        return list(chain.from_iterable(parts))
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


def _as_declared(series: Series, is_nominal: bool, is_listed: bool, source: Source, where: str) -> Series:
    """Return a column with what its file says of it."""
    if series.typed is not None and series.parsed is None:  # Words with a few numbers among them are words.
        return replace(series, values=np.array(to_text_column(series.values.tolist()), object), typed=None)
    if series.parsed:
        source.refuse_hidden_percents(series, series.parsed.series.reading, where)
    elif source.may_hide_percents and series.holds == "number" and not is_listed:
        return replace(series, reading=Reading(units=("",)))  # So a later "25%" is not compared with 0.25.
    return replace(series, declared="nominal") if is_nominal else series


def _refuse_ambiguous(data: list[Series], names: list[str], width: int, listed: list[int]) -> None:
    found = {at: series.parsed.ambiguity for at, series in enumerate(data) if series.parsed}
    ambiguous = {at: ambiguity for at, ambiguity in found.items() if ambiguity and not ambiguity.is_settled}
    if not ambiguous:
        return
    faults = [
        f"Column {names[at]!r} {own.cause()}. Give {disambiguating_options(own)}."
        for at, own in ambiguous.items()
    ]
    texts = [names[at] for at in [*listed, *ambiguous] if at < width]
    value = repr(texts) if re.search(r"[,\[]", "".join(texts)) else ",".join(texts)
    ways = [f"--set {shlex.quote(f'categorical_features={value}')}"] if min(ambiguous) < width else []
    ways += ["--task classification"] if width in ambiguous else []
    raise ValueError(f"{' '.join(faults)} To keep such a column as text, give {' and '.join(ways)}.")


def _file_options(options: Namespace, source: Source, targets: list[int]) -> dict[str, Any]:
    given = vars(options) | {"target": None, "event": None}
    if not source.has_header:
        given |= {"width": len(source.names), **dict(zip(("target", "event"), targets, strict=False))}
    return {name: own for name, own in given.items() if name in REMEMBERED and own not in (None, [])}


def _features(source: Source, targets: list[int]) -> list[int]:
    features = [position for position in source.kept() if position not in targets]
    # Row numbers, as pandas and R write them, would leak a sorted target.
    unnamed = [at for at in features if re.fullmatch(r"(Unnamed: \d+(\.\d+)*|\.\.\.1)?", source.written[at])]
    if source.has_header and unnamed:
        warn(f"Left out what has no name in the header: {listing([source.names[at] for at in unnamed])}.")
        features = [position for position in features if position not in unnamed]
    if not features:
        beside = " beside the target" if targets else ""
        raise ValueError(f"{source.options.file!r} has no column to learn from{beside}.")
    return [source.find(source.names[position]) for position in features]
