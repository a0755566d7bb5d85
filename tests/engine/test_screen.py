"""Rough scores discard no feature or cut that the sort would choose."""

import numpy as np
import pytest
from support.strategies import forest_for
from support.tables import COLUMNS, columns, noisy_target
from support.trees import bits, trees_of

from fastforest._engine.grow import eligibility
from fastforest._engine.simd.kernels import INSTRUCTION_SETS


def assert_screen_agrees_with_sort(forest, X, y):
    try:
        eligibility.force("sort")
        expected = list(map(bits, trees_of(forest.fit(X, y))))
        for instructions in INSTRUCTION_SETS:
            eligibility.force("screen", instructions)
            assert list(map(bits, trees_of(forest.fit(X, y)))) == expected, instructions
            assert "screen" in eligibility.strategies_run()
    finally:
        eligibility.force()


@pytest.mark.parametrize("n_classes", [2, 5, 64])
@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("max_features", [1, 19])
def test_ties_between_batches_of_features_go_the_same_way(n_classes, missing, max_features):
    rng = np.random.default_rng(0)
    X = np.column_stack([columns(rng, 600, COLUMNS, missing), rng.permutation(600) % 256])
    forest = forest_for("gini", max_features=max_features)
    assert_screen_agrees_with_sort(forest, np.hstack([X, -X, X]), noisy_target(rng, X, n_classes))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("rare_share", [0.001, 0.5, 0.999])
def test_the_heaviest_screened_node_overflows_no_count(n_classes, rare_share):
    rng = np.random.default_rng(0)
    n_rows = (1 << 15) - 1
    X = columns(rng, n_rows, ["binary", "few", "distinct"])
    y = (rng.random(n_rows) < rare_share) * rng.integers(1, n_classes, size=n_rows)
    assert_screen_agrees_with_sort(forest_for("gini", max_features=None, max_depth=2), X, y)
