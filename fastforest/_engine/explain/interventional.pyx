"""Interventional TreeSHAP: a column that is unknown takes its value from a background row.

On the path to a leaf, a row fails a column if it leaves one of that column's edges. A mix of a row and a
background row can reach the leaf only if no column is failed by both: they are then partners. Say that the
partner fails a columns and the row b. With W(a, b) = a! b! / (a + b + 1)!, each of the a gains the leaf's
value x W(a - 1, b), and each of the b loses its value x W(a, b - 1).

A block of rows goes down a tree together. Each carries a bit for every column that it has failed and for
every partner that it still has, and drops out with its last partner. At a leaf, rows that have failed the
same columns get the same parts of its value, which are worked out once.

C4.5 divides a row among branches, so that it neither passes nor fails. Below such a test, each pair of
partners takes the integral of shapley.pyx, with the background row's shares for the training rows'.
"""

import numpy as np

cimport cython
from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from fastforest._engine.data.matrix cimport view_matrix
from fastforest._engine.data.types cimport count_bits, lowest_bit
from fastforest._engine.explain.shap_paths cimport Paths, Step, free_paths, is_wanted, list_paths
from fastforest._engine.explain.shap_tables cimport (
    Point, ShapJob, gauss_point, read_rows, reserve, rows_that_fit
)
from fastforest._engine.level_tests cimport UNSEEN, count_children
from fastforest._engine.nodes cimport (
    BLENDS_MISSING, FLAG_BITS, SLOTS, STOPS_MISSING, TESTS, VALUES, Array, Node, TreeData, extend
)
from fastforest._engine.parallel cimport Watcher, count_threads, should_stop
from fastforest._engine.predict.interleaved cimport branch_of
from fastforest._engine.predict.predictor cimport Ensemble, rows_per_chunk

from fastforest._engine.data.specs import columns_of_features


cdef enum:
    # More rows share the work on the background and at the leaves, and fewer keep their values in a cache.
    BLOCK_ROWS = 2048
    # The background is taken this many rows at a time, a bit for each.
    PARTNER_WORDS = 2
    MAX_PARTNERS = 64 * PARTNER_WORDS
    MEMO_BITS = 10
    # The columns whose parts are added up together, in registers.
    GROUP = 8
    STEPS_PER_CHECK = 64


# A byte's bits as zeros and ones.
cdef double SPREAD[256][GROUP]
SPREAD = [[(byte >> bit) & 1 for bit in range(GROUP)] for byte in range(256)]


# A row at a node. Words follow it, with a bit for each column on the path: whether the row has failed it.
cdef struct Visitor:
    uint64_t partners[PARTNER_WORDS]
    uint32_t row
    uint32_t branch  # that it takes from here


cdef struct PathNode:
    const Step* step
    uint32_t position  # of the edge's column, among the distinct ones on the path
    bint divides  # whether a test above may have divided a row
    uint64_t* visitors
    Py_ssize_t n_visitors
    # The background rows that are some visitor's partner, and their failed columns and branches by number.
    int n_partners
    unsigned char partners[MAX_PARTNERS]
    uint64_t* partners_failed
    uint32_t branches[MAX_PARTNERS]


cdef struct Memo:
    uint64_t failed
    uint64_t leaf
    double* parts


# A leaf's partners. Those that have failed the same columns may be put in one set, led by the first of them.
cdef struct Sets:
    uint64_t leaders[PARTNER_WORDS]
    uint32_t n_failed[MAX_PARTNERS]
    # Where each leader's set starts and stops in `members`.
    int starts[MAX_PARTNERS]
    int stops[MAX_PARTNERS]
    unsigned char members[MAX_PARTNERS]


cdef struct Block:
    const ShapJob* job
    int thread
    Py_ssize_t first_row
    Py_ssize_t n_rows
    Py_ssize_t first_partner
    Py_ssize_t n_partners
    double* cells
    double* partner_cells
    Paths paths
    double scale
    Py_ssize_t n_words  # of failed columns
    PathNode* path
    Py_ssize_t* offsets  # in a row's values, of the column at each position
    double* parts
    double* shares  # what `visit_divided_leaf` works in
    double* weights  # W(a, b), at [(a + 1) + (b + 1) x n_weights]. It is 0 where either is -1.
    Py_ssize_t n_weights
    uint64_t n_leaves  # visited so far
    Sets sets
    Memo memos[1 << MEMO_BITS]
    Array points
    Array cell_room
    Array table_room
    Array weight_room
    Array path_room


