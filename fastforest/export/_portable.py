"""Column names and class labels as the plain values that other systems have."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastforest._input.labels import Labels, label_list
from fastforest._input.schema import Schema


def column_names(schema: Schema) -> list[str]:
    """Return the frame's names or labels, or else those that the other exports give an array's columns."""
    return list(schema.names or schema.labels or (f"feature_{at}" for at in range(schema.n_columns)))


def check_texts(texts: Iterable[str], where: str, system: str) -> None:
    """Refuse text that would be cut short or garbled on its way to another system."""
    for text in texts:
        if "\0" in text or text.encode(errors="replace").decode() != text:
            raise ValueError(
                f"{where} has a NUL or a lone surrogate ({text!r}), which {system} text cannot hold. "
                "Take it out, and fit again."
            )


def plain_labels(labels: Labels, system: str) -> list[Any]:
    """Return class labels as Python's text, booleans, integers or floats. Any other type is refused."""
    plain = label_list(labels) if labels.dtype.kind in "mM" else labels.tolist()
    plain = [label.item() if isinstance(label, np.str_ | np.bool_) else label for label in plain]
    for label in plain:
        if not isinstance(label, str | int | float):
            raise ValueError(
                f"The class {label!r} is a {type(label).__name__}, and an export to {system} predicts only "
                "text, booleans, integers and floats. Convert y to one of those, and fit again."
            )
    check_texts((label for label in plain if isinstance(label, str)), "A class", system)
    return plain
