from fastforest._engine.growth cimport Grower
from fastforest._engine.nodes cimport TreeData


cdef int finish_tree(Grower* grower, TreeData* tree) noexcept nogil
