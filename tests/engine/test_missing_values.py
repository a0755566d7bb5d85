import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.learners import exhaustive, needs, outputs, variant
from support.oracle import Oracle
from support.tables import column, table_for
from support.trees import assert_same_trees, assert_statistics_match, bag_counts, trees_of

NAN = np.nan


@needs("directed_missing")
def test_being_missing_can_be_the_whole_rule(learner):
    model = exhaustive(learner).fit(column(5, 5, NAN, NAN), [0, 0, 1, 1])
    assert model.predict(column(5, NAN, -1e300, 1e300, np.inf)).tolist() == [0, 1, 0, 0, 0]
    tree = trees_of(model)[0]
    assert (tree.node_count, tree.threshold[0], tree.missing_go_to_left[0]) == (3, np.inf, False)


@pytest.mark.parametrize("label", [0, 1])
@needs("directed_missing", "best_splits")
def test_missing_values_join_the_side_that_shares_their_label(learner, label):
    model = exhaustive(learner).fit(column(1, 2, 3, 4, NAN), [0, 0, 1, 1, label])
    assert model.predict([[NAN]]).tolist() == pytest.approx([label], abs=1e-14)
    assert {tree.node_count for tree in trees_of(model)} == {3}


@pytest.mark.parametrize(
    ("y", "weight", "heavier"),
    [
        ([0, 0, 0, 1], None, 0),
        ([0, 1, 1, 1], None, 1),
        ([0, 0, 0, 1], [1, 1, 1, 4], 1),
        ([0, 1, 1, 1], [3.5, 1, 1, 1], 0),
        ([0, 0, 1, 1], None, 1),
    ],
    ids=["more rows left", "more rows right", "more weight right", "more weight left", "a tie goes right"],
)
@needs("directed_missing")
@needs("whole_table")
def test_a_value_first_missing_in_prediction_follows_the_heavier_child(learner, y, weight, heavier):
    model = exhaustive(learner).fit(column(1, 2, 3, 4), y, sample_weight=weight)
    assert model.predict([[NAN]]).tolist() == pytest.approx([heavier], abs=1e-14)


@needs("directed_missing", "mean_leaves")
def test_nodes_with_missing_values_store_the_impurity_and_counts_of_their_rows(learner):
    X, y = table_for(learner, 60, missing=0.3)
    learner.fit(X, y)
    bags = bag_counts(learner, len(y)) if hasattr(learner, "estimators_samples_") else [None]
    for tree, bag in zip(trees_of(learner), bags, strict=True):
        assert_statistics_match(tree, Oracle(X, y, bag, getattr(learner, "_template", learner).criterion))


def test_a_wholly_missing_column_is_ignored(learner):
    X, y = table_for(learner)
    X[:, 0] = NAN
    learner.fit(X, y)
    expected = outputs(learner, X)
    X[:, 0] = np.arange(len(y))
    assert learner.feature_importances_[0] == 0
    assert_array_equal(outputs(learner, X), expected)


@needs("no_signal")
def test_a_wholly_missing_table_gives_one_node(learner):
    learner.fit(np.full((6, 2), NAN), [0, 1] * 3)
    assert {tree.node_count for tree in trees_of(learner)} == {1}


def test_nan_is_one_value_whatever_its_sign_or_payload(learner):
    X, y = table_for(learner, missing=0.3)
    nans = np.array([0xFFF8_0000_0000_0000, 0x7FF8_0000_0000_0123], dtype=np.uint64).view(float)
    varied = X.copy()
    varied[np.isnan(X)] = np.resize(nans, np.isnan(X).sum())
    assert_same_trees(variant(learner).fit(varied, y), learner.fit(X, y))
    assert_array_equal(outputs(learner, varied), outputs(learner, X))


def test_none_in_a_list_of_numbers_is_missing(learner):
    y = [0, 0, 1, 1, 1]
    model = exhaustive(learner).fit([[5], [5], [7], [None], [None]], y)
    twin = exhaustive(learner).fit(column(5, 5, 7, NAN, NAN), y)
    assert_array_equal(outputs(model, [[5], [None], [NAN]]), outputs(twin, column(5, NAN, NAN)))
