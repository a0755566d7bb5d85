from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._engine.data.specs import Target
from fastforest._engine.predict.predictor import Ensemble

def shuffled(rows: ArrayLike, seed: int) -> NDArray[np.uint32]: ...
def loss_increases(
    ensemble: Ensemble,
    X: Any,
    column_of: NDArray[np.intp],
    target: Target,
    tested: NDArray[np.uint8],
    seeds: NDArray[np.uint64],
    strata: NDArray[np.intp],
    shares: NDArray[np.float64],
    tie_margin: float,
    n_threads: int,
) -> NDArray[np.float64]: ...
