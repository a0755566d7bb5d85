"""Labels of every type and library come back as they were given."""

import datetime as dt
import pickle
import tracemalloc
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support.learners import FAMILIES, REGRESSORS, each_of, exhaustive

from fastforest import DecisionTreeClassifier, RandomForestClassifier

regressor = each_of([learner for learner in FAMILIES if learner in REGRESSORS])

X = np.arange(4)[:, None]
PARIS = ZoneInfo("Europe/Paris")

# The greater label comes first.
PAIRS = {
    "integer": (7, -3),
    "wide integer": (2**62 + 1, 2**62),
    "whole float": (2.0, -1.0),
    "decimal": (Decimal("2.50"), Decimal("0.10")),
    "boolean": (True, False),
    "text": ("été", "ash"),
    "bytes": (b"yew", b"ash"),
    "date": (dt.date(2024, 2, 29), dt.date(1969, 7, 20)),
    "timestamp": (dt.datetime(2024, 2, 29, 12, 0, 0, 1), dt.datetime(2024, 2, 29, 12)),
    "zoned": (dt.datetime(2024, 7, 1, tzinfo=PARIS), dt.datetime(2024, 1, 1, tzinfo=PARIS)),
    "time": (dt.time(23, 59, 1, 5), dt.time(6)),
    "duration": (dt.timedelta(days=2), dt.timedelta(microseconds=-1)),
}

BUILDERS = {
    "list": list,
    "objects": lambda cells: np.array(cells, dtype=object),
    "pandas": pd.Series,
    "pandas nullable": pd.array,
    "pandas on Arrow": lambda cells: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(cells))),
    "pandas category": lambda cells: pd.Categorical(pd.array(cells)),
    "pandas frame": lambda cells: pd.DataFrame({"y": cells}),
    "Polars": pl.Series,
    "Polars frame": lambda cells: pl.DataFrame({"y": cells}),
    "Arrow": pa.array,
    "Arrow dictionary": lambda cells: pa.array(cells).dictionary_encode(),
    "Arrow chunks": lambda cells: pa.chunked_array([pa.array(cells)[:1], pa.array(cells)[1:]]),
    "Arrow table": lambda cells: pa.table({"y": cells}),
}

each_pair = pytest.mark.parametrize("pair", PAIRS.values(), ids=list(PAIRS))
each_builder = pytest.mark.parametrize("build", BUILDERS.values(), ids=list(BUILDERS))


def as_cells(labels):
    # pandas 2 holds times in nanoseconds, which NumPy lists as integers.
    return labels.astype(labels.dtype.str.replace("[ns]", "[us]")).tolist()


@each_pair
@each_builder
def test_labels_come_back_as_given_and_can_be_scored(build, pair):
    high, low = pair
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier().fit(X, build([high, high, low, low]))))
    predicted = as_cells(model.predict(X))
    assert predicted == [high, high, low, low]
    assert isinstance(predicted[0], type(high))
    assert getattr(predicted[0], "utcoffset", bool)() == getattr(high, "utcoffset", bool)()
    assert as_cells(model.classes_) == [low, high]
    assert model.score(X, build([high, low, low, low])) == 0.75
    assert model.score(X, [low] * 4, sample_weight=[1, 0, 2, 2]) == 0.8


@each_pair
@each_builder
def test_missing_labels_are_counted(build, pair):
    with pytest.raises(ValueError, match=r"2 missing values.*row 1"):
        DecisionTreeClassifier().fit(X, build([pair[0], None, pair[1], None]))


@each_pair
@pytest.mark.parametrize("build", [list, pd.Series, pl.Series])
def test_class_weights_find_labels_by_value(build, pair):
    model = DecisionTreeClassifier(class_weight={pair[0]: 3}).fit([[0], [0]], build(list(pair)))
    assert model.predict_proba([[0]]).tolist() == [[0.25, 0.75]]


@each_builder
@pytest.mark.parametrize("name", ["integer", "whole float", "decimal", "boolean"])
def test_a_regressor_takes_numbers_of_any_type(regressor, build, name):
    y = list(PAIRS[name] * 2)
    model = exhaustive(regressor).fit(X, build(y))
    assert model.predict(X) == pytest.approx([float(value) for value in y])
    assert model.score(X, build(y)) == pytest.approx(1)
    with pytest.raises(ValueError, match="2 missing"):
        model.fit(X, build([*y[:2], None, None]))


@pytest.mark.parametrize("name", ["text", "date", "timestamp", "zoned", "time", "duration"])
@pytest.mark.parametrize("build", [list, pd.Series, pl.Series])
def test_a_regressor_refuses_what_is_not_a_number(regressor, build, name):
    with pytest.raises((TypeError, ValueError), match=r"^y holds"):
        regressor.fit(X, build(list(PAIRS[name] * 2)))


