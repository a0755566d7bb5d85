"""A table has one fingerprint, however it is stored and whichever instructions read it."""

import numpy as np
import pytest
from scipy import sparse

from fastforest._engine.data.matrix import fingerprint
from fastforest._engine.simd.kernels import INSTRUCTION_SETS, use_instructions


@pytest.fixture(params=INSTRUCTION_SETS, autouse=True)
def each_instruction_set(request):
    use_instructions(request.param)
    yield
    use_instructions()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_runs_of_cells_give_the_fingerprint_of_their_sparse_matrix(dtype):
    values = np.array([0, -0.0, 1, -2.5, np.inf, np.nan, -np.nan], dtype)
    X = np.random.default_rng(0).choice(values, size=(7501, 37))  # more than one task
    expected = fingerprint(sparse.csr_array(X), 1)
    for stored in (X, np.asfortranarray(X), np.hstack([X, X])[:, :37], X.repeat(2, axis=1)[:, ::2]):
        assert fingerprint(stored, 2) == expected
    assert fingerprint(X[::-1], 2) != expected
