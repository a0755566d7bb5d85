"""Histogram boosting with default parameters, beside LightGBM, XGBoost, hessboost and scikit-learn."""

import pytest
from sklearn.metrics import log_loss, mean_squared_error

from bench import memory, tables
from bench.contenders import THREADS
from bench.timing import time_fit

LEAFWISE = {
    "learning_rate": 0.1,
    "max_depth": 0,
    "max_leaves": 31,
    "grow_policy": "lossguide",
    "n_jobs": THREADS,
}
# Each makes 100 rounds of 31 leaves. Early stopping is off, since LightGBM's is.
MODELS = {
    "fastforest": ("fastforest", "HistGradientBoosting", {"early_stopping": False, "n_jobs": THREADS}),
    "sklearn": ("sklearn.ensemble", "HistGradientBoosting", {"early_stopping": False}),
    "lightgbm": ("lightgbm", "LGBM", {"n_jobs": THREADS, "verbose": -1}),
    "xgboost": ("xgboost", "XGB", LEAFWISE),
    "hessboost": ("hessboost.sklearn", "Hessboost", LEAFWISE),
}
KINDS = {"classification": "Classifier", "regression": "Regressor"}

each_case = pytest.mark.parametrize(
    ("task", "table", "contender"),
    [(task, table, contender) for task in KINDS for table in tables.names(task) for contender in MODELS],
)


def prepare(task, table, contender):
    module, name, params = MODELS[contender]
    model = getattr(pytest.importorskip(module), name + KINDS[task])(random_state=0, **params)
    return model, tables.load(task, table)


@each_case
def test_fit_hist(benchmark, report, task, table, contender):
    benchmark.group = f"fit: histogram boosting, {task}, {table}"
    model, split = prepare(task, table, contender)
    fitted = time_fit(benchmark, model, split.X_train, split.y_train)
    if task == "regression":
        loss = mean_squared_error(split.y_test, fitted.predict(split.X_test))
    else:
        loss = log_loss(split.y_test, fitted.predict_proba(split.X_test), labels=fitted.classes_)
    report(f"held-out loss: histogram boosting, {task}, {table}", loss)


@each_case
def test_predict_hist(benchmark, task, table, contender):
    benchmark.group = f"predict: histogram boosting, {task}, {table}"
    model, split = prepare(task, table, contender)
    model.fit(split.X_train, split.y_train)
    benchmark(model.predict if task == "regression" else model.predict_proba, split.X_test)


@memory.needs_proc
@each_case
def test_peak_memory_hist(report, task, table, contender):
    model, split = prepare(task, table, contender)
    report(
        f"peak MiB: histogram boosting, {task}, {table}",
        memory.peak_fit_mebibytes(model, split.X_train, split.y_train),
    )
