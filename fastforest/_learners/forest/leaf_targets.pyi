from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.predictor import Ensemble
from fastforest._learners.forest.quantiles import Pools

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
