"""A model's predictions as the cells of a CSV file."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from sklearn.base import is_outlier_detector

from fastforest._input.columns.unseen import uncounted
from fastforest._input.messages import quoted, warn
from fastforest._input.targets.labels import label_list
from fastforest._learners.survival.state import SurvivalState

# What a spreadsheet would compute. A lone sign, or one before a number or a word (+, -1, +ve), is a label.
_FORMULA = re.compile(r"\s*(=.|[-+@](?![\w .,]*\Z|[-+]*\Z|[\d.]+e[-+]\d+\Z))", re.DOTALL)


def header(model: Any, probabilities: bool, times: list[float]) -> list[str]:
    """Return the names of the output's columns. With several outputs, each has its number, from 1."""
    if is_outlier_detector(model):
        return ["prediction", "score"]
    state = model._fitted
    if isinstance(state, SurvivalState):
        return ["risk", *(f"survival_{time:.15g}" for time in times)]
    tags = [f"_{output + 1}" for output in range(state.n_outputs)] if state.n_outputs > 1 else [""]
    names = [f"prediction{tag}" for tag in tags]
    if probabilities:
        for tag, classes in zip(tags, state.classes, strict=True):
            names += [f"probability{tag}_{_text_of(label)}" for label in label_list(classes)]
    return names


def rows(model: Any, X: Any, probabilities: bool, times: list[float]) -> Iterable[Sequence[Any]]:
    """Return the output's row for each row of `X`."""
    if is_outlier_detector(model):
        offset = model.offset_
        return [(-1 if score < offset else 1, score) for score in model.score_samples(X).tolist()]
    outputs = model.predict(X).reshape(len(X), -1).T
    columns = [_label_cells(output) if model._fitted.classes else output.tolist() for output in outputs]
    with uncounted():
        shares = model.predict_proba(X) if probabilities else []
        for table in shares if isinstance(shares, list) else [shares]:
            columns += table.T.tolist()
        if times:
            columns += model.predict_survival_function(X, times=times).T.tolist()
    return zip(*columns, strict=True)


def _label_cells(predicted: Any) -> list[str]:
    labels = label_list(predicted)
    cell_of = {label: _cell_of(label) for label in dict.fromkeys(labels)}
    return list(map(cell_of.__getitem__, labels))


def _text_of(label: Any) -> str:
    return label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)


def _cell_of(label: Any) -> str:
    text = _text_of(label)
    if _FORMULA.match(text):
        warn(f"The label {quoted(text)} is written after an apostrophe, or a spreadsheet would compute it.")
        return f"'{text}"
    return text
