"""Levels get codes that depend on their values alone, and keep them in later tables."""

from datetime import date
from enum import Enum

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support.frames import LIBRARIES, N, learned, schema_of

from fastforest._input.schema import Schema

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
each_length = pytest.mark.parametrize("repeats", [1, 20])
SIZES = ["small", "medium", "large"]


def in_pandas(cells, levels, ordered=False):
    return pd.DataFrame({"x": pd.Categorical(cells, levels, ordered)})


def dictionary(cells, levels, ordered=False):
    codes = pa.array([None if cell is None else levels.index(cell) for cell in cells], pa.uint8())
    return pa.DictionaryArray.from_arrays(codes, levels, ordered=ordered)


def in_arrow(cells, levels, ordered=False):
    return pa.table({"x": dictionary(cells, levels, ordered)})


def in_polars(cells, levels, ordered=False):
    return pl.DataFrame({"x": pl.Series(cells, dtype=pl.Enum(levels) if ordered else pl.Categorical)})


each_library = pytest.mark.parametrize("build", [in_pandas, in_polars, in_arrow])


@each_library
def test_codes_follow_the_sorted_levels_in_use(build):
    schema, values = Schema.learn(build(["c", None, "a"], ["unused", "c", "a"]))
    assert_array_equal(values[:, 0], [1, N, 0])
    assert schema.column(0).levels == ["a", "c"]
    assert schema.n_levels.tolist() == [2]


@each_library
@each_length
@pytest.mark.parametrize("ordered", [False, True])
def test_later_levels_are_matched_by_value_and_unseen_ones_are_missing(build, ordered, repeats):
    schema = schema_of(pd.DataFrame({"x": ["a", "b", "c"]}))
    later = build(["c", "new", None, "a"] * repeats, ["new", "c", "a"], ordered)
    assert_array_equal(schema.encode(later)[:, 0], [2, N, N, 0] * repeats)


@each_library
def test_an_ordered_category_keeps_its_order_and_its_unused_levels(build):
    schema, values = Schema.learn(build(["large", "small", None], SIZES, ordered=True))
    assert_array_equal(values[:, 0], [2, 0, N])
    assert schema.n_levels is None
    assert schema.encode(pd.DataFrame({"x": ["medium"]})).tolist() == [[1]]
    assert [schema.column(0).value_at(threshold) for threshold in (0.5, 1.0, np.inf)] == SIZES


def test_arrow_chunks_may_have_dictionaries_of_their_own():
    def chunked(*orders, ordered):
        return pa.table({"x": pa.chunked_array([dictionary(order, order, ordered) for order in orders])})

    assert learned(chunked(["b", "a"], ["c", "b"], ordered=False))[:, 0].tolist() == [1, 0, 2, 1]
    assert learned(chunked(["small", "large"], SIZES, ordered=True))[:, 0].tolist() == [0, 2, 0, 1, 2]
    with pytest.raises(ValueError, match=r"'x'.*order"):
        learned(chunked(["a", "b"], ["b", "a"], ordered=True))


def test_a_null_among_an_arrow_dictionarys_levels_is_missing():
    X = pa.table({"x": pa.array(["a", None, "b"]).dictionary_encode(null_encoding="encode")})
    assert_array_equal(learned(X)[:, 0], [0, N, 1])


@each_length
def test_the_bins_of_pandas_cut_are_ordered_levels(repeats):
    def binned(numbers):
        return pd.DataFrame({"x": pd.cut(numbers, [0, 5, 10, 100])})

    schema = schema_of(binned([1, 50]))
    assert schema.column(0).levels == ["(0, 5]", "(5, 10]", "(10, 100]"]
    later = binned([7, N, 50] * repeats)
    for X in (later, later.astype(object)):
        assert_array_equal(schema.encode(X)[:, 0], [1, N, 2] * repeats)


@pytest.mark.parametrize("build", LIBRARIES.values(), ids=list(LIBRARIES))
def test_text_that_differs_only_slightly_stays_apart(build):
    levels = ["", " ", "A", "a", "a\0", "a\0b", "a\0c", "nan"]
    assert learned(build({"x": levels}))[:, 0].tolist() == list(range(8))


