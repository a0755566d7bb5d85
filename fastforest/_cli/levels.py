"""Matching a file's text to the levels that a model knows."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from fastforest._cli.messages import counted, quoted
from fastforest._input.column import Column
from fastforest._input.messages import warn


class Levels:
    """The levels of one column of text, and a count of the cells that were none of them."""

    def __init__(self, name: str, column: Column) -> None:
        self._name, self._n_unseen, self._example = name, 0, ""
        # A CSV file's cells come trimmed, but a model that was fitted elsewhere may have levels that are not.
        keys = list(map(str, column.keys))
        self._level_of = {key.strip(): key for key in keys} | {key: key for key in keys}

    def match(self, cells: Any) -> Any:
        """Return the level of each cell, or null."""
        encoded = cells.dictionary_encode()
        found = pa.array(list(map(self._level_of.get, encoded.dictionary.to_pylist())), pa.large_string())
        levels = found.take(encoded.indices)
        if n_unseen := levels.null_count - cells.null_count:
            self._example = self._example or encoded.dictionary.filter(pc.is_null(found))[0].as_py()
            self._n_unseen += n_unseen
        return levels

    def warn_of_unseen(self) -> None:
        """Warn if any cell was unknown: that is the only sign of a change of spelling."""
        if self._n_unseen:
            warn(
                f"Column {self._name!r} has {counted(self._n_unseen, 'cell')} that training never saw, "
                f"such as {quoted(self._example)}. The model takes them for missing."
            )
