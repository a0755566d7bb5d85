"""The out-of-bag error of a model's first trees, as their number grows."""

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.predictor import Ensemble
from fastforest._model.shares import best_classes, split_by_output
from fastforest.inspection._training import Training, no_rows_error


def out_of_bag_errors(training: Training) -> NDArray[np.float64]:
    """Return the error rate or mean squared error after each tree, of the rows that have a vote by then."""
    target, trees = training.target, training.state.ensemble.trees
    n_rows = len(target.values)
    sums, n_votes, losses = np.zeros((n_rows, target.width)), np.zeros((n_rows, 1)), np.zeros(n_rows)
    errors = np.full(len(trees), np.nan)
    for index, (tree, tested) in enumerate(zip(trees, training.tested(), strict=True)):
        skip = np.packbits(~tested, bitorder="little")[np.newaxis]
        sums += Ensemble([tree]).sum_leaves(training.table, training.n_threads, skip)
        n_votes[tested] += 1
        means, truth = sums[tested] / n_votes[tested], target.values[tested]
        if target.n_classes:
            losses[tested] = (best_classes(split_by_output(means, target.n_classes)) != truth).any(axis=1)
        else:
            losses[tested] = ((means - truth) ** 2).mean(axis=1)
        if n_voted := np.count_nonzero(n_votes):
            errors[index] = losses.sum() / n_voted
    if np.isnan(errors[-1]):
        raise no_rows_error()
    return errors
