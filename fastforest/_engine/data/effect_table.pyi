from collections.abc import Sequence

from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import LevelEffect

class EffectTable(RankedTable):
    def __init__(
        self,
        table: RankedTable,
        variants: Sequence[Sequence[LevelEffect]],
        n_threads: int,
        max_bins: int | None = None,
    ) -> None: ...
