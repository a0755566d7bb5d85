from fastforest._engine.grow.growth cimport Grower, Plan


cdef class Planner:
    cdef Plan plan
    cdef list arrays

    cdef const void* keep(self, array, dtype) except NULL
    cdef find_many_levels(self)
    cdef read_target(self, target, rules)
    cdef use_target_unit(self, double unit, rules)
    cdef read_weights(self, weights)
    cdef read_rules(self, rules)


cdef double unit_for_targets(values) except -1
cdef int explain_failure(const Grower* grower) except -1
