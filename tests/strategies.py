"""Fitting with each strategy and instruction set forced, and holding the trees to the oracle."""

from itertools import product

import numpy as np
from learners import variant
from oracle import REGRESSION_CRITERIA, Oracle
from trees import assert_splits_are_best, assert_statistics_match, bag_counts, bits, trees_of

from fastforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    _splitter,
)

PATHS = [(None, None), *product(_splitter.STRATEGIES, _splitter.INSTRUCTION_SETS)]

LEAF_LIMITS = [{}, {"min_samples_leaf": 2}, {"min_samples_leaf": 5}, {"min_weight_fraction_leaf": 1 / 8}]


def tree_for(criterion, **params):
    kind = DecisionTreeRegressor if criterion in REGRESSION_CRITERIA else DecisionTreeClassifier
    return kind(criterion=criterion, **params)


def forest_for(criterion, **params):
    kind = RandomForestRegressor if criterion in REGRESSION_CRITERIA else RandomForestClassifier
    return kind(n_estimators=2, criterion=criterion, random_state=0, **params)


def fits_on_every_path(learner, X, y, weight):
    """The models that the paths give, by the first path to give each. Most often there is only one."""
    distinct = {}
    for strategy, instructions in PATHS:
        _splitter.force(strategy=strategy, instructions=instructions)
        try:
            model = variant(learner, n_jobs=1).fit(X, y, sample_weight=weight)
        finally:
            _splitter.force()
        distinct.setdefault(tuple(map(bits, trees_of(model))), ((strategy, instructions), model))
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
    for path, model in fits_on_every_path(learner, X, y, weight).items():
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