@pytest.mark.parametrize(
    "y",
    [
        pd.Categorical(list("zzaa"), categories=list("zma"), ordered=True),
        pl.Series(list("zzaa"), dtype=pl.Enum(list("zma"))),
        pl.Series(list("zzaa"), dtype=pl.Categorical),
        pa.DictionaryArray.from_arrays([0, 0, 2, 2], list("zma"), ordered=True),
        pa.DictionaryArray.from_arrays([0, 0, 2, 2], pa.array(list("zma"), pa.string_view())),
    ],
    ids=["pandas", "Polars enum", "Polars category", "Arrow", "Arrow views"],
)
def test_a_categorys_classes_are_the_levels_in_use_sorted_as_scikit_learns_metrics_expect(y):
    model = DecisionTreeClassifier().fit(X, y)
    assert (model.classes_.tolist(), model.predict(X).tolist()) == (["a", "z"], list("zzaa"))


@pytest.mark.parametrize(
    "y", [pd.Categorical([0.5, 0.5, 1.5, 1.5]), pd.cut([1, 2, 8, 9], 2)], ids=["fractions", "bins"]
)
def test_any_levels_of_a_category_are_classes(y):
    model = DecisionTreeClassifier().fit(X, y)
    assert model.predict(X).tolist() == list(y)
    assert model.score(X, list(y)) == 1


@pytest.mark.parametrize("dtype", ["i1", "u8", ">i4", "f2", "f4", "U2", "S2", "M8[D]", "M8[ns]", "m8[ns]"])
def test_an_arrays_type_is_kept(dtype):
    y = np.array([12, 12, 3, 3]).astype(dtype)
    predicted = DecisionTreeClassifier().fit(X, y).predict(X)
    assert_array_equal(predicted, y.astype(y.dtype.newbyteorder("=")), strict=True)


def test_integers_that_no_array_type_holds_stay_exact():
    y = [2**63 + 1, 2**63, -1, 10**30]
    assert DecisionTreeClassifier().fit(X, y).predict(X).tolist() == y


def test_times_are_matched_across_units(classifier):
    days = np.array([5, 5, 9, 9], dtype="M8[D]")
    model = exhaustive(classifier).fit(X, days.astype("M8[ns]"))
    assert model.score(X, days) == model.score(X, days.tolist()) == 1


@pytest.mark.parametrize(
    "y", [pl.Series([1, 1, 2, 2]).cast(pl.Time), pa.array([1, 1, 2, 2], pa.time64("ns"))]
)
def test_nanoseconds_that_would_be_lost_are_refused(y):
    with pytest.raises(ValueError, match="y has nanoseconds"):
        DecisionTreeClassifier().fit(X, y)


@pytest.mark.parametrize(
    "y",
    [["a", 1, "b", 2], [{}, {}, {}, {}], pl.Series([[1], [2, 3], [], [4]])],
    ids=["mixed", "dicts", "lists"],
)
def test_labels_that_have_no_order_are_refused(y):
    with pytest.raises(ValueError, match="Unknown label type"):
        DecisionTreeClassifier().fit(X, y)


def test_scoring_text_against_numbers_is_refused():
    with pytest.raises(ValueError, match=r"'0'.* 0"):
        DecisionTreeClassifier().fit(X, [0, 0, 1, 1]).score(X, list("0011"))


def test_a_rare_label_among_many_rows_is_found():
    y = np.where(np.arange(5000) % 2, "odd", "even")
    y[1237] = "mid"
    rows = np.unique(y, return_inverse=True)[1][:, None]
    assert_array_equal(DecisionTreeClassifier().fit(rows, y).predict(rows), y)


@pytest.mark.parametrize("build", [np.asarray, list, pd.Series, pl.Series, pa.array])
def test_a_continuous_target_gets_a_hint(classifier, build):
    with pytest.raises(ValueError, match=r"continuous.*regressor"):
        classifier.fit(X, build([0.5, 1.25, 2.0, 3.0]))


@pytest.mark.parametrize("convert", [np.asarray, lambda y: y * 1e6, lambda y: pl.Series(y).cast(pl.String)])
def test_too_many_classes_are_refused(classifier, convert):
    y = np.arange(65_537)
    with pytest.raises(ValueError, match=r"65,536.*regressor"):
        classifier.fit(y[:, None], convert(y))


def test_the_most_classes_get_a_hint_and_are_predicted_in_little_memory():
    y = np.arange(65_536)
    with pytest.warns(UserWarning, match="regressor"):
        model = DecisionTreeClassifier(criterion="entropy").fit(y[:, None], y)
    tracemalloc.start()
    try:
        assert_array_equal(model.predict(y[::100, None]), y[::100])
        assert tracemalloc.get_traced_memory()[1] < 150e6  # All probabilities would take 344 MB.
    finally:
        tracemalloc.stop()


def test_a_warm_start_keeps_its_classes_and_refuses_new_ones():
    forest = RandomForestClassifier(2, warm_start=True, random_state=0).fit(X, list("abcc"))
    forest.set_params(n_estimators=4).fit(X, pl.Series(list("cccc")))
    assert forest[3].predict_proba(X).tolist() == [[0, 0, 1]] * 4
    with pytest.raises(ValueError, match="'d'"):
        forest.set_params(n_estimators=6).fit(X, list("abcd"))
