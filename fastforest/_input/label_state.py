"""Class labels and category levels as plain values and arrays, for the model file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def labels_to_state(labels: NDArray[Any]) -> dict[str, Any]:
    """Return a 1-D array of labels as plain values and arrays of fixed-size types."""
    if labels.dtype.kind in "OT":
        return {"type": "object", "values": labels.tolist()}
    return {"type": "array", "values": labels}


def labels_from_state(state: Any) -> NDArray[Any]:
    """Return the labels that `labels_to_state` described."""
    return np.array(state["values"], dtype=object if state["type"] == "object" else None)
