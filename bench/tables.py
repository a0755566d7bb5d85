"""The tables to measure on: generated, bundled with scikit-learn, or the user's own Parquet files."""

import os
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from sklearn.datasets import load_diabetes, load_digits, make_classification, make_friedman1
from sklearn.model_selection import train_test_split

DATA_VARIABLE = "FASTFOREST_DATA"
LABEL = "target"
# The time to fit a smaller file is mostly the overhead of the call, which the bundled tables show already.
FEWEST_ROWS = 4000

BUILT_IN = {
    "classification": {
        "digits": partial(load_digits, return_X_y=True),
        "clusters": partial(make_classification, 20_000, 20, n_informative=10, flip_y=0.05, random_state=0),
    },
    "regression": {
        "diabetes": partial(load_diabetes, return_X_y=True),
        "friedman": partial(make_friedman1, 10_000, noise=1.0, random_state=0),
    },
}


class Split(NamedTuple):
    X_train: np.ndarray
    X_test: np.ndarray
    y_train: np.ndarray
    y_test: np.ndarray


def parquet_files():
    """Map the name of each table in the user's folder to its path."""
    folder = os.environ.get(DATA_VARIABLE)
    if not folder:
        return {}
    files = {path.stem: path for path in sorted(Path(folder).glob("*.parquet"))}
    if not files:
        raise FileNotFoundError(f"{DATA_VARIABLE} is {folder!r}, which is not a folder of .parquet files.")
    return files


def task_of(path):
    """Tell regression, whose label is a float, from classification."""
    schema = pq.read_schema(path)
    if LABEL not in schema.names:
        raise ValueError(f"{path} has no column {LABEL!r}. Give its label column that name.")
    return "regression" if schema.field(LABEL).type in ("float", "double") else "classification"


def names(task):
    """List the tables for a task. A file takes the place of a built-in table of the same name."""
    files = parquet_files()
    return [name for name in BUILT_IN[task] if name not in files] + [
        name
        for name, path in files.items()
        if task_of(path) == task and pq.read_metadata(path).num_rows >= FEWEST_ROWS
    ]


def read_parquet(path):
    """Return float64 features, with text as integer codes and nulls as NaN, and numeric labels."""
    frame = pd.read_parquet(path)
    labels = frame.pop(LABEL)
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].astype("category").cat.codes.replace(-1, np.nan)
    if task_of(path) == "classification":
        labels = labels.astype("category").cat.codes
    return frame.to_numpy(np.float64, na_value=np.nan), labels.to_numpy()


@cache
def load(task, name):
    """Shuffle a table and hold out a fifth, in a form that no peer has to convert or refuse."""
    files = parquet_files()
    X, y = read_parquet(files[name]) if name in files else BUILT_IN[task][name]()
    X = np.where(np.isnan(X), np.nanmin(X) - 1, X).astype(np.float32, order="C")
    return Split(*train_test_split(X, y, test_size=0.2, random_state=0))
