"""Jobs at two sizes, of which the larger should take about four times as long, and not sixteen."""

import numpy as np
import pandas as pd
import pytest

from fastforest import AdaBoostClassifier, AdaBoostRegressor, C45Classifier, RandomForestRegressor
from fastforest.export import export_graphviz, export_rules, export_sql, export_text

pytestmark = pytest.mark.parametrize("contender", ["fastforest"])


@pytest.mark.parametrize("n_levels", [2000, 8000])
@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize("export", [export_graphviz, export_text, export_rules])
def test_reading_many_levels(benchmark, export, ordered, n_levels, contender):
    benchmark.group = f"{export.__name__}: {'ordered' if ordered else 'unordered'} levels"
    codes = np.arange(n_levels).repeat(4)
    X = pd.DataFrame({"level": pd.Categorical(codes, ordered=ordered)})
    forest = RandomForestRegressor(1, random_state=0).fit(X, np.random.default_rng(0).random(n_levels)[codes])
    benchmark.pedantic(export, (forest.estimators_[0],), {"max_depth": None})


@pytest.mark.parametrize("n_classes", [200, 800])
@pytest.mark.parametrize("boosted", [False, True])
def test_sql_for_many_classes(benchmark, report, boosted, n_classes, contender):
    benchmark.group = case = f"SQL for {'boosted ' * boosted}C4.5"
    y = np.arange(n_classes).repeat(4)
    model = AdaBoostClassifier(C45Classifier(), n_estimators=1) if boosted else C45Classifier()
    model.fit(pd.DataFrame({"level": y.astype(str)}), y)
    report(f"kilobytes: {case}, {n_classes} classes", len(benchmark.pedantic(export_sql, (model,))) / 1000)


@pytest.mark.parametrize("n_rounds", [500, 2000])
def test_staged_medians(benchmark, n_rounds, contender):
    benchmark.group = "AdaBoostRegressor.staged_predict"
    rng = np.random.default_rng(0)
    X = rng.random((1000, 3))
    model = AdaBoostRegressor(n_estimators=n_rounds, learning_rate=0.001, random_state=0)
    model.fit(X, rng.normal(X[:, 0]))
    assert benchmark.pedantic(lambda: sum(1 for _ in model.staged_predict(X))) == n_rounds
