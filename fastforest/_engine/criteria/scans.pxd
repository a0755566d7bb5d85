# cython: boundscheck=False, wraparound=False, cdivision=True
"""Running counts on the left of a cut, for the criteria whose score is a ratio of squares.

A split's score is the sum, over its sides, of the squared sums (or class counts) over the weight.
Two classes are a regression on -1 and +1.
"""

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memset

from fastforest._engine.search.cuts cimport choose_cut
from fastforest._engine.data.types cimport MAX_CUTS, Best, Cuts, Key, Moment, Summary, Vote, Workspace


cdef struct TwoClassScan:
    int64_t weight
    int64_t ones
    int rows
    int n_cuts


cdef struct GiniScan:
    int64_t weight
    int64_t left_squares
    int64_t right_squares
    uint32_t* left
    int rows
    int n_cuts


cdef struct MomentScan:
    double weight
    double sum
    int rows
    int n_cuts


ctypedef fused Scan:
    TwoClassScan
    GiniScan
    MomentScan


ctypedef fused SumScan:
    TwoClassScan
    MomentScan


cdef inline void start_scan(Scan* scan, Workspace* space, const Summary* node) noexcept nogil:
    cdef int label
    memset(scan, 0, sizeof(scan[0]))
    if Scan is GiniScan:
        scan.left = <uint32_t*>space.slot_sums
        for label in range(node.n_slots):
            scan.left[label] = 0
            scan.right_squares += <int64_t>node.class_totals[label] * node.class_totals[label]


cdef inline uint32_t row_load(Scan* scan, const Summary* node, Py_ssize_t i) noexcept nogil:
    """What the scan needs, after a sort, to move the node's row i."""
    if Scan is MomentScan:
        return i
    else:
        return node.votes[i]


cdef inline void move_left(Scan* scan, const Summary* node, uint32_t load) noexcept nogil:
    cdef int64_t count = load & 0xFFFF, left, right
    cdef Vote label = load >> 16
    scan.rows += 1
    if Scan is TwoClassScan:
        scan.weight += count
        scan.ones += label
    elif Scan is GiniScan:
        # (n + c)² - n² = c(2n + c), so a move costs the same for any number of classes.
        left = scan.left[label]
        right = node.class_totals[label] - left
        scan.left_squares += count * (2 * left + count)
        scan.right_squares -= count * (2 * right - count)
        scan.left[label] += count
        scan.weight += count
    else:
        scan.weight += node.moments[load].weight
        scan.sum += node.moments[load].sum


cdef inline Moment left_moment(const SumScan* scan) noexcept nogil:
    cdef Moment left
    left.weight = scan.weight
    if SumScan is TwoClassScan:
        left.sum = 2 * scan.ones - scan.weight
    else:
        left.sum = scan.sum
    return left


cdef inline void note_cut(
    Scan* scan, Workspace* space, const Summary* node, Best* best, Key key, bint is_cut
) noexcept nogil:
    """Add the scan's present place to the batch. It is written either way, to spare a branch."""
    cdef Cuts* cuts = space.cuts
    cuts.key[scan.n_cuts] = key
    cuts.rows[scan.n_cuts] = scan.rows
    cuts.weight[scan.n_cuts] = scan.weight
    if Scan is GiniScan:
        cuts.left[scan.n_cuts] = scan.left_squares
        cuts.right[scan.n_cuts] = scan.right_squares
    else:
        cuts.left[scan.n_cuts] = left_moment(scan).sum
    scan.n_cuts += is_cut
    if scan.n_cuts == MAX_CUTS:
        finish_batch(scan, space, node, best)


cdef inline void finish_batch(Scan* scan, Workspace* space, const Summary* node, Best* best) noexcept nogil:
    choose_cut(space, node, best, scan.n_cuts)
    scan.n_cuts = 0
