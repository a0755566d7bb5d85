# cython: boundscheck=False, wraparound=False, cdivision=True
"""The survey of a boosted tree's node, whose rows bring a Hessian for a weight and a residual for a sum."""

from libc.math cimport INFINITY

from fastforest._engine.grow.growth cimport Grower, Survey, tie_margin
from fastforest._engine.data.types cimport MOMENTS, Bin, Moment, Summary


cdef inline void survey_gradients(
    Grower* grower, const Bin* histogram, bint to_search, Survey* survey
) noexcept nogil:
    cdef Summary* node = &survey.summary
    cdef Moment total = Moment(weight=0, sum=0), row
    cdef Py_ssize_t i, stop
    if histogram and (grower.n_binned == grower.plan.n_features or not to_search):
        stop = grower.first_bins[grower.binned_features[1]] if grower.n_binned > 1 else grower.n_bins
        for i in range(stop):
            total.weight += histogram[i].moment.weight
            total.sum += histogram[i].moment.sum
    else:
        for i in range(node.n_rows):
            row = grower.moments[i] = grower.plan.gradients[node.rows[i]]
            total.weight += row.weight
            total.sum += row.sum
    total.weight = max(total.weight, 1e-150)
    node.form = MOMENTS
    node.total = total
    node.moments = grower.moments
    node.n_slots = 1
    node.ridge = grower.plan.ridge
    node.reach_up = node.reach_down = INFINITY
    node.centre, node.scale = 0, 1
    survey.value = grower.slot_values[0] = total.sum / (total.weight + node.ridge)
    survey.score = total.sum * survey.value
    node.tolerance = tie_margin(survey.score + grower.plan.gradient_scale * node.n_rows)
    survey.gain_per_score = 1
    survey.is_pure = False
    survey.impurity = INFINITY  # unknown: the finished tree gets one from its gains
