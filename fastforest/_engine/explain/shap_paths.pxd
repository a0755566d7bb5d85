# cython: boundscheck=False, wraparound=False, cdivision=True
"""A tree's edges in depth-first order, with what TreeSHAP needs to know of each before it sees a row.

Rows that ID3 stops at a node count as one more branch, to a leaf with the node's own answer.
"""

from libc.stdint cimport uint32_t
from libc.stdlib cimport free

from fastforest._engine.level_tests cimport count_children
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
    double before  # the product of the shares of the edges above that test the same feature
    uint32_t feature
    uint32_t branch
    uint32_t depth
    uint32_t earlier  # the depth of the nearest of those edges, or 0
    uint32_t n_distinct  # features from the root to here


cdef struct Tour:
    Array steps
    Py_ssize_t depth
    Py_ssize_t n_distinct  # the most on any path
    Py_ssize_t n_values  # in all the leaves
    # Working memory.
    Array weights
    Array pending
    Array path  # the index of the step at each depth
    uint32_t* depth_of  # each feature's last edge on the path, or 0


cdef inline void free_tour(Tour* tour) noexcept nogil:
    free(tour.steps.data)
    free(tour.weights.data)
    free(tour.pending.data)
    free(tour.path.data)
    free(tour.depth_of)


cdef inline const double* weigh_nodes(const TreeData* tree, Array* room) noexcept nogil:
    cdef const Node* nodes = <Node*>tree.arrays[<int>NODES].data
    cdef const double* stored = <double*>tree.arrays[<int>WEIGHTS].data
    cdef Py_ssize_t n_nodes = tree.arrays[<int>NODES].size, leaf = tree.arrays[<int>WEIGHTS].size, i, child
    if leaf == n_nodes:
        return stored
    cdef double heaviest = 0
    for i in range(leaf):
        heaviest = max(heaviest, stored[i])
    room.size = 0
    cdef double* weights = <double*>extend(room, n_nodes, sizeof(double))
    if weights == NULL:
        return NULL
    for i in range(n_nodes - 1, -1, -1):
        weights[i] = 0
        for child in range(<Py_ssize_t>count_children(&nodes[i])):
            weights[i] += weights[i + nodes[i].child + child]
        if not nodes[i].child:
            leaf -= 1
            weights[i] = stored[leaf] / heaviest  # so that no sum overflows
    return weights


cdef inline void aim(Step* step, const Node* node) noexcept nogil:
    step.inner = node if node.child else NULL
    step.values = node.payload


cdef inline int branch_out(
    Tour* tour, const TreeData* tree, const double* weights, const Step* parent
) noexcept nogil:
    """Queue the edges below the step at the end of the path, so that the first is taken first."""
    cdef const Node* node = parent.inner
    cdef Py_ssize_t at = node - <Node*>tree.arrays[<int>NODES].data, n_children = count_children(node), branch
    cdef Py_ssize_t n_branches = n_children + (node.test & STOPS_MISSING != 0)
    cdef Step* queued = <Step*>extend(&tour.pending, n_branches, sizeof(Step))
    if queued == NULL:
        return -1
    cdef Step step
    cdef const Step* earlier
    step.feature = node.test >> FLAG_BITS
    step.depth = parent.depth + 1
    step.earlier = tour.depth_of[step.feature]
    step.n_distinct = parent.n_distinct + (step.earlier == 0)
    earlier = <Step*>tour.steps.data + (<Py_ssize_t*>tour.path.data)[step.earlier]
    step.before = earlier.before * earlier.share
    cdef double unshared = 1
    for branch in range(n_branches):
        if branch < n_children:
            aim(&step, node + node.child + branch)
            step.share = weights[at + node.child + branch] / weights[at] if weights[at] != 0 else 0
            unshared -= step.share
        else:
            step.inner = NULL
            step.values = (<Payload*>tree.arrays[<int>INNER_VALUES].data)[at]
            step.share = max(unshared, 0) if node.test & MET_MISSING else 0
        step.branch = branch
        step.cover = parent.cover * step.share
        queued[n_branches - 1 - branch] = step
    tour.depth = max(tour.depth, <Py_ssize_t>step.depth)
    tour.n_distinct = max(tour.n_distinct, <Py_ssize_t>step.n_distinct)
    return 0


cdef inline void back_up(Tour* tour, Py_ssize_t depth) noexcept nogil:
    cdef const Step* step
    while tour.path.size > depth:
        tour.path.size -= 1
        step = <Step*>tour.steps.data + (<Py_ssize_t*>tour.path.data)[tour.path.size]
        tour.depth_of[step.feature] = step.earlier


cdef inline int lay_out(Tour* tour, const TreeData* tree) noexcept nogil:
    """Return -1 if memory ran out."""
    cdef const double* weights = weigh_nodes(tree, &tour.weights)
    cdef Step step = Step(
        inner=NULL, values=Payload(bits=0), share=1, cover=1, before=1, feature=0, branch=0, depth=0,
        earlier=0, n_distinct=0
    )
    cdef Step* placed
    cdef Py_ssize_t* end
    aim(&step, <Node*>tree.arrays[<int>NODES].data)
    tour.steps.size = tour.depth = tour.n_distinct = tour.n_values = 0
    while True:
        placed = <Step*>extend(&tour.steps, 1, sizeof(Step))
        if weights == NULL or placed == NULL:
            return -1
        placed[0] = step
        if step.inner:
            back_up(tour, step.depth)
            end = <Py_ssize_t*>extend(&tour.path, 1, sizeof(Py_ssize_t))
            if end == NULL:
                return -1
            end[0] = tour.steps.size - 1
            tour.depth_of[step.feature] = step.depth
            if branch_out(tour, tree, weights, &step):
                return -1
        else:
            tour.n_values += 1 if tree.width == 1 else step.values.entries.count
        if tour.pending.size == 0:
            back_up(tour, 0)
            return 0
        tour.pending.size -= 1
        step = (<Step*>tour.pending.data)[tour.pending.size]


cdef inline void add_mean(const Tour* tour, const TreeData* tree, double scale, double* sums) noexcept nogil:
    """Add the tree's mean answer, by the weight of its training rows."""
    cdef const Step* steps = <Step*>tour.steps.data
    cdef Py_ssize_t i
    for i in range(tour.steps.size):
        if not steps[i].inner:
            add_values(tree, steps[i].values, scale * steps[i].cover, sums)
