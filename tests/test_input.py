"""The same numbers give the same model, however they are stored."""

import numpy as np
import pandas as pd
import pytest
from learners import outputs, variant
from numpy.testing import assert_array_equal
from tables import table_for
from trees import assert_same_trees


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
