"""Isolation forests with their default parameters, beside scikit-learn's."""

from functools import cache

import numpy as np
import pytest
import sklearn.ensemble
from sklearn.metrics import roc_auc_score

import fastforest
from bench import memory, tables
from bench.timing import time_fit

MODULES = {"fastforest": fastforest, "sklearn": sklearn.ensemble}
LARGE, LARGE_SHAPE = "million", (1_000_000, 20)
# One seed's AUC is good to about 0.02.
N_SEEDS = 10

each_contender = pytest.mark.parametrize("contender", MODULES)
each_table = pytest.mark.parametrize("table", [*tables.names("classification"), LARGE])


def make_model(contender, seed=0):
    return MODULES[contender].IsolationForest(n_jobs=-1, random_state=seed)


@cache
def load(table):
    """Return a table and its anomalies: its rarest class, or one row in a hundred that is spread wider."""
    if table != LARGE:
        split = tables.load("classification", table)
        return split.X_train, split.y_train == np.bincount(split.y_train).argmin()
    X = np.random.default_rng(0).standard_normal(LARGE_SHAPE, np.float32)
    X[::100] *= 1.5
    return X, np.arange(len(X)) % 100 == 0


@each_contender
@each_table
def test_fit_isolation(benchmark, table, contender):
    benchmark.group = f"fit: isolation forest, {table}"
    time_fit(benchmark, make_model(contender), *load(table))


@each_contender
@each_table
def test_score_isolation(benchmark, table, contender):
    benchmark.group = f"score: isolation forest, {table}"
    X, _ = load(table)
    benchmark.pedantic(make_model(contender).fit(X).score_samples, (X,), rounds=3)


@each_contender
@each_table
def test_auc_isolation(report, table, contender):
    X, is_odd = (array[:50_000] for array in load(table))
    models = (make_model(contender, seed).fit(X) for seed in range(N_SEEDS))
    aucs = [roc_auc_score(is_odd, -model.score_samples(X)) for model in models]
    report(f"AUC: isolation forest, {table}", np.mean(aucs))
    report(f"AUC's deviation: isolation forest, {table}", np.std(aucs))


@memory.needs_proc
@each_contender
@each_table
def test_peak_memory_isolation(report, table, contender):
    report(
        f"peak MiB: isolation forest, {table}", memory.peak_fit_mebibytes(make_model(contender), *load(table))
    )
