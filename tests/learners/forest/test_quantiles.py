"""Quantiles of a forest, against a slow count of the votes. `test_intervals.py` judges their coverage."""

import pickle
import tracemalloc
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from support.export_tables import many_levels
from support.model_files import messy_frame, messy_target
from support.processes import in_child, interrupt
from support.tables import WEIGHTS, table_for
from support.trees import bits, preorder, trees_of

import fastforest
from fastforest import ExtraTreesRegressor, RandomForestRegressor
from fastforest._engine.data.specs import Target
from fastforest._learners.forest import quantiles as forest_quantiles
from fastforest._learners.forest.quantiles import Pools

QUANTILES = [0.5, 0, 0.05, 1, 0.95, 1 / 3, 0.5, 0.777]


@pytest.fixture(params=[RandomForestRegressor, ExtraTreesRegressor])
def model(request):
    return request.param(11, min_samples_leaf=2, keep_targets=True, random_state=0)


@pytest.fixture(autouse=True)
def _brief_calibration(monkeypatch):
    monkeypatch.setattr(forest_quantiles, "POOL_ROWS", (3, 12))
    monkeypatch.setattr(forest_quantiles, "ENOUGH_ROWS", 100)


def outline(tree):
    """Each node's parent, and the leaves under each node from left to right."""
    left, right, parents, leaves = tree.children_left, tree.children_right, {}, {}
    for node in preorder(tree)[::-1]:
        if left[node] < 0:
            leaves[node] = [node]
        else:
            leaves[node] = leaves[left[node]] + leaves[right[node]]
            parents[left[node]] = parents[right[node]] = node
    return SimpleNamespace(parents=parents, leaves_under=leaves)


def pool(tree, rows_of, leaf, size):
    """A leaf's rows, or `size` rows around them under the first node above that has so many."""
    path = [leaf]
    while path[-1]:
        path.append(tree.parents[path[-1]])
    for node in path:
        leaves = tree.leaves_under[node]
        rows = [row for other in leaves for row in rows_of[other]]
        if len(rows) >= size:
            break
    if node == leaf or len(rows) <= size:
        return rows
    before = sum(len(rows_of[other]) for other in leaves[: leaves.index(leaf)])
    first = before + (len(rows_of[leaf]) - size + path[1] // 2 % 2) // 2
    return rows[np.clip(first, 0, len(rows) - size) :][:size]


def votes(model, later, X, weights=None, trees=slice(None)):
    """Each later row's votes for each training row, added up over some of the trees."""
    pools, n_trees = model._state.leaf_targets.calibration.pools, len(model)
    weights = np.ones(X.shape[0]) if weights is None else weights
    reached, trained = model.apply(later), model.apply(X)
    found = np.zeros((len(reached), len(trained)))
    for index in range(n_trees)[trees]:
        tree, in_leaf = outline(model.estimators_[index].tree_), np.where(weights > 0, trained[:, index], -1)
        rows_of = {leaf: np.flatnonzero(in_leaf == leaf).tolist() for leaf in tree.leaves_under[0]}
        for row, leaf in zip(found, reached[:, index], strict=True):
            sizes = [(pools.least_rows, 1.0)]
            if index % 8 == 0:
                size = pools.tail_rows if len(rows_of[leaf]) < 32 else pools.least_rows
                sizes.append((size, pools.tail_share * n_trees / len(range(0, n_trees, 8))))
            for size, vote in sizes:
                rows = pool(tree, rows_of, leaf, size)
                row[rows] += vote * weights[rows] / weights[rows].sum()
    return found


def quantiles_of(model, y, votes):
    fitted, rows = model._state.leaf_targets.calibration, []
    shares = np.interp(QUANTILES, fitted.quantiles, fitted.shares)
    for own in votes:
        candidates = np.unique(y[own > 0])
        reached = (y <= candidates[:, None]) @ own / own.sum()
        rows.append([candidates[reached >= share - 1e-12][0] for share in shares])
    return np.array(rows)


def assert_follows_formula(model, later, X, y, weights=None):
    expected = quantiles_of(model, y, votes(model, later, X, weights))
    assert_array_equal(model.predict_quantiles(later, QUANTILES), expected, strict=True)


@pytest.mark.parametrize("table", ["effect", "crowded"])
def test_cross_fitted_levels_follow_the_formula(model, table, tmp_path):
    X, y, later = many_levels(table)
    model.set_params(n_estimators=3, min_samples_leaf=5).fit(X, y).save(tmp_path / "model")
    assert model.feature_importances_[-1] > 0
    assert_follows_formula(model, later[:40], X, y)
    assert_follows_formula(fastforest.load(tmp_path / "model"), later[:40], X, y)


def with_pools(model, pools, by_leaf=None):
    """The model, reading its quantiles from these pools at their face value."""
    plain = replace(forest_quantiles.UNCALIBRATED, pools=pools)
    kept = forest_quantiles.KeptTargets(by_leaf or model._state.leaf_targets.by_leaf, plain)
    return model._adopt(replace(model._state, leaf_targets=kept))


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("decimals", [0, 9], ids=["ties", "distinct"])
def test_quantiles_follow_the_formula(model, weights, decimals):
    X, y = table_for(model, missing=0.1)
    y, weights = y.round(decimals), WEIGHTS[weights](np.random.default_rng(0), len(y))
    later, _ = table_for(model, 60, missing=0.2, seed=1)
    assert_follows_formula(model.fit(X, y, weights), later, X, y, weights)


@pytest.mark.parametrize(
    "settings",
    [
        {"min_samples_leaf": 1},
        {"max_depth": 1},
        {"min_samples_split": 1000},
        {"max_leaf_nodes": 7},
        {"ccp_alpha": 0.02},
        {"bootstrap": True, "max_samples": 20},
        {"criterion": "absolute_error"},
        {"monotonic_cst": [1, 0, -1, 0, 0]},
    ],
    ids=str,
)
def test_any_way_of_growing_follows_the_formula(model, settings):
    X, y = table_for(model)
    model.set_params(**settings).fit(X, y, groups=np.arange(len(y)) // 2)
    assert_follows_formula(model, table_for(model, 40, seed=1)[0], X, y)


def test_a_frame_is_matched_by_name_and_level(model):
    X, y = messy_frame().assign(id=[f"n{i // 2}" for i in range(120)]), messy_target(model)
    later = messy_frame(30, start=500).iloc[:, ::-1].assign(kind=[10, 999, 30] * 10, id=["n3", "new"] * 15)
    assert_follows_formula(model.fit(X, y), later, X, y)


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, np.float32])
def test_any_table_can_be_taken_in_blocks(model, container, monkeypatch):
    monkeypatch.setattr(forest_quantiles, "LEAVES_AT_ONCE", 80)
    X, y = table_for(model, 60)
    assert_follows_formula(model.fit(container(X), y), container(X[:30]), X, y)


