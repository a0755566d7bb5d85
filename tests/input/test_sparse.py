"""A sparse matrix is its dense twin, is never made dense, and is never changed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from support.frames import learned, schema_of
from support.learners import outputs, variant

from fastforest._input.schema import Schema

FORMATS = ["csr", "csc", "coo", "lil", "dok", "dia", "bsr"]


def mostly_zero(dtype=float):
    rng = np.random.default_rng(0)
    return (rng.integers(-3, 9, (40, 6)) * (rng.random((40, 6)) < 0.3)).astype(dtype)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("build", [sparse.coo_array, sparse.coo_matrix])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.int64, np.float32, np.float64])
def test_every_format_and_type_keeps_its_values(form, build, dtype):
    X = mostly_zero(dtype)
    values = learned(build(X).asformat(form))
    assert values.format in ("csr", "csc")
    assert values.dtype in (np.float32, np.float64)
    assert_array_equal(values.toarray(), X)


@pytest.mark.parametrize("build", [sparse.csr_array, sparse.csc_matrix])
def test_a_sparse_matrix_gives_the_model_of_its_dense_twin(learner, build):
    X, y = mostly_zero(), np.arange(40) % 3
    X[::7, 2] = np.nan
    expected = outputs(variant(learner).fit(X, y), X)
    learner.fit(build(X), y)
    assert_array_equal(outputs(learner, X), expected)
    assert_array_equal(outputs(learner, build(X)), expected)


def test_unsorted_and_repeated_entries_are_summed_in_a_copy():
    X = sparse.csr_array(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3]), shape=(1, 3))
    X.has_canonical_format = True
    values = learned(X)
    assert (values.indices.tolist(), values.data.tolist()) == ([0, 2], [2, 5])
    assert (X.indices.tolist(), X.data.tolist()) == ([2, 0, 2], [1, 2, 4])


def test_a_tidy_matrix_is_not_copied_however_large_its_shape():
    X = sparse.csr_array(([1.0], ([5], [2**24 - 1])), shape=(100_000, 2**24))
    assert np.shares_memory(learned(X).data, X.data)


@pytest.mark.parametrize(
    ("form", "part", "place", "value"),
    [
        ("csr", "indices", 0, 6),
        ("csc", "indices", 0, -1),
        ("csr", "indptr", 0, 1),
        ("csr", "indptr", 3, 10**6),
        ("csc", "indptr", -1, 10**6),
        ("csc", "indptr", -1, 0),
        ("csr", "indptr", -1, -1),
        ("coo", "row", 0, 40),
    ],
)
def test_a_matrix_with_bad_indices_is_refused(form, part, place, value):
    X = sparse.coo_array(mostly_zero()).asformat(form)
    getattr(X, part)[place] = value
    with pytest.raises(ValueError, match="not a valid sparse matrix"):
        learned(X)


def test_a_frame_of_sparse_columns_stays_sparse():
    X = pd.DataFrame(mostly_zero(), columns=list("abcdef")).astype(pd.SparseDtype(float, 0))
    schema, values = Schema.learn(X)
    assert_array_equal(values.toarray(), mostly_zero())
    assert_array_equal(schema.encode(X.iloc[:, ::-1]).toarray(), mostly_zero())


def test_a_sparse_column_whose_gaps_are_missing_is_not_read_as_zeros():
    assert_array_equal(learned(pd.DataFrame({"x": pd.arrays.SparseArray([1.0, np.nan])}))[:, 0], [1, np.nan])


def test_categories_are_refused_in_a_sparse_matrix():
    X = mostly_zero()
    with pytest.raises(ValueError, match=r"sparse.*categorical_features"):
        Schema.learn(sparse.csr_array(X), [1])
    with pytest.raises(ValueError, match=r"sparse.*column 1"):
        schema_of(X, categorical_features=[1]).encode(sparse.csr_array(X))


def test_wide_integers_that_merge_are_warned_of():
    with pytest.warns(UserWarning, match="column 1 has values too close"):
        learned(sparse.csr_array([[1, 2**60], [0, 2**60 + 1]]))
