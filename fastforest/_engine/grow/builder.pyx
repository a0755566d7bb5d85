"""One tree, grown from its bag: depth first, or best first under a limit on leaves."""

from libc.math cimport INFINITY
from libc.stdint cimport uint32_t
from libc.string cimport memset

from fastforest._engine.data.bags cimport draw_bag
from fastforest._engine.grow.classic.builder cimport build_classic_tree
from fastforest._engine.grow.subtree_cache cimport consider_excerpt, leave_finished_excerpts
from fastforest._engine.grow.features cimport column_to_search, find_split, noise_gain
from fastforest._engine.grow.finisher cimport finish_tree
from fastforest._engine.grow.growth cimport (
    CART, GINI, MAX_ENTRIES, SQUARED_ERROR, Bud, Draft, Ordering, Plan, Run, Survey, check_size, drafts_of,
    slot_of, threshold_between, tie_margin, weight_of
)
from fastforest._engine.grow.histograms cimport (
    drop_histogram, give_histogram, lay_out_histograms, pass_on_histogram
)
from fastforest._engine.grow.categories.levels cimport order_levels
from fastforest._engine.grow.categories.many_levels cimport order_for_node, order_for_tree
from fastforest._engine.nodes cimport FLAG_BITS, IS_INNER, MET_MISSING, MISSING_GOES_RIGHT, append, extend
from fastforest._engine.parallel cimport should_stop
from fastforest._engine.grow.pruner cimport prune_by_cost
from fastforest._engine.criteria.node_stats cimport constrained_value, survey_node, two_class_vote
from fastforest._engine.level_tests cimport LEVEL_ORDER, LEVEL_SET, make_test
from fastforest._engine.data.random cimport substream
from fastforest._engine.data.sort cimport key_of, make_item, sort_items
from fastforest._engine.data.types cimport Column, Item, Parts, Summary
from fastforest._splitter cimport FOUND, Split, partition_rows


cdef enum:
    # Nodes above this depth are too few to memorise rows, and may need a split that gains nothing.
    FREE_DEPTH = 3
    # Random cuts may miss what there is to gain, so they get this many draws to beat noise.
    RANDOM_DRAWS = 4


cdef void balance_classes(Grower* grower, int n_rows) noexcept nogil:
    """Weight each class in the bag so that all of an output's have the same number of draws."""
    cdef const Plan* plan = grower.plan
    cdef double* factors = grower.class_factors
    cdef int i, output, slot, n_present
    cdef double n_draws
    memset(factors, 0, plan.width * sizeof(double))
    for output in range(plan.n_outputs):
        n_draws = n_present = 0
        for i in range(n_rows):
            slot = slot_of(plan, grower.rows[i], output)
            n_present += factors[slot] == 0
            factors[slot] += grower.votes[i]
            n_draws += grower.votes[i]
        for slot in range(plan.first_slots[output], plan.first_slots[output + 1]):
            if factors[slot]:
                factors[slot] = n_draws / (n_present * factors[slot])


cdef int fill_bag(Grower* grower, uint64_t seed) noexcept nogil:
    """Draw the tree's rows, and return their number: 0 if drawing was stopped."""
    cdef const Plan* plan = grower.plan
    cdef int n_rows = draw_bag(&plan.bag, seed, grower.rows, grower.votes, grower.watch, grower.thread), i
    cdef uint32_t all_draws = 0, label
    cdef uint64_t n_draws = 0
    cdef double total_weight = 0
    if plan.balance_classes:
        balance_classes(grower, n_rows)
    cdef bint whole_weights = plan.weights == NULL and not plan.balance_classes
    for i in range(n_rows):
        all_draws |= grower.votes[i]
        n_draws += grower.votes[i]
    for i in range(0 if whole_weights else n_rows):
        total_weight += weight_of(grower, grower.rows[i], grower.votes[i])
    grower.total_weight = n_draws if whole_weights else total_weight

    cdef bint fits = all_draws < 1 << 16 and plan.width <= 1 << 16 and n_draws <= 0x7FFFFFFF
    grower.counts_votes = plan.criterion == GINI and plan.n_outputs == 1 and whole_weights and fits
    for i in range(n_rows if grower.counts_votes else 0):
        label = plan.labels[grower.rows[i]]
        grower.votes[i] = (
            two_class_vote(grower.votes[i], label) if plan.width == 2 else grower.votes[i] | label << 16
        )
    return n_rows


cdef inline void note_places(Grower* grower, Run run) noexcept nogil:
    cdef int place
    for place in range(run.start, run.stop if grower.plan.has_sparse else 0):
        grower.places[grower.rows[place]] = place


