"""The split of a node that has no target: one random feature, cut at random. It reads values, and no ranks.

A category is cut as a number: the logarithm of its level's frequency in the table. A cut only separates the
rows that a tree drew, so a value unlike all of theirs needs a guard: a test whose other side is an empty
leaf. A guard adds nothing to the paths of the rows that pass it.
"""

from libc.math cimport INFINITY, isfinite, log, rint
from libc.stdint cimport uint32_t

from fastforest._engine.data.config cimport Views, count_views, views_of
from fastforest._engine.data.matrix cimport Matrix, Real, read_entry
from fastforest._engine.data.random cimport next_below, next_bits, next_share
from fastforest._engine.data.types cimport EffectOrder, Row
from fastforest._engine.grow.growth cimport (
    BuildNode, Segment, draw_another_feature, keep_watch, lies_in, nodes_of
)
from fastforest._engine.level_tests cimport UNSEEN
from fastforest._engine.nodes cimport FLAG_BITS, IS_INNER, MET_MISSING, MISSING_GOES_RIGHT, extend
from fastforest._engine.search.random_cut cimport draw_threshold


cdef enum:
    # A root guards up to this many features. More would slow every prediction.
    MAX_ROOT_GUARDS = 8
    # In fewer rows, a value's absence says too little to be worth a guard.
    MIN_GUARDED_ROWS = 8
    # A level that is e times as common as another lies this many places above it.
    PLACES_PER_LOG = 1 << 16

globals().update(PLACES_PER_LOG=PLACES_PER_LOG)

# A number within this share of a constant may be that constant, rounded to float32.
cdef double ROUNDING = 1e-6
cdef double EULER_GAMMA = 0.5772156649015329
# Path lengths are multiples of one over this, so that their sums are exact.
cdef double STEPS_PER_EDGE = 2.0 ** 32


cdef struct Range:
    double low
    double high
    Py_ssize_t n_missing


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
    node.segment = segment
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


cdef Range read_values(TreeGrower* grower, int feature, Segment segment) noexcept nogil:
    """Put the rows' values, or their levels' places, in the grower's scratch."""
    cdef const Matrix* X = grower.config.matrix
    cdef const EffectOrder* order = grower.config.columns[feature].effect
    cdef const Row* rows = grower.rows + segment.start
    cdef double* values = <double*>grower.scratch.moments
    cdef Py_ssize_t n_rows = segment.stop - segment.start, i
    cdef uint32_t place
    if X.starts:
        for i in range(n_rows):
            values[i] = read_sparse(X, rows[i], feature)
    elif X.is_double:
        read_dense(<const double*>(X.data + feature * X.column_stride), X.row_stride, rows, n_rows, values)
    else:
        read_dense(<const float*>(X.data + feature * X.column_stride), X.row_stride, rows, n_rows, values)
    if order:
        for i in range(n_rows):
            place = order.lists[1 + <uint32_t>values[i]] if 0 <= values[i] < order.lists[0] else UNSEEN
            values[i] = order.unseen_place if place == UNSEEN else place
    cdef Range found = Range(low=INFINITY, high=-INFINITY, n_missing=0)
    for i in range(n_rows):
        found.low = values[i] if values[i] < found.low else found.low
        found.high = values[i] if values[i] > found.high else found.high
        found.n_missing += values[i] != values[i]
    return found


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


cdef void cut_values(TreeGrower* grower, OpenNode* open_node, int feature, Range found) noexcept nogil:
    """Missing values take a random side or, being new to a node that has none, the smaller one."""
    cdef BuildNode* node = nodes_of(grower) + open_node.index
    cdef double* values = <double*>grower.scratch.moments
    cdef Py_ssize_t n_rows = node.segment.stop - node.segment.start, i
    cdef bint is_flat = found.low == found.high
    cdef double cut = INFINITY if is_flat else draw_threshold(&grower.stream, found.low, found.high)
    cdef bint missing_right = found.n_missing and (is_flat or next_bits(&grower.stream) & 1)
    node.payload.threshold = cut
    if missing_right:
        for i in range(n_rows):
            values[i] = not values[i] <= cut
        cut = 0
    open_node.n_left = partition(grower, node.segment, values, cut)
    if not found.n_missing:
        missing_right = 2 * open_node.n_left > n_rows
    node.test = <uint32_t>feature << FLAG_BITS | IS_INNER | MET_MISSING | MISSING_GOES_RIGHT * missing_right


cdef int add_guard(
    TreeGrower* grower, OpenNode* open_node, int feature, double threshold, bint is_upper
) noexcept nogil:
    """Send what lies beyond the threshold, or is missing, to a leaf. The node becomes its sibling."""
    if not isfinite(threshold):
        return 0
    cdef BuildNode* children = <BuildNode*>extend(&grower.nodes, 2, sizeof(BuildNode))
    if children == NULL:
        return -1
    cdef BuildNode* node = nodes_of(grower) + open_node.index
    cdef int edge = node.segment.stop if is_upper else node.segment.start
    describe(&children[is_upper], Segment(start=edge, stop=edge), open_node.depth + 1)
    describe(&children[not is_upper], node.segment, open_node.depth)
    node.test = <uint32_t>feature << FLAG_BITS | IS_INNER | MET_MISSING | MISSING_GOES_RIGHT * is_upper
    node.payload.threshold, node.child = threshold, grower.nodes.size - 2
    open_node.index = node.child + (not is_upper)
    return 0


