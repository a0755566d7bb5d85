"""The further features that a date, or digits in text, give the trees."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import fastforest
from fastforest import (
    AdaBoostRegressor,
    BaggingRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    RandomForestRegressor,
)
from fastforest._input.schema import Schema

ENSEMBLES = [
    RandomForestRegressor(20),
    ExtraTreesRegressor(20),
    BaggingRegressor(),
    GradientBoostingRegressor(n_estimators=60),
    GradientBoostingRegressor(n_estimators=60, max_bins=255, split_gain="newton"),
]
LEARNERS = [DecisionTreeRegressor(min_samples_leaf=5), AdaBoostRegressor(n_estimators=10), *ENSEMBLES]


def held_out_score(model, X, y):
    n_train = len(y) * 3 // 4
    return (
        clone(model).set_params(random_state=0).fit(X[:n_train], y[:n_train]).score(X[n_train:], y[n_train:])
    )


def test_the_calendar_is_pandas_own():
    days = np.arange("1599-12-01", "2401-03-01", dtype="datetime64[D]")
    times = pd.Series(days + np.random.default_rng(0).integers(0, 86_400_000, len(days)).astype("m8[ms]"))
    times[3] = pd.NaT
    schema, values = Schema.learn(X := times.to_frame("t"))
    clock = (times.dt.floor("s") - times.dt.normalize()).dt.total_seconds()
    assert schema.feature_names() == [
        "t",
        "weekday(t)",
        "day_of_month(t)",
        "day_of_year(t)",
        "time_of_day(t)",
    ]
    calendar = np.c_[times.dt.day_of_week, times.dt.day, times.dt.day_of_year, clock]
    np.testing.assert_array_equal(values[:, 1:], calendar)
    np.testing.assert_array_equal(schema.encode(X[::997]), values[::997])
    for start in 0, 390, 146_490:
        np.testing.assert_array_equal(schema.encode(X[start : start + 12]), values[start : start + 12])


def test_a_zoned_column_is_read_at_its_commonest_offset():
    times = pd.Series(pd.date_range("2024-01-01", "2025-01-01", freq="7h", tz="America/New_York"))
    schema, values = Schema.learn(times.to_frame("t"))
    summer = times.dt.tz_convert("Etc/GMT+4")
    np.testing.assert_array_equal(values[:, [1, 4]], np.c_[summer.dt.day_of_week, 3600 * summer.dt.hour])
    np.testing.assert_array_equal(schema.encode(times.dt.tz_convert("Asia/Tokyo").to_frame("t")), values)


def test_a_fortnight_teaches_the_weekend_in_one_split():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=70)})
    weekend = X.day.dt.day_of_week > 4
    model = DecisionTreeClassifier().fit(X[:14], weekend[:14])
    assert (model.get_n_leaves(), model.score(X, weekend)) == (2, 1)


@pytest.mark.parametrize("model", LEARNERS, ids=repr)
def test_weeks_and_seasons_carry_into_the_next_year(model, tmp_path):
    days = pd.Series(pd.date_range("2020-01-01", periods=1460))
    random = np.random.default_rng(0)
    y = 2 * (days.dt.day_of_week > 4) + np.sin(days.dt.day_of_year / 58.1) + random.normal(0, 0.3, len(days))
    X = pd.DataFrame({"noise": random.random(len(days)), "day": days.astype(str)})
    assert held_out_score(model, X, y) > 0.8
    model = clone(model).fit(X, y)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(fastforest.load(tmp_path / "model").predict(X), model.predict(X))
    assert (model.n_features_in_, model.is_categorical_) == (2, None)
    if hasattr(model, "feature_importances_"):
        np.testing.assert_allclose(model.feature_importances_, [0, 1], atol=0.1)


@pytest.mark.parametrize("model", ENSEMBLES, ids=repr)
def test_a_date_of_pure_noise_costs_little(model):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(3000, 6)), columns=list("abcdef"))
    y = X.a * X.b + 2 * X.c + random.normal(size=len(X))
    noise = pd.Timestamp("2020") + pd.to_timedelta(random.integers(0, 10**8, len(X)), "s")
    # Any column of noise costs extra trees more than that, so theirs is a plain number.
    plain = X.assign(t=noise.astype("int64")) if isinstance(model, ExtraTreesRegressor) else X
    assert held_out_score(model, X.assign(t=noise), y) > held_out_score(model, plain, y) - 0.015


@pytest.mark.parametrize("n_codes", [12, 300])
@pytest.mark.parametrize("model", ENSEMBLES, ids=repr)
def test_postal_codes_do_as_well_as_levels(model, n_codes):
    random = np.random.default_rng(0)
    codes, places = random.choice(99_999, n_codes, replace=False), random.integers(0, n_codes, 3000)
    X = pd.DataFrame({"x": random.normal(size=3000), "code": [f"{code:05}" for code in codes[places]]})
    y = X.x + random.normal(size=n_codes)[places] + random.normal(0, 0.5, len(X))
    assert held_out_score(model, X, y) > held_out_score(model, X.astype({"code": "category"}), y) - 0.015


@pytest.mark.parametrize("model", ENSEMBLES, ids=repr)
def test_amounts_in_digits_do_as_well_as_numbers(model):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"east": random.integers(0, 500, 3000), "north": random.random(3000)})
    y = np.sin(X.east / 60) * (1 + X.north) + random.normal(0, 0.3, len(X))
    assert held_out_score(model, X.astype({"east": str}), y) > held_out_score(model, X, y) - 0.01


def test_codes_are_matched_as_text_or_as_numbers():
    X = pd.DataFrame({"code": ["01234", "20000", "30000", "40000"] * 5})
    model = DecisionTreeClassifier(max_depth=1).fit(X, [1, 0, 1, 0] * 5)
    for later in X, X.astype(int), X[:4], X[:4].astype(float):
        assert model.predict(later)[:4].tolist() == [1, 0, 1, 0]
    with pytest.warns(UserWarning, match="'K1A 0B1'"):
        assert model.predict(pd.DataFrame({"code": ["K1A 0B1"]})) == model.predict(X[:1].assign(code=None))


@pytest.mark.parametrize("learner", [DecisionTreeRegressor, RandomForestRegressor, GradientBoostingRegressor])
def test_a_constrained_column_is_monotonic_whatever_its_views_would_say(learner):
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=200), "code": np.arange(200).astype(str)})
    y = np.arange(200) / 50 + 3 * (X.day.dt.day_of_week > 4)
    steps = np.diff(learner(monotonic_cst={"day": 1, "code": 1}).fit(X, y).predict(X))
    assert steps.min() >= 0
    assert steps.sum() > 2


def test_max_features_counts_the_users_columns():
    X = pd.DataFrame({name: pd.date_range("2024-01-01", periods=9, freq="5h") for name in "abcd"})
    assert DecisionTreeClassifier(max_features="sqrt").fit(X, np.arange(9) % 2).max_features_ == 2
