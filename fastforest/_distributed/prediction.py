"""Lazy predictions, partition by partition, whose types and shapes are read from the model."""

import pickle
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import cloudpickle
import dask.array as da
import numpy as np
import pandas as pd
from dask import delayed
from numpy.typing import NDArray

from fastforest._distributed.arguments import constant
from fastforest._distributed.notices import Notices
from fastforest._distributed.partitions import count_rows, in_whole_rows, is_partitioned, take_rows
from fastforest._distributed.tasks import altered
from fastforest._estimator.base import Estimator
from fastforest._input.labels import label_table
from fastforest._input.messages import caught_warnings
from fastforest._input.schema import Schema
from fastforest._input.table import Table
from fastforest._input.unread import open_table

# A table in memory is cut into partitions of about this many cells.
CELLS_A_PARTITION = 2**21


class Answer(NamedTuple):
    """A method of the model, and an array of no rows that is like what it returns."""

    method: str
    empty: NDArray[Any]


@dataclass(frozen=True)
class Sent:
    """What the tasks of one prediction share."""

    model: Estimator
    notices: Notices


def labels_or_numbers(model: Estimator) -> Answer:
    """Describe what `predict` returns."""
    classes, n_outputs = model._fitted.classes, model.n_outputs_
    empty = label_table(classes, np.empty((0, n_outputs), np.intp)) if classes else np.empty((0, n_outputs))
    return Answer("predict", empty[:, 0] if n_outputs == 1 else empty)


def probabilities(model: Estimator) -> Answer:
    """Describe what `predict_proba` returns, with all outputs side by side."""
    return Answer("predict_proba", np.empty((0, sum(model._fitted.n_classes))))


def predict_lazily(model: Estimator, X: Any, answer: Answer) -> Any:
    """Return the answers as a Dask array or, for a Dask frame, as a frame or series with its index."""
    schema = model._fitted.schema
    # Dask runs a task on each thread. The bytes are a snapshot, which a later fit leaves alone.
    sent = delayed(
        partial(pickle.loads, cloudpickle.dumps(Sent(altered(model, n_jobs=1), Notices()))), pure=False
    )()
    width, dtype = answer.empty.shape[1:], answer.empty.dtype
    ask = partial(_ask, answer)
    if not is_partitioned(X, "X"):
        table = open_table(X)[1]
        schema.match(Table(table))
        n_rows, step = table.shape[0], max(CELLS_A_PARTITION // schema.n_columns, 1)
        runs = (np.arange(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
        lazy = (
            (delayed(ask, pure=False)(constant(take_rows(table, rows)), sent), len(rows)) for rows in runs
        )
        return da.concatenate(
            [da.from_delayed(part, (size, *width), meta=answer.empty) for part, size in lazy]
        )
    _check_columns(schema, X)
    if isinstance(X, da.Array):
        X = in_whole_rows(X, "X")
        shape = {"chunks": (X.chunks[0], width)} if width else {"drop_axis": 1}
        return X.map_blocks(ask, sent, dtype=dtype, meta=answer.empty, **shape)
    # Left to itself, pandas would find a type for objects in each partition, and none in an empty one.
    classes = model._fitted.classes
    if dtype.kind in "OUT":
        dtype = pd.Series(np.concatenate([labels.astype(object) for labels in classes])).dtype
    ask_frame = partial(_ask_frame, answer, dtype)
    return X.map_partitions(ask_frame, sent, meta=ask_frame(X._meta, None), enforce_metadata=False)


def _check_columns(schema: Schema, X: Any) -> None:
    """Refuse the wrong columns now, and not when the result is computed."""
    if X.ndim != 2:
        raise ValueError("X must be 2-D, rows by columns. Make one column with to_frame() or X[:, None].")
    if not isinstance(X, da.Array):
        schema.match(Table(pd.DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)))
    elif not np.isnan(X.shape[1]):
        schema.match(Table(np.zeros((1, X.shape[1]))))


def _ask(answer: Answer, part: Any, sent: Any) -> NDArray[Any]:
    if not count_rows(part):
        return answer.empty
    with caught_warnings() as caught:
        values = getattr(sent.model, answer.method)(part)
    sent.notices.show(caught)
    return np.hstack(values) if isinstance(values, list) else values


def _ask_frame(answer: Answer, dtype: Any, part: Any, sent: Any) -> Any:
    values = _ask(answer, part, sent)
    if values.ndim == 1:
        return pd.Series(values, part.index, dtype, name="prediction")
    return pd.DataFrame(values, part.index, dtype=dtype)


def name_classes(shares: Any, classes: tuple[NDArray[Any], ...]) -> Any:
    """Return the probabilities of each output on their own, with a frame's columns named for the classes."""
    outputs, start = [], 0
    for labels in classes:
        columns = slice(start, start := start + len(labels))
        if isinstance(shares, da.Array):
            outputs.append(shares[:, columns])
        else:
            name = partial(_name_columns, columns, labels)
            outputs.append(shares.map_partitions(name, meta=name(shares._meta), enforce_metadata=False))
    return outputs[0] if len(outputs) == 1 else outputs


def _name_columns(columns: slice, labels: NDArray[Any], shares: Any) -> Any:
    return shares.iloc[:, columns].set_axis(labels, axis=1)
