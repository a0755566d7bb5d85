"""Boosting learns where most targets are tied, and where a class is very rare."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

from fastforest import GradientBoostingClassifier, GradientBoostingRegressor

LIGHTGBM = {"split_gain": "newton", "max_depth": None, "max_leaf_nodes": 31, "min_samples_leaf": 20}
ROBUST = [("absolute_error", 0.5), ("quantile", 0.05), ("quantile", 0.5), ("quantile", 0.95), ("huber", 0.9)]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("loss", "alpha"), ROBUST)
def test_seven_zeros_and_three_tens_are_learned(loss, alpha, sign):
    X, y = np.arange(10)[:, None], sign * np.repeat([0, 10], [7, 3])
    assert_allclose(GradientBoostingRegressor(loss=loss, alpha=alpha).fit(X, y).predict(X), y, atol=0.01)


@pytest.mark.parametrize(
    ("params", "is_weighted"),
    [({}, True), ({"split_gain": "newton", "subsample": 0.7}, False), ({"max_bins": 32}, False)],
    ids=str,
)
@pytest.mark.parametrize("ends", [(4, 10), (-4, -10), (-4, 10)], ids=["low", "high", "middle"])
@pytest.mark.parametrize(("loss", "alpha"), ROBUST)
def test_the_few_targets_that_are_not_tied_are_learned(loss, alpha, ends, params, is_weighted):
    rng = np.random.default_rng(0)
    X = rng.integers(30, size=(400, 2))
    y = 7.7 + np.select([X[:, 0] == 0, X[:, 0] == 29], ends)
    model = GradientBoostingRegressor(
        loss=loss, alpha=alpha, n_estimators=20, learning_rate=0.5, random_state=0, **params
    )
    model.fit(X, y, rng.uniform(0.5, 2, len(y)) if is_weighted else None)
    assert_allclose(model.predict(X), y, atol=0.2)


def claims():
    """A median of 0 but in one corner, and elsewhere a share of zeros that varies without moving it."""
    rng = np.random.default_rng(0)
    X = rng.random((2000, 5))
    in_corner = (X[:, 3] > 0.8) & (X[:, 4] > 0.8)
    chance = np.where(in_corner, 0.95, 0.45 * (X[:, :3] > [0.4, 0.2, 0.2]).all(axis=1))
    return X, 5.0 * (rng.random(len(X)) < chance), 5.0 * in_corner


def test_splits_that_move_no_median_do_not_hide_those_that_do():
    X, y, median = claims()
    model = GradientBoostingRegressor(loss="absolute_error", max_depth=2, max_bins=32).fit(X, y)
    assert np.abs(model.predict(X) - median).mean() < 0.2 * median.mean()


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_a_warm_start_on_tied_targets_equals_a_plain_fit(loss):
    X, y, _ = claims()
    params = {"loss": loss, "alpha": 0.6, "subsample": 0.8, "max_bins": 32, "random_state": 0}
    resumed = GradientBoostingRegressor(n_estimators=5, warm_start=True, **params).fit(X, y)
    plain = GradientBoostingRegressor(n_estimators=10, **params).fit(X, y)
    assert_array_equal(resumed.set_params(n_estimators=10).fit(X, y).predict(X), plain.predict(X))


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_early_stopping_waits_while_tied_targets_are_learned(loss):
    X = np.arange(400)[:, None] % 20
    model = GradientBoostingRegressor(loss=loss, n_iter_no_change=5, random_state=0)
    assert_allclose(model.fit(X, 10 * (X[:, 0] == 19)).predict([[0], [19]]), [0, 10], atol=0.2)


def rare_events(seed, n_classes=2):
    """15,000 rows, about 29 of them in the last class."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(15_000, 4))
    is_rare = rng.random(len(X)) < expit(1.3 * X[:, 0] + X[:, 1] - 7.5)
    return X, np.where(is_rare, n_classes - 1, (n_classes > 2) & (X[:, 2] > rng.normal(size=len(X))))


@pytest.mark.parametrize("params", [{}, LIGHTGBM], ids=["plain", "newton"])
@pytest.mark.parametrize("rate", [0.1, 1, 10])
@pytest.mark.parametrize(
    ("loss", "n_classes"), [("log_loss", 2), ("log_loss", 3), ("exponential", 2), ("poisson", 2)]
)
def test_no_round_on_a_very_rare_class_ends_above_the_starting_loss(loss, n_classes, rate, params):
    X, y = rare_events(0, n_classes)
    kind = GradientBoostingRegressor if loss == "poisson" else GradientBoostingClassifier
    model = kind(loss=loss, learning_rate=rate, n_estimators=10, max_bins=255, **params).fit(X, y)
    shares = np.bincount(y) / len(y)
    start = {
        "log_loss": -(shares @ np.log(shares)) * (2 if n_classes == 2 else 1),
        "exponential": 2 * np.sqrt(shares.prod()),
        "poisson": -2 * shares[1] * np.log(shares[1]),
    }[loss]
    assert model.train_score_.max() < start


@pytest.mark.parametrize("split_gain", ["squared_error", "newton"])
def test_a_very_rare_class_is_ranked_well_and_given_sane_probabilities(split_gain):
    model = GradientBoostingClassifier(split_gain=split_gain, max_bins=255).fit(*rare_events(0))
    X, y = rare_events(1)
    predicted = model.predict_proba(X)[:, 1]
    assert roc_auc_score(y, predicted) > 0.75
    assert log_loss(y, predicted) < 1.15 * log_loss(y, np.full(len(y), y.mean()))
