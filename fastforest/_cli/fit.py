"""`fastforest fit`."""

import sys
from argparse import Namespace
from dataclasses import replace
from typing import Any

from fastforest._cli import report
from fastforest._cli.arguments import check_target
from fastforest._cli.destination import check_model_output, report_stream
from fastforest._cli.messages import counted, log
from fastforest._cli.models import (
    CLASSIFICATION,
    REGRESSION,
    SURVIVAL,
    can_regress,
    make_model,
    read_settings,
)
from fastforest._cli.scoring import fit_and_evaluate
from fastforest._cli.training import Training, read_training
from fastforest._estimator.checks import check_parameters


def run(options: Namespace) -> None:
    """Fit a model on a file, save it and describe it."""
    check_target(options)
    check_model_output(options.output, options.file)
    settings = read_settings(options.set)
    if sys.stderr.isatty():
        log(f"Reading {options.file!r}")
    learn = _learn_target if options.event is None else _learn_survival
    model, lines = (_find_anomalies if options.target is None else learn)(options, settings)
    model.save(options.output)
    lines += ["", f"Saved {type(model).__name__} to {options.output!r}"]
    print(*lines, sep="\n", file=report_stream(options.output))


def _find_anomalies(options: Namespace, settings: dict[str, Any]) -> tuple[Any, list[str]]:
    model = make_model(options.model, None, settings)
    check_parameters(model, model._choices)
    training = read_training(options, settings.get("categorical_features"), None)
    log(f"Fitting {type(model).__name__} on {counted(len(training.X), 'row')}")
    _remember(model.fit(training.X, sample_weight=training.weights), training)
    lines = [f"Rows: {len(training.X):,}", "Task: finding anomalies", *report.column_lines(model)]
    return model, lines + report.anomaly_lines(model, training.X)


def _learn_survival(options: Namespace, settings: dict[str, Any]) -> tuple[Any, list[str]]:
    model = make_model(options.model, SURVIVAL, settings)
    check_parameters(model, model._choices)
    training = read_training(options, settings.get("categorical_features"), REGRESSION)
    outcomes = training.target.as_outcomes(training.events, options.event)
    log(f"Fitting {type(model).__name__} on {counted(len(outcomes), 'row')}")
    _remember(model.fit(training.X, outcomes, training.weights), training)
    n_events = int(outcomes[:, 0].sum())
    return model, [
        _row_line(training),
        f"Task: survival until {options.target!r}, with {counted(n_events, 'event')} in {options.event!r}",
        *report.column_lines(model),
        *report.concordance_lines(model),
        *report.importance_lines(model),
    ]


def _learn_target(options: Namespace, settings: dict[str, Any]) -> tuple[Any, list[str]]:
    task, reason = options.task, "as --task says"
    if task is None and not can_regress(options.model):
        task, reason = CLASSIFICATION, f"as {options.model} only classifies"
    training = read_training(options, settings.get("categorical_features"), task)
    if task is None:
        task, why = training.target.choose_task()
        reason = f"as {why} (--task overrides this)"
    y = training.target.as_labels() if task == CLASSIFICATION else training.target.as_numbers()

    model = make_model(options.model, task, settings)
    check_parameters(model, model._choices)
    shows_bar = sys.stderr.isatty() and "verbose" in model.get_params() and "verbose" not in settings
    if shows_bar:
        model.set_params(verbose=1)
    evaluation = fit_and_evaluate(model, training.X, y, training.weights)
    if shows_bar:
        model.set_params(verbose=0)
    _remember(model, training)

    return model, [
        _row_line(training),
        f"Task: {task} of {options.target!r}, {reason}",
        *report.class_lines(model),
        *report.column_lines(model),
        *report.score_lines(model, evaluation),
        *report.importance_lines(model),
    ]


def _row_line(training: Training) -> str:
    left_out = f", leaving out {training.n_left_out:,} without a target" if training.n_left_out else ""
    return f"Rows: {len(training.X):,}{left_out}"


def _remember(model: Any, training: Training) -> None:
    schema = replace(model._fitted.schema, file_options=training.file_options)
    model._adopt(replace(model._fitted, schema=schema))
