from libc.stdint cimport uint32_t


# A node has the rows whose ids are entries[start:stop]. Leaves lie there from left to right.
cdef struct NodeSpan:
    uint32_t start
    uint32_t stop
    uint32_t parent


cdef struct TreeSamples:
    NodeSpan* spans  # by node
    uint32_t* entries
    Py_ssize_t n_nodes


cdef object point_at(lists)
