# cython: boundscheck=False, wraparound=False, cdivision=True
"""A tree's counts and impurities, which a grown tree keeps in a short form, since prediction needs none."""

from libc.math cimport log2, rint
from libc.stdint cimport uint8_t, uint32_t

from fastforest._engine.nodes cimport (
    ENTROPY_RULE, IMPURITIES, NODES, ROWS, SMALL_COUNTS, WEIGHTS, Node, TreeData, add_values, append
)


cdef enum:
    # Deriving an impurity takes time and memory for each class.
    MAX_DERIVED_CLASSES = 32


# A leaf's rows and its whole weight, or zeros if they are the next entries of ROWS and WEIGHTS.
cdef struct SmallCounts:
    uint8_t rows
    uint8_t weight


cdef inline int write_counts(TreeData* tree, Py_ssize_t leaf, uint32_t rows, double weight) noexcept nogil:
    """Leaves must come in order. Return -1 if memory ran out."""
    cdef SmallCounts* small = <SmallCounts*>tree.arrays[<int>SMALL_COUNTS].data
    if small and weight < 256:
        small[leaf] = SmallCounts(rows=<uint8_t>rows, weight=<uint8_t>weight)
        return 0
    if small:
        small[leaf] = SmallCounts(rows=0, weight=0)
    if append(&tree.arrays[<int>ROWS], &rows, 1, sizeof(rows)):
        return -1
    return append(&tree.arrays[<int>WEIGHTS], &weight, 1, sizeof(weight))


cdef inline Py_ssize_t count_counted(const TreeData* tree, int array) noexcept nogil:
    """The number of ROWS or WEIGHTS in full: one for each leaf, or for each node."""
    return tree.arrays[<int>SMALL_COUNTS].size or tree.arrays[array].size


cdef inline void read_counts(const TreeData* tree, int array, double* counts) noexcept nogil:
    """Write the ROWS or the WEIGHTS in full."""
    cdef const SmallCounts* small = <SmallCounts*>tree.arrays[<int>SMALL_COUNTS].data
    cdef const void* listed = tree.arrays[array].data
    cdef Py_ssize_t i, n_listed = 0
    for i in range(count_counted(tree, array)):
        if small and small[i].rows:
            counts[i] = small[i].rows if array == ROWS else small[i].weight
        else:
            counts[i] = (<uint32_t*>listed)[n_listed] if array == ROWS else (<double*>listed)[n_listed]
            n_listed += 1


cdef inline void derive_class_impurities(
    const TreeData* tree, const double* weights, double* counts, double* impurities
) noexcept nogil:
    """Gini impurity or entropy, from whole class counts. `counts` has a zero for each node and class."""
    cdef const Node* nodes = <Node*>tree.arrays[<int>NODES].data
    cdef Py_ssize_t width = tree.width, i, slot
    cdef double* own
    cdef const double* left
    cdef double total
    for i in range(tree.arrays[<int>NODES].size - 1, -1, -1):
        own, total = counts + i * width, 0
        left = own + nodes[i].child * width
        if not nodes[i].child:
            add_values(tree, nodes[i].payload, weights[i], own)
        for slot in range(width):
            if nodes[i].child:
                own[slot] = left[slot] + left[width + slot]
            elif own[slot]:
                own[slot] = rint(own[slot])
            if tree.impurity_rule != ENTROPY_RULE:
                total += own[slot] * (weights[i] - own[slot])
            elif 0 < own[slot] < weights[i]:
                total -= own[slot] / weights[i] * log2(own[slot] / weights[i])
        impurities[i] = total if tree.impurity_rule == ENTROPY_RULE else total / (weights[i] * weights[i])


cdef inline void derive_variances(
    const TreeData* tree, const double* weights, double* means, double* impurities
) noexcept nogil:
    """The law of total variance. IMPURITIES has the leaves' own, unless they are all zero.

    `means` has two numbers for each node: a leaf's value, and the mean's distance from it, which keeps its
    digits where the targets share a large offset.
    """
    cdef const Node* nodes = <Node*>tree.arrays[<int>NODES].data
    cdef const double* stored = <double*>tree.arrays[<int>IMPURITIES].data
    cdef Py_ssize_t leaf = tree.arrays[<int>IMPURITIES].size, i, left, right
    cdef double left_share, right_share, gap
    for i in range(tree.arrays[<int>NODES].size - 1, -1, -1):
        if not nodes[i].child:
            leaf -= 1
            means[2 * i], means[2 * i + 1] = nodes[i].payload.value, 0
            impurities[i] = stored[leaf] if leaf >= 0 else 0
            continue
        left, right = i + nodes[i].child, i + nodes[i].child + 1
        left_share, right_share = weights[left] / weights[i], weights[right] / weights[i]
        gap = (means[2 * right] - means[2 * left]) + (means[2 * right + 1] - means[2 * left + 1])
        means[2 * i], means[2 * i + 1] = means[2 * left], means[2 * left + 1] + right_share * gap
        impurities[i] = left_share * (impurities[left] + right_share * gap * gap)
        impurities[i] += right_share * impurities[right]
