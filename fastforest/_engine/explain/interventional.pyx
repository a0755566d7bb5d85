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

from libc.stdint cimport uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

from fastforest._engine.data.matrix cimport view_matrix
from fastforest._engine.data.types cimport count_bits, lowest_bit
from fastforest._engine.explain.shap_paths cimport (
    Entry, Paths, Point, ShapJob, Step, free_paths, list_paths, list_points, read_rows, reserve,
    rows_that_fit, start_job
)
from fastforest._engine.level_tests cimport UNSEEN, count_children
from fastforest._engine.nodes cimport BLENDS_MISSING, FLAG_BITS, STOPS_MISSING, TESTS, Array, Node, TreeData
from fastforest._engine.parallel cimport Watcher, count_threads, should_stop
from fastforest._engine.predict.interleaved cimport branch_of
from fastforest._engine.predict.predictor cimport rows_per_chunk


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
    # By leader.
    int sizes[MAX_PARTNERS]
    unsigned char members[MAX_PARTNERS][MAX_PARTNERS]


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
    Array cell_room
    Array table_room
    Array weight_room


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
    cdef uint64_t position = here.step.position, fails, low = 0, high = 0, any_low = 0, any_high = 0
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
    cdef unsigned char leaders[MAX_PARTNERS]
    cdef int i, at, partner, n_leaders = 0
    memset(sets.leaders, 0, sizeof(sets.leaders))
    for i in range(here.n_partners):
        partner = leaders[n_leaders] = here.partners[i]
        at = 0 if n_words == 1 else n_leaders
        while here.partners_failed[leaders[at] * n_words] != here.partners_failed[partner * n_words]:
            at += 1
        if at == n_leaders:
            n_leaders += 1
            sets.leaders[partner // 64] |= 1ULL << partner % 64
            sets.sizes[partner] = 0
        sets.members[leaders[at]][sets.sizes[leaders[at]]] = partner
        sets.sizes[leaders[at]] += 1


cdef inline double weigh_set(const Sets* sets, uint64_t leader, const double* pair_weights) noexcept nogil:
    cdef double even = 0, odd = 0  # Two sums do not wait for each other.
    cdef const unsigned char* members = sets.members[leader]
    cdef Py_ssize_t size = sets.sizes[leader], i
    for i in range(size // 2):
        even += pair_weights[members[2 * i]]
        odd += pair_weights[members[2 * i + 1]]
    return even + odd + (pair_weights[members[size - 1]] if size % 2 else 0)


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


cdef inline void credit(
    const Block* block, const Step* leaf, uint32_t row, const double* parts
) noexcept nogil:
    cdef double* values = block.job.values + (block.first_row + row) * block.job.n_columns * block.job.n_slots
    cdef Py_ssize_t i, position
    cdef Entry entry
    for i in range(leaf.n_entries):
        entry = (<Entry*>block.paths.entries.data)[leaf.first_entry + i]
        for position in range(leaf.n_distinct):
            values[block.offsets[position] + entry.slot] += entry.value * parts[position]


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
    cdef const Step* step
    cdef const Node* node
    cdef uint32_t branch
    for i in range(leaf.n_distinct):
        shares[i] = 1
    for i in range(leaf.depth):
        node, step = block.path[i].step.inner, block.path[i + 1].step
        branch = branch_at(block.paths.tree, node, cells[(node.test >> FLAG_BITS) * stride])
        shares[step.position] *= step.share if branch == UNSEEN else <double>(branch == step.branch)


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
            for k in range(block.paths.points.size):
                point = (<Point*>block.paths.points.data)[k]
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
    root.step, root.divides, root.n_visitors = block.paths.steps, False, stop - start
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
    cdef Py_ssize_t i = 1, n_taken = 0
    while i < block.paths.steps.size:
        step, i = &block.paths.steps[i], i + 1
        if not (step.inner or step.n_entries):
            continue
        if n_taken % STEPS_PER_CHECK == 0 and should_stop(block.job.watch, block.thread):
            return -1
        n_taken += 1
        here = &block.path[step.depth]
        here.step = step
        here.divides = (here - 1).divides or (here - 1).step.inner.test & BLENDS_MISSING != 0
        block.offsets[step.position] = step.column * block.job.n_slots
        # The constant lets the compiler drop the loops over words.
        if block.n_words == 1:
            descend(here, 1)
        else:
            descend(here, block.n_words)
        if here.n_visitors == 0:
            i += step.size - 1
        elif step.inner:
            route(block, here)
        elif not here.divides:
            visit_leaf(block, here)
        elif list_points(&block.paths) or visit_divided_leaf(block, here):
            return -1
    return 0


cdef int set_weights(Block* block) noexcept nogil:
    cdef Py_ssize_t size = block.paths.n_distinct + 2, a, b
    if size <= block.n_weights:
        return 0
    block.weights, block.n_weights = <double*>reserve(&block.weight_room, size * size * sizeof(double)), size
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
    cdef Py_ssize_t n_doubles = (n_rows + MAX_PARTNERS + 2) * n_parts + path_length * node_size
    block.parts = <double*>reserve(&block.table_room, n_doubles * 8 + path_length * sizeof(PathNode))
    if block.parts == NULL or set_weights(block):
        return -1
    block.path = <PathNode*>(block.parts + n_doubles)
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
    block.cells = <double*>reserve(&block.cell_room, n_features * (block.n_rows + most_partners) * 8)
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
            if list_paths(&block.paths, job, job.trees[i], job.scales[i] / n_background):
                return -1
            if explain_tree(block):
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
    free(block.cell_room.data)
    free(block.table_room.data)
    free(block.weight_room.data)
    free(block)
    return status


def interventional_values(
    ensemble, scales, X, column_of, first_slot, int n_threads, background, const double[:, ::1] pair_weights
):
    """As `shapley_values`, but return only the values, as a mean over the background's rows.

    Those of a row against a background row are multiplied by their `pair_weights`, unless that is None.
    """
    cdef ShapJob job
    _kept = start_job(&job, ensemble, scales, X, column_of, first_slot)
    _kept_background = view_matrix(background, "csr", &job.background)
    values = np.zeros((job.X.n_rows, job.n_columns, job.n_slots))
    cdef double[:, :, ::1] value_view = values
    cdef Watcher watcher = Watcher()
    job.values, job.watch, job.pair_weights = &value_view[0, 0, 0], &watcher.watch, NULL
    if pair_weights is not None:
        job.pair_weights = &pair_weights[0, 0]

    n_threads = count_threads(n_threads, job.X.n_rows)
    job.block_rows = rows_per_chunk(job.X.n_rows, rows_that_fit(BLOCK_ROWS, job.X.n_columns), n_threads)
    watcher.run(explain_block, &job, (job.X.n_rows - 1) // job.block_rows + 1, n_threads)
    return values
