from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.ranks import RankedTable

def greatest_values(sample: RankedTable) -> list[tuple[NDArray[np.float64], bool]]: ...
def find_bins(values: Any, edges: Sequence[NDArray[np.float64]]) -> Any: ...

class BinnedTable(RankedTable):
    def __init__(
        self, bins: Any, edges: Sequence[NDArray[np.float64]], n_levels: NDArray[np.int32] | None = None
    ) -> None: ...
