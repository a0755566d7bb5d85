from libc.stdint cimport int64_t

# A task returns -1 if it ran out of memory or was told to stop.
ctypedef int (*Task)(void* context, int index, int thread) noexcept nogil


cdef struct Watch:
    int stopped
    int finished  # the figure that is passed to the progress callback
    double next_poll
    void* owner


# The last step for which a share was claimed and finished, on a cache line of its own.
cdef struct Share:
    int claimed
    int finished
    int padding[14]


# Threads that stay in one parallel region for many steps of a few microseconds. Each has the same share of
# every step, so its data stays in its cache. The leader takes any share that is not claimed, so it does not
# wait for a thread that has no core.
cdef struct Crew:
    Watch* watch
    Share* shares
    int n_threads
    int step
    int dismissed
    Task task
    void* context
    int n_tasks
    Task lead
    void* lead_context


cdef class Watcher:
    cdef Watch watch
    cdef object progress
    cdef object error

    cdef int run(self, Task task, void* context, int n_tasks, int n_threads, bint brief=*) except -1


cdef int count_threads(int requested, Py_ssize_t n_tasks) noexcept nogil
cdef int run_tasks(Watch* watch, Task task, void* context, int n_tasks, int n_threads) noexcept nogil
cdef int lead_crew(Crew* crew, Watch* watch, Task lead, void* context) noexcept nogil
cdef int share_out(Crew* crew, Task task, void* context, int n_tasks, bint is_shared) noexcept nogil
cdef bint should_stop(Watch* watch, int thread) noexcept nogil
cdef int64_t take_next(int64_t* counter, int64_t count) noexcept nogil
cdef void count_finished(Watch* watch) noexcept nogil
