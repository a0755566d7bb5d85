"""ID3 and C4.5 written slowly and plainly, sharing nothing with the engine. For small tables only."""

from dataclasses import dataclass, field
from itertools import pairwise
from math import log2, sqrt
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

SLACK = 1e-6


class Candidate(NamedTuple):
    column: int
    threshold: float | None
    gain: float
    ratio: float = 0.0


@dataclass
class Node:
    weights: np.ndarray  # of every row of the table: zero for those that do not arrive
    test: Candidate | None = None
    children: list = field(default_factory=list)


def entropy(amounts):
    total = sum(amounts)
    return -sum(amount / total * log2(amount / total) for amount in amounts if amount > 0)


def extra_errors(n, errors, confidence):
    if errors < 1:
        base = n * (1 - confidence ** (1 / n))
        return base + errors * (extra_errors(n, 1, confidence) - base)
    if errors + 0.5 >= n:
        return max(n - errors, 0)
    z, f = NormalDist().inv_cdf(1 - confidence), (errors + 0.5) / n
    upper = (f + z * z / (2 * n) + z * sqrt(f / n - f * f / n + z * z / (4 * n * n))) / (1 + z * z / n)
    return n * upper - errors


class ID3:
    """`X` holds floats, and `nominal` lists the columns that are codes. Every weight is positive."""

    def __init__(self, X, y, weights, nominal):
        self.X, self.y, self.total = X, y, weights.sum()
        self.values = [np.unique(x[~np.isnan(x)]) for x in X.T]
        self.nominal = nominal
        self.root = self.grow(weights)

    def counts(self, weights):
        return np.bincount(self.y, weights)

    def masks(self, column, threshold, X=None):
        x = (self.X if X is None else X)[:, column]
        if threshold is None:
            return [x == level for level in self.values[column]]
        return [x <= threshold, x > threshold]

    def gain(self, weights, masks):
        parts = [self.counts(weights * mask) for mask in masks]
        known = sum(parts)
        return (known.sum() * entropy(known) - sum(p.sum() * entropy(p) for p in parts)) / weights.sum()

    def neighbours(self, weights, column):
        x = self.X[weights > 0, column]
        return list(pairwise(np.unique(x[~np.isnan(x)])))

    def divide(self, weights, test):
        return [weights * mask for mask in self.masks(test.column, test.threshold)]

    def choose(self, weights):
        best = None
        for column in range(self.X.shape[1]):
            pairs = self.neighbours(weights, column)
            for low, high in pairs[:1] if column in self.nominal else pairs:
                threshold = None if column in self.nominal else (low + high) / 2
                gain = self.gain(weights, self.masks(column, threshold))
                if best is None or gain > best.gain + 1e-12:
                    best = Candidate(column, threshold, gain)
        return best

    def grow(self, weights):
        if np.count_nonzero(self.counts(weights)) < 2 or not (test := self.choose(weights)):
            return Node(weights)
        return Node(weights, test, [self.grow(part) for part in self.divide(weights, test)])

    def shares(self, node):
        return self.counts(node.weights) / node.weights.sum()

    def answer(self, row, node):
        if node.test:
            masks = self.masks(node.test.column, node.test.threshold, row[None])
            for child, mask in zip(node.children, masks, strict=True):
                if mask[0]:
                    return self.answer(row, child) if child.weights.any() else self.shares(node)
            return self.answer_without_value(row, node)
        return self.shares(node)

    def answer_without_value(self, row, node):
        return self.shares(node)

    def predict_proba(self, X):
        return np.array([self.answer(row, self.root) for row in X])


