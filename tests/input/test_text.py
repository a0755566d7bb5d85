"""Numbers, dates and times that come as text."""

import datetime as dt
import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastforest import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestRegressor,
)
from fastforest._input.schema import Schema

# On Python 3.15, Hypothesis warns about its own generator when it first runs.
pytestmark = pytest.mark.filterwarnings("error", "ignore:It looks like `register_random`")
nan = np.nan


def learn(texts, **options):
    """Return the description of a column of these cells, and its values."""
    schema, values = Schema.learn(pd.DataFrame({"x": np.array(texts, object)}), **options)
    return schema.column(0), values[:, 0]


def seconds(*times):
    return [pd.Timestamp(time).timestamp() for time in times]


@pytest.mark.parametrize(
    ("texts", "numbers"),
    [
        (
            ["8.3252", " 7 ", "-.5", "+2.", "1e-3", "2.5E+03", "-inf"],
            [8.3252, 7, -0.5, 2, 1e-3, 2500, -np.inf],
        ),
        (["$83,252", "$950", "-$1,000", "$-7"], [83252, 950, -1000, -7]),
        (["$1,234.50", "($12.00)", "$(3)", "$ 4"], [1234.5, -12, -3, 4]),
        (["8.691,76", "499,55", "\N{MINUS SIGN}3"], [8691.76, 499.55, -3]),
        (["1\xa0234,5 €", "12 €"], [1234.5, 12]),
        (["R$ 1.234,50", "R$ 3,00"], [1234.5, 3]),
        (["CHF 1'234.50", "CHF 3"], [1234.5, 3]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["0,125", "1,234"], [0.125, 1.234]),
        (["1.234", "5.678"], [1.234, 5.678]),
        (["12,34,567", "950"], [1234567, 950]),
        (["5.1%", "20 %"], [5.1, 20]),
        (["72.07-", "3.5"], [-72.07, 3.5]),
        (["1.5", "NA", "?", "", " ", "n/a", "null", "None", "#N/A", "-", None], [1.5, *[nan] * 10]),
        ([1.5, "?", 2, " ", "3.5"], [1.5, nan, 2, nan, 3.5]),
    ],
)
def test_amounts_are_numbers(texts, numbers):
    column, values = learn(texts)
    assert column.kind == "number"
    np.testing.assert_array_equal(values, numbers)


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=20))
def test_any_float_comes_back_from_its_text(numbers):
    assert learn([*map(repr, numbers), "0.5"])[1].tolist() == [*numbers, 0.5]


TIMES = st.datetimes(dt.datetime(1969, 1, 1), dt.datetime(2039, 1, 1)).map(
    lambda time: time.replace(microsecond=0)
)
DATE_FORMATS = (
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d %b %Y",
    "%B %d, %Y",
    "%d-%b-%y",
    "%a, %d %b %Y",
    "%d%b%Y",
)


@given(
    st.lists(TIMES, max_size=8),
    st.sampled_from(DATE_FORMATS),
    st.sampled_from(["", " %H:%M", "T%H:%M:%S", " %I:%M:%S %p"]),
)
def test_dates_are_read_as_strptime_reads_them(times, date_format, clock_format):
    form = date_format + clock_format
    texts = [time.strftime(form) for time in [*times, dt.datetime(2024, 12, 25)]]
    assert learn(texts)[1].tolist() == seconds(*(dt.datetime.strptime(text, form) for text in texts))


@pytest.mark.parametrize(
    ("texts", "kind", "values"),
    [
        (
            ["2024-08-11T10:00:01.25Z", "2024-08-11 10:00+02:00"],
            "datetime",
            seconds("2024-08-11 10:00:01.25", "2024-08-11 08:00"),
        ),
        (
            ["Sun Aug 11 10:00:00 PDT 2024", "11/Aug/2024:10:00:00 -0130"],
            "datetime",
            seconds("2024-08-11 17:00", "2024-08-11 11:30"),
        ),
        (
            ["8/13/24", "8/1/24", "9/2/24", "?"],
            "date",
            [*seconds("2024-08-13", "2024-08-01", "2024-09-02"), nan],
        ),
        (["24-08-11", "24-08-12", "24-09-13"], "date", seconds("2024-08-11", "2024-08-12", "2024-09-13")),
        (["August 3rd, 2021", "2024年8月11日"], "date", seconds("2021-08-03", "2024-08-11")),
        (["2024-08", "Mar 2020", "2021Q4"], "date", seconds("2024-08-01", "2020-03-01", "2021-10-01")),
        (["14:30", "12:05 am", "3pm", "00:00:01.5"], "time", [52200, 300, 54000, 1.5]),
        (
            ["1 days 02:00:00", "-1 day, 23:00:00", "45:30:00", "-0:00:01.5", "3 days"],
            "duration",
            [93600, -3600, 163800, -1.5, 259200],
        ),
        ([dt.datetime(2024, 8, 11, 9), "NA"], "datetime", [*seconds("2024-08-11 09:00"), nan]),
    ],
)
def test_other_spellings_of_times(texts, kind, values):
    column, found = learn(texts)
    assert column.kind == kind
    np.testing.assert_array_equal(found, values)


