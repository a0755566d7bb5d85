from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.predictor import Ensemble

def shapley_values(
    ensemble: Ensemble,
    scales: NDArray[np.float64],
    X: Any,
    n_threads: int,
    first_slot: int = 0,
    viewed_columns: tuple[int, ...] = (),
    interactions: bool = False,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]: ...
