"""What the readers of numbers and of times in text share.

SQLite has no regular expressions, and each database's own parser guesses differently. So the text is taken
apart with the trims and replacements that all of them have, and a spelling that is not known is an error.
"""

from collections.abc import Iterable

from fastforest._input.columns.column import Column
from fastforest._input.series import PLURALS
from fastforest.export._sql.dialects import Dialect

DIGITS = "0123456789"


class Steps:
    """The steps that compute one feature. Each is expressions by name, over the names of the steps before."""

    def __init__(self, column: Column, position: int, where: str, dialect: Dialect) -> None:
        self.column, self.position, self.where, self.dialect = column, position, where, dialect
        self.steps: list[dict[str, str]] = []

    def add(self, **expressions: str) -> list[str]:
        """Add a step, and return its names, each of which ends in the feature's position."""
        self.steps.append({f"{stem}{self.position}": own for stem, own in expressions.items()})
        return list(self.steps[-1])

    def stop(self, text: str, wanted: str = "") -> str:
        """Return a float64 expression that stops the query, and says how to convert the column."""
        advice = f"fastforest: convert {self.where} to {wanted or PLURALS[self.column.holds]}."
        return self.dialect.fail(f"{self.listed([f'{advice} This query cannot read '])} || {text}")

    def otherwise(self, text: str, words: list[str], is_stray: str = "FALSE") -> str:
        """Return the last arms, for unread text. It is missing only if it surely is to `predict`."""
        has_digit = self.dialect.has_digit(text)
        is_missing = f"CASE WHEN {has_digit} THEN {is_stray} ELSE lower({text}) NOT LIKE '%inf%' END"
        is_missing += f" OR {text} IN ({self.listed(words)})" if words else ""
        return f"WHEN {text} IS NULL OR {is_missing} THEN NULL ELSE {self.stop(text)}"

    def listed(self, texts: Iterable[str]) -> str:
        """Return texts as literals."""
        return ", ".join(self.dialect.literal(text, self.where) for text in texts)

    def replaced(self, text: str, olds: Iterable[str], new: str = "") -> str:
        """Return the expression for a text in which each of some parts is replaced."""
        for old in olds:
            text = f"replace({text}, {self.listed([old, new])})"
        return text

    def shape(self, text: str) -> str:
        """Return the expression for a text with a 9 for each digit."""
        return self.replaced(text, DIGITS[:-1], "9")


def before(text: str, end: str) -> str:
    """Return the expression for a text without its end."""
    return f"substr({text}, 1, length({text}) - length({end}))"
