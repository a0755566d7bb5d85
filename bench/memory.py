"""Measure the memory of a fit in a child process, whose heap no earlier fit has grown. Linux only."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from bench.timing import warm_up

STATUS = Path("/proc/self/status")
needs_proc = pytest.mark.skipif(not STATUS.exists(), reason="peak memory is read from Linux's /proc")


def status_mebibytes(field, status=STATUS):
    fields = dict(line.split(":", 1) for line in status.read_text().splitlines())
    return int(fields[field].removesuffix("kB")) / 1024


def fit_and_measure(folder, model):
    X = sparse.load_npz(folder / "X.npz") if (folder / "X.npz").exists() else np.load(folder / "X.npy")
    y = np.load(folder / "y.npy")
    warm_up(model, X, y)
    resident = status_mebibytes("VmRSS")
    model.fit(X, y)
    # getrusage would not do: its peak includes that of the parent process.
    return status_mebibytes("VmHWM") - resident


def peak_fit_mebibytes(model, X, y):
    """Return how far a fit raises resident memory above that of the libraries and the input."""
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as child:
        # Unpickling an argument would hold it twice in the child, and so set a false peak.
        (sparse.save_npz if sparse.issparse(X) else np.save)(Path(folder, "X"), X)
        np.save(Path(folder, "y.npy"), y)
        return child.submit(fit_and_measure, Path(folder), model).result()
