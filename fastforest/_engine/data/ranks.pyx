"""Each column's values replaced, once, by their dense ranks in the narrowest integers that hold them."""

import numpy as np

from libc.math cimport NAN
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset

from fastforest._engine.data.byte_columns cimport MAX_BYTE_COLUMNS, N_BYTES, copy_bytes, list_bytes
from fastforest._engine.data.matrix cimport Real, read_entry, view_matrix
from fastforest._engine.data.random cimport next_below
from fastforest._engine.data.sort cimport key_of, make_item, payload_of, sort_items
from fastforest._engine.data.types cimport PADDING, EffectOrder, Item, Rank, bit_length, prefer_huge_pages
from fastforest._engine.parallel cimport Watch, Watcher, count_threads, should_stop, take_next
from fastforest._engine.simd.kernels cimport instruction_set, kernels


cdef enum:
    # Hashing beats sorting while the table of distinct values stays in the L1 cache.
    MAX_HASHED = 2048
    SLOTS_PER_HASHED = 8
    MIN_ROWS_PER_HASHED = 4
    # A quicksort leaves parts of this many to `sort_short`, which takes them on any instruction set.
    MAX_UNSPLIT = 128
    # Columns are copied out of the table in groups, to use all of each cache line of a row-major one.
    MAX_GROUP = 16
    GROUP_BYTES = 1 << 22
    # A sparse column with a value in one row of this many is kept dense, which is then no larger.
    ROWS_PER_STORED = 8
    # Columns take their ranks' room from one block, in units of this many bytes.
    SLAB_GRAIN = 8
    MIN_VALUES_PER_THREAD = 1 << 13
    WEIGHT_STEPS = 1 << 20
    # So many rows give 255 bins whose counts are within a tenth of each other, as a rule.
    SAMPLED_ROWS = 1 << 15


# A value's bits, altered so that they order as the value does. Missing comes last.
ctypedef fused Code:
    uint32_t
    uint64_t


cdef struct Job:
    const Matrix* matrix
    Column* columns
    char* slab
    int64_t* grains_used
    Watch* watch
    Py_ssize_t group
    Py_ssize_t task_columns  # as many as fit a group's room if they are bytes
    Py_ssize_t pitch  # between the columns of a group
    bint keep_values
    int max_bins  # 0 for no limit
    const float* weights  # whole numbers, or NULL for ones
    double total_weight
    char* scratch
    size_t scratch_bytes  # for each thread
    # A task works on its own copy of the job, in which these point into its thread's scratch.
    Item* items
    Item* spare_items
    uint32_t* ids
    int thread


cdef inline Py_ssize_t count_grains(Py_ssize_t n_ranks, int rank_bytes) noexcept nogil:
    return (n_ranks + PADDING) * rank_bytes // SLAB_GRAIN + 1


cdef size_t most_grains(const Matrix* matrix) noexcept:
    """What the ranks take if all are wide. Pages that stay unwritten cost nothing."""
    cdef Py_ssize_t column, n_stored, total = 0
    for column in range(matrix.n_columns):
        n_stored = matrix.starts[column + 1] - matrix.starts[column] if matrix.starts else matrix.n_rows
        total += count_grains(
            n_stored + 1 if n_stored * ROWS_PER_STORED < matrix.n_rows else matrix.n_rows, 4
        )
    return total


cdef inline Code sign_bit(Code _like) noexcept nogil:
    return <Code>1 << (8 * sizeof(Code) - 1)


cdef inline void encode(Real value, Code* code) noexcept nogil:
    cdef Code bits = 0
    value = value + <Real>0  # makes -0.0 into 0.0
    memcpy(&bits, &value, min(sizeof(Code), sizeof(Real)))
    bits ^= sign_bit(bits) | <Code>(0 - (bits >> (8 * sizeof(Code) - 1)))
    code[0] = bits if value == value else <Code>-1


cdef inline void encode_double(double value, Code* code) noexcept nogil:
    if Code is uint32_t:
        encode(<float>value, code)
    else:
        encode(value, code)


