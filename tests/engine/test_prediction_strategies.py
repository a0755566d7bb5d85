"""Masks, places of levels and sparse columns, against the walk that a few rows take."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastforest import (
    C45Classifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest._engine.predict.masks import masked
from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.simd.kernels import INSTRUCTION_SETS, use_instructions


@pytest.fixture(params=INSTRUCTION_SETS)
def instructions(request):
    use_instructions(request.param)
    yield
    use_instructions()


def walked(ensemble, X):
    """Too few rows at a time for any strategy but the interleaved traversal."""
    return np.concatenate([ensemble.sum_leaves(X[at : at + 30], 1) for at in range(0, len(X), 30)])


def mixed_table(n_rows, seed, n_levels=(5, 40)):
    rng = np.random.default_rng(seed)
    X = np.column_stack([*(rng.integers(n, size=n_rows) for n in n_levels), rng.normal(size=(n_rows, 2))])
    y = X[:, 0] % 2 + X[:, 1] % 3 + np.sin(9 * X[:, 2]) + rng.normal(size=n_rows)
    X[rng.random(X.shape) < [0.1, 0, 0.1, 0]] = np.nan
    return X, y


def awkward_rows(trees):
    """Rows with unseen and impossible levels, gaps, infinities, and values on and beside the thresholds."""
    X, _ = mixed_table(777, seed=1, n_levels=(7, 45))
    rng = np.random.default_rng(2)
    nodes = np.concatenate([tree.nodes() for tree in trees])
    cuts = rng.choice(nodes["threshold"][(nodes["child"] > 0) & ~np.isnan(nodes["threshold"])], (400, 2))
    X[:400, 2:] = np.where(rng.random(cuts.shape) < 0.5, cuts, np.nextafter(cuts, np.inf))
    odd = rng.random(X.shape) < 0.05
    X[odd] = rng.choice([np.nan, np.inf, -np.inf, -0.0, -0.5, 1.5, 2.0**31, 1e30], odd.sum())
    return X


def layouts(X):
    return X, np.asfortranarray(X), X[::-1], X.astype(np.float32), np.asfortranarray(X, np.float32)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (GradientBoostingRegressor(n_estimators=61, max_depth=6), 0),
        (RandomForestClassifier(10, max_depth=5), 2),
        (RandomForestClassifier(11, max_depth=4), 3),
    ],
)
def test_masks_give_the_bits_of_a_walk(model, n_classes, instructions):
    X, y = mixed_table(1000, seed=0)
    target = y.astype(int) % n_classes if n_classes else y
    ensemble = model.set_params(categorical_features=[0, 1], random_state=0).fit(X, target)._state.ensemble
    masked_trees = masked(ensemble.trees)
    assert masked_trees is not None
    for rows in layouts(awkward_rows(ensemble.trees)):
        assert_array_equal(masked_trees.sum_leaves(rows, 2)[0], walked(ensemble, rows))


def test_masks_tell_apart_more_thresholds_than_a_byte_can_count(instructions):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 1))
    model = RandomForestRegressor(30, max_leaf_nodes=60, random_state=0).fit(X, rng.normal(size=len(X)))
    thresholds = np.concatenate([tree.tree_.threshold for tree in model.estimators_])
    assert len(np.unique(thresholds)) > 2 * 255
    ensemble = model._state.ensemble
    assert_array_equal(masked(ensemble.trees).sum_leaves(X, 1)[0], walked(ensemble, X))


def test_masks_take_trees_of_one_leaf_and_of_256(instructions):
    X, y = mixed_table(1000, seed=0)
    large, small, leaf = (
        RandomForestRegressor(1, random_state=0, **limit).fit(X, y)._state.ensemble.trees
        for limit in ({"max_leaf_nodes": 256}, {"max_depth": 2}, {"min_samples_split": 2000})
    )
    assert (large[0].n_leaves, leaf[0].n_leaves) == (256, 1)
    trees = leaf + large + small * 30
    assert_array_equal(masked(trees).sum_leaves(X, 1)[0], walked(Ensemble(trees), X))


def test_trees_that_masks_cannot_hold_are_walked():
    X, y = mixed_table(1000, seed=0)
    large = RandomForestRegressor(8, max_leaf_nodes=257, random_state=0).fit(X, y)
    dividing = C45Classifier(categorical_features=[0]).fit(X[:100], y[:100] > 1.5)
    for trees in large._state.ensemble.trees, dividing._state.ensemble.trees * 8:
        assert masked(trees) is None
        assert_array_equal(Ensemble(trees).sum_leaves(X, 1), walked(Ensemble(trees), X))


@pytest.mark.parametrize("n_levels", [40, 400])
def test_places_of_levels_give_the_bits_of_a_walk(n_levels, instructions):
    X, y = mixed_table(1500, seed=0, n_levels=(5, n_levels))
    model = RandomForestRegressor(5, categorical_features=[0, 1], random_state=0).fit(X, y)
    ensemble = model._state.ensemble
    for rows in layouts(awkward_rows(ensemble.trees)):
        before = rows.copy()
        assert_array_equal(ensemble.sum_leaves(rows, 1), walked(ensemble, rows))
        assert_array_equal(rows, before)


def words(n_rows, seed, dtype):
    """A few common columns and many rare ones, with signs, gaps, stored zeros and empty rows."""
    rng = np.random.default_rng(seed)
    shares = np.minimum(2 / np.arange(1, 1501), 0.8)
    is_stored = (rng.random((n_rows, len(shares))) < shares) & (rng.random((n_rows, 1)) < 0.95)
    X = sparse.csr_array(is_stored, dtype=dtype)
    X.data = rng.choice([-2, -1, 0, 1, 2, np.nan], X.nnz).astype(dtype)
    return X, rng.integers(3, size=n_rows)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_threads", [1, 2])
def test_sparse_columns_give_the_bits_of_a_walk(dtype, n_threads):
    ensemble = RandomForestClassifier(12, random_state=0).fit(*words(300, 0, dtype))._state.ensemble
    X, _ = words(801, 1, dtype)
    dense = X.toarray()
    skip = np.random.default_rng(0).integers(256, size=(12, 101), dtype=np.uint8)
    assert_array_equal(ensemble.sum_leaves(X, n_threads), walked(ensemble, dense))
    assert_array_equal(ensemble.apply(X, n_threads), ensemble.apply(dense, 1))
    assert_array_equal(ensemble.sum_leaves(X, n_threads, skip), ensemble.sum_leaves(dense, 1, skip))


@pytest.mark.parametrize("n_rows", [1, 40, 700])
def test_trees_that_take_turns_give_each_score_the_sum_of_its_own(n_rows, instructions):
    X, y = mixed_table(700, seed=0)
    model = GradientBoostingRegressor(n_estimators=3 * 14, categorical_features=[0, 1], random_state=0)
    trees, X = model.fit(X, y)._state.trees, X[:n_rows]
    expected = np.hstack([walked(Ensemble(trees[score::3]), X) for score in range(3)])
    assert masked(trees, 3) is not None
    assert_array_equal(Ensemble(trees, 3).sum_leaves(X, 2), expected)
    assert_array_equal(Ensemble(trees, 3).sum_leaves(sparse.csr_array(X), 2), expected)


@pytest.mark.parametrize("value", [0, 1e-60, 1e-42, 0.1, 1, 3.5e38, 1e300])
@pytest.mark.parametrize("sign", [-1, 1])
def test_floats_take_the_side_of_a_threshold_that_no_float_equals(value, sign, instructions):
    model = RandomForestRegressor(1, bootstrap=False).fit(
        sign * np.array([[value], [1.1 * value + 1e-70]]), [0, 1]
    )
    threshold = model.estimators_[0].tree_.threshold[0]
    with np.errstate(over="ignore"):
        nearest = np.float32(threshold)
        beside = [np.nextafter(nearest, np.float32(end)) for end in (-np.inf, np.inf)]
    rows = np.array([nearest, *beside] * 200, np.float32)[:, None]
    goes_right = rows[:, 0].astype(np.float64) > threshold
    assert_array_equal(model._state.ensemble.apply(rows, 1)[:, 0], 1 + goes_right)


@pytest.mark.parametrize("n_classes", [2, 5, 32, 33])
def test_shares_that_are_spread_out_give_the_bits_of_a_walk(n_classes):
    X, y = mixed_table(1000, seed=0)
    model = RandomForestClassifier(3, max_depth=6, random_state=0).fit(X, (10 * y).astype(int) % n_classes)
    ensemble = model._state.ensemble
    for rows in layouts(awkward_rows(ensemble.trees)):
        assert_array_equal(ensemble.sum_leaves(rows, 1), walked(ensemble, rows))
