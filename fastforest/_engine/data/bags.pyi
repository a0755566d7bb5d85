from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.specs import Bags

def tree_seeds(seed: int, start: int, stop: int) -> NDArray[np.uint64]: ...
def replay_bags(
    bags: Bags, n_rows: int, eligible: NDArray[np.uint32] | None, seeds: Iterable[int | np.uint64]
) -> Iterator[NDArray[np.uint32]]: ...
def draw_samples(
    seeds: NDArray[np.uint64], n_rows: int, n_draws: int, replace: bool, weights: NDArray[np.float32] | None
) -> NDArray[np.uint32]: ...
