from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.predictor import Ensemble

def shapley_values(
    ensemble: Ensemble,
    scales: NDArray[np.float64],
    X: Any,
    column_of: NDArray[np.intp],
    first_slot: int,
    n_threads: int,
    interactions: bool,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
