"""Weights steer which rows each member of a forest or of bagging draws."""

import pickle

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier as PeerTree
from support.kept_models import KEPT, N_ROWS, table
from support.learners import needs, outputs, recent_peer, variant
from support.model_files import messy_target
from support.tables import table_for
from support.trees import bag_counts, bits, trees_of

import fastforest
from fastforest import (
    AdaBoostRegressor,
    BaggingClassifier,
    BaggingRegressor,
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest.export import explain_split

GROUPS = np.arange(200) // 5
UNEVEN = np.random.default_rng(0).exponential(size=200)
WAYS = pytest.mark.parametrize(
    ("bootstrap", "groups"),
    [(True, None), (True, GROUPS), (False, None), (False, GROUPS)],
    ids=["rows", "groups", "rows once", "groups once"],
)


def bagging(bootstrap, n_members=12, estimator=None):
    share = None if bootstrap else 0.5
    return BaggingRegressor(estimator, n_members, bootstrap=bootstrap, max_samples=share, random_state=0)


def all_bits(model):
    return [bits(tree) for tree in trees_of(model)]


def counts_for(weights, n_trees, seed=0):
    model = RandomForestRegressor(n_trees, random_state=seed, n_jobs=1)
    model.fit(np.zeros((len(weights), 1)), np.zeros(len(weights)), weights)
    return bag_counts(model, len(weights))


def rare_class(seed):
    """A table with 2% positives, and further positives to find."""
    X, y = make_classification(4000, 6, n_informative=4, flip_y=0, class_sep=0.8, random_state=seed)
    positives = np.flatnonzero(y)
    rows = np.concatenate([np.flatnonzero(y == 0), positives[:40]])
    return X[rows], y[rows], X[positives[40:]]


def recall(model):
    """The mean over three tables, since one forest's recall varies by 0.02."""
    return np.mean(
        [model.fit(X, y).predict(positives).mean() for X, y, positives in map(rare_class, range(3))]
    )


@recent_peer
def test_class_weights_find_a_rare_class_as_often_as_scikit_learns_balanced_forest():
    peer = recall(sklearn.ensemble.RandomForestClassifier(61, class_weight="balanced", random_state=0))
    plain = RandomForestClassifier(61, random_state=0)
    assert peer > recall(plain) + 0.07
    for class_weight in ("balanced", "balanced_subsample", {1: 50}):
        model = clone(plain).set_params(class_weight=class_weight, oob_score=True)
        assert recall(model) > peer - 0.03
        assert_allclose(model.oob_decision_function_.sum(axis=1), 1)


@pytest.mark.parametrize("seed", range(3))
def test_the_first_ten_members_leave_out_each_heavy_row_and_so_does_one_in_twenty_later(seed):
    left_out = counts_for(np.repeat([1, 49], [980, 20]), 35, seed) == 0
    assert left_out[:10, 980:].any(axis=0).all()
    assert left_out[15:, 980:].sum(axis=0).tolist() == [1] * 20


@pytest.mark.parametrize("groups", [None, np.arange(400) // 4], ids=["rows", "groups"])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(10),
        ExtraTreesClassifier(10, bootstrap=True),
        BaggingClassifier(),
        BaggingClassifier(bootstrap=False, max_samples=0.8),
        BaggingClassifier(PeerTree()),
        BaggingClassifier(PeerTree(), bootstrap=False, max_samples=0.8),
        BaggingClassifier(KNeighborsClassifier(1)),
    ],
    ids=repr,
)
def test_rows_of_almost_no_weight_have_almost_no_say(model, groups):
    X, y = np.random.default_rng(0).random((400, 1)), np.arange(400) % 2
    model = clone(model).set_params(random_state=0).fit(X, y, np.where(y, 1e-6, 1), groups)
    assert model.predict_proba(X)[:, 1].max() <= 0.1


@pytest.mark.parametrize(
    ("model", "peer"),
    [
        (RandomForestRegressor(20), sklearn.ensemble.RandomForestRegressor(20)),
        (AdaBoostRegressor(n_estimators=10), sklearn.ensemble.AdaBoostRegressor(n_estimators=10)),
    ],
    ids=["forest", "AdaBoost"],
)
def test_spoiled_targets_of_little_weight_do_no_more_harm_than_in_scikit_learn(model, peer):
    X, y = make_friedman1(2000, 5, random_state=0)
    spoiled = np.arange(1000) % 2 == 1
    table = X[:1000], np.where(spoiled, y[:1000] / 2, y[:1000]), np.where(spoiled, 0.01, 1)
    ours, theirs = (
        clone(each).set_params(random_state=0).fit(*table).score(X[1000:], y[1000:]) for each in (model, peer)
    )
    assert ours > theirs - 0.04


@pytest.mark.parametrize(
    "weights", [np.tile([0, 0.1, 1, 5], 10), np.linspace(1, 1.5, 40)], ids=["far", "near"]
)
def test_rows_are_drawn_in_proportion_to_their_weights(weights):
    counts, n_draws = counts_for(weights, 1500), np.count_nonzero(weights)
    assert set(counts.sum(axis=1)) == {n_draws}
    assert not counts[:, weights == 0].any()
    expected = n_draws * weights / weights.sum()
    assert (np.abs(counts.mean(axis=0) - expected) <= 0.12 * np.sqrt(expected)).all()


@WAYS
def test_a_rows_mean_weight_in_the_members_is_in_proportion_to_its_own(bootstrap, groups):
    # Each member's mean of a row's indicator is that row's share of the member's weight.
    weights, groups = UNEVEN[:40] + 0.3, None if groups is None else groups[:40] * 2 + np.arange(40) % 2
    model = bagging(bootstrap, 600).fit(np.zeros((40, 1)), np.eye(40), weights, groups)
    assert_allclose(model.predict([[0]])[0], weights / weights.sum(), rtol=0.15, atol=0.002)


@needs("plain_bags")
def test_a_draw_counts_as_one_row(forest):
    X, y = table_for(forest)
    counts = bag_counts(forest.fit(X, y, UNEVEN), 200)
    roots = [(tree.n_node_samples[0], tree.weighted_n_node_samples[0]) for tree in trees_of(forest)]
    assert roots == [(np.count_nonzero(bag), 200) for bag in counts]


@WAYS
def test_only_the_ratios_of_positive_weights_matter_bit_for_bit(bootstrap, groups):
    model = bagging(bootstrap)
    X, y = table_for(model)

    def fitted(weights, rows=slice(None)):
        return all_bits(model.fit(X[rows], y[rows], weights, None if groups is None else groups[rows]))

    assert fitted(np.full(200, 0.3)) == fitted(None)
    assert fitted(UNEVEN * 0.1) == fitted(UNEVEN) == fitted(UNEVEN * 1e200)
    kept = (np.arange(200) % 3 > 0) & (GROUPS != 4)
    assert fitted(UNEVEN * kept) == fitted(UNEVEN[kept], kept)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_the_scale_of_the_weights_does_not_reach_another_librarys_member(bootstrap):
    model = bagging(bootstrap, 3, Ridge(50))
    X, y = table_for(model)
    assert_array_equal(clone(model).fit(X, y, np.full(200, 7)).predict(X), model.fit(X, y).predict(X))
    assert_array_equal(clone(model).fit(X, y, UNEVEN * 7).predict(X), model.fit(X, y, UNEVEN).predict(X))


@pytest.mark.parametrize("weights", [UNEVEN, np.r_[1e9, np.ones(199)]], ids=["uneven", "one vast"])
def test_a_bag_without_replacement_has_as_many_distinct_rows_as_asked(weights):
    model = bagging(False, 20, DummyRegressor()).fit(np.zeros((200, 1)), np.zeros(200), weights)
    counts = bag_counts(model, 200)
    assert counts.max() == 1
    assert set(counts.sum(axis=1)) == {100}
    assert counts[:, weights.argmax()].all()


def test_a_single_tree_is_barred_from_no_row():
    assert all(counts_for(np.repeat([1, 99], [990, 10]), 1, seed)[0, 990:].all() for seed in range(10))


@pytest.mark.parametrize("heavy", [[1e6], [200], [1e6, 1e6], [1e6, 1e6, 1e6]], ids=str)
def test_a_row_with_much_of_the_weight_is_in_every_bag(heavy):
    assert counts_for(np.r_[heavy, np.ones(199)], 40)[:, : len(heavy)].all()


@pytest.mark.parametrize("n_heavy", range(1, 9))
def test_barring_never_leaves_a_tiny_table_to_its_light_rows(n_heavy):
    assert not counts_for(np.r_[np.ones(n_heavy), np.full(9, 1e-9)], 40)[:, n_heavy:].any()


def test_a_group_is_out_of_bag_whole_though_its_light_rows_are_not_drawn():
    model = RandomForestRegressor(30, oob_score=True, random_state=0)
    X, y = table_for(model)
    model.fit(X, y, UNEVEN, GROUPS)
    is_out = np.array([~np.isin(GROUPS, GROUPS[rows]) for rows in model.estimators_samples_])
    answers = np.array([tree.predict(X) for tree in model.estimators_])
    assert_allclose(model.oob_prediction_, (answers * is_out).sum(axis=0) / is_out.sum(axis=0))


def test_rows_of_one_weight_in_a_group_are_drawn_together():
    model = RandomForestRegressor(10, random_state=0)
    counts = bag_counts(model.fit(*table_for(model), UNEVEN[GROUPS], GROUPS), 200)
    assert not np.ptp(counts.reshape(10, 40, 5), axis=2).any()


@WAYS
def test_a_warm_start_after_a_pickle_gives_the_model_of_one_fit(bootstrap, groups):
    whole = bagging(bootstrap, 14)
    X, y = table_for(whole)
    model = variant(whole, n_estimators=3, warm_start=True).fit(X, y, UNEVEN, groups)
    for n_members in (11, 14):
        model = pickle.loads(pickle.dumps(model.set_params(n_estimators=n_members).fit(X, y, UNEVEN, groups)))
    assert all_bits(model) == all_bits(whole.fit(X, y, UNEVEN, groups))
    assert_array_equal(bag_counts(model, 200), bag_counts(whole, 200))
    assert_array_equal(outputs(model, X), outputs(whole, X))


def test_earlier_trees_keep_their_bags_when_a_warm_start_changes_the_weights():
    model = RandomForestRegressor(3, warm_start=True, random_state=0)
    X, y = table_for(model)
    before = bag_counts(model.fit(X, y, UNEVEN), 200)
    after = bag_counts(model.set_params(n_estimators=6).fit(X, y, np.tile([1e-9, 1], 100)), 200)
    assert_array_equal(after[:3], before)
    assert not after[3:, ::2].any()


@WAYS
def test_a_split_is_explained_on_the_weights_that_its_tree_saw(bootstrap, groups):
    model = bagging(bootstrap, 3)
    X, y = table_for(model)
    root = model.fit(X, y, UNEVEN, groups)[2].tree_
    parent = explain_split(model, X, y, sample_weight=UNEVEN, tree=2).parent
    assert parent.weight == pytest.approx(root.weighted_n_node_samples[0])


def test_a_version_1_forest_keeps_its_uniform_bags_beside_the_trees_that_it_adds():
    model = fastforest.load(KEPT / "v1" / "RandomForestRegressor-array.ffm")
    X, y, weights = table("array"), messy_target(model, N_ROWS), np.arange(N_ROWS) % 7 / 2
    before = bag_counts(model, N_ROWS)
    model.set_params(n_estimators=5, warm_start=True, oob_score=False).fit(X, y, weights)
    model = pickle.loads(pickle.dumps(model))
    assert_array_equal(bag_counts(model, N_ROWS)[:3], before)
    expected = [*(before @ weights), *[np.count_nonzero(weights)] * 2]
    assert_allclose([tree.weighted_n_node_samples[0] for tree in trees_of(model)], expected)
    explained = [explain_split(model, X, y, sample_weight=weights, tree=at) for at in range(5)]
    assert_allclose([split.parent.weight for split in explained], expected)


def test_class_weights_cost_a_model_one_bit_a_row_however_many_warm_starts_it_has():
    X, y = np.zeros((16_000, 1)), np.arange(16_000) % 10 == 0
    model = RandomForestClassifier(1, class_weight="balanced", warm_start=True, random_state=0)
    for n_trees in (1, 2, 3):
        model.set_params(n_estimators=n_trees).fit(X, y)
    plain = RandomForestClassifier(3, random_state=0).fit(X, y)
    assert len(pickle.dumps(model)) - len(pickle.dumps(plain)) < 16_000 / 8 + 1000
