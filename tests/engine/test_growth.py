"""What stops a tree, and what it leaves to chance."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.learners import exhaustive, needs, variant
from support.oracle import Oracle
from support.tables import column, table_for
from support.trees import LEAF, assert_same_trees, assert_statistics_match, bits, trees_of

from fastforest import DecisionTreeRegressor


def root_features(single_tree, X, y, n_seeds):
    return [variant(single_tree, random_state=seed).fit(X, y).tree_.feature[0] for seed in range(n_seeds)]


def test_max_depth_is_reached_and_not_passed(learner):
    model = variant(learner, max_depth=3).fit(*table_for(learner))
    assert {tree.max_depth for tree in trees_of(model)} == {3}


@needs("max_leaf_nodes")
def test_max_leaf_nodes_is_reached_and_not_passed(learner):
    model = variant(learner, max_leaf_nodes=11, max_depth=None).fit(*table_for(learner, missing=0.1))
    assert {(tree.n_leaves, tree.node_count) for tree in trees_of(model)} == {(11, 21)}


def test_max_leaf_nodes_spends_its_splits_where_they_gain_most():
    X = column(0, 1, 2, 3)
    model = DecisionTreeRegressor(max_leaf_nodes=3).fit(X, [0, 1, 100, 110])
    assert model.predict(X).tolist() == [0.5, 0.5, 100, 110]


@pytest.mark.parametrize("params", [{"max_depth": 10**6}, {"max_leaf_nodes": 10**30}], ids=str)
def test_a_limit_that_is_never_reached_changes_nothing(single_tree, params):
    X, y = table_for(single_tree, missing=0.1)
    assert_same_trees(variant(single_tree, **params).fit(X, y), single_tree.fit(X, y))


@needs("row_limits")
def test_min_samples_leaf_bounds_the_distinct_rows_of_every_leaf(learner):
    model = variant(learner, min_samples_leaf=6, max_depth=None).fit(*table_for(learner, missing=0.1))
    assert min(tree.n_node_samples.min() for tree in trees_of(model)) == 6


@pytest.mark.parametrize(("least", "n_nodes"), [(4, 3), (5, 1)])
@needs("min_samples_split")
def test_a_node_of_exactly_min_samples_split_rows_is_split(learner, least, n_nodes):
    model = exhaustive(learner, min_samples_split=least).fit(column(0, 1, 2, 3), [0, 0, 1, 1])
    assert trees_of(model)[0].node_count == n_nodes


@needs("min_weight_fraction_leaf")
def test_min_weight_fraction_leaf_bounds_the_weight_of_every_leaf(learner):
    X, y = table_for(learner, missing=0.1)
    weight = np.random.default_rng(0).exponential(size=len(y))
    trees = trees_of(variant(learner, min_weight_fraction_leaf=0.1).fit(X, y, sample_weight=weight))
    assert (
        0.1
        <= min(tree.weighted_n_node_samples.min() / tree.weighted_n_node_samples[0] for tree in trees)
        < 0.2
    )


@pytest.mark.parametrize(("least", "n_nodes"), [(0.99, 3), (1.0, 3), (1.01, 1)])
def test_a_split_that_gains_exactly_min_impurity_decrease_is_made(least, n_nodes):
    model = DecisionTreeRegressor(min_impurity_decrease=least).fit(column(0, 1, 2, 3), [0, 0, 2, 2])
    assert model.tree_.node_count == n_nodes


@needs("criterion")
def test_log_loss_is_another_name_for_entropy(classifier):
    X, y = table_for(classifier)
    assert_same_trees(*(variant(classifier, criterion=name).fit(X, y) for name in ("log_loss", "entropy")))


@pytest.mark.parametrize(
    ("max_features", "count"),
    [(None, 40), ("sqrt", 6), ("log2", 5), (7, 7), (0.26, 10), (0.001, 1), (1.0, 40)],
)
@needs("max_features")
def test_max_features_takes_a_name_a_count_or_a_share(single_tree, max_features, count):
    assert variant(single_tree, max_features=max_features).fit(np.eye(40), [0, 1] * 20).max_features_ == count


@pytest.mark.parametrize("max_features", [1, 2, 4])
@needs("growth_parameters")
def test_each_node_looks_at_max_features_columns(forest, max_features):
    X = np.random.default_rng(0).random((60, 5))
    model = variant(forest, n_estimators=300, max_depth=1, max_features=max_features).fit(X, X[:, 3] > 0.5)
    saw_the_answer = np.mean([tree.feature[0] == 3 for tree in trees_of(model)])
    assert saw_the_answer == pytest.approx(max_features / 5, abs=0.1)


@needs("max_features", "growth_parameters")
def test_columns_are_drawn_afresh_at_each_node(learner):
    tree = trees_of(variant(learner, max_features=1, max_depth=None).fit(*table_for(learner)))[0]
    assert set(tree.feature[tree.children_left != LEAF]) == set(range(5))


@needs("max_features", "growth_parameters")
def test_drawing_goes_on_until_a_column_that_varies_is_found(learner):
    X, y = np.zeros((16, 20)), np.arange(16) % 2
    X[:, 13] = np.arange(16)
    assert_array_equal(exhaustive(learner, max_features=1).fit(X, y).predict(X), y)


@needs("max_features")
def test_a_constant_column_counts_toward_max_features(single_tree):
    # Were constants free, two draws would always reach the perfect column.
    X, y = np.zeros((20, 10)), np.repeat([0, 1], 10)
    X[:, 0], X[:, 1] = y, np.arange(20) % 3
    assert set(root_features(variant(single_tree, max_features=2), X, y, n_seeds=30)) == {0, 1}


@needs("random_state")
def test_a_single_tree_that_sees_every_column_ignores_the_seed(single_tree):
    X, y = table_for(single_tree)
    assert len({bits(variant(single_tree, random_state=seed).fit(X, y).tree_) for seed in (None, 0, 1)}) == 1


@pytest.mark.parametrize("params", [{"max_features": 2}, {"splitter": "random"}], ids=str)
def test_a_randomised_single_tree_is_fixed_by_its_seed(single_tree, params):
    X, y = table_for(single_tree)
    first, again, other = (variant(single_tree, random_state=seed, **params).fit(X, y) for seed in (0, 0, 1))
    assert bits(first.tree_) == bits(again.tree_) != bits(other.tree_)


@needs("splitter")
def test_the_random_splitter_draws_thresholds_uniformly_in_value(single_tree):
    X, y = column(*range(9), 1000), [0, 1] * 5
    stump = variant(single_tree, splitter="random", max_depth=1)
    thresholds = [stump.set_params(random_state=seed).fit(X, y).tree_.threshold[0] for seed in range(150)]
    assert 0 <= min(thresholds) < max(thresholds) < 1000
    assert np.percentile(thresholds, [25, 50, 75]) == pytest.approx([250, 500, 750], abs=130)


@needs("splitter")
def test_the_random_splitter_keeps_the_best_of_its_draws(single_tree):
    X = np.random.default_rng(0).integers(2, size=(50, 4))
    assert set(root_features(variant(single_tree, splitter="random"), X, X[:, 2], n_seeds=10)) == {2}


@pytest.mark.parametrize("missing", [0, 0.2])
@needs("splitter")
def test_the_random_splitter_grows_a_full_tree_with_true_statistics(single_tree, missing):
    X, y = table_for(single_tree, 80, missing)
    model = variant(single_tree, splitter="random").fit(X, y)
    assert model.score(X, y) == pytest.approx(1)
    assert_statistics_match(model.tree_, Oracle(X, y, None, model.criterion))


@needs("splitter")
def test_the_random_splitter_obeys_min_samples_leaf(single_tree):
    tree = variant(single_tree, splitter="random", min_samples_leaf=8).fit(*table_for(single_tree)).tree_
    assert tree.node_count > 1
    assert tree.n_node_samples.min() >= 8
