"""Measure the memory of a fit in a child process, whose heap no earlier fit has grown. Linux only."""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from bench.contenders import make_model
from bench.timing import warm_up

STATUS = Path("/proc/self/status")


def status_mebibytes(field):
    fields = dict(line.split(":", 1) for line in STATUS.read_text().splitlines())
    return int(fields[field].removesuffix("kB")) / 1024


def fit_and_measure(folder, contender, learner, task):
    X, y = np.load(folder / "X.npy"), np.load(folder / "y.npy")
    model = make_model(contender, learner, task)
    warm_up(model, X, y)
    resident = status_mebibytes("VmRSS")
    model.fit(X, y)
    # getrusage would not do: its peak includes that of the parent process.
    return status_mebibytes("VmHWM") - resident


def peak_fit_mebibytes(contender, learner, task, X, y):
    """Return how far a fit raises resident memory above that of the libraries and the input."""
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, spawn) as child:
        # Unpickling an argument would hold it twice in the child, and so set a false peak.
        np.save(Path(folder, "X.npy"), X)
        np.save(Path(folder, "y.npy"), y)
        return child.submit(fit_and_measure, Path(folder), contender, learner, task).result()
