"""Entropy's shortcuts, which are a table, a screen by Gini and fixed point, never cost it the best cut."""

from itertools import product

import numpy as np
import pytest
from scipy.special import xlogy
from support.strategies import assert_every_path_agrees_with_the_oracle, fits_on_every_path, tree_for
from support.tables import WEIGHTS, columns, noisy_target


def side_scores(counts):
    weights = counts.sum(axis=1)
    return (xlogy(counts, counts).sum(axis=1) - xlogy(weights, weights)) / np.log(2)


@pytest.mark.parametrize("totals", [(11, 13), (5, 8, 11), (29, 35), (13, 20, 29), (7, 11, 17, 23)], ids=str)
def test_the_better_of_the_two_closest_cuts_wins_in_either_column(totals):
    lefts = np.array(list(product(*(range(total + 1) for total in totals))))[1:-1]
    scores = side_scores(lefts) + side_scores(totals - lefts)
    order = np.argsort(scores)
    gaps = np.diff(scores[order])
    closest = np.where(gaps > 1e-9, gaps, np.inf).argmin()
    y = np.repeat(range(len(totals)), totals)
    places = np.concatenate([range(total) for total in totals])
    worse, better = (places >= left[y] for left in lefts[order[closest : closest + 2]])
    # Constant columns put the rivals in different batches of features.
    for n_between in 0, 9:
        between = [np.zeros(len(y))] * n_between
        for table, winner in ([worse, *between, better], n_between + 1), ([better, *between, worse], 0):
            models = fits_on_every_path(tree_for("entropy", max_depth=1), np.column_stack(table), y, None)
            assert {model.tree_.feature[0] for model in models.values()} == {winner}


def test_class_counts_beyond_the_table_of_logarithms_get_the_best_split():
    rng = np.random.default_rng(0)
    X = columns(rng, 40_000, ["few", "hundreds"])
    y = noisy_target(rng, X, 3) * (rng.random(len(X)) < 0.1)
    assert_every_path_agrees_with_the_oracle(tree_for("entropy", max_depth=1), X, y)


@pytest.mark.parametrize("weights", ["unit", "float"])
@pytest.mark.parametrize("rare_share", [0.01, 0.1, 0.5])
def test_entropy_finds_a_pure_side_that_gini_ranks_far_lower(rare_share, weights):
    # Gini's score screens entropy's cuts, and most underrates a side that has none of the rarer class.
    rng = np.random.default_rng(0)
    X = columns(rng, 600, ["distinct", "hundreds", "distinct"])
    places = X.argsort(axis=0).argsort(axis=0) / len(X)
    chance = rare_share * (places[:, 2] > 0.1) * np.where(places[:, 0] > 0.6, 1.4, 0.8)
    y = (rng.random(len(X)) < chance).astype(int)
    model = tree_for("entropy", max_depth=4)
    assert_every_path_agrees_with_the_oracle(model, X, y, WEIGHTS[weights](rng, len(X)))
