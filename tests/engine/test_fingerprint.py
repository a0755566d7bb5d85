"""A table has one fingerprint, however it is stored and whichever instructions read it."""

import numpy as np
import pytest
from scipy import sparse

from fastforest._engine.data.fingerprint import fingerprint
from fastforest._engine.simd.kernels import INSTRUCTION_SETS


@pytest.mark.parametrize("instruction_set", range(len(INSTRUCTION_SETS)), ids=INSTRUCTION_SETS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_runs_of_cells_give_the_fingerprint_of_their_sparse_matrix(instruction_set, dtype):
    values = np.array([0, -0.0, 1, -2.5, np.inf, np.nan, -np.nan], dtype)
    X = np.random.default_rng(0).choice(values, size=(7501, 37))  # more than one task
    expected = fingerprint(sparse.csr_array(X), 1, 0)
    for stored in (X, np.asfortranarray(X), np.hstack([X, X])[:, :37], X.repeat(2, axis=1)[:, ::2]):
        assert fingerprint(stored, 2, instruction_set) == expected
    assert fingerprint(X[::-1], 2, instruction_set) != expected
