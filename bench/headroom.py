"""How far a forest's fit is from its limits: python -m bench.headroom TABLE...

A visit is one row of one node, for one drawn feature. No exact search can do less than gather that row's
rank, so the gathers of a fitted forest are replayed, alone, with the engine's own loop. The serial share is
the part of a one-thread fit that is spent outside the engine's parallel loop, which more cores cannot
shorten.
"""

import ctypes
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from scipy.stats import rankdata

from bench import contenders, tables
from fastforest._engine import parallel

KERNELS = Path(__file__).parents[1] / "fastforest" / "_engine" / "simd"
PADDING = 16
REPLAYED_TREES = 3
REPLAY = """
#include "scalar.h"
void replay(const void **ranks, const int *widths, const int *drawn, int n_drawn, const uint32_t *rows,
            const int *starts, int n_nodes, int32_t *keys) {
    for (int node = 0; node < n_nodes; node++)
        for (int i = 0; i < n_drawn; i++, drawn++)
            ff_gather(ranks[*drawn], widths[*drawn], rows + starts[node], starts[node + 1] - starts[node],
                      keys);
}
"""


def compile_replay(folder):
    library = Path(folder, "replay.so")
    command = ["cc", "-O3", "-shared", "-fPIC", f"-I{KERNELS}", "-xc", "-", "-o", library]
    subprocess.run(command, input=REPLAY, text=True, check=True)
    return ctypes.CDLL(str(library)).replay


def gather_seconds_and_visits(replay, forest, index, X, ranks):
    """Replay the gathers of one tree's inner nodes, with features drawn afresh."""
    tree, bag = forest.estimators_[index], np.unique(forest.estimators_samples_[index])
    paths = tree.decision_path(X[bag]).tocsc()[:, tree.tree_.children_left >= 0]
    n_nodes, n_drawn = paths.shape[1], tree.max_features_
    drawn = np.random.default_rng(0).random((n_nodes, X.shape[1])).argsort()[:, :n_drawn]
    addresses = np.array([column.ctypes.data for column in ranks], np.uintp)
    widths, drawn, rows, starts, keys = (
        np.ascontiguousarray(array, np.int32)
        for array in (
            [column.itemsize for column in ranks],
            drawn,
            np.pad(bag[paths.indices], (0, PADDING)),
            paths.indptr,
            np.zeros(len(X) + PADDING),
        )
    )
    arguments = addresses.ctypes, widths.ctypes, drawn.ctypes, n_drawn, rows.ctypes, starts.ctypes, n_nodes
    return min(timeit.repeat(lambda: replay(*arguments, keys.ctypes), number=1)), paths.nnz * n_drawn


def time_fit(forest, X, y):
    """Return the seconds of a fit, and those of them outside the parallel loop."""
    start, shared = time.perf_counter(), parallel.seconds_in_tasks()
    forest.fit(X, y)
    seconds = time.perf_counter() - start
    return seconds, seconds - (parallel.seconds_in_tasks() - shared)


def measure(replay, name):
    task = next(task for task in tables.BUILT_IN if name in tables.names(task))
    X, _, y, _ = tables.load(task, name)
    forest = contenders.make_model("fastforest", "RandomForest", task, threads=1)
    seconds, serial = min(time_fit(forest, X, y) for _ in range(3))
    ranks = [rankdata(column, "dense") for column in X.T]
    ranks = [column.astype(np.min_scalar_type(column.max())) for column in ranks]
    replays = [gather_seconds_and_visits(replay, forest, index, X, ranks) for index in range(REPLAYED_TREES)]
    gathering, visits = np.mean(replays, axis=0)
    print(
        f"{name:14} fit {1e9 * seconds / forest.n_estimators / visits:5.2f} ns a visit   "
        f"gather {1e9 * gathering / visits:5.2f} ns   serial {serial / seconds:5.1%}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        compiled = compile_replay(scratch)
        for table in sys.argv[1:]:
            measure(compiled, table)
