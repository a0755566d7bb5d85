# cython: boundscheck=False, wraparound=False, cdivision=True
"""What a criterion gives the grower, and the steps that criteria share."""

from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.stdint cimport uint32_t

from fastforest._engine.data.config cimport Config
from fastforest._engine.data.types cimport MOMENTS, Best, Item, LabelCount, Moment, NodeStats, Row, Workspace
from fastforest._engine.nodes cimport ImpurityRule, TreeData
from fastforest._engine.parallel cimport Watch


# What a criterion reads, and one tree's memory for the node in hand. Its classes are numbered afresh.
cdef struct NodeScratch:
    const Config* config
    Watch* watch
    int thread
    bint packs_labels  # if not, a row's label count is just its number of draws
    double* class_factors  # by class

    LabelCount* node_label_counts
    Moment* moments
    double* row_weights
    uint32_t* row_slots
    double* row_amounts
    uint32_t* slot_numbers  # by slot
    uint32_t* slot_counts  # by slot; all zero between nodes
    int n_present  # of the classes
    uint32_t* present_slots  # by number
    uint32_t* class_counts  # by number
    double* slot_totals  # by number
    double* output_totals  # of each output's classes, where those of several are searched
    double* slot_values  # each output's mean or median
    Item* items  # for sorting
    Item* spare_items
    void* own  # the criterion's `node_bytes` for each row and output


# Whatever a criterion does not set is zero.
cdef struct Criterion:
    # Given the node's rows and their draws, fill in the rest, and put the leaf's values in `slot_values`.
    void (*node_stats)(NodeScratch*, const LabelCount* draws, NodeStats*) noexcept nogil
    # Search one feature of a node whose form is OWN_SUMS or OWN_ROWS.
    void (*sweep)(Workspace*, const NodeStats*, Best*, bint by_count) noexcept nogil
    # Make a small node of a sparse column's stored rows, if the form is OWN_ROWS. See sparse.pxd.
    void (*shrink)(Workspace*, const NodeStats*, int n_found, NodeStats* small) noexcept nogil
    # Add the steps of a leaf that has just been described to its tree. Return -1 if memory ran out.
    int (*write_leaf)(const NodeScratch*, const NodeStats*, TreeData*) noexcept nogil
    ImpurityRule impurity_rule  # which spares a tree from storing them
    size_t node_bytes  # of scratch for each row and output
    size_t child_bytes  # likewise, for each thread's sweep
    bint has_squared_unit  # the impurity is in the square of the target's unit, and not in that unit
    bint has_moments  # one output of numbers or two classes needs no slots, and labels may be packed
    bint needs_ranks  # of the targets
    bint needs_gradients
    bint lacks_impurity  # so no cut is known to be perfect, and the finished tree gets one from its gains
    bint stores_inner_values  # a node's value is not the mean of its leaves'
    bint ranks_gainless_cuts  # a cut that gains nothing may score below its node


cdef inline object as_capsule(Criterion* criterion):
    return PyCapsule_New(criterion, "fastforest.Criterion", NULL)


cdef inline const Criterion* from_capsule(capsule) except NULL:
    return <const Criterion*>PyCapsule_GetPointer(capsule, "fastforest.Criterion")


# Scores this close are tied, relative to a node's weight or squared error.
cdef inline double tie_margin(double scale) noexcept nogil:
    return 1e-12 * scale


cdef inline LabelCount pack_two_classes(uint32_t draws, uint32_t label) noexcept nogil:
    return draws | (label * draws) << 16


cdef inline double weight_of(const NodeScratch* scratch, Row row, uint32_t draws) noexcept nogil:
    cdef const Config* config = scratch.config
    cdef double weight = draws * config.weights[row] if config.weights else draws
    return weight * scratch.class_factors[config.labels[row]] if config.balance_classes else weight


cdef inline void use_slots(NodeScratch* scratch, NodeStats* node) noexcept nogil:
    node.weights = scratch.row_weights
    node.slots = scratch.row_slots
    node.amounts = scratch.row_amounts
    node.slot_totals = scratch.slot_totals
    node.means = scratch.slot_values
    node.gain_per_score = 1.0 / scratch.config.n_outputs


cdef inline double centre_on_mean(
    NodeScratch* scratch, const LabelCount* draws, int output, NodeStats* node
) noexcept nogil:
    """Set the moments to the rows' weighted distances from their mean, and return the squared error."""
    cdef const double* targets = scratch.config.targets + output
    cdef const double* weights = scratch.config.weights
    cdef const Row* rows = node.rows
    cdef Moment* moments = scratch.moments
    cdef Py_ssize_t i, n_rows = node.n_rows, stride = node.n_outputs
    # Distances from one of the targets are small and exact where the targets share a large offset.
    cdef double pivot = targets[rows[0] * stride], least = 0, greatest = 0
    cdef double weight, distance, total_weight = 0, total = 0, error = 0
    for i in range(n_rows):
        weight = draws[i] * weights[rows[i]] if weights else draws[i]
        distance = targets[rows[i] * stride] - pivot
        moments[i] = Moment(weight=weight, sum=distance)
        total_weight += weight
        total += weight * distance
        least = min(least, distance)
        greatest = max(greatest, distance)
    cdef double offset = total / total_weight
    total = 0
    for i in range(n_rows):
        distance = moments[i].sum - offset
        moments[i].sum = moments[i].weight * distance
        total += moments[i].sum
        error += moments[i].sum * distance
    node.total = Moment(weight=total_weight, sum=total)
    # The bound divides by these, and must not magnify rounding where the mean lies on the last target.
    cdef double least_reach = 1e-9 * (greatest - least) + 1e-300
    node.reach_up = max(greatest - offset, least_reach)
    node.reach_down = max(offset - least, least_reach)
    node.is_pure &= least == greatest
    scratch.slot_values[output] = pivot + offset
    return error


cdef inline void copy_to_slots(NodeScratch* scratch, int output, NodeStats* node) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(node.n_rows):
        scratch.row_weights[i] = scratch.moments[i].weight
        scratch.row_slots[i * node.n_outputs + output] = output
        scratch.row_amounts[i * node.n_outputs + output] = scratch.moments[i].sum
    scratch.slot_totals[output] = node.total.sum


cdef inline void finish_numbers(NodeScratch* scratch, double error, NodeStats* node) noexcept nogil:
    """`error` is the weighted loss of all rows and outputs about the leaf's values."""
    cdef int output
    for output in range(node.n_outputs):
        scratch.present_slots[output] = output
    if node.form != MOMENTS:
        use_slots(scratch, node)
    node.moments = scratch.moments
    node.n_slots = node.n_outputs
    node.tolerance = tie_margin(error)
    node.centre = scratch.slot_values[0]
    node.scale = 1
    node.impurity = error / (node.total.weight * node.n_outputs)
    if node.n_outputs == 1:
        node.value = node.centre
