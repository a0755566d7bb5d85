"""Values that may be one level, written in two ways."""

import unicodedata
from collections import Counter
from collections.abc import Mapping

import numpy as np

from fastforest._input.series import Key

FLOAT32_MAX = float(np.finfo(np.float32).max)


def folded(key: Key) -> Key:
    """Return what a level's spellings share: text without case, spaces or quotes; a fraction as float32."""
    if isinstance(key, str):
        return "".join(unicodedata.normalize("NFKC", key).casefold().split()).strip("'\"")
    return float(np.float32(key)) if isinstance(key, float) and abs(key) < FLOAT32_MAX else key


def float_aliases(code_of: Mapping[Key, int]) -> dict[Key, int]:
    """Return the code of each fractional level as it reads in the other of float32 and float64.

    Levels that float32 merges get none. Nor is a whole number an alias: it may be another identifier.
    """
    narrowed = {key: float(folded(key)) for key in code_of if isinstance(key, float)}
    n_sharing = Counter(narrowed.values())
    return {
        float(str(np.float32(key))) if key == narrow else narrow: code_of[key]
        for key, narrow in narrowed.items()
        if n_sharing[narrow] == 1 and abs(narrow) < FLOAT32_MAX and not narrow.is_integer()
    }
