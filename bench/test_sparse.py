"""A wide sparse matrix, which would take 4 GB as dense float32."""

from functools import cache

import numpy as np
import pytest
from scipy import sparse

from bench import contenders, memory
from bench.timing import time_fit

N_ROWS = 20_000
N_COLUMNS = 50_000
DENSITY = 0.001
N_TREES = 20

pytestmark = pytest.mark.parametrize("contender", ["fastforest", "sklearn"])


@cache
def table(seed):
    """Random cells, and a label that leans on the first hundredth of the columns."""
    rng = np.random.default_rng(seed)
    X = sparse.random(N_ROWS, N_COLUMNS, DENSITY, "csr", np.float32, random_state=rng)
    score = X @ (np.arange(N_COLUMNS) < N_COLUMNS // 100) + rng.normal(scale=0.1, size=N_ROWS)
    return X, (score > np.median(score)).astype(int)


def make_model(contender):
    return contenders.make_model(contender, "RandomForest", "classification").set_params(n_estimators=N_TREES)


def test_fit_sparse(benchmark, report, contender):
    benchmark.group = "fit: sparse"
    fitted = time_fit(benchmark, make_model(contender), *table(seed=0))
    benchmark.extra_info["score"] = fitted.score(*table(seed=1))
    report("score: sparse", benchmark.extra_info["score"])


def test_predict_sparse(benchmark, contender):
    benchmark.group = "predict: sparse"
    benchmark(make_model(contender).fit(*table(seed=0)).predict_proba, table(seed=1)[0])


@memory.needs_proc
def test_peak_memory_sparse(report, contender):
    report("peak MiB: sparse", memory.peak_fit_mebibytes(make_model(contender), *table(seed=0)))
