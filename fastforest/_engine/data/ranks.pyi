from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.specs import LevelEffect

def rows_for_bins(n_rows: int, most: int) -> NDArray[np.intp]: ...

class RankedTable:
    n_rows: int
    n_columns: int
    n_variants: int
    def __init__(
        self,
        X: Any,
        n_threads: int,
        keep_values: bool = False,
        n_levels: NDArray[np.int32] | None = None,
        max_bins: int | None = None,
        has_ranks: bool = True,
        weights: NDArray[np.float64] | None = None,
    ) -> None: ...

class EffectTable(RankedTable):
    def __init__(
        self,
        table: RankedTable,
        variants: Sequence[Sequence[LevelEffect]],
        n_threads: int,
        max_bins: int | None = None,
    ) -> None: ...
