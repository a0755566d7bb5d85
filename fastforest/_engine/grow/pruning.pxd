# cython: boundscheck=False, wraparound=False, cdivision=True
"""Minimal cost-complexity pruning of a grown tree, and the impurities that it needs of a boosted one."""

from libc.stdint cimport uint32_t
from libc.stdlib cimport calloc, free

from fastforest._engine.criteria.criterion cimport tie_margin
from fastforest._engine.grow.growth cimport BuildNode, TreeGrower, nodes_of


cdef struct Branch:
    double risk  # of its leaves, after pruning
    uint32_t n_leaves


cdef inline void restate_impurities(TreeGrower* grower) noexcept nogil:
    """Give the nodes impurities that fall by each split's gain, to none in the leaves."""
    cdef BuildNode* nodes = nodes_of(grower)
    cdef const BuildNode* child
    cdef Py_ssize_t index
    cdef double gains
    for index in range(grower.nodes.size - 1, -1, -1):
        child, gains = &nodes[nodes[index].child], 0
        if nodes[index].child:
            gains = nodes[index].gain + child[0].impurity * child[0].weight
            gains += child[1].impurity * child[1].weight
        nodes[index].impurity = gains / nodes[index].weight


cdef inline int prune_by_cost(TreeGrower* grower) noexcept nogil:
    """Keep the smallest subtree that minimises risk + alpha x leaves. Return -1 if memory ran out.

    One pass from the leaves up gives the tree that cutting weakest links one by one would reach.
    """
    cdef BuildNode* nodes = nodes_of(grower)
    cdef Py_ssize_t n_nodes = grower.nodes.size, i
    cdef Branch* branches = <Branch*>calloc(n_nodes, sizeof(Branch))
    cdef Branch* children
    cdef double risk, allowance
    if branches == NULL:
        return -1
    for i in range(n_nodes - 1, -1, -1):
        risk = nodes[i].impurity * (nodes[i].weight / grower.total_weight)
        if nodes[i].child:
            children = branches + nodes[i].child
            branches[i].risk = children[0].risk + children[1].risk
            branches[i].n_leaves = children[0].n_leaves + children[1].n_leaves
            allowance = grower.config.ccp_alpha * (branches[i].n_leaves - 1)
            if risk - branches[i].risk > allowance + tie_margin(risk):
                continue
            nodes[i].child = 0
        branches[i].risk = risk
        branches[i].n_leaves = 1
    free(branches)
    return drop_cut_off_nodes(grower)


cdef inline int drop_cut_off_nodes(TreeGrower* grower) noexcept nogil:
    """Keep only the nodes that the root leads to, in their order. Return -1 if memory ran out."""
    cdef BuildNode* nodes = nodes_of(grower)
    cdef uint32_t* new_index = <uint32_t*>calloc(grower.nodes.size, sizeof(uint32_t))
    cdef Py_ssize_t i, n_kept = 0
    if new_index == NULL:
        return -1
    for i in range(grower.nodes.size):
        if i == 0 or new_index[i]:
            new_index[i] = n_kept
            n_kept += 1
            if nodes[i].child:
                new_index[nodes[i].child] = new_index[nodes[i].child + 1] = True
    for i in range(grower.nodes.size):
        if i == 0 or new_index[i]:
            nodes[i].child = new_index[nodes[i].child]
            nodes[new_index[i]] = nodes[i]
    grower.nodes.size = n_kept
    free(new_index)
    return 0
