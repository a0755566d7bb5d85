"""Entropy, in bits. A node's rows take the forms that Gini gives them, and only the scoring rule differs.

A side's score is the sum of its classes' n log n, less its own.
"""

from libc.math cimport log

from fastforest._engine.criteria.criterion cimport Criterion, NodeScratch, as_capsule, from_capsule
from fastforest._engine.data.types cimport (
    ENTROPY, N_TABLED, SQUARES, GiniScreen, LabelCount, NodeStats, n_log_n
)
from fastforest._engine.nodes cimport ENTROPY_RULE
from fastforest._splitter cimport n_log_n_table

from fastforest._engine.criteria.gini import CRITERION as GINI

NAMES = ("entropy", "log_loss")
TASK = "classification"

cdef const Criterion* gini = from_capsule(GINI)


cdef inline GiniScreen screen_two_classes(double gini_score, double rarer_share) noexcept nogil:
    """A side whose share is p, in a node whose share is q, gains its weight times KL(p, q) in entropy and
    4 (p - q)² in Gini's score. KL(p, q) / (p - q)² is least at p = 1 - q, and greatest at p = 0 if q <= 1/2.
    """
    cdef double q = rarer_share, skew = (1 - 2 * q) * (1 - 2 * q)
    cdef double least = 2 + skew * (2.0 / 3 + skew * 0.4)  # at most log((1 - q) / q) / (1 - 2q)
    cdef double per_greatest = q / (1 + q * (0.5 + q * 0.55))  # at most q² / -log(1 - q)
    return GiniScreen(score=gini_score, gain_per_bit=4 * log(2) * per_greatest, share=least * per_greatest)


cdef inline double weighted_entropy(const double* totals, const NodeStats* node) noexcept nogil:
    """The node's entropy times its weight, over all outputs."""
    cdef double terms = 0
    cdef int i
    if node.whole_weights and node.total.weight < N_TABLED:
        for i in range(node.n_slots):
            terms += n_log_n_table[<int>totals[i]]
        return node.n_outputs * n_log_n_table[<int>node.total.weight] - terms
    for i in range(node.n_slots):
        terms -= n_log_n(totals[i] / node.total.weight)
    return terms * node.total.weight


cdef void node_stats(NodeScratch* scratch, const LabelCount* draws, NodeStats* node) noexcept nogil:
    gini.node_stats(scratch, draws, node)
    cdef const double* totals = node.slot_totals
    node.n_log_n = n_log_n_table
    if node.is_pure:
        node.score = 0
        return
    node.whole_weights = scratch.config.weights == NULL and not scratch.config.balance_classes
    if node.form == SQUARES:
        node.form = ENTROPY
    elif node.n_slots == 2:
        node.screen = screen_two_classes(node.score, min(totals[0], totals[1]) / node.total.weight)
    node.score = -weighted_entropy(totals, node)
    node.impurity = -node.score / node.total.weight * node.output_share
    node.gain_per_score = node.output_share


cdef Criterion criterion
criterion.node_stats = node_stats
criterion.has_moments = True
criterion.impurity_rule = ENTROPY_RULE
CRITERION = as_capsule(&criterion)
