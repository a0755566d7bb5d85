# cython: boundscheck=False, wraparound=False, cdivision=True
"""Running counts on the left of a cut, and the choice among the cuts that they pass.

A split's score is the sum, over its sides, of the squared sums (or class counts) over the weight, unless the
node is scored by entropy. Two classes are a regression on -1 and +1.
"""

from libc.stdint cimport int64_t, uint32_t
from libc.string cimport memset

from fastforest._engine.data.types cimport (
    MANY_CLASSES, MAX_CUTS, SQUARES, Best, Cuts, Key, Moment, NodeStats, Workspace, totals_of
)
from fastforest._engine.search.cuts cimport (
    choose_by_terms, choose_screened, is_allowed, is_monotonic, offer, screening_floor, side_terms
)
from fastforest._engine.simd.kernels cimport kernels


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


cdef struct EntropyScan:
    int64_t weight
    double terms  # the n log n of each class's count on each side
    double* class_terms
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
    EntropyScan
    MomentScan


ctypedef fused ClassScan:
    GiniScan
    EntropyScan


ctypedef fused SumScan:
    TwoClassScan
    MomentScan


cdef inline void start_scan(Scan* scan, Workspace* space, const NodeStats* node) noexcept nogil:
    cdef int label
    memset(scan, 0, sizeof(scan[0]))
    if Scan is GiniScan:
        scan.left = <uint32_t*>space.slot_sums
        for label in range(node.n_slots):
            scan.left[label] = 0
            scan.right_squares += <int64_t>node.class_totals[label] * node.class_totals[label]
    elif Scan is EntropyScan:
        scan.class_terms, scan.left = space.slot_sums, <uint32_t*>(space.slot_sums + node.n_slots)
        for label in range(node.n_slots):
            scan.left[label] = 0
            scan.class_terms[label] = side_terms(node, 0, node.class_totals[label])
            scan.terms += scan.class_terms[label]


cdef inline uint32_t row_payload(Scan* scan, const NodeStats* node, Py_ssize_t i) noexcept nogil:
    """What the scan needs, after a sort, to move the node's row i."""
    if Scan is MomentScan:
        return i
    else:
        return node.label_counts[i]


cdef inline void move_left(SumScan* scan, const NodeStats* node, uint32_t payload) noexcept nogil:
    scan.rows += 1
    if SumScan is TwoClassScan:
        scan.weight += payload & 0xFFFF
        scan.ones += payload >> 16
    else:
        scan.weight += node.moments[payload].weight
        scan.sum += node.moments[payload].sum


cdef inline Moment left_moment(const SumScan* scan) noexcept nogil:
    cdef Moment left
    left.weight = scan.weight
    if SumScan is TwoClassScan:
        left.sum = 2 * scan.ones - scan.weight
    else:
        left.sum = scan.sum
    return left


cdef inline void choose_cut(Workspace* space, const NodeStats* node, Best* best, int n_cuts) noexcept nogil:
    """Score the batch of cuts in the workspace, and offer the best."""
    cdef Cuts* cuts = space.cuts
    cdef double top
    cuts.n = n_cuts
    cuts.end_key = space.span.high
    if node.form == MANY_CLASSES and node.n_log_n:
        choose_by_terms(space, node, best)
        return
    cdef double floor = screening_floor(node, best.floor)
    if node.form == MANY_CLASSES or node.form == SQUARES:
        top = kernels.score_squares(cuts, node.total.weight)
    else:
        top = kernels.score_sums(cuts, totals_of(node))
    if top > floor and (space.is_constrained or space.monotonic_cst or space.first_cut > space.span.low):
        top = strike_forbidden(space, node)
    if not (top > floor and top >= 0):
        return
    if node.n_log_n:
        choose_screened(cuts, node, best, floor, top)
    else:
        offer(best, node, kernels.lowest_key(cuts, max(top - node.tolerance, 0.0)), top)


cdef inline double strike_forbidden(Workspace* space, const NodeStats* node) noexcept nogil:
    cdef Cuts* cuts = space.cuts
    cdef double top = -1
    cdef int c
    for c in range(cuts.n):
        if not is_allowed(space, node, cuts.key[c], cuts.weight[c], cuts.rows[c]):
            cuts.score[c] = -1
        elif space.monotonic_cst and not is_monotonic(
            space,
            node,
            cuts.left[c] / (cuts.weight[c] + node.ridge),
            (node.total.sum - cuts.left[c]) / (node.total.weight - cuts.weight[c] + node.ridge),
        ):
            cuts.score[c] = -1
        top = max(top, cuts.score[c])
    return top


cdef inline void note_cut(
    Scan* scan, Workspace* space, const NodeStats* node, Best* best, Key key, bint is_cut
) noexcept nogil:
    """Add the scan's present place to the batch. It is written either way, to spare a branch."""
    cdef Cuts* cuts = space.cuts
    cuts.key[scan.n_cuts] = key
    cuts.rows[scan.n_cuts] = scan.rows
    cuts.weight[scan.n_cuts] = scan.weight
    if Scan is GiniScan:
        cuts.left[scan.n_cuts] = scan.left_squares
        cuts.right[scan.n_cuts] = scan.right_squares
    elif Scan is EntropyScan:
        cuts.left[scan.n_cuts] = scan.terms
    else:
        cuts.left[scan.n_cuts] = left_moment(scan).sum
    scan.n_cuts += is_cut
    if scan.n_cuts == MAX_CUTS:
        finish_batch(scan, space, node, best)


cdef inline void finish_batch(Scan* scan, Workspace* space, const NodeStats* node, Best* best) noexcept nogil:
    choose_cut(space, node, best, scan.n_cuts)
    scan.n_cuts = 0
