from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.predictor import Ensemble

def interventional_values(
    ensemble: Ensemble,
    scales: NDArray[np.float64],
    X: Any,
    column_of: NDArray[np.intp],
    first_slot: int,
    n_threads: int,
    background: Any,
    pair_weights: NDArray[np.float64] | None,
) -> NDArray[np.float64]: ...
