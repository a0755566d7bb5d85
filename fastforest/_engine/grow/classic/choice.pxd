# cython: boundscheck=False, wraparound=False, cdivision=True
"""The test that ID3 or C4.5 chooses for a node. Gains are in bits, for each unit of the node's weight."""

from libc.float cimport DBL_MAX
from libc.math cimport isfinite, log2
from libc.stdint cimport INT32_MAX, INT32_MIN, uint32_t
from libc.string cimport memset

from fastforest._engine.criteria.criterion cimport tie_margin
from fastforest._engine.data.config cimport C45, Config
from fastforest._engine.data.sort cimport key_of, make_item, payload_of, sort_items
from fastforest._engine.data.types cimport (
    ENTROPY, Best, Column, Item, Key, NodeStats, Span, Workspace, n_log_n
)
from fastforest._engine.grow.classic.traversal cimport (
    Builder, ClassicNode, Sample, Visit, epsilon, node_at, top
)
from fastforest._engine.grow.cut_search cimport search_keys
from fastforest._engine.grow.growth cimport SHARED_WORK, TreeGrower, threshold_between
from fastforest._engine.nodes cimport extend
from fastforest._engine.parallel cimport run_tasks
from fastforest._engine.search.sparse cimport rank_of_row


cdef struct Test:
    bint is_valid
    double gain
    double split_information
    Key lower  # the ranks on either side of a numeric cut
    Key upper
    int n_cuts  # that were allowed
    double min_weight  # that C4.5 needs in each of two branches
    bint is_averaged
    bint is_below_average


cdef inline double gather_known(
    const Builder* builder, Workspace* space, const Column* column, NodeStats* known
) noexcept nogil:
    """Describe the rows whose value is known. Return their entropy times their weight."""
    cdef const TreeGrower* grower = builder.grower
    cdef const Visit* visit = top(builder)
    cdef double* totals = space.slot_sums
    cdef Span span = Span(low=INT32_MAX, high=-1)
    cdef double weight = 0, terms = 0
    cdef int n = 0, i
    cdef Sample sample
    cdef Key rank
    memset(known, 0, sizeof(NodeStats))
    memset(totals, 0, visit.n_classes * sizeof(double))
    known.whole_weights = True
    for i in range(visit.n_samples):
        sample = visit.samples[i]
        rank = rank_of_row(column, sample.row)
        if rank != column.n_values:
            space.keys[n] = rank
            space.small_weights[n] = sample.weight
            space.small_slots[n] = grower.scratch.slot_numbers[grower.config.labels[sample.row]]
            totals[space.small_slots[n]] += sample.weight
            known.whole_weights &= sample.weight == 1
            span = Span(low=min(span.low, rank), high=max(span.high, rank))
            n += 1
    for i in range(visit.n_classes):
        weight += totals[i]
        terms += n_log_n(totals[i])
    space.span = span
    known.form = ENTROPY
    known.n_rows = n
    known.total.weight = weight
    known.weights = known.amounts = space.small_weights
    known.slots = space.small_slots
    known.n_slots = visit.n_classes
    known.n_outputs = known.min_rows = 1
    return n_log_n(weight) - terms


cdef inline void try_nominal(Workspace* space, const NodeStats* known, Test* test) noexcept nogil:
    """Take the branches' weighted entropies from the gain, and their n log n from the split information."""
    cdef Item* items = space.items
    cdef double* totals = space.slot_sums
    cdef double weight
    cdef int start = 0, stop, i, n_heavy = 0
    cdef uint32_t slot
    for i in range(known.n_rows):
        items[i] = make_item(space.keys[i] - space.span.low, i)
    items = sort_items(items, space.spare_items, known.n_rows, space.span.high - space.span.low)
    memset(totals, 0, known.n_slots * sizeof(double))
    while start < known.n_rows:
        stop, weight = start, 0
        while stop < known.n_rows and key_of(items[stop]) == key_of(items[start]):
            totals[known.slots[payload_of(items[stop])]] += known.weights[payload_of(items[stop])]
            weight += known.weights[payload_of(items[stop])]
            stop += 1
        for i in range(min(stop - start, known.n_slots)):  # through the classes or the rows, if fewer
            slot = i if known.n_slots <= stop - start else known.slots[payload_of(items[start + i])]
            test.gain += n_log_n(totals[slot])
            totals[slot] = 0
        test.gain -= n_log_n(weight)
        test.split_information -= n_log_n(weight)
        n_heavy += weight > test.min_weight - epsilon()
        start = stop
    test.is_valid = n_heavy >= 2


cdef inline void try_numeric(
    const Builder* builder, Workspace* space, const Column* column, NodeStats* known, Test* test
) noexcept nogil:
    """As `try_nominal`, for the best cut. C4.5 charges the bits that it takes to name that cut."""
    cdef const Config* config = builder.grower.config
    cdef double weight = top(builder).weight, left = 0
    cdef int i
    known.tolerance = tie_margin(weight)
    known.min_weight = -1
    if config.algorithm == C45:
        known.tolerance = epsilon() * weight
        known.min_weight = test.min_weight - epsilon()
        known.min_gap = config.min_value_gap
    space.values = column.values
    space.first_cut = INT32_MIN
    space.monotonic_cst = space.n_allowed = 0
    cdef Best best = search_keys(space, known, -DBL_MAX)
    if not best.found:
        return

    test.lower, test.upper, test.n_cuts = best.key, INT32_MAX, space.n_allowed
    for i in range(known.n_rows):
        left += known.weights[i] * (space.keys[i] <= best.key)
        test.upper = min(test.upper, space.keys[i] if space.keys[i] > best.key else INT32_MAX)
    test.split_information -= n_log_n(left) + n_log_n(known.total.weight - left)
    test.gain += best.score - (log2(space.n_allowed) if config.algorithm == C45 else 0)
    test.is_valid = config.algorithm != C45 or test.gain >= epsilon() * weight


