cdef extern from "pages.h" nogil:
    void prefetch "ff_prefetch"(const void*)
    void prefer_huge_pages "ff_prefer_huge_pages"(void*, size_t)
    void prefetch_all "ff_prefetch_all"(const void*, size_t)
