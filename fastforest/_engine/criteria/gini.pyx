"""Gini impurity: the chance that two rows of a node differ in class.

Its score is a ratio of squared counts, which `_splitter.pyx` scans. Two classes are a regression on -1 and 1.
With several outputs, each combination of their classes is a class. A node is then searched like any other if
it has two of those, or if only one output varies.
"""

from libc.stdint cimport int32_t, int64_t, uint32_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from fastforest._engine.criteria.criterion cimport (
    Criterion, NodeScratch, as_capsule, pack_two_classes, tie_margin, weight_of
)
from fastforest._engine.data.config cimport Config, slot_of
from fastforest._engine.data.types cimport (
    MANY_CLASSES, MOMENTS, SQUARES, TWO_CLASSES, LabelCount, Moment, NodeStats, lowest_bit
)
from fastforest._engine.nodes cimport GINI_RULE
from fastforest._engine.simd.kernels cimport MAX_SMALL_ROWS

NAMES = ("gini",)
TASK = "classification"


cdef enum:
    # Fewer rows are counted sooner than copies of the counts are cleared and added up.
    MIN_COPIED_ROWS = 32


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


cdef int compare_labels(const void* one, const void* other) noexcept nogil:
    return (<const int*>one)[0] - (<const int*>other)[0]


