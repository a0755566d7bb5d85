"""The one parallel loop, which also watches for Ctrl-C and reports progress."""

import os
import re
import sys
import threading

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid

from fastforest._engine.affinity import bound_cores


cdef extern from "threads.h" nogil:
    bint FF_HAS_OPENMP
    int ff_default_threads()
    void ff_set_default_threads(int)
    double ff_seconds()
    bint ff_find_llvm_runtime()
    void ff_start_runtime()
    void ff_note_gnu_stack_bytes(size_t)
    void ff_before_fork()
    bint ff_after_fork_in_child()
    int ff_secure_team(int)
    void ff_team_has_started()
    void ff_nap()
    int ff_add(int*, int)
    int64_t ff_add_wide(int64_t*, int64_t)
    int ff_read(int*)
    bint ff_replace(int*, int, int)


# Polling takes the GIL. This is often enough for Ctrl-C to feel immediate.
cdef double POLL_SECONDS = 0.025
# Thread 0 spins this long for the others before it naps, since a nap outlasts many a short task.
cdef double SPIN_SECONDS = 0.002
# A crew's thread spins this often before it naps, which is some hundreds of microseconds.
cdef int SPINS = 1 << 19
# Waking a thread takes far less than this, unless another program has its core.
cdef double STALL_SECONDS = 0.001
cdef double ALONE_PER_STALL = 10, MOST_ALONE_SECONDS = 0.2
cdef double alone_until = 0, shareable_seconds = 0

HAS_OPENMP = FF_HAS_OPENMP


def default_threads():
    """Return the number of threads that OpenMP would use here."""
    return ff_default_threads()


def seconds_in_tasks():
    """Return the time that the parallel loop has run for. The benchmarks take the rest to be serial."""
    return shareable_seconds


def _start_llvm_runtime():
    """Have it prepare for forks, which scikit-learn turns off. It reads the setting once, as it starts."""
    given = os.environ.get("KMP_INIT_AT_FORK")
    os.environ["KMP_INIT_AT_FORK"] = "TRUE"
    # scikit-learn sets this too, but may not be imported yet. Without it, a second copy ends the process.
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "True")
    ff_start_runtime()
    if given is None:
        del os.environ["KMP_INIT_AT_FORK"]
    else:
        os.environ["KMP_INIT_AT_FORK"] = given
    bound_cores(__file__)  # Otherwise it looks for its cores after another runtime has bound this thread.


def _gnu_stack_bytes():
    """GNU's runtime cannot be asked, so read the settings as it does. 0 is the system's default."""
    for name in ("OMP_STACKSIZE", "GOMP_STACKSIZE"):
        size = re.fullmatch(r"\s*([0-9]+)\s*([bkmg]?)\s*", os.environ.get(name, "").lower())
        if size:
            return min(int(size[1]) << 10 * "bkmg".index(size[2] or "k"), sys.maxsize)
    return 0


_forking = threading.local()


def _before_fork():
    _forking.default_threads = ff_default_threads()
    ff_before_fork()


def _after_fork_in_child():
    if ff_after_fork_in_child():
        ff_set_default_threads(_forking.default_threads)  # A fresh start forgets threadpoolctl's limit.


if ff_find_llvm_runtime():
    _start_llvm_runtime()
else:
    ff_note_gnu_stack_bytes(_gnu_stack_bytes())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)


cdef struct Queue:
    Watch* watch
    Task task
    void* context
    int n_tasks
    int taken
    int busy
    double seconds  # from thread 0's first task to the end of the last


cdef class Watcher:
    """Runs tasks without the GIL, and raises whatever stopped them."""

    def __init__(self, progress=None):
        self.progress = progress
        self.watch.owner = <void*>self
        self.watch.next_poll = ff_seconds() + POLL_SECONDS

    cdef int run(self, Task task, void* context, int n_tasks, int n_threads, bint brief=False) except -1:
        global shareable_seconds
        cdef Queue queue = make_queue(&self.watch, task, context, n_tasks)
        cdef double start = ff_seconds()
        with nogil:
            if brief:
                run_tasks(&self.watch, task, context, n_tasks, n_threads)
            else:
                run_team(&queue, n_threads)
        shareable_seconds += ff_seconds() - start
        if self.watch.stopped:
            try:
                raise self.error or MemoryError("fastforest ran out of memory.")
            finally:
                self.error = None  # its traceback refers to this object
        if self.progress is not None:
            self.progress(self.watch.finished)
        return 0


cdef void poll(Watch* watch) noexcept with gil:
    cdef Watcher watcher = <Watcher>watch.owner
    try:
        PyErr_CheckSignals()
        if watcher.progress is not None:
            watcher.progress(ff_read(&watch.finished))
    except BaseException as error:
        watcher.error = error
        ff_add(&watch.stopped, 1)
    watch.next_poll = ff_seconds() + POLL_SECONDS


cdef bint should_stop(Watch* watch, int thread) noexcept nogil:
    """Long tasks ask this now and then. Thread 0 is the caller's, the only one that can see a signal."""
    if thread == 0 and not ff_read(&watch.stopped) and ff_seconds() >= watch.next_poll:
        poll(watch)
    return ff_read(&watch.stopped) != 0


cdef int64_t take_next(int64_t* counter, int64_t count) noexcept nogil:
    """Add to a shared counter, and return what it held."""
    return ff_add_wide(counter, count)


cdef void count_finished(Watch* watch) noexcept nogil:
    ff_add(&watch.finished, 1)


cdef int count_threads(int requested, Py_ssize_t n_tasks) noexcept nogil:
    """A request for 0 threads is one for OpenMP's default."""
    if not FF_HAS_OPENMP:
        return 1
    return max(1, min(requested or ff_default_threads(), n_tasks))