def test_a_member_of_a_text_enum_is_its_value():
    colour = Enum("Colour", {"RED": "red"}, type=str)
    assert schema_of([[colour.RED], ["blue"]]).column(0).levels == ["blue", "red"]


@pytest.mark.parametrize(
    "marks", [["b"], [1], [False, True], np.array([1]), pd.Index(["b"]), ("b",)], ids=str
)
def test_names_indices_or_a_mask_mark_more_columns(marks):
    schema, values = Schema.learn(pd.DataFrame({"a": ["x", "y", "x"], "b": [30, -5, 7]}), marks)
    assert schema.n_levels.tolist() == [2, 3]
    assert values[:, 1].tolist() == [2, 0, 1]


@pytest.mark.parametrize("marks", ["b", ["c"], [2], [-1], [True], [0.5], ["a", 1], 1, [[0]], "auto"], ids=str)
def test_bad_marks_are_refused(marks):
    with pytest.raises(ValueError, match="categorical_features"):
        Schema.learn(pd.DataFrame({"a": [1], "b": [2]}), marks)


@each_length
@pytest.mark.parametrize("dtype", [float, np.float32, int, object])
def test_numeric_levels_match_whatever_their_type(dtype, repeats):
    schema = schema_of(np.array([[30.0], [N], [7.0], [0.5]]), categorical_features=[0])
    later = np.array([[7], [8], [30]] * repeats, dtype=dtype)
    assert_array_equal(schema.encode(later)[:, 0], [1, N, 2] * repeats)


def test_wide_integers_stay_apart_as_levels():
    X = pl.DataFrame({"id": [2**60 + 1, None, 2**60]})
    schema, values = Schema.learn(X, ["id"])
    assert_array_equal(values[:, 0], [1, N, 0])
    assert_array_equal(schema.encode(X), values)


def test_dates_can_be_levels():
    schema = schema_of([[date(2024, 5, 2)], [date(2024, 5, 1)]], categorical_features=[0])
    assert schema.encode(np.array([["2024-05-02"]], dtype="M8[ns]")).tolist() == [[1]]
    assert schema.column(0).text_at(0) == "2024-05-01"


def test_a_warm_start_appends_levels_and_learns_columns_that_were_empty():
    first = schema_of(pd.DataFrame({"x": ["m", "z"], "late": [None, None]}))
    second, values = first.extend(pd.DataFrame({"late": ["q", "p", None], "x": ["z", "b", "a"]}))
    assert_array_equal(values, [[1, 1], [3, 0], [2, N]])
    assert second.n_levels.tolist() == [4, 2]
    assert first.n_levels.tolist() == [2, 0]


def test_a_warm_start_learns_an_empty_column_of_an_array():
    schema, _ = schema_of(np.array([[N, 1]])).extend(np.array([[2.0, 1]]))
    assert schema.encode(np.array([[5, 6]], dtype=object)).tolist() == [[5, 6]]


def test_a_warm_start_refuses_new_levels_of_an_ordered_category():
    with pytest.raises(ValueError, match=r"'x'.*'huge'"):
        schema_of(in_pandas(SIZES, SIZES, ordered=True)).extend(pd.DataFrame({"x": ["huge"]}))


def test_a_hundred_thousand_levels_keep_their_own_codes():
    codes = np.random.default_rng(0).permutation(100_000)
    assert_array_equal(learned(pd.DataFrame({"x": [f"{code:06}" for code in codes]}))[:, 0], codes)


@pytest.mark.parametrize("cells", [["a", "b", "c"], [1, 2, 3]], ids=["text", "numbers"])
def test_too_many_levels_are_refused(cells, monkeypatch):
    monkeypatch.setattr("fastforest._input.columns.column.MAX_LEVELS", 2)
    X = pd.DataFrame({"x": cells})
    schema = schema_of(X[:2], categorical_features=[0])
    for read in (schema.extend, lambda X: Schema.learn(X, [0])):
        with pytest.raises(ValueError, match="'x' has 3 levels, past the limit of 2"):
            read(X)
