"""`predict --reasons`: each row's largest SHAP values, with their columns and the file's own cells."""

from typing import Any

import numpy as np

from fastforest._cli.columns import Cells, written_cells
from fastforest._cli.output import escape_formula
from fastforest._input.containers.indexing import take_cells
from fastforest._input.targets.labels import Labels, find_labels
from fastforest._model.links import Floats
from fastforest.inspection._shap import explainable_state, shap_values

FIELDS = ("column", "value", "shap")


def reason_columns(model: Any, X: Any, cells: list[Cells], predicted: Labels, n_reasons: int) -> list[Any]:
    """Return the reasons' columns, each with its name. A row with too few reasons has None for the rest."""
    values, names = _explained(model, X, predicted), model._fitted.schema.column_names()
    # A stable sort gives a tie to the model's first column.
    largest = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :n_reasons]
    amounts = np.take_along_axis(values, largest, axis=1)
    largest[amounts == 0] = -1
    table = np.full((*largest.shape, len(FIELDS)), None)
    for at in np.unique(largest[largest >= 0]).tolist():
        rows, ranks = np.nonzero(largest == at)
        texts = written_cells(take_cells(cells[at], rows))
        subject = f"Some text of column {names[at]!r}"
        cell_of = {text: escape_formula(text, subject) for text in {names[at], *texts}}
        table[rows, ranks, 0] = cell_of[names[at]]
        table[rows, ranks, 1] = np.array(list(map(cell_of.__getitem__, texts)), object)
        table[rows, ranks, 2] = amounts[rows, ranks]
    header = [f"reason_{rank + 1}_{field}" for rank in range(largest.shape[1]) for field in FIELDS]
    return list(zip(header, table.reshape(len(table), -1).T.tolist(), strict=True))


def _explained(model: Any, X: Any, predicted: Labels) -> Floats:
    """Return one score's SHAP values: the only one, the second of two classes, or the predicted class."""
    state = explainable_state(model, "--reasons")
    if (n_outputs := len(state.classes) or state.aggregation.width) > 1:
        raise ValueError(
            f"--reasons explains one output, but this model has {n_outputs:,}. "
            "In Python, fastforest.inspection.shap_values explains them all."
        )
    values = np.atleast_3d(shap_values(model, X).values)
    if values.shape[2] <= 2:
        return values[:, :, -1]
    return values[np.arange(len(values)), :, find_labels(predicted, state.classes[0])]
