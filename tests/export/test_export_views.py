"""The exports name and compute a column's views, and SQL reads a column that came as text."""

import sqlite3

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.runtimes import OnnxRuntime, assert_same

import fastforest as ff
from fastforest.export import explain_split, export_graphviz, export_rules, export_text, to_sklearn

ERRORS = (sqlite3.Error, duckdb.Error, psycopg.Error)


def instants(seed, n_rows=150, years=(1890, 2110)):
    """Random instants, and those on either side of midnight at the ends of February and of the year."""
    rng = np.random.default_rng(seed)
    low, high = (pd.Timestamp(year, 1, 1).value // 1000 for year in years)
    edges = [f"{year}-{day}" for year in (1900, 1968, 1970, 2000, 2001, 2100) for day in ("01-01", "03-01")]
    edges = np.array(edges, "M8[us]")
    return pd.Series(
        np.r_[rng.integers(low, high, n_rows).astype("M8[us]"), edges, edges - np.timedelta64(1, "us")]
    )


def by_calendar(times):
    return 400.0 * (times.dt.day_of_week > 4) + times.dt.day_of_year + 12 * times.dt.hour


def used(model):
    return {part.view for rule in export_rules(model) for part in rule.conditions}


def weekends():
    X = pd.DataFrame({"size": np.arange(70) % 3, "placed": pd.date_range("2024-01-01", periods=70)})
    return X, np.where(X["placed"].dt.day_of_week > 4, "rest", "work")


def codes():
    """Postal codes, whose order says nothing, with a word among them."""
    levels = ["none given", "12A", *(f"{code:05}" for code in range(990, 1014))]
    return pd.DataFrame({"zip": levels * 6}), np.tile(np.r_[9.0, 5, np.arange(24) % 2], 6)


def test_printed_tests_name_the_view():
    X, y = weekends()
    tree = ff.DecisionTreeClassifier().fit(X, y)
    assert "weekday(placed) in {Sat, Sun}" in export_text(tree)
    assert "weekday(day)" in export_graphviz(tree, feature_names=["n", "day"])
    (rule,) = (rule for rule in export_rules(tree) if rule.prediction == "rest")
    (part,) = rule.conditions
    assert (part.column, part.position, part.view) == ("weekday(placed)", 1, "weekday")
    assert part.levels == ("Sat", "Sun")
    assert_array_equal(rule.matches(X), y == "rest")


def test_the_best_test_of_explain_split_is_the_trees():
    X = pd.DataFrame({"at": instants(0, 60), "noise": np.random.default_rng(0).random(84)})
    y = by_calendar(X["at"])
    tree = ff.DecisionTreeRegressor().fit(X, y)
    tables = [explain_split(tree, X, y, node) for node in np.flatnonzero(tree.tree_.children_left > 0)]
    assert all(table.best is table.chosen for table in tables)
    assert tables[0].chosen.feature == "weekday(at)"
    y = np.random.default_rng(1).random(len(X))
    tree.fit(X, y)
    tables = [explain_split(tree, X, y, node) for node in np.flatnonzero(tree.tree_.children_left > 0)]
    assert all(table.best is table.chosen for table in tables)
    assert any(
        found.gain > table.best.gain and "F test" in found.remark for table in tables for found in table
    )


def test_explain_split_gives_a_bagged_tree_its_own_views():
    X, y = weekends()
    X["born"] = X["placed"].sample(frac=1, random_state=0).to_numpy()
    model = ff.BaggingClassifier(n_estimators=6, max_features=2, random_state=0).fit(X, y)
    for index, drawn in enumerate(model.estimators_features_):
        if 1 in drawn:
            best = explain_split(model, X, y, tree=index).best
            assert (best.chosen, best.feature, best.impurity) == (True, "weekday(placed)", 0)


@pytest.mark.parametrize("zone", [None, "America/St_Johns", "Pacific/Auckland"])
def test_the_calendar_is_computed(runtime, zone):
    times, later = instants(0), instants(1).shift(1)
    if zone:
        # SQLite takes no offset that has seconds, as old ones do.
        times = times.dt.tz_localize("UTC").dt.tz_convert(zone)
        later = later.dt.tz_localize("UTC")
    tree = ff.DecisionTreeRegressor().fit(times.to_frame("at"), by_calendar(times))
    assert used(tree) >= {"weekday", "day_of_year", "time_of_day"}
    assert_same(runtime, tree, later.to_frame("at"))


def test_every_day_of_the_year_in_leap_years_and_others(runtime):
    days = pd.Series(pd.date_range("1967-01-01", "1972-12-31"))
    tree = ff.DecisionTreeRegressor().fit(days.dt.date.to_frame("day"), days.dt.day_of_year)
    later = pd.Series([day for year in (1900, 2000) for day in pd.date_range(f"{year}", f"{year + 1}-01-02")])
    found = runtime.run(tree, later.dt.date.to_frame("day"))["prediction"]
    assert_array_equal(found, tree.predict(later.dt.date.to_frame("day")))
    assert np.abs(found - later.dt.day_of_year).mean() < 1


def test_views_count_from_the_columns_origin(runtime):
    close = pd.Timestamp("2024-03-02 23:59:59.999999") + pd.to_timedelta(np.arange(4), unit="ns")
    times = pd.Series([*close, *pd.date_range("2024-02-20", periods=90, freq="7h")])
    tree = ff.DecisionTreeRegressor().fit(times.to_frame("at"), by_calendar(times))
    assert tree._fitted.schema.column(0).origin
    assert used(tree) >= {"weekday", "time_of_day"}
    assert_same(runtime, tree, times[4:].to_frame("at"))


def test_a_forest_on_many_postal_codes(runtime):
    rng = np.random.default_rng(0)
    zips, effects = rng.integers(100, size=1500), rng.normal(size=100)
    X = pd.DataFrame({"zip": [f"{code:05}" for code in zips], "size": rng.random(1500)})
    forest = ff.RandomForestRegressor(2, max_depth=5, random_state=0).fit(X, effects[zips])
    assert "level" in used(forest[0])
    assert_same(runtime, forest, X[:200])


def test_sql_refuses_durations_as_text(database):
    X = pd.DataFrame({"took": ["1 days 02:00:00", "3 days 00:00:01", None]})
    tree = ff.DecisionTreeRegressor().fit(X, [1, 2, 3])
    assert_same(database, tree, X.apply(pd.to_timedelta))
    with pytest.raises(ERRORS):
        database.run(tree, X)


def test_every_learner_computes_its_views(runtime, learner):
    X, y = codes()
    X["at"] = instants(0, len(X) - 24)
    assert_same(runtime, learner.fit(X, (y > 0) + (X["at"].dt.day_of_week > 4) * 1), X)


def test_digits_are_read_as_text_with_their_levels_and_words(runtime):
    X, y = codes()
    tree = ff.DecisionTreeRegressor().fit(X, y)
    assert used(tree) >= {"level", "word"}
    later = ["991", " 00992 ", "993.0", "5", "-7", "", "?", None, "new", "13B", "4G", "65+", "10-20"]
    with pytest.warns(UserWarning, match="5 of its"):
        assert_same(runtime, tree, pd.DataFrame({"zip": [*X["zip"][:26], *later]}))
    for amount in "$1,001", "1001 USD", "R$ 5", "kr. 5", "1.001,5":
        with pytest.raises(Exception, match="cannot read"):
            runtime.run(tree, pd.DataFrame({"zip": [amount]}))


AMOUNTS = np.r_[np.random.default_rng(0).normal(0, 10.0 ** (np.arange(40) % 8)).round(2), 0.5]


@pytest.mark.parametrize(
    "write",
    [
        "{:.2f}".format,
        "{:e}".format,
        "${:,.2f}".format,
        " {:.2f} % ".format,
        lambda amount: f"($ {-amount:,.2f})" if amount < 0 else f"${amount:,.2f}",
        lambda amount: f"{amount:,.2f} €".translate(str.maketrans(",.", ".,")),
        lambda amount: f"CHF {amount:,.2f}".replace(",", "'"),
    ],
)
def test_sql_takes_amounts_as_text_or_typed(database, write):
    X = pd.DataFrame({"it's": [*map(write, AMOUNTS), "?", "N/A", "", None]})
    y = np.r_[AMOUNTS, [7.0] * 4]
    tree = ff.DecisionTreeRegressor().fit(X, y)
    assert_allclose(database.run(tree, X)["prediction"], y)
    assert_same(database, tree, pd.DataFrame({"it's": [*AMOUNTS, None]}))
    assert database.run(tree, pd.DataFrame({"it's": ["1,2,3", "twelve"]}))["prediction"] == [7, 7]


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%d.%m.%Y",
        "%m/%d/%y %I:%M %p",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M:%S -03:30",
        "%H:%M:%S.%f",
    ],
)
def test_sql_takes_times_as_text_or_typed(database, form):
    texts, later = (instants(seed, 60).dt.strftime(form) for seed in (0, 1))
    if "%p" in form:
        texts, later = (own.str.replace(r"\b0(\d[/:])", r"\1", regex=True) for own in (texts, later))
    tree = ff.DecisionTreeRegressor().fit(texts.to_frame("at"), by_calendar(instants(0, 60)))
    assert_same(database, tree, pd.DataFrame({"at": [*texts, *later, "NA", "", None]}))
    typed = pd.to_datetime(later, format=form.replace("-03:30", "%z").replace("Z", "%z"))
    assert_same(database, tree, (typed.dt.time if form[1] == "H" else typed).to_frame("at"))
    for cell in "11 Aug 2024", "2023-02-29":
        with pytest.raises(ERRORS, match=f"cannot read {cell}"):
            database.run(tree, pd.DataFrame({"at": [cell]}))


