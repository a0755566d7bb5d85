"""What users of LightGBM and XGBoost expect: offsets, their own losses, quantiles, outputs and monitors."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.metrics import mean_poisson_deviance, mean_squared_error
from support.learners import outputs, variant
from support.runtimes import assert_same, started

import fastforest as ff
from fastforest import GradientBoostingClassifier, GradientBoostingRegressor
from fastforest import HistGradientBoostingClassifier as Classifier
from fastforest import HistGradientBoostingRegressor as Regressor
from fastforest.inspection import shap_values

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(100, size=(800, 3)) / 100
Y = 3 * X[:, 0] + RANDOM.normal(0, 0.2 + X[:, 1])
EXPOSURE = RANDOM.uniform(0.1, 3, len(X))
COUNTS = RANDOM.poisson(EXPOSURE * np.exp(X[:, 0]))
CLASSES = np.digitize(Y, [1, 2])
FEW = {"n_estimators": 6, "max_leaf_nodes": 5, "random_state": 0}


def squared(y, score):
    return score - y, np.ones_like(score)


def logistic(y, score):
    return expit(score) - y, expit(score) * expit(-score)


def multinomial(y, score):
    shares = softmax(score, axis=1)
    return shares - np.eye(3)[y.astype(int)], shares * (1 - shares)


@pytest.mark.parametrize("model", [Regressor(), Regressor("absolute_error"), GradientBoostingRegressor()])
def test_an_offset_is_taken_from_the_target(model):
    model = variant(model, **FEW)
    plain, moved = variant(model).fit(X, Y - EXPOSURE), model.fit(X, Y, offset=EXPOSURE)
    assert_allclose(moved.predict(X), plain.predict(X), atol=1e-12)
    assert_allclose(moved.predict(X, offset=EXPOSURE), plain.predict(X) + EXPOSURE, atol=1e-12)
    assert_array_equal(list(moved.staged_predict(X, offset=EXPOSURE))[-1], moved.predict(X, offset=EXPOSURE))
    assert moved.score(X, Y, offset=EXPOSURE) == pytest.approx(
        1 - np.mean((plain.predict(X) + EXPOSURE - Y) ** 2) / Y.var()
    )


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile"])
def test_ties_are_found_in_what_the_offset_leaves(loss):
    y, price = 10.0 * (X[:, 0] > 0.93), 100 * EXPOSURE
    model = Regressor(loss, quantile=0.7).fit(X, y + price, offset=price)
    assert np.abs(model.predict(X) - y).mean() < 0.05


def test_an_offset_of_zeros_changes_no_levels_effect():
    shop = np.arange(len(X)) % 50
    frame, y = pd.DataFrame({"x": X[:, 0], "shop": [f"shop {at}" for at in shop]}), Y + np.sin(shop)
    model = variant(Regressor("absolute_error"), **FEW)
    assert_array_equal(
        variant(model).fit(frame, y, offset=0 * y).predict(frame), model.fit(frame, y).predict(frame)
    )


def test_an_offset_and_an_initial_estimator_are_refused_together():
    with pytest.raises(ValueError, match="what the offset holds"):
        GradientBoostingRegressor(init=Regressor()).fit(X, Y, offset=Y)


def test_a_validation_set_may_have_no_claim():
    model = Regressor("poisson", max_iter=1).fit(X, COUNTS, X_val=X[:3], y_val=[0, 0, 0])
    assert model.validation_score_[1] == pytest.approx(-model.predict(X[:3]).mean())


def test_an_exposure_gives_the_model_of_rates_weighted_by_it():
    model = variant(Regressor("poisson"), **FEW)
    rates, counts = (
        variant(model).fit(X, COUNTS / EXPOSURE, EXPOSURE),
        model.fit(X, COUNTS, offset=np.log(EXPOSURE)),
    )
    assert_allclose(counts.predict(X, offset=np.log(EXPOSURE)), EXPOSURE * rates.predict(X))


@pytest.mark.parametrize("y", [Y > 1.5, CLASSES])
def test_a_classifier_goes_on_from_the_scores_of_another(y):
    first = variant(Classifier(), **FEW).fit(X, y).decision_function(X)
    model = Classifier(max_iter=1, learning_rate=1e-9).fit(X, y, offset=first)
    assert_allclose(model.predict_proba(X, offset=first).mean(axis=0), np.bincount(y) / len(y), atol=1e-4)
    assert_allclose(model.decision_function(X, offset=first), model.decision_function(X) + first)


def test_a_levels_effect_is_on_what_the_offset_leaves():
    rng = np.random.default_rng(0)
    shop = rng.integers(300, size=6000)
    frame, effect = pd.DataFrame({"shop": [f"shop {at}" for at in shop]}), rng.normal(size=300)[shop]
    model = Regressor(random_state=0).fit(frame, shop + effect + rng.normal(size=6000), offset=shop)
    assert model.score(frame, effect) > 0.85


@pytest.mark.parametrize("scoring", ["loss", "neg_mean_poisson_deviance"])
def test_a_validation_set_is_scored_with_its_offsets_and_stops_nothing_unless_asked(scoring):
    offset = np.log(EXPOSURE)
    model = Regressor("poisson", max_iter=40, early_stopping=False, scoring=scoring, subsample=0.8)
    model.fit(
        X[:400], COUNTS[:400], offset=offset[:400], X_val=X[400:], y_val=COUNTS[400:], offset_val=offset[400:]
    )
    staged = [
        mean_poisson_deviance(COUNTS[400:], own) for own in model.staged_predict(X[400:], offset=offset[400:])
    ]
    assert (model.n_iter_, model.do_early_stopping_) == (40, False)
    assert_allclose(np.diff(model.validation_score_[1:]) * (2 if scoring == "loss" else 1), -np.diff(staged))


@pytest.mark.parametrize(
    ("y", "given", "message"),
    [
        (Y > 1, {"offset": Y[:5]}, r"offset has shape \(5,\), but must have \(800,\)"),
        (CLASSES, {"offset": Y}, r"must have \(800, 3\)"),
        (Y > 1, {"offset": np.where(np.arange(800) == 7, -np.inf, 0)}, r"holds -inf \(row 7\)"),
        (Y > 1, {"offset": Y, "X_val": X, "y_val": Y > 1}, "offset_val was not provided"),
    ],
)
def test_a_bad_offset_is_named(y, given, message):
    with pytest.raises(ValueError, match=message):
        Classifier().fit(X, y, **given)


@pytest.mark.parametrize(
    ("kind", "function", "y"),
    [
        (Regressor, squared, 1e6 + 1e3 * Y),
        (Regressor, squared, np.column_stack([Y, COUNTS])),
        (Classifier, logistic, Y > 2),
        (Classifier, multinomial, CLASSES),
    ],
)
def test_a_loss_of_ones_own_gives_the_model_of_the_same_named_loss(kind, function, y, tmp_path):
    named = kind(early_stopping=True, max_leaf_nodes=4, learning_rate=0.3, random_state=0).fit(X, y, EXPOSURE)
    own = variant(named, loss=function).fit(X, y, EXPOSURE)
    assert 1 < own.n_iter_ == named.n_iter_ < 100
    own.save(tmp_path / "model")
    for model in own, ff.load(tmp_path / "model"), pickle.loads(pickle.dumps(own)):
        assert_allclose(outputs(model, X), outputs(named, X), rtol=1e-7)
    with pytest.raises(ValueError, match="holds no function"):
        ff.load(tmp_path / "model").fit(X, y)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda y, score: score - y, "two arrays"),
        (lambda y, score: (y[:5], y[:5]), r"gradients of shape \(5,\)"),
        (lambda y, score: (score - y, np.nan * y), "Hessians that hold nan"),
        (lambda y, score: (np.sign(score - y), 0 * y), "no positive Hessian"),
    ],
)
def test_a_bad_loss_is_named(function, message):
    with pytest.raises(ValueError, match=message):
        Regressor(function).fit(X, Y)


def test_quantiles_never_cross_and_each_covers_its_share():
    levels = [0.1, 0.45, 0.5, 0.55, 0.9]
    model = Regressor("quantile", quantile=levels, max_leaf_nodes=4).fit(X, Y)
    predicted, singles = (
        model.predict(X),
        np.array([variant(model, quantile=q).fit(X, Y).predict(X) for q in levels]).T,
    )
    is_ordered = (np.diff(singles) >= 0).all(axis=1)
    assert 0 < is_ordered.mean() < 1
    assert_array_equal(predicted[is_ordered], singles[is_ordered])
    assert np.diff(predicted).min() >= 0
    assert_allclose((Y[:, np.newaxis] <= predicted).mean(axis=0), levels, atol=0.03)
    assert model.score(X, Y) == pytest.approx(1 - mean_squared_error(Y, singles[:, 2]) / Y.var())
    with pytest.raises(ValueError, match="ascending order"):
        variant(model, quantile=[0.9, 0.1]).fit(X, Y)
    with pytest.raises(ValueError, match="needs loss='quantile'"):
        variant(model, loss="squared_error").fit(X, Y)
    resumed = pickle.loads(pickle.dumps(model)).set_params(warm_start=True, max_iter=101)
    assert resumed.fit(X, Y).n_iter_ == 101
    with pytest.raises(ValueError, match="earlier rounds had quantile"):
        resumed.set_params(quantile=[0.2, *levels[1:]]).fit(X, Y)


@pytest.mark.parametrize("loss", ["squared_error", "huber", "tweedie"])
def test_several_outputs_are_each_learned_as_alone(loss):
    y = np.column_stack([COUNTS, 1000 * np.exp(Y)])
    model = variant(Regressor(loss), **FEW).fit(X, y)
    assert_array_equal(model.predict(X).T, [variant(model).fit(X, own).predict(X) for own in y.T])
    assert (model.n_outputs_, model.apply(X).shape) == (2, (800, 6, 2))
    assert_array_equal(model.apply(X)[:, 4, 1], model.estimators_[4, 1].apply(X))


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (Regressor(squared), Y),
        (Regressor("quantile", quantile=[0.49, 0.5, 0.51, 0.52]), Y),
        (Regressor(), np.column_stack([Y, COUNTS])),
    ],
)
def test_these_models_are_saved_explained_and_exported(model, y, tmp_path):
    frame = pd.DataFrame(X, columns=list("abc"))
    variant(model, **FEW).fit(frame, y).save(tmp_path / "model")
    model = ff.load(tmp_path / "model")
    for name in "sqlite", "onnx":
        with started(name) as runtime:
            assert_same(runtime, model, frame[:100])
    explained = shap_values(model, frame)
    totals = (explained.values.sum(axis=1) + explained.base_values).reshape(len(X), -1)
    at = (totals.shape[1] - 1) // 2
    assert_allclose(totals[:, at], model.predict(frame).reshape(len(X), -1)[:, at], atol=1e-9)


def test_a_monitor_sees_the_validation_scores_and_can_stop_the_fit(capsys):
    seen = []

    def monitor(index, model, variables):
        seen.append((model.n_iter_, len(model.validation_score_), len(variables["y_val"])))
        return index == 2

    model = Regressor(early_stopping=False, verbose=1).fit(X, Y, X_val=X[:9], y_val=Y[:9], monitor=monitor)
    assert seen == [(1, 2, 9), (2, 3, 9), (3, 4, 9)]
    losses = [mean_squared_error(Y[rows], model.predict(X[rows])) for rows in (slice(None), slice(9))]
    assert "loss={:.5g}, validation loss={:.5g}".format(*losses) in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "hint"),
    [
        (
            lambda: Regressor(n_estimators=5, num_leaves=3),
            "max_iter; for num_leaves, use the parameter max_leaf_nodes",
        ),
        (lambda: Classifier().set_params(reg_alpha=1), "l1_regularization"),
        (lambda: GradientBoostingClassifier(num_boost_round=5), "n_estimators"),
        (lambda: Regressor().fit(X, Y, eval_set=[(X, Y)]), r"fit\(..., X_val=\)"),
        (lambda: Regressor().fit(X, Y, early_stopping_rounds=5), "the parameter n_iter_no_change"),
    ],
)
def test_a_peers_name_gets_ours(call, hint):
    with pytest.raises((TypeError, ValueError), match=hint):
        call()
