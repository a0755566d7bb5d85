"""`fastforest fit`: build the estimator that the options describe, fit it, score it and save it."""

import sys
from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier
from sklearn.metrics import root_mean_squared_error

import fastforest
from fastforest._cli import show
from fastforest._cli.main import CLASSIFICATION, FAMILIES, ISOLATION, REGRESSION, UsageError
from fastforest._cli.output import check_output, counted, log, report_stream, section, suggestion
from fastforest._cli.training import Training, read_training
from fastforest._estimator.base import r_squared
from fastforest._estimator.checks import check_parameters
from fastforest._input.columns.unseen import deferred_warnings
from fastforest._input.messages import caught_warnings
from fastforest._learners.gradient_boosting.parameters import refuse_peer_names

FOLDS = 5
# A fold of this many rows gives an accuracy to within about 0.03, so the other folds are not fitted.
ENOUGH_ROWS = 1000


def run(options: Namespace) -> None:
    """Fit a model on a file, save it and describe it."""
    _check_target(options)
    check_output(options.output, options.file, takes_pipes=False)
    settings = dict(options.set)
    if sys.stderr.isatty():
        log(f"Reading {options.file!r}")
    task = REGRESSION if options.event else options.task if _can_regress(options.model) else CLASSIFICATION
    training = read_training(options, settings.get("categorical_features"), task)
    class_name, y, purpose = _pose_task(options, training, task)
    model = _make_model(class_name, settings)
    _fit(model, training, y, shows_bar=sys.stderr.isatty() and "verbose" not in settings)

    left_out = f", leaving out {training.n_left_out:,} without a target" if training.n_left_out else ""
    lines = [f"Rows: {len(training.X):,}{left_out}", f"Task: {purpose}"]
    lines += show.class_lines(model) + show.column_lines(model)
    if y is None:
        lines += show.anomaly_lines(model, training.X)
    else:
        lines += _score_lines(model, training.X, y, training.weights) + show.importance_lines(model)
    model.save(options.output)
    lines += ["", f"Saved {class_name} to {options.output!r}"]
    print(*lines, sep="\n", file=report_stream(options.output))


def _check_target(options: Namespace) -> None:
    if options.model != ISOLATION and options.target is None:
        raise UsageError(
            f"Give --target with the column to predict, or --model {ISOLATION} to find anomalies. "
            "See 'fastforest fit --help'."
        )
    if options.event and (options.model != "random-forest" or options.task):
        raise UsageError("--event fits a survival forest, so it takes no other --model, and no --task.")
    if options.model == ISOLATION and (options.target is not None or options.task):
        raise UsageError(f"--model {ISOLATION} takes no --target or --task. To omit a column, give --ignore.")
    if options.task == REGRESSION and not _can_regress(options.model):
        raise ValueError(f"--model {options.model} only classifies. For regression, give --model cart.")


def _pose_task(options: Namespace, training: Training, task: str | None) -> tuple[str, Any, str]:
    """Return the name of the estimator's class, its y, and what it is to learn, in words."""
    family, target = FAMILIES[options.model], training.target
    if target is None:
        return family, None, "finding anomalies"
    if options.event:
        y = target.as_outcomes(training.events, options.event)
        events = f"{counted(int(y[:, 0].sum()), 'event')} in {options.event!r}"
        return "RandomSurvivalForest", y, f"survival until {options.target!r}, with {events}"
    reason = "--task says" if options.task else f"{options.model} only classifies"
    if task is None:
        task, reason = target.choose_task()
        reason += " (--task overrides this)"
    kind, y = ("Regressor", target.as_numbers()) if task == REGRESSION else ("Classifier", target.as_labels())
    return family + kind, y, f"{task} of {options.target!r}, as {reason}"


def _fit(model: Any, training: Training, y: Any, shows_bar: bool) -> None:
    """Fit the model on every row, and store the file's reading options in it."""
    log(f"Fitting {type(model).__name__} on {counted(len(training.X), 'row')}")
    bar = {"verbose": 1} if shows_bar and hasattr(model, "verbose") else {}
    state = clone(model).set_params(**bar).fit(training.X, y, training.weights)._fitted
    model._adopt(replace(state, schema=replace(state.schema, file_options=training.file_options)))


def _can_regress(family: str) -> bool:
    """Return whether a family has a regressor."""
    return hasattr(fastforest, f"{FAMILIES[family]}Regressor")


