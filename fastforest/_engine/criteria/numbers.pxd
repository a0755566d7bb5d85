# cython: boundscheck=False, wraparound=False, cdivision=True
"""The survey of a node whose targets are numbers."""

from libc.stdint cimport uint32_t

from fastforest._engine.grow.growth cimport (
    ABSOLUTE_ERROR, POISSON_DEVIANCE, Grower, Survey, tie_margin, use_slots, weight_of
)
from fastforest._engine.parallel cimport should_stop
from fastforest._engine.criteria.median cimport WATCHED_MEDIAN_ROWS
from fastforest._engine.criteria.sides cimport half_deviance_of
from fastforest._engine.data.sort cimport load_of, make_item, sort_items
from fastforest._engine.data.types cimport (
    MEDIANS, MOMENTS, POISSON, SQUARES, Item, Moment, Row, StopCheck, Summary, Vote
)


cdef inline double centre_on_mean(
    Grower* grower, const Vote* draws, int output, Survey* survey
) noexcept nogil:
    """Set the moments to the rows' weighted distances from their mean, and return the squared error."""
    cdef Summary* node = &survey.summary
    cdef const double* targets = grower.plan.targets + output
    cdef const double* weights = grower.plan.weights
    cdef const Row* rows = node.rows
    cdef Moment* moments = grower.moments
    cdef Py_ssize_t i, n_rows = node.n_rows, stride = node.n_outputs
    # Distances from one of the targets are small and exact where the targets share a large offset.
    cdef double pivot = targets[rows[0] * stride], least = 0, greatest = 0
    cdef double weight, distance, total_weight = 0, total = 0, error = 0
    for i in range(n_rows):
        weight = draws[i] * weights[rows[i]] if weights else draws[i]
        distance = targets[rows[i] * stride] - pivot
        moments[i] = Moment(weight=weight, sum=distance)
        total_weight += weight
        total += weight * distance
        least = min(least, distance)
        greatest = max(greatest, distance)
    cdef double offset = total / total_weight
    total = 0
    for i in range(n_rows):
        distance = moments[i].sum - offset
        moments[i].sum = moments[i].weight * distance
        total += moments[i].sum
        error += moments[i].sum * distance
    node.total = Moment(weight=total_weight, sum=total)
    # The bound divides by these, and must not magnify rounding where the mean lies on the last target.
    cdef double least_reach = 1e-9 * (greatest - least) + 1e-300
    node.reach_up = max(greatest - offset, least_reach)
    node.reach_down = max(offset - least, least_reach)
    survey.is_pure &= least == greatest
    grower.slot_values[output] = pivot + offset
    return error


cdef inline void copy_to_slots(Grower* grower, int output, const Summary* node) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(node.n_rows):
        grower.row_weights[i] = grower.moments[i].weight
        grower.row_slots[i * node.n_outputs + output] = output
        grower.row_amounts[i * node.n_outputs + output] = grower.moments[i].sum
    grower.slot_totals[output] = node.total.sum


cdef inline double half_deviance(const Grower* grower, int output, const Summary* node) noexcept nogil:
    cdef double mean = grower.slot_values[output], weight, total = 0
    cdef Py_ssize_t i
    for i in range(node.n_rows if mean > 0 else 0):
        weight = grower.moments[i].weight
        if grower.moments[i].sum > -weight * mean:
            total += half_deviance_of(weight * mean, grower.moments[i].sum)
        else:
            total += weight * mean
    return max(total, 0.0)


cdef inline double centre_on_median(
    Grower* grower, const Vote* draws, int output, Survey* survey
) noexcept nogil:
    """Give each row its rank and its weighted distance from the median, and return the absolute error."""
    cdef Summary* node = &survey.summary
    cdef Py_ssize_t n_rows = node.n_rows, stride = node.n_outputs, i, row, lower = 0, upper = 0
    cdef double* ordered = grower.ordered_targets + output * n_rows
    cdef double* weights = grower.row_weights
    cdef Item* items = grower.spaces.items
    cdef double total = 0, below = 0, error = 0, excess = 0
    for i in range(n_rows):
        items[i] = make_item(grower.plan.target_ranks[node.rows[i] * stride + output], i)
        weights[i] = weight_of(grower, node.rows[i], draws[i])
        total += weights[i]
    items = sort_items(items, grower.spaces.spare_items, n_rows, grower.plan.matrix.n_rows)
    for i in range(n_rows):
        ordered[i] = grower.plan.targets[node.rows[load_of(items[i])] * stride + output]
        lower = i if below < total / 2 - tie_margin(total) else lower
        upper = i if below < total / 2 + tie_margin(total) else upper
        below += weights[load_of(items[i])]
    cdef double median = ordered[lower] + (ordered[upper] - ordered[lower]) / 2
    survey.is_pure &= ordered[0] == ordered[n_rows - 1]
    node.reach_up, node.reach_down = ordered[n_rows - 1] - median, median - ordered[0]
    for i in range(n_rows):
        row = load_of(items[i])
        ordered[i] -= median
        grower.row_slots[row * stride + output] = <uint32_t>i
        grower.row_amounts[row * stride + output] = weights[row] * ordered[i]
        error += weights[row] * abs(ordered[i])
        excess += weights[row] * ordered[i]
    node.total.weight = total
    grower.slot_values[output] = median
    grower.slot_totals[output] = excess
    return error


cdef inline void share_watch(Grower* grower) noexcept nogil:
    cdef int i
    for i in range(grower.n_spaces):
        grower.spaces[i].should_stop = <StopCheck>should_stop
        grower.spaces[i].watch = grower.watch
        grower.spaces[i].thread = grower.thread + i


cdef inline void survey_numbers(Grower* grower, const Vote* draws, Survey* survey) noexcept nogil:
    cdef Summary* node = &survey.summary
    cdef int output, criterion = grower.plan.criterion
    cdef double error = 0, squared_error
    survey.is_pure = True
    survey.score = 0
    survey.gain_per_score = 1
    node.form = MOMENTS if node.n_outputs == 1 else SQUARES
    if criterion == ABSOLUTE_ERROR or criterion == POISSON_DEVIANCE:
        node.form = MEDIANS if criterion == ABSOLUTE_ERROR else POISSON

    for output in range(node.n_outputs):
        grower.present_slots[output] = output
        if node.form == MEDIANS:
            error += centre_on_median(grower, draws, output, survey)
            if node.n_rows >= WATCHED_MEDIAN_ROWS and should_stop(grower.watch, grower.thread):
                survey.is_pure = True  # nothing is searched, and the tree is thrown away
                break
            continue
        squared_error = centre_on_mean(grower, draws, output, survey)
        if node.form != MOMENTS:
            copy_to_slots(grower, output, node)
        error += half_deviance(grower, output, node) if node.form == POISSON else squared_error

    if node.form == MEDIANS:
        survey.score, node.absolute_error = -error, error
        share_watch(grower)
    if node.form != MOMENTS:
        use_slots(grower, survey)
    node.moments = grower.moments
    node.n_slots = node.n_outputs
    node.tolerance = tie_margin(error)
    node.centre = grower.slot_values[0]
    node.scale = 1
    survey.impurity = error / (node.total.weight * node.n_outputs)
    if node.n_outputs == 1:
        survey.value = node.centre
