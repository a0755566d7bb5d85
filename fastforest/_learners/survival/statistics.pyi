from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.predictor import Ensemble

def fill_curves(
    ensemble: Ensemble,
    X: Any,
    times: NDArray[np.float64],
    of_survival: bool,
    curves: NDArray[np.float64],
    n_threads: int,
) -> None: ...
def concordance(
    outcomes: NDArray[Any], risks: NDArray[np.float64], weights: NDArray[np.float64] | None = None
) -> float: ...
