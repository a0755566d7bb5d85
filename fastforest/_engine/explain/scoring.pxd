# cython: boundscheck=False, wraparound=False, cdivision=True
"""What one tree predicts from a leaf's values, and the loss of that prediction."""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t

from fastforest._engine.nodes cimport NODES, SLOTS, VALUES, Node, TreeData


cdef struct Scorer:
    const double* truth  # each row's class codes or numbers
    Py_ssize_t n_outputs
    const Py_ssize_t* first_slots  # where each output's classes start, and the last's end; NULL in regression
    double tie_margin


cdef inline void predict_outputs(
    const Scorer* scorer, const uint32_t* slots, const double* values, Py_ssize_t count, double* answer
) noexcept nogil:
    """Write each output's number or first best class. Without `slots`, the values are those of every slot."""
    cdef Py_ssize_t output, i, slot, low, high, chosen
    cdef double best
    if scorer.first_slots == NULL:
        for output in range(scorer.n_outputs):
            answer[output] = 0
        for i in range(count):
            answer[slots[i] if slots else i] += values[i]
        return
    for output in range(scorer.n_outputs):
        low, high = scorer.first_slots[output], scorer.first_slots[output + 1]
        best, chosen = -INFINITY, high
        for i in range(count):
            slot = slots[i] if slots else i
            if low <= slot < high:
                best = max(best, values[i])
        for i in range(count):
            slot = slots[i] if slots else i
            if low <= slot < chosen and values[i] >= best - scorer.tie_margin:
                chosen = slot
        answer[output] = chosen - low


cdef inline void predict_leaves(const Scorer* scorer, const TreeData* tree, double* answers) noexcept nogil:
    """Write each leaf's prediction, by node."""
    cdef const Node* nodes = <Node*>tree.arrays[<int>NODES].data
    cdef const uint32_t* slots = <uint32_t*>tree.arrays[<int>SLOTS].data
    cdef const double* values = <double*>tree.arrays[<int>VALUES].data
    cdef Py_ssize_t i, first
    for i in range(tree.arrays[<int>NODES].size):
        if tree.width == 1:
            answers[i] = 0 if scorer.first_slots else nodes[i].payload.value
        elif not nodes[i].child:
            first = nodes[i].payload.entries.first
            predict_outputs(
                scorer, slots + first, values + first, nodes[i].payload.entries.count,
                answers + i * scorer.n_outputs
            )


cdef inline double loss_of(const Scorer* scorer, const double* answer, Py_ssize_t row) noexcept nogil:
    """1 if any class is wrong and 0 if none is, or the outputs' mean squared error."""
    cdef const double* truth = scorer.truth + row * scorer.n_outputs
    cdef double squares = (answer[0] - truth[0]) * (answer[0] - truth[0])
    cdef Py_ssize_t output
    for output in range(1, scorer.n_outputs):
        squares += (answer[output] - truth[output]) * (answer[output] - truth[output])
    return <double>(squares > 0) if scorer.first_slots else squares / scorer.n_outputs
