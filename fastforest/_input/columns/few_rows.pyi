from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._input.columns.column import Column

class CellReader:
    def __init__(self, column: Column) -> None: ...

def encode_cells(
    columns: Sequence[list[Any] | None], readers: Sequence[CellReader], values: NDArray[np.float64]
) -> tuple[list[int], list[int]]: ...
