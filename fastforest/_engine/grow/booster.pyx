"""Trees grown one after another on changing residuals, by a grower that keeps its memory."""

import numpy as np

cimport cython
from libc.stdint cimport uint64_t
from libc.string cimport memset

from fastforest._engine.data.config cimport Config
from fastforest._engine.data.ranks cimport RankedTable
from fastforest._engine.data.types cimport Moment, Row
from fastforest._engine.grow.builder cimport build_tree
from fastforest._engine.grow.configure cimport ConfigOwner, explain_failure, unit_for_targets
from fastforest._engine.grow.growth cimport BuildNode, Segment, TreeGrower, nodes_of
from fastforest._engine.grow.scratch cimport close_grower, open_grower
from fastforest._engine.nodes cimport TreeData, free_tree
from fastforest._engine.parallel cimport Watcher, count_threads
from fastforest._engine.tree cimport adopt_tree
from fastforest._engine.data.specs import Target

# A row's Hessian is raised to this, so that a certain prediction still has some weight.
cdef double LEAST_HESSIAN = 1e-16
# Threads take rows in blocks of a fixed size, so that sums do not depend on their number.
cdef Py_ssize_t BLOCK_ROWS = 1 << 13


cdef struct Round:
    TreeGrower* grower
    uint64_t seed
    uint64_t bag_seed
    TreeData tree


cdef int grow_round(void* context, int _index, int _thread) noexcept nogil:
    cdef Round* job = <Round*>context
    return build_tree(job.grower, job.seed, job.bag_seed, NULL, True, &job.tree)


cdef struct Weighing:
    const Config* config
    const double* residuals
    const double* hessians
    Moment* sizes  # by block: the sums of the gradients' weights and of their absolute values


cdef int weigh_block(void* context, int index, int _thread) noexcept nogil:
    cdef const Weighing* job = <Weighing*>context
    cdef const double* weights = job.config.weights
    cdef Moment* gradients = <Moment*>job.config.gradients
    cdef Moment gradient, sizes = Moment(weight=0, sum=0)
    cdef double weight, per_unit = 1 / job.config.target_unit
    cdef Py_ssize_t row
    for row in range(index * BLOCK_ROWS, min((index + 1) * BLOCK_ROWS, job.config.matrix.n_rows)):
        weight = weights[row] if weights else 1
        gradient.weight = weight * max(job.hessians[row], LEAST_HESSIAN) if job.hessians else weight
        gradient.sum = weight * job.residuals[row] * per_unit
        gradients[row] = gradient
        sizes.sum += abs(gradient.sum)
        sizes.weight += gradient.weight
    job.sizes[index] = sizes
    return 0


cdef struct Addition:
    const TreeGrower* grower
    const double* node_values
    double* scores
    Py_ssize_t part_rows


cdef inline Py_ssize_t first_from(const Row* rows, Segment segment, Py_ssize_t row) noexcept nogil:
    """The first place in the segment, whose rows ascend, that holds this row or a later one."""
    cdef Py_ssize_t low = segment.start, high = segment.stop, middle
    while low < high:
        middle = (low + high) // 2
        if rows[middle] < row:
            low = middle + 1
        else:
            high = middle
    return low


cdef int add_to_part(void* context, int index, int _thread) noexcept nogil:
    """Threads share out rows, since the rows of two leaves lie in the same cache lines."""
    cdef const Addition* job = <Addition*>context
    cdef const BuildNode* nodes = nodes_of(job.grower)
    cdef const Row* rows = job.grower.rows
    cdef Py_ssize_t node, i, start, stop
    cdef double value
    for node in range(job.grower.nodes.size):
        if nodes[node].child:
            continue
        value = job.node_values[node]
        start = first_from(rows, nodes[node].segment, index * job.part_rows)
        stop = first_from(rows, nodes[node].segment, (index + 1) * job.part_rows)
        for i in range(start, stop):
            job.scores[rows[i]] += value
    return 0


