"""From `n_jobs` to a number of threads."""

import os
from functools import cache

import joblib

from fastforest._engine import parallel
from fastforest._engine.affinity import bound_cores, running_on
from fastforest._estimator.checks import check_parameter

# A failed thread creation ends the process, so n_jobs is capped: at twice the cores, or this if more.
LOWEST_CAP = 8


@cache
def _usable_cores() -> int:
    # joblib reads the container's CPU quota from files, which takes far longer than predicting a row.
    # It also counts the cores of the calling thread, which OMP_PROC_BIND narrows to one.
    with running_on(bound_cores(parallel.__file__)):
        return joblib.cpu_count()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_usable_cores.cache_clear)


def resolve_threads(n_jobs: int | None) -> int:
    """Return the number of threads that `n_jobs` asks for."""
    cores = _usable_cores()
    if n_jobs is None:
        return min(parallel.default_threads(), cores)
    check_parameter("n_jobs", n_jobs)  # It is often set between fit and predict.
    if n_jobs < 0:
        return max(cores + 1 + int(n_jobs), 1)
    return min(int(n_jobs), max(2 * cores, LOWEST_CAP))
