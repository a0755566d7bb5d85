"""The same numbers give the same model, however they are stored."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support.frames import N, learned, schema_of
from support.learners import outputs, variant
from support.tables import table_for
from support.trees import assert_same_trees

from fastforest._input.schema import Schema


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


FORMS = {
    "list": np.ndarray.tolist,
    "float32": lambda X: X.astype(np.float32),
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "backwards": lambda X: X[::-1].copy()[::-1],
    "read-only": read_only,
    "big-endian": lambda X: X.astype(">f8"),
    "frame": pd.DataFrame,
}


@pytest.mark.parametrize("convert", FORMS.values(), ids=list(FORMS))
def test_the_form_of_a_table_does_not_change_the_model(learner, convert):
    X, y = table_for(learner, missing=0.1)
    converted = variant(learner).fit(convert(X), y)
    assert_same_trees(converted, learner.fit(X, y))
    assert_array_equal(outputs(converted, convert(X)), outputs(learner, X))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float16"])
def test_any_numeric_type_gives_the_model_of_its_values(learner, dtype):
    rng = np.random.default_rng(0)
    low, high = (0, 256) if dtype.startswith("u") else (-128, 128)
    X, y = rng.integers(low, high, size=(100, 3)).astype(dtype), rng.integers(3, size=100)
    narrow = variant(learner).fit(X, y)
    assert_same_trees(narrow, learner.fit(X.astype(float), y))
    assert_array_equal(outputs(narrow, X), outputs(learner, X.astype(float)))


@pytest.mark.parametrize("order", ["C", "F"])
def test_fitting_and_predicting_leave_their_input_alone(learner, order):
    X, y = table_for(learner, missing=0.1)
    given = np.asarray(X, order=order), y, np.arange(len(y)) % 4 / 3
    before = [array.tobytes() for array in given]
    learner.fit(*given).predict(given[0])
    assert [array.tobytes() for array in given] == before


def test_a_frames_column_names_are_remembered(learner):
    X, y = table_for(learner)
    assert learner.fit(pd.DataFrame(X, columns=list("vwxyz")), y).feature_names_in_.tolist() == list("vwxyz")
    assert not hasattr(learner.fit(X, y), "feature_names_in_")


def test_a_float_array_is_read_where_it_lies():
    X = np.zeros((4, 6), dtype=np.float32)[::2, ::3]
    assert learned(X) is X
    assert schema_of(X).encode(X) is X


@pytest.mark.parametrize("dtype", ["U", "S", object, *(["T"] if hasattr(np.dtypes, "StringDType") else [])])
def test_an_array_of_text_is_a_table_of_categories(dtype):
    schema = schema_of(np.array([["b", "x"], ["a", "y"]], dtype=dtype))
    assert_array_equal(schema.encode([["b", "new"]]), [[1, N]])
    assert_array_equal(schema.encode(np.array([["a", "y"]], dtype=dtype)), [[0, 1]])


@pytest.mark.parametrize("dtype", [float, int, bool, "U1", object, "M8[s]", "m8[s]"])
def test_masked_cells_are_missing(dtype):
    X = np.ma.array(np.array([[0, 1], [1, 1], [0, 0]]).astype(dtype), mask=[[0, 1], [0, 1], [1, 1]])
    schema, values = Schema.learn(X, takes_views=False)
    assert_array_equal(values, [[0, N], [1, N], [N, N]])
    assert_array_equal(schema.encode(X), values)


def test_a_structured_array_is_a_frame():
    X = np.array([(1.5, "b", 10**9), (2.5, "a", 0)], dtype=[("x", ">f8"), ("s", "U1"), ("t", "M8[ns]")])
    schema = schema_of(X)
    assert schema.names == ("x", "s", "t")
    assert schema.encode(X[["t", "x", "s"]]).tolist() == [[1.5, 1, 1], [2.5, 0, 0]]
    masked = np.ma.array(X, mask=[(0, 1, 0), (1, 0, 1)])
    assert_array_equal(schema.encode(masked), [[1.5, N, 1], [N, 0, N]])


def test_a_cell_of_an_unknown_type_is_refused_with_its_place():
    with pytest.raises(TypeError, match=r"column 1 holds a dict \(row 1\).*must be .* string.* number"):
        learned([[1, "a"], [2, {}]])


@pytest.mark.parametrize(("shape", "noun"), [((2**30 + 1, 1), "rows"), ((1, 2**24 + 1), "columns")])
def test_a_table_past_the_limits_is_refused_before_it_is_read(shape, noun):
    with pytest.raises(ValueError, match=f"{noun}, past the limit"):
        learned(np.broadcast_to(np.int64(0), shape))
