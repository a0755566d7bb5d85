import pickle

import pytest
from numpy.testing import assert_array_equal
from support.learners import adjust, outputs, variant
from support.tables import table_for
from support.trees import bag_counts, bits, trees_of


def test_growing_a_forest_in_steps_equals_growing_it_at_once(forest):
    X, y = table_for(forest, missing=0.1)
    stepwise = variant(forest, warm_start=True)
    for n_estimators in (1, 4, 9):
        stepwise.set_params(n_estimators=n_estimators).fit(X, y).predict(X)
    at_once = variant(forest, n_estimators=9).fit(X, y)
    assert list(map(bits, trees_of(stepwise))) == list(map(bits, trees_of(at_once)))
    assert_array_equal(outputs(stepwise, X), outputs(at_once, X))
    assert_array_equal(bag_counts(stepwise, len(y)), bag_counts(at_once, len(y)))


def test_earlier_trees_are_kept_when_the_data_and_limits_change(forest):
    forest.set_params(warm_start=True, n_estimators=3).fit(*table_for(forest))
    earlier = list(map(bits, trees_of(forest)))
    adjust(forest, n_estimators=5, max_depth=1).fit(*table_for(forest, seed=1))
    assert list(map(bits, trees_of(forest)[:3])) == earlier
    assert [tree.max_depth for tree in trees_of(forest)[3:]] == [1, 1]


def test_the_out_of_bag_score_covers_earlier_trees_too(forest):
    X, y = table_for(forest)
    stepwise = (
        variant(forest, warm_start=True).fit(X, y).set_params(n_estimators=40, oob_score=True).fit(X, y)
    )
    assert stepwise.oob_score_ == variant(forest, n_estimators=40, oob_score=True).fit(X, y).oob_score_


def test_an_unpickled_forest_can_go_on_growing(forest):
    X, y = table_for(forest)
    restored = pickle.loads(pickle.dumps(variant(forest, warm_start=True).fit(X, y)))
    restored.set_params(n_estimators=8).fit(X, y)
    assert_array_equal(outputs(restored, X), outputs(variant(forest, n_estimators=8).fit(X, y), X))


def test_asking_for_no_more_trees_warns_and_changes_nothing(forest):
    X, y = table_for(forest)
    expected = outputs(forest.set_params(warm_start=True).fit(X, y), X)
    with pytest.warns(UserWarning, match="n_estimators"):
        forest.fit(*table_for(forest, seed=1))
    assert_array_equal(outputs(forest, X), expected)


def test_asking_for_fewer_trees_is_refused(forest):
    X, y = table_for(forest)
    forest.set_params(warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match="n_estimators"):
        forest.set_params(n_estimators=2).fit(X, y)


def test_adding_trees_on_a_table_of_another_width_is_refused(forest):
    X, y = table_for(forest)
    forest.set_params(warm_start=True).fit(X, y)
    with pytest.raises(ValueError, match=r"features|columns"):
        forest.set_params(n_estimators=8).fit(X[:, :2], y)
