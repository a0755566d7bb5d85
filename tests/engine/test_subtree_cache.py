"""A subtree grown from a copy of its rows is the one that the whole table gives."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support.strategies import assert_every_path_agrees_with_the_oracle, forest_for
from support.tables import WEIGHTS, columns, noisy_target, target_for
from support.trees import bits, trees_of

from fastforest import (
    AdaBoostRegressor,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest._engine.grow import configure

NO_CACHES = (0, 0)
# For the tables here: 40 to 70 rows in the small cache, and 200 to 350 in the large one.
CACHES = [(400, 2000), (400, 0), (0, 2000)]
KINDS = ["distinct", "few", "hundreds", "binary"]

LEARNERS = [
    (RandomForestClassifier(2, max_features=3), "gini", 1),
    (RandomForestClassifier(2, max_features=3, class_weight="balanced_subsample"), "gini", 2),
    (RandomForestClassifier(2, max_features=3, criterion="entropy", ccp_alpha=1e-3), "entropy", 1),
    (ExtraTreesClassifier(2, max_features=3), "gini", 1),
    (RandomForestRegressor(2), "squared_error", 1),
    (RandomForestRegressor(2, min_samples_leaf=3), "squared_error", 2),
    (RandomForestRegressor(2, criterion="poisson"), "poisson", 1),
    (RandomForestRegressor(2, monotonic_cst=[0, 1, 0, -1]), "squared_error", 1),
    (DecisionTreeRegressor(criterion="absolute_error"), "absolute_error", 1),
    (GradientBoostingRegressor(n_estimators=3, max_depth=8, loss="huber"), "squared_error", 1),
    (AdaBoostRegressor(DecisionTreeRegressor(max_depth=8), n_estimators=3), "squared_error", 1),
]


def assert_caches_change_nothing(monkeypatch, learner, X, y, weight=None):
    outcomes = []
    for sizes in [NO_CACHES, *CACHES]:
        monkeypatch.setattr(configure, "SUBTREE_CACHE_BYTES", sizes)
        model = learner.set_params(random_state=0).fit(X, y, sample_weight=weight)
        outcomes.append(([bits(tree) for tree in trees_of(model)], model.predict(X)))
    for trees, predictions in outcomes[1:]:
        assert trees == outcomes[0][0]
        assert_array_equal(predictions, outcomes[0][1])


@pytest.mark.parametrize("weights", ["unit", "integer", "float"])
@pytest.mark.parametrize(("learner", "criterion", "n_outputs"), LEARNERS)
def test_caches_change_no_tree(monkeypatch, learner, criterion, n_outputs, weights):
    rng = np.random.default_rng(0)
    X = columns(rng, 900, KINDS, missing=0.1)
    y = target_for(rng, X, criterion, n_outputs)
    assert_caches_change_nothing(monkeypatch, learner, X, y, WEIGHTS[weights](rng, len(X)))


@pytest.mark.parametrize("n_classes", [2, 5])
def test_caches_change_no_split_on_categories(monkeypatch, n_classes):
    rng = np.random.default_rng(0)
    X = columns(rng, 900, KINDS, missing=0.1)
    frame = pd.DataFrame(X, columns=KINDS).astype({"few": "category", "hundreds": "category"})
    forest = RandomForestClassifier(2, max_features=3)
    assert_caches_change_nothing(monkeypatch, forest, frame, noisy_target(rng, X, n_classes))


def test_splits_in_a_cache_are_the_oracles(monkeypatch):
    monkeypatch.setattr(configure, "SUBTREE_CACHE_BYTES", CACHES[0])
    rng = np.random.default_rng(0)
    X = columns(rng, 700, KINDS, missing=0.1)
    forest = forest_for("gini", max_features=None, max_depth=8)
    assert_every_path_agrees_with_the_oracle(forest, X, noisy_target(rng, X, 2))


def test_a_table_large_enough_for_both_default_caches_is_fitted_as_without(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.random((70_000, 32), np.float32)
    y = X[:, :3].sum(axis=1) > 1.5
    forest = RandomForestClassifier(1, max_features=8, random_state=0)
    with_caches = bits(*trees_of(forest.fit(X, y)))
    monkeypatch.setattr(configure, "SUBTREE_CACHE_BYTES", NO_CACHES)
    assert bits(*trees_of(forest.fit(X, y))) == with_caches
