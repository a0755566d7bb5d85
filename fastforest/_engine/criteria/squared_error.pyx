"""Squared error about the mean. Its score is a ratio of squared sums, which `_splitter.pyx` scans."""

from fastforest._engine.criteria.criterion cimport (
    Criterion, NodeScratch, as_capsule, centre_on_mean, copy_to_slots, finish_numbers
)
from fastforest._engine.data.types cimport MOMENTS, SQUARES, LabelCount, NodeStats
from fastforest._engine.nodes cimport VARIANCE_RULE

NAMES = ("squared_error", "friedman_mse")
TASK = "regression"


cdef void node_stats(NodeScratch* scratch, const LabelCount* draws, NodeStats* node) noexcept nogil:
    cdef double error = 0
    cdef int output
    node.form = MOMENTS if node.n_outputs == 1 else SQUARES
    for output in range(node.n_outputs):
        error += centre_on_mean(scratch, draws, output, node)
        if node.form == SQUARES:
            copy_to_slots(scratch, output, node)
    finish_numbers(scratch, error, node)


cdef Criterion criterion
criterion.node_stats = node_stats
criterion.has_squared_unit = True
criterion.has_moments = True
criterion.impurity_rule = VARIANCE_RULE
CRITERION = as_capsule(&criterion)
