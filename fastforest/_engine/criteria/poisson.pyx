"""Half the Poisson deviance about the mean, for counts and rates.

One output has the moments of squared error, scored by another rule. Several have a sweep of their own.
"""

import numpy as np

from libc.math cimport INFINITY

from fastforest._engine.criteria.criterion cimport (
    Criterion, NodeScratch, as_capsule, centre_on_mean, copy_to_slots, finish_numbers
)
from fastforest._engine.data.types cimport (
    MOMENTS, OWN_SUMS, Best, LabelCount, NodeStats, Workspace, half_deviance, least_poisson_sum
)
from fastforest._engine.search.sweep cimport ChildStats, sweep_sums

NAMES = ("poisson",)
TASK = "regression"


def check_target(values, weights, parameter="criterion"):
    """Check that each output of a regression target has a Poisson deviance."""
    for output, column in enumerate(values.T):
        where = "y" if values.shape[1] == 1 else f"y's column {output}"
        if column.min() < 0:
            row = int(np.argmax(column < 0))
            raise ValueError(
                f"{where} is negative ({column[row]}, row {row}), which {parameter}='poisson' does not "
                "allow. Pass counts or rates, or use 'squared_error'."
            )
        if not (column if weights is None else column[weights > 0]).any():
            raise ValueError(
                f"{where} is zero in every row of positive weight, but {parameter}='poisson' needs a "
                "positive sum. Use 'squared_error'."
            )


cdef void node_stats(NodeScratch* scratch, const LabelCount* draws, NodeStats* node) noexcept nogil:
    cdef double error = 0, mean = 0
    cdef Py_ssize_t output, i
    node.form = MOMENTS if node.n_outputs == 1 else OWN_SUMS
    for output in range(node.n_outputs):
        mean = scratch.slot_values[output] if centre_on_mean(scratch, draws, output, node) else 0
        if mean > 0:
            for i in range(node.n_rows):
                error += half_deviance(scratch.moments[i].weight * mean, scratch.moments[i].sum)
        if node.form == OWN_SUMS:
            copy_to_slots(scratch, output, node)
    node.poisson_mean = scratch.slot_values[0]
    finish_numbers(scratch, max(error, 0.0), node)


cdef inline double proxy_score(const ChildStats* child, const NodeStats* node) noexcept nogil:
    """The fall in deviance. A child's sums are how far its targets exceed what the node's means give."""
    cdef double total = 0, mean
    cdef int output
    for output in range(node.n_outputs):
        mean = node.means[output]
        if mean == 0:
            continue
        if child.weight * mean + child.sums[output] <= least_poisson_sum(node, mean):
            return -INFINITY  # a leaf may not predict zero
        total += half_deviance(child.weight * mean, child.sums[output])
    return total


cdef void sweep(Workspace* space, const NodeStats* node, Best* best, bint by_count) noexcept nogil:
    sweep_sums(space, node, best, by_count, proxy_score)


cdef Criterion criterion
criterion.node_stats = node_stats
criterion.sweep = sweep
criterion.has_moments = True
CRITERION = as_capsule(&criterion)
