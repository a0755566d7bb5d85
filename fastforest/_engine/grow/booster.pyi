import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Rules
from fastforest._engine.tree import Tree

class Booster:
    def __init__(
        self,
        table: RankedTable,
        weights: NDArray[np.float64] | None,
        rules: Rules,
        bags: Bags,
        n_threads: int,
    ) -> None: ...
    def grow(
        self,
        derivatives: NDArray[np.float64],
        is_curved: bool,
        seed: int,
        variant: int = 0,
        bag_seed: int = 0,
        in_bag: NDArray[np.uint8] | None = None,
    ) -> Tree: ...
    def leaf_sums(self, amounts: NDArray[np.float64]) -> NDArray[np.float64]: ...
    def leaf_rows(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]: ...
    def add_to(self, scores: NDArray[np.float64], node_values: NDArray[np.float64], rate: float) -> None: ...

class ExactBooster(Booster): ...