cdef inline int try_test(void* context, int index, int thread) noexcept nogil:
    cdef Builder* builder = <Builder*>context
    cdef TreeGrower* grower = builder.grower
    cdef Workspace* space = &grower.spaces[thread]
    cdef const Column* column = &grower.config.columns[grower.features[index]]
    cdef double weight = top(builder).weight
    cdef NodeStats known
    cdef Test test
    memset(&test, 0, sizeof(Test))
    test.gain = gather_known(builder, space, column, &known)
    test.split_information = n_log_n(weight) - n_log_n(weight - known.total.weight)
    # A side of a numeric cut needs a tenth of a class's average weight, but never more than 25.
    cdef double share = 0 if column.n_levels else 0.1 * known.total.weight / builder.n_classes
    cdef double least = grower.config.min_branch_weight
    test.min_weight = least if share < least + epsilon() else min(share, 25)
    if space.span.low < space.span.high:
        if column.n_levels:
            try_nominal(space, &known, &test)
        else:
            try_numeric(builder, space, column, &known, &test)
    test.gain /= weight
    test.split_information /= weight
    (<Test*>builder.tests.data)[index] = test
    return 0


cdef inline bint is_many_valued(const Builder* builder, int feature) noexcept nogil:
    cdef const TreeGrower* grower = builder.grower
    if not grower.config.columns[feature].n_levels:
        return False
    return grower.orderings[feature].column.n_values > 0.3 * builder.bag_weight - epsilon()


cdef inline int highest_gain(const Builder* builder) noexcept nogil:
    cdef const Test* tests = <Test*>builder.tests.data
    cdef int best = -1, i
    for i in range(builder.tests.size):
        if tests[i].is_valid and (best < 0 or tests[i].gain > tests[best].gain + tie_margin(1)):
            best = i
    return best


cdef inline int highest_ratio(const Builder* builder) noexcept nogil:
    """Only tests of about average gain or more compete: a lopsided split gets a high ratio for nothing."""
    cdef Test* tests = <Test*>builder.tests.data
    cdef double total = 0, best_ratio = 0, ratio
    cdef int n_averaged = 0, best = -1, i
    for i in range(builder.tests.size):
        if tests[i].is_valid:
            if builder.all_many_valued or not is_many_valued(builder, builder.grower.features[i]):
                tests[i].is_averaged = True
                total += tests[i].gain
                n_averaged += 1
    if n_averaged:
        for i in range(builder.tests.size):
            tests[i].is_below_average = tests[i].gain < total / n_averaged - 1e-3
            if tests[i].is_valid and not tests[i].is_below_average:
                ratio = tests[i].gain / tests[i].split_information if tests[i].split_information > 0 else 0
                if ratio > best_ratio + epsilon():
                    best, best_ratio = i, ratio
    return best


cdef inline void place_threshold(
    const TreeGrower* grower, const Test* test, ClassicNode* node
) noexcept nogil:
    """ID3 cuts halfway. C4.5 moves down from there to a value that the training rows have."""
    cdef const double* values = grower.config.columns[node.feature].values
    cdef Key cut = test.lower, above = test.upper, middle
    node.cut = cut
    node.threshold = threshold_between(values[cut], values[above])
    if grower.config.algorithm != C45:
        return
    cdef double allowance = epsilon() * values[above] - epsilon() * values[cut]
    cdef double limit = node.threshold + (allowance if isfinite(allowance) else 0)
    while above - cut > 1:
        middle = cut + (above - cut) // 2
        if values[middle] <= limit:
            cut = middle
        else:
            above = middle
    node.cut = grower.orderings[node.feature].places[cut]
    node.threshold = values[node.cut]


cdef inline bint must_be_leaf(const Builder* builder) noexcept nogil:
    cdef const Config* config = builder.grower.config
    cdef const Visit* visit = top(builder)
    if visit.n_classes == 1 or builder.visits.size > config.max_depth:
        return True
    cdef bint is_light = visit.weight < 2 * config.min_branch_weight - epsilon()
    return config.algorithm == C45 and (is_light or visit.errors < epsilon())


cdef inline int choose_test(Builder* builder) noexcept nogil:
    """Give the visit's node a test, unless it should be a leaf. Return -1 to stop."""
    cdef TreeGrower* grower = builder.grower
    if must_be_leaf(builder):
        return 0
    cdef int n_tests = builder.tests.size, i
    if <Py_ssize_t>top(builder).n_samples * n_tests < SHARED_WORK or grower.n_spaces == 1:
        for i in range(n_tests):
            try_test(builder, i, 0)
        grower.unwatched_rows += <Py_ssize_t>top(builder).n_samples * n_tests
    elif run_tasks(grower.watch, try_test, builder, n_tests, grower.n_spaces):
        return -1
    cdef int best = highest_ratio(builder) if grower.config.algorithm == C45 else highest_gain(builder)
    if best < 0:
        return 0

    cdef ClassicNode* node = node_at(builder, top(builder).node)
    node.feature = grower.features[best]
    if grower.config.columns[node.feature].n_levels:
        node.n_branches = grower.orderings[node.feature].column.n_values
    else:
        node.n_branches = 2
        place_threshold(grower, <Test*>builder.tests.data + best, node)
    node.first_link = builder.links.size
    cdef void* links = extend(&builder.links, node.n_branches, sizeof(uint32_t))
    if links == NULL:
        return -1
    memset(links, 0, node.n_branches * sizeof(uint32_t))
    return 0