@cython.final
cdef class Booster:
    """Grows regression trees on residuals, and remembers which rows reached the last tree's leaves.

    The criterion "squared_error" grows the tree that a single regressor would. "gradients" splits by
    (sum of residuals)² / (sum of Hessians + ridge), on histograms where it can, and only for a gain.
    Bags must be drawn without replacement.
    """

    cdef ConfigOwner owner
    cdef TreeGrower grower
    cdef RankedTable table
    cdef object rules
    cdef Py_ssize_t n_rows
    cdef int n_threads

    def __init__(self, RankedTable table, weights, rules, bags, int n_threads):
        if bags.n_draws is not None and bags.replace:
            raise ValueError("Boosting draws rows without replacement.")
        self.n_rows = table.n_rows
        self.table, self.rules = table, rules
        self.n_threads = count_threads(n_threads, (self.n_rows - 1) // BLOCK_ROWS + 1)
        self.owner = ConfigOwner(table, Target(np.zeros((self.n_rows, 1)), (), weights), rules, bags)
        if self.owner.criterion.needs_gradients:
            self.owner.config.gradients = <const Moment*>self.owner.keep(
                np.empty(2 * self.n_rows), np.float64
            )
        self.grower.config, self.grower.criterion = &self.owner.config, self.owner.criterion
        self.grower.n_spaces = count_threads(n_threads, table.n_columns)
        if open_grower(&self.grower):
            raise MemoryError

    def __dealloc__(self):
        close_grower(&self.grower)

    cdef int check_length(self, Py_ssize_t length) except -1:
        if length != self.n_rows:
            raise ValueError(f"Expected a value for each of {self.n_rows} rows, not {length}.")
        return 0

    cdef int weigh_gradients(self, const double* residuals, const double* hessians) except -1:
        cdef Config* config = &self.owner.config
        cdef double[:, ::1] sizes = np.empty(((self.n_rows - 1) // BLOCK_ROWS + 1, 2))
        cdef Weighing job = Weighing(
            config=config, residuals=residuals, hessians=hessians, sizes=<Moment*>&sizes[0, 0]
        )
        Watcher().run(weigh_block, &job, sizes.shape[0], self.n_threads, True)
        cdef double weight = 0, size = 0
        cdef Py_ssize_t block
        for block in range(sizes.shape[0]):
            weight += job.sizes[block].weight
            size += job.sizes[block].sum
        config.gradient_scale = size / weight * size / self.n_rows
        return 0

    def grow(self, residuals, const double[::1] hessians, uint64_t seed, uint64_t bag_seed, size_t variant=0):
        """Return the next tree. Residuals are finite negative gradients; `hessians` may be None for ones."""
        cdef Config* config = &self.owner.config
        config.columns = self.table.columns + variant % self.table.n_variants * self.table.n_columns
        cdef const double[::1] targets = residuals
        self.check_length(targets.shape[0])
        self.owner.use_target_unit(unit_for_targets(residuals), self.rules)
        if config.gradients == NULL:
            targets = residuals if config.target_unit == 1 else residuals / config.target_unit
        elif hessians is None:
            self.weigh_gradients(&targets[0], NULL)
        else:
            self.check_length(hessians.shape[0])
            self.weigh_gradients(&targets[0], &hessians[0])
        config.targets = &targets[0]

        cdef Watcher watcher = Watcher()
        cdef Round job
        job.grower, job.seed, job.bag_seed = &self.grower, seed, bag_seed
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
        self.check_length(amounts.shape[0])
        result = np.zeros(self.grower.nodes.size)
        cdef double[::1] sums = result
        cdef const BuildNode* nodes = nodes_of(&self.grower)
        cdef const double* weights = self.owner.config.weights
        cdef const Row* rows = self.grower.rows
        cdef Py_ssize_t node, i
        cdef double total
        for node in range(sums.shape[0]):
            total = 0
            for i in range(nodes[node].segment.start, 0 if nodes[node].child else nodes[node].segment.stop):
                total += amounts[rows[i]] * weights[rows[i]] if weights else amounts[rows[i]]
            sums[node] = total * self.owner.config.weight_unit
        return result

    def leaf_rows(self):
        """Return each leaf of the last tree, with the rows of the bag that reached it."""
        cdef const BuildNode* nodes = nodes_of(&self.grower)
        rows = np.array(<Row[:self.owner.config.bag.n_eligible]>self.grower.rows)
        return [
            (node, rows[nodes[node].segment.start:nodes[node].segment.stop])
            for node in range(self.grower.nodes.size)
            if not nodes[node].child
        ]

    def add_to(self, double[::1] scores, const double[::1] node_values):
        """Add its leaf's value to the score of each row in the last tree's bag."""
        self.check_length(scores.shape[0])
        if node_values.shape[0] != self.grower.nodes.size:
            raise ValueError("Expected a value for each node of the last tree.")
        cdef Addition job = Addition(
            grower=&self.grower, node_values=&node_values[0], scores=&scores[0],
            part_rows=(self.n_rows - 1) // self.n_threads + 1,
        )
        Watcher().run(add_to_part, &job, self.n_threads, self.n_threads, True)
