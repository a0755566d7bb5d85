"""Matching a file's columns to a model's."""

import re
from typing import Any

from fastforest._cli.arguments import remembered_options
from fastforest._cli.layout import Expectation
from fastforest._cli.messages import counted
from fastforest._cli.source import Source
from fastforest._input.messages import listing, warn
from fastforest._input.schema import Schema


def expectation(schema: Schema) -> Expectation:
    """Return what a model tells about the files that it will be given."""
    names, remembered = schema.names or schema.labels or (), remembered_options(schema.file_options)
    return Expectation(names, not _had_no_header(schema), schema.n_columns, remembered)


def match_columns(source: Source, schema: Schema) -> list[int]:
    """Return the position in the file of each of the model's columns."""
    kept, file, names = source.kept(), repr(source.options.file), schema.names or schema.labels or ()
    is_named = schema.names and not _had_no_header(schema)
    if source.has_header and (is_named or (names and all(map(source.positions, names)))):
        if len(set(found := list(map(source.find, names)))) < len(names):
            raise ValueError(f"{file} lacks one of two columns whose names differ only in case or spaces.")
        return found
    fitted: Any = schema.file_options
    if len(kept) > schema.n_columns and not source.options.ignore and source.has_header:
        kept = [at for at in kept if source.written[at] not in ("", *fitted.get("ignore", ()))]
    if len(kept) == schema.n_columns:
        if source.has_header and source.options.header is None:
            warn(f"The model has no column names, so the file's are taken in order: {listing(source.names)}.")
        elif is_named:
            warn(f"{file} has no header, so its columns are taken to be {listing(names)}, in that order.")
        return kept
    if _had_no_header(schema):
        # The file is laid out as in training, with or without the target.
        places = [int(name.removeprefix("column")) - 1 for name in names]
        targets = [fitted[name] for name in ("target", "event") if name in fitted]
        if len(source.names) + len(targets) == fitted.get("width"):
            places = [at - sum(at > target for target in targets) for at in places]
        if set(places) <= set(kept):
            return places
    raise ValueError(
        f"{file} has {counted(len(kept), 'column')} and the model has {schema.n_columns:,}, with no names to "
        "match them by. Leave out any others with --ignore, or give --header if the first row names them."
    )


def _had_no_header(schema: Schema) -> bool:
    return schema.names is not None and all(re.fullmatch(r"column[1-9][0-9]*", name) for name in schema.names)
