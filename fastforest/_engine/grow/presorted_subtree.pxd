from fastforest._engine.data.types cimport NodeStats
from fastforest._engine.grow.growth cimport OpenNode, TreeGrower


cdef void assign_lanes(TreeGrower* grower) noexcept nogil
cdef int grow_presorted_subtree(
    TreeGrower* grower, NodeStats* stats, const OpenNode* open_node
) noexcept nogil
