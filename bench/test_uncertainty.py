"""How well intervals cover held-out rows and what they cost, and the out-of-bag score of repeated noise."""

import numpy as np
import pytest
from sklearn.base import is_classifier

import fastforest
from bench import contenders, tables

pytestmark = pytest.mark.parametrize("contender", ["fastforest"])


@pytest.mark.parametrize("leaf_rows", [1, 5])
@pytest.mark.parametrize("table", tables.names("regression"))
@pytest.mark.parametrize("learner", ["RandomForest", "ExtraTrees"])
def test_interval(benchmark, report, learner, table, leaf_rows, contender):
    benchmark.group = f"90% interval: {table}"
    split = tables.load("regression", table)
    model = getattr(fastforest, f"{learner}Regressor")(
        min_samples_leaf=leaf_rows, keep_targets=True, n_jobs=contenders.THREADS, random_state=0
    )
    model.fit(split.X_train, split.y_train)
    low, high = benchmark(model.predict_quantiles, split.X_test, [0.05, 0.95]).T
    case = f"{learner}, {table}, leaf {leaf_rows}"
    report(f"coverage: {case}", np.mean((low <= split.y_test) & (split.y_test <= high)))
    report(f"mean width: {case}", np.mean(high - low))


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("learner", ["RandomForestClassifier", "BaggingClassifier", "RandomForestRegressor"])
def test_repeated_noise(report, learner, grouped, contender):
    model = getattr(fastforest, learner)(n_estimators=100, oob_score=True, random_state=0)
    rng = np.random.default_rng(0)
    X, subjects = rng.normal(size=(2000, 10)), np.arange(2000).repeat(5)
    y = rng.integers(2, size=2000) if is_classifier(model) else rng.normal(size=2000)
    model.fit(X[subjects], y[subjects], groups=subjects if grouped else None)
    report(f"out of bag: {learner}, {'groups' if grouped else 'rows'}", model.oob_score_)
