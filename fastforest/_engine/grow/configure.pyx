"""The specs of a fit, turned into the config that the growers share."""

import math
from statistics import NormalDist

import numpy as np

from libc.stdint cimport INT32_MAX, int8_t, int32_t, uint8_t, uint32_t

from fastforest._engine.criteria.criterion cimport from_capsule
from fastforest._engine.data.bags cimport read_bag_rule
from fastforest._engine.data.config cimport C45, CART, ID3
from fastforest._engine.data.types cimport Column, read_rank
from fastforest._engine.grow.growth cimport MAX_ENTRIES, MAX_MULTIWAY_NODES

from fastforest._engine.criteria import CRITERIA
from fastforest._engine.data.specs import SurvivalTarget, check_heaviest
from fastforest._engine.data.specs import rank_outcomes

ALGORITHMS = {"cart": CART, "id3": ID3, "c45": C45}
# Lighter rows are raised to this share of the heaviest, so that a product of two weights is never zero.
LIGHTEST_WEIGHT = 1e-150
# Weights between these need no scaled copy.
LIGHTEST_PLAIN, HEAVIEST_PLAIN = 1e-17, 1e6
# Targets that are all smaller than this are scaled up, so that their squares do not vanish.
SMALLEST_TARGETS = 1e-30
# The ranks of a small cache stay in a core's own cache, and those of a large one in the shared cache.
SUBTREE_CACHE_BYTES = 1 << 17, 1 << 22


cdef rank_targets(values):
    """Return each output's dense ranks. NumPy's sort would keep Ctrl-C waiting."""
    cdef RankedTable table = RankedTable(np.ascontiguousarray(values, np.float64), 1)
    result = np.empty(values.shape, np.uint32)
    cdef uint32_t[:, ::1] ranks = result
    cdef Py_ssize_t row, i
    for row in range(table.n_rows):
        for i in range(table.n_columns):
            ranks[row, i] = read_rank(table.columns[i].ranks, table.columns[i].rank_bytes, row)
    return result


cdef combine_outputs(target):
    """Number the combinations of the outputs' classes. Return each row's, and each combination's classes."""
    if len(target.n_classes) == 1:
        return target.values, np.arange(target.width)[:, None]
    codes, n_codes = np.zeros(len(target.values), np.int64), 1
    for column, n_classes in zip(target.values.T, target.n_classes):
        if n_codes * int(n_classes) >= 2 ** 63:
            codes, n_codes = np.unique(codes, return_inverse=True)[1], len(codes)
        codes, n_codes = codes * n_classes + column, n_codes * int(n_classes)
    _, rows, labels = np.unique(codes, return_index=True, return_inverse=True)
    order = rows.argsort()  # Numbered in the rows' order, a node's combinations are read in ascending order.
    return order.argsort()[labels], target.values[rows[order]]


cdef bint lacks_effects(RankedTable table, Py_ssize_t feature) noexcept:
    cdef Py_ssize_t variant
    cdef const Column* column
    for variant in range(table.n_variants):
        column = &table.columns[variant * table.n_columns + feature]
        if column.effect == NULL or column.n_values > 1:
            return False
    return True


