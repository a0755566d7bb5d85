"""The spellings of a column's numbers that an export reads. `predict`'s own parser checks each."""

import re
from dataclasses import dataclass
from functools import cached_property

from fastforest._input.containers.objects import read_text
from fastforest._input.text.parsing import parse
from fastforest._input.text.reading import Reading
from fastforest._input.text.units import CURRENCY_NAMES, CURRENCY_SIGNS, DASHES, SYNONYMS, Affix, read_affix

# What may stand beside a number's unit, and is no part of it.
TRIMMED = f"+-{DASHES}().," + "".join(filter(str.isspace, map(chr, range(0x3001))))


@dataclass(frozen=True)
class Spellings:
    """What may stand around and inside the numbers of a column that has this reading."""

    reading: Reading

    @cached_property
    def affixes(self) -> dict[tuple[str, str], Affix]:
        """The meaning of the text before and after a number, without spaces."""
        pairs = []
        units = self.reading.units
        for unit in dict.fromkeys(["", *units, *(unit.strip("()") for unit in units)]):
            names = [unit, *(name for name, usual in SYNONYMS.items() if usual == unit)]
            names += [unit + ending for ending in ("s", ".", "s.") if unit]
            for name in names:
                for cut in [0] if self.ending else range(len(name) + 1):
                    start, end = name[:cut], name[cut:]
                    pairs += [(start, end), (start + "-", end), ("-" + start, end), ("+" + start, end)]
            for name in () if self.ending else names:
                pairs += [(name, "-"), ("", name + "-")]
                pairs += [("(" + name, ")"), (name + "(", ")"), ("(", name + ")"), ("(", ")" + name)]
        found = {pair: (affix := read_affix(*pair)) and affix.under(self.reading) for pair in pairs}
        return {pair: affix for pair, affix in found.items() if affix and not re.search("[0-9]", pair[0])}

    @property
    def ending(self) -> str:
        """The unit, if it has digits of its own, as m2 does."""
        return next((unit for unit in self.reading.units if re.search("[0-9]", unit)), "")

    @cached_property
    def words(self) -> list[str]:
        """All that `predict` takes around a number, but for `signs`, once `TRIMMED` is off both parts."""
        names = [*self.reading.units, *SYNONYMS, *(() if any(self.reading.units) else CURRENCY_NAMES)]
        spelled = [name.strip("()") + ending for name in names for ending in ("", "s")]
        cuts = [(name[:cut], name[cut:]) for name in spelled for cut in range(len(name) + 1)]
        return sorted({"", *(before.strip(TRIMMED) + after.strip(TRIMMED) for before, after in cuts)})

    @property
    def signs(self) -> str:
        """The signs of the currencies that a column with no unit takes."""
        return "" if any(self.reading.units) else CURRENCY_SIGNS + "%"

    def value_of(self, number: str) -> float | None:
        """Return what `predict` makes of a number, if that is the same in every unit."""
        parsed = parse(
            read_text([f"{number} {unit}" for unit in {"", *self.reading.units}]), "number", self.reading
        )
        values = set(parsed.series.values[parsed.series.present()].tolist())
        return values.pop() if len(values) == 1 and not parsed.ambiguity else None
