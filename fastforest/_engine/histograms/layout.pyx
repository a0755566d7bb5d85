"""The ranks once more, by row: the place in a histogram to which each cell adds."""

from math import gcd

import numpy as np

from libc.stdint cimport uint8_t

from fastforest._engine.data.types cimport Column, Rank, read_rank
from fastforest._engine.histograms.kernels cimport MAX_FILLED
from fastforest._engine.parallel cimport Watcher


cdef extern from *:
    """
    #ifdef __GLIBC__
    #include <unistd.h>
    #define ff_has_large_l1() (sysconf(_SC_LEVEL1_DCACHE_SIZE) > 32768)
    #else
    #define ff_has_large_l1() 0
    #endif
    """
    bint has_large_l1 "ff_has_large_l1"()

# Asking takes long in a virtual machine.
cdef bint is_l1_large = has_large_l1()


cdef enum:
    MAX_COUNTED_VALUES = 4096
    # The bins that one pass fills stay in the L1 cache: eight full columns in 32 KB, or ten in more.
    BINS_PER_PASS = 8 * 256
    BINS_PER_LARGE_PASS = 10 * 256
    COPIED_ROWS = 1024


cdef struct Copying:
    const Layout* layout
    const Column* columns
    Py_ssize_t n_rows
    Py_ssize_t n_columns
    Py_ssize_t n_variants


cdef void* keep(list owners, Py_ssize_t count, size_t item_bytes) except NULL:
    """Return zeroed memory that lasts as long as `owners`, and starts a cache line."""
    cdef unsigned char[::1] block = np.zeros(count * item_bytes + 64, np.uint8)
    owners.append(block)
    return &block[0] + -<size_t>&block[0] % 64


cdef inline void copy_ranks(
    const Rank* ranks, Py_ssize_t n, Py_ssize_t first_bin, uint16_t* keys, Py_ssize_t pitch
) noexcept nogil:
    cdef Py_ssize_t row
    for row in range(n):
        keys[row * pitch] = 2 * (first_bin + ranks[row])


cdef int copy_rows(void* context, int index, int _thread) noexcept nogil:
    cdef const Copying* job = <Copying*>context
    cdef Py_ssize_t start = <Py_ssize_t>index * COPIED_ROWS, n = min(job.n_rows - start, COPIED_ROWS)
    cdef Py_ssize_t at, variant, place, first_bin
    cdef const Group* group
    cdef const Column* column
    cdef uint16_t* keys
    for at in range(job.layout.n_passes):
        group = &job.layout.passes[at]
        if group.keys == NULL:
            continue
        for variant in range(job.n_variants if group.variant_pitch else 1):
            keys = <uint16_t*>group.keys + variant * group.variant_pitch + start * group.pitch - group.first
            for place in range(group.first, group.stop):
                column = &job.columns[variant * job.n_columns + job.layout.features[place].position]
                first_bin = job.layout.features[place].first_bin - group.first_bin
                if column.rank_bytes == 1:
                    copy_ranks(<uint8_t*>column.ranks + start, n, first_bin, keys + place, group.pitch)
                else:
                    copy_ranks(<uint16_t*>column.ranks + start, n, first_bin, keys + place, group.pitch)
    return 0


cdef tuple describe(RankedTable table, const Config* config):
    """Return each feature's role, storage and number of values, which is 0 if no node can cut it."""
    roles, storages, sizes = np.zeros((3, table.n_columns), np.intc)
    cdef int[::1] storage_of = storages, size_of = sizes
    cdef const Column* column
    cdef Py_ssize_t at, variant
    for at in range(table.n_columns):
        for variant in range(table.n_variants):
            size_of[at] = max(size_of[at], table.columns[variant * table.n_columns + at].n_values)
        column = &table.columns[at]
        if column.n_levels and column.rank_bytes > 1:
            raise ValueError("A category of so many levels needs effects in its place.")
        if column.is_sparse:
            storage_of[at] = SPARSE
        elif size_of[at] > MAX_COUNTED_VALUES:
            storage_of[at] = SORTED
        elif column.effect and table.n_variants > 1:
            storage_of[at] = BY_VARIANT
        # A table of fixed bins has no matrix, and only some of the rows.
        is_rare = column.is_sparse and table.matrix.starts != NULL and column.n_stored < config.min_leaf_rows
        if is_rare or (column.effect != NULL and size_of[at] == 1):
            size_of[at] = 0
        # A constrained column is cut by its own value alone.
        if at >= config.pool_size and config.monotonic_cst != NULL:
            size_of[at] *= not config.monotonic_cst[config.column_of[at]]
    roles[config.pool_size:], roles[table.matrix.n_columns:] = PLAIN_VIEW, FURTHER_EFFECT
    if config.tested_views.starts:
        for at in range(config.tested_views.starts[config.pool_size]):
            roles[config.tested_views.features[at]] = TESTED_VIEW
    return roles, storages, sizes


