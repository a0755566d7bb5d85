from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.predictor import Ensemble

def interventional_values(
    ensemble: Ensemble,
    scales: NDArray[np.float64],
    X: Any,
    background: Any,
    n_threads: int,
    first_slot: int = 0,
    viewed_columns: tuple[int, ...] = (),
    pair_weights: NDArray[np.float64] | None = None,
) -> NDArray[np.float64]: ...
