# cython: boundscheck=False, wraparound=False, cdivision=True
"""A tree's edges in depth-first order, with what TreeSHAP needs to know of each before it sees a row.

Rows that ID3 stops at a node count as one more branch, to a leaf with the node's own answer.
"""

from libc.stdint cimport uint32_t
from libc.stdlib cimport free

from fastforest._engine.level_tests cimport count_children
from fastforest._engine.node_stats cimport count_counted, read_counts
from fastforest._engine.nodes cimport (
    FLAG_BITS, INNER_VALUES, MET_MISSING, NODES, STOPS_MISSING, WEIGHTS, Array, Node, Payload, TreeData,
    add_values, extend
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
    Array steps
    Py_ssize_t depth
    Py_ssize_t n_distinct  # the most on any path
    Py_ssize_t n_values  # in all the leaves
    const Py_ssize_t* column_of  # each feature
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
    Paths* paths, const TreeData* tree, const double* weights, const Step* parent
) noexcept nogil:
    """Queue the edges below the step at the end of the path, so that the first is taken first."""
    cdef const Node* node = parent.inner
    cdef Py_ssize_t at = node - <Node*>tree.arrays[<int>NODES].data, n_children = count_children(node), branch
    cdef Py_ssize_t n_branches = n_children + (node.test & STOPS_MISSING != 0)
    cdef Step* queued = <Step*>extend(&paths.pending, n_branches, sizeof(Step))
    if queued == NULL:
        return -1
    cdef Step step
    cdef const Step* earlier
    step.column = paths.column_of[node.test >> FLAG_BITS]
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


cdef inline int list_paths(Paths* paths, const TreeData* tree) noexcept nogil:
    """Return -1 if memory ran out."""
    cdef const double* weights = weigh_nodes(tree, &paths.weights)
    cdef Step step = Step(
        inner=NULL, values=Payload(bits=0), share=1, cover=1, before=1, column=0, branch=0, depth=0,
        earlier=0, n_distinct=0
    )
    cdef Step* placed
    cdef Py_ssize_t* end
    set_target_node(&step, <Node*>tree.arrays[<int>NODES].data)
    paths.steps.size = paths.depth = paths.n_distinct = paths.n_values = 0
    while True:
        placed = <Step*>extend(&paths.steps, 1, sizeof(Step))
        if weights == NULL or placed == NULL:
            return -1
        placed[0] = step
        if step.inner:
            pop_path(paths, step.depth)
            end = <Py_ssize_t*>extend(&paths.current, 1, sizeof(Py_ssize_t))
            if end == NULL:
                return -1
            end[0] = paths.steps.size - 1
            paths.depth_of[step.column] = step.depth
            if queue_edges(paths, tree, weights, &step):
                return -1
        else:
            paths.n_values += 1 if tree.width == 1 else step.values.entries.count
        if paths.pending.size == 0:
            pop_path(paths, 0)
            return 0
        paths.pending.size -= 1
        step = (<Step*>paths.pending.data)[paths.pending.size]


cdef inline void add_mean(
    const Paths* paths, const TreeData* tree, double scale, double* sums
) noexcept nogil:
    """Add the tree's mean answer, by the weight of its training rows."""
    cdef const Step* steps = <Step*>paths.steps.data
    cdef Py_ssize_t i
    for i in range(paths.steps.size):
        if not steps[i].inner:
            add_values(tree, steps[i].values, scale * steps[i].cover, sums)
