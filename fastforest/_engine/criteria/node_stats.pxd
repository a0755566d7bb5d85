# cython: boundscheck=False, wraparound=False, cdivision=True
"""A node's weight, impurity and value, and its rows in the form that its criterion searches fastest."""

from libc.math cimport NAN, log2
from libc.stdint cimport int64_t, uint32_t

from fastforest._engine.grow.growth cimport (
    GINI, Draft, Grower, Plan, Run, Survey, has_two_gini_classes, slot_of, tie_margin, use_slots, weight_of
)
from fastforest._engine.criteria.gradients cimport survey_gradients
from fastforest._engine.criteria.numbers cimport survey_numbers
from fastforest._engine.data.sort cimport lowest_bit
from fastforest._engine.data.types cimport (
    ENTROPY, MANY_CLASSES, MOMENTS, SQUARES, TWO_CLASSES, Moment, Summary, Vote
)


cdef inline void survey_node(
    Grower* grower, const Draft* draft, bint to_search, Survey* survey
) noexcept nogil:
    """Without `to_search`, the summary may be left unfit for the splitter."""
    cdef Summary* node = &survey.summary
    cdef Run run = draft.run
    cdef const Vote* votes = grower.votes + run.start
    node.n_rows = run.stop - run.start
    node.rows = grower.rows + run.start
    node.n_outputs = grower.plan.n_outputs
    node.ridge = node.min_gap = node.hidden_rows = 0
    node.may_skip_cuts = True
    survey.value = NAN
    survey.histogram = draft.histogram
    if grower.plan.gradients:
        survey_gradients(grower, draft.histogram, to_search, survey)
        return
    if grower.plan.labels == NULL:
        survey_numbers(grower, votes, survey)
        return
    if not grower.counts_votes and has_two_gini_classes(grower.plan):
        survey_two_weighted_classes(grower, votes, survey)
    elif not grower.counts_votes:
        survey_weighted_classes(grower, votes, survey)
    elif grower.plan.width == 2:
        survey_two_classes(grower, votes, survey)
    else:
        survey_many_classes(grower, votes, to_search, survey)
    node.tolerance = tie_margin(node.total.weight)
    survey.is_pure = node.n_slots == node.n_outputs
    if survey.is_pure:
        survey.impurity = 0
        if node.n_outputs == 1:
            survey.value = grower.present_slots[0]


cdef inline Vote two_class_vote(uint32_t draws, uint32_t label) noexcept nogil:
    return draws | (label * draws) << 16


cdef inline void score_two_classes(Survey* survey, double zeros, double ones) noexcept nogil:
    cdef Summary* node = &survey.summary
    node.total = Moment(weight=zeros + ones, sum=ones - zeros)
    node.reach_up = node.reach_down = 1
    node.centre = node.scale = 0.5
    cdef double per_weight = 1 / node.total.weight
    survey.impurity = 2 * (zeros * per_weight) * (ones * per_weight)
    survey.score = node.total.sum * node.total.sum * per_weight
    survey.gain_per_score = 0.5


cdef inline void note_two_classes(Grower* grower, Survey* survey, double zeros, double ones) noexcept nogil:
    cdef bint only_ones = zeros == 0
    survey.summary.n_slots = 1 + ((ones != 0) & (not only_ones))
    grower.present_slots[0], grower.present_slots[1] = only_ones, 1
    grower.slot_totals[0], grower.slot_totals[1] = zeros + ones * only_ones, ones
    score_two_classes(survey, zeros, ones)


cdef inline void survey_two_classes(Grower* grower, const Vote* votes, Survey* survey) noexcept nogil:
    cdef Summary* node = &survey.summary
    cdef uint32_t weight = 0, ones = 0
    cdef Py_ssize_t i
    for i in range(node.n_rows):
        weight += votes[i] & 0xFFFF
        ones += votes[i] >> 16
    node.form = TWO_CLASSES
    node.votes = votes
    note_two_classes(grower, survey, weight - ones, ones)


cdef inline Py_ssize_t count_classes(Grower* grower, const Vote* votes, Py_ssize_t n_rows) noexcept nogil:
    """Add the votes to `slot_counts`, list the classes in `present_slots`, and return their number."""
    cdef uint32_t* counts = grower.slot_counts
    cdef uint32_t* present = grower.present_slots
    cdef uint32_t label, met = 0
    cdef Py_ssize_t i, n_present = 0
    if grower.plan.width > 32:
        for i in range(n_rows):
            label = present[n_present] = votes[i] >> 16
            n_present += counts[label] == 0
            counts[label] += votes[i] & 0xFFFF
        return n_present
    # With a bit for each class, a row need not wait for the last one's count.
    for i in range(n_rows):
        met |= <uint32_t>1 << (votes[i] >> 16)
        counts[votes[i] >> 16] += votes[i] & 0xFFFF
    while met:
        present[n_present] = lowest_bit(met)
        n_present += 1
        met &= met - 1
    return n_present