cdef int write_level_set(Grower* grower, const Ordering* ordering, int last_left) noexcept nogil:
    cdef int n_levels = ordering.n_codes, place
    cdef Item* items = grower.spaces.items
    cdef uint32_t* listed = <uint32_t*>extend(&grower.level_sets, 1 + n_levels, sizeof(uint32_t))
    cdef uint32_t greatest = 0
    if listed == NULL or check_size(grower, grower.level_sets.size, MAX_ENTRIES):
        return -1
    for place in range(n_levels):
        items[place] = make_item(2 * ordering.codes[place] + (ordering.code_places[place] > last_left), 0)
        greatest = max(greatest, key_of(items[place]))
    items = sort_items(items, grower.spaces.spare_items, n_levels, greatest)
    listed[0] = n_levels
    for place in range(n_levels):
        listed[1 + place] = key_of(items[place])
    return 0


cdef inline int apply_split(Grower* grower, const Summary* node, const Split* split, Bud* bud) noexcept nogil:
    """Part the node's rows and write its test."""
    cdef Draft* draft = drafts_of(grower) + bud.draft
    cdef int start = draft.run.start
    cdef const Column* column = &grower.level_spaces.ordering.column
    if split.by_node_order:
        order_for_node(grower, 0, split.feature, draft.run)
    else:
        column = column_to_search(grower, 0, node, draft.run, split.feature)
    cdef Parts parts = partition_rows(
        grower.spaces, node, column, split, grower.rows + start, grower.votes + start
    )
    note_places(grower, draft.run)
    bud.n_left = parts.n_left
    draft.lower_row = parts.lower_row
    draft.upper_row = parts.upper_row
    draft.test = <uint32_t>split.feature << FLAG_BITS | IS_INNER
    if split.saw_missing:
        draft.test |= MET_MISSING | (0 if split.missing_left else MISSING_GOES_RIGHT)

    draft.payload.threshold = split.threshold
    if column.least_values:
        draft.payload.threshold = threshold_between(
            column.values[parts.lower_key], column.least_values[parts.upper_key]
        )
    if not grower.plan.columns[split.feature].n_levels:
        return 0
    cdef int lower_key = parts.lower_key, upper_key = parts.upper_key
    if grower.orderings[split.feature].codes and not split.by_node_order:
        # Levels that the node lacks are shared out as numbers would be.
        lower_key = upper_key if upper_key == column.n_values else (lower_key + upper_key) // 2
        draft.payload = make_test(LEVEL_ORDER, lower_key)
        return 0
    draft.payload = make_test(LEVEL_SET, grower.level_sets.size)
    return write_level_set(grower, &grower.level_spaces.ordering, lower_key)


cdef inline void set_limits(const Grower* grower, const Draft* draft, Summary* node) noexcept nogil:
    cdef const Plan* plan = grower.plan
    node.min_rows = plan.min_leaf_rows
    node.min_weight = (plan.min_leaf_share - tie_margin(1)) * grower.total_weight
    node.constrained = plan.min_leaf_rows > 1 or plan.min_leaf_share > 0
    if plan.gradients:
        node.min_weight = max(plan.min_leaf_share * drafts_of(grower).weight, plan.min_hessian)
        node.constrained = True
    node.places = grower.places
    node.first_place = draft.run.start
    node.directions = plan.directions
    if plan.directions:
        node.least_value = draft.least_value
        node.greatest_value = draft.greatest_value
        node.value_tolerance = tie_margin(
            1 if plan.labels else 0 if plan.gradients else node.reach_up + node.reach_down
        )


cdef inline int try_split(Grower* grower, Bud* bud, bint alone) noexcept nogil:
    """Describe the bud's node. If it should split, part its rows and return 1. Return -1 to stop."""
    cdef const Plan* plan = grower.plan
    cdef Draft* draft = drafts_of(grower) + bud.draft
    cdef Run run = draft.run
    cdef Survey survey
    cdef Summary* node = &survey.summary
    cdef bint may_split = (run.stop - run.start >= plan.min_split_rows) & (bud.depth < plan.max_depth)
    draft.child = draft.test = draft.lower_row = draft.upper_row = 0
    if run.stop - run.start == 1 and plan.criterion == SQUARED_ERROR and plan.width == 1:
        # Half of a regression tree's nodes.
        draft.weight = weight_of(grower, grower.rows[run.start], grower.votes[run.start])
        draft.impurity, draft.value = 0, plan.targets[grower.rows[run.start]]
        return 0
    survey_node(grower, draft, may_split, &survey)
    draft.weight = node.total.weight
    draft.impurity = survey.impurity
    draft.value = survey.value

    set_limits(grower, draft, node)
    if survey.is_pure | (not may_split) | (node.total.weight < 2 * node.min_weight):
        return 0
    cdef Split split
    cdef int outcome, _draw
    cdef bint is_guarded = grower.has_noisy_order and plan.other_columns_tie and plan.earlier_gains == NULL
    for _draw in range(RANDOM_DRAWS if plan.random_thresholds else 1):
        outcome = find_split(grower, &survey, run, alone, &split)
        if outcome != FOUND:
            return min(outcome, 0)
        bud.gain = (split.score - survey.score) * survey.gain_per_score
        if plan.target_ranks:  # under absolute error, a cut that gains nothing scores below the node
            bud.gain = max(bud.gain, 0.0)
        draft.gain = bud.gain + split.discount * survey.gain_per_score
        bud.below_many_levels |= is_guarded and plan.has_many_levels[split.feature] != 0
        # Many levels would otherwise part a table's tied rows down to single ones.
        if not (bud.below_many_levels and bud.depth >= FREE_DEPTH) or draft.gain > noise_gain(&survey):
            break
    else:
        return 0
    if plan.gradients and bud.gain <= node.tolerance:
        return 0
    if plan.min_decrease > 0 and draft.gain + node.tolerance < plan.min_decrease * grower.total_weight:
        return 0
    if apply_split(grower, node, &split, bud):
        return -1
    return 0 < bud.n_left < node.n_rows  # always, unless a score has overflowed


