"""Trees grown in parallel, each from a seed of its own."""

from dataclasses import replace

import numpy as np

from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from fastforest._engine.data.config cimport Config
from fastforest._engine.data.ranks cimport RankedTable
from fastforest._engine.data.types cimport read_rank
from fastforest._engine.grow.builder cimport build_tree
from fastforest._engine.grow.configure cimport ConfigOwner, explain_failure
from fastforest._engine.grow.features cimport MIN_VIEWED_ROWS, VIEW_F_RATIO, VIEWED_PARTS
from fastforest._engine.grow.growth cimport Ordering, RowIndex, TreeGrower
from fastforest._engine.grow.held_columns cimport close_row_index, open_row_index
from fastforest._engine.grow.scratch cimport close_grower, open_grower
from fastforest._engine.level_tests cimport UNSEEN
from fastforest._engine.nodes cimport TreeData, free_tree
from fastforest._engine.parallel cimport Watcher, count_finished, count_threads
from fastforest._engine.tree cimport adopt_tree
from fastforest._engine.data.specs import Bags

# For those who explain a split.
VIEW_TEST = VIEW_F_RATIO, MIN_VIEWED_ROWS, VIEWED_PARTS


cdef struct Job:
    TreeGrower* growers
    const uint64_t* seeds
    TreeData* trees
    const int* pools
    bint alone
    const uint32_t* samples  # or NULL
    Config* configs  # with samples: each thread's copy, whose bag is the sample in hand


cdef int grow_one(void* context, int index, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    # A copy on the thread's own stack shares no cache line with another thread's.
    cdef TreeGrower grower = job.growers[thread]
    cdef const int* pool = job.pools + <size_t>index * grower.config.pool_size if job.pools else NULL
    if job.samples:
        job.configs[thread].bag.eligible = job.samples + index * grower.config.bag.n_eligible
    cdef int status = 0 if grower.blocks.size else open_grower(&grower)
    if status == 0:
        status = build_tree(&grower, job.seeds[index], job.seeds[index], pool, job.alone, &job.trees[index])
    job.growers[thread] = grower
    if status == 0:
        count_finished(grower.watch)
    return status


def place_levels(RankedTable table, target, rules, uint64_t seed):
    """Cross-fit each column of many levels once, as a tree on all the rows would.

    Return a dict by column: each row's place, or NaN, and each level's place, or UNSEEN.
    """
    cdef ConfigOwner owner = ConfigOwner(table, target, replace(rules, max_depth=0), Bags())
    if owner.config.has_many_levels == NULL:
        return {}
    cdef Watcher watcher = Watcher()
    cdef TreeGrower grower
    cdef TreeData root
    memset(&grower, 0, sizeof(TreeGrower))
    memset(&root, 0, sizeof(TreeData))
    grower.config, grower.watch, grower.n_spaces = &owner.config, &watcher.watch, 1
    grower.criterion = owner.criterion
    cdef Job job = Job(
        growers=&grower, seeds=&seed, trees=&root, pools=NULL, alone=False, samples=NULL, configs=NULL
    )
    try:
        watcher.run(grow_one, &job, 1, 1)
        return {
            feature: read_places(&grower, feature)
            for feature in range(table.n_columns)
            if owner.config.has_many_levels[feature]
        }
    finally:
        close_grower(&grower)
        free_tree(&root)


cdef tuple read_places(const TreeGrower* grower, int feature):
    cdef const Ordering* ordering = &grower.orderings[feature]
    cdef double[::1] of_rows = np.full(grower.config.matrix.n_rows, np.nan)
    cdef uint32_t[::1] of_levels = np.full(grower.config.columns[feature].n_levels, UNSEEN, np.uint32)
    cdef Py_ssize_t i, place
    for i in range(grower.config.bag.n_eligible):
        place = read_rank(ordering.column.ranks, ordering.column.rank_bytes, grower.rows[i])
        if place < ordering.column.n_values:
            of_rows[grower.rows[i]] = place
    for i in range(ordering.n_codes):
        of_levels[ordering.codes[i]] = ordering.code_places[i]
    return np.asarray(of_rows), np.asarray(of_levels)


def grow_trees(
    RankedTable table, target, rules, bags, const uint64_t[::1] seeds, int n_threads, progress=None,
    const int[:, ::1] pools=None, const uint32_t[:, ::1] samples=None,
):
    """Return a tree for each seed. Threads share out the trees or, if there is one, its features.

    `pools` has a row for each tree: the features that it may use. So has `samples`: its rows, in ascending
    order, in place of a bag. With a `target` of None, the trees are isolation trees.
    """
    if pools is not None:
        n_columns = table.n_columns - len(rules.viewed_columns)
        if pools.shape[0] != seeds.shape[0] or not 0 <= np.min(pools) <= np.max(pools) < n_columns:
            raise ValueError("Each tree needs a pool of the table's columns.")
    cdef ConfigOwner owner = ConfigOwner(table, target, rules, bags, 0 if pools is None else pools.shape[1])
    if samples is not None:
        suits = len(samples) == len(seeds) and np.max(samples) < table.n_rows
        if not suits or target is not None or bags.n_draws:
            raise ValueError("Each isolation tree needs a sample of the table's rows, and draws no bag.")
        owner.config.bag.n_eligible = samples.shape[1]
    cdef Watcher watcher = Watcher(progress)
    cdef int n_trees = seeds.shape[0], n_growers = count_threads(n_threads, n_trees), i
    if n_trees == 0:
        return []
    cdef Job job = Job(
        growers=<TreeGrower*>calloc(n_growers, sizeof(TreeGrower)),
        seeds=&seeds[0],
        trees=<TreeData*>calloc(n_trees, sizeof(TreeData)),
        pools=NULL,
        alone=n_trees == 1,
        samples=NULL,
        configs=NULL,
    )
    if pools is not None:
        job.pools = &pools[0, 0]
    cdef RowIndex row_index
    memset(&row_index, 0, sizeof(RowIndex))
    try:
        if job.growers == NULL or job.trees == NULL or open_row_index(&owner.config, &row_index):
            raise MemoryError
        if samples is not None:
            job.samples, job.configs = &samples[0, 0], <Config*>calloc(n_growers, sizeof(Config))
            if job.configs == NULL:
                raise MemoryError
        for i in range(n_growers):
            job.growers[i].config = &owner.config
            if job.samples:
                job.configs[i] = owner.config
                job.growers[i].config = &job.configs[i]
            job.growers[i].criterion = owner.criterion
            job.growers[i].watch = &watcher.watch
            job.growers[i].thread = i
            job.growers[i].row_index = row_index
            job.growers[i].n_spaces = count_threads(n_threads, owner.config.max_features) if job.alone else 1
        watcher.run(grow_one, &job, n_trees, n_growers)
        return [adopt_tree(&job.trees[i]) for i in range(n_trees)]
    except MemoryError:
        for i in range(n_growers if job.growers else 0):
            explain_failure(&job.growers[i])
        raise
    finally:
        for i in range(n_growers if job.growers else 0):
            close_grower(&job.growers[i])
        for i in range(n_trees if job.trees else 0):
            free_tree(&job.trees[i])
        close_row_index(&row_index)
        free(job.growers)
        free(job.trees)
        free(job.configs)
