"""A table whose columns are already `Series`, as the command line reads a file's."""

from dataclasses import dataclass, replace
from typing import Any, Self

from numpy.typing import NDArray

from fastforest._input.series import Series


@dataclass(frozen=True)
class SeriesFrame:
    """Columns of one length, and their names."""

    names: list[str]
    columns: list[Series]

    def __len__(self) -> int:
        return self.columns[0].n_rows

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self), len(self.columns)

    def take(self, rows: NDArray[Any]) -> Self:
        """Return some rows."""
        return replace(self, columns=[series.take(rows) for series in self.columns])


def columns(frame: SeriesFrame) -> list[Series]:
    """Return the columns."""
    return frame.columns


def read(column: Series, where: str) -> Series:
    """Return the column as it is."""
    return column


def peek(column: Series) -> None:
    """Return None, since the column is to be read."""
