"""A subtree grown from presorted rows is the one that sorting at every node gives."""

import numpy as np
import pandas as pd
import pytest
from support.strategies import assert_every_path_agrees_with_the_oracle, forest_for
from support.tables import COLUMNS, WEIGHTS, columns, noisy_target
from support.trees import bits, trees_of

from fastforest import (
    AdaBoostRegressor,
    BaggingRegressor,
    DecisionTreeRegressor,
    GradientBoostingRegressor,
    RandomForestRegressor,
)
from fastforest._engine.grow import eligibility
from fastforest._engine.simd.kernels import INSTRUCTION_SETS

LEARNERS = [
    DecisionTreeRegressor(),
    DecisionTreeRegressor(min_samples_split=7, min_impurity_decrease=1e-3, ccp_alpha=2e-3),
    RandomForestRegressor(2),
    RandomForestRegressor(2, max_features=1),
    RandomForestRegressor(2, max_features=0.6, min_samples_leaf=3),
    RandomForestRegressor(2, max_depth=5, min_weight_fraction_leaf=0.02),
    BaggingRegressor(n_estimators=2, bootstrap_features=True),
    AdaBoostRegressor(DecisionTreeRegressor(max_depth=6), n_estimators=3),
    GradientBoostingRegressor(n_estimators=3, max_depth=6, subsample=0.7),
]


def grown_with(learner, X, y, weight, strategy=None, instructions=None):
    eligibility.force(strategy=strategy, instructions=instructions)
    try:
        learner.set_params(random_state=0).fit(X, y, sample_weight=weight)
        assert strategy is None or strategy in eligibility.strategies_run()
    finally:
        eligibility.force()
    return [bits(tree) for tree in trees_of(learner)]


def assert_presorting_changes_nothing(learner, X, y, weight=None):
    expected = grown_with(learner, X, y, weight, "sort")
    assert grown_with(learner, X, y, weight) == expected
    for instructions in INSTRUCTION_SETS:
        assert grown_with(learner, X, y, weight, "presorted", instructions) == expected


@pytest.mark.parametrize(("weights", "missing"), [("unit", 0), ("unit", 0.1), ("integer", 0.1), ("float", 0)])
@pytest.mark.parametrize("learner", LEARNERS)
def test_presorting_changes_no_tree(learner, weights, missing):
    rng = np.random.default_rng(0)
    X = columns(rng, 500, [*COLUMNS, "distinct", "few"], missing)
    assert_presorting_changes_nothing(learner, X, noisy_target(rng, X), WEIGHTS[weights](rng, len(X)))


@pytest.mark.parametrize("max_features", [1, 1.0])
def test_presorting_changes_no_split_on_categories(max_features):
    rng = np.random.default_rng(0)
    kinds = ["distinct", "binary", "few", "skewed"]
    X = columns(rng, 1500, kinds, missing=0.1)
    frame = pd.DataFrame(X, columns=kinds).astype({"few": "category"})
    forest = RandomForestRegressor(2, max_features=max_features)
    assert_presorting_changes_nothing(forest, frame, noisy_target(rng, X))


@pytest.mark.parametrize("n_columns", [1, 2, 3, 4, 7, 8, 9, 16, 21])
def test_any_number_of_lanes_agrees_with_the_oracle(n_columns):
    rng = np.random.default_rng(n_columns)
    X = columns(rng, 50, (["hundreds", "few", "distinct"] * 7)[:n_columns], missing=0.1)
    forest = forest_for("squared_error", max_features=None)
    assert_every_path_agrees_with_the_oracle(forest, X, noisy_target(rng, X))


def test_columns_that_turn_constant_together_change_no_tree():
    rng = np.random.default_rng(0)
    X = np.hstack([np.repeat(columns(rng, 300, ["few"]), 8, axis=1), columns(rng, 300, ["few", "hundreds"])])
    assert_presorting_changes_nothing(RandomForestRegressor(2), X, noisy_target(rng, X))


def test_a_table_with_more_rows_and_values_than_an_entry_can_number_changes_no_tree():
    rng = np.random.default_rng(0)
    X = columns(rng, 70_000, ["distinct", "hundreds"], missing=0.01)
    assert_presorting_changes_nothing(DecisionTreeRegressor(max_depth=9), X, noisy_target(rng, X))
