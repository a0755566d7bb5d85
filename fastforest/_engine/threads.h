/* The parts of OpenMP and of the clock that parallel.pyx needs, with stand-ins for a build without. */
#include <time.h>

#ifdef _OPENMP
#include <omp.h>
#define FF_HAS_OPENMP 1
#define ff_default_threads() omp_get_max_threads()
#define ff_seconds() omp_get_wtime()
#else
#define FF_HAS_OPENMP 0
#define ff_default_threads() 1
#define ff_seconds() ((double)clock() / CLOCKS_PER_SEC)
#endif

#ifdef FASTFOREST_HAS_OMP_PAUSE
#define ff_release_threads() ((void)omp_pause_resource_all(omp_pause_hard))
#else
#define ff_release_threads() ((void)0)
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

/* OpenMP ends the process if it cannot start a thread, so a team grows only by threads that have just
 * been started here. Each calling thread has a team of its own. */
#if defined(_OPENMP) && !defined(_WIN32)
#include <pthread.h>
#include <stdlib.h>
static __thread int ff_team_size = 1;
static void *ff_do_nothing(void *nothing) { return nothing; }

static int ff_secure_team(int wanted) {
    if (wanted <= ff_team_size) return ff_team_size = wanted;
    pthread_t *trials = malloc((size_t)wanted * sizeof *trials);
    int n = 0;
    while (trials && ff_team_size + n < wanted && !pthread_create(trials + n, NULL, ff_do_nothing, NULL)) n++;
    for (int i = 0; i < n; i++) pthread_join(trials[i], NULL);
    free(trials);
    return ff_team_size += n;
}
#define ff_forget_team() (ff_team_size = 1)
#else
#define ff_secure_team(wanted) (wanted)
#define ff_forget_team() ((void)0)
#endif

#ifdef _MSC_VER
#define ff_add(counter, n) InterlockedExchangeAdd((volatile long *)(counter), n)
#define ff_add_wide(counter, n) InterlockedExchangeAdd64(counter, n)
#define ff_read(counter) (*(volatile int *)(counter))
#else
#define ff_add(counter, n) __atomic_fetch_add(counter, n, __ATOMIC_ACQ_REL)
#define ff_add_wide ff_add
#define ff_read(counter) __atomic_load_n(counter, __ATOMIC_ACQUIRE)
#endif
