/* Hints about memory. A system that lacks them loses only speed. */
#include <stddef.h>
#include <stdint.h>

#ifdef __GNUC__
#define ff_prefetch(address) __builtin_prefetch(address)
#else
#define ff_prefetch(address) ((void)(address))
#endif

static inline void ff_prefetch_all(const void *block, size_t size) {
    for (size_t offset = 0; offset < size; offset += 64) ff_prefetch((const char *)block + offset);
}

#ifdef __linux__
#include <sys/mman.h>
/* Scattered reads of a large block miss the TLB unless its pages are huge. */
static inline void ff_prefer_huge_pages(void *block, size_t size) {
    uintptr_t huge = (uintptr_t)1 << 21, start = ((uintptr_t)block + huge - 1) / huge * huge;
    if (size >= 4 * huge) madvise((void *)start, ((uintptr_t)block + size - start) / huge * huge, MADV_HUGEPAGE);
}
#else
#define ff_prefer_huge_pages(block, size) ((void)0)
#endif
