"""The fit chooses how a column's text is read, and every later cell is read in that way."""

import pickle
import zoneinfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score
from support.spellings import frame

from fastforest import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor, RandomForestRegressor
from fastforest._input.containers.objects import read_text
from fastforest._input.schema import Schema
from fastforest._input.text.numbers import number_in
from fastforest._input.text.parsing import parse
from fastforest._input.text.reading import Reading

pytestmark = pytest.mark.filterwarnings("error")
nan = np.nan


def learn(texts):
    schema, values = Schema.learn(frame(texts))
    return schema, values[:, 0]


def read(schema, texts):
    return schema.encode(frame(texts))[:, 0]


def seconds(times):
    return (pd.to_datetime(pd.Series(times), utc=True) - pd.Timestamp(0, tz="UTC")).dt.total_seconds()


def strays(count):
    return pytest.warns(UserWarning, match=f"column 'x' held .* but {count} of its")


def test_a_later_cell_does_not_change_how_its_neighbours_are_read():
    with strays(1):
        assert_array_equal(read(learn(["$1,200.50"])[0], ["$15,000", "$12,50"]), [15000, nan])
    with strays(1):
        assert_array_equal(read(learn(["1.200,50"])[0], ["15.000", "12.50"]), [15000, nan])
    schema, _ = learn(["2024-01-01 10:00+02:00"])
    found = read(schema, ["2024-01-01 10:00", "2024-01-01 10:00-08:00", "2024-01-02 10:00-08:00"])
    assert_array_equal(found, seconds(["2024-01-01 08:00", "2024-01-01 18:00", "2024-01-02 18:00"]))


def test_a_model_of_typed_numbers_reads_each_text_by_itself():
    schema, _ = learn([1.5, 2.5])
    assert_array_equal(
        read(schema, ["$15,000", "12,50", "1.234", "1.200 €", "5%"]), [15000, 12.5, 1.234, 1200, 5]
    )
    with pytest.raises(ValueError, match="column 'x' holds numbers such as '1,234'"):
        read(schema, ["1,234", "1,234.50"])


def test_one_typo_is_a_stray():
    amounts = np.arange(2000) * 100 + 10_000
    texts = [*map("${:,}".format, amounts), "$12,50"]
    assert_array_equal(learn(texts)[1], [*amounts, nan])
    with pytest.raises(ValueError, match=r"y holds text \('\$12,50', row 2000\)"):
        DecisionTreeRegressor().fit(np.arange(2001).reshape(-1, 1), texts)


def test_one_typo_does_not_settle_another_column():
    X = pd.DataFrame(
        {"count": [*map(str, range(99)), "1,5"], "rate": [f"{1 + at / 7:.3f}" for at in range(100)]}
    )
    assert Schema.learn(X)[1][:, 1].max() < 16


def test_another_unit_is_a_stray():
    schema, _ = learn(["$1,200.50", "$950"])
    with strays(3):
        found = read(schema, ["¥15000", "15000 HUF", "15%", "USD 7", "US$8", "9"])
    assert_array_equal(found, [nan, nan, nan, 7, 8, 9])


@pytest.mark.parametrize("form", ["{} EUR", "{} kr", "R$ {}", "{}"])
def test_a_point_among_whole_amounts_marks_thousands(form):
    assert learn([form.format(text) for text in ("950", "1.200")])[1].tolist() == [950, 1200]


@pytest.mark.parametrize(
    "write",
    [
        *(
            form.format
            for form in ("{:.1f} km", "{:.1f}kg", "{:.1f} years", "${:.1f}M", "{:.1f}/10", "~{:.1f}")
        ),
        lambda value: f"{10 * value:,.0f}+",
        lambda value: f"{value // 60:.0f}h {value % 60 // 1:.0f}m",
        lambda value: f"{value // 60:.0f}:{value % 60:04.1f}",
        lambda value: f"week {10 * value:.0f}",
    ],
)
def test_numbers_between_the_same_words_keep_their_order(write):
    y = np.random.default_rng(0).integers(10, 9000, 600) / 10
    X = frame(list(map(write, y)))
    assert RandomForestRegressor(10, random_state=0).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.99


