"""`fastforest fit`: build the estimator that the options describe, fit it, score it and save it."""

import ast
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier

import fastforest
from fastforest._cli import show
from fastforest._cli.arguments import CLASSIFICATION, FAMILIES, ISOLATION, REGRESSION, SURVIVAL, check_target
from fastforest._cli.output import check_model_output, counted, log, report_stream, suggestion
from fastforest._cli.training import Training, read_training
from fastforest._estimator.checks import check_parameters
from fastforest._input.columns.unseen import deferred_warnings
from fastforest._input.messages import caught_warnings
from fastforest._learners.gradient_boosting.parameters import refuse_peer_names

_WORDS = {"true": True, "false": False, "none": None}

# One row in this many is held out when there is no out-of-bag estimate.
HELD_OUT_ONE_IN = 5


def run(options: Namespace) -> None:
    """Fit a model on a file, save it and describe it."""
    check_target(options)
    check_model_output(options.output, options.file)
    settings = _read_settings(options.set)
    if sys.stderr.isatty():
        log(f"Reading {options.file!r}")
    learn = _learn_target if options.event is None else _learn_survival
    model, lines = (_find_anomalies if options.target is None else learn)(options, settings)
    model.save(options.output)
    lines += ["", f"Saved {type(model).__name__} to {options.output!r}"]
    print(*lines, sep="\n", file=report_stream(options.output))


def _find_anomalies(options: Namespace, settings: dict[str, Any]) -> tuple[Any, list[str]]:
    model = _make_model(options.model, None, settings)
    training = read_training(options, settings.get("categorical_features"), None)
    _fit(model, training, None)
    lines = [_row_line(training), "Task: finding anomalies", *show.column_lines(model)]
    return model, lines + show.anomaly_lines(model, training.X)


def _learn_survival(options: Namespace, settings: dict[str, Any]) -> tuple[Any, list[str]]:
    model = _make_model(options.model, SURVIVAL, settings)
    training = read_training(options, settings.get("categorical_features"), REGRESSION)
    outcomes = training.target.as_outcomes(training.events, options.event)
    _fit(model, training, outcomes)
    n_events = int(outcomes[:, 0].sum())
    return model, [
        _row_line(training),
        f"Task: survival until {options.target!r}, with {counted(n_events, 'event')} in {options.event!r}",
        *show.column_lines(model),
        *show.concordance_lines(model),
        *show.importance_lines(model),
    ]


def _learn_target(options: Namespace, settings: dict[str, Any]) -> tuple[Any, list[str]]:
    task, reason = options.task, "as --task says"
    if task is None and not _can_regress(options.model):
        task, reason = CLASSIFICATION, f"as {options.model} only classifies"
    training = read_training(options, settings.get("categorical_features"), task)
    if task is None:
        task, why = training.target.choose_task()
        reason = f"as {why} (--task overrides this)"
    y = training.target.as_labels() if task == CLASSIFICATION else training.target.as_numbers()

    model = _make_model(options.model, task, settings)
    shows_bar = sys.stderr.isatty() and "verbose" in model.get_params() and "verbose" not in settings
    if shows_bar:
        model.set_params(verbose=1)
    out_of_bag = options.model == "auto" or getattr(model, "oob_score", False)
    held_out = [] if out_of_bag else _held_out_lines(model, training.X, y, training.weights)
    _fit(model, training, y)
    if shows_bar:
        model.set_params(verbose=0)

    return model, [
        _row_line(training),
        f"Task: {task} of {options.target!r}, {reason}",
        *show.class_lines(model),
        *show.column_lines(model),
        *(_out_of_bag_lines(model, y) if out_of_bag else held_out),
        *show.importance_lines(model),
    ]


def _fit(model: Any, training: Training, y: Any) -> None:
    """Fit the model on every row, and store the file's reading options in it."""
    log(f"Fitting {type(model).__name__} on {counted(len(training.X), 'row')}")
    state = model.fit(training.X, y, training.weights)._fitted
    model._adopt(replace(state, schema=replace(state.schema, file_options=training.file_options)))


