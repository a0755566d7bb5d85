# cython: boundscheck=False, wraparound=False, cdivision=True
"""A tree's edges in depth-first order, with what TreeSHAP needs to know of each before it sees a row.

Rows that ID3 stops at a node count as one more branch, to a leaf with the node's own answer.
"""

from libc.stdint cimport uint32_t
from libc.stdlib cimport calloc, free

from fastforest._engine.explain.shap_tables cimport ShapJob
from fastforest._engine.level_tests cimport count_children
from fastforest._engine.node_stats cimport count_counted, read_counts
from fastforest._engine.nodes cimport (
    FLAG_BITS, INNER_VALUES, MET_MISSING, NODES, SLOTS, STOPS_MISSING, WEIGHTS, Array, Node, Payload,
    TreeData, append, extend
)


# An edge, and the node below it. The root's has a depth of 0.
cdef struct Step:
    const Node* inner  # NULL at a leaf
    Payload values  # of a leaf
    double share  # of the parent's weight
    double cover  # the share of the root's weight
    double before  # the product of the shares of the edges above that test the same column
    uint32_t column
    uint32_t branch
    uint32_t depth
    uint32_t earlier  # the depth of the nearest of those edges, or 0
    uint32_t n_distinct  # columns from the root to here


cdef struct Paths:
    const TreeData* tree
    # Subtracted where the width is 1. A constant changes no Shapley value, and a large one would cost digits.
    double centre
    Array steps
    Py_ssize_t depth
    Py_ssize_t n_distinct  # the most on any path
    Py_ssize_t n_values  # in all the leaves
    # Working memory.
    Array weights
    Array pending
    Array current  # the index of the step at each depth
    uint32_t* depth_of  # each column's last edge on the path, or 0


cdef inline void free_paths(Paths* paths) noexcept nogil:
    free(paths.steps.data)
    free(paths.weights.data)
    free(paths.pending.data)
    free(paths.current.data)
    free(paths.depth_of)


cdef inline const double* weigh_nodes(const TreeData* tree, Array* room) noexcept nogil:
    cdef const Node* nodes = <Node*>tree.arrays[<int>NODES].data
    cdef Py_ssize_t n_nodes = tree.arrays[<int>NODES].size, leaf = count_counted(tree, WEIGHTS), i, child
    room.size = 0
    cdef double* weights = <double*>extend(room, n_nodes + leaf, sizeof(double))
    if weights == NULL:
        return NULL
    cdef double* stored = weights + n_nodes
    read_counts(tree, WEIGHTS, stored)
    if leaf == n_nodes:
        return stored
    cdef double heaviest = 0
    for i in range(leaf):
        heaviest = max(heaviest, stored[i])
    for i in range(n_nodes - 1, -1, -1):
        weights[i] = 0
        for child in range(<Py_ssize_t>count_children(&nodes[i])):
            weights[i] += weights[i + nodes[i].child + child]
        if not nodes[i].child:
            leaf -= 1
            weights[i] = stored[leaf] / heaviest  # so that no sum overflows
    return weights


cdef inline void set_target_node(Step* step, const Node* node) noexcept nogil:
    step.inner = node if node.child else NULL
    step.values = node.payload


cdef inline int queue_edges(
    Paths* paths, const ShapJob* job, const double* weights, const Step* parent
) noexcept nogil:
    """Queue the edges below the step at the end of the path, so that the first is taken first."""
    cdef const TreeData* tree = paths.tree
    cdef const Node* node = parent.inner
    cdef Py_ssize_t at = node - <Node*>tree.arrays[<int>NODES].data, n_children = count_children(node), branch
    cdef Py_ssize_t n_branches = n_children + (node.test & STOPS_MISSING != 0)
    cdef Step* queued = <Step*>extend(&paths.pending, n_branches, sizeof(Step))
    if queued == NULL:
        return -1
    cdef Step step
    cdef const Step* earlier
    step.column = job.column_of[node.test >> FLAG_BITS]
    step.depth = parent.depth + 1
    step.earlier = paths.depth_of[step.column]
    step.n_distinct = parent.n_distinct + (step.earlier == 0)
    earlier = <Step*>paths.steps.data + (<Py_ssize_t*>paths.current.data)[step.earlier]
    step.before = earlier.before * earlier.share
    cdef double unshared = 1
    for branch in range(n_branches):
        if branch < n_children:
            set_target_node(&step, node + node.child + branch)
            step.share = weights[at + node.child + branch] / weights[at] if weights[at] != 0 else 0
            unshared -= step.share
        else:
            step.inner = NULL
            step.values = (<Payload*>tree.arrays[<int>INNER_VALUES].data)[at]
            step.share = max(unshared, 0) if node.test & MET_MISSING else 0
        step.branch = branch
        step.cover = parent.cover * step.share
        queued[n_branches - 1 - branch] = step
    paths.depth = max(paths.depth, <Py_ssize_t>step.depth)
    paths.n_distinct = max(paths.n_distinct, <Py_ssize_t>step.n_distinct)
    return 0


cdef inline void pop_path(Paths* paths, Py_ssize_t depth) noexcept nogil:
    cdef const Step* step
    while paths.current.size > depth:
        paths.current.size -= 1
        step = <Step*>paths.steps.data + (<Py_ssize_t*>paths.current.data)[paths.current.size]
        paths.depth_of[step.column] = step.earlier


cdef inline int list_paths(Paths* paths, const ShapJob* job, const TreeData* tree) noexcept nogil:
    """Return -1 if memory ran out."""
    cdef const double* weights = weigh_nodes(tree, &paths.weights)
    if paths.depth_of == NULL:
        paths.depth_of = <uint32_t*>calloc(job.n_columns, sizeof(uint32_t))
    if weights == NULL or paths.depth_of == NULL:
        return -1
    cdef Step step = Step(
        inner=NULL, values=Payload(bits=0), share=1, cover=1, before=1, column=0, branch=0, depth=0,
        earlier=0, n_distinct=0
    )
    cdef Py_ssize_t index
    set_target_node(&step, <Node*>tree.arrays[<int>NODES].data)
    paths.tree, paths.centre = tree, 0
    paths.steps.size = paths.depth = paths.n_distinct = paths.n_values = 0
    while True:
        index = paths.steps.size
        if append(&paths.steps, &step, 1, sizeof(Step)):
            return -1
        if step.inner:
            pop_path(paths, step.depth)
            paths.depth_of[step.column] = step.depth
            if append(&paths.current, &index, 1, sizeof(index)) or queue_edges(paths, job, weights, &step):
                return -1
        elif tree.width == 1:
            paths.n_values += 1
            paths.centre += step.cover * step.values.value
        else:
            paths.n_values += step.values.entries.count
        if paths.pending.size == 0:
            pop_path(paths, 0)
            return 0
        paths.pending.size -= 1
        step = (<Step*>paths.pending.data)[paths.pending.size]


cdef inline bint is_wanted(const TreeData* tree, const Step* leaf, Py_ssize_t first_slot) noexcept nogil:
    """Whether a leaf has a value in the slots that are explained."""
    cdef const uint32_t* slots = <uint32_t*>tree.arrays[<int>SLOTS].data
    cdef Py_ssize_t entry, first = leaf.values.entries.first
    if tree.width == 1:
        return True
    for entry in range(first, first + leaf.values.entries.count):
        if slots[entry] >= first_slot:
            return True
    return False