def test_a_target_has_one_unit():
    model = DecisionTreeRegressor().fit([[0], [1], [2]], ["1 minute", "30 minutes", "45 minutes"])
    assert model.predict([[0], [1]]).tolist() == [1, 30]
    with pytest.raises(ValueError, match=r"y has several units \('km', 'mile'\)"):
        model.fit([[0], [1], [2], [3]], ["3 km", "4 km", "3 miles", "4 miles"])


def test_several_units_are_levels_beside_the_number():
    X = frame([f"{size} {unit}" for size in np.arange(1, 20.5, 0.5) for unit in ("MB", "GB")])
    y = X["x"].str.endswith("GB") * 100 + X["x"].str[:-3].astype(float) // 10
    model = pickle.loads(pickle.dumps(DecisionTreeRegressor().fit(X, y)))
    assert model._fitted.schema.feature_names() == ["x", "unit(x)"]
    assert model.predict(frame(["3.3MB", "12.2 GB"])).tolist() == [0, 101]


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["59:30", "1:07:18"], [3570, 4038]),
        (["15h 56m", "2h", "45 min"], [57360, 7200, 2700]),
        (["5:18.8", "5:19"], [318.8, 319]),
        (["14:30", "09:15:30"], [52200, 33330]),
        (["(2019)", "(1994)"], [2019, 1994]),
        (["(2019)", "1994"], [-2019, 1994]),
        (["12,-", "13,50", "14,\N{EN DASH}"], [12, 13.5, 14]),
        (["\N{EN DASH}5.5", "5.5"], [-5.5, 5.5]),
        (["(12.5)%", "3.5%"], [-12.5, 3.5]),
        (["(896.0M)", "3.5M", "4.5M"], [-896, 3.5, 4.5]),
        (["(5 reviews)", "(12 reviews)"], [5, 12]),
        (["($5)", "($12)"], [-5, -12]),
        (["$ 849", "$ 82.550"], [849, 82550]),
        (["Rp1.222.200", "Rp950"], [1222200, 950]),
        (["0", "1.250", "3.500"], [0, 1.25, 3.5]),
        (["14:30", "23:10", "6:15:00"], [52200, 83400, 22500]),
        (["0:45", "1:30", "2:10", "12:00", "1:02:03"], [45, 90, 130, 720, 3723]),
        (["\xa012:44", "13:00\u202f"], [45840, 46800]),
    ],
)
def test_a_column_says_what_its_cells_mean(texts, values):
    schema, found = learn(texts)
    assert found.tolist() == read(schema, texts).tolist() == values


@pytest.mark.parametrize("none", ["0", "-1", "999"])
def test_one_bare_number_in_many_rows_does_not_turn_decimals_into_thousands(none):
    texts = [none if at % 5 == 0 else f"{1 + at / 8:.3f}" for at in range(400)]
    assert learn(texts)[1].tolist() == list(map(float, texts))


def test_other_columns_overrule_a_guess_at_thousands():
    X = pd.DataFrame({"x": ["950", "1.200"], "rate": ["1.5", "2.25"]})
    with pytest.warns(UserWarning, match="read with '.' as the decimal mark"):
        assert Schema.learn(X)[1][:, 0].tolist() == [950, 1.2]


@pytest.mark.parametrize("texts", [["1m", "5m", "1h", "1d", "1M"], ["2D", "48h"], ["10", "20", "10%", "20%"]])
def test_labels_that_look_like_one_amount_are_told_apart(texts):
    X, y = frame(texts * 10), texts * 10
    assert DecisionTreeClassifier().fit(X, y).predict(X).tolist() == y


