"""Seeded tables. Every value is exact in float32, so that scikit-learn sees the same numbers."""

import os
from copy import deepcopy
from functools import cache, wraps
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier

# Each kind of column favours a different way of ranking it or of ordering a node's rows.
COLUMNS = {
    "constant": lambda rng, n: np.full(n, 2.5),
    "binary": lambda rng, n: rng.integers(2, size=n),
    "few": lambda rng, n: rng.integers(-3, 4, size=n),
    "hundreds": lambda rng, n: rng.integers(400, size=n),
    "distinct": lambda rng, n: rng.permutation(n) / 8 - 5,
    "sorted": lambda rng, n: np.arange(n),
    "skewed": lambda rng, n: np.ceil(rng.lognormal(3, 4, size=n)),
    "mostly_zero": lambda rng, n: rng.integers(1, 1000, size=n) * (rng.random(n) < 0.15),
    "outlier": lambda rng, n: np.where(np.arange(n) == n // 2, 1e30, rng.integers(50, size=n)),
}

WEIGHTS = {
    "unit": lambda rng, n: None,
    "integer": lambda rng, n: np.append(1.0, rng.integers(0, 5, size=n - 1)),
    "large_integer": lambda rng, n: rng.integers(1, 100_000, size=n).astype(float),
    "float": lambda rng, n: rng.uniform(0.1, 3, size=n),
}


def built_once(build):
    """Remember a function's tables, and give each caller a copy that it may change."""
    remembered = cache(build)
    return wraps(build)(lambda *args, **kwargs: deepcopy(remembered(*args, **kwargs)))


def columns(rng, n_rows, kinds, missing=0.0):
    """One column of each kind. The share `missing` of the first, third, fifth... is NaN."""
    X = np.column_stack([COLUMNS[kind](rng, n_rows) for kind in kinds]).astype(np.float32).astype(float)
    X[:, ::2][rng.random(X[:, ::2].shape) < missing] = np.nan
    return X


def noisy_target(rng, X, n_classes=None):
    """A target that leans on every column; numbers, unless a count of classes is given."""
    below = np.column_stack([np.searchsorted(np.sort(x), x) for x in X.T]) / len(X)
    score = np.sin(4 * below).sum(axis=1) + rng.normal(scale=0.5, size=len(X))
    if n_classes is None:
        return score
    return score.argsort().argsort() * n_classes // len(X)


def target_for(rng, X, criterion, n_outputs=1):
    """A target that suits the criterion. Outputs have 2, 3, 4... classes, and counts include zeros."""
    if criterion in ("gini", "entropy"):
        outputs = [noisy_target(rng, X, 2 + output) for output in range(n_outputs)]
    else:
        outputs = [noisy_target(rng, X) for _ in range(n_outputs)]
    if criterion == "poisson":
        outputs = [rng.poisson(np.exp(score / 2)) + (np.arange(len(X)) % 3 == 0) for score in outputs]
    return outputs[0] if n_outputs == 1 else np.column_stack(outputs)


def table_for(learner, n_rows=200, missing=0.0, seed=0):
    """Five mixed columns with a target that suits the learner: three classes, or numbers."""
    rng = np.random.default_rng(seed)
    X = columns(rng, n_rows, ["distinct", "few", "hundreds", "distinct", "skewed"], missing)
    return X, noisy_target(rng, X, 3 if is_classifier(learner) else None)


def tie_breaking_weights(n_rows):
    """Weights with exact sums, so varied that two different partitions of a node never score the same."""
    return np.random.default_rng(1).integers(2**14, 2**16, size=n_rows) / 2**15


def column(*values):
    return np.array(values)[:, None]


def public_table(name):
    """A Parquet file's columns and its `target`, from the folder that FASTFOREST_DATA names."""
    path = Path(os.environ.get("FASTFOREST_DATA", ""), f"{name}.parquet")
    if not path.exists():
        pytest.skip(f"set FASTFOREST_DATA to a folder that has {name}.parquet")
    X = pd.read_parquet(path)
    return X.drop(columns="target"), X["target"].to_numpy()
