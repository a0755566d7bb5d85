from typing import Any

import numpy as np
from numpy.typing import NDArray

def concordance(
    outcomes: NDArray[Any], risks: NDArray[np.float64], weights: NDArray[np.float64] | None = None
) -> float: ...