cdef class ConfigOwner:
    """A config, with the arrays that it points into."""

    def __init__(self, RankedTable table, target, rules, bags, int pool_size=0):
        if rules.criterion not in CRITERIA:
            raise ValueError(f"There is no criterion {rules.criterion!r}. Use one of {', '.join(CRITERIA)}.")
        self.criterion = from_capsule(CRITERIA[rules.criterion].CRITERION)
        self.arrays = [table]
        self.config.matrix = &table.matrix
        self.config.columns = table.columns
        self.config.n_features = table.n_columns
        n_columns = table.matrix.n_columns - len(rules.viewed_columns)
        self.config.pool_size = pool_size or n_columns
        self.read_views(table, rules, n_columns)
        cdef Py_ssize_t feature, row_bytes = 0, n_sparse = 0
        for feature in range(table.n_columns):
            row_bytes += table.columns[feature].rank_bytes
            n_sparse += table.columns[feature].is_sparse
            self.config.has_effects |= table.columns[feature].effect != NULL
            if table.columns[feature].n_levels:
                self.config.most_levels = max(self.config.most_levels, table.columns[feature].n_values, 1)
        self.config.has_sparse, self.config.is_mostly_sparse = n_sparse > 0, 2 * n_sparse > table.n_columns
        if (target is None) != (table.columns[0].ranks == NULL):
            raise ValueError("A table needs ranks if there is a target, and only then.")
        if target is None:
            self.config.n_outputs = self.config.width = 1
            self.use_target_unit(1, rules)
            self.arrays += read_bag_rule(&self.config.bag, bags, table.n_rows, self.read_weights(None))
            self.read_rules(rules)
            return
        most_rows = [size // max(row_bytes, 1) for size in SUBTREE_CACHE_BYTES]
        self.config.cache_rows = [n_rows if 2 * n_rows <= table.n_rows else 0 for n_rows in most_rows]
        if len(target.values) != table.n_rows:
            raise ValueError("The table and the target differ in length.")
        if rules.needs_values and table.columns[0].values == NULL:
            raise ValueError("These rules need a table that keeps its values.")
        self.read_target(target, rules)
        self.arrays += read_bag_rule(&self.config.bag, bags, table.n_rows, self.read_weights(target.weights))
        self.config.balance_classes = bags.balance_classes and self.config.labels != NULL
        self.read_rules(rules)
        if rules.interactions is not None:
            self.read_interactions(rules, n_columns)
        if self.criterion.needs_ranks:
            self.config.target_ranks = <const uint32_t*>self.keep(rank_targets(target.values), np.uint32)

    cdef const void* keep(self, array, dtype) except NULL:
        cdef const unsigned char[::1] raw = np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8)
        self.arrays.append(raw)
        return &raw[0]

    cdef read_views(self, RankedTable table, rules, n_columns):
        column_of = np.append(np.arange(n_columns), np.array(rules.viewed_columns, np.intp))
        column_of = np.append(column_of, column_of[list(table.further_effects)])
        self.config.column_of = <const int32_t*>self.keep(column_of, np.int32)
        tested = sorted(set(range(n_columns, table.matrix.n_columns)).difference(rules.level_views))
        # Amounts in digits have no level effects, and should not slow the search.
        plain = [feature for feature in rules.level_views if not lacks_effects(table, feature)]
        self.config.plain_views = self.list_views(plain, column_of, n_columns)
        self.config.n_plain_views = len(plain)
        self.config.tested_views = self.list_views(tested, column_of, n_columns)

    cdef Views list_views(self, features, column_of, n_columns) except *:
        if not features:
            return Views(starts=NULL, features=NULL)
        starts = np.cumsum([0, *np.bincount(column_of[features], minlength=n_columns)])
        by_column = sorted(features, key=column_of.__getitem__)
        return Views(<const int32_t*>self.keep(starts, np.int32), <const int*>self.keep(by_column, np.intc))

    cdef read_interactions(self, rules, n_columns):
        cdef Config* config = &self.config
        config.free_columns, sets = rules.interactions
        if sets:
            holds = np.zeros((len(sets), n_columns), np.uint8)
            for row, columns in zip(holds, sets):
                row[list(columns)] = 1
            config.interaction_sets = <const uint8_t*>self.keep(holds, np.uint8)
            config.n_interaction_sets = len(sets)

    cdef read_outcomes(self, target, rules):
        outcomes = rank_outcomes(target)
        self.config.n_outputs = self.config.width = 1
        self.use_target_unit(1, rules)
        self.config.targets = <const double*>self.keep(outcomes.scores, np.float64)
        self.config.target_ranks = <const uint32_t*>self.keep(outcomes.ranks, np.uint32)
        self.config.event_times = <const double*>self.keep(outcomes.event_times, np.float64)
        self.config.n_event_times, self.config.keeps_steps = len(outcomes.event_times), rules.keeps_steps

    cdef read_target(self, target, rules):
        if isinstance(target, SurvivalTarget) != (rules.criterion == "log_rank"):
            raise ValueError("Only the criterion 'log_rank' takes a survival target, and it takes no other.")
        if rules.criterion == "log_rank":
            return self.read_outcomes(target, rules)
        self.config.n_outputs = target.values.shape[1]
        self.config.width = target.width
        if target.n_classes:
            first_slots = np.cumsum([0, *target.n_classes], dtype=np.int32)
            starts = first_slots[:self.config.n_outputs]
            labels, classes = combine_outputs(target)
            self.config.labels = <const int32_t*>self.keep(labels, np.int32)
            self.config.n_classes = len(classes)
            self.config.class_slots = <const int32_t*>self.keep(classes + starts, np.int32)
            self.config.first_slots = <const int32_t*>self.keep(first_slots, np.int32)
            self.use_target_unit(1, rules)
            return
        self.use_target_unit(unit_for_targets(target.values), rules)
        values = target.values if self.config.target_unit == 1 else target.values / self.config.target_unit
        if self.criterion.needs_gradients:  # A booster gives each round its own.
            values = values[:1].copy()
        self.config.targets = <const double*>self.keep(values, np.float64)

    cdef use_target_unit(self, double unit, rules):
        self.config.target_unit = unit
        self.config.impurity_unit = unit * unit if self.criterion.has_squared_unit else unit
        self.config.min_decrease = rules.min_impurity_decrease / max(self.config.impurity_unit, 1e-300)
        self.config.ccp_alpha = rules.ccp_alpha / max(self.config.impurity_unit, 1e-300)

    cdef read_weights(self, weights):
        """Return the rows of positive weight, or None if all are."""
        self.config.weight_unit = self.config.lightest_weight = 1
        if weights is None:
            return None
        positive = weights > 0
        heaviest = weights.max()
        check_heaviest(weights)
        lightest = weights.min(where=positive, initial=heaviest)
        if lightest == heaviest:
            self.config.weight_unit = heaviest
        elif LIGHTEST_PLAIN < weights.min() and heaviest < HEAVIEST_PLAIN:
            self.config.weights = <const double*>self.keep(weights, np.float64)
        else:
            self.config.weight_unit = power_of_two_below(heaviest)
            scaled = np.maximum(weights / self.config.weight_unit, LIGHTEST_WEIGHT)
            self.config.weights = <const double*>self.keep(scaled, np.float64)
        self.config.lightest_weight = max(lightest / self.config.weight_unit, LIGHTEST_WEIGHT)
        return None if positive.all() else np.flatnonzero(positive).astype(np.uint32)

    cdef read_rules(self, rules):
        cdef Config* config = &self.config
        config.max_features = min(rules.max_features, config.pool_size)
        config.shuffle_features = rules.shuffle_features or config.max_features < config.pool_size
        config.random_thresholds = rules.random_thresholds
        config.max_depth = capped(INT32_MAX if rules.max_depth is None else rules.max_depth)
        config.max_leaves = capped(rules.max_leaf_nodes or 0)
        config.min_leaf_rows = capped(rules.min_samples_leaf)
        config.min_split_rows = capped(max(rules.min_samples_split, 2 * int(rules.min_samples_leaf)))
        config.min_leaf_share = rules.min_weight_fraction_leaf
        config.ridge = rules.l2_regularization / config.weight_unit
        config.min_hessian = rules.min_hessian / config.weight_unit
        config.l1 = rules.l1_regularization / config.weight_unit
        config.min_gain = rules.min_gain / config.weight_unit
        config.tree_share, config.drawn_share = rules.tree_share, rules.drawn_share
        config.algorithm = ALGORITHMS[rules.algorithm]
        if config.algorithm != CART and (rules.criterion != "entropy" or config.n_outputs > 1):
            raise ValueError("ID3 and C4.5 need entropy and one output.")
        config.min_branch_weight = rules.min_branch_weight
        config.min_value_gap = rules.min_value_gap
        if rules.confidence is not None:
            config.confidence = rules.confidence
            config.confidence_z = -NormalDist().inv_cdf(rules.confidence)
        config.order_levels_once = rules.order_levels_once
        if rules.monotonic_cst is not None and any(rules.monotonic_cst):
            signs = rules.monotonic_cst
            if len(signs) != config.matrix.n_columns or config.n_outputs > 1 or config.width > 2:
                raise ValueError(
                    "Monotonic constraints need a sign for each column, and one mean or two classes."
                )
            padded = np.pad(signs, (0, config.n_features - len(signs)))
            config.monotonic_cst = <const int8_t*>self.keep(padded, np.int8)


cdef double power_of_two_below(double number):
    """Dividing by a power of two is exact."""
    return math.ldexp(0.5, math.frexp(number)[1])


cdef int capped(count) except -1:
    return min(count, INT32_MAX)


cdef double unit_for_targets(values) except -1:
    if abs(values.flat[0]) >= SMALLEST_TARGETS:  # which spares each round of boosting two passes
        return 1
    cdef double largest = max(values.max(), -values.min())
    return power_of_two_below(largest) if 0 < largest < SMALLEST_TARGETS else 1


cdef int explain_failure(const TreeGrower* grower) except -1:
    """Raise the cause of a failure, if it was not a want of memory."""
    if grower.too_large:
        raise ValueError(
            f"A tree passed the limit of {MAX_MULTIWAY_NODES:,} nodes (ID3 and C4.5) or {MAX_ENTRIES:,} "
            "listed levels or leaf values. Limit its depth, or drop the columns with very many levels."
        ) from None
    return 0
