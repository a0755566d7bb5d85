"""The training rows in each node of a tree, listed by leaf."""

import numpy as np

from fastforest._engine.data.types cimport Row
from fastforest._engine.nodes cimport NODES, Node, TreeData
from fastforest._engine.parallel cimport Watcher, count_threads
from fastforest._engine.predict.predictor cimport Ensemble


cdef enum:
    # Below this many rows to list, starting a thread costs more than it saves.
    ENTRIES_PER_THREAD = 4096


cdef struct ListJob:
    TreeSamples* samples
    const TreeData** trees
    const Py_ssize_t* leaves  # by row, then by tree
    Py_ssize_t n_trees
    const Row* rows
    const uint32_t* ids
    Py_ssize_t n_kept


cdef int list_tree(void* context, int index, int _thread) noexcept nogil:
    """A counting sort of the rows by leaf. The spans start as zeros."""
    cdef const ListJob* job = <ListJob*>context
    cdef TreeSamples tree = job.samples[index]
    cdef const Node* nodes = <Node*>job.trees[index].arrays[<int>NODES].data
    cdef const Py_ssize_t* leaves = job.leaves + index
    cdef NodeSpan* spans = tree.spans
    cdef Py_ssize_t i, left, leaf
    # `stop` is first a node's count, and then a leaf's next free entry.
    for i in range(job.n_kept):
        spans[leaves[job.rows[i] * job.n_trees]].stop += 1
    for i in range(tree.n_nodes - 1, -1, -1):
        if nodes[i].child:
            left = i + nodes[i].child
            spans[i].stop = spans[left].stop + spans[left + 1].stop
    for i in range(tree.n_nodes):
        if nodes[i].child:
            left = i + nodes[i].child
            spans[left].start, spans[left + 1].start = spans[i].start, spans[i].start + spans[left].stop
            spans[left].parent = spans[left + 1].parent = i
            spans[i].stop += spans[i].start
        else:
            spans[i].stop = spans[i].start
    for i in range(job.n_kept):
        leaf = leaves[job.rows[i] * job.n_trees]
        tree.entries[spans[leaf].stop] = job.ids[i]
        spans[leaf].stop += 1
    return 0


cdef object point_at(lists):
    """Return an array of `TreeSamples` structs, which the caller must not let outlive `lists`."""
    cdef const uint32_t[:, ::1] spans
    cdef const uint32_t[::1] entries
    cdef unsigned char[::1] raw = np.empty(len(lists) * sizeof(TreeSamples), np.uint8)
    cdef TreeSamples* trees = <TreeSamples*>&raw[0]
    cdef Py_ssize_t i
    for i, (spans, entries) in enumerate(lists):
        trees[i] = TreeSamples(<NodeSpan*>&spans[0, 0], <uint32_t*>&entries[0], spans.shape[0])
    return raw


def list_by_leaf(
    trees, const Py_ssize_t[:, ::1] leaves, const Row[::1] rows, const uint32_t[::1] ids, int n_threads
):
    """Return each tree's `(spans, entries)`, for these rows of `leaves`, which have these ids."""
    if not 0 < rows.shape[0] == ids.shape[0] or np.max(rows) >= leaves.shape[0]:
        raise ValueError("Each kept row must be in the table, and have an id.")
    if len(trees) != leaves.shape[1] or any(tree.n_nodes != 2 * tree.n_leaves - 1 for tree in trees):
        raise ValueError("Rows can only be listed in binary trees, with a leaf for each.")
    lists = [(np.zeros((tree.n_nodes, 3), np.uint32), np.empty_like(ids)) for tree in trees]
    cdef unsigned char[::1] raw = point_at(lists)
    cdef Ensemble ensemble = Ensemble(trees)
    cdef ListJob job = ListJob(
        samples=<TreeSamples*>&raw[0], trees=ensemble.data, leaves=&leaves[0, 0], n_trees=len(lists),
        rows=&rows[0], ids=&ids[0], n_kept=rows.shape[0],
    )
    n_threads = count_threads(n_threads, min(job.n_trees, job.n_trees * job.n_kept // ENTRIES_PER_THREAD))
    Watcher().run(list_tree, &job, job.n_trees, n_threads)
    return lists
