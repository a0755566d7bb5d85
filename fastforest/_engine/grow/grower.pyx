"""Trees grown in parallel, each from a seed of its own."""

import numpy as np

from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from fastforest._engine.data.config cimport Config
from fastforest._engine.data.ranks cimport RankedTable
from fastforest._engine.data.types cimport Column
from fastforest._engine.grow.builder cimport build_tree
from fastforest._engine.grow.configure cimport ConfigOwner, explain_failure
from fastforest._engine.grow.growth cimport MIN_VIEWED_ROWS, VIEW_F_RATIO, VIEWED_PARTS, RowIndex, TreeGrower
from fastforest._engine.grow.held_columns cimport close_row_index, open_row_index
from fastforest._engine.grow.scratch cimport close_grower, open_grower
from fastforest._engine.nodes cimport TreeData, free_tree
from fastforest._engine.parallel cimport Watcher, count_finished, count_threads
from fastforest._engine.tree cimport adopt_tree

# For those who explain a split.
VIEW_TEST = VIEW_F_RATIO, MIN_VIEWED_ROWS, VIEWED_PARTS


cdef struct Job:
    TreeGrower* growers
    const uint64_t* seeds
    TreeData* trees
    const int* pools
    const uint32_t* samples  # or NULL
    Config* configs  # each thread's copy, with the variant and the sample in hand
    const Column* variants
    Py_ssize_t n_variants
    Py_ssize_t first_position


cdef int grow_one(void* context, int index, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    # A copy on the thread's own stack shares no cache line with another thread's.
    cdef TreeGrower grower = job.growers[thread]
    cdef const int* pool = job.pools + <size_t>index * grower.config.pool_size if job.pools else NULL
    cdef Py_ssize_t variant = (job.first_position + index) % job.n_variants
    job.configs[thread].columns = job.variants + variant * grower.config.n_features
    if job.samples:
        job.configs[thread].bag.eligible = job.samples + index * grower.config.bag.n_eligible
    cdef int status = 0 if grower.blocks.size else open_grower(&grower)
    if status == 0:
        status = build_tree(&grower, job.seeds[index], job.seeds[index], pool, &job.trees[index])
    job.growers[thread] = grower
    if status == 0:
        count_finished(grower.watch)
    return status


def grow_trees(
    RankedTable table, target, rules, bags, const uint64_t[::1] seeds, int n_threads, progress=None,
    const int[:, ::1] pools=None, const uint32_t[:, ::1] samples=None, Py_ssize_t first_position=0,
):
    """Return a tree for each seed. Threads share out the trees or, if there is one, its features.

    `pools` has a row for each tree: the features that it may use. So has `samples`: its rows, in ascending
    order, in place of a bag. With a `target` of None, the trees are isolation trees. Trees take turns among
    the table's variants, by their position in the ensemble.
    """
    if pools is not None:
        n_columns = table.matrix.n_columns - len(rules.viewed_columns)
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
        samples=NULL,
        configs=<Config*>calloc(n_growers, sizeof(Config)),
        variants=table.columns,
        n_variants=table.n_variants,
        first_position=first_position,
    )
    if pools is not None:
        job.pools = &pools[0, 0]
    if samples is not None:
        job.samples = &samples[0, 0]
    cdef int n_spaces = count_threads(n_threads, owner.config.max_features) if n_trees == 1 else 1
    cdef RowIndex row_index
    memset(&row_index, 0, sizeof(RowIndex))
    try:
        if not (job.growers and job.trees and job.configs) or open_row_index(&owner.config, &row_index):
            raise MemoryError
        for i in range(n_growers):
            job.configs[i] = owner.config
            job.growers[i].config = &job.configs[i]
            job.growers[i].criterion = owner.criterion
            job.growers[i].watch = &watcher.watch
            job.growers[i].thread = i
            job.growers[i].row_index = row_index
            job.growers[i].owns_all_threads = n_trees == 1
            job.growers[i].n_spaces = n_spaces
        watcher.run(grow_one, &job, n_trees, n_growers)
        return [adopt_tree(&job.trees[i]) for i in range(n_trees)]
    except MemoryError:
        if job.growers:
            for i in range(n_growers):
                explain_failure(&job.growers[i])
        raise
    finally:
        if job.growers:
            for i in range(n_growers):
                close_grower(&job.growers[i])
        if job.trees:
            for i in range(n_trees):
                free_tree(&job.trees[i])
        close_row_index(&row_index)
        free(job.growers)
        free(job.trees)
        free(job.configs)
