"""`fastforest predict`."""

import csv
import io
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from fastforest import load
from fastforest._cli import predictions
from fastforest._cli.batches import read_batches
from fastforest._cli.destination import check_output, whole_output
from fastforest._cli.matching import LevelMatcher, expectation, match_columns
from fastforest._cli.source import NOT_TABLES, PARQUET, Source, opened
from fastforest._input.schema import Schema
from fastforest._input.unseen import batched_warnings

# About this many cells, read and written, are in memory at once. Fewer would leave threads idle.
BATCH_CELLS = 1_000_000


def run(options: Namespace) -> None:
    """Write a saved model's prediction for each row of a file."""
    if options.output is not None:
        check_output(options.output, options.file, options.model)
        if Path(options.output).suffix.lower() in (*PARQUET, *NOT_TABLES, ".gz"):
            raise ValueError(f"predict writes plain CSV, so --output {options.output!r} should end in .csv.")
    model = load(options.model)
    state = model._fitted
    if options.probabilities and not state.classes:
        raise ValueError(f"--probabilities needs a classifier, not {type(model).__name__}.")
    header = predictions.header(model, options.probabilities)
    n_rows = max(1, BATCH_CELLS // (state.schema.n_columns + len(header)))
    expected = expectation(state.schema)
    with opened(options, expected) as source, whole_output(options.output) as output, batched_warnings():
        output.write(_as_csv([header]))
        for table in _tables(source, state.schema, n_rows):
            output.write(_as_csv(predictions.rows(model, table, options.probabilities)))


def _tables(source: Source, schema: Schema, n_rows: int) -> Iterator[Any]:
    positions = match_columns(source, schema)
    columns = list(map(schema.column, range(schema.n_columns)))
    stored = source.layout.stored
    texts = [at for at, column in enumerate(columns) if column.holds == "text" and source.layout.is_text]
    levels = {at: LevelMatcher(columns[at]) for at in texts}
    for batch in read_batches(source, columns, positions, n_rows):
        arrays = batch.columns
        for at, column in enumerate(columns):
            if at in levels:
                arrays[at] = levels[at].match(arrays[at])
            elif column.holds == "duration":
                has_unit = source.layout.holds_durations(positions[at])
                arrays[at] = arrays[at].cast(stored[positions[at]] if has_unit else pa.duration("us"))
        yield pa.table(arrays, names=schema.names or batch.schema.names)


def _as_csv(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