cdef inline void survey_many_classes(
    Grower* grower, const Vote* votes, bint to_search, Survey* survey
) noexcept nogil:
    cdef Summary* node = &survey.summary
    cdef uint32_t* counts = grower.slot_counts
    cdef uint32_t* present = grower.present_slots
    cdef uint32_t* numbers = grower.slot_numbers
    cdef Vote* node_votes = grower.node_votes
    cdef Py_ssize_t i, n_rows = node.n_rows, n_present = count_classes(grower, votes, n_rows)
    cdef int64_t weight = 0, squares = 0, count
    for i in range(n_present):
        count = counts[present[i]]
        counts[present[i]] = 0
        numbers[present[i]] = i
        grower.class_counts[i] = count
        grower.slot_totals[i] = count
        weight += count
        squares += count * count

    node.n_slots = n_present
    node.votes = node_votes
    if n_present == 2:
        node.form = TWO_CLASSES
        score_two_classes(survey, grower.slot_totals[0], grower.slot_totals[1])
        for i in range(n_rows if to_search else 0):
            node_votes[i] = two_class_vote(votes[i] & 0xFFFF, votes[i] >> 16 != present[0])
        return
    node.form = MANY_CLASSES
    node.class_totals = grower.class_counts
    node.slot_totals = grower.slot_totals
    node.total.weight = weight
    survey.impurity = <double>(weight * weight - squares) / (weight * weight)
    survey.score = <double>squares / weight
    survey.gain_per_score = 1
    for i in range(n_rows if to_search and n_present > 1 else 0):
        node_votes[i] = (votes[i] & 0xFFFF) | numbers[votes[i] >> 16] << 16


cdef inline void survey_two_weighted_classes(
    Grower* grower, const Vote* draws, Survey* survey
) noexcept nogil:
    cdef Summary* node = &survey.summary
    cdef double zeros = 0, ones = 0, weight, of_ones
    cdef Py_ssize_t i
    for i in range(node.n_rows):
        weight = weight_of(grower, node.rows[i], draws[i])
        of_ones = weight * grower.plan.labels[node.rows[i]]
        ones += of_ones
        zeros += weight - of_ones
        grower.moments[i] = Moment(weight=weight, sum=2 * of_ones - weight)
    node.form = MOMENTS
    node.moments = grower.moments
    note_two_classes(grower, survey, zeros, ones)


cdef inline void survey_weighted_classes(Grower* grower, const Vote* draws, Survey* survey) noexcept nogil:
    cdef Summary* node = &survey.summary
    cdef const Plan* plan = grower.plan
    cdef double* totals = grower.slot_totals
    cdef uint32_t* numbers = grower.slot_counts  # one more than the number, so that 0 is "not met"
    cdef Py_ssize_t i, entry = 0, n_present = 0
    cdef double weight, total = 0, share
    cdef uint32_t slot
    cdef int output
    for i in range(node.n_rows):
        weight = grower.row_weights[i] = weight_of(grower, node.rows[i], draws[i])
        total += weight
        for output in range(plan.n_outputs):
            slot = slot_of(plan, node.rows[i], output)
            if not numbers[slot]:
                grower.present_slots[n_present] = slot
                totals[n_present] = 0
                n_present += 1
                numbers[slot] = n_present
            grower.row_slots[entry] = numbers[slot] - 1
            grower.row_amounts[entry] = weight
            totals[numbers[slot] - 1] += weight
            entry += 1
    for i in range(n_present):
        numbers[grower.present_slots[i]] = 0
    node.n_slots = n_present

    if plan.criterion == GINI and plan.n_outputs == 1 and n_present == 2:
        node.form = MOMENTS
        node.moments = grower.moments
        score_two_classes(survey, totals[0], totals[1])
        for i in range(node.n_rows):
            weight = grower.row_weights[i]
            grower.moments[i] = Moment(weight=weight, sum=(2.0 * grower.row_slots[i] - 1) * weight)
        return
    use_slots(grower, survey)
    node.total.weight = total
    node.centre, node.scale = (0, 1) if grower.present_slots[0] else (1, -1)
    node.form = SQUARES if plan.criterion == GINI else ENTROPY
    node.whole_weights = plan.weights == NULL and not plan.balance_classes
    survey.impurity = survey.score = 0
    for i in range(n_present):
        share = totals[i] / total
        survey.impurity += share * (1 - share) if plan.criterion == GINI else -share * log2(share)
        survey.score += totals[i] * (share if plan.criterion == GINI else log2(share))
    survey.impurity /= plan.n_outputs


cdef inline double constrained_value(const Grower* grower, const Survey* survey) noexcept nogil:
    """What monotonic constraints are about: the mean or median, or the second class's share."""
    if grower.plan.labels == NULL:
        return survey.value
    cdef double share = grower.slot_totals[0] / survey.summary.total.weight
    if survey.is_pure:
        return grower.present_slots[0]
    return share if grower.present_slots[0] else 1 - share
