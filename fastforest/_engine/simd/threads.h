/* The parts of OpenMP and of the clock that parallel.pyx needs, with stand-ins for a build without. */
#include <time.h>

#ifdef _OPENMP
#include <omp.h>
#define FF_HAS_OPENMP 1
#define ff_default_threads() omp_get_max_threads()
#define ff_set_default_threads(n) omp_set_num_threads(n)
#define ff_seconds() omp_get_wtime()
#else
#define FF_HAS_OPENMP 0
#define ff_default_threads() 1
#define ff_set_default_threads(n) ((void)(n))
#define ff_seconds() ((double)clock() / CLOCKS_PER_SEC)
#endif

#ifdef _WIN32
#include <windows.h>
#define ff_nap() Sleep(1)
#else
static void ff_nap(void) {
    struct timespec pause = {0, 100000};
    nanosleep(&pause, NULL);
}
#endif

#if defined(_OPENMP) && !defined(_WIN32)
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#endif

/* Each calling thread has a team of its own. */
static __thread int ff_team_size = 1;
/* Held from a trial until OpenMP has started the threads, so that two callers do not count the same room. */
static pthread_mutex_t ff_growth = PTHREAD_MUTEX_INITIALIZER;
static __thread int ff_is_growing;
/* Set in a forked child whose runtime would wait for ever for its parent's threads. */
static int ff_has_lost_threads;
/* Only LLVM's runtime, and Intel's build of it, have this count of the threads that they know. */
static int (*ff_llvm_threads)(void *);
static size_t (*ff_llvm_stack_bytes)(void);
static size_t ff_gnu_stack_bytes;
#define ff_note_gnu_stack_bytes(n) (ff_gnu_stack_bytes = (n))

/* The compiler is no guide: conda and LD_PRELOAD can put LLVM's runtime in the place of GNU's. */
static int ff_find_llvm_runtime(void) {
    Dl_info found;
    if (!dladdr((void *)omp_get_max_threads, &found)) return 0;
    void *runtime = dlopen(found.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    if (!runtime) return 0;
    ff_llvm_threads = (int (*)(void *))dlsym(runtime, "__kmpc_global_num_threads");
    ff_llvm_stack_bytes = (size_t (*)(void))dlsym(runtime, "kmp_get_stacksize_s");
    return ff_llvm_threads != NULL;
}

/* Any question makes the runtime read its settings. This one binds no thread. */
#define ff_start_runtime() ((void)omp_get_dynamic())

/* GNU's runtime must end its threads before a fork. LLVM's starts afresh in the child, and a pause would free
 * what the parent's other Python threads still use. */
static void ff_before_fork(void) {
#ifdef FASTFOREST_HAS_OMP_PAUSE
    if (!ff_llvm_threads && omp_pause_resource_all(omp_pause_hard) == 0) ff_team_size = 1;
#endif
}

/* Return whether the runtime is fit for use. LLVM's is not if it was started with KMP_INIT_AT_FORK=FALSE. */
static int ff_after_fork_in_child(void) {
    ff_has_lost_threads |= ff_llvm_threads ? ff_llvm_threads(NULL) > 1 : ff_team_size > 1;
    ff_team_size = 1;
    pthread_mutex_init(&ff_growth, NULL);
    return !ff_has_lost_threads;
}

/* LLVM's runtime pads each stack a little, and gives each thread a pool of a megabyte. */
enum { FF_STACK_PADDING = 1 << 18, FF_SPARE_BYTES = 1 << 21 };

/* Return the size of the stack that OpenMP gives a thread, or 0 for the system's default. */
static size_t ff_stack_bytes(void) {
    if (ff_llvm_stack_bytes) return ff_llvm_stack_bytes() + FF_STACK_PADDING;
    return ff_gnu_stack_bytes;
}

typedef struct {
    pthread_t thread;
    pthread_mutex_t *gate;
    void *spare;
    long id;
} ff_trial;

static void *ff_wait_at_gate(void *argument) {
    ff_trial *trial = argument;
#ifdef __linux__
    trial->id = syscall(SYS_gettid);
#endif
    pthread_mutex_lock(trial->gate);
    pthread_mutex_unlock(trial->gate);
    return NULL;
}

static void ff_end_trial(ff_trial *trial) {
    pthread_join(trial->thread, NULL);
#ifdef __linux__
    /* A joined thread counts against the limits until the kernel has let it go. A debugger can put that off. */
    for (int naps = 0; naps < 1000 && syscall(SYS_tgkill, (long)getpid(), trial->id, 0L) == 0; naps++) ff_nap();
#endif
}

/* Return how many of `wanted` more threads can be alive at once. */
static int ff_try_threads(int wanted) {
    pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
    ff_trial *trials = calloc((size_t)wanted, sizeof *trials);
    int n = 0;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (ff_stack_bytes()) pthread_attr_setstacksize(&attributes, ff_stack_bytes());
    pthread_mutex_lock(&gate);
    for (; trials && n < wanted; n++) {
        trials[n].gate = &gate;
        if (ff_llvm_threads && !(trials[n].spare = malloc(FF_SPARE_BYTES))) break;
        if (pthread_create(&trials[n].thread, &attributes, ff_wait_at_gate, trials + n)) break;
    }
    pthread_mutex_unlock(&gate);
    for (int i = 0; i < n; i++) ff_end_trial(trials + i);
    for (int i = 0; trials && i < wanted; i++) free(trials[i].spare);
    pthread_attr_destroy(&attributes);
    pthread_mutex_destroy(&gate);
    free(trials);
    return n;
}

/* OpenMP ends the process if it cannot start a thread, so a team grows only by threads that have just been
 * started here. The caller must call ff_team_has_started next, from within the team if there is one. */
static int ff_secure_team(int wanted) {
    if (ff_has_lost_threads) return 1;
    if (wanted <= ff_team_size) return ff_team_size = wanted;
    pthread_mutex_lock(&ff_growth);
    ff_is_growing = 1;
    return ff_team_size += ff_try_threads(wanted - ff_team_size);
}

static void ff_team_has_started(void) {
    if (ff_is_growing) pthread_mutex_unlock(&ff_growth);
    ff_is_growing = 0;
}
#else
#define ff_find_llvm_runtime() 0
#define ff_start_runtime() ((void)0)
#define ff_note_gnu_stack_bytes(n) ((void)(n))
#define ff_before_fork() ((void)0)
#define ff_after_fork_in_child() 1
#define ff_secure_team(wanted) (wanted)
#define ff_team_has_started() ((void)0)
#endif

#ifdef _MSC_VER
#define ff_add(counter, n) InterlockedExchangeAdd((volatile long *)(counter), n)
#define ff_add_wide(counter, n) InterlockedExchangeAdd64(counter, n)
#define ff_replace(counter, old, new) (InterlockedCompareExchange((volatile long *)(counter), new, old) == (old))
#define ff_read(counter) (*(volatile int *)(counter))
#else
#define ff_add(counter, n) __atomic_fetch_add(counter, n, __ATOMIC_ACQ_REL)
#define ff_add_wide ff_add
#define ff_replace(counter, old, new) __sync_bool_compare_and_swap(counter, old, new)
#define ff_read(counter) __atomic_load_n(counter, __ATOMIC_ACQUIRE)
#endif