cdef inline uint64_t* failed_of(const Visitor* visitor) noexcept nogil:
    return <uint64_t*>(visitor + 1)


cdef inline Visitor* visitor_at(const PathNode* node, Py_ssize_t index, Py_ssize_t n_words) noexcept nogil:
    return <Visitor*>(node.visitors + index * (sizeof(Visitor) // 8 + n_words))


cdef inline Py_ssize_t whole_groups(Py_ssize_t n_columns) noexcept nogil:
    return (n_columns + GROUP - 1) // GROUP * GROUP


cdef inline int list_partners(const uint64_t* bits, unsigned char* listed) noexcept nogil:
    cdef int word, count = 0
    cdef uint64_t rest
    for word in range(PARTNER_WORDS):
        rest = bits[word]
        while rest:
            listed[count] = 64 * word + lowest_bit(rest)
            count += 1
            rest &= rest - 1
    return count


cdef inline uint32_t branch_at(const TreeData* tree, const Node* node, double x) noexcept nogil:
    """The branch of `list_paths` that x takes, or UNSEEN if it is divided among them."""
    cdef size_t branch = branch_of(node, <uint32_t*>tree.arrays[<int>TESTS].data, x)
    return count_children(node) if branch == UNSEEN and node.test & STOPS_MISSING else branch


cdef void route(const Block* block, PathNode* here) noexcept nogil:
    cdef const Node* node = here.step.inner
    cdef Py_ssize_t feature = node.test >> FLAG_BITS, i, n_words = block.n_words
    cdef const double* x = block.cells + feature * block.n_rows
    cdef Visitor* visitor
    for i in range(here.n_visitors):
        visitor = visitor_at(here, i, n_words)
        visitor.branch = branch_at(block.paths.tree, node, x[visitor.row])
    x = block.partner_cells + feature * block.n_partners
    for i in range(here.n_partners):
        here.branches[here.partners[i]] = branch_at(block.paths.tree, node, x[here.partners[i]])


cdef inline uint64_t take_edge(
    const uint64_t* above, uint64_t* below, uint64_t position, uint64_t leaves, Py_ssize_t n_words
) noexcept nogil:
    """Copy a row's failed columns, with the edge's if it leaves that. Return 1 if it has failed that one."""
    cdef uint64_t own = position // 64 if n_words > 1 else 0, failed = above[own] | leaves << position % 64
    cdef Py_ssize_t word
    for word in range(n_words):
        below[word] = above[word]
    below[own] = failed
    return failed >> position % 64 & 1


cdef inline void descend(PathNode* here, Py_ssize_t n_words) noexcept nogil:
    """Keep the parent's visitors that have a partner below this edge."""
    cdef const PathNode* parent = here - 1
    cdef uint32_t own = here.step.branch, branch
    cdef uint64_t position = here.position, fails, low = 0, high = 0, any_low = 0, any_high = 0
    cdef uint64_t partner, kept_low, kept_high
    cdef Py_ssize_t i, n_kept = 0
    for i in range(parent.n_partners):
        partner = parent.partners[i]
        branch = parent.branches[partner]
        fails = take_edge(
            parent.partners_failed + partner * n_words, here.partners_failed + partner * n_words, position,
            (branch != own) & (branch != UNSEEN), n_words
        )
        low |= (fails & ~(partner >> 6)) << partner % 64
        high |= (fails & partner >> 6) << partner % 64
    cdef const Visitor* above
    cdef Visitor* below
    for i in range(parent.n_visitors):
        above, below = visitor_at(parent, i, n_words), visitor_at(here, n_kept, n_words)
        branch = above.branch
        fails = take_edge(
            failed_of(above), failed_of(below), position, (branch != own) & (branch != UNSEEN), n_words
        )
        kept_low, kept_high = above.partners[0] & ~(low & -fails), above.partners[1] & ~(high & -fails)
        below.partners[0], below.partners[1], below.row = kept_low, kept_high, above.row
        any_low |= kept_low
        any_high |= kept_high
        n_kept += (kept_low | kept_high) != 0
    cdef uint64_t[PARTNER_WORDS] partners = [any_low, any_high]
    here.n_visitors, here.n_partners = n_kept, list_partners(partners, here.partners)


cdef inline Py_ssize_t count_failed(const uint64_t* failed, Py_ssize_t n_words) noexcept nogil:
    cdef Py_ssize_t word, count = 0
    for word in range(n_words):
        count += count_bits(failed[word])
    return count


cdef inline const double* pair_weights_of(const Block* block, const Visitor* visitor) noexcept nogil:
    if block.job.pair_weights == NULL:
        return NULL
    cdef Py_ssize_t row = block.first_row + visitor.row
    return block.job.pair_weights + row * block.job.background.n_rows + block.first_partner


cdef void sort_partners(Sets* sets, const PathNode* here, Py_ssize_t n_words) noexcept nogil:
    """Put a leaf's partners in sets, so that a row's weights with each set can be added up first."""
    cdef unsigned char leader_of[MAX_PARTNERS]
    cdef unsigned char leaders[MAX_PARTNERS]
    cdef int i, at, partner, n_leaders = 0, n_placed = 0
    memset(sets.leaders, 0, sizeof(sets.leaders))
    for i in range(here.n_partners):
        partner = leaders[n_leaders] = here.partners[i]
        at = 0 if n_words == 1 else n_leaders
        while here.partners_failed[leaders[at] * n_words] != here.partners_failed[partner * n_words]:
            at += 1
        if at == n_leaders:
            n_leaders += 1
            sets.leaders[partner // 64] |= 1ULL << partner % 64
            sets.stops[partner] = 0
        leader_of[i] = leaders[at]
        sets.stops[leaders[at]] += 1
    for i in range(n_leaders):
        sets.starts[leaders[i]] = n_placed
        n_placed += sets.stops[leaders[i]]
        sets.stops[leaders[i]] = sets.starts[leaders[i]]
    for i in range(here.n_partners):
        sets.members[sets.stops[leader_of[i]]] = here.partners[i]
        sets.stops[leader_of[i]] += 1


cdef inline double weigh_set(const Sets* sets, uint64_t leader, const double* pair_weights) noexcept nogil:
    cdef double even = 0, odd = 0  # Two sums do not wait for each other.
    cdef Py_ssize_t at = sets.starts[leader], stop = sets.stops[leader]
    while at + 1 < stop:
        even += pair_weights[sets.members[at]]
        odd += pair_weights[sets.members[at + 1]]
        at += 2
    return even + odd + (pair_weights[sets.members[at]] if at < stop else 0)


cdef inline void share_out(
    const Block* block, const PathNode* here, const Visitor* visitor, double* parts
) noexcept nogil:
    """Find each column's part of a leaf's value, added over a row's partners."""
    cdef Py_ssize_t n_words = block.n_words, group, i, j
    cdef const uint64_t* failed = failed_of(visitor)
    cdef const double* losses = block.weights + count_failed(failed, n_words) * block.n_weights + 1
    cdef const double* gains = losses + block.n_weights - 1
    cdef const double* pair_weights = pair_weights_of(block, visitor)
    cdef const Sets* sets = &block.sets
    cdef const double* bits
    cdef double sums[GROUP]
    cdef double loss, weight
    cdef uint64_t rest, partner
    for group in range(whole_groups(here.step.n_distinct) // GROUP):
        loss = 0
        for j in range(GROUP):
            sums[j] = 0
        for i in range(PARTNER_WORDS):
            rest = visitor.partners[i] & sets.leaders[i]
            while rest:
                partner = 64 * i + lowest_bit(rest)
                rest &= rest - 1
                weight = weigh_set(sets, partner, pair_weights) if pair_weights else 1
                loss += weight * losses[sets.n_failed[partner]]
                weight *= gains[sets.n_failed[partner]]
                bits = spread(here.partners_failed + partner * n_words, group)
                for j in range(GROUP):
                    sums[j] += weight * bits[j]
        bits = spread(failed, group)
        for j in range(GROUP):
            parts[group * GROUP + j] = sums[j] - loss * bits[j]


cdef inline const double* spread(const uint64_t* failed, size_t group) noexcept nogil:
    return SPREAD[failed[group // 8] >> group % 8 * GROUP & 255]


cdef inline void add_parts(
    const Block* block, const Step* step, const double* parts, double value, double* values
) noexcept nogil:
    cdef Py_ssize_t position
    for position in range(step.n_distinct):
        values[block.offsets[position]] += value * parts[position]


cdef inline void credit(
    const Block* block, const Step* step, uint32_t row, const double* parts
) noexcept nogil:
    cdef const ShapJob* job = block.job
    cdef double* values = job.values + (block.first_row + row) * job.n_columns * job.n_slots
    if block.paths.tree.width == 1:
        add_parts(block, step, parts, block.scale * (step.values.value - block.paths.centre), values)
        return
    cdef const uint32_t* slots = <uint32_t*>block.paths.tree.arrays[<int>SLOTS].data
    cdef const double* shares = <double*>block.paths.tree.arrays[<int>VALUES].data
    cdef Py_ssize_t entry, first = step.values.entries.first
    for entry in range(first, first + step.values.entries.count):
        if slots[entry] >= job.first_slot:
            add_parts(block, step, parts, block.scale * shares[entry], values + slots[entry] - job.first_slot)


cdef void visit_leaf(Block* block, const PathNode* here) noexcept nogil:
    cdef Py_ssize_t i, n_words = block.n_words, n_parts = whole_groups(here.step.n_distinct)
    cdef bint remembers = here.step.n_distinct <= 64 and block.job.pair_weights == NULL
    cdef double* unused = block.parts
    cdef const Visitor* visitor
    cdef Memo* memo
    cdef uint64_t failed
    for i in range(here.n_partners):
        block.sets.n_failed[here.partners[i]] = count_failed(
            here.partners_failed + here.partners[i] * n_words, n_words
        )
    if block.job.pair_weights:
        sort_partners(&block.sets, here, n_words)
    else:
        memset(block.sets.leaders, -1, sizeof(block.sets.leaders))
    block.n_leaves += 1
    for i in range(here.n_visitors):
        visitor = visitor_at(here, i, n_words)
        failed = failed_of(visitor)[0]
        memo = &block.memos[failed * 0x9E3779B97F4A7C15ULL >> (64 - MEMO_BITS)]
        if not (memo.leaf == block.n_leaves and memo.failed == failed and remembers):
            memo.leaf, memo.failed, memo.parts = block.n_leaves, failed, unused
            share_out(block, here, visitor, unused)
            unused += n_parts if remembers else 0
        credit(block, here.step, visitor.row, memo.parts)


cdef void find_shares(
    const Block* block, const Step* leaf, const double* cells, Py_ssize_t stride, double* shares
) noexcept nogil:
    """Find how much of a row passes each column's edges on the way to a leaf."""
    cdef Py_ssize_t i
    cdef const PathNode* here
    cdef const Node* node
    cdef uint32_t branch
    for i in range(leaf.n_distinct):
        shares[i] = 1
    for i in range(leaf.depth):
        node, here = block.path[i].step.inner, &block.path[i + 1]
        branch = branch_at(block.paths.tree, node, cells[(node.test >> FLAG_BITS) * stride])
        shares[here.position] *= here.step.share if branch == UNSEEN else <double>(branch == here.step.branch)


cdef int visit_divided_leaf(Block* block, const PathNode* here) noexcept nogil:
    cdef Py_ssize_t n = here.step.n_distinct, i, j, k, at
    cdef double* own = block.shares + MAX_PARTNERS * n
    cdef const double* other
    cdef const double* pair_weights
    cdef const Visitor* visitor
    cdef unsigned char partners[MAX_PARTNERS]
    cdef double product, mixed
    cdef Point point
    for i in range(here.n_partners):
        at = here.partners[i]
        find_shares(block, here.step, block.partner_cells + at, block.n_partners, block.shares + at * n)
    for i in range(here.n_visitors):
        visitor = visitor_at(here, i, block.n_words)
        pair_weights = pair_weights_of(block, visitor)
        find_shares(block, here.step, block.cells + visitor.row, block.n_rows, own)
        memset(block.parts, 0, n * sizeof(double))
        for at in range(list_partners(visitor.partners, partners)):
            other = block.shares + partners[at] * n
            for k in range(block.points.size):
                point = (<Point*>block.points.data)[k]
                product = point.weight * (pair_weights[partners[at]] if pair_weights else 1)
                for j in range(n):
                    product *= own[j] * point.t + other[j] * point.rest
                if product != 0:
                    for j in range(n):
                        mixed = own[j] * point.t + other[j] * point.rest
                        block.parts[j] += product * (own[j] - other[j]) / mixed
        credit(block, here.step, visitor.row, block.parts)
        if i % STEPS_PER_CHECK == 0 and should_stop(block.job.watch, block.thread):
            return -1
    return 0


cdef void start_at_root(Block* block, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    cdef PathNode* root = block.path
    cdef uint64_t[PARTNER_WORDS] everyone = [0, 0]
    cdef Visitor* visitor
    cdef Py_ssize_t i
    for i in range(block.n_partners):
        everyone[i // 64] |= 1ULL << i % 64
    root.step, root.divides, root.n_visitors = <Step*>block.paths.steps.data, False, stop - start
    root.n_partners = list_partners(everyone, root.partners)
    memset(root.partners_failed, 0, MAX_PARTNERS * block.n_words * sizeof(uint64_t))
    memset(root.visitors, 0, root.n_visitors * (sizeof(Visitor) + block.n_words * sizeof(uint64_t)))
    for i in range(root.n_visitors):
        visitor = visitor_at(root, i, block.n_words)
        visitor.partners[0], visitor.partners[1], visitor.row = everyone[0], everyone[1], start + i
    route(block, root)


cdef int traverse_paths(Block* block) noexcept nogil:
    cdef const Step* step
    cdef PathNode* here
    cdef Py_ssize_t i, n_taken = 0, deepest = 1  # whose parent has visitors
    for i in range(1, block.paths.steps.size):
        step = <Step*>block.paths.steps.data + i
        if step.depth > deepest:
            continue
        deepest = step.depth
        if not (step.inner or is_wanted(block.paths.tree, step, block.job.first_slot)):
            continue
        if n_taken % STEPS_PER_CHECK == 0 and should_stop(block.job.watch, block.thread):
            return -1
        n_taken += 1
        here = &block.path[step.depth]
        here.step = step
        here.position = block.path[step.earlier].position if step.earlier else step.n_distinct - 1
        here.divides = (here - 1).divides or (here - 1).step.inner.test & BLENDS_MISSING != 0
        block.offsets[here.position] = step.column * block.job.n_slots
        # The constant lets the compiler drop the loops over words.
        if block.n_words == 1:
            descend(here, 1)
        else:
            descend(here, block.n_words)
        if here.n_visitors == 0:
            continue
        if step.inner:
            deepest += 1
            route(block, here)
        elif not here.divides:
            visit_leaf(block, here)
        elif set_points(block) or visit_divided_leaf(block, here):
            return -1
    return 0


cdef int set_points(Block* block) noexcept nogil:
    cdef Py_ssize_t rule_size = (block.paths.n_distinct + 1) // 2, i
    if block.points.size == rule_size:
        return 0
    block.points.size = 0
    cdef Point* points = <Point*>extend(&block.points, rule_size, sizeof(Point))
    if points == NULL:
        return -1
    for i in range(rule_size):
        points[i] = gauss_point(rule_size, i)
    return 0


cdef int set_weights(Block* block) noexcept nogil:
    cdef Py_ssize_t size = block.paths.n_distinct + 2, a, b
    if size <= block.n_weights:
        return 0
    block.weights, block.n_weights = reserve(&block.weight_room, size * size), size
    if block.weights == NULL:
        return -1
    memset(block.weights, 0, size * size * sizeof(double))
    cdef double weight
    for b in range(size - 1):
        weight = 1.0 / (b + 1)
        for a in range(size - 1):
            block.weights[a + 1 + (b + 1) * size] = weight
            weight *= (a + 1.0) / (a + b + 2.0)
    return 0


cdef int explain_tree(Block* block) noexcept nogil:
    """Traverse the tree once for each part of the rows."""
    cdef Py_ssize_t path_length = block.paths.depth + 1, n_parts = whole_groups(block.paths.n_distinct), i
    if path_length == 1:
        return 0
    block.n_words = (block.paths.n_distinct + 63) // 64
    cdef Py_ssize_t visitor_size = sizeof(Visitor) // 8 + block.n_words, start = 0
    cdef Py_ssize_t n_rows = rows_that_fit(block.n_rows, path_length * visitor_size + n_parts)
    cdef Py_ssize_t node_size = n_rows * visitor_size + MAX_PARTNERS * block.n_words
    block.parts = reserve(&block.table_room, (n_rows + MAX_PARTNERS + 2) * n_parts + path_length * node_size)
    block.path_room.size = 0
    block.path = <PathNode*>extend(&block.path_room, path_length, sizeof(PathNode))
    if block.parts == NULL or block.path == NULL or set_weights(block):
        return -1
    block.shares = block.parts + n_rows * n_parts
    block.offsets = <Py_ssize_t*>(block.shares + (MAX_PARTNERS + 1) * n_parts)
    for i in range(path_length):
        block.path[i].visitors = <uint64_t*>(block.offsets + n_parts) + i * node_size
        block.path[i].partners_failed = block.path[i].visitors + n_rows * visitor_size
    while start < block.n_rows:
        start_at_root(block, start, min(start + n_rows, block.n_rows))
        if traverse_paths(block):
            return -1
        start += n_rows
    return 0


cdef int explain_rows(Block* block) noexcept nogil:
    cdef const ShapJob* job = block.job
    cdef Py_ssize_t n_features = job.X.n_columns, n_background = job.background.n_rows, i
    cdef Py_ssize_t most_partners = rows_that_fit(min(n_background, <Py_ssize_t>MAX_PARTNERS), n_features)
    block.cells = reserve(&block.cell_room, n_features * (block.n_rows + most_partners))
    if block.cells == NULL:
        return -1
    block.partner_cells = block.cells + n_features * block.n_rows
    read_rows(&job.X, block.first_row, block.first_row + block.n_rows, block.cells, block.n_rows)
    while block.first_partner < n_background:
        block.n_partners = min(most_partners, n_background - block.first_partner)
        read_rows(
            &job.background, block.first_partner, block.first_partner + block.n_partners,
            block.partner_cells, block.n_partners
        )
        for i in range(job.n_trees):
            block.scale = job.scales[i] / n_background
            if list_paths(&block.paths, job, job.trees[i]) or explain_tree(block):
                return -1
        block.first_partner += most_partners
    return 0


cdef int explain_block(void* context, int index, int thread) noexcept nogil:
    cdef const ShapJob* job = <ShapJob*>context
    cdef Block* block = <Block*>calloc(1, sizeof(Block))
    if block == NULL:
        return -1
    block.job, block.thread, block.first_row = job, thread, index * job.block_rows
    block.n_rows = min(job.block_rows, job.X.n_rows - block.first_row)
    cdef int status = explain_rows(block)
    free_paths(&block.paths)
    free(block.points.data)
    free(block.cell_room.data)
    free(block.table_room.data)
    free(block.weight_room.data)
    free(block.path_room.data)
    free(block)
    return status


@cython.boundscheck(True)
def interventional_values(
    Ensemble ensemble not None, const double[::1] scales, X, background, int n_threads,
    Py_ssize_t first_slot=0, viewed_columns=(), const double[:, ::1] pair_weights=None
):
    """Explain the sum of the trees' answers, each times its scale, as a mean over the background's rows.

    Return the values, of shape (n_rows, n_columns, width - first_slot). Those of a row against a background
    row are multiplied by their `pair_weights`. The tables' last features are views of the `viewed_columns`.
    """
    cdef ShapJob job
    _kept = view_matrix(X, "csr", &job.X), view_matrix(background, "csr", &job.background)
    cdef tuple trees = ensemble.trees
    cdef Py_ssize_t width = trees[0].width, n_rows = job.X.n_rows
    if not (
        job.X.n_columns == job.background.n_columns == trees[0].n_features
        and len(scales) == len(trees)
        and 0 <= first_slot < width
        and (pair_weights is None or np.shape(pair_weights) == (n_rows, job.background.n_rows))
    ):
        raise ValueError("The tables, the scales, the weights or the slot do not suit these trees.")
    job.n_trees, job.first_slot, job.n_slots = len(trees), first_slot, width - first_slot
    cdef const Py_ssize_t[::1] column_of = columns_of_features(job.X.n_columns, viewed_columns)
    job.column_of, job.n_columns = &column_of[0], job.X.n_columns - len(viewed_columns)
    values = np.zeros((n_rows, job.n_columns, job.n_slots))
    cdef double[:, :, ::1] value_view = values
    cdef Watcher watcher = Watcher()
    job.values, job.scales = &value_view[0, 0, 0], &scales[0]
    job.pair_weights = NULL if pair_weights is None else &pair_weights[0, 0]
    job.trees, job.watch = ensemble.data, &watcher.watch

    n_threads = count_threads(n_threads, n_rows)
    job.block_rows = rows_per_chunk(n_rows, rows_that_fit(BLOCK_ROWS, job.X.n_columns), n_threads)
    watcher.run(explain_block, &job, (n_rows - 1) // job.block_rows + 1, n_threads)
    return values
