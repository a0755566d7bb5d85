"""Newton boosting's gain. A row brings a Hessian for a weight and a residual for a sum."""

from libc.math cimport INFINITY

from fastforest._engine.criteria.criterion cimport Criterion, NodeScratch, as_capsule, tie_margin
from fastforest._engine.data.types cimport MOMENTS, LabelCount, Moment, NodeStats

NAMES = ("gradients",)
TASK = None  # no estimator offers it by name


cdef void node_stats(NodeScratch* scratch, const LabelCount* _draws, NodeStats* node) noexcept nogil:
    cdef Moment total = Moment(weight=0, sum=0), row
    cdef Py_ssize_t i
    for i in range(node.n_rows):
        row = scratch.moments[i] = scratch.config.gradients[node.rows[i]]
        total.weight += row.weight
        total.sum += row.sum
    total.weight = max(total.weight, 1e-150)
    node.form = MOMENTS
    node.total = total
    node.moments = scratch.moments
    node.n_slots = 1
    node.ridge = scratch.config.ridge
    node.reach_up = node.reach_down = INFINITY
    node.centre, node.scale = 0, 1
    node.value = scratch.slot_values[0] = total.sum / (total.weight + node.ridge)
    node.score = total.sum * node.value
    node.tolerance = tie_margin(node.score + scratch.config.gradient_scale * node.n_rows)
    node.is_pure = False
    node.impurity = INFINITY  # unknown: the finished tree gets one from its gains


cdef Criterion criterion
criterion.node_stats = node_stats
criterion.has_squared_unit = True
criterion.needs_gradients = True
criterion.lacks_impurity = True
CRITERION = as_capsule(&criterion)