def test_words_among_amounts_and_dates(runtime):
    days = pd.Series(pd.date_range("2024-01-01", periods=30))
    X = pd.DataFrame(
        {
            "price": [f"${at}.50" for at in range(30)] + ["free", "ask"] * 10 + ["$1.50"] * 20,
            "due": [*days.dt.strftime("%Y-%m-%d"), *["2024-01-01"] * 20, *["soon", "never"] * 10],
        }
    )
    y = np.r_[days.dt.day_of_week, [50, 90] * 10, [-50, -90] * 10]
    tree = ff.DecisionTreeRegressor().fit(X, y)
    if runtime.dialect == "onnx":
        X = X.add_prefix("word(").add_suffix(")")
        X["price"] = pd.to_numeric(X["word(price)"].str[1:], errors="coerce")
        X["due"] = pd.to_datetime(X["word(due)"], errors="coerce")
    assert_array_equal(runtime.run(tree, X)["prediction"], y)


def test_onnx_refuses_text_for_a_typed_input():
    X = pd.DataFrame({"day": ["2024-01-01", "2024-01-02"]})
    session = OnnxRuntime.session(ff.DecisionTreeRegressor().fit(X, [0, 1]))
    with pytest.raises(Exception, match="Unexpected input data type"):
        session.run(None, {"day": X["day"].to_numpy(object)})


def test_to_sklearn_converts_only_a_model_that_tests_no_view():
    X, y = codes()
    with pytest.raises(ValueError, match=r"column 'zip' came as text.*level\(zip\)"):
        to_sklearn(ff.DecisionTreeRegressor().fit(X, y))
    X = pd.DataFrame({"n": list(map(str, range(20)))})
    forest = ff.RandomForestClassifier(2, bootstrap=False).fit(X, np.arange(20) > 9)
    assert_array_equal(to_sklearn(forest).predict(X.astype(float)), np.arange(20) > 9)


def test_a_poisson_score_is_capped_as_in_predict(runtime):
    X = pd.DataFrame({"it": [0.0, 1.0]})
    model = ff.GradientBoostingRegressor(loss="poisson", n_estimators=1).fit(X, [1, 9])
    model._fitted.aggregation.baseline[:] = 300
    assert model.predict(X)[1] == np.exp(230)
    assert_allclose(runtime.run(model, X)["prediction"][1], np.exp(230))
