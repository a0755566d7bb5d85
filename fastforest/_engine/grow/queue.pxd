# cython: boundscheck=False, wraparound=False, cdivision=True
"""The nodes that wait to be split, as a heap with the greatest gain on top."""

from fastforest._engine.criteria.criterion cimport tie_margin
from fastforest._engine.grow.growth cimport OpenNode
from fastforest._engine.nodes cimport Array, extend


cdef inline bint goes_first(const OpenNode* one, const OpenNode* other) noexcept nogil:
    cdef double margin = tie_margin(max(one.gain, other.gain))
    return one.gain > other.gain + margin or (one.gain >= other.gain - margin and one.index < other.index)


cdef inline int add_to_queue(Array* queue, OpenNode open_node) noexcept nogil:
    if extend(queue, 1, sizeof(OpenNode)) == NULL:
        return -1
    cdef OpenNode* heap = <OpenNode*>queue.data
    cdef Py_ssize_t place = queue.size - 1
    while place and goes_first(&open_node, &heap[(place - 1) // 2]):
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = open_node
    return 0


cdef inline OpenNode take_best(Array* queue) noexcept nogil:
    cdef OpenNode* heap = <OpenNode*>queue.data
    queue.size -= 1
    cdef OpenNode best = heap[0], last = heap[queue.size]
    cdef Py_ssize_t place = 0, child = 1
    while child < queue.size:
        child += child + 1 < queue.size and goes_first(&heap[child + 1], &heap[child])
        if goes_first(&last, &heap[child]):
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = last
    return best
