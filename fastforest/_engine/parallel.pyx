"""The one parallel loop, which also watches for Ctrl-C and reports progress."""

import os

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid


cdef extern from "threads.h" nogil:
    bint FF_HAS_OPENMP
    int ff_default_threads()
    double ff_seconds()
    void ff_release_threads()
    int ff_secure_team(int)
    void ff_forget_team()
    void ff_nap()
    int ff_add(int*, int)
    int64_t ff_add_wide(int64_t*, int64_t)
    int ff_read(int*)


# Polling takes the GIL. This is often enough for Ctrl-C to feel immediate.
cdef double POLL_SECONDS = 0.025
# Thread 0 spins this long for the others before it naps, since a nap outlasts many a short task.
cdef double SPIN_SECONDS = 0.002

HAS_OPENMP = FF_HAS_OPENMP


def default_threads():
    """Return the number of threads that OpenMP would use here."""
    return ff_default_threads()


def release_threads():
    """End OpenMP's idle threads. A forked child would otherwise wait for threads that it lacks."""
    ff_release_threads()
    ff_forget_team()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=release_threads)


cdef class Watcher:
    """Runs tasks without the GIL, and raises whatever stopped them."""

    def __init__(self, progress=None):
        self.progress = progress
        self.watch.owner = <void*>self
        self.watch.next_poll = ff_seconds() + POLL_SECONDS

    cdef int run(self, Task task, void* context, int n_tasks, int n_threads) except -1:
        with nogil:
            run_tasks(&self.watch, task, context, n_tasks, n_threads)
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


cdef struct Queue:
    Watch* watch
    Task task
    void* context
    int n_tasks
    int taken
    int busy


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


cdef int run_tasks(Watch* watch, Task task, void* context, int n_tasks, int n_threads) noexcept nogil:
    """Run each task once, on threads numbered below `n_threads`. Return -1 if they were stopped."""
    cdef Queue queue = Queue(watch=watch, task=task, context=context, n_tasks=n_tasks, taken=0, busy=0)
    cdef int _worker
    if n_threads > 1:
        n_threads = ff_secure_team(n_threads)
    if n_threads == 1:
        work_through(&queue, 0)
    else:
        for _worker in prange(n_threads, num_threads=n_threads, schedule="static", chunksize=1):
            work_through(&queue, threadid())
    return -1 if ff_read(&watch.stopped) else 0
