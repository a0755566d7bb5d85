"""Gradient boosting: by default beside scikit-learn, and with bins beside LightGBM and XGBoost."""

import pytest
from sklearn.metrics import log_loss

from bench import memory, tables
from bench.contenders import THREADS
from bench.timing import time_fit

LEAVES = {"max_depth": None, "max_leaf_nodes": 31, "min_samples_leaf": 20}
# Each makes 100 rounds at a learning rate of 0.1.
MODELS = {
    ("default", "fastforest"): ("fastforest", "GradientBoostingClassifier", {"n_jobs": THREADS}),
    ("default", "sklearn"): ("sklearn.ensemble", "GradientBoostingClassifier", {}),
    ("binned", "fastforest"): (
        "fastforest",
        "GradientBoostingClassifier",
        {"split_gain": "newton", "max_bins": 255, "n_jobs": THREADS, **LEAVES},
    ),
    ("binned", "lightgbm"): ("lightgbm", "LGBMClassifier", {"n_jobs": THREADS, "verbose": -1}),
    ("binned", "xgboost"): (
        "xgboost",
        "XGBClassifier",
        {
            "learning_rate": 0.1,
            "max_depth": 0,
            "max_leaves": 31,
            "grow_policy": "lossguide",
            "n_jobs": THREADS,
        },
    ),
}

# With a tree a round for each class, scikit-learn takes minutes on a table of many classes.
MOST_CLASSES = 3

each_case = pytest.mark.parametrize(
    ("settings", "table", "contender"),
    [
        (settings, table, contender)
        for table in tables.names("classification")
        for settings, contender in MODELS
    ],
)


def prepare(settings, table, contender):
    module, name, params = MODELS[settings, contender]
    split = tables.load("classification", table)
    if len(set(split.y_train)) > MOST_CLASSES:
        pytest.skip(f"{table} has more than {MOST_CLASSES} classes")
    return getattr(pytest.importorskip(module), name)(random_state=0, **params), split


@each_case
def test_fit_boosting(benchmark, report, settings, table, contender):
    benchmark.group = f"fit: {settings} boosting, {table}"
    model, split = prepare(settings, table, contender)
    fitted = time_fit(benchmark, model, split.X_train, split.y_train)
    report(
        f"log loss: {settings} boosting, {table}", log_loss(split.y_test, fitted.predict_proba(split.X_test))
    )


@each_case
def test_predict_boosting(benchmark, settings, table, contender):
    benchmark.group = f"predict: {settings} boosting, {table}"
    model, split = prepare(settings, table, contender)
    benchmark(model.fit(split.X_train, split.y_train).predict_proba, split.X_test)


@memory.needs_proc
@each_case
def test_peak_memory_boosting(report, settings, table, contender):
    model, split = prepare(settings, table, contender)
    report(
        f"peak MiB: {settings} boosting, {table}",
        memory.peak_fit_mebibytes(model, split.X_train, split.y_train),
    )