cdef list_stored_bins(Layout* layout, RankedTable table, list owners):
    cdef Py_ssize_t* starts = <Py_ssize_t*>keep(owners, table.n_rows + 2, sizeof(Py_ssize_t))
    cdef const Column* column
    cdef Py_ssize_t at, i
    sparse = [at for at in range(layout.n_features) if layout.features[at].storage == SPARSE]
    for at in sparse:
        column = &table.columns[layout.features[at].position]
        for i in range(column.n_stored):
            starts[column.stored_rows[i] + 2] += 1
    for i in range(table.n_rows):
        starts[i + 2] += starts[i + 1]
    cdef uint32_t* bins = <uint32_t*>keep(owners, starts[table.n_rows + 1], sizeof(uint32_t))
    for at in sparse:
        column = &table.columns[layout.features[at].position]
        for i in range(column.n_stored):
            rank = read_rank(column.ranks, column.rank_bytes, i)
            bins[starts[column.stored_rows[i] + 1]] = layout.features[at].first_bin + rank
            starts[column.stored_rows[i] + 1] += 1
    layout.row_starts, layout.stored_bins = starts, bins
    layout.cells_per_row += <double>starts[table.n_rows] / table.n_rows


cdef cut_passes(Layout* layout, list owners, int n_threads):
    cdef int n_parts = n_threads // gcd(n_threads, layout.n_passes) if layout.n_passes < 4 * n_threads else 1
    cdef int at, part, width, n_own
    cdef Group whole
    cdef Group* group
    layout.groups = <Group*>keep(owners, layout.n_features, sizeof(Group))
    for at in range(layout.n_passes):
        whole = layout.passes[at]
        width = whole.stop - whole.first
        n_own = min(n_parts, width)
        for part in range(n_own):
            group = &layout.groups[layout.n_groups]
            layout.n_groups += 1
            group[0] = whole
            group.first = whole.first + part * width // n_own
            group.stop = whole.first + (part + 1) * width // n_own
            group.first_bin = layout.features[group.first].first_bin
            if group.stop < whole.stop:
                group.n_bins = layout.features[group.stop].first_bin - whole.first_bin
            group.n_bins -= group.first_bin - whole.first_bin
            if group.keys:
                group.keys += group.first - whole.first


cdef list lay_out(Layout* layout, RankedTable table, const Config* config, int n_threads):
    """Fill in the layout, and return what owns its memory."""
    roles, storages, sizes = describe(table, config)
    live = np.flatnonzero(sizes)
    live = live[storages[live].argsort(kind="stable")]
    cdef int[::1] by_role = np.append(np.lexsort([live, roles[live]]), 0).astype(np.intc)
    cdef list owners = [by_role]
    layout.by_role, layout.n_features, layout.most_values = &by_role[0], len(live), sizes.max()
    layout.features = <Feature*>keep(owners, len(live), sizeof(Feature))
    layout.passes = <Group*>keep(owners, len(live), sizeof(Group))
    cdef int[::1] role_of = roles, size_of = sizes
    cdef Group* group = NULL
    cdef uint16_t* keys
    cdef Py_ssize_t place = 0, position, n_bins, width, first, most_bins, n_wanted
    cdef Py_ssize_t pass_bins = BINS_PER_LARGE_PASS if is_l1_large else BINS_PER_PASS
    cdef Storage storage
    for storage in (DENSE, BY_VARIANT, SPARSE, SORTED):
        members = live[storages[live] == storage]
        first, width, keys = place, len(members), NULL
        if storage <= BY_VARIANT:
            keys = <uint16_t*>keep(owners, table.n_rows * width * (table.n_variants if storage else 1), 2)
            layout.cells_per_row += width
        # Groups of about one size take the fewest passes.
        n_bins = (sizes[members] + 1).sum()
        n_wanted = max((n_bins - 1) // pass_bins, (width - 1) // MAX_FILLED if keys else 0, 0) + 1
        most_bins = n_bins // n_wanted
        for position in members.tolist():
            n_bins = 0 if storage == SORTED else size_of[position] + 1
            is_full = place == first or storage == SORTED or group.n_bins + n_bins // 2 > most_bins
            if is_full or (keys and place - group.first == MAX_FILLED):
                group = &layout.passes[layout.n_passes]
                layout.n_passes += 1
                group.first, group.pitch = place, width
                group.first_bin = group.first_key = layout.n_bins
                group.keys = keys + (place - first) if keys else NULL
                group.variant_pitch = table.n_rows * width if storage == BY_VARIANT else 0
            layout.features[place] = Feature(
                position, config.column_of[position], <Role>role_of[position], storage, layout.n_bins
            )
            place += 1
            group.stop = place
            group.n_bins += n_bins
            layout.n_bins += n_bins
    cut_passes(layout, owners, n_threads)
    layout.has_sorted = (storages[live] == SORTED).any()
    if (storages[live] == SPARSE).any():
        list_stored_bins(layout, table, owners)
    cdef Copying job = Copying(layout, table.columns, table.n_rows, table.n_columns, table.n_variants)
    Watcher().run(copy_rows, &job, (table.n_rows - 1) // COPIED_ROWS + 1, n_threads)
    return owners
