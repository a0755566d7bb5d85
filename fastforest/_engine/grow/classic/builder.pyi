from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Rules, Target

EPSILON: float

def compare_tests(
    table: RankedTable, target: Target, rules: Rules, rows: NDArray[np.intp], weights: NDArray[np.float64]
) -> tuple[list[dict[str, Any]], int | None]: ...
