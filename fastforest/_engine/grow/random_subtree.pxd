from fastforest._engine.data.types cimport NodeStats
from fastforest._engine.grow.growth cimport OpenNode, TreeGrower


cdef int most_random_subtree_rows(const TreeGrower* grower) noexcept nogil
cdef int grow_random_subtree(
    TreeGrower* grower, const NodeStats* stats, const OpenNode* open_node
) noexcept nogil
