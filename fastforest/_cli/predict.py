"""`fastforest predict`: match a file's columns to a model's, and write the predictions as CSV."""

import csv
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import is_outlier_detector

from fastforest import load
from fastforest._cli.arguments import remembered_options
from fastforest._cli.columns import Cells, prediction_series, written_cells
from fastforest._cli.layout import LayoutHints
from fastforest._cli.output import (
    as_text,
    check_output,
    counted,
    disambiguating_options,
    escape_formula,
    log,
    whole_output,
)
from fastforest._cli.reasons import reason_columns, reason_header
from fastforest._cli.source import JSON_LINES, NOT_TABLES, PARQUET, WORKBOOKS, Source, opened
from fastforest._estimator.checks import check_threshold
from fastforest._input.columns.column import Column
from fastforest._input.columns.unseen import batched_warnings, deferred_warnings
from fastforest._input.containers.table import SeriesFrame
from fastforest._input.messages import listing, quoted, warn
from fastforest._input.schema import Schema
from fastforest._input.series import Series
from fastforest._input.targets.labels import Labels, label_list
from fastforest._input.text.parsing import parse
from fastforest._input.text.reading import AmbiguousTextError, vote
from fastforest._learners.survival.state import SurvivalState

# About this many cells, read and written, are in memory at once. Fewer would leave threads idle.
BATCH_CELLS = 1_000_000


def run(options: Namespace) -> None:
    """Write a saved model's prediction for each row of a file."""
    if options.output is not None:
        check_output(options.output, options.file, options.model)
        if Path(options.output).suffix.lower() in (*PARQUET, *WORKBOOKS, *JSON_LINES, *NOT_TABLES, ".gz"):
            raise ValueError(f"predict writes plain CSV, so --output {options.output!r} should end in .csv.")
    model = load(options.model)
    state, schema = model._fitted, model._fitted.schema
    check_threshold(options.threshold, state.n_classes, "--threshold")
    if options.probabilities and not state.classes:
        raise ValueError(f"--probabilities needs a classifier, not {type(model).__name__}.")
    if options.times and not hasattr(model, "predict_survival_function"):
        raise ValueError(f"--times needs a survival forest, not {type(model).__name__}.")
    header = _output_header(model, options.probabilities, options.times)
    n_cells = schema.n_columns
    if options.reasons:
        header += reason_header(model, options.reasons)
        n_cells *= state.aggregation.width  # Each has a SHAP value for each score.
    n_rows = max(1, BATCH_CELLS // (n_cells + len(header)))
    names, remembered = schema.names or schema.labels or (), remembered_options(schema.file_options)
    hints = LayoutHints(names, not _had_no_header(schema), schema.n_columns, remembered)
    with opened(options, hints) as source, whole_output(options.output) as output, batched_warnings():
        output.write(_as_csv([[*_kept_names(options.keep, header), *header]]))
        for rows in _batches(model, source, n_rows):
            output.write(_as_csv(rows))
    if state.n_classes == (2,):
        _name_second_class(state.classes[0], options)


def _kept_names(keep: list[str], header: list[str]) -> Iterator[str]:
    """Yield the kept columns' names in the output. They give way, so that ours always mean the same."""
    for name in keep:
        free = name
        while free in header or (free != name and free in keep):
            free += "_"
        if free != name:
            warn(f"The output has its own {name!r}, so the kept column is named {free!r}.")
        yield free


def _name_second_class(classes: Labels, options: Namespace) -> None:
    """Say which class the options were about, since the one that matters to the user may sort first."""
    first, second = (quoted(as_text(label)) for label in label_list(classes))
    if options.threshold is not None:
        log(f"The prediction is {second} where its probability is {options.threshold} or more, else {first}.")
    if options.reasons:
        log(f"A positive SHAP value points to {second}, and a negative one to {first}.")


def _batches(model: Any, source: Source, n_rows: int) -> Iterator[Iterable[Sequence[Any]]]:
    schema, options = model._fitted.schema, source.options
    markers, width = options.missing or schema.file_options.get("missing", []), schema.n_columns
    columns = dict(enumerate(map(schema.column, range(width))))
    if options.decimal:
        for at, column in columns.items():
            if column.holds == "number":
                columns[at] = replace(column, reading=replace(column.reading, decimal=options.decimal))
        _override_columns(model, columns)
    dated = {at for at, own in columns.items() if options.date_format and own.holds in ("date", "datetime")}
    worded = {view.column for view in schema.views if view.kind == "word"}
    for batch in source.batches(n_rows, [*_match_columns(source, schema), *map(source.find, options.keep)]):
        data = []
        for at, cells in enumerate(batch[:width]):
            column, where = columns[at], schema._where(at)
            data.append(prediction_series(cells, column, at in worded, markers, source.is_text, where))
            source.refuse_hidden_percents(data[at], column.reading, where)
            if at in dated and data[at].holds == "text":
                dated.remove(at)
                _override_columns(model, {at: _with_best_date_format(column, data[at], options.date_format)})
        X = SeriesFrame(list(schema.names or map(str, range(width))), data)
        try:
            rows = _output_rows(model, X, batch[:width], options)
        except AmbiguousTextError as error:
            fault = f"In {options.file!r}, {error.where} {error.ambiguity.cause()}."
            raise ValueError(f"{fault} Give {disambiguating_options(error.ambiguity)}.") from None
        keys = zip(*map(written_cells, batch[width:]), strict=True)
        yield ((*key, *row) for key, row in zip(keys, rows, strict=True)) if options.keep else rows


def _with_best_date_format(column: Column, text: Series, given: list[str]) -> Column:
    """Return the column with whichever of the given formats and its own suits its first rows."""
    own = column.reading.date_format
    formats = [*sorted(given, key=lambda form: form != own), own]
    readings, counts = [replace(column.reading, date_format=form) for form in formats], text.counts()
    n_read = {own: counts[parse(text, column.holds, own).series.present()].sum() for own in readings}
    return replace(column, reading=vote(n_read)[0])


def _override_columns(model: Any, columns: dict[int, Column]) -> None:
    schema = model._fitted.schema
    model._adopt(replace(model._fitted, schema=replace(schema, described={**schema.described, **columns})))


def _as_csv(rows: Iterable[Sequence[Any]]) -> bytes:
    # The writer quotes a carriage return only if its own lines end in one.
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append)).writerows(rows)
    return "".join([f"{line[:-2]}\n" for line in lines]).encode()


