"""Running the members' stages side by side, under one progress bar."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from functools import partial
from typing import TypeAlias, TypeVar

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
        self._is_cancelled = False

    def run(self, stages: Sequence[Callable[[Progress], Result]], note: str) -> list[Result]:
        """Return each stage's result. An error or an interrupt stops them all."""
        first, self._shares = len(self._shares), [1.0] * len(self._shares) + [0.0] * len(stages)

        def run_one(index: int) -> Result:
            report = partial(self._report, first + index, note)
            report(0.0)
            result = stages[index](report)
            report(1.0)
            return result

        if self._n_workers == 1:
            return list(map(run_one, range(len(stages))))
        with ThreadPoolExecutor(self._n_workers) as pool:
            try:
                futures = [pool.submit(run_one, index) for index in range(len(stages))]
                for future in as_completed(futures):
                    future.result()
                return [future.result() for future in futures]
            except BaseException:
                self._is_cancelled = True
                raise

    def _report(self, stage: int, note: str, share: float) -> None:
        if self._is_cancelled:
            raise CancelledError
        self._shares[stage] = share
        if self._show:
            self._show(int(sum(self._shares) * STEPS_PER_STAGE), note)