cdef inline double decode(Code code) noexcept nogil:
    cdef float narrow
    cdef double wide
    code = code ^ sign_bit(code) if code & sign_bit(code) else ~code
    memcpy(<void*>&narrow if Code is uint32_t else <void*>&wide, &code, sizeof(Code))
    return narrow if Code is uint32_t else wide


cdef void copy_group(const Job* job, Py_ssize_t first, Py_ssize_t n_columns, Code* codes) noexcept nogil:
    cdef Matrix matrix = job.matrix[0]
    cdef Py_ssize_t pitch = job.pitch, start, row, column
    cdef const char* cell
    cdef double value
    for start in range(0, matrix.n_rows, 64):
        for column in range(n_columns):
            for row in range(start, min(start + 64, matrix.n_rows)):
                cell = matrix.data + (first + column) * matrix.column_stride + row * matrix.row_stride
                value = (<const float*>cell)[0] if Code is uint32_t else (<const double*>cell)[0]
                encode_double(value, &codes[column * pitch + row])


cdef void quicksort(Item* items, Py_ssize_t n, Item* ordered) noexcept nogil:
    """No two items are equal, so the median of three leaves some on each side."""
    if n <= MAX_UNSPLIT:
        kernels.sort_short(items, n, ordered)
        return
    cdef Item pivot = max(min(items[0], items[n - 1]), min(max(items[0], items[n - 1]), items[n // 2])), item
    cdef Py_ssize_t n_below = 0, i
    for i in range(n):
        item = items[i]
        items[i], items[n_below] = items[n_below], item
        n_below += item < pivot
    quicksort(items, n_below, ordered)
    quicksort(items + n_below, n - n_below, ordered + n_below)


cdef Py_ssize_t sort_run(
    const Code* codes, Item* items, Py_ssize_t n, Py_ssize_t inside, Item* spare
) noexcept nogil:
    """Sort the items that share a high half with item `inside`, and return where they start."""
    cdef uint32_t high = key_of(items[inside])
    cdef Py_ssize_t start = inside, stop = inside, i
    while start and key_of(items[start - 1]) == high:
        start -= 1
    while stop < n and key_of(items[stop]) == high:
        stop += 1
    for i in range(start, stop):
        items[i] = make_item(<uint32_t>codes[payload_of(items[i])], payload_of(items[i]))
    cdef const Item* ordered = sort_items(items + start, spare, stop - start, 0xFFFFFFFFU)
    for i in range(start, stop):
        items[i] = make_item(high, payload_of(ordered[i - start]))
    return start


cdef int rank_by_sorting(
    const Job* job, const Code* codes, Py_ssize_t n, uint32_t* ranks, Column* column
) noexcept nogil:
    """Write each code's rank, and return the number of ranks or -1."""
    cdef Item* items = job.items
    cdef Item* spare = job.spare_items
    cdef Py_ssize_t i
    for i in range(n):
        items[i] = make_item(codes[i] >> (8 * sizeof(Code) - 32), i)
    # The wider the vectors, the longer a quicksort beats a radix sort.
    cdef bint is_short = n <= MAX_UNSPLIT << instruction_set
    if is_short:
        quicksort(items, n, spare)
    if is_short or sort_items(items, spare, n, 0xFFFFFFFFU) == spare:
        items, spare = spare, items
    cdef Code code, previous = codes[payload_of(items[0])]
    cdef uint32_t rank = 0
    i = 0
    while i < n:
        code = codes[payload_of(items[i])]
        if Code is uint64_t and code < previous:
            # Only the high halves were sorted, which is nearly always enough. Go back over this run of them.
            i = sort_run(codes, items, n, i, spare)
            previous = code = codes[payload_of(items[i])]
            rank = ranks[payload_of(items[i - 1])] + 1 if i else 0
        rank += code != previous
        ranks[payload_of(items[i])] = rank
        previous = code
        i += 1
    column.n_values = rank + (previous != <Code>-1)
    if job.keep_values or column.n_levels:
        column.values = <double*>malloc((rank + 1) * sizeof(double))
        if column.values == NULL:
            return -1
        for i in range(n):
            column.values[ranks[i]] = decode(codes[i])
    return rank + 1


cdef int find_distinct(const Code* codes, Py_ssize_t n, uint32_t* ids, Code* distinct) noexcept nogil:
    """Number the distinct codes from 0 and return their count, or 0 if there are too many."""
    cdef uint16_t slots[SLOTS_PER_HASHED * MAX_HASHED]
    cdef int most = min(n // MIN_ROWS_PER_HASHED, <Py_ssize_t>MAX_HASHED), n_distinct = 0
    if most == 0:
        return 0
    cdef int bits = bit_length(SLOTS_PER_HASHED * most - 1)
    cdef size_t slot, mask = (<size_t>1 << bits) - 1
    cdef Py_ssize_t i
    cdef uint64_t code
    memset(slots, 0, sizeof(uint16_t) << bits)
    for i in range(n):
        code = codes[i]
        slot = ((code ^ (code >> 32)) * 0x9E3779B97F4A7C15ULL) >> (64 - bits)
        while slots[slot] and distinct[slots[slot] - 1] != code:
            slot = (slot + 1) & mask
        if not slots[slot]:
            if n_distinct == most:
                return 0
            distinct[n_distinct] = code
            n_distinct += 1
            slots[slot] = n_distinct
        ids[i] = slots[slot] - 1
    return n_distinct


cdef inline void store_ranks(
    Rank* ranks, const uint32_t* ids, const uint32_t* rank_of, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        ranks[i] = rank_of[ids[i]] if rank_of else ids[i]
    memset(ranks + n, 0, PADDING * sizeof(Rank))


cdef inline int merge_ranks(const double* counts, int n_values, int max_bins, uint32_t* bins) noexcept nogil:
    """Write each rank's bin, given the weight of its rows, and return the number of bins.

    A value that would fill a bin alone gets one, and the others share the rest.
    """
    cdef double n_rows = 0, light_rows, filled = 0, count
    cdef int n_heavy = 0, current = 0, rank, n_spare
    cdef bint closes
    for rank in range(n_values):
        n_rows += counts[rank]
    cdef double heavy = n_rows / max_bins
    light_rows = n_rows
    for rank in range(n_values):
        if counts[rank] >= heavy:
            n_heavy += 1
            light_rows -= counts[rank]
    for rank in range(n_values):
        count = counts[rank]
        bins[rank] = current
        if count >= heavy:
            n_heavy -= 1
        else:
            filled += count
        if rank == n_values - 1 or current == max_bins - 1:
            continue
        n_spare = max_bins - current - n_heavy
        closes = count >= heavy or n_values - rank <= max_bins - current
        # Light values join the next heavy one, unless there are bins enough for every such run.
        closes |= counts[rank + 1] >= heavy and n_spare > n_heavy
        if closes or (n_spare > 1 and filled * n_spare >= light_rows):
            light_rows -= filled
            filled = 0
            current += 1
    return current + 1


cdef int bin_column(const Job* job, Column* column, const uint32_t* rank_of, Py_ssize_t n) noexcept nogil:
    """Replace the ids by bins, and the values by each bin's ends. Return the number of ranks, or -1."""
    cdef uint32_t* bins = <uint32_t*>job.spare_items
    cdef double* counts = <double*>job.items
    cdef uint32_t* ids = job.ids
    cdef int n_values = column.n_values, rank
    cdef Py_ssize_t i
    cdef double weight, rest = job.total_weight
    memset(counts, 0, (n_values + 1) * sizeof(double))
    for i in range(n):
        ids[i] = rank_of[ids[i]] if rank_of else ids[i]
        if column.is_sparse and i == n - 1:  # the last id stands for all its zeros
            weight = rest
        else:
            weight = job.weights[column.stored_rows[i] if column.is_sparse else i] if job.weights else 1
        counts[ids[i]] += weight
        rest -= weight
    cdef bint has_missing = counts[n_values] != 0
    column.n_values = bins[n_values] = merge_ranks(counts, n_values, job.max_bins, bins)
    cdef double* exact = column.values
    column.values = <double*>malloc(column.n_values * sizeof(double))
    column.least_values = <double*>malloc((column.n_values + 1) * sizeof(double))
    if column.values and column.least_values:
        column.least_values[column.n_values] = NAN
        for rank in range(n_values):
            column.values[bins[rank]] = exact[rank]
            column.least_values[bins[n_values - 1 - rank]] = exact[n_values - 1 - rank]
        for i in range(n):
            ids[i] = bins[ids[i]]
    free(exact)
    return column.n_values + has_missing if column.values and column.least_values else -1


cdef int store_column(
    const Job* job, Column* column, const uint32_t* rank_of, int n_ranks, Py_ssize_t n
) noexcept nogil:
    """Give the column the ranks of the job's ids, which are ranks already if `rank_of` is NULL."""
    if n_ranks > 0 and 0 < job.max_bins < column.n_values and not column.n_levels:
        n_ranks = bin_column(job, column, rank_of, n)
        rank_of = NULL

    column.rank_bytes = 1 if n_ranks <= 1 << 8 else 2 if n_ranks <= 1 << 16 else 4
    column.ranks = job.slab + SLAB_GRAIN * take_next(job.grains_used, count_grains(n, column.rank_bytes))
    if n_ranks < 0 or should_stop(job.watch, job.thread):
        return -1
    if column.rank_bytes == 1:
        store_ranks(<uint8_t*>column.ranks, job.ids, rank_of, n)
    elif column.rank_bytes == 2:
        store_ranks(<uint16_t*>column.ranks, job.ids, rank_of, n)
    else:
        store_ranks(<uint32_t*>column.ranks, job.ids, rank_of, n)
    return 0


cdef inline Py_ssize_t draw_from_stretch(
    uint64_t* stream, Py_ssize_t stretch, Py_ssize_t n_rows, Py_ssize_t n_stretches
) noexcept nogil:
    cdef Py_ssize_t start = stretch * n_rows // n_stretches
    return start + next_below(stream, (stretch + 1) * n_rows // n_stretches - start)


def rows_for_bins(Py_ssize_t n_rows, Py_ssize_t most):
    """Return the rows on which a long table's bins are chosen, or else a sample of `most` like them."""
    cdef uint64_t stream = 0
    cdef Py_ssize_t size = min(n_rows, most, <Py_ssize_t>SAMPLED_ROWS)
    return np.array([draw_from_stretch(&stream, i, n_rows, size) for i in range(size)], np.intp)


cdef int bin_by_sample(const Job* job, const Code* codes, Py_ssize_t n, Column* column) noexcept nogil:
    """Cut a long column where a sample of it is cut, with no sort of the rest. Write each row's bin.

    Return the number of ranks, 0 if the sample has too few values to tell, or -1.
    """
    cdef Code* sample = <Code*>(job.items + SAMPLED_ROWS)
    cdef uint64_t stream = 0
    cdef Py_ssize_t i
    for i in range(SAMPLED_ROWS):
        sample[i] = codes[draw_from_stretch(&stream, i, n, SAMPLED_ROWS)]
    if rank_by_sorting(job, sample, SAMPLED_ROWS, job.ids, column) < 0:
        return -1
    if column.n_values <= job.max_bins:
        free(column.values)
        column.values = NULL
        return 0
    if bin_column(job, column, NULL, SAMPLED_ROWS) < 0:
        return -1
    cdef Code ends[N_BYTES]
    cdef Code least[N_BYTES]
    cdef Code most[N_BYTES]
    cdef Code code
    cdef size_t n_bins = column.n_values, at, step
    for at in range(<size_t>N_BYTES):
        ends[at], least[at], most[at] = <Code>-1, <Code>-1, 0
    for at in range(n_bins):
        encode_double(column.values[at], &ends[at])
    ends[n_bins - 1] = <Code>-2  # Only a missing value lies beyond.
    for i in range(n):
        code, at = codes[i], 0
        for step in range(8):
            at += (128 >> step) * (ends[at + (128 >> step) - 1] < code)
        job.ids[i], least[at], most[at] = at, min(least[at], code), max(most[at], code)
    for at in range(n_bins):
        column.least_values[at], column.values[at] = decode(least[at]), decode(most[at])
    return n_bins + (most[n_bins] != 0)


cdef int rank_column(const Job* job, const Code* codes, Py_ssize_t n, Column* column) noexcept nogil:
    cdef Code distinct[MAX_HASHED]
    cdef uint32_t distinct_ranks[MAX_HASHED]
    cdef uint32_t* rank_of = NULL
    cdef int n_ranks = find_distinct(codes, n, job.ids, &distinct[0])
    if n_ranks:
        rank_of = distinct_ranks
        n_ranks = rank_by_sorting(job, &distinct[0], n_ranks, rank_of, column)
    elif 0 < job.max_bins < N_BYTES and n >= 2 * SAMPLED_ROWS:
        # A sample could miss the rows that have most of the weight.
        if job.weights == NULL and not (column.n_levels or column.is_sparse):
            n_ranks = bin_by_sample(job, codes, n, column)
    if n_ranks == 0:
        n_ranks = rank_by_sorting(job, codes, n, job.ids, column)
    return store_column(job, column, rank_of, n_ranks, n)


cdef int rank_byte_column(const Job* job, const uint8_t* bytes, Py_ssize_t n, Column* column) noexcept nogil:
    cdef uint8_t distinct[N_BYTES]
    cdef uint32_t rank_of[N_BYTES]
    cdef uint32_t* ids = job.ids
    cdef int n_ranks = list_bytes(bytes, n, distinct)
    cdef Py_ssize_t i
    column.n_values = n_ranks
    if job.keep_values or column.n_levels:
        column.values = <double*>malloc(n_ranks * sizeof(double))
        if column.values == NULL:
            return -1
    for i in range(n_ranks):
        rank_of[distinct[i]] = i
        if column.values:
            column.values[i] = distinct[i]
    for i in range(n):
        ids[i] = bytes[i]
    cdef bint has_gaps = distinct[n_ranks - 1] >= n_ranks
    return store_column(job, column, &rank_of[0] if has_gaps else NULL, n_ranks, n)


cdef int rank_sparse_column(const Job* job, Py_ssize_t index, Code* codes) noexcept nogil:
    cdef const Matrix* matrix = job.matrix
    cdef Column* column = &job.columns[index]
    cdef Py_ssize_t first = matrix.starts[index], n_stored = matrix.starts[index + 1] - first, i
    column.is_sparse = n_stored * ROWS_PER_STORED < matrix.n_rows
    column.n_stored = n_stored
    column.stored_rows = matrix.places + first if n_stored else NULL
    cdef Py_ssize_t n_codes = n_stored + 1 if column.is_sparse else matrix.n_rows
    for i in range(n_codes):
        encode_double(0, &codes[i])
    for i in range(n_stored):
        encode_double(read_entry(matrix, first + i), &codes[i if column.is_sparse else column.stored_rows[i]])
    return rank_column(job, codes, n_codes, column)


cdef int rank_columns(const Job* job, Py_ssize_t first, Py_ssize_t n_columns, Code* codes) noexcept nogil:
    """Return -1 to stop. `codes` has room for a group of columns, or for all of these if they are bytes."""
    cdef const Matrix* matrix = job.matrix
    cdef uint8_t* bytes = <uint8_t*>codes
    cdef bint are_bytes = matrix.starts == NULL and copy_bytes(matrix, first, n_columns, job.pitch, bytes)
    cdef Column* columns = job.columns + first
    cdef Py_ssize_t at
    cdef int status
    for at in range(n_columns):
        if are_bytes:
            status = rank_byte_column(job, bytes + at * job.pitch, matrix.n_rows, &columns[at])
        elif matrix.starts:
            status = rank_sparse_column(job, first + at, codes)
        else:
            if at % job.group == 0:
                copy_group(job, first + at, min(job.group, n_columns - at), codes)
            status = rank_column(job, codes + at % job.group * job.pitch, matrix.n_rows, &columns[at])
        if status:
            return -1
    return 0


cdef int rank_task(void* context, int index, int thread) noexcept nogil:
    cdef Job job = (<Job*>context)[0]
    cdef Py_ssize_t first = index * job.task_columns
    cdef Py_ssize_t n_columns = min(job.task_columns, job.matrix.n_columns - first)
    job.items, job.thread = <Item*>(job.scratch + thread * job.scratch_bytes), thread
    job.spare_items = job.items + job.pitch
    job.ids = <uint32_t*>(job.items + 2 * job.pitch)
    if job.matrix.is_double:
        return rank_columns(&job, first, n_columns, <uint64_t*>(job.items + 3 * job.pitch))
    return rank_columns(&job, first, n_columns, <uint32_t*>(job.items + 3 * job.pitch))


cdef class RankedTable:
    """A table's ranks. It refers to the table itself, from which thresholds are read.

    `keep_values` also keeps each column's distinct values, for growers that need one for any rank.
    `n_levels` is positive for each column whose values are the codes of unordered levels.
    `max_bins` merges the ranks of each other column into at most that many, of about equal `weights`.
    Without `has_ranks`, no cell is read, and a sparse table lies by row. Only isolation trees take that.
    """

    def __init__(
        self, X, int n_threads, bint keep_values=False, n_levels=None, max_bins=None,
        bint has_ranks=True, weights=None,
    ):
        self.source = view_matrix(X, "csc" if has_ranks else "csr", &self.matrix)
        self.columns = <Column*>calloc(self.matrix.n_columns, sizeof(Column))
        cdef size_t slab_bytes = most_grains(&self.matrix) * SLAB_GRAIN if has_ranks else 1
        self.slab = malloc(slab_bytes)
        if self.columns == NULL or self.slab == NULL:
            raise MemoryError
        prefer_huge_pages(self.slab, slab_bytes)
        self.n_rows, self.n_columns = X.shape
        self.n_variants, self.further_effects = 1, ()
        categories = () if n_levels is None else n_levels.reshape(self.n_columns).nonzero()[0]
        if len(categories) and self.matrix.starts:
            raise ValueError("A sparse table cannot have categories.")
        for index in categories:
            self.columns[index].n_levels = n_levels[index]
        if not has_ranks:
            return
        cdef int64_t grains_used = 0
        cdef Watcher watcher = Watcher()
        cdef Job job
        job.matrix, job.columns, job.watch = &self.matrix, self.columns, &watcher.watch
        job.slab, job.grains_used = <char*>self.slab, &grains_used
        job.keep_values, job.max_bins = keep_values or bool(max_bins), min(max_bins or 0, self.n_rows)
        job.weights, job.total_weight = NULL, self.n_rows
        cdef const float[::1] whole
        if weights is not None and max_bins:
            # Sums of whole numbers are exact, so the weights' scale moves no bin.
            steps = np.maximum(np.rint(weights / weights.max() * WEIGHT_STEPS), 1)
            # Light rows keep a fifth of their bins, or old rows under recency weights would share just one.
            whole = np.maximum(steps, np.rint(steps.mean() / 4)).astype(np.float32)
            job.weights, job.total_weight = &whole[0], np.sum(whole, dtype=np.float64)

        n_threads = count_threads(n_threads, min(self.n_columns, X.size // MIN_VALUES_PER_THREAD))
        cdef Py_ssize_t share = max(1, self.n_columns // (4 * n_threads)), code_bytes = X.dtype.itemsize
        job.group = max(1, min(MAX_GROUP, GROUP_BYTES // (self.n_rows * code_bytes), share))
        job.task_columns, job.pitch = min(4 * job.group, share, MAX_BYTE_COLUMNS), self.n_rows + PADDING
        job.scratch_bytes = (3 * job.pitch + job.group * job.pitch * code_bytes // 8 + 1) * sizeof(Item)
        # This thread allocates for all, since its later arrays cannot reuse another thread's heap.
        job.scratch = <char*>malloc(n_threads * job.scratch_bytes)
        if job.scratch == NULL:
            raise MemoryError("fastforest ran out of memory.")
        try:
            watcher.run(rank_task, &job, (self.n_columns - 1) // job.task_columns + 1, n_threads)
        finally:
            free(job.scratch)
        cdef Column* column
        cdef int last
        for index in categories:
            column = &self.columns[index]
            last = column.n_values - 1
            if last >= 0 and not 0 <= column.values[0] <= column.values[last] < column.n_levels:
                raise ValueError(f"Column {index} holds something other than level codes.")

    cdef RankedTable rank_effects(self, effects, int n_threads, max_bins):
        """Return a table of the same rows, with a column for each `LevelEffect`."""
        places = np.array([effect.row_places for effect in effects], np.float32).T
        cdef RankedTable ranked = RankedTable(places, n_threads, True, None, max_bins)
        ranked.source = None
        return ranked

    def __dealloc__(self):
        cdef Py_ssize_t column
        for column in range(self.n_columns):
            free(self.columns[column].values)
            free(self.columns[column].least_values)
        free(self.columns)
        free(self.slab)


cdef class EffectTable(RankedTable):
    """A table in which level effects stand in for the categories of many levels.

    A tree is grown on one of the `variants`, which are lists of `LevelEffect` for the same features in the
    same order. A feature's first effect takes its position, and its further ones follow the last feature.
    The other features' ranks are shared. If there are none, as for isolation, a row's place is its level's.
    """

    cdef EffectOrder* orders
    cdef list owners

    def __init__(self, RankedTable table, variants, int n_threads, max_bins=None):
        features = [effect.feature for effect in variants[0]]
        self.further_effects = tuple([f for at, f in enumerate(features) if f in features[:at]])
        self.matrix, self.n_rows, self.owners = table.matrix, table.n_rows, [table]
        self.n_variants, self.n_columns = len(variants), table.n_columns + len(self.further_effects)
        self.columns = <Column*>calloc(self.n_variants * self.n_columns, sizeof(Column))
        self.orders = <EffectOrder*>calloc(self.n_variants * len(features), sizeof(EffectOrder))
        if self.columns == NULL or self.orders == NULL:
            raise MemoryError
        cdef Py_ssize_t variant, feature
        for variant, effects in enumerate(variants):
            for feature in range(table.n_columns):
                self.columns[variant * self.n_columns + feature] = table.columns[feature]
            self.add_effects(variant, effects, n_threads, max_bins)

    cdef add_effects(self, Py_ssize_t variant, effects, int n_threads, max_bins):
        cdef RankedTable ranked = None
        if self.columns[0].ranks:
            ranked = (<RankedTable>self.owners[0]).rank_effects(effects, n_threads, max_bins)
            self.owners.append(ranked)
        cdef Column* columns = self.columns + variant * self.n_columns
        cdef EffectOrder* orders = self.orders + variant * len(effects)
        cdef const uint32_t[::1] lists
        cdef Py_ssize_t end = self.matrix.n_columns, position, at
        for feature in dict.fromkeys([effect.feature for effect in effects]):
            own = [at for at, effect in enumerate(effects) if effect.feature == feature]
            lists = np.concatenate([effects[at].stored_order() for at in own])
            self.owners.append(lists)
            for number, at in enumerate(own):
                orders[at] = EffectOrder(feature, number, effects[at].unseen_place, &lists[0], lists.shape[0])
                position = end if number else feature
                end += number > 0
                if ranked is not None:
                    columns[position] = ranked.columns[at]
                    # The matrix holds level codes, so thresholds come from the ranks, as they do for bins.
                    if columns[position].least_values == NULL:
                        columns[position].least_values = columns[position].values
                columns[position].effect, columns[position].n_levels = &orders[at], 0

    def __dealloc__(self):
        free(self.orders)
        self.n_columns = 0  # the columns' values belong to the owners
