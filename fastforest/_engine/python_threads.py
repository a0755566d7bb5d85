"""Python functions that release the GIL, run side by side."""

from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from threading import Event
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], n_threads: int, failed: Event | None = None
) -> list[Result]:
    """Return each item's result, or raise the error of the first item that has one.

    An error or an interrupt sets `failed`. A long call may watch that, and give up with CancelledError.
    """
    waiting, failed = enumerate(items), failed or Event()
    results: dict[int, Result] = {}
    errors: dict[int, BaseException] = {}

    def work_through() -> None:
        for index, item in waiting:
            try:
                results[index] = function(item)
            except BaseException as error:
                if not (failed.is_set() and isinstance(error, CancelledError)):
                    errors[index] = error
                failed.set()
            if failed.is_set():
                return

    with ThreadPoolExecutor(n_threads) as pool:
        try:
            # The caller works too, so a system that refuses more threads only costs time.
            with suppress(RuntimeError):
                for _ in range(min(n_threads, len(items)) - 1):
                    pool.submit(copy_context().run, work_through)  # NumPy's settings are in the context.
            work_through()
            pool.shutdown()
        except BaseException:
            failed.set()
            raise
    if errors:
        try:
            raise errors[min(errors)]
        finally:
            errors.clear()  # Their tracebacks refer to this frame.
    return [results[index] for index in range(len(items))]