def test_many_strays_leave_a_column_of_numbers():
    values = np.random.default_rng(0).uniform(0, 9, 500).round(3)
    is_bound = np.arange(500) % 8 == 0
    texts = [f"<{value}" if bound else str(value) for value, bound in zip(values, is_bound, strict=True)]
    assert_array_equal(learn(texts)[1], np.where(is_bound, nan, values))
    years = 2015 + np.arange(2000) % 8
    assert_array_equal(learn([*map(str, years), "tbd", "old", "x"])[1], [*years, nan, nan, nan])


def test_a_textbook_tree_takes_a_few_strays_for_missing():
    X = frame([*(f"{size}.5 km" for size in range(60)), "ask"])
    assert C45Classifier().fit(X, np.arange(61) > 30).predict(frame(["7.1 km", "50 km"])).tolist() == [
        False,
        True,
    ]


def test_a_stray_in_a_test_fold_is_missing():
    prices = np.random.default_rng(0).uniform(1, 900, 200).round(2)
    X = frame(["ask", *map("${}".format, prices[1:])])
    with strays(1):
        assert cross_val_score(DecisionTreeRegressor(), X, prices, cv=4, error_score="raise").min() > 0.8


def test_a_column_of_little_but_strays_is_refused():
    schema, _ = learn(list(map(str, range(100))))
    with pytest.raises(ValueError, match=r"column 'x' held numbers in fit, but 500 of its 500 .* '12 kg'"):
        read(schema, ["12 kg"] * 500)


def test_the_words_of_training_are_never_refused_even_if_the_model_has_dropped_them():
    X = frame([*(f"{size}.5" for size in range(30)), *["not measured"] * 70]).assign(z=np.arange(100) % 2)
    model = DecisionTreeClassifier().fit(X, X["z"])
    assert_array_equal(model.predict(X), X["z"])
    with strays(70):
        assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), X["z"])


@pytest.mark.parametrize("decimal", [None, ","])
def test_one_new_id_is_read_as_it_is_among_many_but_without_the_parser_of_arrays(decimal, monkeypatch):
    reading = Reading(True, decimal, ("order",))
    whole = {"order 12": 12, "order  007": 7, "order -100": -100, "5 order": 5, "order " + "9" * 20: 1e20}
    others = {"order 1.200,5": 1200.5, "item 12": nan, "order": nan, "": nan, "order" + " " * 80 + "1": nan}
    for text, number in (whole | others).items():
        (among_many,) = parse(read_text([text]), "number", reading).series.values
        assert_array_equal([number_in(text, reading), float(among_many)], [number] * 2)
    schema, _ = learn([f"order {number}" for number in range(100)])
    monkeypatch.delattr("fastforest._input.text.numbers.parse_numbers")
    assert_array_equal(schema.encode(frame(["order 31415"])), [[nan, 31415]])


@pytest.mark.parametrize(
    "pair",
    [
        ("3.1", "3.10"),
        ("038.9", "38.9"),
        ("1E2", "10E1"),
        ("7", "007"),
        ("12345678901234567.0", "12345678901234568.0"),
    ],
)
@pytest.mark.parametrize("others", [[], [f"{at}.25" for at in range(200)]], ids=["alone", "among amounts"])
def test_texts_of_one_number_are_told_apart(pair, others):
    X, y = frame([*pair * 5, *others]), [1, 2] * 5 + [0] * len(others)
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, y)))
    assert model.predict(X).tolist() == y
    assert model.predict(frame(pair)).tolist() == [1, 2]


def test_a_typed_cell_among_text_keeps_its_value():
    schema, found = learn([1.125, "2,5", "1.000", "3,25", "ask"])
    assert_array_equal(found, [1.125, 2.5, 1000, 3.25, nan])
    assert read(schema, [1.125, "1.125"]).tolist() == [1.125, 1125]


