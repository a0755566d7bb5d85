"""Bins that are fixed beforehand, so that histograms of different rows can be added up."""

import numpy as np
from scipy.sparse import issparse

from libc.stdint cimport uint8_t, uint16_t, uint32_t
from libc.stdlib cimport calloc

from fastforest._engine.data.matrix cimport Real
from fastforest._engine.data.ranks cimport RankedTable
from fastforest._engine.data.types cimport PADDING, Column

from fastforest._engine.tree import UNSEEN

ctypedef fused BinNumber:
    uint8_t
    uint16_t

cdef enum:
    # So many rows of every column are binned at a time, since a table may lie by row.
    BINNED_ROWS = 1 << 13
    # The searches of so many values take their steps together, so that they need not wait for each other.
    LANES = 8


def greatest_values(RankedTable sample):
    """Return, for each column of a binned table, its bins' greatest values and whether any merged."""
    cdef const Column* column
    found = []
    for at in range(sample.n_columns):
        column = &sample.columns[at]
        values = np.array([column.values[i] for i in range(column.n_values)])
        found.append((values, column.least_values != NULL))
    return found


def _search(const Real[:] values, const double[::1] padded, int n_edges, BinNumber[::1] bins):
    cdef Py_ssize_t n = values.shape[0], start = 0, step, i
    cdef Py_ssize_t found[LANES]
    cdef double cells[LANES]
    with nogil:
        while start < n:
            for i in range(LANES):
                found[i], cells[i] = 0, values[min(start + i, n - 1)]
            step = padded.shape[0] // 2
            while step:
                for i in range(LANES):
                    found[i] += step * (padded[found[i] + step - 1] < cells[i])
                step //= 2
            for i in range(min(<Py_ssize_t>LANES, n - start)):
                bins[start + i] = found[i] if cells[i] == cells[i] else n_edges + 1
            start += LANES


def find_bins(values, edges):
    """Return the number of its column's edges that lie below each value. Missing values have the last bin.

    A sparse table gives a CSR array, with the bins of its stored values.
    """
    dtype = np.min_scalar_type(max(map(len, edges)) + 1)
    padded = [np.append(own, [np.inf] * (2 ** len(own).bit_length() - len(own))) for own in edges]
    if issparse(values):
        values = values.tocsc(copy=True)
        bins = np.empty(values.nnz, dtype)
        for at in np.flatnonzero(np.diff(values.indptr)):
            stored = slice(values.indptr[at], values.indptr[at + 1])
            _search(values.data[stored], padded[at], len(edges[at]), bins[stored])
        values.data = bins
        return values.tocsr()
    bins = np.empty(values.shape, dtype, "F")
    for start in range(0, len(values), BINNED_ROWS):
        rows = slice(start, start + BINNED_ROWS)
        for at, own in enumerate(edges):
            _search(values[rows, at], padded[at], len(own), bins[rows, at])
    return bins


cdef class BinnedTable(RankedTable):
    """A table of what `find_bins` gave. Its thresholds are the edges, and it keeps no value of any row."""

    def __init__(self, bins, edges, n_levels=None):
        self.columns = <Column*>calloc(len(edges), sizeof(Column))
        if self.columns == NULL:
            raise MemoryError
        self.n_rows, self.n_columns = self.matrix.n_rows, self.matrix.n_columns = bins.shape[0], len(edges)
        self.n_variants, self.further_effects, self.source = 1, (), []
        bins = bins.tocsc() if issparse(bins) else bins
        cdef Column* column
        for at, own in enumerate(edges):
            column = &self.columns[at]
            column.n_values, column.is_sparse = len(own) + 1, issparse(bins)
            column.rank_bytes = 1 + (column.n_values > 255)
            column.n_levels = 0 if n_levels is None else n_levels[at]
            if column.is_sparse:
                stored = slice(bins.indptr[at], bins.indptr[at + 1])
                ranks = np.append(bins.data[stored], (own < 0).sum())  # The last is the bin of zero.
                column.n_stored = len(ranks) - 1
                column.stored_rows = <uint32_t*>self.keep(bins.indices[stored], np.uint32)
            else:
                ranks = bins[:, at]
            column.ranks = self.keep(ranks, f"u{column.rank_bytes}")
            # A bin reaches from one edge to the next. A category's edges are its codes.
            bounds = np.concatenate([[-np.inf], own, [len(own) if column.n_levels else np.inf]])
            column.least_values = <double*>self.keep(bounds, np.float64)
            column.values = column.least_values + 1

    cdef void* keep(self, array, dtype) except NULL:
        copy = np.zeros(len(array) + PADDING, dtype)
        copy[:len(array)] = array
        cdef unsigned char[::1] raw = copy.view(np.uint8)
        self.source.append(copy)
        return &raw[0]

    cdef RankedTable rank_effects(self, effects, int n_threads, max_bins):
        edges = []
        for effect in effects:
            used = np.union1d(effect.level_places[effect.level_places != UNSEEN], effect.unseen_place)
            n_bins = min(len(used), max_bins)
            edges.append(used[np.arange(1, n_bins) * len(used) // n_bins - 1].astype(np.float64))
        places = np.array([effect.row_places for effect in effects], np.float32).T
        return BinnedTable(find_bins(places, edges), edges)

    def __dealloc__(self):
        self.n_columns = 0  # the columns' values belong to `source`
