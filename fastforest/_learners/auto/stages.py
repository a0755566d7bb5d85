"""Running the members' stages side by side, under one progress bar."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from threading import Event
from typing import TypeAlias, TypeVar

from fastforest._engine.python_threads import map_in_threads

Result = TypeVar("Result")
# Takes the share of a stage that is done. It raises an error if the stage should stop.
Progress: TypeAlias = Callable[[float], object]

# The progress bar's steps in each stage.
STEPS_PER_STAGE = 100


class StageRunner:
    """Runs lists of stages, each in one of `n_workers` threads. `show` is the progress bar's, or None."""

    def __init__(self, n_workers: int, show: Callable[..., None] | None) -> None:
        self._n_workers, self._show = n_workers, show
        self._shares: list[float] = []
        self._failed = Event()

    def run(self, stages: Sequence[Callable[[Progress], Result]], note: str) -> list[Result]:
        """Return each stage's result. An error or an interrupt stops them all."""
        first, self._shares = len(self._shares), [1.0] * len(self._shares) + [0.0] * len(stages)

        def run_one(index: int) -> Result:
            report = partial(self._report, first + index, note)
            report(0.0)
            result = stages[index](report)
            report(1.0)
            return result

        return map_in_threads(run_one, range(len(stages)), self._n_workers, self._failed)

    def _report(self, stage: int, note: str, share: float) -> None:
        if self._failed.is_set():
            raise CancelledError
        self._shares[stage] = share
        if self._show:
            self._show(int(sum(self._shares) * STEPS_PER_STAGE), note)
