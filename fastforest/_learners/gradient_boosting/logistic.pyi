import numpy as np
from numpy.typing import NDArray

def log_loss_gradients(
    scores: NDArray[np.float64],
    labels: NDArray[np.float64],
    weights: NDArray[np.float64] | None,
    derivatives: NDArray[np.float64],
    n_threads: int,
    needs_loss: bool,
) -> float: ...
