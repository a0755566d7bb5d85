"""The split of a node that has no target: one random feature, cut at random. It reads values, and no ranks.

A category is cut as the number of the node's rows that share each row's level, so rare levels part first.
Those that the node lacks count as the rarest. If the cut leaves none of the node's rows on the rare side,
that side is an empty leaf, which adds nothing to the others' paths, and they are parted into random sets.
"""

from libc.math cimport INFINITY, log, rint
from libc.stdint cimport uint32_t, uint64_t

from fastforest._engine.data.matrix cimport Matrix, Real, read_entry
from fastforest._engine.data.random cimport next_below, next_bits
from fastforest._engine.data.sort cimport key_of, make_item, sort_items
from fastforest._engine.data.types cimport Item, Row
from fastforest._engine.grow.growth cimport (
    MAX_ENTRIES, BuildNode, Segment, check_size, keep_watch, lies_in, nodes_of
)
from fastforest._engine.level_tests cimport LEVEL_SET, make_test
from fastforest._engine.nodes cimport FLAG_BITS, IS_INNER, MET_MISSING, MISSING_GOES_RIGHT, extend
from fastforest._engine.search.random_cut cimport draw_threshold


cdef enum:
    # In fewer rows, a level's absence says too little to be worth a test.
    MIN_ROWS_FOR_EMPTY_LEAF = 8
    # An unlisted level goes the way of a missing value. Where that is common, up to this many are all listed.
    MAX_LISTED_LEVELS = 1024

cdef double EULER_GAMMA = 0.5772156649015329
# Path lengths are multiples of one over this, so that their sums are exact.
cdef double STEPS_PER_EDGE = 2.0 ** 32


# The levels of a node's rows. Missing is the last code.
cdef struct Levels:
    int* counts  # by code; all zero between nodes
    int* sides  # by code
    Item* present  # their codes as keys, in ascending order
    int n_present
    int missing


cpdef double average_path_length(Py_ssize_t n_rows) noexcept nogil:
    """Return the mean depth at which a full tree of so many rows isolates one: Liu, Ting and Zhou's c(n)."""
    if n_rows <= 2:
        return n_rows == 2
    cdef double length = 2 * (log(n_rows - 1.0) + EULER_GAMMA) - 2 * (n_rows - 1.0) / n_rows
    return rint(length * STEPS_PER_EDGE) / STEPS_PER_EDGE


cdef void prepare_root(TreeGrower* grower) noexcept nogil:
    """Keep each row once, and mark as constant the columns of a sparse table that none of them holds."""
    cdef const Matrix* X = grower.config.matrix
    cdef Segment* root = &nodes_of(grower).segment
    cdef Row* rows = grower.rows
    cdef Py_ssize_t i, entry, n_kept = 1
    for i in range(1, root.stop):
        rows[n_kept] = rows[i]
        n_kept += rows[i] != rows[n_kept - 1]
    root.stop = n_kept
    if X.starts:
        for i in range(X.n_columns):
            grower.constant_in[i] = root[0]
        for i in range(n_kept):
            for entry in range(X.starts[rows[i]], X.starts[rows[i] + 1]):
                grower.constant_in[X.places[entry]].stop = 0


cdef inline void describe(BuildNode* node, Segment segment, int depth) noexcept nogil:
    node.segment, node.histogram = segment, NULL
    node.child = node.test = node.lower_row = node.upper_row = 0
    node.weight, node.impurity, node.value = segment.stop - segment.start, 0, depth


cdef inline void read_dense(
    const Real* column, Py_ssize_t stride, const Row* rows, Py_ssize_t n_rows, double* values
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_rows):
        values[i] = (<const Real*>(<const char*>column + rows[i] * stride))[0]


