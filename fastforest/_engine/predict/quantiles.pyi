from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.specs import Pools
from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree

def list_by_leaf(
    trees: Sequence[Tree],
    leaves: NDArray[np.intp],
    rows: NDArray[np.uint32],
    places: NDArray[np.uint32],
    n_threads: int,
) -> list[tuple[NDArray[np.uint32], NDArray[np.uint32]]]: ...

class LeafTargets:
    @property
    def values(self) -> NDArray[np.float64]: ...
    @property
    def weights(self) -> NDArray[np.float64]: ...
    @property
    def lists(self) -> tuple[tuple[NDArray[np.uint32], NDArray[np.uint32]], ...]: ...
    def __init__(
        self,
        values: NDArray[np.float64],
        weights: NDArray[np.float64],
        lists: Iterable[tuple[NDArray[np.uint32], NDArray[np.uint32]]],
    ) -> None: ...
    def quantiles(
        self, ensemble: Ensemble, X: Any, quantiles: NDArray[np.float64], pools: Pools, n_threads: int
    ) -> NDArray[np.float64]: ...