def test_one_leaf_gives_the_quantiles_of_its_targets(model):
    model.fit(np.zeros((100, 1)), np.arange(100, 0, -1))
    found = model.predict_quantiles([[0]], np.arange(101) / 100)
    assert np.abs(found - np.arange(101)).max() <= 3
    with_pools(model, Pools())
    assert model.predict_quantiles([[0]], np.arange(101) / 100).tolist() == [[1, *range(1, 101)]]
    assert model.predict_quantiles([[0], [1]], 0.051).tolist() == [[6], [6]]


def test_the_ends_are_the_least_and_greatest_targets_of_any_positive_weight(model):
    model.fit(np.zeros((5, 1)), [1, 2, 3, 4, 5], [0, 1e-300, 1e280, 1e-300, 0])
    assert model.predict_quantiles([[0]], [0, 0.001, 0.999, 1]).tolist() == [[2, 3, 3, 4]]


@pytest.mark.parametrize("pools", [Pools(), Pools(5, 40, 0.1)])
def test_a_leaf_that_no_training_row_reaches_borrows_from_its_neighbours(model, pools):
    X, y = table_for(model)
    weights = 1.0 * (X[:, 0] < np.median(X[:, 0]))
    ensemble = model.fit(X, y)._state.ensemble
    with_pools(
        model, pools, forest_quantiles.keep_targets(None, ensemble, X, Target(y[:, None], (), weights), 1)
    )
    assert not set(model.apply(X[:40])[:, 0]) <= set(model.apply(X[weights > 0])[:, 0])
    for same in model, pickle.loads(pickle.dumps(model)):
        assert_follows_formula(same, X[:40], X, y, weights)


def test_keeping_targets_and_threads_change_nothing_else(model):
    X, y = table_for(model, 3000)
    plain = clone(model).set_params(keep_targets=False).fit(X, y)
    expected = model.set_params(n_jobs=1).fit(X, y).predict_quantiles(X, QUANTILES)
    assert list(map(bits, trees_of(model))) == list(map(bits, trees_of(plain)))
    assert_array_equal(model.set_params(n_jobs=3).fit(X, y).predict_quantiles(X, QUANTILES), expected)


