from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import Tree

class MaskedTrees:
    def sum_leaves(self, X: Any, n_threads: int) -> NDArray[np.float64]: ...

def masked(trees: Sequence[Tree], n_scores: int = 1) -> MaskedTrees | None: ...
