"""Columns so sparse that only their stored values are searched give the trees of their dense twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.choices import ALL_CRITERIA
from support.learners import outputs, variant
from support.strategies import forest_for, tree_for
from support.tables import WEIGHTS, target_for
from support.trees import assert_same_trees

N_ROWS = 600

CASES = {
    "plain": {},
    "integer_weights": {"weights": "integer"},
    "float_weights": {"weights": "float"},
    "min_samples_leaf": {"min_samples_leaf": 7},
    "min_weight": {"weights": "float", "min_weight_fraction_leaf": 0.01},
    "outputs": {"n_outputs": 3, "weights": "integer"},
    "monotonic": {"monotonic_cst": [1, -1, 0] * 4},
    "best_first": {"max_leaf_nodes": 25},
}


def matrix(rng):
    """Twelve columns of 2 to 8% density. Negatives, NaN and zeros are among the stored values."""
    rows, columns = np.nonzero(rng.random((N_ROWS, 12)) < np.linspace(0.02, 0.08, 12))
    values = np.where(columns % 2, rng.normal(size=len(rows)), rng.integers(-3, 4, size=len(rows)))
    values = np.select([columns % 5 == 3, columns % 5 == 4], [abs(values), -abs(values)], values)
    values[(columns % 3 == 0) & (rng.random(len(rows)) < 0.2)] = np.nan
    X = sparse.csc_array((values, (rows, columns)), shape=(N_ROWS, 12))
    assert (X.data == 0).any()
    return X


def assert_twins_agree(learner, weights="unit", n_outputs=1, **params):
    rng = np.random.default_rng(0)
    X = matrix(rng)
    dense = X.toarray()
    y, weight = target_for(rng, dense, learner.criterion, n_outputs), WEIGHTS[weights](rng, N_ROWS)
    model, twin = (variant(learner, **params).fit(table, y, weight) for table in (X, dense))
    assert_same_trees(model, twin)
    assert_array_equal(model.apply(X.tocsr()), twin.apply(dense))
    assert_allclose(np.hstack(outputs(model, X)), np.hstack(outputs(twin, dense)), atol=1e-12)
    assert_allclose(model.feature_importances_, twin.feature_importances_, atol=1e-12)


@pytest.mark.parametrize("criterion", ALL_CRITERIA)
@pytest.mark.parametrize("case", CASES)
def test_a_sparse_matrix_gives_the_trees_of_its_dense_twin(criterion, case):
    assert_twins_agree(tree_for(criterion), **CASES[case])
    assert_twins_agree(forest_for(criterion), **CASES[case])


@pytest.mark.parametrize("criterion", ALL_CRITERIA)
def test_random_thresholds_are_those_of_the_dense_twin(criterion):
    assert_twins_agree(tree_for(criterion, splitter="random", random_state=0))


@pytest.mark.parametrize(
    "params", [{}, {"max_features": None}, {"max_leaf_nodes": 80}, {"max_features": 3, "min_samples_leaf": 2}]
)
def test_skipping_the_columns_that_a_node_lacks_leaves_a_wide_tables_trees_as_they_are(params):
    rng = np.random.default_rng(0)
    dense = rng.integers(-1, 4, size=(300, 900)) * (rng.random((300, 900)) < 1 / np.arange(2, 902))
    y = rng.integers(3, size=300)
    for learner in forest_for("gini", **params), tree_for("gini", random_state=0, **params):
        assert_same_trees(variant(learner).fit(sparse.csr_array(dense), y), variant(learner).fit(dense, y))


@pytest.mark.parametrize("weights", ["unit", "float"])
@pytest.mark.parametrize("n_classes", [2, 5, None])
def test_a_column_is_skipped_only_if_its_stored_rows_cannot_win(n_classes, weights):
    rng = np.random.default_rng(0)
    dense = rng.integers(-2, 4, size=(400, 150)) * (rng.random((400, 150)) < np.linspace(0.005, 0.1, 150))
    y = rng.integers(n_classes, size=400) if n_classes else rng.normal(size=400)
    weight = WEIGHTS[weights](rng, 400)
    learner = forest_for("gini" if n_classes else "squared_error", max_features=0.5)
    assert_same_trees(*(variant(learner).fit(X, y, weight) for X in (sparse.csr_array(dense), dense)))


def test_columns_that_share_a_bit_are_told_apart():
    rng = np.random.default_rng(0)
    narrow = (rng.random((120, 6)) < 0.1) * rng.integers(1, 4, size=(120, 6))
    y, places = rng.integers(2, size=120), np.array([3, 40, 65_535, 65_539, 65_576, 69_999])
    rows, columns = np.nonzero(narrow)
    wide = sparse.csr_array((narrow[rows, columns], (rows, places[columns])), shape=(120, 70_000))
    tree, twin = (tree_for("gini").fit(X, y).tree_ for X in (wide, narrow))
    assert_array_equal(tree.feature[tree.feature >= 0], places[twin.feature[twin.feature >= 0]])
    assert_array_equal(tree.n_node_samples, twin.n_node_samples)
