from fastforest._engine.criteria.criterion cimport Criterion
from fastforest._engine.data.config cimport Config, Views
from fastforest._engine.data.ranks cimport RankedTable
from fastforest._engine.grow.growth cimport TreeGrower


cdef class ConfigOwner:
    cdef Config config
    cdef const Criterion* criterion
    cdef list arrays

    cdef const void* keep(self, array, dtype) except NULL
    cdef read_views(self, RankedTable table, rules, n_columns)
    cdef Views list_views(self, features, column_of, n_columns) except *
    cdef read_interactions(self, rules, n_columns)
    cdef read_outcomes(self, target, rules)
    cdef read_target(self, target, rules)
    cdef use_target_unit(self, double unit, rules)
    cdef read_weights(self, weights)
    cdef read_rules(self, rules)


cdef double unit_for_targets(values) except -1
cdef int explain_failure(const TreeGrower* grower) except -1
