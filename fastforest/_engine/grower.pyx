"""Trees grown in parallel: the plan that they share, and the loop over them."""

import math
from statistics import NormalDist

import numpy as np

from libc.stdint cimport INT32_MAX, int8_t, int32_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free

from fastforest._engine.bags cimport read_bag_rule
from fastforest._engine.builder cimport build_tree
from fastforest._engine.growth cimport (
    ABSOLUTE_ERROR, C45, CART, GINI, ID3, INFORMATION, MAX_ENTRIES, MAX_MULTIWAY_NODES, POISSON_DEVIANCE,
    SQUARED_ERROR, Grower, Plan
)
from fastforest._engine.nodes cimport TreeData, free_tree
from fastforest._engine.parallel cimport Watcher, count_finished, count_threads
from fastforest._engine.ranks cimport RankedTable
from fastforest._engine.scratch cimport close_grower, open_grower
from fastforest._engine.tree cimport adopt_tree

ALGORITHMS = {"cart": CART, "id3": ID3, "c45": C45}
CRITERIA = {
    "gini": GINI,
    "entropy": INFORMATION,
    "squared_error": SQUARED_ERROR,
    "poisson": POISSON_DEVIANCE,
    "absolute_error": ABSOLUTE_ERROR,
}
# Lighter rows are raised to this share of the heaviest, so that a product of two weights is never zero.
LIGHTEST_WEIGHT = 1e-150
# Any bag of such rows has a finite weight.
HEAVIEST_WEIGHT = 1e290
# Targets that are all smaller than this are scaled up, so that their squares do not vanish.
SMALLEST_TARGETS = 1e-30


cdef class Planner:
    """A plan, with the arrays that it points into."""

    cdef Plan plan
    cdef list arrays

    def __init__(self, RankedTable table, target, rules, bags, int pool_size):
        self.arrays = [table]
        self.plan.matrix = &table.matrix
        self.plan.columns = table.columns
        self.plan.n_features = table.n_columns
        self.plan.pool_size = pool_size
        cdef Py_ssize_t feature
        for feature in range(table.n_columns):
            self.plan.has_sparse |= table.columns[feature].is_sparse
            if table.columns[feature].n_levels:
                self.plan.most_levels = max(self.plan.most_levels, table.columns[feature].n_values, 1)
        if len(target.values) != table.n_rows:
            raise ValueError("The table and the target differ in length.")
        if rules.needs_values and table.columns[0].values == NULL:
            raise ValueError("These rules need a table that keeps its values.")
        self.read_target(target, rules.criterion)
        read_bag_rule(&self.plan.bag, bags, table.n_rows, self.read_weights(target.weights))
        self.plan.balance_classes = bags.balance_classes and self.plan.labels != NULL
        self.read_rules(rules)
        if self.plan.criterion == ABSOLUTE_ERROR:
            ranks = [np.unique(output, return_inverse=True)[1] for output in target.values.T]
            self.plan.target_ranks = <const uint32_t*>self.keep(np.column_stack(ranks), np.uint32)

    cdef const void* keep(self, array, dtype) except NULL:
        cdef const unsigned char[::1] raw = np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8)
        self.arrays.append(raw)
        return &raw[0]

    cdef read_target(self, target, criterion):
        self.plan.target_unit = self.plan.impurity_unit = 1
        self.plan.n_outputs = target.values.shape[1]
        self.plan.width = target.width
        if target.n_classes:
            self.plan.labels = <const int32_t*>self.keep(target.values, np.int32)
            self.plan.first_slots = <const int32_t*>self.keep(np.cumsum([0, *target.n_classes]), np.int32)
            return
        values = target.values
        largest = max(values.max(), -values.min())
        if 0 < largest < SMALLEST_TARGETS:
            self.plan.target_unit = power_of_two_below(largest)
            self.plan.impurity_unit = self.plan.target_unit ** (2 if criterion == "squared_error" else 1)
            values = values / self.plan.target_unit
        self.plan.targets = <const double*>self.keep(values, np.float64)

    cdef read_weights(self, weights):
        """Return the rows of positive weight, or None if all are."""
        self.plan.weight_unit = 1
        if weights is None:
            return None
        positive = weights > 0
        heaviest = weights.max()
        if heaviest > HEAVIEST_WEIGHT:
            raise ValueError(
                f"A row's weight is {heaviest:g}. Scale the weights to below {HEAVIEST_WEIGHT:g}."
            )
        if weights.min(where=positive, initial=heaviest) == heaviest:
            self.plan.weight_unit = heaviest
        else:
            self.plan.weight_unit = power_of_two_below(heaviest)
            scaled = np.maximum(weights / self.plan.weight_unit, LIGHTEST_WEIGHT)
            self.plan.weights = <const double*>self.keep(scaled, np.float64)
        if positive.all():
            return None
        eligible = np.flatnonzero(positive).astype(np.uint32)
        self.arrays.append(eligible)
        return eligible

    cdef read_rules(self, rules):
        cdef Plan* plan = &self.plan
        plan.criterion = CRITERIA[rules.criterion]
        plan.max_features = min(rules.max_features, plan.pool_size)
        plan.shuffle_features = rules.shuffle_features or plan.max_features < plan.pool_size
        plan.random_thresholds = rules.random_thresholds
        plan.max_depth = capped(INT32_MAX if rules.max_depth is None else rules.max_depth)
        plan.max_leaves = capped(rules.max_leaf_nodes or 0)
        plan.min_leaf_rows = capped(rules.min_samples_leaf)
        plan.min_split_rows = capped(max(rules.min_samples_split, 2 * int(rules.min_samples_leaf)))
        plan.min_leaf_share = rules.min_weight_fraction_leaf
        plan.min_decrease = rules.min_impurity_decrease / max(plan.impurity_unit, 1e-300)
        plan.ccp_alpha = rules.ccp_alpha / max(plan.impurity_unit, 1e-300)
        plan.algorithm = ALGORITHMS[rules.algorithm]
        if plan.algorithm != CART and (plan.criterion != INFORMATION or plan.n_outputs > 1):
            raise ValueError("ID3 and C4.5 need entropy and one output.")
        plan.min_branch_weight = rules.min_branch_weight
        plan.min_value_gap = rules.min_value_gap
        if rules.confidence is not None:
            plan.confidence = rules.confidence
            plan.confidence_z = -NormalDist().inv_cdf(rules.confidence)
        plan.order_levels_once = rules.order_levels_once
        if rules.monotonic is not None and any(rules.monotonic):
            if len(rules.monotonic) != plan.n_features or plan.n_outputs > 1 or plan.width > 2:
                raise ValueError(
                    "Monotonic constraints need a sign for each column, and one mean or two classes."
                )
            plan.directions = <const int8_t*>self.keep(rules.monotonic, np.int8)