cdef int guard_constant(TreeGrower* grower, OpenNode* open_node, int feature, double value) noexcept nogil:
    cdef bint is_category = grower.config.columns[feature].effect != NULL
    cdef double margin = 0.5 if is_category else max(abs(value), ROUNDING) * ROUNDING
    return (
        add_guard(grower, open_node, feature, value - margin, False)
        or add_guard(grower, open_node, feature, value + margin, True)
    )


cdef int guard_feature(TreeGrower* grower, OpenNode* open_node, Segment root, int feature) noexcept nogil:
    """Guard a constant against other values, or a category against rarer levels. Return 1 if so, or -1."""
    cdef bint is_category = grower.config.columns[feature].effect != NULL
    cdef Range found = read_values(grower, feature, Segment(start=0, stop=min(root.stop, 2)))
    if is_category or found.low == found.high:
        found = read_values(grower, feature, root)
    if is_category:
        if found.low == 0:
            return 0
        # The threshold is uniform between no rows and those of the rarest level that was drawn.
        found.low += PLACES_PER_LOG * log(next_share(&grower.stream)) - 1
        return add_guard(grower, open_node, feature, max(found.low, 0.0), False) or 1
    if found.low != found.high or found.n_missing:
        return 0
    return guard_constant(grower, open_node, feature, found.low) or 1


cdef inline int count_features(Views views, int column) noexcept nogil:
    return 1 + count_views(views, column) if views.starts else 1


cdef inline int feature_of(Views views, int column, int index) noexcept nogil:
    return views_of(views, column)[index - 1] if index else column


cdef int guard_root(TreeGrower* grower, OpenNode* open_node, Segment root) noexcept nogil:
    cdef Views views = grower.config.tested_views
    cdef int n_guards = 0, n_drawn = 0, column, outcome, i
    while n_drawn < grower.config.pool_size and n_guards < MAX_ROOT_GUARDS:
        column = draw_another_feature(grower, n_drawn)[0]
        n_drawn += 1
        for i in range(count_features(views, column)):
            outcome = guard_feature(grower, open_node, root, feature_of(views, column, i))
            if outcome < 0 or keep_watch(grower, root.stop):
                return -1
            n_guards += outcome
    return 0


cdef int cut_feature(TreeGrower* grower, OpenNode* open_node, Segment segment, int feature) noexcept nogil:
    """Return 1 if the rows have been partitioned, 0 if this feature is constant in them, or -1 to stop."""
    if lies_in(segment, grower.constant_in[feature]):
        return 0
    cdef int n_rows = segment.stop - segment.start
    cdef Range found = read_values(grower, feature, segment)
    if keep_watch(grower, n_rows):
        return -1
    if found.low < found.high or 0 < found.n_missing < n_rows:
        cut_values(grower, open_node, feature, found)
        return 1
    grower.constant_in[feature] = segment
    # This finds two common levels that never go together.
    if grower.config.columns[feature].effect and found.low > 0 and n_rows >= MIN_GUARDED_ROWS:
        return guard_constant(grower, open_node, feature, found.low)
    return 0


cdef int cut_column(TreeGrower* grower, OpenNode* open_node, Segment segment, int column) noexcept nogil:
    """Cut the column or one of its views, which share its chance to be drawn."""
    cdef Views views = grower.config.tested_views
    cdef int n_features = count_features(views, column), outcome, i
    cdef int start = next_below(&grower.stream, n_features) if n_features > 1 else 0
    for i in range(n_features):
        outcome = cut_feature(grower, open_node, segment, feature_of(views, column, (start + i) % n_features))
        if outcome:
            return outcome
    return 0


cdef int try_isolating_split(TreeGrower* grower, OpenNode* open_node) noexcept nogil:
    """Describe the node. If it needs children, partition its rows and return 1. Return -1 to stop."""
    cdef bint is_root = open_node.index == 0
    if is_root:
        prepare_root(grower)
    cdef Segment segment = nodes_of(grower)[open_node.index].segment
    cdef int n_rows = segment.stop - segment.start, pool_size = grower.config.pool_size, outcome, i
    describe(nodes_of(grower) + open_node.index, segment, open_node.depth)
    if is_root and n_rows >= MIN_GUARDED_ROWS and guard_root(grower, open_node, segment):
        return -1
    if n_rows > 1 and open_node.depth < grower.config.max_depth:
        for i in range(pool_size):
            outcome = cut_column(grower, open_node, segment, draw_another_feature(grower, i)[0])
            if outcome:
                return outcome
    nodes_of(grower)[open_node.index].value += average_path_length(n_rows)
    return 0
