"""Forests beside YDF, and boosted prediction beside YDF and CatBoost, whose interfaces are their own."""

import pytest
from sklearn.metrics import log_loss

from bench import tables
from bench.contenders import N_TREES, THREADS
from bench.timing import FIT_ROUNDS
from fastforest import GradientBoostingClassifier, RandomForestClassifier

ROUNDS, DEPTH = 100, 6

pytestmark = pytest.mark.parametrize("table", tables.names("classification"))
each_forest = pytest.mark.parametrize("contender", ["fastforest", "ydf"])


def fit_ydf(learner_name, split, **params):
    """Return a function that gives the probabilities of a table."""
    ydf = pytest.importorskip("ydf")
    learner = getattr(ydf, learner_name)(label="y", num_threads=THREADS, **params)
    model = learner.train({"X": split.X_train, "y": split.y_train}, verbose=0)
    return lambda X: model.predict({"X": X}, num_threads=THREADS)


def fit_forest(contender, split):
    if contender == "ydf":
        full = {"max_depth": -1, "min_examples": 1, "compute_oob_performances": False}
        return fit_ydf("RandomForestLearner", split, num_trees=N_TREES, **full)
    model = RandomForestClassifier(N_TREES, n_jobs=THREADS, random_state=0)
    return model.fit(split.X_train, split.y_train).predict_proba


def fit_boosting(contender, split):
    if contender == "ydf":
        whole = {"early_stopping": "NONE", "validation_ratio": 0.0}
        # YDF counts the root as a level.
        return fit_ydf("GradientBoostedTreesLearner", split, num_trees=ROUNDS, max_depth=DEPTH + 1, **whole)
    if contender == "catboost":
        quiet = {"verbose": False, "allow_writing_files": False, "thread_count": THREADS}
        model = pytest.importorskip("catboost").CatBoostClassifier(ROUNDS, 0.1, DEPTH, **quiet)
    else:
        model = GradientBoostingClassifier(
            n_estimators=ROUNDS, max_depth=DEPTH, split_gain="newton", max_bins=255, n_jobs=THREADS
        )
    return model.fit(split.X_train, split.y_train).predict_proba


@each_forest
def test_fit_forest_beside_ydf(benchmark, table, contender):
    benchmark.group = f"fit: forest beside YDF, {table}"
    benchmark.pedantic(fit_forest, (contender, tables.load("classification", table)), rounds=FIT_ROUNDS)


@each_forest
def test_predict_forest_beside_ydf(benchmark, table, contender):
    benchmark.group = f"predict: forest beside YDF, {table}"
    split = tables.load("classification", table)
    benchmark(fit_forest(contender, split), split.X_test)


@pytest.mark.parametrize("contender", ["fastforest", "ydf", "catboost"])
def test_predict_boosted(benchmark, report, table, contender):
    benchmark.group = f"predict: boosting beside YDF and CatBoost, {table}"
    split = tables.load("classification", table)
    if len(set(split.y_train)) > 2:
        pytest.skip(f"{table} has more than two classes")
    probabilities = benchmark(fit_boosting(contender, split), split.X_test)
    report(f"log loss: boosting of depth {DEPTH}, {table}", log_loss(split.y_test, probabilities))
