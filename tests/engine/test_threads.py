"""The number of threads changes the time and nothing else."""

import numpy as np
import pytest
from support.learners import adjust, outputs, variant
from support.tables import WEIGHTS, table_for
from support.trees import bits, trees_of


def results(learner, n_jobs, X, y, weight=None):
    model = variant(learner, n_jobs=n_jobs).fit(X, y, sample_weight=weight)
    names = ["feature_importances_", "oob_score_", "oob_decision_function_", "oob_prediction_"]
    arrays = [
        outputs(model, X),
        *([model.apply(X)] if hasattr(model, "apply") else []),
        *(getattr(model, name, 0) for name in names),
    ]
    return [bits(tree) for tree in trees_of(model)] + [np.asarray(array).tobytes() for array in arrays]


def thread_counts_that_differ(learner, counts, *table):
    expected = results(learner, 1, *table)
    return [n_jobs for n_jobs in counts if results(learner, n_jobs, *table) != expected]


@pytest.mark.parametrize("weights", ["unit", "float"])
def test_a_forest_has_the_same_bits_on_1_2_and_5_threads(forest, weights):
    adjust(forest, n_estimators=40, min_samples_leaf=3, oob_score=True)
    X, y = table_for(forest, 1500, missing=0.1)
    weight = WEIGHTS[weights](np.random.default_rng(0), len(y))
    assert thread_counts_that_differ(forest, [2, 5], X, y, weight) == []


@pytest.mark.parametrize(
    ("weights", "params"),
    [("unit", {}), ("float", {}), ("unit", {"max_features": 3}), ("unit", {"splitter": "random"})],
    ids=str,
)
def test_a_large_single_tree_has_the_same_bits_on_1_2_and_5_threads(single_tree, weights, params):
    X, y = table_for(single_tree, 30_000, missing=0.1)
    X = np.hstack([X, X[:, :2]])  # twin columns tie, and the tie must not go to the faster thread
    weight = WEIGHTS[weights](np.random.default_rng(0), len(y))
    assert thread_counts_that_differ(single_tree.set_params(**params), [2, 5], X, y, weight) == []


def test_n_jobs_may_be_none_negative_or_far_too_large(learner):
    assert thread_counts_that_differ(learner, [None, -1, -2, 100_000], *table_for(learner)) == []
