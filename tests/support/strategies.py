"""Fitting with each strategy and instruction set forced, and holding the trees to the oracle."""

from functools import partial
from itertools import product

import numpy as np
from sklearn.base import clone

from fastforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest._engine.grow import eligibility
from fastforest._engine.simd.kernels import INSTRUCTION_SETS
from support.choices import CLASS_CRITERIA, NUMBER_CRITERIA
from support.learners import variant
from support.oracle import Oracle
from support.trees import assert_splits_are_best, assert_statistics_match, bag_counts, bits, trees_of

RANDOM_STRATEGIES = ["random_cut", "across_features", "random_subtree"]
BEST_STRATEGIES = [strategy for strategy in eligibility.STRATEGIES if not strategy.startswith("random")]
PATHS = [(None, None), *product(BEST_STRATEGIES, INSTRUCTION_SETS)]

MAX_SMALL_ROWS, MAX_PAIRED_ROWS, MAX_PAIRED_CLASSES = 64, 256, 64
MAX_LANE_WEIGHT = 1 << 15
MAX_PRESORTED_ROWS = 12_000  # in a table of up to eight columns and three outputs

LEAF_LIMITS = [{}, {"min_samples_leaf": 2}, {"min_samples_leaf": 5}, {"min_weight_fraction_leaf": 1 / 8}]


def tree_for(criterion, **params):
    kind = DecisionTreeRegressor if criterion in NUMBER_CRITERIA else DecisionTreeClassifier
    return kind(criterion=criterion, **params)


def forest_for(criterion, **params):
    kind = RandomForestRegressor if criterion in NUMBER_CRITERIA else RandomForestClassifier
    return kind(n_estimators=2, criterion=criterion, random_state=0, **params)


def strategies_due(model, y, weight):
    """The strategies that apply to a model's roots, by docs/architecture.md, and so must run when forced."""
    due = set()
    for tree in trees_of(model):
        n_rows = tree.n_node_samples[0]
        if tree.node_count == 1:
            continue
        # Of several outputs of classes, only those that vary are searched.
        n_present = np.count_nonzero(tree.value[0], axis=1)
        n_classes, is_class = n_present.max(), model.criterion in CLASS_CRITERIA
        is_single = (n_present > 1).sum() == 1 if is_class else y.ndim == 1
        has_moments = is_single and (n_classes == 2 if is_class else model.criterion != "absolute_error")
        is_counted = is_class and is_single and weight is None
        fits_lanes = tree.weighted_n_node_samples[0] < MAX_LANE_WEIGHT and n_classes <= MAX_PAIRED_CLASSES
        is_squared = model.criterion in ("gini", "squared_error") and n_present.sum() <= MAX_PAIRED_CLASSES
        is_free = model.min_samples_leaf == 1 and not model.min_weight_fraction_leaf
        is_small = n_rows <= MAX_SMALL_ROWS
        is_presorted = model.criterion == "squared_error" or (has_moments and not is_class)
        applies = {
            "sort": True,
            "count": model.criterion != "absolute_error",
            "bound": has_moments,
            "all_pairs": (has_moments or is_squared or (is_counted and fits_lanes))
            and n_rows <= MAX_PAIRED_ROWS,
            "screen": is_counted and model.criterion == "gini" and fits_lanes,
            "presorted": is_presorted and n_rows <= MAX_PRESORTED_ROWS,
            "across_features": has_moments and model.criterion != "entropy" and is_small and is_free,
            "small_subtree": is_counted and is_small and not model.min_weight_fraction_leaf,
        }
        due |= {strategy for strategy in BEST_STRATEGIES if applies[strategy]}
    return due


def stored_arrays(model):
    return tuple(array.tobytes() for tree in model._fitted.trees for array in tree.arrays().values())


def fits_on_every_path(learner, X, y, weight, due=lambda model: ()):
    """The models that the paths give, by the first path to give each. Most often there is only one.

    A forced strategy gives way to the sort where it does not apply. Those in `due(model)` must have run.
    """
    model, inapplicable, due_by_arrays, distinct = variant(learner, n_jobs=1), set(), {}, {}
    for strategy, instructions in PATHS:
        if strategy in inapplicable:
            continue
        eligibility.force(strategy=strategy, instructions=instructions)
        try:
            model.fit(X, y, sample_weight=weight)
            ran = set(eligibility.strategies_run())
        finally:
            eligibility.force()
        assert strategy is None or ran <= {strategy, "sort"}
        # Trees with the very arrays of an earlier path's need not be read again.
        if (arrays := stored_arrays(model)) not in due_by_arrays:
            distinct.setdefault(tuple(map(bits, trees_of(model))), ((strategy, instructions), model))
            due_by_arrays[arrays] = due(model)
            model = clone(model)
        assert strategy in ran or strategy not in due_by_arrays[arrays], (
            f"{strategy} did not run on {instructions}"
        )
        if strategy not in {*ran, "sort"}:
            # Eligibility is the same on every instruction set, and the sort has its own turn on each.
            inapplicable.add(strategy)
    return dict(distinct.values())


def assert_every_path_agrees_with_the_oracle(learner, X, y, weight=None):
    is_forest = hasattr(learner, "n_estimators")
    row_weight = np.ones(len(y)) if weight is None else weight
    limits = learner.min_samples_leaf, learner.min_weight_fraction_leaf
    rules = {
        "max_depth": learner.max_depth,
        "all_features": learner.max_features is None,
        "in_tie_order": not is_forest and (row_weight % 1 == 0).all(),
    }
    oracles = {}
    due = partial(strategies_due, y=np.squeeze(y), weight=weight)
    for path, model in fits_on_every_path(learner, X, y, weight, due).items():
        bags = bag_counts(model, len(y)) if is_forest else [np.ones(len(y))]
        for tree, bag in zip(trees_of(model), bags, strict=True):
            oracle = Oracle(X, y, bag if is_forest else row_weight, learner.criterion, *limits)
            oracle = oracles.setdefault(bag.tobytes(), oracle)
            try:
                assert_splits_are_best(tree, oracle, **rules)
                assert_statistics_match(tree, oracle)
            except AssertionError as error:
                error.add_note(f"strategy and instruction set: {path}")
                raise
