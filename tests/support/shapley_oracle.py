"""Shapley values by their definition, from a tree's public arrays. It shares no code with the package."""

from fractions import Fraction
from itertools import combinations
from math import comb, factorial

import numpy as np
import pandas as pd

from fastforest import C45Classifier, ID3Classifier
from support.viewed_table import compared_value


def branch_shares(model, node, cell, is_known):
    """The part of a row that each child gets. What is left over stops at the node."""
    tree = model.tree_.with_views() if any(model.tree_.view) else model.tree_
    children = tree.children(node)
    by_weight = tree.weighted_n_node_samples[children] / tree.weighted_n_node_samples[node]
    if not is_known:
        return by_weight
    if pd.isna(cell := compared_value(tree, node, cell)):
        takes = [False]
    elif tree.is_categorical[node]:
        takes = [cell in levels for levels in tree.levels(node)]
    else:
        takes = [cell <= tree.threshold[node], cell > tree.threshold[node]]
    if any(takes):
        return np.array(takes, float)
    if isinstance(model, C45Classifier):
        return by_weight
    if isinstance(model, ID3Classifier):
        return np.zeros(len(children))
    return np.array([tree.missing_go_to_left[node], not tree.missing_go_to_left[node]], float)


def answers(model, row, subsets, node=0):
    """A single tree's mean answer for each subset of known columns of the row, with outputs end to end."""
    tree = model.tree_
    own = np.concatenate([shares[:n] for shares, n in zip(tree.value[node], tree.n_classes, strict=True)])
    if not (children := tree.children(node)):
        return np.tile(own, (len(subsets), 1))
    column = tree.feature[node]
    is_known = [column in known for known in subsets]
    by_case = {case: branch_shares(model, node, row[column], case) for case in set(is_known)}
    shares = np.array([by_case[case] for case in is_known])
    return (1 - shares.sum(axis=1, keepdims=True)) * own + sum(
        share[:, None] * answers(model, row, subsets, child)
        for share, child in zip(shares.T, children, strict=True)
        if share.any()
    )


def answer(model, row, known):
    return answers(model, row, [known])[0]


def worth_of_each_coalition(model, row):
    subsets = coalitions(len(row))
    return dict(zip(subsets, answers(model, row, subsets), strict=True))


def coalitions(n):
    return [frozenset(known) for k in range(n + 1) for known in combinations(range(n), k)]


def from_worth(worth):
    """Each player's value, given what every coalition is worth."""
    n = max(map(len, worth))
    values = [
        sum(
            (worth[known | {column}] - worth[known]) / (n * comb(n - 1, len(known)))
            for known in worth
            if column not in known
        )
        for column in range(n)
    ]
    return np.array(values)


def brute_force(model, row):
    """A single tree's values for a row, of shape (n_columns, width), and its base, from every coalition."""
    worth = worth_of_each_coalition(model, row)
    return from_worth(worth), worth[frozenset()]


def brute_force_interactions(model, row):
    """A single tree's interaction values for a row, of shape (n_columns, n_columns, width)."""
    n = len(row)
    worth = worth_of_each_coalition(model, row)
    values = from_worth(worth)
    pairs = np.zeros((n, *values.shape))
    for i, j in combinations(range(n), 2):
        pairs[i, j] = pairs[j, i] = sum(
            (worth[known | {i, j}] - worth[known | {i}] - worth[known | {j}] + worth[known])
            / (2 * (n - 1) * comb(n - 2, len(known)))
            for known in worth
            if not known & {i, j}
        )
    pairs[range(n), range(n)] = values - pairs.sum(axis=1)
    return pairs


def against_each(predict, row, background):
    """The values of a frame of one row against each background row, from `predict` of every mix of the two.

    The shape is (n_columns, n_background_rows), and then that of a prediction.
    """
    subsets, n = coalitions(row.shape[1]), len(background)
    both = pd.concat([background, row], ignore_index=True)
    mixes = {
        name: both[name].take([n if at in known else other for known in subsets for other in range(n)]).array
        for at, name in enumerate(both)
    }
    return from_worth(dict(zip(subsets, np.split(predict(pd.DataFrame(mixes)), len(subsets)), strict=True)))


def in_fractions(tree, row, column):
    """One column's value in a regression tree with whole weights, with no rounding at any depth.

    A leaf's worth is a product with a factor for each column on its path, so the coalitions of each size
    add up to a coefficient of a polynomial.
    """
    weight = tree.weighted_n_node_samples.astype(int).tolist()
    total, pending = Fraction(0), [(0, {})]
    while pending:
        node, path = pending.pop()
        for side, child in enumerate(tree.children(node)):
            at = tree.feature[node]
            share, follows = path.get(at, (Fraction(1), True))
            follows &= bool(row[at] > tree.threshold[node]) == side
            pending.append((child, path | {at: (share * Fraction(weight[child], weight[node]), follows)}))
        if tree.children(node) or column not in path:
            continue
        share, follows = path.pop(column)
        sizes, scale = [1], Fraction(tree.value[node, 0, 0]) * (follows - share) / factorial(len(path) + 1)
        for unknown, known in path.values():
            pairs = zip([*sizes, 0], [0, *sizes], strict=True)
            sizes = [same * unknown.numerator + fewer * known * unknown.denominator for same, fewer in pairs]
            scale /= unknown.denominator
        total += scale * sum(n * factorial(k) * factorial(len(path) - k) for k, n in enumerate(sizes))
    return float(total)
