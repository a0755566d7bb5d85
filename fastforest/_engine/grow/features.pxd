from fastforest._engine.data.types cimport Column, NodeStats, Split
from fastforest._engine.grow.growth cimport OpenNode, Segment, TreeGrower


cdef const Column* column_to_search(
    TreeGrower* grower, int thread, const NodeStats* node, Segment segment, int feature
) noexcept nogil
cdef int find_split(TreeGrower* grower, NodeStats* node, OpenNode* open_node, Split* best) noexcept nogil