@pytest.mark.parametrize(
    "texts",
    [
        ["NA", "EU", "None", "?", ""],
        ["1_12", "11_2"],
        ["12345678901234567890", "12345678901234567891"],
        ["P0001", "P0002", "shop-03", "v3.10"],
        ["2", "3", "4", "5more"],
        ["1.2.10", "1.2.11", "2.0.1"],
        ["10-19", "20-29", "3:1"],
        ["1234-05", "4321-06"],
        ["12@mail.org", "13@mail.org"],
        ["A1", "B2", "\N{ARABIC-INDIC DIGIT ONE}", "1\x002"],
    ],
)
def test_words_and_codes_stay_levels_and_apart(texts):
    column, _ = learn(texts)
    assert column.levels == sorted(texts)


@pytest.mark.parametrize(
    ("texts", "words", "values"),
    [
        (
            ["01/02/2024", "03/04/2024"],
            r"'01/02/2024'.*more than one way.*to_datetime",
            seconds("2024-01-02", "2024-03-04"),
        ),
        (
            ["01.02.2024", "03.04.2024"],
            r"'01.02.2024'.*read as %d.%m.%Y",
            seconds("2024-02-01", "2024-04-03"),
        ),
        (["1,234", "950"], r"'1,234'.*thousands or decimals.*decimal=','", [1234, 950]),
    ],
)
def test_a_column_that_reads_two_ways_warns(texts, words, values):
    with pytest.warns(UserWarning, match=f"column 'x' .*{words}"):
        assert learn(texts)[1].tolist() == values


def test_points_are_in_doubt_beside_decimal_commas():
    with pytest.warns(UserWarning, match="column 'price' holds numbers such as '1.234'"):
        _, values = Schema.learn(pd.DataFrame({"price": ["1.234", "950"], "rate": ["5,1", "2"]}))
    assert values.tolist() == [[1234, 5.1], [950, 2]]


def test_categorical_features_and_category_types_overrule():
    assert learn(["01/02/2024", "03/04/2024"], categorical_features=["x"])[0].kind == "nominal"
    schema, _ = Schema.learn(pd.DataFrame({"x": pd.Categorical(["1.5", "2.5"])}))
    assert schema.column(0).levels == ["1.5", "2.5"]


def orders():
    random = np.random.default_rng(0)
    typed = pd.DataFrame(
        {
            "amount": np.where(random.random(300) < 0.05, nan, random.uniform(0, 9000, 300).round(2)),
            "placed": pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(0, 700, 300), "D"),
        }
    )
    german = str.maketrans(",.", ".,")
    text = pd.DataFrame(
        {
            "amount": [
                f"{amount:,.2f} €".translate(german) if amount == amount else "?" for amount in typed.amount
            ],
            "placed": typed.placed.dt.strftime("%d/%m/%Y"),
        }
    )
    return typed, text, typed.amount.fillna(0) / 3000 + (typed.placed.dt.day_of_week > 4)


@pytest.mark.parametrize(
    "container", [pd.DataFrame, pl.from_pandas, pa.table, np.array, lambda X: np.array(X, str)]
)
def test_text_gives_the_model_of_its_values(container):
    typed, text, y = orders()
    expected = RandomForestRegressor(5, random_state=0).fit(typed, y).predict(typed)
    model = pickle.loads(pickle.dumps(RandomForestRegressor(5, random_state=0).fit(container(text), y)))
    np.testing.assert_array_equal(model.predict(container(text)), expected)
    np.testing.assert_array_equal(model.predict(typed), expected)
    # Alone, a row cannot say whether its day comes first.
    assert [model.predict(container(text[row : row + 1]))[0] for row in range(30)] == expected[:30].tolist()


