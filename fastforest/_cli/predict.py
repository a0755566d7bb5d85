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
from fastforest._cli.output import as_text, check_output, escape_formulas, log, whole_output
from fastforest._cli.source import JSON_LINES, NOT_TABLES, PARQUET, WORKBOOKS
from fastforest._estimator.checks import check_threshold
from fastforest._input.columns.unseen import batched_warnings, deferred_warnings
from fastforest._input.containers.table import take_cells
from fastforest._input.messages import quoted, warn
from fastforest._input.series import Series
from fastforest._input.targets.labels import Labels, find_labels, label_list
from fastforest._learners.survival.state import SurvivalState
from fastforest.inspection._shap import explainable_state, shap_values

# About this many cells, read and written, are in memory at once. Fewer would leave threads idle.
BATCH_CELLS = 1_000_000
REASON_FIELDS = ("column", "value", "shap")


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
    # For reasons, each cell has a SHAP value for each score.
    n_cells = schema.n_columns * (state.aggregation.width if options.reasons else 1)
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
        flags = np.where(predicted < model.offset_, -1, 1)
        columns = [("prediction", flags.tolist()), ("score", predicted.tolist())]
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
            columns += _reasons(model, X, cells, predicted, options.reasons)
    return columns


def _label_cells(predicted: Labels) -> list[str]:
    return escape_formulas(list(map(as_text, label_list(predicted))), "A label")


def _reasons(model: Any, X: Any, cells: list[Cells], predicted: Labels, count: int) -> Iterable[Any]:
    """Return the columns of each row's largest SHAP values. A row with too few has None for the rest."""
    state = explainable_state(model, "--reasons")
    if (n_outputs := len(state.classes) or state.aggregation.width) > 1:
        raise ValueError(
            f"--reasons explains one output, but this model has {n_outputs:,}. "
            "In Python, fastforest.inspection.shap_values explains them all."
        )
    # One score is explained: the only one, the second of two classes, or the predicted class.
    score = find_labels(predicted, state.classes[0]) if state.n_classes > (2,) else -1
    values = np.atleast_3d(shap_values(model, X).values)[np.arange(len(X)), :, score]
    # A stable sort gives a tie to the model's first column.
    largest = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :count]
    amounts, names = np.take_along_axis(values, largest, axis=1), state.schema.column_names()
    table = np.full((*largest.shape, len(REASON_FIELDS)), None)
    for at in np.unique(largest[amounts != 0]).tolist():
        rows, ranks = np.nonzero((largest == at) & (amounts != 0))
        texts = [names[at], *written_cells(take_cells(cells[at], rows))]
        name, *texts = escape_formulas(texts, f"Some text of column {names[at]!r}")
        table[rows, ranks, 0], table[rows, ranks, 1] = name, np.array(texts, object)
        table[rows, ranks, 2] = amounts[rows, ranks]
    header = [f"reason_{rank + 1}_{field}" for rank in range(largest.shape[1]) for field in REASON_FIELDS]
    return zip(header, table.reshape(len(table), -1).T.tolist(), strict=True)
