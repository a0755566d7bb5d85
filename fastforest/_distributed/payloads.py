"""Values sent between processes, whose arrays arrive aligned as the engine needs them.

Dask rebuilds an array as a view of its message, wherever in that the bytes happen to start.
"""

import pickle
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import cloudpickle
import numpy as np
from numpy.typing import NDArray

Content = TypeVar("Content")
ALIGNMENT = np.dtype(np.float64).itemsize


@dataclass(frozen=True)
class AlignedPayload(Generic[Content]):
    """Holds a value. Pickling copies none of its arrays, and unpickling only those that are misplaced."""

    content: Content

    def __reduce__(self) -> tuple[Any, ...]:
        buffers: list[pickle.PickleBuffer] = []
        frame = cloudpickle.dumps(self.content, protocol=5, buffer_callback=buffers.append)
        return _received, (frame, [np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers])


def _received(frame: bytes, buffers: list[NDArray[np.uint8]]) -> AlignedPayload[Any]:
    aligned = [buffer.copy() if buffer.ctypes.data % ALIGNMENT else buffer for buffer in buffers]
    return AlignedPayload(pickle.loads(frame, buffers=aligned))