cdef double power_of_two_below(double number):
    """Dividing by a power of two is exact."""
    return math.ldexp(0.5, math.frexp(number)[1])


cdef int capped(count) except -1:
    return min(count, INT32_MAX)


cdef struct Job:
    Grower* growers
    const uint64_t* seeds
    TreeData* trees
    const int* pools
    bint alone
    bint too_large


cdef int grow_one(void* context, int index, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    # A copy on the thread's own stack shares no cache line with another thread's.
    cdef Grower grower = job.growers[thread]
    cdef const int* pool = job.pools + <size_t>index * grower.plan.pool_size if job.pools else NULL
    cdef int status = 0 if grower.blocks.size else open_grower(&grower)
    if status == 0:
        status = build_tree(&grower, job.seeds[index], pool, job.alone, &job.trees[index])
    if grower.too_large:
        job.too_large = True
    job.growers[thread] = grower
    if status == 0:
        count_finished(grower.watch)
    return status


def grow_trees(
    RankedTable table, target, rules, bags, const uint64_t[::1] seeds, int n_threads, progress=None,
    const int[:, ::1] pools=None,
):
    """Return a tree for each seed. Threads share out the trees or, if there is one, its features.

    `pools` has a row for each tree: the features that it may use.
    """
    if pools is not None:
        if pools.shape[0] != seeds.shape[0] or not 0 <= np.min(pools) <= np.max(pools) < table.n_columns:
            raise ValueError("Each tree needs a pool of the table's columns.")
    cdef Planner planner = Planner(
        table, target, rules, bags, table.n_columns if pools is None else pools.shape[1]
    )
    cdef Watcher watcher = Watcher(progress)
    cdef int n_trees = seeds.shape[0], n_growers = count_threads(n_threads, n_trees), i
    if n_trees == 0:
        return []
    cdef Job job = Job(
        growers=<Grower*>calloc(n_growers, sizeof(Grower)),
        seeds=&seeds[0],
        trees=<TreeData*>calloc(n_trees, sizeof(TreeData)),
        pools=NULL,
        alone=n_trees == 1,
        too_large=False,
    )
    if pools is not None:
        job.pools = &pools[0, 0]
    try:
        if job.growers == NULL or job.trees == NULL:
            raise MemoryError
        for i in range(n_growers):
            job.growers[i].plan = &planner.plan
            job.growers[i].watch = &watcher.watch
            job.growers[i].thread = i
            job.growers[i].n_spaces = count_threads(n_threads, planner.plan.max_features) if job.alone else 1
        watcher.run(grow_one, &job, n_trees, n_growers)
        return [adopt_tree(&job.trees[i]) for i in range(n_trees)]
    except MemoryError:
        if not job.too_large:
            raise
        raise ValueError(
            f"A tree passed the limit of {MAX_MULTIWAY_NODES:,} nodes (ID3 and C4.5) or {MAX_ENTRIES:,} "
            "listed levels or leaf values. Limit its depth, or drop the columns with very many levels."
        ) from None
    finally:
        for i in range(n_growers if job.growers else 0):
            close_grower(&job.growers[i])
        for i in range(n_trees if job.trees else 0):
            free_tree(&job.trees[i])
        free(job.growers)
        free(job.trees)
