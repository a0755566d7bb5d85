"""Gradient boosting's losses, against finite differences and scikit-learn's metrics."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from support.choices import CLASS_LOSSES, NUMBER_LOSSES

from fastforest import GradientBoostingClassifier, GradientBoostingRegressor
from fastforest._learners.gradient_boosting.losses import SearchedLoss, make_loss, weighted

CLASSES = [*((name, 2) for name in CLASS_LOSSES), ("log_loss", 4)]
SEARCHED = [(name, 0) for name in NUMBER_LOSSES if isinstance(make_loss(name, 0, 0.9), SearchedLoss)]
SMOOTH = [(name, 0) for name in NUMBER_LOSSES if (name, 0) not in SEARCHED] + CLASSES


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("name", "n_classes"), SMOOTH + SEARCHED)
def test_gradients_and_hessians_agree_with_finite_differences(name, n_classes, is_weighted):
    rng, n_rows, step = np.random.default_rng(0), 12, 1e-3
    loss = make_loss(name, n_classes, alpha=0.7)
    truth = weighted(
        rng.integers(n_classes or 5, size=n_rows) * 1.0, rng.random(n_rows) if is_weighted else None
    )
    scores = rng.normal(size=(loss.width, n_rows))
    residuals, hessians = np.moveaxis(loss.derivatives(truth, scores), 2, 0)
    for place in np.ndindex(scores.shape):
        nudge = np.zeros(scores.shape)
        nudge[place] = step
        scale = loss.factor * (truth.shares[place[1]] if is_weighted else 1 / n_rows)
        below, here, above = (loss.mean(truth, scores + sign * nudge) / scale for sign in (-1, 0, 1))
        # The Huber loss has a corner in its gradient at the row that sets delta.
        assert residuals[place] == pytest.approx(
            (below - above) / (2 * step), abs=step if name == "huber" else 1e-5
        )
        if (name, n_classes) in SMOOTH:
            hessian = hessians[place] if loss.is_curved else 1
            assert hessian == pytest.approx((below - 2 * here + above) / step**2, abs=1e-5)


@pytest.mark.parametrize(
    ("loss", "metric"),
    [
        ("squared_error", metrics.mean_squared_error),
        ("absolute_error", metrics.mean_absolute_error),
        ("quantile", lambda *pair, **weights: metrics.mean_pinball_loss(*pair, alpha=0.9, **weights)),
        ("poisson", metrics.mean_poisson_deviance),
    ],
)
def test_the_training_score_is_the_metric_of_each_stage(loss, metric):
    rng = np.random.default_rng(0)
    X, weight = rng.normal(size=(200, 3)), rng.integers(3, size=200)
    y = rng.poisson(np.exp(X[:, 0]))
    model = GradientBoostingRegressor(loss=loss, n_estimators=8).fit(X, y, weight)
    assert_allclose(
        model.train_score_, [metric(y, stage, sample_weight=weight) for stage in model.staged_predict(X)]
    )
    assert model.train_score_[-1] < model.train_score_[0]


@pytest.mark.parametrize("split_gain", ["squared_error", "newton"])
def test_poisson_boosting_finds_rates_that_differ_a_millionfold(split_gain):
    X, y = np.repeat([[0], [1], [2]], [2000, 2000, 1], axis=0), np.repeat([0, 2, 2e6], [2000, 2000, 1])
    model = GradientBoostingRegressor(loss="poisson", learning_rate=0.5, split_gain=split_gain).fit(X, y)
    predicted = model.predict([[0], [1], [2]])
    assert predicted[0] > 0
    assert_allclose(predicted, [0, 2, 2e6], rtol=1e-4, atol=1e-3)


def test_newton_splits_find_tiny_poisson_rates():
    X, y = [[0], [1]], [1e-9, 3e-9]
    assert_allclose(
        GradientBoostingRegressor(loss="poisson", split_gain="newton").fit(X, y).predict(X), y, rtol=1e-3
    )


@pytest.mark.parametrize(("y", "message"), [([1, -2, 3], "row 1.*loss='poisson'"), ([0, 0, 0], "every row")])
def test_poisson_boosting_refuses_a_target_that_has_no_deviance(y, message):
    with pytest.raises(ValueError, match=message):
        GradientBoostingRegressor(loss="poisson").fit([[0], [1], [2]], y)


def test_the_exponential_loss_refuses_three_classes():
    with pytest.raises(ValueError, match="two classes, but y has 3"):
        GradientBoostingClassifier(loss="exponential").fit([[0], [1], [2]], [0, 1, 2])


@pytest.mark.parametrize("split_gain", ["squared_error", "newton"])
@pytest.mark.parametrize(("loss", "n_classes"), [*CLASSES[:-1], ("log_loss", 3)])
@pytest.mark.parametrize(
    ("is_noise", "rate", "n_rounds"), [(False, 1, 2000), (True, 1, 1000), (True, 1e6, 50)]
)
def test_scores_stay_finite_for_thousands_of_rounds_or_a_huge_rate(
    loss, n_classes, split_gain, is_noise, rate, n_rounds
):
    X = np.arange(30)[:, None] // (3 if is_noise else 1)
    y = np.random.default_rng(0).integers(n_classes, size=30) if is_noise else np.arange(30) * n_classes // 30
    model = GradientBoostingClassifier(
        loss=loss, learning_rate=rate, n_estimators=n_rounds, split_gain=split_gain
    )
    with np.errstate(all="raise", under="ignore"):
        model.fit(X, y)
        assert np.isfinite(
            [*model.decision_function(X).flat, *model.train_score_, *model.feature_importances_]
        ).all()
        assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert is_noise or model.score(X, y) == 1


def test_a_regression_that_diverges_says_so():
    with pytest.raises(ValueError, match=r"diverged.*Lower learning_rate"):
        GradientBoostingRegressor(learning_rate=100).fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("max_bins", [None, 16])
@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "quantile"])
@pytest.mark.parametrize("scale", [2.0**-550, 2.0**328])
def test_the_targets_scale_only_scales_the_predictions(loss, scale, max_bins):
    X = np.random.default_rng(0).normal(size=(80, 3))
    model, y = GradientBoostingRegressor(loss=loss, n_estimators=5, max_bins=max_bins), X[:, 0] * X[:, 1]
    assert_allclose(model.fit(X, y * scale).predict(X) / scale, model.fit(X, y).predict(X))
