"""Absolute error and Poisson deviance, and every criterion with several outputs."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support.choices import ALL_CRITERIA
from support.learners import exhaustive, needs, peer_of, recent_peer, variant
from support.oracle import CRITERIA
from support.strategies import LEAF_LIMITS, assert_every_path_agrees_with_the_oracle, forest_for, tree_for
from support.tables import COLUMNS, WEIGHTS, column, columns, target_for, tie_breaking_weights
from support.trees import preorder

from fastforest import DecisionTreeClassifier, DecisionTreeRegressor
from fastforest._engine.data.specs import Rules, Target
from fastforest._measures import grow_stump, impurity

NEW_CRITERIA = [criterion for criterion in ALL_CRITERIA if criterion not in CRITERIA]
each_target = pytest.mark.parametrize(
    ("criterion", "n_outputs"),
    [
        *((criterion, 1) for criterion in NEW_CRITERIA),
        *((criterion, 2) for criterion in NEW_CRITERIA),
        *((criterion, 3) for criterion in CRITERIA),
    ],
)


@st.composite
def tables(draw, criterion, n_outputs, sizes):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n_rows = draw(st.sampled_from(sizes))
    kinds = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=3))
    X = columns(rng, n_rows, kinds, missing=draw(st.sampled_from([0, 0.1, 0.6])))
    y = target_for(rng, X, criterion, n_outputs)
    rounded = y.round() if draw(st.booleans()) else y
    return X, rounded, WEIGHTS[draw(st.sampled_from(list(WEIGHTS)))](rng, n_rows)


@each_target
@settings(max_examples=20)
@given(data=st.data(), limit=st.sampled_from(LEAF_LIMITS))
def test_a_single_tree_takes_the_best_split_at_every_node(criterion, n_outputs, data, limit):
    table = data.draw(tables(criterion, n_outputs, [2, 3, 8, 17, 33, 64, 65, 90]))
    assert_every_path_agrees_with_the_oracle(tree_for(criterion, **limit), *table)


@each_target
@settings(max_examples=6)
@given(data=st.data(), limit=st.sampled_from(LEAF_LIMITS))
def test_a_forests_tree_takes_the_best_split_of_its_bag(criterion, n_outputs, data, limit):
    table = data.draw(tables(criterion, n_outputs, [33, 90]))
    assert_every_path_agrees_with_the_oracle(forest_for(criterion, max_features=None, **limit), *table)


@each_target
@pytest.mark.parametrize("weights", ["unit", "float"])
def test_large_nodes_get_the_best_split(criterion, n_outputs, weights):
    rng = np.random.default_rng(0)
    X = columns(rng, 600, ["hundreds", "distinct", "few"], missing=0.1)
    table = X, target_for(rng, X, criterion, n_outputs), WEIGHTS[weights](rng, len(X))
    assert_every_path_agrees_with_the_oracle(tree_for(criterion, max_depth=2), *table)


@each_target
@pytest.mark.parametrize(
    "limit",
    [{"max_depth": 3}, {"max_leaf_nodes": 6}, {"ccp_alpha": 0.02}, {"min_impurity_decrease": 0.02}],
    ids=str,
)
@recent_peer
def test_trees_are_scikit_learns(criterion, n_outputs, limit):
    rng = np.random.default_rng(0)
    X = columns(rng, 300, ["distinct", "few", "hundreds"])
    table = X, target_for(rng, X, criterion, n_outputs), tie_breaking_weights(len(X))
    ours = tree_for(criterion, min_samples_leaf=10, **limit).fit(*table)
    theirs = peer_of(ours).fit(*table)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize(
    ("weight", "median"),
    [([1, 1, 1, 1], 3), ([1, 1, 1, 0], 2), ([1, 1, 1, 4], 1000), ([0.1, 0.1, 0.1, 0.3], 502)],
)
@needs("mean_leaves")
def test_absolute_error_predicts_the_weighted_median(regressor, weight, median):
    model = exhaustive(regressor, criterion="absolute_error").fit(column(0, 0, 0, 0), [1, 2, 4, 1000], weight)
    assert model.predict([[0]]).tolist() == [median]


@pytest.mark.parametrize("criterion", NEW_CRITERIA)
@pytest.mark.parametrize(
    "y", [1e9 + np.array([0, 0, 1, 1]), 1e-20 * np.array([1, 1, 2, 2])], ids=["large", "small"]
)
def test_targets_of_any_size_are_told_apart(criterion, y):
    model = tree_for(criterion).fit(column(0, 1, 2, 3), y)
    assert model.get_n_leaves() == 2
    assert_allclose(model.predict(column(0, 1, 2, 3)), y, rtol=1e-14)


def test_poisson_never_predicts_zero_from_a_table_with_a_positive_count():
    X = np.arange(12)[:, None]
    assert tree_for("poisson").fit(X, [0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 0, 0]).predict(X).min() > 0


@needs("mean_leaves")
def test_poisson_copes_with_a_bag_of_zeros(regressor):
    X, y = np.arange(30)[:, None], np.arange(30) == 4
    model = variant(regressor, criterion="poisson").fit(X, y)
    assert np.isfinite([*model.predict(X), *model.feature_importances_]).all()


@pytest.mark.parametrize(
    ("y", "weight", "message"),
    [
        ([1, -2, 3], None, r"negative \(-2.0, row 1\)"),
        ([0, 0, 0], None, "zero in every row"),
        ([0, 5, 0], [1, 0, 1], "zero in every row"),
        ([[1, 0], [2, 0], [3, 0]], None, "column 1 is zero"),
    ],
)
@needs("mean_leaves")
def test_poisson_refuses_a_target_that_has_no_deviance(regressor, y, weight, message):
    with pytest.raises(ValueError, match=message):
        variant(regressor, criterion="poisson").fit(column(0, 1, 2), y, weight)


@each_target
@recent_peer
def test_node_values_and_impurities_are_scikit_learns(criterion, n_outputs):
    rng = np.random.default_rng(0)
    X = columns(rng, 300, ["distinct", "few", "hundreds"])
    table = X, target_for(rng, X, criterion, n_outputs), tie_breaking_weights(len(X))
    model = tree_for(criterion, min_samples_leaf=10, max_depth=3).fit(*table)
    ours, theirs = model.tree_, peer_of(model).fit(*table).tree_
    assert_allclose(ours.value[preorder(ours)], theirs.value[preorder(theirs)], atol=1e-9)
    assert_allclose(ours.impurity[preorder(ours)], theirs.impurity[preorder(theirs)], atol=1e-9)


@pytest.mark.parametrize(
    "tree",
    [
        DecisionTreeClassifier(criterion="poisson"),
        DecisionTreeRegressor(criterion="log_loss"),
        DecisionTreeRegressor(criterion="gradients"),
    ],
    ids=repr,
)
def test_an_estimator_refuses_the_criteria_of_other_tasks(tree):
    with pytest.raises(ValueError, match="criterion"):
        tree.fit([[0], [1]], [0, 1])


def test_an_unknown_criterion_is_never_taken_for_another():
    column, target = np.array([0.0, 1.0]), Target(np.array([[0.0], [1.0]]))
    with pytest.raises(ValueError, match="no criterion 'huber'"):
        grow_stump(column, target, Rules("huber", 1))
    with pytest.raises(ValueError, match="no criterion 'huber'"):
        impurity(target, "huber")
