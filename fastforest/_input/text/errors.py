"""The faults of a later table's text. They keep their parts, so that the command line can reword them."""

from typing import Any

from fastforest._input.columns.column import Column
from fastforest._input.messages import quoted
from fastforest._input.series import PLURALS
from fastforest._input.text.parsed import Ambiguity


class StrayTextError(ValueError):
    """A column of numbers or times now holds other text."""

    def __init__(self, where: str, column: Column, cell: str, row: int) -> None:
        held = PLURALS[column.holds] + (f" written as {column.date_format}" if column.date_format else "")
        super().__init__(
            f"{where} held {held} in fit but now holds text ({quoted(cell)}, row {row}). "
            f"Convert it to {PLURALS[column.holds]}, with a missing value wherever that cannot be done."
        )
        self.where, self.column, self.cell, self.row = where, column, cell, row

    def __reduce__(self) -> tuple[Any, ...]:
        return ValueError, self.args


class AmbiguousTextError(ValueError):
    """A column's text can be read in several ways, and training does not say which."""

    def __init__(self, where: str, ambiguity: Ambiguity) -> None:
        super().__init__(f"{where} {ambiguity.cause()}. Convert it first, with {ambiguity.remedy()}.")
        self.where, self.ambiguity = where, ambiguity

    def __reduce__(self) -> tuple[Any, ...]:
        return ValueError, self.args
