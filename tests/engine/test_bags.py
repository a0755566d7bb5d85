"""Which rows each tree of a forest gets, and the estimates made from those it did not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, mean_absolute_error, r2_score
from support.learners import needs, outputs, variant
from support.tables import table_for
from support.trees import bag_counts, bits, trees_of

from fastforest import RandomForestClassifier


def out_of_bag_outputs(forest):
    return forest.oob_decision_function_ if is_classifier(forest) else forest.oob_prediction_


def recomputed_out_of_bag(forest, X):
    """Which rows some tree left out, and for those rows the mean output of such trees."""
    left_out = bag_counts(forest, len(X)) == 0
    covered = left_out.any(axis=0)
    shares = left_out[:, covered] / left_out[:, covered].sum(axis=0)
    each_tree = np.array([outputs(member, X[covered]) for member in forest.estimators_])
    return covered, np.einsum("tr,tr...->r...", shares, each_tree)


def default_score(forest, y, output):
    return accuracy_score(y, output.argmax(axis=1)) if is_classifier(forest) else r2_score(y, output)


@needs("plain_bags")
def test_a_bag_is_as_many_draws_as_rows_with_replacement(forest):
    counts = bag_counts(forest.fit(*table_for(forest, 2000)), 2000)
    assert counts.sum(axis=1).tolist() == [2000] * forest.n_estimators
    assert_allclose((counts > 0).mean(axis=1), 1 - 1 / np.e, atol=0.03)
    assert len(np.unique(counts, axis=0)) == forest.n_estimators


@needs("plain_bags")
def test_a_trees_root_counts_distinct_rows_and_weighs_every_draw(forest):
    counts = bag_counts(forest.fit(*table_for(forest)), 200)
    roots = [(tree.n_node_samples[0], tree.weighted_n_node_samples[0]) for tree in trees_of(forest)]
    assert roots == [(np.count_nonzero(bag), 200) for bag in counts]


@pytest.mark.parametrize(("max_samples", "n_draws"), [(1, 1), (30, 30), (0.25, 50), (1.0, 200)], ids=repr)
@needs("plain_bags")
def test_max_samples_sets_the_number_of_draws(forest, max_samples, n_draws):
    model = variant(forest, max_samples=max_samples).fit(*table_for(forest))
    assert {len(drawn) for drawn in model.estimators_samples_} == {n_draws}
    assert {tree.weighted_n_node_samples[0] for tree in trees_of(model)} == {n_draws}


@needs("plain_bags")
def test_without_a_bootstrap_every_tree_gets_every_row_once(forest):
    model = variant(forest, bootstrap=False).fit(*table_for(forest))
    assert (bag_counts(model, 200) == 1).all()
    assert {tree.n_node_samples[0] for tree in trees_of(model)} == {200}


@pytest.mark.parametrize("seeded", [int, np.random.RandomState])
def test_a_forest_is_fixed_by_its_seed(forest, seeded):
    X, y = table_for(forest)
    models = [variant(forest, random_state=seeded(seed)).fit(X, y) for seed in (0, 0, 1)]
    first, again, other = ([bits(tree) for tree in trees_of(model)] for model in models)
    assert first == again
    assert not set(first) & set(other)


def test_an_unseeded_forest_differs_from_fit_to_fit_and_remembers_its_bags(forest):
    X, y = table_for(forest)
    forest.set_params(random_state=None)
    earlier, later = (bag_counts(forest.fit(X, y), len(y)) for _ in range(2))
    assert not np.array_equal(earlier, later)
    assert [tree.n_node_samples[0] for tree in trees_of(forest)] == np.count_nonzero(later, axis=1).tolist()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "params", [{}, {"bootstrap": True, "max_samples": 0.5}, {"ccp_alpha": 0.01}], ids=str
)
def test_out_of_bag_predictions_come_from_the_trees_that_never_saw_the_row(forest, params):
    X, y = table_for(forest, missing=0.1)
    model = variant(forest, n_estimators=40, oob_score=True, **params).fit(X, y)
    _, expected = recomputed_out_of_bag(model, X)
    assert_allclose(out_of_bag_outputs(model), expected, atol=1e-12)
    assert model.oob_score_ == pytest.approx(default_score(model, y, out_of_bag_outputs(model)))


def test_rows_never_out_of_bag_get_nan_one_warning_and_no_say_in_the_score(forest):
    X, y = table_for(forest)
    with pytest.warns(UserWarning, match=r"(?i)out.of.bag|oob") as caught:
        model = variant(forest, n_estimators=3, oob_score=True).fit(X, y)
    covered, expected = recomputed_out_of_bag(model, X)
    found = out_of_bag_outputs(model)
    assert len(caught) == 1
    assert not covered.all()
    assert np.isnan(found[~covered]).all()
    assert_allclose(found[covered], expected, atol=1e-12)
    assert model.oob_score_ == pytest.approx(default_score(model, y[covered], found[covered]))


def test_oob_score_may_be_a_metric(forest):
    X, y = table_for(forest)
    model = variant(forest, n_estimators=40, oob_score=mean_absolute_error).fit(X, y)
    found = out_of_bag_outputs(model)
    predicted = found.argmax(axis=1) if is_classifier(model) else found
    assert model.oob_score_ == pytest.approx(mean_absolute_error(y, predicted))


def test_the_out_of_bag_score_does_not_depend_on_how_classes_are_named():
    forest = RandomForestClassifier(40, oob_score=True, random_state=0)
    X, y = table_for(forest)
    assert variant(forest).fit(X, np.array(["a", "b", "c"])[y]).oob_score_ == forest.fit(X, y).oob_score_


def test_there_is_no_out_of_bag_score_unless_asked_for(forest):
    assert not hasattr(forest.fit(*table_for(forest)), "oob_score_")
