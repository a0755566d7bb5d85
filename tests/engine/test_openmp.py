"""Forks, bound threads and limits on threads, each in a new interpreter, since OpenMP starts only once.

These run on the runtime that the build uses. Set FASTFOREST_TEST_LIBOMP to the path of a libomp.so to run
them again with LLVM's in the place of GNU's, as conda may put it.
"""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from textwrap import dedent

import joblib
import pytest
from support.processes import TIMEOUT_SECONDS, limits_memory
from support.systems import python_command

from fastforest._engine.parallel import HAS_OPENMP

pytestmark = pytest.mark.skipif(not HAS_OPENMP or sys.platform != "linux", reason="needs OpenMP and /proc")

TOOLS = """
import os, threading, traceback
import numpy as np
from fastforest import RandomForestRegressor

X = np.random.default_rng(0).random((2000, 4))

def fit(n_jobs):
    model = RandomForestRegressor(16, max_depth=4, n_jobs=n_jobs, random_state=0)
    return model.fit(X, X[:, 0]).predict(X).tobytes()

def threads():
    return set(map(int, os.listdir("/proc/self/task")))

def threads_started_by(n_jobs):
    before = threads()
    assert fit(n_jobs) == expected
    return threads() - before

def in_fork(work):
    if (child := os.fork()) == 0:
        try:
            work()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, "the child failed"

expected = fit(1)
"""
LIBOMP = os.environ.get("FASTFOREST_TEST_LIBOMP")


@pytest.fixture(params=["as built", *(["libomp"] if LIBOMP else [])])
def run(request, tmp_path):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "GOMP_", "KMP_"))
    }
    environment |= {"OPENBLAS_NUM_THREADS": "1", "OMP_WAIT_POLICY": "passive"}
    if request.param == "libomp":
        (tmp_path / "libgomp.so.1").symlink_to(LIBOMP)
        environment["LD_LIBRARY_PATH"] = str(tmp_path)

    def run_program(program, first="", **variables):
        command = python_command(dedent(first) + TOOLS + dedent(program))
        with subprocess.Popen(
            command, env=environment | variables, stderr=subprocess.PIPE, text=True, start_new_session=True
        ) as process:
            try:
                errors = process.communicate(timeout=TIMEOUT_SECONDS)[1]
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        assert process.returncode == 0, errors

    return run_program


def test_a_fork_spares_a_parent_of_two_python_threads_and_keeps_threadpoolctls_limit(run):
    program = """
    from concurrent.futures import ThreadPoolExecutor
    from threadpoolctl import threadpool_limits
    from fastforest._engine.parallel import default_threads

    assert os.environ["KMP_INIT_AT_FORK"] == "FALSE"

    def child():
        assert default_threads() == 3
        assert len(threads_started_by(2)) == 1

    with ThreadPoolExecutor(1) as other, threadpool_limits(3, "openmp"):
        for _ in range(3):
            assert fit(2) == other.submit(fit, 2).result() == expected
            in_fork(child)
            assert default_threads() == 3
        assert fit(2) == other.submit(fit, 2).result() == expected
    """
    run(program, first="import sklearn", OMP_NUM_THREADS="5")


def test_a_child_can_fit_though_the_runtime_started_before_our_import(run):
    first = """
    import ctypes, importlib.util, pathlib, sklearn
    package = pathlib.Path(importlib.util.find_spec("fastforest").origin).parent
    ctypes.CDLL(str(next(package.glob("_engine/parallel.*.so")))).omp_get_max_threads()
    """
    program = """
    assert fit(2) == expected
    in_fork(lambda: threads_started_by(2))
    assert fit(2) == expected
    """
    run(program, first)


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="needs two cores")
@pytest.mark.parametrize("first", ["fastforest", "sklearn"])
def test_bound_threads_use_every_core(run, first):
    cores = sorted(os.sched_getaffinity(0))[:2]
    program = f"""
    (worker,) = threads_started_by(None)
    assert os.sched_getaffinity(0) | os.sched_getaffinity(worker) == {set(cores)}
    assert len(os.sched_getaffinity(worker)) == 1
    """
    first = f"import os; os.sched_setaffinity(0, {cores}); import {first}"
    run(program, first, OMP_PROC_BIND="true", OMP_PLACES="threads")


@pytest.mark.skipif(
    not hasattr(os, "geteuid") or os.geteuid() != 0,
    reason="the limit counts all of a user's threads, so this needs root to become a user who has no others",
)
def test_a_limit_on_threads_does_not_end_the_process(run):
    program = """
    import resource
    from concurrent.futures import ThreadPoolExecutor

    def fit_with_room_for(n_threads, n_callers):
        os.setuid(40_000 + os.getpid() % 20_000)
        limit = 1 + n_callers + n_threads
        resource.setrlimit(resource.RLIMIT_NPROC, (limit, limit))
        together = threading.Barrier(n_callers)

        def call(_):
            together.wait()
            return fit(8)

        with ThreadPoolExecutor(n_callers) as callers:
            assert list(callers.map(call, range(n_callers))) == [expected] * n_callers

    for n_threads in (0, 1, 3, 5, 6):
        for n_callers in (1, 1, 3):
            in_fork(lambda: fit_with_room_for(n_threads, n_callers))
    """
    run(program)


@limits_memory
def test_having_no_room_for_the_stacks_that_were_asked_for_does_not_end_the_process(run):
    program = """
    import resource
    size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (size + (3 << 29),) * 2)
    assert len(threads_started_by(8)) == 1
    """
    run(program, OMP_STACKSIZE="1G")
