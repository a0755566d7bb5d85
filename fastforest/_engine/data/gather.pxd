from fastforest._engine.data.types cimport Key, Row


cdef extern from "gather.h" nogil:
    void gather "ff_gather"(const void* ranks, int rank_bytes, const Row* rows, int n_rows, Key* keys)
    Key read_rank "ff_read_rank"(const void* ranks, size_t rank_bytes, Row row)
