from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

def cell_types(cells: list[Any]) -> set[type]: ...
def factorize(cells: list[Any]) -> tuple[list[Any], NDArray[Any]]: ...
def factorize_utf8(
    data: Any, offsets: NDArray[np.int64], is_null: NDArray[np.bool_] | None
) -> tuple[list[str], NDArray[np.int32]]: ...

class CellReader:
    def __init__(self, column: Any) -> None: ...

def encode_cells(
    columns: Sequence[list[Any] | None], readers: Sequence[CellReader], values: NDArray[np.float64]
) -> tuple[list[int], list[int]]: ...
