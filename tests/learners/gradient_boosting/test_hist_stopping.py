"""Early stopping and warm starts in histogram boosting."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn._loss.loss import HalfTweedieLoss
from sklearn.metrics import log_loss
from support.learners import peer_of, variant

from fastforest import HistGradientBoostingClassifier as Classifier
from fastforest import HistGradientBoostingRegressor as Regressor

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(10, size=(400, 3)) / 10
Y = X[:, 0] + RANDOM.normal(0, 0.3, len(X))
LABELS = np.where(Y > 0.5, "high", "low")
FRAME = pd.DataFrame({"x": X[:, 0], "level": [f"l{cell}" for cell in X[:, 1]]})
STOPPING = {"early_stopping": True, "n_iter_no_change": 3, "max_leaf_nodes": 4, "random_state": 0}


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (Regressor(), Y),
        (Regressor(validation_fraction=100, scoring="neg_mean_absolute_error"), Y),
        (Regressor(validation_fraction=None, scoring=None, tol=0, max_iter=9), Y),
        (Classifier(max_depth=1, tol=0.005), LABELS),
    ],
)
def test_the_scores_are_scikit_learns_up_to_the_best_round(model, y):
    model = variant(model, **STOPPING)
    ours, theirs = model.fit(X, y), peer_of(model).fit(X, y)
    best = (theirs.validation_score_ if model.validation_fraction else theirs.train_score_).argmax()
    assert ours.n_iter_ == best
    assert_allclose(ours.train_score_, theirs.train_score_[: best + 1], atol=1e-6)
    assert_allclose(ours.validation_score_, theirs.validation_score_[: best + 1], atol=1e-6)


@pytest.mark.parametrize(
    "loss", ["absolute_error", "quantile", "poisson", "gamma", HalfTweedieLoss(power=1.3)]
)
def test_each_loss_is_scored_on_scikit_learns_scale(loss):
    model = Regressor(loss, quantile=0.8, max_iter=1, **STOPPING)
    ours, theirs = model.fit(X, np.exp(Y)), peer_of(model).fit(X, np.exp(Y))
    assert ours.validation_score_[0] == pytest.approx(theirs.validation_score_[0], rel=1e-2)


def test_auto_stops_early_only_on_a_large_table_or_with_a_validation_set():
    model, large = Regressor(max_iter=2), np.arange(10_001.0)[:, None]
    assert model.fit(large, large[:, 0]).do_early_stopping_
    assert model.fit(X, Y, X_val=X, y_val=Y).do_early_stopping_
    assert not model.fit(large[1:], large[1:, 0]).do_early_stopping_
    assert model.train_score_.shape == model.validation_score_.shape == (0,)


@pytest.mark.parametrize("scoring", ["loss", "neg_log_loss"])
def test_a_validation_set_is_scored_with_its_weights_and_not_learned(scoring):
    held, labels, weights = FRAME[300:][["level", "x"]], LABELS[300:], np.arange(100) % 3
    model = Classifier(scoring=scoring, **STOPPING)
    model.fit(FRAME[:300], LABELS[:300], X_val=held, y_val=labels, sample_weight_val=weights)
    expected = [-log_loss(labels, own, sample_weight=weights) for own in model.staged_predict_proba(held)]
    assert_allclose(model.validation_score_[1:], expected)
    plain = variant(model, early_stopping=False, max_iter=model.n_iter_).fit(FRAME[:300], LABELS[:300])
    assert_array_equal(plain.predict_proba(held), model.predict_proba(held))


def test_a_scorer_sees_the_users_rows_and_labels_and_the_model_so_far():
    seen = []

    def scorer(model, rows, labels):
        assert_array_equal(labels, LABELS[rows.index])
        assert_allclose(model.predict_proba(rows), model.predict_proba(FRAME)[rows.index])
        seen.append((model.n_iter_, len(rows)))
        return model.n_iter_

    model = Classifier(scoring=scorer, max_iter=2, **STOPPING).fit(FRAME, LABELS)
    assert seen == [(n_rounds, n_rows) for n_rounds in range(3) for n_rows in (360, 40)]
    assert model.validation_score_.tolist() == [0, 1, 2]


def test_a_scorer_sees_a_sample_of_a_large_table_with_every_class():
    y, counts = np.repeat([0, 1, 2], [20_000, 1, 9_999]), []
    model = Classifier(max_iter=1, validation_fraction=None)
    model.set_params(scoring=lambda model, rows, labels: counts.append(np.bincount(labels)) or 0)
    model.fit(y[:, None], y)
    assert_allclose(counts[0], [6_667, 1, 3_333], atol=1)
    assert counts[0].all()


def test_a_warm_start_gives_the_model_and_the_scores_of_one_fit():
    whole = Regressor(max_features=0.5, **STOPPING).fit(X, Y)
    parts = variant(whole, warm_start=True, max_iter=whole.n_iter_ - 1).fit(X, Y)
    parts = pickle.loads(pickle.dumps(parts)).set_params(max_iter=100).fit(X, Y)
    assert_array_equal(parts.validation_score_, whole.validation_score_)
    assert_array_equal(parts.predict(X), whole.predict(X))


def test_a_warm_start_on_other_rows_is_not_stopped_by_the_earlier_scores():
    model = Regressor(warm_start=True, **STOPPING).fit(X, Y)
    first = model.n_iter_
    assert model.fit(X, Y + 5 * X[:, 1]).n_iter_ > first + 10


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"X_val": X}, "y_val was not provided"),
        ({"sample_weight_val": Y}, "X_val was not provided"),
        ({"X_val": X[:, :2], "y_val": LABELS}, "In X_val.*X has 2 features"),
        ({"X_val": X[:1], "y_val": ["odd"]}, "In X_val.*classes that y lacks: 'odd'"),
    ],
)
def test_a_bad_validation_set_is_named(given, message):
    with pytest.raises(ValueError, match=message):
        Classifier().fit(X, LABELS, **given)