cdef inline double read_sparse(const Matrix* X, Row row, uint32_t feature) noexcept nogil:
    cdef Py_ssize_t first = X.starts[row], left = X.starts[row + 1] - first
    while left > 1:
        first += (X.places[first + left // 2] <= feature) * (left // 2)
        left -= left // 2
    return read_entry(X, first) if left and X.places[first] == feature else 0


cdef void read_values(
    const Matrix* X, int feature, const Row* rows, Py_ssize_t n_rows, double* values
) noexcept nogil:
    cdef Py_ssize_t i
    if X.starts:
        for i in range(n_rows):
            values[i] = read_sparse(X, rows[i], feature)
    elif X.is_double:
        read_dense(<const double*>(X.data + feature * X.column_stride), X.row_stride, rows, n_rows, values)
    else:
        read_dense(<const float*>(X.data + feature * X.column_stride), X.row_stride, rows, n_rows, values)


cdef int partition(TreeGrower* grower, Segment segment, const double* values, double cut) noexcept nogil:
    """Put first the rows whose values are not above the cut, missing ones too, and return their number."""
    cdef Row* rows = grower.rows + segment.start
    cdef Row* right = <Row*>grower.spaces.keys
    cdef Py_ssize_t n_rows = segment.stop - segment.start, n_right = 0, i
    cdef Row row
    for i in range(n_rows):
        row = rows[i]
        rows[i - n_right] = right[n_right] = row
        n_right += values[i] > cut
    for i in range(n_right):
        rows[n_rows - n_right + i] = right[i]
    return n_rows - n_right


cdef int cut_number(TreeGrower* grower, OpenNode* open_node, int feature, double* values) noexcept nogil:
    """Return 1, or 0 if the values are all the same. Missing ones take a random side."""
    cdef BuildNode* node = nodes_of(grower) + open_node.index
    cdef Py_ssize_t n_rows = node.segment.stop - node.segment.start, n_missing = 0, i
    cdef double low = INFINITY, high = -INFINITY, cut
    for i in range(n_rows):
        low = values[i] if values[i] < low else low
        high = values[i] if values[i] > high else high
        n_missing += values[i] != values[i]
    if n_missing == n_rows or (low == high and n_missing == 0):
        return 0
    node.test = <uint32_t>feature << FLAG_BITS | IS_INNER | (MET_MISSING if n_missing else 0)
    cut = node.payload.threshold = INFINITY if low == high else draw_threshold(&grower.stream, low, high)
    if n_missing and (low == high or next_bits(&grower.stream) & 1):
        node.test |= MISSING_GOES_RIGHT
        for i in range(n_rows):
            values[i] = not values[i] <= cut
        cut = 0
    open_node.n_left = partition(grower, node.segment, values, cut)
    return 1


cdef Levels count_levels(TreeGrower* grower, int feature, double* values, int n_rows) noexcept nogil:
    """Also give the missing values their code."""
    cdef Levels levels = Levels(
        counts=grower.level_spaces.numbers, sides=grower.level_spaces.places, present=grower.spaces.items,
        n_present=0, missing=grower.config.columns[feature].n_levels,
    )
    cdef int i, code
    for i in range(n_rows):
        code = <int>values[i] if 0 <= values[i] < levels.missing else levels.missing
        values[i] = code
        levels.present[levels.n_present] = make_item(code, 0)
        levels.n_present += levels.counts[code] == 0
        levels.counts[code] += 1
    levels.present = sort_items(levels.present, grower.spaces.spare_items, levels.n_present, levels.missing)
    return levels


cdef int write_level_test(
    TreeGrower* grower, BuildNode* node, int feature, Levels levels, bint lists_absent
) noexcept nogil:
    """List the present levels with their sides. Others go left, unless missing values take them right."""
    cdef bint has_missing = levels.counts[levels.missing] != 0
    cdef bint missing_right = has_missing and levels.sides[levels.missing]
    cdef bint lists_all = lists_absent and missing_right and levels.missing <= MAX_LISTED_LEVELS
    cdef int n_listed = levels.missing if lists_all else levels.n_present - has_missing, i, code
    node.test = <uint32_t>feature << FLAG_BITS | IS_INNER | MET_MISSING | MISSING_GOES_RIGHT * missing_right
    node.payload = make_test(LEVEL_SET, grower.level_sets.size)
    cdef uint32_t* listed = <uint32_t*>extend(&grower.level_sets, 1 + n_listed, sizeof(uint32_t))
    if listed == NULL or check_size(grower, grower.level_sets.size, MAX_ENTRIES):
        return -1
    listed[0] = n_listed
    for i in range(n_listed):
        code = i if lists_all else key_of(levels.present[i])
        listed[1 + i] = 2 * code + (levels.counts[code] != 0 and levels.sides[code] != 0)
    return 0


cdef int add_empty_leaf(TreeGrower* grower, OpenNode* open_node, int feature, Levels levels) noexcept nogil:
    """Send the levels that the node lacks to a leaf, and move the node itself to that leaf's sibling."""
    cdef BuildNode* children = <BuildNode*>extend(&grower.nodes, 2, sizeof(BuildNode))
    if children == NULL:
        return -1
    cdef BuildNode* node = nodes_of(grower) + open_node.index
    describe(&children[0], Segment(start=node.segment.start, stop=node.segment.start), open_node.depth + 1)
    describe(&children[1], node.segment, open_node.depth)
    node.child = grower.nodes.size - 2
    open_node.index = node.child + 1
    return write_level_test(grower, node, feature, levels, True)


cdef void draw_sides(uint64_t* stream, Levels levels) noexcept nogil:
    """Part two or more levels into two random sets, neither of them empty."""
    cdef int i, side, n_right = 0
    while not 0 < n_right < levels.n_present:
        n_right = 0
        for i in range(levels.n_present):
            side = levels.sides[key_of(levels.present[i])] = next_bits(stream) & 1
            n_right += side


cdef int cut_levels(
    TreeGrower* grower, OpenNode* open_node, int feature, Levels levels, double* values
) noexcept nogil:
    cdef Segment segment = nodes_of(grower)[open_node.index].segment
    cdef int n_rows = segment.stop - segment.start, most = 0, n_rare = 0, i, code
    for i in range(levels.n_present):
        most = max(most, levels.counts[key_of(levels.present[i])])
    # Identifiers make every row as odd as the next.
    if most == 1:
        return 0
    cdef int cut = 1 + next_below(&grower.stream, most - 1)
    for i in range(levels.n_present):
        code = key_of(levels.present[i])
        levels.sides[code] = levels.counts[code] > cut
        n_rare += levels.counts[code] <= cut
    if n_rare == 0:
        if n_rows >= MIN_ROWS_FOR_EMPTY_LEAF and add_empty_leaf(grower, open_node, feature, levels):
            return -1
        if levels.n_present == 1:
            return 0
        draw_sides(&grower.stream, levels)
    for i in range(n_rows):
        values[i] = levels.sides[<int>values[i]]
    open_node.n_left = partition(grower, segment, values, 0)
    return write_level_test(grower, nodes_of(grower) + open_node.index, feature, levels, n_rare != 0) or 1


cdef int cut_feature(TreeGrower* grower, OpenNode* open_node, Segment segment, int feature) noexcept nogil:
    """Return 1 if the rows have been parted, 0 if this feature cannot part them, or -1 to stop."""
    if lies_in(segment, grower.constant_in[feature]):
        return 0
    cdef double* values = <double*>grower.scratch.moments
    cdef int n_rows = segment.stop - segment.start, outcome, i
    cdef Levels levels
    read_values(grower.config.matrix, feature, grower.rows + segment.start, n_rows, values)
    if grower.config.columns[feature].n_levels:
        levels = count_levels(grower, feature, values, n_rows)
        outcome = cut_levels(grower, open_node, feature, levels, values)
        for i in range(levels.n_present):
            levels.counts[key_of(levels.present[i])] = 0
    else:
        outcome = cut_number(grower, open_node, feature, values)
    if outcome == 0:
        grower.constant_in[feature] = segment
    return keep_watch(grower, n_rows) or outcome


cdef int cut_column(TreeGrower* grower, OpenNode* open_node, Segment segment, int column) noexcept nogil:
    """Cut the column or one of its views, which share its chance to be drawn."""
    cdef const Config* config = grower.config
    if config.first_views == NULL:
        return cut_feature(grower, open_node, segment, column)
    cdef int first = config.first_views[column], n_views = config.first_views[column + 1] - first
    cdef int start = next_below(&grower.stream, n_views + 1), outcome, i, view
    for i in range(n_views + 1):
        view = (start + i) % (n_views + 1)
        outcome = cut_feature(grower, open_node, segment, first + view if view < n_views else column)
        if outcome:
            return outcome
    return 0


cdef int try_isolating_split(TreeGrower* grower, OpenNode* open_node) noexcept nogil:
    """Describe the node. If it needs children, part its rows and return 1. Return -1 to stop."""
    if open_node.index == 0:
        prepare_root(grower)
    cdef Segment segment = nodes_of(grower)[open_node.index].segment
    cdef int n_rows = segment.stop - segment.start, pool_size = grower.config.pool_size, outcome, i, other
    cdef int* columns = grower.features
    describe(nodes_of(grower) + open_node.index, segment, open_node.depth)
    for i in range(pool_size if n_rows > 1 and open_node.depth < grower.config.max_depth else 0):
        other = i + next_below(&grower.stream, pool_size - i)
        columns[i], columns[other] = columns[other], columns[i]
        outcome = cut_column(grower, open_node, segment, columns[i])
        if outcome:
            return outcome
    nodes_of(grower)[open_node.index].value += average_path_length(n_rows)
    return 0
