"""`TreeExplainer` beside the shap package's, on the same trees: time, memory and the largest difference."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from bench import contenders, memory, tables
from bench.test_inspection import TABLES, fitted
from bench.timing import FIT_ROUNDS
from fastforest.export import to_sklearn
from fastforest.inspection import TreeExplainer

# Trees, and rows to explain by each kind of value. With more, the shap package would take many minutes.
SIZES = {
    "RandomForest": (5, {"path-dependent": 64, "interactions": 16, "interventional": 500}),
    "GradientBoosting": (100, {"path-dependent": 2000, "interactions": 500, "interventional": 500}),
}
N_BACKGROUND = 100
# shap's interventional kernel numbers a tree's nodes in 16 bits.
MOST_NODES = 2**15 - 1

pytestmark = [
    pytest.mark.parametrize("kind", ["path-dependent", "interactions", "interventional"]),
    pytest.mark.parametrize("learner", SIZES),
    pytest.mark.parametrize(("task", "table"), TABLES, ids=[name for _, name in TABLES]),
]


def prepare(task, table, learner, kind, contender):
    """Return the explainer's class, its model and background, and the rows."""
    (n_trees, n_rows), split = SIZES[learner], tables.load(task, table)
    model, X = fitted(learner, task, table, n_trees), split.X_test[: n_rows[kind]]
    background = split.X_train[:N_BACKGROUND] if kind == "interventional" else None
    model.n_jobs = 1 if contender == "fastforest-1-thread" else contenders.THREADS
    if contender != "shap":
        return TreeExplainer, model, background, X
    if learner == "GradientBoosting" and model.n_trees_per_iteration_ > 1:
        pytest.skip("shap takes scikit-learn's boosting of two classes only")
    n_nodes = max(tree.tree_.node_count for tree in np.ravel(model.estimators_))
    if kind == "interventional" and n_nodes > MOST_NODES:
        pytest.skip("these trees are too large for shap's interventional kernel")
    return pytest.importorskip("shap").TreeExplainer, for_shap(model), background, X


def for_shap(model):
    """Round the thresholds down to float32. shap would take the nearest, which may move a row."""
    converted = to_sklearn(model)
    for tree in np.ravel(converted.estimators_):
        thresholds = tree.tree_.threshold
        near = thresholds.astype(np.float32)
        thresholds[:] = np.where(near > thresholds, np.nextafter(near, np.float32(-np.inf)), near)
    return converted


def explain(explainer, kind, X):
    if kind == "interactions":
        return explainer.shap_interaction_values(X)
    return explainer.shap_values(X, check_additivity=False)


@pytest.mark.parametrize("contender", ["fastforest", "fastforest-1-thread", "shap"])
def test_explainer(benchmark, report, task, table, learner, kind, contender):
    cls, model, background, X = prepare(task, table, learner, kind, contender)
    benchmark.group = f"TreeExplainer, {kind}: {learner}, {table}, {len(X)} rows"
    rounds = 1 if contender == "shap" else FIT_ROUNDS
    found = benchmark.pedantic(explain, (cls(model, background), kind, X), rounds=rounds)
    if contender == "shap":
        ours = explain(TreeExplainer(*prepare(task, table, learner, kind, "fastforest")[1:3]), kind, X)
        report(f"diff, {kind[:8]}: {learner}, {table}", np.abs(ours - found).max() / np.abs(found).max())


def explain_and_measure(kind, cls, model, background, X):
    Path("/proc/self/clear_refs").write_text("5")  # Forget the peak that unpickling the model set.
    resident = memory.status_mebibytes("VmRSS")
    explain(cls(model, background), kind, X)
    return memory.status_mebibytes("VmHWM") - resident


@memory.needs_proc
@pytest.mark.parametrize("contender", ["fastforest", "shap"])
def test_peak_memory_explainer(report, task, table, learner, kind, contender):
    arguments = prepare(task, table, learner, kind, contender)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        peak = child.submit(explain_and_measure, kind, *arguments).result()
    report(f"MiB, {kind[:8]}: {learner}, {table}", peak)
