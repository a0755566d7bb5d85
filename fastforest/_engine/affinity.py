"""The cores that the process had before OpenMP bound the calling thread to one of them."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController

BINDING_VARIABLES = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"}


def binding_is_asked_for() -> bool:
    """Return whether the environment tells OpenMP where threads are to run."""
    return hasattr(os, "sched_setaffinity") and any(name in os.environ for name in BINDING_VARIABLES)


def cores_of_gnu_runtimes() -> set[int]:
    """Return the cores to which the loaded copies of GNU OpenMP, such as scikit-learn's, bind threads."""
    cores: set[int] = set()
    if not binding_is_asked_for():
        return cores
    for library in ThreadpoolController().select(prefix="libgomp").lib_controllers:
        runtime = ctypes.CDLL(library.filepath)
        for place in range(runtime.omp_get_num_places()):
            ids = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
            runtime.omp_get_place_proc_ids(place, ids)
            cores.update(ids)
    return cores


@contextmanager
def running_on(cores: set[int]) -> Iterator[None]:
    """Let the calling thread use these cores for a while. An empty set changes nothing."""
    if not cores:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