def _make_model(class_name: str, settings: dict[str, Any]) -> Any:
    """Return an estimator that gives the same model each time, and an out-of-bag score if it can."""
    model = getattr(fastforest, class_name)()
    if "estimator" in model.get_params() and any(name.startswith("estimator__") for name in settings):
        tree = fastforest.DecisionTreeClassifier if is_classifier(model) else fastforest.DecisionTreeRegressor
        model.set_params(estimator=tree(max_depth=getattr(model, "_default_depth", None)))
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


def _score_lines(model: Any, X: Any, y: NDArray[Any], sample_weight: Any) -> list[str]:
    """Return the weighted score on rows that the model did not learn from, beside a constant guess's."""
    if isinstance(model, fastforest.RandomSurvivalForest):
        if np.isnan(concordance := getattr(model, "oob_score_", np.nan)):
            return ["", "Score: none. No rows that can be compared were out of bag."]
        table = [("model", f"concordance {concordance:.3f}"), ("baseline", "concordance 0.500 (by chance)")]
        return section("Score, out of bag", table)
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    try:
        if hasattr(model, "oob_score_"):
            rows, predicted, how = _out_of_bag(model, weights)
        else:
            rows, predicted, how = _cross_validated(model, X, y, sample_weight)
    except ValueError as error:  # The model is fitted, though a fold of a small table may be refused.
        return ["", f"Score: none. {error}"]
    if is_classifier(model):
        classes, codes = np.unique(y, return_inverse=True)
        guess = classes[np.bincount(codes, weights).argmax()]
        always = repr(str(guess))
    else:
        guess = np.average(y, weights=weights)
        always = f"the mean, {guess:.6g}"
    score = _metrics(model, y[rows], predicted, weights[rows])
    baseline = _metrics(model, y[rows], np.full(len(rows), guess), weights[rows])
    title = f"{'Score' if sample_weight is None else 'Weighted score'} on {counted(len(rows), 'row')}, {how}"
    return section(title, [("model", score), ("baseline", f"{baseline} (always {always})")])


def _out_of_bag(model: Any, weights: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[Any], str]:
    values = model.oob_decision_function_ if is_classifier(model) else model.oob_prediction_[:, np.newaxis]
    if not len(rows := np.flatnonzero(~np.isnan(values[:, 0]) & (weights > 0))):
        raise ValueError("No row was out of bag.")
    predicted = model.classes_[values[rows].argmax(axis=1)] if is_classifier(model) else values[rows, 0]
    return rows, predicted, "out of bag" if hasattr(model, "oob_score") else "out of fold"


def _cross_validated(model: Any, X: Any, y: Any, weights: Any) -> tuple[NDArray[np.intp], NDArray[Any], str]:
    rows = np.random.default_rng(0).permutation(len(y) if weights is None else np.flatnonzero(weights))
    if len(rows) < FOLDS:
        raise ValueError("There are too few rows to hold any out.")
    # Dealing the rows out in the order of their targets stratifies the folds.
    rows = rows[np.argsort(y[rows], kind="stable")]
    folds = [rows[first::FOLDS] for first in range(1 if len(rows) >= FOLDS * ENOUGH_ROWS else FOLDS)]
    how = f"by {FOLDS}-fold cross-validation" if folds[1:] else "held out"
    log(f"Scoring it on {counted(sum(map(len, folds)), 'row')}, {how}")
    predicted = []
    with caught_warnings(), deferred_warnings():  # The fit on every row gave those that are about the file.
        for held in folds:
            kept = np.setdiff1d(rows, held)
            fitted = clone(model).fit(X.take(kept), y[kept], None if weights is None else weights[kept])
            outputs = fitted.predict(X.take(held)).reshape(len(held), -1)
            predicted.append(outputs[:, (outputs.shape[1] - 1) // 2])  # Of several quantiles, the middle one.
    return np.concatenate(folds), np.concatenate(predicted), how


def _metrics(model: Any, truth: NDArray[Any], predicted: Any, weights: NDArray[Any]) -> str:
    if not is_classifier(model):
        error = f"RMSE {root_mean_squared_error(truth, predicted, sample_weight=weights):.6g}"
        r2 = round(r_squared(truth, predicted, weights), 3) + 0
        return f"{error}, R2 {r2:.3f}" if np.ptp(truth) else error
    right = weights * (truth == predicted)
    accuracy = f"accuracy {right.sum() / weights.sum():.3f}"
    if not hasattr(model, "sampling_strategy"):
        return accuracy
    # A balanced forest gives up accuracy on purpose, and by that alone would seem worse than the baseline.
    codes = np.unique(truth, return_inverse=True)[1]
    recalls = np.bincount(codes, right) / np.bincount(codes, weights)
    return f"{accuracy}, balanced accuracy {recalls.mean():.3f}"
