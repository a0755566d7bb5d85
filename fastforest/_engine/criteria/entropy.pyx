"""Entropy, in bits. `_splitter.pyx` sweeps its counts, for ID3 and C4.5 too."""

from libc.math cimport log2

from fastforest._engine.criteria.criterion cimport (
    Criterion, NodeScratch, as_capsule, count_weighted_classes, finish_classes
)
from fastforest._engine.data.types cimport ENTROPY, LabelCount, NodeStats
from fastforest._engine.nodes cimport ENTROPY_RULE

NAMES = ("entropy", "log_loss")
TASK = "classification"


cdef void node_stats(NodeScratch* scratch, const LabelCount* draws, NodeStats* node) noexcept nogil:
    cdef double share
    cdef int i
    count_weighted_classes(scratch, draws, node)
    node.form = ENTROPY
    for i in range(node.n_slots):
        share = node.slot_totals[i] / node.total.weight
        node.impurity -= share * log2(share)
        node.score += node.slot_totals[i] * log2(share)
    node.impurity /= node.n_outputs
    finish_classes(scratch, node)


cdef Criterion criterion
criterion.node_stats = node_stats
criterion.impurity_rule = ENTROPY_RULE
CRITERION = as_capsule(&criterion)
