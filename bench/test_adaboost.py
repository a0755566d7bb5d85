"""AdaBoost with its default parameters, beside scikit-learn's."""

import pytest
import sklearn.ensemble

import fastforest
from bench import contenders, memory, tables
from bench.timing import predictor, time_fit

MODULES = {"fastforest": fastforest, "sklearn": sklearn.ensemble}

each_case = pytest.mark.parametrize(
    ("task", "table", "contender"),
    [(task, table, name) for task in tables.BUILT_IN for table in tables.names(task) for name in MODULES],
)


def make_model(contender, task):
    return getattr(MODULES[contender], "AdaBoost" + contenders.SUFFIXES[task])(random_state=0)


@each_case
def test_fit_adaboost(benchmark, report, task, table, contender):
    benchmark.group = f"fit: AdaBoost, {table}"
    split = tables.load(task, table)
    fitted = time_fit(benchmark, make_model(contender, task), split.X_train, split.y_train)
    report(f"score: AdaBoost, {table}", fitted.score(split.X_test, split.y_test))
    # The regressor stops early, at a round that depends on its draws.
    report(f"members: AdaBoost, {table}", len(fitted))


@each_case
def test_predict_adaboost(benchmark, task, table, contender):
    benchmark.group = f"predict: AdaBoost, {table}"
    split = tables.load(task, table)
    benchmark(predictor(make_model(contender, task).fit(split.X_train, split.y_train)), split.X_test)


@memory.needs_proc
@each_case
def test_peak_memory_adaboost(report, task, table, contender):
    split = tables.load(task, table)
    peak = memory.peak_fit_mebibytes(make_model(contender, task), split.X_train, split.y_train)
    report(f"peak MiB: AdaBoost, {table}", peak)
