from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import Tree

class Ensemble:
    @property
    def trees(self) -> tuple[Tree, ...]: ...
    def __init__(self, trees: Sequence[Tree], n_scores: int = 1) -> None: ...
    def sum_leaves(
        self, X: Any, n_threads: int, skip: NDArray[np.uint8] | None = None
    ) -> NDArray[np.float64]: ...
    def apply(self, X: Any, n_threads: int) -> NDArray[np.intp]: ...
