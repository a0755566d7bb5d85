from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

def encode_plain(
    columns: Sequence[list[Any] | None], readings: Sequence[Any], values: NDArray[np.float64]
) -> list[int]: ...
