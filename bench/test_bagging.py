"""Bagging and extra trees with their default parameters, beside scikit-learn's."""

import importlib

import pytest

from bench import contenders, memory, tables
from bench.timing import time_fit

MODULES = {"fastforest": "fastforest", "sklearn": "sklearn.ensemble"}
NAMES = tables.names("classification")

pytestmark = [
    pytest.mark.parametrize("contender", MODULES),
    pytest.mark.parametrize("table", [name for name in ("adult", "magic") if name in NAMES] or ["clusters"]),
    pytest.mark.parametrize("learner", ["Bagging", "ExtraTrees"]),
]


def make_model(contender, learner, n_jobs):
    cls = getattr(importlib.import_module(MODULES[contender]), f"{learner}Classifier")
    return cls(n_jobs=n_jobs, random_state=0)


@pytest.mark.parametrize("n_jobs", [1, contenders.THREADS])
def test_fit_bagged(benchmark, report, learner, table, contender, n_jobs):
    benchmark.group = f"fit: {learner}, {table}, n_jobs={n_jobs}"
    split = tables.load("classification", table)
    fitted = time_fit(benchmark, make_model(contender, learner, n_jobs), split.X_train, split.y_train)
    report(f"score: {learner}, {table}, n_jobs={n_jobs}", fitted.score(split.X_test, split.y_test))


@memory.needs_proc
def test_peak_memory_bagged(report, learner, table, contender):
    split = tables.load("classification", table)
    # With more jobs, scikit-learn's bagging would use memory in other processes, which are not measured.
    model = make_model(contender, learner, n_jobs=1)
    report(f"peak MiB: {learner}, {table}", memory.peak_fit_mebibytes(model, split.X_train, split.y_train))
