"""Tables on which boosting's defaults must give the right answer."""

import numpy as np
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn._loss.loss import HalfTweedieLoss
from sklearn.metrics import log_loss, mean_squared_error, mean_tweedie_deviance
from support.learners import variant
from threadpoolctl import threadpool_limits

from fastforest import GradientBoostingClassifier, GradientBoostingRegressor
from fastforest import HistGradientBoostingClassifier as Classifier
from fastforest import HistGradientBoostingRegressor as Regressor


@pytest.mark.parametrize(
    "model", [Classifier(max_iter=1000, early_stopping=True), GradientBoostingClassifier(n_estimators=1000)]
)
def test_a_long_patience_keeps_the_best_round(model):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3600, 5))
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    model = variant(model, n_iter_no_change=100, random_state=0).fit(
        X[:600], y[:600], X_val=X[600:], y_val=y[600:]
    )
    kept = log_loss(y[600:], model.predict_proba(X[600:]))
    assert kept < 0.63
    longer = variant(model, n_estimators=len(model) + 100, n_iter_no_change=1000)
    losses = []
    longer.fit(
        X[:600],
        y[:600],
        X_val=X[600:],
        y_val=y[600:],
        monitor=lambda i, m, _: losses.append(m.validation_score_[-1]),
    )
    assert len(model) == 1 + (np.argmax if isinstance(model, Classifier) else np.argmin)(losses)


def test_the_huber_loss_stops_where_the_held_out_error_is_least():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 5))
    y = X[:, 0] + rng.standard_t(2, len(X))
    model = Regressor("huber", min_samples_leaf=2, max_iter=300).fit(
        X[:500], y[:500], X_val=X[500:], y_val=y[500:]
    )
    assert 5 < model.n_iter_ < 50


def test_a_true_constraint_costs_no_more_than_scikit_learns():
    rng = np.random.default_rng(0)
    X = rng.random((6000, 3))
    y = np.exp(2 * X[:, 0] * X[:, 1]) - 3 * X[:, 2] + rng.normal(0, 0.05, len(X))

    def error(kind):
        model = kind(monotonic_cst=[1, 1, -1], max_depth=6, min_samples_leaf=20, max_leaf_nodes=31)
        return mean_squared_error(y[3000:], model.fit(X[:3000], y[:3000]).predict(X[3000:]))

    with threadpool_limits(1):  # On a short table, its threads would mostly wake one another.
        theirs = error(sklearn.ensemble.HistGradientBoostingRegressor)
    assert error(Regressor) < 1.1 * theirs
    assert error(GradientBoostingRegressor) < 1.1 * theirs


def test_bins_have_equal_weight():
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 100, 20_000), rng.uniform(50, 50.5, 200))[:, np.newaxis]
    y, weight = np.sin(40 * x[:, 0]), np.repeat([1, 1000], [20_000, 200])
    model = Regressor(min_samples_leaf=5, early_stopping=False).fit(x, y, weight)
    assert model.score(x[-200:], y[-200:]) > 0.95
    assert max(tree.tree_.threshold.max() for tree in model.estimators_.flat) > 90


def test_light_rows_keep_some_bins():
    time = np.arange(20_000.0)[:, np.newaxis]
    y, weight = np.sin(time[:, 0] / 800), 0.5 ** (time[::-1, 0] / 2000)
    assert Regressor(early_stopping=False).fit(time, y, weight).score(time, y) > 0.95


def test_a_class_too_small_for_a_scorer_turns_automatic_stopping_off():
    y = np.append(np.arange(10_000) % 2, 2)
    assert not Classifier(max_iter=1, scoring="neg_log_loss").fit(y[:, np.newaxis], y).do_early_stopping_


def test_tweedie_predictions_add_up_to_the_claims():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(16_000, 6))
    rate = 0.08 * np.exp(0.5 * X[:, 0] - 0.3 * X[:, 1])
    y = rng.poisson(rate) * rng.gamma(2, 500, len(X))
    (X, later), (y, later_y) = np.split(X, 2), np.split(y, 2)
    ours = Regressor("tweedie").fit(X, y)
    with threadpool_limits(1):
        theirs = sklearn.ensemble.HistGradientBoostingRegressor(HalfTweedieLoss(power=1.5)).fit(X, y)
    assert ours.predict(X).sum() == pytest.approx(y.sum())
    deviances = [mean_tweedie_deviance(later_y, own.predict(later), power=1.5) for own in (ours, theirs)]
    assert deviances[0] < deviances[1]


@pytest.mark.parametrize(("power", "name"), [(1, "poisson"), (2, "gamma")])
def test_scikit_learns_tweedie_loss_at_either_end(power, name):
    X = np.random.default_rng(0).random((200, 2))
    ours, named = (
        Regressor(loss, max_iter=5).fit(X, X.sum(axis=1)) for loss in (HalfTweedieLoss(power=power), name)
    )
    assert_array_equal(ours.predict(X), named.predict(X))


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "huber", "poisson", "gamma", "tweedie"])
@pytest.mark.parametrize("unit", [1e-4, 1e6])
def test_early_stopping_does_not_depend_on_the_targets_unit(loss, unit):
    rng = np.random.default_rng(0)
    X = rng.random((1500, 3))
    y = np.exp(X.sum(axis=1) + rng.normal(0, 0.3, len(X)))
    model = Regressor(loss, early_stopping=True, max_leaf_nodes=4, learning_rate=0.3, random_state=0)
    plain, scaled = (variant(model).fit(X, own) for own in (y, y * unit))
    assert 10 < scaled.n_iter_ == plain.n_iter_
    assert_allclose(scaled.predict(X), unit * plain.predict(X), rtol=1e-9)
