"""One row's curve, as something to call."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._input.targets.outcomes import read_times


@dataclass(frozen=True, eq=False)
class StepFunction:
    """A curve that is `y[i]` from `x[i]` until the next time, and `start` before the first."""

    x: NDArray[np.float64]
    y: NDArray[np.float64]
    start: float

    # Code written for scikit-survival plots `a * y + b`.
    a: ClassVar[float] = 1.0
    b: ClassVar[float] = 0.0

    @property
    def domain(self) -> tuple[float, float]:
        """The first and last time at which the curve is known."""
        return 0.0, float(self.x[-1])

    def __call__(self, x: ArrayLike) -> Any:
        """Return the curve at one time, as a number, or at several."""
        times = read_times(x)
        if times.max() > self.x[-1]:
            raise ValueError(
                f"The curve ends at {self.x[-1]}, the last time in training, but {times.max()} was asked for."
            )
        n_before = self.x.searchsorted(times, "right")
        values = np.where(n_before > 0, self.y[n_before - 1], self.start)
        return values[0] if len(values) == 1 else values

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, StepFunction):
            return NotImplemented
        return self.start == other.start and np.array_equal([self.x, self.y], [other.x, other.y])
