"""How well intervals cover held-out rows and what they cost, and the out-of-bag score of repeated noise."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.model_selection import KFold

import fastforest
from bench import contenders, tables

pytestmark = pytest.mark.parametrize("contender", ["fastforest"])


LEARNERS = pytest.mark.parametrize("learner", ["RandomForest", "ExtraTrees"])


def forest(learner, keep_targets=True):
    return getattr(fastforest, f"{learner}Regressor")(
        keep_targets=keep_targets, n_jobs=contenders.THREADS, random_state=0
    )


def report_interval(report, case, low, high, y):
    report(f"coverage: {case}", np.mean((low <= y) & (y <= high)))
    report(f"mean width: {case}", np.mean(high - low))


@pytest.mark.parametrize("table", ["california", "abalone", "auto_mpg"])
@LEARNERS
def test_interval_on_a_table(report, learner, table, contender):
    if table not in tables.parquet_files():
        pytest.skip(f"this needs {table}.parquet")
    X = pd.read_parquet(tables.parquet_files()[table])
    y = X.pop(tables.LABEL).to_numpy(float)
    found = np.empty((len(y), 2))
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        found[test] = (
            forest(learner).fit(X.iloc[train], y[train]).predict_quantiles(X.iloc[test], [0.05, 0.95])
        )
    report_interval(report, f"{learner}, {table}", *found.T, y)


@pytest.mark.parametrize("n_columns", [1, 2, 3, 5, 20])
@LEARNERS
def test_interval_on_a_sine(report, learner, n_columns, contender):
    """The noise is standard normal, so the true interval is 3.29 wide."""
    rng = np.random.default_rng(0)
    X = rng.random((8000, n_columns))
    y = rng.normal(2 * np.sin(4 * X[:, 0]) + 2 * X[:, 1:3].sum(axis=1))
    found = forest(learner).fit(X[:3000], y[:3000]).predict_quantiles(X[3000:], [0.05, 0.95])
    report_interval(report, f"{learner}, {n_columns} columns", *found.T, y[3000:])


@pytest.mark.parametrize("step", ["fit", "fit with keep_targets", "predict_quantiles"])
@pytest.mark.parametrize("table", tables.names("regression"))
@LEARNERS
def test_cost_of_quantiles(benchmark, learner, table, step, contender):
    benchmark.group = f"quantiles: {table}"
    split, model = tables.load("regression", table), forest(learner, keep_targets=step != "fit")
    if step == "predict_quantiles":
        benchmark(model.fit(split.X_train, split.y_train).predict_quantiles, split.X_test, [0.05, 0.95])
    else:
        benchmark.pedantic(model.fit, (split.X_train, split.y_train))


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("learner", ["RandomForestClassifier", "BaggingClassifier", "RandomForestRegressor"])
def test_repeated_noise(report, learner, grouped, contender):
    model = getattr(fastforest, learner)(n_estimators=100, oob_score=True, random_state=0)
    rng = np.random.default_rng(0)
    X, subjects = rng.normal(size=(2000, 10)), np.arange(2000).repeat(5)
    y = rng.integers(2, size=2000) if is_classifier(model) else rng.normal(size=2000)
    model.fit(X[subjects], y[subjects], groups=subjects if grouped else None)
    report(f"out of bag: {learner}, {'groups' if grouped else 'rows'}", model.oob_score_)