cdef void work_through(Queue* queue, int thread) noexcept nogil:
    cdef int index
    ff_add(&queue.busy, 1)
    while not should_stop(queue.watch, thread):
        index = ff_add(&queue.taken, 1)
        if index >= queue.n_tasks:
            break
        if queue.task(queue.context, index, thread) < 0:
            ff_add(&queue.watch.stopped, 1)
    ff_add(&queue.busy, -1)

    # Thread 0 keeps watch while the others finish.
    cdef double spin_end = 0
    while thread == 0 and ff_read(&queue.busy) and not should_stop(queue.watch, thread):
        if spin_end == 0:
            spin_end = ff_seconds() + SPIN_SECONDS
        elif ff_seconds() > spin_end:
            ff_nap()


cdef double run_team(Queue* queue, int n_threads) noexcept nogil:
    """Return the seconds for which the caller had to wait for threads that had no task in hand."""
    cdef int _worker
    if n_threads > 1:
        n_threads = ff_secure_team(n_threads)
        if n_threads == 1:
            ff_team_has_started()
    if n_threads == 1:
        work_through(queue, 0)
        return 0
    cdef double start = ff_seconds()
    for _worker in prange(n_threads, num_threads=n_threads, schedule="static", chunksize=1):
        time_work(queue, threadid())
    return ff_seconds() - start - queue.seconds


cdef void time_work(Queue* queue, int thread) noexcept nogil:
    cdef double start = ff_seconds()
    if thread == 0:
        ff_team_has_started()
    work_through(queue, thread)
    if thread == 0:
        queue.seconds = ff_seconds() - start


cdef inline Queue make_queue(Watch* watch, Task task, void* context, int n_tasks) noexcept nogil:
    return Queue(watch=watch, task=task, context=context, n_tasks=n_tasks, taken=0, busy=0, seconds=0)


cdef int run_tasks(Watch* watch, Task task, void* context, int n_tasks, int n_threads) noexcept nogil:
    """Run each task once, on threads numbered below `n_threads`. Return -1 if they were stopped.

    This is for the many brief steps of one tree. On a busy machine, each would wait for every thread to get
    its turn on a core, so after such a wait the steps run on one thread for a while.
    """
    cdef Queue queue = make_queue(watch, task, context, n_tasks)
    cdef double waited = run_team(&queue, n_threads if n_threads > 1 and ff_seconds() > alone_until else 1)
    note_wait(waited, queue.seconds)
    return -1 if ff_read(&watch.stopped) else 0


cdef void note_wait(double waited, double worked) noexcept nogil:
    global alone_until
    if waited > max(STALL_SECONDS, worked):
        alone_until = ff_seconds() + min(ALONE_PER_STALL * waited, MOST_ALONE_SECONDS)


cdef void take_share(Crew* crew, int step, int share, int thread) noexcept nogil:
    cdef int index = share
    if not ff_replace(&crew.shares[share].claimed, step - 1, step):
        return
    while index < crew.n_tasks and not should_stop(crew.watch, thread):
        if crew.task(crew.context, index, thread) < 0:
            ff_add(&crew.watch.stopped, 1)
        index += crew.n_threads
    ff_replace(&crew.shares[share].finished, step - 1, step)


cdef int share_out(Crew* crew, Task task, void* context, int n_tasks, bint is_shared) noexcept nogil:
    """Run each task once: with the crew, or else on the leader alone. Return -1 if they were stopped."""
    cdef int share, step = crew.step + 1, n_spins = 0
    cdef double start
    if not is_shared or min(n_tasks, crew.n_threads) == 1:
        for share in range(n_tasks):
            if should_stop(crew.watch, 0) or task(context, share, 0) < 0:
                return -1
        return 0
    crew.task, crew.context, crew.n_tasks = task, context, n_tasks
    ff_add(&crew.step, 1)
    start = ff_seconds()
    for share in range(crew.n_threads):
        take_share(crew, step, share, 0)
    cdef double ended = ff_seconds()
    for share in range(crew.n_threads):
        while ff_read(&crew.shares[share].finished) != step:
            n_spins = min(n_spins + 1, SPINS)
            if n_spins == SPINS:
                should_stop(crew.watch, 0)
                ff_nap()
    if n_spins == SPINS:
        note_wait(ff_seconds() - ended, ended - start)
    return -1 if ff_read(&crew.watch.stopped) else 0


cdef int join_crew(void* context, int _index, int thread) noexcept nogil:
    cdef Crew* crew = <Crew*>context
    cdef int status = 0, step = 0, n_spins = 0
    if thread == 0 and not crew.dismissed:
        status = crew.lead(crew.lead_context, 0, 0)
        ff_add(&crew.dismissed, 1)
    while not (ff_read(&crew.dismissed) or ff_read(&crew.watch.stopped)):
        n_spins = min(n_spins + 1, SPINS)
        if ff_read(&crew.step) != step:
            step, n_spins = ff_read(&crew.step), 0
            take_share(crew, step, thread, thread)
        elif n_spins == SPINS:
            ff_nap()
    return status


cdef int lead_crew(Crew* crew, Watch* watch, Task lead, void* context) noexcept nogil:
    """Run `lead` on this thread, while the others wait for the steps that it shares out."""
    cdef int share
    crew.watch, crew.lead, crew.lead_context, crew.step, crew.dismissed = watch, lead, context, 0, 0
    for share in range(crew.n_threads):
        crew.shares[share].claimed = crew.shares[share].finished = 0
    return run_tasks(watch, join_crew, crew, crew.n_threads, crew.n_threads)
