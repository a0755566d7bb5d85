import numpy as np
from numpy.typing import NDArray

from fastforest._engine.specs import Bags

def tree_seeds(seed: int, start: int, stop: int) -> NDArray[np.uint64]: ...
def draw_counts(
    bags: Bags, n_rows: int, eligible: NDArray[np.uint32] | None, seed: int
) -> NDArray[np.uint32]: ...
