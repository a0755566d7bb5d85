from fastforest._engine.data.types cimport NodeStats
from fastforest._engine.grow.growth cimport TreeGrower
from fastforest._engine.grow.subtree cimport Pending


cdef int grow_small_subtree(TreeGrower* grower, NodeStats* stats, Pending root) noexcept nogil
