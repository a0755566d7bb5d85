from fastforest._engine.data.types cimport (
    Best, Column, LabelCount, NodeStats, Outcome, Parts, Row, Split, Workspace
)


cdef Best search_keys(Workspace* space, const NodeStats* node, double floor) noexcept nogil
cdef Outcome search_feature(
    Workspace* space, const NodeStats* node, const Column* column, int feature, bint at_random, double floor,
    Split* split,
) noexcept nogil
cdef Parts partition_rows(
    Workspace* space, const NodeStats* node, const Column* column, const Split* split, Row* rows,
    LabelCount* label_counts
) noexcept nogil
