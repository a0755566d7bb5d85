# cython: boundscheck=False, wraparound=False, cdivision=True
"""The answer for a row whose value is missing at an inner node: ID3 stops it, and C4.5 divides it."""

from libc.stdint cimport uint32_t
from libc.stdlib cimport free

from fastforest._engine.level_tests cimport UNSEEN, count_children
from fastforest._engine.data.matrix cimport Matrix, read_cell
from fastforest._engine.nodes cimport (
    FLAG_BITS, INNER_VALUES, NODES, STOPS_MISSING, TESTS, WEIGHTS, Array, Node, Payload, TreeData, add_values,
    append
)
from fastforest._engine.predict.interleaved cimport branch_of


cdef struct Fraction:
    size_t node
    double share


cdef inline int queue_children(const TreeData* tree, Fraction parent, Array* pending) noexcept nogil:
    cdef const Node* node = <Node*>tree.arrays[<int>NODES].data + parent.node
    cdef const double* weights = <double*>tree.arrays[<int>WEIGHTS].data
    cdef Fraction child
    cdef size_t index
    for index in range(parent.node + node.child, parent.node + node.child + count_children(node)):
        child = Fraction(node=index, share=parent.share * (weights[index] / weights[parent.node]))
        if child.share > 0 and append(pending, &child, 1, sizeof(child)):
            return -1
    return 0


cdef inline int add_fractions(
    const TreeData* tree, size_t start, const Matrix* X, Py_ssize_t row, double* sums
) noexcept nogil:
    """Add the row's answer to `sums`. Return -1 if memory ran out."""
    cdef Array pending = Array(data=NULL, size=0, capacity=0)
    cdef Fraction fraction = Fraction(node=start, share=1)
    cdef const Node* node
    cdef size_t branch
    cdef double x
    cdef int status = 0
    while status == 0:
        node = <Node*>tree.arrays[<int>NODES].data + fraction.node
        if node.child:
            x = read_cell(X, row, node.test >> FLAG_BITS)
            branch = branch_of(node, <uint32_t*>tree.arrays[<int>TESTS].data, x)
            if branch != UNSEEN:
                fraction.node += node.child + branch
                continue
        if not node.child:
            add_values(tree, node.payload, fraction.share, sums)
        elif node.test & STOPS_MISSING:
            add_values(
                tree, (<Payload*>tree.arrays[<int>INNER_VALUES].data)[fraction.node], fraction.share, sums
            )
        else:
            status = queue_children(tree, fraction, &pending)
        if pending.size == 0:
            break
        pending.size -= 1
        fraction = (<Fraction*>pending.data)[pending.size]
    free(pending.data)
    return status