class C45(ID3):
    def __init__(
        self, X, y, weights, nominal, min_samples_leaf=2, confidence=0.25, prune=True, min_value_gap=0
    ):
        self.least, self.confidence, self.gap = min_samples_leaf, confidence, min_value_gap
        self.n_raised_over_gaps = 0
        super().__init__(X, y, weights, nominal)
        self.collapse(self.root)
        if prune:
            self.prune(self.root)

    def divide(self, weights, test):
        parts = super().divide(weights, test)
        known = sum(parts)
        shares = [part.sum() / known.sum() if known.any() else 1 / len(parts) for part in parts]
        return [part + (weights - known) * share for part, share in zip(parts, shares, strict=True)]

    def rated(self, weights, column, threshold, gain):
        sizes = [weights @ mask for mask in self.masks(column, threshold)]
        information = entropy([*sizes, weights @ np.isnan(self.X[:, column])])
        return Candidate(column, threshold, gain, gain / information)

    def nominal_test(self, weights, column):
        masks = self.masks(column, None)
        if sum(weights @ mask >= self.least - SLACK for mask in masks) >= 2:
            return self.rated(weights, column, None, self.gain(weights, masks))

    def numeric_test(self, weights, column):
        is_known = ~np.isnan(self.X[:, column]) & (weights > 0)
        side = 0.1 * (weights @ is_known) / len(set(self.y))
        side = self.least if side <= self.least + SLACK else min(side, 25)
        best, n_cuts = None, 0
        for low, high in self.neighbours(weights, column):
            masks = self.masks(column, low)
            if high - low > self.gap and all(weights @ mask >= side - SLACK for mask in masks):
                n_cuts += 1
                gain = self.gain(weights, masks)
                if best is None or gain > best[0] + SLACK:
                    best = gain, low, high
        if best and (gain := best[0] - log2(n_cuts) / weights.sum()) > SLACK:
            _, low, high = best
            limit = (low + high) / 2 + SLACK * (high - low)
            return self.rated(weights, column, max(v for v in self.values[column] if v <= limit), gain)

    def choose(self, weights):
        if weights.sum() < 2 * self.least - SLACK or self.errors(weights) < SLACK:
            return None
        columns = range(self.X.shape[1])
        tests = [(self.nominal_test if c in self.nominal else self.numeric_test)(weights, c) for c in columns]
        tests = list(filter(None, tests))
        many = {c for c in self.nominal if len(self.values[c]) >= 0.3 * self.total - SLACK}
        gains = [test.gain for test in tests if test.column not in many or len(many) == len(columns)]
        best = None
        for test in tests if gains else []:
            if test.gain >= np.mean(gains) - 1e-3 and test.ratio > (best.ratio if best else 0) + SLACK:
                best = test
        return best

    def errors(self, weights):
        return weights.sum() - self.counts(weights).max()

    def estimate(self, weights):
        errors = self.errors(weights)
        return errors + extra_errors(weights.sum(), errors, self.confidence) if weights.any() else 0

    def over_leaves(self, cost, node, weights):
        """Send these rows down a subtree, and add up its leaves' costs."""
        if not node.test:
            return cost(weights)
        parts = zip(node.children, self.divide(weights, node.test), strict=True)
        return sum(self.over_leaves(cost, child, part) for child, part in parts)

    def collapse(self, node):
        if self.over_leaves(self.errors, node, node.weights) >= self.errors(node.weights) - 1e-3:
            node.test, node.children = None, []
        for child in node.children:
            self.collapse(child)

    def prune(self, node):
        if not node.test:
            return
        heaviest = node.children[0]
        for child, part in zip(node.children, self.divide(node.weights, node.test), strict=True):
            child.weights = part
            self.prune(child)
            if part.sum() >= heaviest.weights.sum() - SLACK:
                heaviest = child
        subtree, raised = (self.over_leaves(self.estimate, top, node.weights) for top in (node, heaviest))
        if self.estimate(node.weights) <= min(subtree, raised) + 0.1 + SLACK:
            node.test, node.children = None, []
        elif raised <= subtree + 0.1 + SLACK:
            node.test, node.children = heaviest.test, heaviest.children
            self.n_raised_over_gaps += bool(node.weights @ np.isnan(self.X[:, node.test.column]))
            self.prune(node)

    def answer_without_value(self, row, node):
        reached = [child for child in node.children if child.weights.any()]
        return sum(child.weights.sum() * self.answer(row, child) for child in reached) / node.weights.sum()