cdef int examine(Grower* grower, Bud* bud, bint alone) noexcept nogil:
    cdef int splits = try_split(grower, bud, alone)
    if splits <= 0 and grower.n_histograms:
        drop_histogram(grower, drafts_of(grower) + bud.draft)
    return splits


cdef void limit_values(Grower* grower, const Draft* parent, Draft* children) noexcept nogil:
    """Under a monotonic constraint, keep each child's subtree to its side of the children's midpoint."""
    cdef int direction = grower.plan.directions[parent.test >> FLAG_BITS], side
    cdef double middle = 0
    cdef Survey survey
    for side in range(2):
        children[side].least_value = parent.least_value
        children[side].greatest_value = parent.greatest_value
        if direction:
            survey_node(grower, &children[side], False, &survey)
            middle += constrained_value(grower, &survey) / 2
    if direction:
        middle = min(max(middle, parent.least_value), parent.greatest_value)
        children[direction < 0].greatest_value = children[direction > 0].least_value = middle


cdef inline int sprout(Grower* grower, const Bud* bud, bint is_last, Bud* children) noexcept nogil:
    """Give an examined node its two children. `is_last` says that they will stay leaves."""
    cdef Draft* drafts = <Draft*>extend(&grower.drafts, 2, sizeof(Draft))
    if drafts == NULL:
        return -1
    cdef Draft* parent = drafts_of(grower) + bud.draft
    parent.child = grower.drafts.size - 2
    drafts[0].run = Run(start=parent.run.start, stop=parent.run.start + bud.n_left)
    drafts[1].run = Run(start=parent.run.start + bud.n_left, stop=parent.run.stop)
    drafts[0].histogram = drafts[1].histogram = NULL
    cdef int depth = grower.plan.max_depth if is_last else bud.depth + 1
    if parent.histogram:
        if depth < grower.plan.max_depth and pass_on_histogram(grower, parent, drafts):
            return -1
        drop_histogram(grower, parent)
    if grower.plan.directions:
        limit_values(grower, parent, drafts)
    cdef bint below = bud.below_many_levels
    children[0] = Bud(draft=parent.child, depth=depth, n_left=0, below_many_levels=below, gain=0)
    children[1] = Bud(draft=parent.child + 1, depth=depth, n_left=0, below_many_levels=below, gain=0)
    return 0


cdef int grow_depth_first(Grower* grower, Bud bud, bint alone) noexcept nogil:
    cdef Bud children[2]
    cdef int splits
    while True:
        splits = examine(grower, &bud, alone)
        if splits < 0:
            return -1
        if splits:
            consider_excerpt(grower, &bud)
            if sprout(grower, &bud, False, children) or append(&grower.buds, &children[1], 1, sizeof(Bud)):
                return -1
            bud = children[0]
            continue
        leave_finished_excerpts(grower)
        if grower.buds.size == 0:
            return 0
        grower.buds.size -= 1
        bud = (<Bud*>grower.buds.data)[grower.buds.size]


cdef inline bint goes_first(const Bud* one, const Bud* other) noexcept nogil:
    cdef double margin = tie_margin(max(one.gain, other.gain))
    return one.gain > other.gain + margin or (one.gain >= other.gain - margin and one.draft < other.draft)


