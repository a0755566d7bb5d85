"""Changing the import changes neither the interface nor, ties apart, the trees."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from support.learners import can, exhaustive, needs, outputs, peer_of, recent_peer, variant
from support.oracle import CRITERIA, Oracle
from support.tables import WEIGHTS, columns, noisy_target, table_for, tie_breaking_weights
from support.trees import LEAF, leaf_groups, walk

from fastforest import DecisionTreeClassifier, DecisionTreeRegressor

pytestmark = needs("namesake")


def gain(tree, node):
    cost = tree.weighted_n_node_samples * tree.impurity
    return cost[node] - cost[tree.children_left[node]] - cost[tree.children_right[node]]


@recent_peer
def test_parameters_have_scikit_learns_names_and_defaults(learner):
    ours, theirs = type(learner)().get_params(), type(peer_of(learner))().get_params()
    theirs = {name: default for name, default in theirs.items() if default != "deprecated"}
    if "categorical_features" in theirs:  # We take a frame's categories without being asked.
        theirs["categorical_features"] = "from_dtype"
    assert {name: ours.get(name, "absent") for name in theirs} == theirs


@needs("criterion")
def test_friedman_mse_is_squared_error(regressor):
    X, y = table_for(regressor)
    renamed = variant(regressor, criterion="friedman_mse").fit(X, y)
    assert_array_equal(renamed.predict(X), regressor.fit(X, y).predict(X))


@needs("growth_parameters")
def test_an_unfitted_forest_says_what_tree_it_grows(forest):
    ours, theirs = forest.estimator, peer_of(forest).estimator
    assert (ours.splitter, is_classifier(ours)) == (theirs.splitter, is_classifier(theirs))


@recent_peer
def test_fitted_attributes_have_scikit_learns_values(learner):
    X, y = table_for(learner)
    ours, theirs = learner.fit(X, y), peer_of(learner).fit(X, y)
    for name in ["n_features_in_", "n_outputs_", "classes_", "n_classes_", "max_features_"]:
        if hasattr(theirs, name):
            assert_array_equal(getattr(ours, name), getattr(theirs, name), err_msg=name)


@recent_peer
@pytest.mark.parametrize("criterion", CRITERIA)
@settings(max_examples=8)
@example(seed=257, n_rows=10, n_classes=2, weights="unit", missing=0.2)  # 1.6 misses the best split here
@given(
    seed=st.integers(0, 2**32),
    n_rows=st.integers(10, 80),
    n_classes=st.integers(2, 4),
    weights=st.sampled_from(["unit", "integer", "float"]),
    missing=st.sampled_from([0, 0.2]),
)
def test_each_split_gains_what_scikit_learns_does_and_is_the_same_when_the_best_is_unique(
    criterion, seed, n_rows, n_classes, weights, missing
):
    rng = np.random.default_rng(seed)
    is_regression = criterion == "squared_error"
    X = columns(rng, n_rows, ["distinct", "few", "hundreds"], missing).astype(np.float32)
    y = noisy_target(rng, X, None if is_regression else n_classes)
    oracle = Oracle(X, y, WEIGHTS[weights](rng, n_rows), criterion)
    model = (DecisionTreeRegressor if is_regression else DecisionTreeClassifier)(criterion=criterion)
    tree = model.fit(X, y, sample_weight=oracle.weight).tree_
    stump = peer_of(model).set_params(max_depth=1, random_state=0)

    for node, _, rows in walk(tree, X, oracle.rows):
        if tree.children_left[node] == LEAF:
            continue
        theirs = stump.fit(X[rows], y[rows], sample_weight=oracle.weight[rows]).tree_
        assert gain(tree, node) == pytest.approx(gain(theirs, 0), abs=1e-9)
        if len(oracle.node(rows).best_splits(tolerance=1e-8)) == 1:
            assert (tree.feature[node], tree.threshold[node]) == (theirs.feature[0], theirs.threshold[0])
            assert tree.n_node_samples[tree.children_left[node]] == theirs.n_node_samples[1]


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_depth": 1},
        {"max_depth": 4},
        {"min_samples_split": 25},
        {"min_samples_split": 0.151},
        {"min_samples_leaf": 7},
        {"min_samples_leaf": 0.031},
        {"min_weight_fraction_leaf": 0.06},
        {"min_impurity_decrease": 0.008},
        {"max_leaf_nodes": 2},
        {"max_leaf_nodes": 13},
        {"max_leaf_nodes": 13, "max_depth": 4, "min_samples_leaf": 6},
        {"max_leaf_nodes": 50, "min_impurity_decrease": 0.008},
        {"ccp_alpha": 0.01},
        {"ccp_alpha": 0.01, "max_leaf_nodes": 20},
    ],
    ids=str,
)
@needs("best_splits", "growth_parameters")
@recent_peer
def test_growth_limits_give_scikit_learns_leaves(learner, params):
    X, y = table_for(learner)
    weight = tie_breaking_weights(len(y))
    ours = exhaustive(learner, **params).fit(X, y, sample_weight=weight)
    theirs = peer_of(ours).fit(X, y, sample_weight=weight)
    our_leaves, their_leaves = (model.apply(X).reshape(len(X), -1)[:, 0] for model in (ours, theirs))
    # Rounding makes scikit-learn's boosted trees split nodes whose residuals are all equal.
    if can(learner, "mean_leaves") or not is_classifier(learner):
        assert leaf_groups(our_leaves) == leaf_groups(their_leaves)
    assert_allclose(outputs(ours, X), outputs(theirs, X), atol=1e-9)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5, 1: 1, 2: 0.25}, {1: 3}], ids=str)
def test_class_weights_give_scikit_learns_probabilities(class_weight):
    ours = DecisionTreeClassifier(class_weight=class_weight, max_depth=2)
    X, y = table_for(ours)
    y[:60] = 0
    assert_allclose(ours.fit(X, y).predict_proba(X), peer_of(ours).fit(X, y).predict_proba(X), atol=1e-9)


@needs("best_splits", "growth_parameters")
@needs("whole_table")
def test_importances_are_scikit_learns(learner):
    X, y = table_for(learner, 1000)
    weight = tie_breaking_weights(len(y))
    ours = exhaustive(learner, max_depth=3).fit(X, y, sample_weight=weight)
    theirs = peer_of(ours).fit(X, y, sample_weight=weight)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


def test_the_pruning_path_is_scikit_learns(single_tree):
    X, y = table_for(single_tree)
    weight = tie_breaking_weights(len(y))
    ours = single_tree.cost_complexity_pruning_path(X, y, sample_weight=weight)
    theirs = peer_of(single_tree).cost_complexity_pruning_path(X, y, sample_weight=weight)
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, atol=1e-10)
    assert_allclose(ours.impurities, theirs.impurities, atol=1e-10)


@recent_peer
def test_a_forest_scores_as_well_as_scikit_learns_on_real_tables(forest):
    # About three standard deviations of the difference between two seeds.
    loaders, noise = (
        ([load_breast_cancer, load_digits], 0.025) if is_classifier(forest) else ([load_diabetes], 0.06)
    )
    for load in loaders:
        X, y = load(return_X_y=True)
        ours = variant(forest, n_estimators=60).fit(X[::2], y[::2])
        theirs = peer_of(ours).fit(X[::2], y[::2])
        assert ours.score(X[1::2], y[1::2]) > theirs.score(X[1::2], y[1::2]) - noise
