import numpy as np
from numpy.typing import NDArray

def concordance(
    outcomes: NDArray[np.float64], risks: NDArray[np.float64], weights: NDArray[np.float64] | None = None
) -> float: ...