cdef inline Py_ssize_t count_classes(
    NodeScratch* scratch, const LabelCount* label_counts, Py_ssize_t n_rows
) noexcept nogil:
    """Add the label counts to `slot_counts`, list the classes in `present_slots`, and return their number."""
    cdef uint32_t* counts = scratch.slot_counts
    cdef uint32_t* present = scratch.present_slots
    cdef uint32_t copies[4][32]
    cdef uint32_t label, labels = 0
    cdef Py_ssize_t i, copy, n_present = 0
    if scratch.config.n_classes > 32:
        for i in range(n_rows):
            label = present[n_present] = label_counts[i] >> 16
            n_present += counts[label] == 0
            counts[label] += label_counts[i] & 0xFFFF
        if n_rows <= MAX_SMALL_ROWS:  # Entropy's terms are then added in a small subtree's order.
            qsort(present, n_present, sizeof(uint32_t), compare_labels)
        return n_present
    if n_rows < MIN_COPIED_ROWS:
        for i in range(n_rows):
            counts[label_counts[i] >> 16] += label_counts[i] & 0xFFFF
            labels |= 1U << (label_counts[i] >> 16)
        while labels:
            present[n_present], labels = lowest_bit(labels), labels & (labels - 1)
            n_present += 1
        return n_present
    # With several copies of a class's count, a row need not wait for the last one's.
    memset(copies, 0, sizeof(copies))
    for i in range(n_rows // 4):
        for copy in range(4):
            copies[copy][label_counts[4 * i + copy] >> 16] += label_counts[4 * i + copy] & 0xFFFF
    for i in range(n_rows // 4 * 4, n_rows):
        copies[0][label_counts[i] >> 16] += label_counts[i] & 0xFFFF
    for label in range(<uint32_t>scratch.config.n_classes):
        counts[label] = copies[0][label] + copies[1][label] + copies[2][label] + copies[3][label]
        present[n_present] = label
        n_present += counts[label] != 0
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
        if node.to_search:
            for i in range(n_rows):
                node_label_counts[i] = pack_two_classes(
                    label_counts[i] & 0xFFFF, label_counts[i] >> 16 != present[0]
                )
        return
    node.form = MANY_CLASSES
    node.class_totals = scratch.class_counts
    node.total.weight = weight
    node.impurity = <double>(weight * weight - squares) / (weight * weight)
    node.score = <double>squares / weight
    node.gain_per_score = 1
    if node.to_search and n_present > 1:
        for i in range(n_rows):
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


cdef inline void score_slots(
    NodeScratch* scratch, const double* totals, const double* amounts, NodeStats* node
) noexcept nogil:
    cdef double share
    cdef Py_ssize_t i
    node.form, node.weights, node.slots = SQUARES, scratch.row_weights, scratch.row_slots
    node.amounts, node.slot_totals, node.impurity, node.score, node.gain_per_score = amounts, totals, 0, 0, 1
    for i in range(node.n_slots):
        share = totals[i] / node.total.weight
        node.impurity += share * (1 - share)
        node.score += totals[i] * share


cdef inline void weighted_class_stats(
    NodeScratch* scratch, const LabelCount* draws, NodeStats* node
) noexcept nogil:
    """Put each row's weight in the slot of its class. Classes are numbered as their rows come."""
    cdef double* totals = scratch.slot_totals
    cdef uint32_t* numbers = scratch.slot_counts  # one more than the number, so that 0 is none
    cdef Py_ssize_t i, n_present = 0
    cdef double weight, total = 0
    cdef uint32_t label
    for i in range(node.n_rows):
        weight = scratch.row_weights[i] = weight_of(scratch, node.rows[i], draws[i])
        label = scratch.config.labels[node.rows[i]]
        if not numbers[label]:
            scratch.present_slots[n_present], totals[n_present] = label, 0
            n_present += 1
            numbers[label] = n_present
        scratch.row_slots[i] = numbers[label] - 1
        totals[numbers[label] - 1] += weight
        total += weight
    for i in range(n_present):
        numbers[scratch.present_slots[i]] = 0
    node.n_slots, node.total.weight = n_present, total
    if n_present != 2:
        score_slots(scratch, totals, scratch.row_weights, node)
        return
    node.form, node.moments = MOMENTS, scratch.moments
    score_two_classes(node, totals[0], totals[1])
    for i in range(node.n_rows):
        weight = scratch.row_weights[i]
        scratch.moments[i] = Moment(weight=weight, sum=(2.0 * scratch.row_slots[i] - 1) * weight)


cdef inline int list_varying_outputs(
    const NodeScratch* scratch, int n_present, uint32_t* outputs
) noexcept nogil:
    cdef const Config* config = scratch.config
    cdef const uint32_t* present = scratch.present_slots
    cdef int n_varying = 0, output, i
    for output in range(config.n_outputs):
        i = 1
        while i < n_present and slot_of(config, present[i], output) == slot_of(config, present[0], output):
            i += 1
        outputs[n_varying] = output
        n_varying += i < n_present
    return n_varying


cdef void separate_outputs(NodeScratch* scratch, NodeStats* node) noexcept nogil:
    """Turn a node's combined classes into a slot for each class of each output that varies."""
    cdef const Config* config = scratch.config
    # The first two borrow arrays that such a node no longer needs.
    cdef uint32_t* outputs = scratch.slot_numbers  # that vary
    cdef uint32_t* numbered = scratch.class_counts  # the table's slots that have a number in this node
    cdef uint32_t* numbers = scratch.slot_counts  # one more than that number, so that 0 is none
    cdef const int32_t* slots
    cdef Py_ssize_t n_present = node.n_slots, n_varying = list_varying_outputs(scratch, n_present, outputs)
    cdef Py_ssize_t n_slots = 0, i, j, number
    cdef uint32_t slot
    cdef double weight
    node.output_share = <double>n_varying / config.n_outputs
    if n_present == 2 or n_varying == 1:
        return
    for i in range(n_present):
        weight = scratch.slot_totals[i]
        slots = config.class_slots + <Py_ssize_t>scratch.present_slots[i] * config.n_outputs
        for j in range(n_varying):
            slot = slots[outputs[j]]
            if not numbers[slot]:
                numbered[n_slots], scratch.output_totals[n_slots] = slot, 0
                n_slots += 1
                numbers[slot] = n_slots
            scratch.output_totals[numbers[slot] - 1] += weight
    if node.to_search:
        for i in range(node.n_rows - 1, -1, -1):  # backwards, since the slots spread out in place
            if node.form == MANY_CLASSES:
                scratch.row_weights[i] = node.label_counts[i] & 0xFFFF
            number = node.label_counts[i] >> 16 if node.form == MANY_CLASSES else scratch.row_slots[i]
            weight = scratch.row_weights[i]
            slots = config.class_slots + <Py_ssize_t>scratch.present_slots[number] * config.n_outputs
            for j in range(n_varying):
                scratch.row_slots[i * n_varying + j] = numbers[slots[outputs[j]]] - 1
                scratch.row_amounts[i * n_varying + j] = weight
    for i in range(n_slots):
        numbers[numbered[i]] = 0
    node.n_outputs, node.n_slots, node.output_share = n_varying, n_slots, 1.0 / config.n_outputs
    score_slots(scratch, scratch.output_totals, scratch.row_amounts, node)


cdef void node_stats(NodeScratch* scratch, const LabelCount* draws, NodeStats* node) noexcept nogil:
    cdef bint has_two_classes = scratch.config.n_classes == 2
    node.n_outputs, node.output_share, node.slot_totals = 1, 1, scratch.slot_totals
    if scratch.packs_labels and has_two_classes:
        two_class_stats(scratch, draws, node)
    elif scratch.packs_labels:
        many_class_stats(scratch, draws, node)
    elif has_two_classes:
        two_weighted_class_stats(scratch, draws, node)
    else:
        weighted_class_stats(scratch, draws, node)
    scratch.n_present, node.is_pure = node.n_slots, node.n_slots == 1
    node.tolerance = tie_margin(node.total.weight)
    if node.is_pure:
        node.impurity, node.value = 0, scratch.present_slots[0]
    elif scratch.config.n_outputs > 1:
        separate_outputs(scratch, node)
        node.impurity *= node.output_share
        node.gain_per_score *= node.output_share


cdef Criterion criterion
criterion.node_stats = node_stats
criterion.has_moments = True
criterion.impurity_rule = GINI_RULE
CRITERION = as_capsule(&criterion)
