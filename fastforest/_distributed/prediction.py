"""Lazy predictions, partition by partition, whose types and shapes are read from the model."""

import pickle
from functools import partial
from typing import Any
from uuid import uuid4

import cloudpickle
import dask.array as da
import numpy as np
import pandas as pd
from dask import delayed
from dask.distributed import Event, Lock, get_worker
from numpy.typing import NDArray
from sklearn.base import is_outlier_detector

from fastforest._distributed.arguments import subject_of
from fastforest._distributed.cluster import constant
from fastforest._distributed.partitions import count_rows, in_whole_rows, is_partitioned, take_rows
from fastforest._estimator.base import Estimator
from fastforest._estimator.snapshots import snapshot
from fastforest._input.containers.table import Table
from fastforest._input.messages import Caught, caught_warnings, warn
from fastforest._input.schema import Schema, open_table
from fastforest._input.targets.labels import label_table

# A table in memory is cut into partitions of about this many cells.
CELLS_PER_PARTITION = 2**21


class WarningLog:
    """What one lazy prediction has warned of. Its tasks on one worker share this object."""

    def __init__(self) -> None:
        self._name = f"fastforest-{uuid4().hex}"
        self._shown: dict[str, object] = {}

    def show(self, caught: list[Caught]) -> None:
        """Pass on those of a partition's warnings that no other has given, to the client if there is one."""
        for message, category in caught:
            subject, claim = subject_of(message), object()
            if self._shown.setdefault(subject, claim) is not claim:
                continue
            try:
                worker = get_worker()
            except ValueError:
                warn(message, category)
                continue
            with Lock(self._name):
                if not (shown := Event(f"{self._name} {subject}")).is_set():
                    shown.set()
                    worker.log_event("warn", message)


def _empty_output(model: Estimator, method: str) -> NDArray[Any]:
    """Return an array of no rows, with the type and width of the method's result."""
    if method == "predict_proba":  # All outputs are side by side.
        return np.empty((0, sum(model._fitted.n_classes)))
    if is_outlier_detector(model):
        return np.empty(0, np.int64 if method == "predict" else np.float64)
    classes, n_outputs = model._fitted.classes, model.n_outputs_
    empty = label_table(classes, np.empty((0, n_outputs), np.intp)) if classes else np.empty((0, n_outputs))
    return empty[:, 0] if n_outputs == 1 else empty


def predict_lazily(model: Estimator, X: Any, method: str) -> Any:
    """Return the predictions as a Dask array or, for a Dask frame, as a frame or series with its index."""
    empty, schema = _empty_output(model, method), model._fitted.schema
    # Dask runs a task on each thread. The bytes are a snapshot, which a later fit leaves alone.
    pickled = cloudpickle.dumps((snapshot(model, n_jobs=1), WarningLog()))
    sent = delayed(partial(pickle.loads, pickled), pure=False)()
    width, dtype = empty.shape[1:], empty.dtype
    predict = partial(_predict_partition, method, empty)
    if not is_partitioned(X, "X"):
        table = open_table(X)[1]
        schema.match(Table(table))
        n_rows, step = table.shape[0], max(CELLS_PER_PARTITION // schema.n_columns, 1)
        runs = (np.arange(start, min(start + step, n_rows)) for start in range(0, n_rows, step))
        lazy = (
            (delayed(predict, pure=False)(constant(take_rows(table, rows)), sent), len(rows)) for rows in runs
        )
        return da.concatenate([da.from_delayed(part, (size, *width), meta=empty) for part, size in lazy])
    _check_columns(schema, X)
    if isinstance(X, da.Array):
        X = in_whole_rows(X, "X")
        shape = {"chunks": (X.chunks[0], width)} if width else {"drop_axis": 1}
        return X.map_blocks(predict, sent, dtype=dtype, meta=empty, **shape)
    # Left to itself, pandas would find a type for objects in each partition, and none in an empty one.
    classes = model._fitted.classes
    if dtype.kind in "OUT":
        dtype = pd.Series(np.concatenate([labels.astype(object) for labels in classes])).dtype
    predict_frame = partial(_predict_frame, method, empty, dtype)
    return X.map_partitions(predict_frame, sent, meta=predict_frame(X._meta, None), enforce_metadata=False)


def _check_columns(schema: Schema, X: Any) -> None:
    """Refuse the wrong columns now, and not when the result is computed."""
    if X.ndim != 2:
        raise ValueError("X must be 2-D, rows by columns. Make one column with to_frame() or X[:, None].")
    if not isinstance(X, da.Array):
        schema.match(Table(pd.DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)))
    elif not np.isnan(X.shape[1]):
        schema.match(Table(np.zeros((1, X.shape[1]))))


def _predict_partition(method: str, empty: NDArray[Any], part: Any, sent: Any) -> NDArray[Any]:
    if not count_rows(part):
        return empty
    model, warning_log = sent
    with caught_warnings() as caught:
        values = getattr(model, method)(part)
    warning_log.show(caught)
    return np.hstack(values) if isinstance(values, list) else values


def _predict_frame(method: str, empty: NDArray[Any], dtype: Any, part: Any, sent: Any) -> Any:
    values = _predict_partition(method, empty, part, sent)
    if values.ndim == 1:
        name = "score" if method == "score_samples" else "prediction"
        return pd.Series(values, part.index, dtype, name)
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
