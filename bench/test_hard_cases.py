"""Fit forests whose settings or tables take the engine off its best path, beside scikit-learn's."""

from typing import NamedTuple

import numpy as np
import pytest
from sklearn.datasets import make_classification

from bench import contenders
from bench.timing import time_fit


class Case(NamedTuple):
    rows: int = 20_000
    columns: int = 20
    classes: int = 2
    missing: float = 0
    weighted: bool = False
    params: dict | None = None


CASES = {
    "plain": Case(),
    "entropy": Case(params={"criterion": "entropy"}),
    "entropy_10_classes": Case(classes=10, params={"criterion": "entropy"}),
    "entropy_float_weights": Case(weighted=True, params={"criterion": "entropy"}),
    "float_weights": Case(weighted=True),
    "float_weights_10_classes": Case(classes=10, weighted=True),
    "class_weights": Case(params={"class_weight": "balanced"}),
    "class_weights_10_classes": Case(classes=10, params={"class_weight": "balanced"}),
    "missing": Case(missing=0.2),
    "10_classes": Case(classes=10),
    "100_classes": Case(classes=100),
    "shallow": Case(params={"max_depth": 3}),
    "large_leaves": Case(params={"min_samples_leaf": 20}),
    "wide": Case(rows=200, columns=20_000),
    "tiny": Case(rows=150, columns=4),
}


@pytest.mark.parametrize("contender", ["fastforest", "sklearn"])
@pytest.mark.parametrize("name", CASES)
def test_fit_hard_case(benchmark, name, contender):
    benchmark.group = f"hard case: {name}"
    case, rng = CASES[name], np.random.default_rng(0)
    informative = min(case.columns // 2, 10)
    X, y = make_classification(
        case.rows,
        case.columns,
        n_informative=informative,
        n_classes=case.classes,
        flip_y=0.05,
        random_state=0,
    )
    X[rng.random(X.shape) < case.missing] = np.nan
    weights = {"sample_weight": rng.uniform(0.5, 1.5, case.rows)} if case.weighted else {}
    model = contenders.make_model(contender, "RandomForest", "classification")
    time_fit(benchmark, model.set_params(**case.params or {}), X.astype(np.float32), y, **weights)
