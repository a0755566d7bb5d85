"""A balanced random forest with its default parameters, beside imbalanced-learn's."""

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score

from bench import contenders, memory, tables
from bench.timing import time_fit

MODULES = {"fastforest": "fastforest", "imblearn": "imblearn.ensemble"}
NAMES = tables.names("classification")
# The last class keeps one training row in so many.
THINNING = {"clusters": 20, "adult": 1, "magic": 10, "letter": 10}
N_SEEDS = 5

pytestmark = [
    pytest.mark.parametrize("contender", MODULES),
    pytest.mark.parametrize("table", [name for name in THINNING if name in NAMES]),
]


def make_model(contender, n_jobs, seed=0):
    cls = pytest.importorskip(MODULES[contender]).BalancedRandomForestClassifier
    return cls(n_jobs=n_jobs, random_state=seed)


def imbalanced(table):
    """The held-out rows are not thinned, which balanced accuracy allows, and which makes it less noisy."""
    split = tables.load("classification", table)
    y = split.y_train
    kept = (y != y.max()) | (np.arange(len(y)) % THINNING[table] == 0)
    return split._replace(X_train=split.X_train[kept], y_train=y[kept])


@pytest.mark.parametrize("n_jobs", [1, contenders.THREADS])
def test_fit_balanced(benchmark, table, contender, n_jobs):
    benchmark.group = f"fit: balanced forest, {table}, n_jobs={n_jobs}"
    split = imbalanced(table)
    time_fit(benchmark, make_model(contender, n_jobs), split.X_train, split.y_train)


def test_balanced_accuracy(report, table, contender):
    X, X_test, y, y_test = imbalanced(table)
    models = (make_model(contender, contenders.THREADS, seed).fit(X, y) for seed in range(N_SEEDS))
    scores = [balanced_accuracy_score(y_test, model.predict(X_test)) for model in models]
    report(f"balanced accuracy: {table}", np.mean(scores))


@memory.needs_proc
def test_peak_memory_balanced(report, table, contender):
    split = imbalanced(table)
    peak = memory.peak_fit_mebibytes(make_model(contender, n_jobs=1), split.X_train, split.y_train)
    report(f"peak MiB: balanced forest, {table}", peak)
