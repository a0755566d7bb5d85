"""An instant is the same number in any unit or zone, and a threshold can be read back as a date."""

from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support.frames import DAY, learned, schema_of, without_views

from fastforest import DecisionTreeClassifier

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
PARIS = ZoneInfo("Europe/Paris")
CONVERSIONS = {
    "pandas": lambda X: X,
    "objects": lambda X: X.astype(object),
    "polars": pl.from_pandas,
    "arrow": pa.table,
}
each_library = pytest.mark.parametrize("convert", CONVERSIONS.values(), ids=list(CONVERSIONS))


def stamps(ticks, unit):
    return pd.DataFrame({"t": np.array(ticks, dtype=f"M8[{unit}]")})


@each_library
@pytest.mark.parametrize("n_rows", [3, 50])
@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata", "America/New_York"])
def test_another_unit_or_zone_gives_the_same_floats(convert, n_rows, unit, zone):
    ticks = np.random.default_rng(0).integers(-2 * 10**12, 2 * 10**12, n_rows)
    column = stamps(ticks, "ms").t.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    schema, values = without_views(column.to_frame())
    np.testing.assert_allclose(values[:, 0], ticks / 1000, rtol=1e-15)
    assert_array_equal(schema.encode(convert(column.dt.as_unit(unit).dt.tz_convert(zone).to_frame())), values)


@each_library
def test_stamps_a_nanosecond_apart_are_separated(convert):
    X, y = convert(stamps(1_700_000_000 * 10**9 + np.arange(6), "ns")), [0, 1] * 3
    assert DecisionTreeClassifier().fit(X, y).predict(X).tolist() == y


@each_library
def test_durations_keep_their_nanoseconds(convert):
    X = convert(pd.DataFrame({"d": np.array([1, 2, 10**9], dtype="m8[ns]")}))
    schema, values = without_views(X)
    assert values[:, 0].tolist() == schema.encode(X)[:, 0].tolist() == [1e-9, 2e-9, 1]


def test_nanoseconds_that_merge_over_a_span_of_decades_are_warned_of():
    with pytest.warns(UserWarning, match="column 't' has times too close"):
        learned(stamps([0, 17 * 10**17, 17 * 10**17 + 1], "ns"))


@pytest.mark.parametrize("dtype", ["M8[Y]", "M8[M]", "M8[D]", "M8[6h]", "M8[s]", ">M8[us]", "M8[ns]"])
def test_numpy_dates_of_any_unit_are_seconds(dtype):
    assert_array_equal(learned(np.array([["1971"], ["NaT"]], dtype=dtype))[:, 0], [365 * DAY, np.nan])


def test_dates_beyond_the_range_of_nanoseconds_are_read():
    days = [date(1, 1, 1), date(9999, 12, 31)]
    expected = [(day - date(1970, 1, 1)).days * DAY for day in days]
    for X in (
        pl.DataFrame({"d": days}),
        pa.table({"d": pa.array(days, pa.date64())}),
        [[day] for day in days],
    ):
        assert learned(X)[:, 0].tolist() == expected


def test_a_period_is_its_start():
    X = pd.DataFrame({"p": pd.PeriodIndex(["1970-02", None], freq="M")})
    schema, values = without_views(X)
    assert_array_equal(values[:, 0], [31 * DAY, np.nan])
    assert_array_equal(schema.encode(X), values)


def test_the_hour_that_the_clocks_repeat_is_two_hours():
    first, second = learned([[datetime(2024, 10, 27, 2, 30, tzinfo=PARIS, fold=fold)] for fold in (0, 1)])
    assert second - first == 3600


def test_a_zone_on_one_side_only_is_warned_of():
    naive, zoned = [[datetime(1970, 1, 1, 1)]], [[datetime(1970, 1, 1, 2, tzinfo=PARIS)]]
    for fitted, later in ((naive, zoned), (zoned, naive)):
        with pytest.warns(UserWarning, match="taken to be in UTC"):
            assert schema_of(fitted).encode(later).tolist() == [[3600]]
    with pytest.raises(ValueError, match="mixes timestamps"):
        learned(naive + zoned)


def test_an_integer_beside_a_duration_in_a_list_stays_a_number():
    assert learned([[np.timedelta64(1, "m"), 5]]).tolist() == [[60, 5]]


def test_durations_in_months_are_refused():
    with pytest.raises(TypeError, match="no fixed length"):
        learned(np.array([[1]], dtype="m8[M]"))


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        (date(2024, 2, 28), date(2024, 3, 2), "2024-02-29"),
        (date(1960, 1, 1), date(1960, 1, 2), "1960-01-01"),
        (datetime(2024, 1, 1), datetime(2024, 1, 2), "2024-01-01 12:00:00"),
        (datetime(2024, 7, 1, tzinfo=PARIS), datetime(2024, 7, 2, tzinfo=PARIS), "2024-07-01 12:00:00+02:00"),
        (time(9), time(9, 0, 1), "09:00:00.5"),
        (time(9), time(11), "10:00:00"),
        (timedelta(-3), timedelta(-2), "-2 days 12:00:00"),
        (
            np.datetime64(17 * 10**17, "ns"),
            np.datetime64(17 * 10**17 + 3, "ns"),
            "2023-11-14 22:13:20.000000001",
        ),
    ],
)
def test_a_threshold_prints_in_the_columns_own_terms(low, high, text):
    schema, values = without_views([[low], [high]])
    assert schema.column(0).text_at(values.mean()) == text


def test_an_encoded_stamp_comes_back_as_itself():
    X = np.random.default_rng(0).integers(-(10**15), 2 * 10**15, (200, 1)).astype("M8[us]")
    schema, values = without_views(X)
    assert [schema.column(0).value_at(value) for value in values[:, 0]] == list(X[:, 0])
