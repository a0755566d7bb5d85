from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import Tree

def list_by_leaf(
    trees: Sequence[Tree],
    leaves: NDArray[np.intp],
    rows: NDArray[np.uint32],
    ids: NDArray[np.uint32],
    n_threads: int,
) -> list[tuple[NDArray[np.uint32], NDArray[np.uint32]]]: ...
