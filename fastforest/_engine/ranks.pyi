import numpy as np
from numpy.typing import NDArray

class RankedTable:
    n_rows: int
    n_columns: int
    def __init__(self, X: NDArray[np.floating], n_threads: int, keep_values: bool = False) -> None: ...
