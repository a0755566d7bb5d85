"""Every way of ranking a column keeps its values' order. Small whole numbers have a way of their own."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastforest import DecisionTreeRegressor, ExtraTreesRegressor, GradientBoostingRegressor

LAYOUTS = {
    "by row": np.ascontiguousarray,
    "by column": np.asfortranarray,
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
}
LEARNERS = [
    DecisionTreeRegressor(random_state=0),
    ExtraTreesRegressor(2, random_state=0),
    GradientBoostingRegressor(n_estimators=2, max_bins=16, random_state=0),
]


def bytes_table(dtype):
    """Wide enough for rows to be read whole, and ending within a tile. Some columns have gaps."""
    rng = np.random.default_rng(0)
    X = rng.integers(rng.choice([1, 2, 7, 256], size=70), size=(150, 70))
    X[:, ::3] = 255 - X[:, ::3] // 2 * 2
    return X.astype(dtype), rng.normal(size=len(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=list(LAYOUTS))
@pytest.mark.parametrize("learner", LEARNERS, ids=["tree", "extra trees", "binned"])
def test_bytes_are_split_as_their_multiples_are(learner, layout, dtype):
    X, y = bytes_table(dtype)
    unseen = np.random.default_rng(1).uniform(0, 255, size=X.shape).astype(dtype)
    expected = learner.fit(X * 512, y).predict(unseen * 512)
    assert_array_equal(learner.fit(layout(X), y).predict(unseen), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=list(LAYOUTS))
def test_one_value_that_is_no_byte_is_told_from_all_bytes(layout, dtype):
    X = np.tile(np.arange(257, dtype=dtype)[:, None] % 256, 70)
    y = np.arange(257) == 256
    for stray in (256, -1, 0.5, 1e-30, 2.0**23, 2.0**32, 2.0**52, np.inf, np.nan):
        X[-1, 21] = stray
        assert_array_equal(DecisionTreeRegressor().fit(layout(X), y).predict(X), y, err_msg=str(stray))


@pytest.mark.parametrize("n_rows", [2, 100, 129, 512, 513, 3000])
@pytest.mark.parametrize("n_clusters", [1, 7, 1000])
def test_values_that_differ_only_in_their_last_bits_keep_their_order(n_rows, n_clusters):
    rng = np.random.default_rng(n_rows)
    x = rng.choice(rng.normal(size=n_clusters), n_rows) * (1 + rng.integers(n_rows, size=n_rows) * 2.0**-45)
    distinct, ranks = np.unique(x, return_inverse=True)
    tree = DecisionTreeRegressor().fit(x[:, None], ranks)
    assert tree.get_n_leaves() == len(distinct)
    assert_array_equal(tree.predict(x[:, None]), ranks)
