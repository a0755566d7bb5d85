import numpy as np
import pytest
from support.model_files import read_array

from fastforest._storage.packing import pack, unpack

NAN_BOX = 0x7FF0_0000_0000_0001
ARRAYS = {
    "zeros": lambda rng, n: np.zeros(n),
    "constant": lambda rng, n: np.full(n, 7, np.uint32),
    "floats": lambda rng, n: rng.normal(size=n),
    "float32": lambda rng, n: rng.normal(size=n).astype(np.float32),
    "mostly_zero": lambda rng, n: rng.normal(size=n) * (rng.random(n) < 0.3),
    "whole": lambda rng, n: rng.poisson(1, n).astype(float),
    "whole_but_the_last": lambda rng, n: np.append(np.ones(n), 0.5),
    "whole_but_minus_zero": lambda rng, n: np.append(np.ones(n), -0.0),
    "extremes": lambda rng, n: rng.choice([np.inf, -np.inf, 5e-324, 2.0**32, 2.0**32 - 1, -1], n),
    "nan_payloads": lambda rng, n: (NAN_BOX + rng.integers(2**52 - 1, size=n)).view(float),
    "rare_large_counts": lambda rng, n: np.where(rng.random(n) < 0.01, 2**32 - 1, 2).astype(np.uint32),
    "bytes": lambda rng, n: rng.integers(256, size=n, dtype=np.uint8),
    "strided": lambda rng, n: rng.integers(999, size=2 * n, dtype=np.uint16)[::2],
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_every_bit_survives_and_the_documented_reader_agrees(kind):
    for n in 0, 1, 7, 8, 9, 1000:
        array = ARRAYS[kind](np.random.default_rng(n), n)
        blob = pack(array)
        assert unpack(blob, array.dtype, len(array)).tobytes() == array.tobytes()
        entry = {"$array": [array.dtype.str, [len(array)], [0, len(blob)]]}
        assert read_array(blob, entry).tobytes() == array.tobytes()


def test_small_counts_take_about_a_byte_even_as_floats():
    assert len(pack(np.arange(1000.0) % 200)) < 1020


def test_a_few_bytes_cannot_unpack_to_a_vast_array():
    constant = bytes([0, 1, 7])
    assert unpack(constant, np.dtype(np.uint8), 24).tolist() == [7] * 24
    with pytest.raises(ValueError, match="more entries than its bytes"):
        unpack(constant, np.dtype(np.uint8), 25)
