"""Prediction intervals of default forests, against the true quantiles of generated tables."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse, stats

from fastforest import ExtraTreesRegressor, RandomForestRegressor

N_NEW = 1500
NOISES = {
    "even": lambda signal, X: stats.norm(signal, 1),
    "uneven": lambda signal, X: stats.norm(signal, 0.1 + 2 * X[:, 0]),
    "skewed": lambda signal, X: stats.lognorm(1, signal),
    "faint": lambda signal, X: stats.norm(signal, 0.03),
    "counts": lambda signal, X: stats.poisson(np.exp(signal / 2)),
}


@pytest.fixture(params=[RandomForestRegressor, ExtraTreesRegressor])
def forest(request):
    return request.param(keep_targets=True, random_state=0)


def table(n_rows, n_columns, noise="even", seed=0):
    """Rows, their targets, and the distribution that each target was drawn from."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, n_columns))
    truth = NOISES[noise](2 * np.sin(4 * X[:, 0]) + 2 * X[:, 1:3].sum(axis=1), X)
    return X, truth.rvs(random_state=rng), truth


def coverage(low, high, truth):
    return np.mean(truth.cdf(high) - truth.cdf(np.nextafter(low, -np.inf)))


def interval_score(low, high, y):
    """The width of a 90% interval, plus a penalty for misses. The true quantiles have the least."""
    return np.mean(high - low + 20 * (np.maximum(low - y, 0) + np.maximum(y - high, 0)))


def assert_covers(forest, noise="even", most_excess=1.2):
    X, y, truth = table(N_NEW, forest.n_features_in_, noise, seed=1)
    low, high = forest.predict_quantiles(X, [0.05, 0.95]).T
    true_low, true_high = truth.ppf(0.05), truth.ppf(0.95)
    assert 0.87 <= coverage(low, high, truth) <= 0.95
    assert np.mean(high - low) < most_excess * np.mean(true_high - true_low)
    assert interval_score(low, high, y) < most_excess * interval_score(true_low, true_high, y)


@pytest.mark.parametrize(
    ("n_columns", "noise"),
    [(1, "even"), (2, "even"), (3, "even"), (5, "skewed"), (20, "uneven"), (1, "faint")],
)
def test_a_90_percent_interval_covers_that_share_and_is_not_wide(forest, n_columns, noise):
    assert_covers(forest.fit(*table(1500, n_columns, noise)[:2]), noise, 1.35 if noise == "faint" else 1.2)


def test_a_small_table_is_covered(forest):
    assert_covers(forest.fit(*table(300, 2)[:2]), most_excess=1.4)


def test_a_strong_signal_in_many_columns_is_not_covered_too_well(forest):
    X, _, truth = table(N_NEW, 5, "faint", seed=1)
    low, high = forest.fit(*table(1000, 5, "faint")[:2]).predict_quantiles(X, [0.05, 0.95]).T
    assert 0.87 <= coverage(low, high, truth) <= 0.95


def test_other_levels_hold_and_follow_the_noise_and_never_cross(forest):
    X, _, truth = table(N_NEW, 2, "uneven", seed=1)
    found = forest.fit(*table(1500, 2, "uneven")[:2]).predict_quantiles(X, np.arange(101) / 100)
    assert (np.diff(found) >= 0).all()
    for tail, margin in (25, 0.04), (10, 0.03), (1, 0.015):
        assert coverage(found[:, tail], found[:, 100 - tail], truth) == pytest.approx(
            1 - tail / 50, abs=margin
        )
    assert np.corrcoef(found[:, 95] - found[:, 5], truth.std())[0, 1] > 0.8


def test_counts_get_the_quantiles_of_counts(forest):
    X, y, truth = table(N_NEW, 2, "counts", seed=1)
    low, high = forest.fit(*table(1000, 2, "counts")[:2]).predict_quantiles(X, [0.05, 0.95]).T
    true_low, true_high = truth.ppf(0.05), truth.ppf(0.95)
    # Ties at the ends make even the true quantiles cover more than 90%.
    assert coverage(low, high, truth) == pytest.approx(coverage(true_low, true_high, truth), abs=0.025)
    assert interval_score(low, high, y) < 1.2 * interval_score(true_low, true_high, y)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_copies_of_rows_do_not_narrow_intervals(forest, container):
    X, y, _ = table(500, 2)
    forest.set_params(n_estimators=12).fit(container(np.tile(X, (3, 1))), np.tile(y, 3))
    assert_covers(forest, most_excess=1.3)


def test_with_groups_an_interval_is_for_a_new_group(forest):
    X, y, _ = table(500, 2)
    groups, jitter = np.arange(500).repeat(3), np.random.default_rng(2).normal(size=(1500, 3)) / 1000
    forest.set_params(n_estimators=12).fit(X[groups] + jitter[:, :2], y[groups] + jitter[:, 2], groups=groups)
    assert_covers(forest, most_excess=1.3)


def test_rows_of_almost_no_weight_have_almost_no_say(forest):
    X, y, _ = table(1500, 2)
    is_wrong = np.arange(1500) % 2
    forest.set_params(n_estimators=12).fit(X, y + 5 * is_wrong, np.where(is_wrong, 1e-4, 1))
    assert_covers(forest, most_excess=1.3)


def test_a_few_rows_give_an_interval_as_wide_as_their_targets(forest):
    forest.fit(np.arange(6)[:, None], [3, 1, 4, 1, 5, 9])
    assert_array_equal(forest.predict_quantiles([[2]], [0.05, 0.95]), [[1, 9]])


@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
@pytest.mark.parametrize("groups", [None, [0] * 12, [0] * 11 + [1]])
def test_a_fold_may_hold_the_only_target_that_is_not_zero(forest, criterion, groups):
    X = np.arange(12)[:, None]
    forest.set_params(n_estimators=3, criterion=criterion).fit(X, [0] * 11 + [1], groups=groups)
    assert_array_equal(forest.predict_quantiles([[11]], [0, 1]), [[0, 1]])
