"""The cores that the process had before OpenMP bound the calling thread to one of them."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import ThreadpoolController

BINDING_VARIABLES = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"}


def bound_cores(*libraries: str) -> set[int]:
    """Return the cores to which these libraries' OpenMP binds threads, or none if it binds no thread.

    By default they are the loaded copies of GNU OpenMP, such as scikit-learn's.
    """
    cores: set[int] = set()
    if not hasattr(os, "sched_setaffinity") or BINDING_VARIABLES.isdisjoint(os.environ):
        return cores
    if not libraries:
        loaded = ThreadpoolController().select(prefix="libgomp").lib_controllers
        libraries = tuple(library.filepath for library in loaded)
    for runtime in map(ctypes.CDLL, libraries):
        if not hasattr(runtime, "omp_get_num_places") or not runtime.omp_get_proc_bind():
            continue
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
