from fastforest._engine.data.config cimport Config
from fastforest._engine.grow.growth cimport OpenNode, TreeGrower


cdef inline bint isolates(const Config* config) noexcept nogil:
    """Whether there is no target, so that the tree is an isolation tree."""
    return config.labels == NULL and config.targets == NULL and config.gradients == NULL


cdef int try_isolating_split(TreeGrower* grower, OpenNode* open_node) noexcept nogil
