"""The nodes that compute a date's views, and that read whole numbers in text."""

import numpy as np
from onnx import TensorProto

from fastforest._input.columns.views import View
from fastforest._input.temporal import DAY
from fastforest._input.text.numbers import CURRENCY
from fastforest.export._onnx.graph import ML, Graph, tensor
from fastforest.export._portable import check_texts

_PLAIN = r"\s*[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?\s*|\s*[-+]?(?i:inf(inity)?)\s*"
# Whatever else `predict` might take for a number.
_AFFIX = rf"[\s\pZ()%]|{CURRENCY}"
_FORMATTED = rf"({_AFFIX}|[-+\x{{2212}}])*[.,]?[0-9][0-9.,'\x{{2019}}\pZ]*([eE][-+]?[0-9]+)?({_AFFIX})*"


def calendar_view(graph: Graph, seconds: str, view: View, origin: int) -> str:
    """Take the steps of `View.of_seconds`, in integers, which no optimiser rounds."""

    def remainder(value: str, divisor: int) -> str:
        return graph.add("Mod", value, divisor)

    def without_cycles(day: str, length: int, last: int) -> str:
        n_cycles = graph.add("Sub", graph.add("Div", day, length), graph.add("Div", day, last))
        return graph.add("Sub", day, graph.add("Mul", n_cycles, length))

    is_missing = graph.add("IsNaN", seconds)
    whole = graph.add("Floor", graph.add("Where", is_missing, 0.0, seconds))
    local = graph.add("Add", graph.add("Cast", whole, to=TensorProto.INT64), origin + view.offset)
    found = remainder(local, DAY)
    if view.kind != "time_of_day":
        days = graph.add("Div", graph.add("Sub", local, found), DAY)
        if view.kind == "weekday":
            found = remainder(graph.add("Add", days, 3), 7)
        else:
            day = without_cycles(remainder(graph.add("Add", days, 134_774), 146_097), 36_524, 146_096)
            found = graph.add("Add", without_cycles(remainder(day, 1461), 365, 1460), 1)
    return graph.add("Where", is_missing, np.nan, graph.add("Cast", found, to=TensorProto.DOUBLE))


def parse_digits(graph: Graph, texts: str, words: list[str] | None, where: str) -> str:
    """Return plain numbers in text, with NaN for a word. A number such as 1,234 makes the run fail."""
    is_unreadable = graph.add("RegexFullMatch", texts, pattern=_FORMATTED)
    if words:
        check_texts(words, where, "ONNX")
        tables = {"keys_tensor": tensor(words, object), "values_tensor": tensor([0] * len(words), np.int64)}
        is_new = graph.add("LabelEncoder", texts, domain=ML, default_tensor=tensor([1], np.int64), **tables)
        is_unreadable = graph.add("And", is_unreadable, graph.add("Cast", is_new, to=TensorProto.BOOL))
    # The cast would read 1,234 as 1, but it does refuse a word.
    choices = np.array(["NaN", "not a plain number"], object)
    other = graph.add("Gather", choices, graph.add("Cast", is_unreadable, to=TensorProto.INT64))
    plain = graph.add("Where", graph.add("RegexFullMatch", texts, pattern=_PLAIN), texts, other)
    return graph.add("Cast", plain, to=TensorProto.DOUBLE)