def test_a_typed_model_reads_text_unless_it_is_in_doubt():
    typed, text, y = orders()
    model = DecisionTreeRegressor().fit(typed, y)
    iso = text.assign(placed=typed.placed.astype(str))
    np.testing.assert_array_equal(model.predict(iso), model.predict(typed))
    with pytest.raises(ValueError, match="column 'placed' holds dates such as '01/02/2024'"):
        model.predict(typed[:2].assign(placed=["01/02/2024", "25/12/2024"]))
    with pytest.warns(UserWarning, match=r"column 'amount' held numbers in fit.*'unknown' \(row 1"):
        model.predict(typed[:2].assign(amount=["5", "unknown"]))


def test_dates_in_the_other_order_are_strays():
    _, text, y = orders()
    with pytest.warns(UserWarning, match=r"'placed' held dates written as %d/%m/%Y.*'12/25/2024'"):
        DecisionTreeRegressor().fit(text, y).predict(text[:2].assign(placed=["01/02/2024", "12/25/2024"]))


def test_strays_among_numbers_keep_their_meaning():
    X = pd.DataFrame({"level": [*map(str, np.arange(100) + 0.5), *["<0.5", ">100", "NA"] * 10]})
    y = np.r_[np.arange(100) >= 50, [2, 3, 4] * 10]
    model = DecisionTreeClassifier().fit(X, y)
    later = pd.DataFrame({"level": ["12.25", "77.75", "<0.5", ">100", None]})
    assert model.predict(later).tolist() == [0, 1, 2, 3, 4]
    assert model.predict(pd.concat([later] * 4)).tolist() == [0, 1, 2, 3, 4] * 4


@pytest.mark.parametrize("learner", [ID3Classifier, C45Classifier])
def test_textbook_trees_keep_digits_as_levels_and_take_no_views(learner):
    X = pd.DataFrame({"code": ["1", "2", "3"] * 4, "day": pd.date_range("2024-01-01", periods=12)})
    model = learner().fit(X, [0, 1, 0] * 4)
    assert (model.get_n_leaves(), model.get_depth(), model._fitted.schema.views) == (3, 1, ())


def test_a_warm_start_reads_text_as_the_first_fit_did():
    typed, text, y = orders()
    expected = RandomForestRegressor(4, random_state=0).fit(typed, y).predict(typed)
    model = RandomForestRegressor(2, random_state=0, warm_start=True).fit(text, y)
    np.testing.assert_array_equal(model.set_params(n_estimators=4).fit(text, y).predict(text), expected)


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize(
    ("y", "numbers"), [(["8.90%", "10%"], [8.9, 10]), (["$22,752", "$950"], [22752, 950])]
)
def test_a_regression_target_in_text(container, y, numbers):
    assert DecisionTreeRegressor().fit([[0], [1]], container(y)).predict([[0], [1]]).tolist() == numbers


def test_a_regression_target_with_a_word_or_a_gap_is_refused():
    with pytest.raises(ValueError, match=r"y holds text \('high', row 1\)"):
        DecisionTreeRegressor().fit([[0], [1]], ["1.5", "high"])
    with pytest.raises(ValueError, match="y has 1 missing value"):
        DecisionTreeRegressor().fit([[0], [1]], ["1.5", "?"])


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_1_and_1_point_0_are_one_class(container):
    X, y = [[0], [1], [2], [3], [4]], container(["0.0", "1", "1.0", "1.10", "1.1"])
    model = DecisionTreeClassifier().fit(X, y)
    assert model.classes_.tolist() == ["0.0", "1", "1.1", "1.10"]
    assert model.score(X, y) == model.score(X[:3], ["0", "1.0", "1.00"]) == 1


@given(st.lists(st.text("0123456789.,-+/: $€%eETZ()aA\x00\ud800", max_size=12), min_size=1, max_size=6))
def test_any_text_is_read_again_as_it_was_learned(texts):
    X = np.array(texts, object).reshape(-1, 1)
    with warnings.catch_warnings(action="ignore"):
        schema, values = Schema.learn(X)
    np.testing.assert_array_equal(schema.encode(X), values)
