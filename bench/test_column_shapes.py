"""Fit on columns whose shapes can defeat a sort. None should cost much more than random values do."""

import numpy as np
import pytest

from bench import contenders
from bench.timing import time_fit

N_ROWS = 200_000
N_COLUMNS = 4
N_TREES = 4

SHAPES = {
    "random": lambda X: X,
    "few_distinct": lambda X: np.floor(8 * X),
    "sorted": lambda X: np.sort(X, axis=0),
    # Buckets of equal width would put every other row into the first.
    "huge_outlier": lambda X: np.vstack([X[:-1], np.full(N_COLUMNS, 1e30)]),
}


@pytest.mark.parametrize("contender", contenders.installed("RandomForest"))
@pytest.mark.parametrize("shape", SHAPES)
def test_fit_shape(benchmark, shape, contender):
    benchmark.group = f"column shape: {shape}"
    rng = np.random.default_rng(0)
    X = SHAPES[shape](rng.random((N_ROWS, N_COLUMNS)))
    votes = (np.median(X, axis=0) < X).sum(axis=1)
    y = (votes + rng.normal(size=N_ROWS) > N_COLUMNS / 2).astype(int)
    model = contenders.make_model(contender, "RandomForest", "classification")
    time_fit(benchmark, model.set_params(n_estimators=N_TREES), X.astype(np.float32), y)