def test_labels_that_differ_in_the_spaces_around_them_are_one_class():
    X, y = [[0], [1], [2], [3]], [" yes", "yes", "no ", "yes\t"]
    model = DecisionTreeClassifier().fit(X, y)
    assert model.classes_.tolist() == ["no ", "yes"]
    assert model.score(X, y) == model.score(X, ["yes", "yes", "no", "yes"]) == 1


@pytest.mark.parametrize("repeats", [1, 10])
def test_a_level_is_matched_in_any_case_and_spacing_if_only_one_matches(repeats):
    X = frame(["New York", "Umeå", "pa", "PA", None])
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, range(5))))
    later = frame([" new york ", "NEWYORK", "UMEÅ", "Umea\u030a", "pa", "PA", "pa", "Pa"] * repeats)
    assert model.predict(later).tolist() == [0, 0, 1, 1, 2, 3, 2, 4] * repeats


def test_booleans_match_yes_and_no():
    model = DecisionTreeClassifier().fit(frame(["Yes", "No", None]), ["y", "n", "?"])
    assert model.predict(frame([False, True, None])).tolist() == ["n", "y", "?"]


@pytest.mark.parametrize(
    ("dates", "form"),
    [
        (pd.date_range("1935-01-01", "1985-12-31", freq="47D"), "%d%b%y"),
        (pd.date_range("1921-01-01", "2006-12-31", freq="47D"), "%m/%d/%y"),
        (pd.date_range("2015-01-01", "2055-12-31", freq="47D"), "%d.%m.%y"),
        (pd.date_range("2010-01-01", "2014-12-31", freq="ME"), "%d/%m/%y"),
        (pd.date_range("2020-01-01", "2023-12-31", freq="MS"), "%y-%m-%d"),
        (pd.date_range("2022-01-01", "2024-12-31", freq="MS"), "%d/%m/%Y"),
        (pd.date_range("2022-01-01", "2024-12-31", freq="MS"), "%m/%d/%Y"),
        (pd.date_range("2023-02-01 13:21:07", periods=30, freq="17h"), "%Y-%m-%d %H.%M.%S"),
        (pd.date_range("2023-02-01 13:21", periods=30, freq="17h"), "%H:%M %d/%m/%Y"),
        (pd.date_range("2023-02-01", periods=9, freq="7h", tz="-08:00"), "%a %b %d %Y %H:%M:%S GMT%z (PST)"),
        (pd.date_range("2023-07-01 14:00", periods=9, tz="+02:00"), "%Y-%m-%d %H:%M:%S CEST%z"),
    ],
)
def test_dates_get_the_reading_that_makes_their_column_regular(dates, form):
    texts = list(dates.strftime(form).str.upper())
    schema, found = learn(texts)
    assert_array_equal(found, seconds(dates))
    schema = pickle.loads(pickle.dumps(DecisionTreeRegressor().fit(frame(texts), found)))._fitted.schema
    assert read(schema, texts[:1]) == found[0]


def test_the_months_of_one_year_read_two_ways():
    with pytest.warns(UserWarning, match="more than one way"):
        learn([f"01/{month:02}/2024" for month in range(1, 13)])


def test_paydays_are_learned():
    days = pd.Series(pd.date_range("2020-01-01", periods=1460))
    y = 5 * days.dt.day.isin([1, 15]) + np.random.default_rng(0).normal(0, 0.2, len(days))
    X = days.to_frame("day")
    assert RandomForestRegressor(10, random_state=0).fit(X[:1100], y[:1100]).score(X[1100:], y[1100:]) > 0.9


def test_zones_are_known_on_a_system_that_has_no_database_of_them():
    zoneinfo.reset_tzpath([])
    zoneinfo.ZoneInfo.clear_cache()
    try:
        midnight = pa.array([15 * 3600], pa.timestamp("s", "Asia/Tokyo"))
        schema, values = Schema.learn(pa.table({"x": midnight}))
    finally:
        zoneinfo.reset_tzpath()
    assert (schema.feature_names()[2], values[0, 2]) == ("day_of_month(x)", 2)
