import numpy as np
from numpy.typing import NDArray

def draw_samples(
    seeds: NDArray[np.uint64], n_rows: int, n_draws: int, replace: bool, weights: NDArray[np.float32] | None
) -> NDArray[np.uint32]: ...