cdef int examine_and_queue(Grower* grower, Bud bud, bint alone) noexcept nogil:
    cdef int splits = examine(grower, &bud, alone)
    if splits <= 0:
        return splits
    if extend(&grower.buds, 1, sizeof(Bud)) == NULL:
        return -1
    cdef Bud* heap = <Bud*>grower.buds.data
    cdef Py_ssize_t place = grower.buds.size - 1
    while place and goes_first(&bud, &heap[(place - 1) // 2]):
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = bud
    return 0


cdef Bud take_best(Grower* grower) noexcept nogil:
    cdef Bud* heap = <Bud*>grower.buds.data
    grower.buds.size -= 1
    cdef Bud best = heap[0], last = heap[grower.buds.size]
    cdef Py_ssize_t place = 0, child = 1
    while child < grower.buds.size:
        child += child + 1 < grower.buds.size and goes_first(&heap[child + 1], &heap[child])
        if goes_first(&last, &heap[child]):
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = last
    return best


cdef int grow_best_first(Grower* grower, Bud bud, bint alone) noexcept nogil:
    cdef Bud children[2]
    cdef int n_leaves = 1, side
    if examine_and_queue(grower, bud, alone):
        return -1
    while grower.buds.size and n_leaves < grower.plan.max_leaves:
        bud = take_best(grower)
        n_leaves += 1
        if sprout(grower, &bud, n_leaves == grower.plan.max_leaves, children):
            return -1
        for side in range(2):
            if examine_and_queue(grower, children[side], alone):
                return -1
    return 0


cdef void restate_gradients(Grower* grower) noexcept nogil:
    """Give a boosted tree's nodes their rows' own weights, and impurities that fall by each split's gain."""
    cdef Draft* drafts = drafts_of(grower)
    cdef Draft* draft
    cdef const Draft* child
    cdef Py_ssize_t node, i
    cdef double weight, gains
    for node in range(grower.drafts.size - 1, -1, -1):
        draft = &drafts[node]
        weight, gains = draft.run.stop - draft.run.start, 0
        if draft.child:
            child = &drafts[draft.child]
            weight = child[0].weight + child[1].weight
            gains = draft.gain + child[0].impurity * child[0].weight + child[1].impurity * child[1].weight
        elif grower.plan.weights:
            weight = 0
            for i in range(draft.run.start, draft.run.stop):
                weight += grower.plan.weights[grower.rows[i]]
        draft.weight = weight
        draft.impurity = gains / weight


cdef int grow_nodes(Grower* grower, bint alone) noexcept nogil:
    cdef Bud bud = Bud(draft=0, depth=0, n_left=0, below_many_levels=False, gain=0)
    cdef int status = 0
    cdef Py_ssize_t node
    if grower.plan.gradients:
        lay_out_histograms(grower)
        status = give_histogram(grower, drafts_of(grower))
    if grower.plan.max_leaves:
        status = status or grow_best_first(grower, bud, alone)
    else:
        status = status or grow_depth_first(grower, bud, alone)
    for node in range(grower.drafts.size if grower.n_histograms else 0):
        drop_histogram(grower, drafts_of(grower) + node)
    if status == 0 and grower.plan.gradients:
        restate_gradients(grower)
    return status


cdef int build_tree(
    Grower* grower, uint64_t seed, uint64_t bag_seed, const int* pool, bint alone, TreeData* tree
) noexcept nogil:
    """Return -1 on failure. `pool` lists the features to use, or is NULL for all."""
    cdef const Plan* plan = grower.plan
    cdef int feature, i
    for feature in range(plan.pool_size):
        grower.features[feature] = pool[feature] if pool else feature
    cdef int n_rows = fill_bag(grower, bag_seed)
    if n_rows == 0:
        return -1
    if plan.algorithm != CART:
        return build_classic_tree(grower, n_rows, tree)
    memset(grower.constant_in, 0, plan.n_features * sizeof(Run))
    grower.stream = substream(seed, 1)
    grower.drafts.size = grower.buds.size = grower.level_sets.size = 0
    cdef Draft* root = <Draft*>extend(&grower.drafts, 1, sizeof(Draft))
    if root == NULL:
        return -1
    root.run = Run(start=0, stop=n_rows)
    root.histogram = NULL
    root.least_value, root.greatest_value = -INFINITY, INFINITY
    if plan.has_sparse:
        memset(grower.places, 0xFF, plan.matrix.n_rows * sizeof(uint32_t))
        note_places(grower, root.run)
    grower.n_standing = grower.has_noisy_order = 0
    for i in range(plan.pool_size if grower.has_tree_orders else 0):
        feature = grower.features[i]
        if i and feature == grower.features[i - 1]:  # a pool may hold a column twice
            continue
        if plan.has_many_levels and plan.has_many_levels[feature]:
            order_for_tree(grower, feature, root.run, substream(seed, 2 + feature))
        elif grower.orderings[feature].codes:
            order_levels(
                grower, grower.level_spaces, &plan.columns[feature], root.run, 0, &grower.orderings[feature]
            )
        if plan.columns[feature].n_levels and should_stop(grower.watch, grower.thread):
            return -1

    if grow_nodes(grower, alone):
        return -1
    if plan.ccp_alpha > 0 and prune_by_cost(grower):
        return -1
    return finish_tree(grower, tree)
