from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Rules, Target
from fastforest._engine.tree import Tree

VIEW_TEST: tuple[int, int, int]

def grow_trees(
    table: RankedTable,
    target: Target | None,
    rules: Rules,
    bags: Bags,
    seeds: NDArray[np.uint64],
    n_threads: int,
    progress: Callable[[int], object] | None = None,
    pools: NDArray[np.int32] | None = None,
    samples: NDArray[np.uint32] | None = None,
    first_position: int = 0,
) -> list[Tree]: ...