def _match_columns(source: Source, schema: Schema) -> list[int]:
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


def _output_header(model: Any, probabilities: bool, times: list[float]) -> list[str]:
    """Return the names of the output's columns. With several outputs, each has its number, from 1."""
    if is_outlier_detector(model):
        return ["prediction", "score"]
    state = model._fitted
    if isinstance(state, SurvivalState):
        return ["risk", *(f"survival_{time:.15g}" for time in times)]
    tags = [f"_{output + 1}" for output in range(state.n_outputs)] if state.n_outputs > 1 else [""]
    names = [f"prediction{tag}" for tag in tags]
    if probabilities:
        for tag, classes in zip(tags, state.classes, strict=True):
            names += [f"probability{tag}_{as_text(label)}" for label in label_list(classes)]
    return names


def _output_rows(model: Any, X: Any, cells: list[Cells], options: Namespace) -> Iterable[Sequence[Any]]:
    """Return the output's row for each row of `X`, which was read from these cells."""
    classes, shares = model._fitted.classes, None
    if is_outlier_detector(model):
        predicted = model.score_samples(X)
        columns = [np.where(predicted < model.offset_, -1, 1).tolist(), predicted.tolist()]
    else:
        if options.threshold is None:
            predicted = model.predict(X)
        else:
            shares = model.predict_proba(X)
            predicted = classes[0].take(shares[:, 1] >= options.threshold)
        columns = [_label_cells(own) if classes else own.tolist() for own in predicted.reshape(len(X), -1).T]
    with deferred_warnings():  # These rows have been counted already.
        if options.probabilities:
            shares = model.predict_proba(X) if shares is None else shares
            for table in shares if isinstance(shares, list) else [shares]:
                columns += table.T.tolist()
        if options.times:
            columns += model.predict_survival_function(X, times=options.times).T.tolist()
        if options.reasons:
            columns += reason_columns(model, X, cells, predicted, options.reasons)
    return zip(*columns, strict=True)


def _label_cells(predicted: Labels) -> list[str]:
    labels = label_list(predicted)
    texts = {label: as_text(label) for label in dict.fromkeys(labels)}
    cell_of = {label: escape_formula(text, f"The label {quoted(text)}") for label, text in texts.items()}
    return list(map(cell_of.__getitem__, labels))