def test_a_warm_start_on_the_same_table_equals_one_fit(model):
    X, y = table_for(model)
    warm = clone(model).set_params(n_estimators=2, warm_start=True).fit(X, y)
    warm.set_params(n_estimators=11).fit(X, y).set_params(warm_start=False)
    assert_array_equal(warm.predict_quantiles(X, QUANTILES), model.fit(X, y).predict_quantiles(X, QUANTILES))
    assert_follows_formula(warm, X[:40], X, y)
    assert len(pickle.dumps(warm)) < len(pickle.dumps(model.fit(X, y))) + 200


def test_each_tree_of_a_warm_start_keeps_its_own_tables_targets(model):
    (X, y), (more_X, more_y) = table_for(model), table_for(model, 70, seed=1)
    weights, later = np.arange(70) % 4 / 2, X[:40]
    model.set_params(n_estimators=4, warm_start=True).fit(X, y)
    model.set_params(n_estimators=9).fit(more_X, more_y, weights)
    both = [votes(model, later, X, None, slice(4)), votes(model, later, more_X, weights, slice(4, 9))]
    expected = quantiles_of(model, np.append(y, more_y), np.hstack(both))
    with pytest.warns(UserWarning, match="grew none"):
        model.fit(X, y + 100)
    for same in model, pickle.loads(pickle.dumps(model)):
        assert_array_equal(same.predict_quantiles(later, QUANTILES), expected)


def test_a_saved_forest_has_its_quantiles_and_can_grow_on(model, tmp_path):
    X, y = table_for(model, 15_000)  # The trees then fill several blocks of the file.
    model.set_params(max_depth=6).fit(X, y, np.arange(len(y)) % 3).save(tmp_path / "model")
    expected = model.predict_quantiles(X[:50], QUANTILES)
    grown = clone(model).set_params(n_estimators=12).fit(X, y, np.arange(len(y)) % 3)
    for restored in fastforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(restored.predict_quantiles(X[:50], QUANTILES), expected)
        restored.set_params(warm_start=True, n_estimators=12).fit(X, y, np.arange(len(y)) % 3)
        assert_array_equal(*(forest.predict_quantiles(X[:50], QUANTILES) for forest in (restored, grown)))


def test_targets_that_were_not_kept_are_asked_for(model):
    X, y = table_for(model)
    with pytest.raises(NotFittedError):
        model.predict_quantiles(X, 0.5)
    model.fit(X, y).set_params(keep_targets=False, warm_start=True, n_estimators=12).fit(X, y)
    with pytest.raises(ValueError, match="Fit it with keep_targets=True"):
        model.set_params(keep_targets=True).predict_quantiles(X, 0.5)
    with pytest.raises(ValueError, match="earlier trees kept no targets"):
        model.set_params(n_estimators=13).fit(X, y)


def test_several_outputs_are_refused_and_leave_the_earlier_forest(model):
    X, y = table_for(model)
    model.fit(X, y[:, None])
    with pytest.raises(ValueError, match="2 outputs, but keep_targets"):
        model.fit(X, np.column_stack([y, y]))
    assert_follows_formula(model, X[:9], X, y)


@pytest.mark.parametrize(
    ("quantiles", "words"),
    [
        ([0.5, 95], "holds 95"),
        (-0.1, "holds -0.1"),
        ([np.nan], "holds nan"),
        (None, "holds None"),
        ("median", "holds text"),
        ([], r"shape \(0,\)"),
        ([[0.1, 0.9]], r"shape \(1, 2\)"),
    ],
)
def test_bad_quantiles_are_refused(quantiles, words):
    model = RandomForestRegressor(1, keep_targets=True).fit([[0]], [0])
    with pytest.raises(ValueError, match=f"quantiles.*{words}"):
        model.predict_quantiles([[0]], quantiles)


def test_memory_does_not_grow_with_rows_times_trees():
    model = RandomForestRegressor(200, keep_targets=True, random_state=0).fit([[0], [1]], [0, 1])
    X = np.zeros((50_000, 1))
    tracemalloc.start()
    try:
        model.predict_quantiles(X, 0.5)
        assert tracemalloc.get_traced_memory()[1] < len(X) * 200 * 8 / 3
    finally:
        tracemalloc.stop()


def interrupt_quantiles(n_jobs):
    X, y = np.zeros((100_000, 1)), np.arange(100_000)
    model = RandomForestRegressor(10, keep_targets=True, n_jobs=n_jobs).fit(X, y)
    interrupt(partial(model.predict_quantiles, X[:10_000], 0.5), "leaf_targets.pyx")
    assert model.predict_quantiles([[0]], 1) == 99_999


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_the_weighing_of_vast_leaves(n_jobs):
    in_child(interrupt_quantiles, n_jobs)
