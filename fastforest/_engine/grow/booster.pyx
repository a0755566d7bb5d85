"""Trees grown one after another on changing residuals, by a grower that keeps its memory."""

import numpy as np

cimport cython
from libc.stdlib cimport free
from libc.string cimport memset

from fastforest._engine.data.config cimport Config
from fastforest._engine.data.types cimport Moment, Row
from fastforest._engine.grow.builder cimport build_tree
from fastforest._engine.grow.configure cimport explain_failure, unit_for_targets
from fastforest._engine.grow.growth cimport BuildNode, nodes_of
from fastforest._engine.grow.scratch cimport close_grower, open_grower
from fastforest._engine.nodes cimport append, free_tree
from fastforest._engine.parallel cimport Watcher, count_threads
from fastforest._engine.tree cimport adopt_tree
from fastforest._engine.data.specs import Target

# A row's Hessian is raised to this, so that a certain prediction still has some weight.
cdef double LEAST_HESSIAN = 1e-16


cdef struct Round:
    void* booster
    uint64_t seed
    uint64_t bag_seed
    TreeData tree


cdef int grow_round(void* context, int _index, int _thread) noexcept nogil:
    cdef Round* job = <Round*>context
    return (<Booster>job.booster).build(job.seed, job.bag_seed, &job.tree)


cdef struct Addition:
    void* booster
    const double* node_values
    double rate
    double* scores


