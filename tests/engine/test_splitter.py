"""At every node, every strategy and instruction set finds the brute-force oracle's split."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support.choices import ALL_CRITERIA
from support.oracle import CRITERIA
from support.strategies import (
    LEAF_LIMITS,
    assert_every_path_agrees_with_the_oracle,
    fits_on_every_path,
    forest_for,
    strategies_due,
    tree_for,
)
from support.tables import COLUMNS, WEIGHTS, column, columns, noisy_target

from fastforest._engine.grow import eligibility
from fastforest._engine.simd.kernels import INSTRUCTION_SETS, instructions_in_use

TARGETS = [*product(["gini", "entropy"], [2, 3, 20]), ("squared_error", None)]
OTHER_CRITERIA = [criterion for criterion in ALL_CRITERIA if criterion not in CRITERIA]
each_target = pytest.mark.parametrize(("criterion", "n_classes"), TARGETS)


@st.composite
def mixed_tables(draw, n_classes):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    # Sizes on both sides of the widths of vectors and of the largest node that counts as small.
    n_rows = draw(st.sampled_from([2, 3, 5, 8, 9, 15, 16, 17, 31, 32, 33, 48, 63, 64, 65, 90]))
    kinds = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=3))
    X = columns(rng, n_rows, kinds, missing=draw(st.sampled_from([0, 0.1, 0.6])))
    y = noisy_target(rng, X, n_classes and min(n_classes, max(2, n_rows // 2)))
    return X, y, WEIGHTS[draw(st.sampled_from(list(WEIGHTS)))](rng, n_rows)


@st.composite
def tables_full_of_ties(draw):
    n_rows, n_columns = draw(st.integers(2, 12)), draw(st.integers(1, 3))
    values = st.sampled_from([0.0, 1.0, 2.0, np.nan, -0.0, -1.5, np.inf, -np.inf])
    X = draw(arrays(float, (n_rows, n_columns), elements=values, fill=st.nothing()))
    y = draw(arrays(int, n_rows, elements=st.integers(0, 2), fill=st.nothing()))
    return X, y, draw(st.none() | arrays(float, n_rows, elements=st.integers(1, 3)))


def large_table(n_rows, n_classes, weights, missing):
    rng = np.random.default_rng(0)
    X = columns(rng, n_rows, ["hundreds", "distinct", "few", "mostly_zero", "skewed"], missing)
    return X, noisy_target(rng, X, n_classes), WEIGHTS[weights](rng, n_rows)


@pytest.mark.parametrize("instructions", INSTRUCTION_SETS)
@pytest.mark.parametrize(("criterion", "n_classes"), [*TARGETS, *product(OTHER_CRITERIA, [None])])
def test_a_forced_strategy_runs_just_where_it_applies(criterion, n_classes, instructions):
    rng = np.random.default_rng(0)
    X = columns(rng, 30, ["distinct", "few"])
    y = np.arange(30) % min(n_classes, 15) if n_classes else rng.random(30)
    ran = set()
    try:
        for strategy in eligibility.STRATEGIES:
            eligibility.force(strategy, instructions)
            model = tree_for(criterion, max_depth=1).fit(X, y)
            assert instructions_in_use() == instructions
            assert set(eligibility.strategies_run()) in ({strategy}, {"sort"})
            ran |= set(eligibility.strategies_run())
    finally:
        eligibility.force()
    assert ran == strategies_due(model, y, None) != set()


@each_target
@settings(max_examples=25)
@given(data=st.data(), limit=st.sampled_from(LEAF_LIMITS))
def test_a_single_tree_takes_the_best_split_at_every_node(criterion, n_classes, data, limit):
    X, y, weight = data.draw(mixed_tables(n_classes))
    assert_every_path_agrees_with_the_oracle(tree_for(criterion, **limit), X, y, weight)


@pytest.mark.parametrize("criterion", CRITERIA)
@settings(max_examples=40)
@given(table=tables_full_of_ties())
def test_ties_infinities_and_missing_values_get_the_oracles_very_split(criterion, table):
    assert_every_path_agrees_with_the_oracle(tree_for(criterion), *table)


@each_target
@settings(max_examples=10)
@given(data=st.data(), limit=st.sampled_from(LEAF_LIMITS))
def test_a_forests_tree_takes_the_best_split_of_its_bag(criterion, n_classes, data, limit):
    X, y, weight = data.draw(mixed_tables(n_classes))
    assert_every_path_agrees_with_the_oracle(forest_for(criterion, max_features=None, **limit), X, y, weight)


@each_target
def test_a_tree_that_samples_columns_takes_the_best_split_of_the_column_it_chose(criterion, n_classes):
    rng = np.random.default_rng(0)
    X = columns(rng, 100, ["few", "constant", "binary", "skewed"], missing=0.2)
    forest = forest_for(criterion, max_features=1)
    assert_every_path_agrees_with_the_oracle(forest, X, noisy_target(rng, X, n_classes))


@each_target
@pytest.mark.parametrize(("weights", "missing"), [("unit", 0), ("integer", 0.1), ("float", 0.1)])
def test_nodes_of_over_a_thousand_rows_get_the_best_split(criterion, n_classes, weights, missing):
    table = large_table(1300, n_classes, weights, missing)
    assert_every_path_agrees_with_the_oracle(tree_for(criterion, max_depth=3), *table)


@each_target
def test_large_nodes_of_a_bag_get_the_best_split(criterion, n_classes):
    forest = forest_for(criterion, max_depth=3, max_features=None)
    assert_every_path_agrees_with_the_oracle(forest, *large_table(2000, n_classes, "unit", 0.1))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    "limit", [{}, {"min_samples_leaf": 300}, {"min_weight_fraction_leaf": 1 / 4}], ids=str
)
def test_large_nodes_get_the_best_allowed_split_of_pure_noise(criterion, limit):
    # No split stands out, so a bound can discard little and must be right about what it does.
    X, y, weight = large_table(1500, 2, "integer", 0.1)
    y = np.random.default_rng(1).permutation(y)
    assert_every_path_agrees_with_the_oracle(tree_for(criterion, max_depth=2, **limit), X, y, weight)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_counts_whose_products_overflow_64_bits_get_the_best_split(criterion):
    rng = np.random.default_rng(0)
    X = columns(rng, 40_000, ["few", "outlier"])
    assert_every_path_agrees_with_the_oracle(tree_for(criterion, max_depth=1), X, noisy_target(rng, X, 2))


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_more_classes_than_fit_in_a_byte_get_the_best_split(criterion):
    rng = np.random.default_rng(0)
    X = columns(rng, 700, ["few", "hundreds"])
    assert_every_path_agrees_with_the_oracle(tree_for(criterion, max_depth=2), X, noisy_target(rng, X, 300))


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_values", [255, 256, 257, 65_535, 65_536, 65_537])
def test_the_greatest_value_and_missing_stay_apart_where_ranks_need_a_wider_type(criterion, n_values):
    x = np.append(np.random.default_rng(0).permutation(n_values), np.nan)
    y = (x == n_values - 1).astype(int)
    for path, model in fits_on_every_path(tree_for(criterion), x[:, None], y, None).items():
        tree = model.tree_
        assert (tree.node_count, tree.threshold[0], tree.missing_go_to_left[0]) == (3, n_values - 1.5, 1), (
            path
        )


@pytest.mark.parametrize("criterion", CRITERIA)
def test_ties_go_to_the_lowest_column_and_then_the_lowest_threshold(criterion):
    X = np.array([[7, 3, 0], [7, 2, 1], [7, 1, 2], [7, 0, 3]])
    tree = tree_for(criterion).fit(X, [0, 1, 1, 0]).tree_
    assert (tree.feature[0], tree.threshold[0]) == (1, 0.5)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_tie_sends_missing_values_right(criterion):
    tree = tree_for(criterion).fit(column(0, 1, np.nan, np.nan), [0, 1, 0, 1]).tree_
    assert (tree.threshold[0], tree.missing_go_to_left[0]) == (0.5, False)
