"""Running the members' stages side by side, under one progress bar."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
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
        self._errors: list[BaseException] = []

    def run(self, stages: Sequence[Callable[[Progress], Result]], note: str) -> list[Result]:
        """Return each stage's result. An error or an interrupt stops them all."""
        first, self._shares = len(self._shares), [1.0] * len(self._shares) + [0.0] * len(stages)

        waiting, results = iter(range(len(stages))), {}

        def work_through() -> None:
            try:
                for index in waiting:
                    report = partial(self._report, first + index, note)
                    report(0.0)
                    results[index] = stages[index](report)
                    report(1.0)
            except BaseException as error:
                self._errors.append(error)

        with ThreadPoolExecutor(self._n_workers) as pool:
            try:
                # The caller works too, so a system that refuses more threads only costs time.
                with suppress(RuntimeError):
                    for _ in range(self._n_workers - 1):
                        pool.submit(copy_context().run, work_through)  # NumPy's settings are in the context.
                work_through()
                pool.shutdown()
            except BaseException as error:
                self._errors.append(error)
        if self._errors:
            try:
                raise self._errors[0]
            finally:
                self._errors.clear()  # Their tracebacks refer to this object.
        return [results[index] for index in range(len(stages))]

    def _report(self, stage: int, note: str, share: float) -> None:
        if self._errors:
            raise CancelledError
        self._shares[stage] = share
        if self._show:
            self._show(int(sum(self._shares) * STEPS_PER_STAGE), note)