cdef int add_to_slice(void* context, int index, int _thread) noexcept nogil:
    cdef const Addition* job = <Addition*>context
    cdef const TreeGrower* grower = &(<Booster>job.booster).grower
    cdef Py_ssize_t n_slices = (<Booster>job.booster).n_slices, node, side, i
    cdef Segment part
    cdef double step
    for node in range(grower.nodes.size):
        if nodes_of(grower)[node].child:
            continue
        step = job.node_values[node] * job.rate
        for side in range((<Booster>job.booster).n_parts // n_slices):
            part = (<Booster>job.booster).parts_of(node)[side * n_slices + index]
            for i in range(part.start, part.stop):
                job.scores[grower.rows[i]] += step
    return 0


cdef class Booster:
    """Grows regression trees on residuals, and remembers which rows reached the last tree's leaves.

    A subclass says how. Bags must be drawn without replacement.
    """

    def __init__(self, RankedTable table, weights, rules, bags, int n_threads):
        self.table, self.rules, self.n_rows = table, rules, table.n_rows
        self.n_slices = self.n_parts = 1
        self.n_threads = count_threads(n_threads, (self.n_rows - 1) // BLOCK_ROWS + 1)
        self.owner = ConfigOwner(table, Target(np.zeros((self.n_rows, 1)), (), weights), rules, bags)
        self.grower.config, self.grower.criterion = &self.owner.config, self.owner.criterion

    def __dealloc__(self):
        close_grower(&self.grower)
        free(self.parts.data)

    cdef use_variant(self, size_t variant):
        self.variant = variant % self.table.n_variants
        self.owner.config.columns = self.table.columns + self.variant * self.table.n_columns

    cdef int prepare(self, double[:, ::1] derivatives, bint is_curved) except -1:
        raise NotImplementedError

    cdef int build(self, uint64_t seed, uint64_t bag_seed, TreeData* tree) noexcept nogil:
        return -1

    cdef const Segment* parts_of(self, Py_ssize_t node) noexcept nogil:
        return <Segment*>self.parts.data + <Py_ssize_t>nodes_of(&self.grower)[node].lower_row * self.n_parts

    cdef double sum_of(self, Py_ssize_t node, const double* amounts) noexcept nogil:
        """The weighted sum of a node's amounts, or else of ones, in the config's unit of weight."""
        cdef const double* weights = self.grower.config.weights
        cdef const Segment* parts = self.parts_of(node)
        cdef const Row* rows = self.grower.rows
        cdef Py_ssize_t slice, i
        cdef double total = 0
        if not (weights or amounts):
            return nodes_of(&self.grower)[node].segment.stop - nodes_of(&self.grower)[node].segment.start
        for slice in range(self.n_slices):
            for i in range(parts[slice].start, parts[slice].stop):
                total += (amounts[rows[i]] if amounts else 1) * (weights[rows[i]] if weights else 1)
        return total

    def grow(
        self, double[:, ::1] derivatives, bint is_curved, uint64_t seed, size_t variant=0,
        uint64_t bag_seed=0, const uint8_t[::1] in_bag=None,
    ):
        """Return the next tree, given each row's finite negative gradient and its Hessian.

        Unless the loss `is_curved`, the Hessians count as ones. If there are bags, `in_bag` marks the rows
        that `bag_seed` draws. Without it, a `HistogramBooster` takes each row or not by a draw of its own.
        """
        self.use_variant(variant)
        self.in_bag = NULL if in_bag is None else &in_bag[0]
        self.prepare(derivatives, is_curved)
        cdef Watcher watcher = Watcher()
        cdef Round job
        job.booster, job.seed, job.bag_seed = <void*>self, seed, bag_seed
        memset(&job.tree, 0, sizeof(TreeData))
        self.grower.watch = &watcher.watch
        try:
            watcher.run(grow_round, &job, 1, 1)
            return adopt_tree(&job.tree)
        except BaseException:
            self.grower.nodes.size = 0
            explain_failure(&self.grower)
            raise
        finally:
            free_tree(&job.tree)

    def leaf_sums(self, const double[::1] amounts):
        """Return the weighted sum of `amounts` in each leaf of the last tree, and 0 for its other nodes."""
        cdef const BuildNode* nodes = nodes_of(&self.grower)
        cdef Py_ssize_t n_nodes = self.grower.nodes.size
        sums = [0 if nodes[at].child else self.sum_of(at, &amounts[0]) for at in range(n_nodes)]
        return np.array(sums, np.float64) * self.owner.config.weight_unit

    def leaf_rows(self):
        """Return the rows of the last tree's bag, leaf by leaf, and where each node's end among them."""
        cdef Py_ssize_t[::1] ends = np.empty(self.grower.nodes.size, np.intp)
        cdef Py_ssize_t[::1] rows = np.empty(self.n_rows, np.intp)
        cdef Py_ssize_t node, slice, i, end = 0
        for node in range(self.grower.nodes.size):
            if not nodes_of(&self.grower)[node].child:
                for slice in range(self.n_slices):
                    for i in range(self.parts_of(node)[slice].start, self.parts_of(node)[slice].stop):
                        rows[end] = self.grower.rows[i]
                        end += 1
            ends[node] = end
        return np.asarray(rows[:end]), np.asarray(ends)

    def add_to(self, double[::1] scores, const double[::1] node_values, double rate):
        """Add its leaf's value, times the rate, to each row's score. An `ExactBooster` has only its bag's."""
        cdef Addition job = Addition(<void*>self, &node_values[0], rate, &scores[0])
        Watcher().run(add_to_slice, &job, self.n_slices, self.n_threads if self.n_slices > 1 else 1, True)


@cython.final
cdef class ExactBooster(Booster):
    """A `Booster` that tries every threshold, with the builder of single trees.

    The criterion "squared_error" grows the tree that a single regressor would. "gradients" splits by
    (sum of residuals)² / (sum of Hessians + ridge), and only for a gain.
    """

    cdef const double[::1] targets

    def __init__(self, RankedTable table, weights, rules, bags, int n_threads):
        super().__init__(table, weights, rules, bags, n_threads)
        if self.owner.criterion.needs_gradients:
            room = np.empty(2 * self.n_rows)
            self.owner.config.gradients = <const Moment*>self.owner.keep(room, np.float64)
        self.grower.n_spaces = count_threads(n_threads, table.n_columns)
        self.grower.owns_all_threads = True
        if open_grower(&self.grower):
            raise MemoryError

    cdef int prepare(self, double[:, ::1] derivatives, bint is_curved) except -1:
        cdef Config* config = &self.owner.config
        cdef Moment* gradients = <Moment*>config.gradients
        residuals = np.asarray(derivatives)[:, 0].copy()
        self.owner.use_target_unit(unit_for_targets(residuals), self.rules)
        self.targets = residuals if config.target_unit == 1 else residuals / config.target_unit
        config.targets = &self.targets[0]
        if gradients == NULL:
            return 0
        cdef double size = 0, total = 0, weight
        cdef Py_ssize_t row
        for row in range(self.n_rows):
            weight = config.weights[row] if config.weights else 1
            gradients[row].weight = weight * max(derivatives[row, 1], LEAST_HESSIAN) if is_curved else weight
            gradients[row].sum = weight * config.targets[row]
            size, total = size + abs(gradients[row].sum), total + gradients[row].weight
        config.gradient_scale = size / total * size / self.n_rows
        return 0

    cdef int build(self, uint64_t seed, uint64_t bag_seed, TreeData* tree) noexcept nogil:
        cdef Py_ssize_t node
        if build_tree(&self.grower, seed, bag_seed, NULL, tree):
            return -1
        self.parts.size = 0
        for node in range(self.grower.nodes.size):
            nodes_of(&self.grower)[node].lower_row = node
            if append(&self.parts, &nodes_of(&self.grower)[node].segment, 1, sizeof(Segment)):
                return -1
        return 0
