"""Gini impurity: the chance that two rows of a node differ in class.

Its score is a ratio of squared counts, which `_splitter.pyx` scans. Two classes are a regression on -1 and 1.
"""

from libc.stdint cimport int64_t, uint32_t

from fastforest._engine.criteria.criterion cimport (
    Criterion, NodeScratch, as_capsule, count_weighted_classes, finish_classes, pack_two_classes, weight_of
)
from fastforest._engine.data.types cimport (
    MANY_CLASSES, MOMENTS, SQUARES, TWO_CLASSES, LabelCount, Moment, NodeStats, lowest_bit
)
from fastforest._engine.nodes cimport GINI_RULE

NAMES = ("gini",)
TASK = "classification"


cdef inline void score_two_classes(NodeStats* node, double zeros, double ones) noexcept nogil:
    node.total = Moment(weight=zeros + ones, sum=ones - zeros)
    node.reach_up = node.reach_down = 1
    node.centre = node.scale = 0.5
    cdef double per_weight = 1 / node.total.weight
    node.impurity = 2 * (zeros * per_weight) * (ones * per_weight)
    node.score = node.total.sum * node.total.sum * per_weight
    node.gain_per_score = 0.5


cdef inline void note_two_classes(
    NodeScratch* scratch, NodeStats* node, double zeros, double ones
) noexcept nogil:
    cdef bint only_ones = zeros == 0
    node.n_slots = 1 + ((ones != 0) & (not only_ones))
    scratch.present_slots[0], scratch.present_slots[1] = only_ones, 1
    scratch.slot_totals[0], scratch.slot_totals[1] = zeros + ones * only_ones, ones
    score_two_classes(node, zeros, ones)


cdef inline void two_class_stats(
    NodeScratch* scratch, const LabelCount* label_counts, NodeStats* node
) noexcept nogil:
    cdef uint32_t weight = 0, ones = 0
    cdef Py_ssize_t i
    for i in range(node.n_rows):
        weight += label_counts[i] & 0xFFFF
        ones += label_counts[i] >> 16
    node.form = TWO_CLASSES
    node.label_counts = label_counts
    note_two_classes(scratch, node, weight - ones, ones)


cdef inline Py_ssize_t count_classes(
    NodeScratch* scratch, const LabelCount* label_counts, Py_ssize_t n_rows
) noexcept nogil:
    """Add the label counts to `slot_counts`, list the classes in `present_slots`, and return their number."""
    cdef uint32_t* counts = scratch.slot_counts
    cdef uint32_t* present = scratch.present_slots
    cdef uint32_t label, met = 0
    cdef Py_ssize_t i, n_present = 0
    if scratch.config.width > 32:
        for i in range(n_rows):
            label = present[n_present] = label_counts[i] >> 16
            n_present += counts[label] == 0
            counts[label] += label_counts[i] & 0xFFFF
        return n_present
    # With a bit for each class, a row need not wait for the last one's count.
    for i in range(n_rows):
        met |= <uint32_t>1 << (label_counts[i] >> 16)
        counts[label_counts[i] >> 16] += label_counts[i] & 0xFFFF
    while met:
        present[n_present] = lowest_bit(met)
        n_present += 1
        met &= met - 1
    return n_present


cdef inline void many_class_stats(
    NodeScratch* scratch, const LabelCount* label_counts, NodeStats* node
) noexcept nogil:
    cdef uint32_t* counts = scratch.slot_counts
    cdef uint32_t* present = scratch.present_slots
    cdef uint32_t* numbers = scratch.slot_numbers
    cdef LabelCount* node_label_counts = scratch.node_label_counts
    cdef Py_ssize_t i, n_rows = node.n_rows, n_present = count_classes(scratch, label_counts, n_rows)
    cdef int64_t weight = 0, squares = 0, count
    for i in range(n_present):
        count = counts[present[i]]
        counts[present[i]] = 0
        numbers[present[i]] = i
        scratch.class_counts[i] = count
        scratch.slot_totals[i] = count
        weight += count
        squares += count * count

    node.n_slots = n_present
    node.label_counts = node_label_counts
    if n_present == 2:
        node.form = TWO_CLASSES
        score_two_classes(node, scratch.slot_totals[0], scratch.slot_totals[1])
        for i in range(n_rows if node.to_search else 0):
            node_label_counts[i] = pack_two_classes(
                label_counts[i] & 0xFFFF, label_counts[i] >> 16 != present[0]
            )
        return
    node.form = MANY_CLASSES
    node.class_totals = scratch.class_counts
    node.slot_totals = scratch.slot_totals
    node.total.weight = weight
    node.impurity = <double>(weight * weight - squares) / (weight * weight)
    node.score = <double>squares / weight
    node.gain_per_score = 1
    for i in range(n_rows if node.to_search and n_present > 1 else 0):
        node_label_counts[i] = (label_counts[i] & 0xFFFF) | numbers[label_counts[i] >> 16] << 16


cdef inline void two_weighted_class_stats(
    NodeScratch* scratch, const LabelCount* draws, NodeStats* node
) noexcept nogil:
    cdef double zeros = 0, ones = 0, weight, of_ones
    cdef Py_ssize_t i
    for i in range(node.n_rows):
        weight = weight_of(scratch, node.rows[i], draws[i])
        of_ones = weight * scratch.config.labels[node.rows[i]]
        ones += of_ones
        zeros += weight - of_ones
        scratch.moments[i] = Moment(weight=weight, sum=2 * of_ones - weight)
    node.form = MOMENTS
    node.moments = scratch.moments
    note_two_classes(scratch, node, zeros, ones)


cdef inline void weighted_class_stats(
    NodeScratch* scratch, const LabelCount* draws, NodeStats* node
) noexcept nogil:
    cdef const double* totals = scratch.slot_totals
    cdef double weight, share
    cdef Py_ssize_t i
    count_weighted_classes(scratch, draws, node)
    if node.n_outputs == 1 and node.n_slots == 2:
        node.form = MOMENTS
        node.moments = scratch.moments
        score_two_classes(node, totals[0], totals[1])
        for i in range(node.n_rows):
            weight = scratch.row_weights[i]
            scratch.moments[i] = Moment(weight=weight, sum=(2.0 * scratch.row_slots[i] - 1) * weight)
        return
    node.form = SQUARES
    for i in range(node.n_slots):
        share = totals[i] / node.total.weight
        node.impurity += share * (1 - share)
        node.score += totals[i] * share
    node.impurity /= node.n_outputs


cdef void node_stats(NodeScratch* scratch, const LabelCount* draws, NodeStats* node) noexcept nogil:
    if not scratch.packs_labels and node.n_outputs == 1 and scratch.config.width == 2:
        two_weighted_class_stats(scratch, draws, node)
    elif not scratch.packs_labels:
        weighted_class_stats(scratch, draws, node)
    elif scratch.config.width == 2:
        two_class_stats(scratch, draws, node)
    else:
        many_class_stats(scratch, draws, node)
    finish_classes(scratch, node)


cdef Criterion criterion
criterion.node_stats = node_stats
criterion.has_moments = True
criterion.impurity_rule = GINI_RULE
CRITERION = as_capsule(&criterion)
