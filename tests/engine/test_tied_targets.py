"""Trees under absolute error where most targets are equal, so that most cuts gain nothing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.strategies import assert_every_path_agrees_with_the_oracle
from support.trees import assert_same_trees, trees_of

from fastforest import DecisionTreeRegressor, ExtraTreesRegressor, RandomForestRegressor


def median_tree(**params):
    return DecisionTreeRegressor(criterion="absolute_error", **params)


def mostly_zero(n_rows, n_columns, n_outputs=1):
    rng = np.random.default_rng(0)
    y = rng.exponential(size=(n_rows, n_outputs)) * (rng.random((n_rows, n_outputs)) < 0.2)
    return rng.random((n_rows, n_columns)), y.squeeze()


@pytest.mark.parametrize(("n_columns", "n_outputs"), [(1, 1), (5, 1), (3, 2)])
@pytest.mark.parametrize(
    "model",
    [
        median_tree(),
        RandomForestRegressor(2, criterion="absolute_error", bootstrap=False, max_features=1, random_state=0),
        ExtraTreesRegressor(2, criterion="absolute_error", random_state=0),
    ],
    ids=["tree", "forest", "extra_trees"],
)
def test_trees_are_tens_deep_and_separate_their_rows(model, n_columns, n_outputs):
    X, y = mostly_zero(4000, n_columns, n_outputs)
    assert_array_equal(model.fit(X, y).predict(X), y)
    assert max(tree.max_depth for tree in trees_of(model)) < 80


@pytest.mark.parametrize("period", [2, 5, 50])
def test_targets_that_recur_at_even_steps_give_a_shallow_tree(period):
    X = np.arange(4003)[:, None]
    assert median_tree().fit(X, 0.1 * (X[:, 0] % period == 1)).get_depth() < 80


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_each_split_is_still_the_best(n_outputs):
    X, y = mostly_zero(100, 3, n_outputs)
    X[::7, 1] = np.nan
    assert_every_path_agrees_with_the_oracle(median_tree(), X, y)


def test_cuts_that_gain_nothing_lead_to_a_block_that_no_single_cut_finds():
    X = np.random.default_rng(0).random((2000, 4))
    y = 1.0 * (abs(X[:, 2:] - 0.5) < 0.2).all(axis=1)
    model = median_tree().fit(X[:1000], y[:1000])
    assert np.mean(model.predict(X[1000:]) == y[1000:]) > 0.95


def test_whole_weights_give_the_tree_of_repeated_rows():
    X, y = mostly_zero(300, 3)
    weight = np.random.default_rng(1).integers(4, size=len(y))
    assert_same_trees(
        median_tree().fit(X, y, weight), median_tree().fit(X.repeat(weight, 0), y.repeat(weight))
    )
