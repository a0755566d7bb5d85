"""`fastforest predict`: write a model's predictions for a file, as CSV."""

import csv
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import is_outlier_detector

from fastforest import load
from fastforest._cli.columns import Cells, written_cells
from fastforest._cli.matching import as_frame, model_batches, opened_for
from fastforest._cli.output import (
    as_text,
    check_output,
    escape_formula,
    log,
    whole_output,
)
from fastforest._cli.reasons import reason_columns
from fastforest._cli.source import JSON_LINES, NOT_TABLES, PARQUET, WORKBOOKS
from fastforest._estimator.checks import check_threshold
from fastforest._input.columns.unseen import batched_warnings, deferred_warnings
from fastforest._input.messages import quoted, warn
from fastforest._input.series import Series
from fastforest._input.targets.labels import Labels, label_list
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
    # A row of missing values shows which columns the output has, even if the file has no rows.
    blank = as_frame(schema, [Series.blank(1)] * schema.n_columns)
    header = [name for name, _ in _outputs(model, blank, [[None]] * schema.n_columns, options)]
    n_cells = schema.n_columns * (state.aggregation.width if options.reasons else 1)  # SHAP has one a score.
    with opened_for(schema, options) as source, whole_output(options.output) as output, batched_warnings():
        output.write(_as_csv([[*_kept_names(options.keep, header), *header]]))
        for X, cells in model_batches(model, source, max(1, BATCH_CELLS // (n_cells + len(header)))):
            columns = [values for _, values in _outputs(model, X, cells, options)]
            output.write(_as_csv(zip(*map(written_cells, cells[schema.n_columns :]), *columns, strict=True)))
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


def _as_csv(rows: Iterable[Sequence[Any]]) -> bytes:
    # The writer quotes a carriage return only if its own lines end in one.
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append)).writerows(rows)
    return "".join([f"{line[:-2]}\n" for line in lines]).encode()


def _outputs(model: Any, X: Any, cells: list[Cells], options: Namespace) -> list[tuple[str, list[Any]]]:
    """Return the output's columns, with their names, for the rows of `X`, which was read from these cells."""
    state, shares = model._fitted, None
    # With several outputs, each has its number, from 1.
    tags = [f"_{output + 1}" for output in range(state.n_outputs)] if state.n_outputs > 1 else [""]
    if is_outlier_detector(model):
        predicted = model.score_samples(X)
        columns = [
            ("prediction", np.where(predicted < model.offset_, -1, 1).tolist()),
            ("score", predicted.tolist()),
        ]
    else:
        if options.threshold is None:
            predicted = model.predict(X)
        else:
            shares = model.predict_proba(X)
            predicted = state.classes[0].take(shares[:, 1] >= options.threshold)
        name = "risk" if isinstance(state, SurvivalState) else "prediction"
        outputs = zip(tags, predicted.reshape(len(X), -1).T, strict=True)
        columns = [(name + tag, _label_cells(own) if state.classes else own.tolist()) for tag, own in outputs]
    with deferred_warnings():  # These rows have been counted already.
        if options.probabilities:
            shares = model.predict_proba(X) if shares is None else shares
            classes = zip(tags, map(label_list, state.classes), strict=True)
            names = [f"probability{tag}_{as_text(label)}" for tag, labels in classes for label in labels]
            columns += zip(names, (np.hstack(shares) if tags[1:] else shares).T.tolist(), strict=True)
        if options.times:
            curves = model.predict_survival_function(X, times=options.times).T.tolist()
            columns += zip([f"survival_{time:.15g}" for time in options.times], curves, strict=True)
        if options.reasons:
            columns += reason_columns(model, X, cells, predicted, options.reasons)
    return columns


def _label_cells(predicted: Labels) -> list[str]:
    labels = label_list(predicted)
    texts = {label: as_text(label) for label in dict.fromkeys(labels)}
    cell_of = {label: escape_formula(text, f"The label {quoted(text)}") for label, text in texts.items()}
    return list(map(cell_of.__getitem__, labels))
