"""The values that replace a boosted tree's mean residuals."""

from itertools import pairwise

import numpy as np

from fastforest._engine.grow.booster import Booster
from fastforest._engine.tree import Tree
from fastforest._learners.gradient_boosting.losses import Floats, Loss, SearchedLoss, WeightedTarget, weighted
from fastforest._model.nodes import first_children, is_leaf, split_features
from fastforest._model.rewrite import with_leaf_values

# A leaf whose Hessians add up to less than this share of its weight is certain, and takes no step.
LEAST_CURVATURE = 1e-150
# Far past any step that moves a probability, and small enough for scores to stay finite.
MAX_NEWTON_STEP = 1e50
# A Newton step may always move a score this far. Ordinary fits stay within it, and so are scikit-learn's.
TRUSTED_MOVE = 3.0


def newton_steps(booster: Booster, tree: Tree, residuals: Floats, hessians: Floats, ridge: float) -> Floats:
    """Return each leaf's sum of residuals over its sum of Hessians, and 0 for the other nodes."""
    curvatures = booster.leaf_sums(hessians) + ridge
    is_curved = curvatures > LEAST_CURVATURE * tree.node_weights()
    steps = np.divide(booster.leaf_sums(residuals), curvatures, out=np.zeros(tree.n_nodes), where=is_curved)
    return steps.clip(-MAX_NEWTON_STEP, MAX_NEWTON_STEP)


def damped(loss: Loss, steps: Floats, rate: float) -> Floats:
    """Turn Newton steps into leaf values that do not overshoot at this learning rate, keeping their order.

    Over a move of t, these losses' Hessians grow at most by exp(t). So where Newton's step is s, the loss is
    sure to fall all the way to a move of log(1 + s), and is still below its start at log(1 + 1.5 s).
    """
    values = loss.leaf_step(steps)
    if rate <= 1 and rate * np.abs(values).max() <= TRUSTED_MOVE:
        return values
    # With a tree for each class, one's score can fall as another's rises, which doubles the move.
    safe_moves = np.log1p(1.5 * np.abs(steps) / min(loss.width, 2))
    limits = np.maximum(np.minimum(np.abs(values), TRUSTED_MOVE), safe_moves) / rate
    return values.clip(-limits, limits)


def searched_values(
    booster: Booster, tree: Tree, loss: SearchedLoss, truth: WeightedTarget, scores: Floats
) -> Floats:
    """Return the value that the loss finds for each leaf, and 0 for the other nodes."""
    values, (rows, ends) = np.zeros(tree.n_nodes), booster.leaf_rows()
    errors, shares = (truth.y - scores).take(rows), None if truth.shares is None else truth.shares.take(rows)
    for leaf, (start, stop) in enumerate(pairwise([0, *ends.tolist()])):
        if stop > start:
            values[leaf] = loss.search(
                weighted(errors[start:stop], None if shares is None else shares[start:stop])
            )
    return values


def constrained(tree: Tree, values: Floats, directions: tuple[int, ...]) -> Floats:
    """Clip values so that each side of a constrained split keeps to its side of the children's midpoint."""
    means = with_leaf_values(tree, values).node_values()[:, 0].tolist()
    least, greatest = [-np.inf] * len(means), [np.inf] * len(means)
    # Parents come before their children.
    children, features = first_children(tree).tolist(), split_features(tree).tolist()
    for node in np.flatnonzero(~is_leaf(tree)).tolist():
        left, low, high = children[node], least[node], greatest[node]
        least[left : left + 2], greatest[left : left + 2] = (low, low), (high, high)
        if direction := directions[features[node]]:
            middle = sum(min(max(mean, low), high) for mean in means[left : left + 2]) / 2
            greatest[left + (direction < 0)] = least[left + (direction > 0)] = middle
    return np.where(is_leaf(tree), np.clip(values, least, greatest), 0.0)
