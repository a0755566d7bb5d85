"""A ranked table in which level effects stand in for the categories of many levels."""

import numpy as np

from libc.stdint cimport uint32_t
from libc.stdlib cimport calloc, free

from fastforest._engine.data.ranks cimport RankedTable
from fastforest._engine.data.types cimport Column, EffectOrder


cdef class EffectTable(RankedTable):
    """`table` in several variants, each a list of `LevelEffect`. A tree is grown on one of them.

    All the lists name the same features in the same order. A feature's first effect takes its position, and
    its further ones follow the table's last feature. The other features' ranks are shared. If the table has
    none, as for isolation trees, a row's place is its level's.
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
            if [effect.feature for effect in effects] != features or max(features) >= table.n_columns:
                raise ValueError("Each variant needs effects for the same features of the table.")
            for feature in range(table.n_columns):
                self.columns[variant * self.n_columns + feature] = table.columns[feature]
            self.add_effects(variant, effects, n_threads, max_bins)

    cdef add_effects(self, Py_ssize_t variant, effects, int n_threads, max_bins):
        cdef RankedTable ranked = None
        if self.columns[0].ranks:
            if any([len(effect.row_places) != self.n_rows for effect in effects]):
                raise ValueError("An effect needs a place for each row.")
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
