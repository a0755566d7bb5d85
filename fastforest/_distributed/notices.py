"""Warnings from a prediction's partitions, shown once for each column."""

from uuid import uuid4

from dask.distributed import Event, Lock, get_worker

from fastforest._input.messages import Caught, warn


class Notices:
    """What one lazy prediction has warned of. Its tasks on one worker share this object."""

    def __init__(self) -> None:
        self._name = f"fastforest-{uuid4().hex}"
        self._shown: dict[str, object] = {}

    def show(self, caught: list[Caught]) -> None:
        """Pass on those of a partition's warnings that no other has given, to the client if there is one."""
        for message, category in caught:
            # What follows the column's name differs from one partition to the next.
            subject, claim = message.partition(" has ")[0], object()
            if self._shown.setdefault(subject, claim) is not claim:
                continue
            try:
                worker = get_worker()
            except ValueError:
                warn(message, category)
                continue
            with Lock(self._name):
                if not (shown := Event(f"{self._name} {subject}")).is_set():
                    shown.set()
                    worker.log_event("warn", message)
