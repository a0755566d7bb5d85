"""SHAP values beside the shap package's, and out-of-bag importance beside the fit that it follows."""

from functools import cache

import numpy as np
import pytest

import fastforest
from bench import contenders, tables
from bench.timing import FIT_ROUNDS, time_fit
from fastforest.export import to_sklearn
from fastforest.inspection import oob_permutation_importance, shap_values

# With a hundred trees of default depth, the shap package would take many minutes.
N_TREES, N_EXPLAINED = 5, 64
SHOWN = {"classification": ("adult", "letter", "magic", "clusters"), "regression": ("california", "friedman")}
TABLES = [(task, name) for task, names in SHOWN.items() for name in names if name in tables.names(task)]

pytestmark = pytest.mark.parametrize(("task", "table"), TABLES, ids=[name for _, name in TABLES])


def make_model(learner, task):
    kind = "Classifier" if task == "classification" else "Regressor"
    return getattr(fastforest, learner + kind)(random_state=0)


@cache
def fitted(learner, task, table, n_trees=100):
    split = tables.load(task, table)
    return make_model(learner, task).set_params(n_estimators=n_trees).fit(split.X_train, split.y_train)


@pytest.mark.parametrize("contender", ["fastforest", "fastforest-1-thread", "shap"])
@pytest.mark.parametrize("learner", ["RandomForest", "GradientBoosting"])
def test_shap_values(benchmark, report, learner, task, table, contender):
    n_trees, n_rows = (N_TREES, N_EXPLAINED) if learner == "RandomForest" else (100, None)
    model, X = fitted(learner, task, table, n_trees), tables.load(task, table).X_test[:n_rows]
    benchmark.group = f"SHAP: {learner}, {table}, {len(X)} rows"
    model.n_jobs = 1 if contender == "fastforest-1-thread" else contenders.THREADS
    if contender != "shap":
        benchmark.pedantic(shap_values, (model, X), rounds=FIT_ROUNDS)
        return
    if learner == "GradientBoosting" and model.n_trees_per_iteration_ > 1:
        pytest.skip("shap takes scikit-learn's boosting of two classes only")
    # Reading the trees is not timed, and nor is shap's check of its sums.
    explainer = pytest.importorskip("shap").TreeExplainer(to_sklearn(model))
    theirs = benchmark.pedantic(explainer.shap_values, (X,), {"check_additivity": False})
    difference = np.abs(shap_values(model, X).values - theirs).max() / np.abs(theirs).max()
    report(f"SHAP difference: {learner}, {table}", difference)


@pytest.mark.parametrize("step", ["fit", "importance"])
def test_oob_importance(benchmark, task, table, step):
    benchmark.group = f"out-of-bag importance: {table}"
    split = tables.load(task, table)
    if step == "fit":
        model = make_model("RandomForest", task).set_params(n_jobs=contenders.THREADS)
        time_fit(benchmark, model, split.X_train, split.y_train)
    else:
        model = fitted("RandomForest", task, table).set_params(n_jobs=contenders.THREADS)
        benchmark.pedantic(
            oob_permutation_importance, (model, split.X_train, split.y_train), rounds=FIT_ROUNDS
        )
