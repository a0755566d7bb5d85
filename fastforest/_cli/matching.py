"""Matching a file's columns and levels to a model's."""

import re
from typing import Any

import pyarrow as pa

from fastforest._cli.layout import Expectation
from fastforest._cli.messages import counted
from fastforest._cli.source import Source
from fastforest._input.column import Column
from fastforest._input.messages import listing, warn
from fastforest._input.schema import Schema


def expectation(schema: Schema) -> Expectation:
    """Return what a model tells about the files that it will be given."""
    return Expectation(
        names=schema.names or schema.labels or (),
        # DuckDB takes any first row of text for a header, and that would lose its prediction.
        header=False if _had_no_header(schema) else None,
        min_columns=min(schema.n_columns, 2),
    )


def match_columns(source: Source, schema: Schema) -> list[int]:
    """Return the position in the file of each of the model's columns."""
    layout, kept, file = source.layout, source.kept(), repr(source.options.file)
    names = schema.names or schema.labels or ()
    all_named = bool(names) and all({name, name.strip()} & layout.positions.keys() for name in names)
    if layout.has_header and (all_named or (schema.names and not _had_no_header(schema))):
        return list(map(source.find, names))
    if len(kept) == schema.n_columns:
        if layout.has_header and source.options.header is None:
            _check_header(source)
        elif schema.names and not _had_no_header(schema):
            warn(f"{file} has no header, so its columns are taken to be {listing(names)}, in that order.")
        return kept
    if _had_no_header(schema):
        # The file is laid out as in training, with the target still in it.
        places = [int(name.removeprefix("column")) - 1 for name in names]
        if set(places) <= set(kept):
            return places
    raise ValueError(
        f"{file} has {counted(len(kept), 'column')} and the model has {schema.n_columns:,}, with no names to "
        "match them by. Leave out any others with --ignore, or give --header if the first row names them."
    )


def _had_no_header(schema: Schema) -> bool:
    return schema.names is not None and all(re.fullmatch(r"column[1-9][0-9]*", name) for name in schema.names)


def _check_header(source: Source) -> None:
    """Make sure that no row is lost unseen as a header that nothing confirms."""
    names = source.layout.written
    if any(re.fullmatch(r"[-+]?[0-9.,]+", name) for name in names):
        raise ValueError(
            f"The first row of {source.options.file!r} ({listing(names)}) may or may not be a header. "
            "Give --header or --no-header."
        )
    warn(f"The model has no column names, so the file's are taken in order: {listing(names)}.")


class LevelMatcher:
    """The levels of one column of text."""

    def __init__(self, column: Column) -> None:
        # A CSV file's cells come trimmed, but a model that was fitted elsewhere may have levels that are not.
        keys = list(map(str, column.code_of))
        self._level_of = {key.strip(): key for key in keys} | {key: key for key in keys}

    def match(self, cells: Any) -> Any:
        """Return the cells, with those that are a level spelled as the model has it."""
        encoded = cells.dictionary_encode()
        spelled = [self._level_of.get(cell, cell) for cell in encoded.dictionary.to_pylist()]
        return pa.array(spelled, pa.large_string()).take(encoded.indices)
