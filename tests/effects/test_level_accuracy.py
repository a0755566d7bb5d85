"""A category of many levels harms no CART learner, for known levels or new ones, and helps where it can."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.preprocessing import TargetEncoder
from support import level_tables as cases
from support.learners import outputs
from support.tables import public_table

import fastforest
from fastforest.inspection import shap_values

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")

FAMILIES = {
    "DecisionTree": {},
    "RandomForest": {"n_estimators": 50},
    "ExtraTrees": {"n_estimators": 25},
    "Bagging": {},
    "AdaBoost": {"n_estimators": 25},
    "GradientBoosting": {"n_estimators": 60},
    "HistGradientBoosting": {"max_iter": 50},
}


def unfitted(family, y, **params):
    learner = getattr(fastforest, family + ("Regressor" if y.dtype == float else "Classifier"))
    return learner(**FAMILIES[family] | {"n_jobs": 1, "random_state": 0} | params)


def fitted(family, X, y, **params):
    return unfitted(family, y, **params).fit(X, y)


def as_it_is(many, X, X_test, y):
    return X, X_test


def dropped(many, X, X_test, y):
    return X.drop(columns=many), X_test.drop(columns=many)


def target_encoded(many, X, X_test, y):
    encoder = TargetEncoder(target_type="continuous" if y.dtype == float else "auto")
    np.random.seed(0)  # noqa: NPY002  Its folds are shuffled by NumPy's global state, in every release.
    encoded = encoder.fit_transform(X[many], y), encoder.transform(X_test[many])
    return [np.c_[part.drop(columns=many), own] for part, own in zip((X, X_test), encoded, strict=True)]


def score(family, treat, generate, n_tables=2):
    """The mean R², accuracy or, for a rare class, average precision."""
    scores = []
    for seed in range(n_tables):
        case = generate(np.random.default_rng(seed))
        X, X_test, y, y_test = case.split()
        X, X_test = treat(case.many, X, X_test, y)
        model = fitted(family, X, y)
        if y.dtype == bool:
            scores.append(average_precision_score(y_test, model.predict_proba(X_test)[:, 1]))
        else:
            scores.append(model.score(X_test, y_test))
    return np.mean(scores)


def error(model, X, y):
    """The root mean squared error of predictions or probabilities; one less a concordance or an accuracy."""
    if isinstance(model, fastforest.RandomSurvivalForest | fastforest.AdaBoostClassifier):
        return 1 - model.score(X, y)
    truth = y if y.dtype == float else y[:, np.newaxis] == model.classes_
    return np.sqrt(np.mean((outputs(model, X) - truth) ** 2))


TARGETS = {
    "number": lambda signal, rng: signal,
    "skewed": lambda signal, rng: np.exp(signal / 3),
    "count": lambda signal, rng: rng.poisson(np.exp(signal / 3)).astype(float),
    "two classes": lambda signal, rng: (signal > 1).astype(int),
    "four classes": lambda signal, rng: np.digitize(signal, [-1, 0, 1]),
    "twelve classes": lambda signal, rng: np.digitize(signal, np.linspace(-2.5, 2.5, 11)),
    "two outputs": lambda signal, rng: np.c_[signal, np.abs(signal)],
    "survival": lambda signal, rng: np.rec.fromarrays(
        [rng.random(len(signal)) < 0.7, rng.exponential(np.exp(-signal))]
    ),
}


def later_rows(rng, rows_per_level, effect, confounding, gaps):
    """A table and its signal: 1,500 rows to train on, 1,500 of the same levels, and 1,500 of new ones."""
    n_levels = 1500 // rows_per_level
    codes = np.r_[rng.integers(n_levels, size=3000), n_levels + np.arange(1500)]
    shared, own = rng.normal(size=(2, n_levels + 1500))[:, codes]
    x = confounding * shared + np.sqrt(1 - confounding**2) * rng.normal(size=4500)
    X = pd.DataFrame({"x": x, "z": rng.normal(size=4500), "level": np.char.add("L", codes.astype(str))})
    is_missing = rng.random(4500) < gaps
    X["level"] = X["level"].mask(is_missing)
    return X, rng.normal(X["x"] + X["z"] + effect * own + 2 * is_missing, 0.5)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("kind", TARGETS)
@settings(max_examples=2)
@given(
    seed=st.integers(0, 2**16),
    rows_per_level=st.sampled_from([3, 1, 10, 40]),
    effect=st.sampled_from([1, 0, 0.3]),
    confounding=st.sampled_from([0.95, 0]),
    gaps=st.sampled_from([0, 0.2]),
)
def test_many_levels_never_make_a_model_much_worse(family, kind, seed, **shape):
    if kind == "survival" or (kind == "two outputs" and "Boost" in family):
        family = "RandomForest"
    assert_not_much_worse(family, kind, seed, **shape)


@cache  # Every test starts from the same simplest example, so several of the forest's coincide.
def assert_not_much_worse(family, kind, seed, **shape):
    rng = np.random.default_rng(seed)
    X, signal = later_rows(rng, **shape)
    y = TARGETS[kind](signal, rng)
    if kind == "survival":
        model = fastforest.RandomSurvivalForest(20, random_state=seed)
    else:
        rounds = {"n_estimators" if "Hist" not in family else "max_iter": 15} if "Gradient" in family else {}
        model = unfitted(family, y, **rounds)
    tables = X, X.drop(columns="level")
    models = [clone(model).fit(table[:1500], y[:1500]) for table in tables]
    for rows in slice(1500, 3000), slice(3000, None):
        found, without = (
            error(model, table[rows], y[rows]) for model, table in zip(models, tables, strict=True)
        )
        assert found < 1.15 * without


@pytest.mark.parametrize("form", ["text", "digits", "twice", "ten visits"])
@pytest.mark.parametrize("family", FAMILIES)
def test_new_patients_are_predicted_as_well_as_without_their_id(family, form):
    def generate(rng):
        X, y, n_training = cases.patients(rng, visits=10 if form == "ten visits" else 3)
        if form == "digits":
            X = X.assign(level=rng.permutation(2000)[X["level"].cat.codes].astype(str))
        rows = np.arange(len(y)).repeat(1 + (form == "twice"))
        return cases.Case(X.iloc[rows], y[rows], n_training * len(rows) // len(y))

    assert score(family, as_it_is, generate, 1) > score(family, dropped, generate, 1) - 0.04


@pytest.mark.parametrize("family", ["RandomForest", "GradientBoosting", "HistGradientBoosting"])
@pytest.mark.parametrize(("n_shops", "rates"), [(4000, [0.67, 0.25, 0.08]), (100, [0.67, 0.33])])
def test_a_new_shop_gets_the_base_rates(family, n_shops, rates):
    rng = np.random.default_rng(0)
    codes, labels = (
        rng.integers(n_shops, size=3000),
        np.repeat(range(len(rates)), np.multiply(rates, 100).round().astype(int)),
    )
    X, y = pd.DataFrame({"x": rng.normal(size=3000), "shop": cases.names(codes)}), labels[codes % 100]
    assert_allclose(fitted(family, X, y).predict_proba(X.assign(shop="new")).mean(axis=0), rates, atol=0.06)


def team(rng):
    """Four columns of names from one team of 300, whose members have a small effect in any role."""
    codes, x = rng.integers(300, size=(4, 4500)), rng.normal(size=4500)
    y = rng.normal(0.65 * x + rng.normal(0, 0.1, 300)[codes].sum(axis=0))
    return cases.Case(
        pd.DataFrame({"x": x} | {f"level {at}": cases.names(own) for at, own in enumerate(codes)}), y, 3000
    )


@pytest.mark.parametrize("generate", [cases.echo, cases.no_effect, cases.faint_effect, team])
@pytest.mark.parametrize("family", FAMILIES)
def test_levels_that_add_little_or_nothing_do_no_harm(family, generate):
    assert score(family, as_it_is, generate) > score(family, dropped, generate) - 0.015


@pytest.mark.parametrize("family", FAMILIES)
def test_small_levels_are_learned_as_well_as_by_target_encoding(family):
    assert score(family, as_it_is, cases.effect) > score(family, target_encoded, cases.effect) - 0.01


@pytest.mark.parametrize("generate", [cases.six_classes, cases.merchants])
def test_a_forest_learns_many_classes_and_rare_ones_as_well_as_by_target_encoding(generate):
    found, encoded = (score("RandomForest", treat, generate) for treat in (as_it_is, target_encoded))
    assert found > encoded - 0.015


@pytest.mark.parametrize("family", ["RandomForest", "HistGradientBoosting"])
def test_more_classes_than_a_tree_has_effects_for_are_told_apart(family):
    codes = np.random.default_rng(0).integers(300, size=4000)
    X = pd.DataFrame({"level": cases.names(codes)})
    assert fitted(family, X[:3000], codes[:3000] % 30).score(X[3000:], codes[3000:] % 30) > 0.98


@pytest.mark.parametrize("family", ["RandomForest", "ExtraTrees", "HistGradientBoosting"])
def test_a_slope_that_differs_by_level_is_learned(family):
    assert score(family, as_it_is, cases.shops, 1) > 0.93


def test_one_wild_target_hides_no_effect():
    X, X_test, y, y_test = cases.effect(np.random.default_rng(0)).split()
    y[0] = 1e9
    assert fitted("HistGradientBoosting", X, y, loss="absolute_error").score(X_test, y_test) > 0.7


@pytest.mark.parametrize("generate", [cases.echo, cases.effect, cases.six_classes, cases.shops])
def test_the_out_of_bag_score_is_that_of_new_rows(generate):
    gaps = []
    for seed in range(4):
        X, X_test, y, y_test = generate(np.random.default_rng(seed)).split()
        forest = fitted("RandomForest", X, y, oob_score=True)
        gaps.append(forest.oob_score_ - forest.score(X_test, y_test))
    assert -0.03 < np.mean(gaps) < 0.01


@pytest.mark.parametrize("family", ["RandomForest", "HistGradientBoosting"])
@pytest.mark.parametrize("n_classes", [2, 20])
def test_a_random_postal_code_is_not_used(family, n_classes):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"tenure": rng.random(2000), "code": cases.names(rng.integers(300, size=2000))})
        y = np.clip(rng.normal(X["tenure"], 0.3) * n_classes, 0, n_classes - 1).astype(int)
        model = fitted(family, X, y, **dict.fromkeys(FAMILIES[family], 3))
        assert not shap_values(model, X[:5]).values[:, 1].any()


@pytest.mark.parametrize("in_date_order", [True, False])
def test_tail_numbers_do_not_harm_a_model_of_flights(in_date_order):
    X, y = public_table("flights")
    rows = np.arange(125_000) if in_date_order else np.random.default_rng(0).permutation(125_000)
    training, held = rows[rows % 5 > 0], rows[rows % 5 == 0]
    found, without = (
        roc_auc_score(
            y[held],
            fitted("HistGradientBoosting", table.iloc[training], y[training]).predict_proba(table.iloc[held])[
                :, 1
            ],
        )
        for table in (X, X.drop(columns="tailnum"))
    )
    assert found > without - 0.004


@pytest.mark.parametrize("family", ["RandomForest", "HistGradientBoosting"])
def test_new_postal_codes_cost_little_in_king_county(family):
    X, y = public_table("suite/king_county")
    X, y = X[:9000], y[:9000]
    held = pd.factorize(X["zipcode"])[0] % 3 == 0
    found, without = (
        error(fitted(family, table[~held], y[~held]), table[held], y[held])
        for table in (X, X.drop(columns="zipcode"))
    )
    assert found < 1.15 * without
