from fastforest._engine.data.config cimport Config
from fastforest._engine.data.types cimport NodeStats
from fastforest._engine.grow.growth cimport TreeGrower
from fastforest._engine.grow.subtree cimport Pending


cdef int most_random_subtree_rows(const Config* config) noexcept nogil
cdef int grow_random_subtree(TreeGrower* grower, NodeStats* stats, Pending root) noexcept nogil