def _row_line(training: Training) -> str:
    left_out = f", leaving out {training.n_left_out:,} without a target" if training.n_left_out else ""
    return f"Rows: {len(training.X):,}{left_out}"


def _can_regress(family: str) -> bool:
    """Return whether a family has a regressor."""
    return hasattr(fastforest, f"{FAMILIES[family]}Regressor")


def _read_settings(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """Return the parameters that `--set` gave. A value is a Python literal, or else text."""
    settings = {name: _value_of(text) for name, text in pairs}
    if (text := dict(pairs).get("categorical_features")) not in (None, "from_dtype"):
        value = settings["categorical_features"]
        settings["categorical_features"] = value if isinstance(value, list) else str(text).split(",")
    return settings


def _make_model(family: str, task: str | None, settings: dict[str, Any]) -> Any:
    """Return an estimator that gives the same model each time, and an out-of-bag score if it can."""
    if task == REGRESSION and not _can_regress(family):
        raise ValueError(f"--model {family} only classifies. For regression, give --model decision-tree.")
    kind = "" if family == ISOLATION else "Regressor" if task == REGRESSION else "Classifier"
    model = getattr(fastforest, "RandomSurvivalForest" if task == SURVIVAL else FAMILIES[family] + kind)()
    if "estimator" in model.get_params() and any(name.startswith("estimator__") for name in settings):
        depth = getattr(model, "_default_depth", None)
        model.set_params(estimator=getattr(fastforest, f"DecisionTree{kind}")(max_depth=depth))
    known = model.get_params()
    for name in settings:
        if name not in known:
            refuse_peer_names(model, [name], known, ValueError)
            hint = suggestion(name, known) or f" It has {', '.join(known)}."
            raise ValueError(f"{type(model).__name__} has no parameter {name!r}.{hint}")
    # An out-of-bag score needs rows of every class to be left out of some bags.
    given = known | settings
    samples_all = given.get("sampling_strategy") == "all" and given["replacement"]
    defaults = {"random_state": 0, "oob_score": bool(given.get("bootstrap") or samples_all)}
    model = model.set_params(**{name: defaults[name] for name in defaults if name in known} | settings)
    check_parameters(model, model._choices)
    return model


def _value_of(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return _WORDS.get(text.lower(), text)


def _held_out_lines(model: Any, X: Any, y: NDArray[Any], weights: Any) -> Sequence[str]:
    n_held = len(y) // HELD_OUT_ONE_IN
    if not n_held:
        return show.NO_SCORE
    order = np.random.default_rng(0).permutation(len(y))
    held, kept = np.sort(order[:n_held]), np.sort(order[n_held:])
    baseline = _baseline(model, y[kept])
    if is_classifier(model) and (y[kept] == baseline).all():
        return show.NO_SCORE
    log(f"Fitting {type(model).__name__} on {counted(len(kept), 'row')}, to score it on the other {n_held:,}")
    with caught_warnings():  # The fit on every row gives those that are about the file.
        first = clone(model).fit(X.take(kept), y[kept], None if weights is None else weights[kept])
        with deferred_warnings():
            predicted = first.predict(X.take(held))
    if predicted.ndim > 1:  # Of several quantiles, the middle one is scored.
        predicted = predicted[:, (predicted.shape[1] - 1) // 2]
    return show.score_lines(model, "held out", y[held], predicted, baseline)


def _out_of_bag_lines(model: Any, y: NDArray[Any]) -> Sequence[str]:
    values = model.oob_decision_function_ if is_classifier(model) else model.oob_prediction_[:, np.newaxis]
    scored = ~np.isnan(values[:, 0])
    if not scored.any():
        return show.NO_SCORE
    predicted = model.classes_[values.argmax(axis=1)] if is_classifier(model) else values[:, 0]
    how = "out of bag" if hasattr(model, "oob_score") else "out of fold"
    return show.score_lines(model, how, y[scored], predicted[scored], _baseline(model, y))


def _baseline(model: Any, y: NDArray[Any]) -> Any:
    return Counter(y.tolist()).most_common(1)[0][0] if is_classifier(model) else y.mean()
