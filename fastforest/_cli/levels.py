"""Matching a file's text to the levels that a model knows."""

from typing import Any

import pyarrow as pa

from fastforest._input.column import Column


class Levels:
    """The levels of one column of text."""

    def __init__(self, column: Column) -> None:
        # A CSV file's cells come trimmed, but a model that was fitted elsewhere may have levels that are not.
        keys = list(map(str, column.code_of))
        self._level_of = {key.strip(): key for key in keys} | {key: key for key in keys}

    def match(self, cells: Any) -> Any:
        """Return the cells, with those that are a level spelled as the model has it."""
        encoded = cells.dictionary_encode()
        spelled = [self._level_of.get(cell, cell) for cell in encoded.dictionary.to_pylist()]
        return pa.array(spelled, pa.large_string()).take(encoded.indices)
