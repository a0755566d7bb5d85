"""The grow loop of histogram boosting, against a search that tries every cut of every leaf."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support.learners import variant
from support.tables import columns, noisy_target
from support.trees import bits, trees_of

from fastforest import GradientBoostingRegressor
from fastforest import HistGradientBoostingClassifier as Classifier
from fastforest import HistGradientBoostingRegressor as Regressor
from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Rules
from fastforest._engine.histograms.booster import HistogramBooster
from fastforest._engine.simd.kernels import INSTRUCTION_SETS, use_instructions
from fastforest._model.nodes import thresholds

KINDS = ["distinct", "few", "hundreds", "binary", "skewed", "mostly_zero"]


def slow_tree(X, g, h, model, category):
    """Each row's value in the tree that splits the best leaf first. One column holds codes of levels."""
    ridge, l1, directions = model.l2_regularization, model.l1_regularization, model.monotonic_cst

    def step(rows, limits):
        size = max(abs(g[rows].sum()) - l1, 0)
        return np.clip(np.sign(g[rows].sum()) * size / (h[rows].sum() + ridge), *limits)

    def fall(rows, limits):
        value = step(rows, limits)
        return g[rows].sum() * value - l1 * abs(value)

    def offers(rows, limits, path):
        for column, x in enumerate(X.T):
            if model.interaction_cst and not any(
                {column, *path} <= set(own) for own in model.interaction_cst
            ):
                continue
            for cut in np.unique(x[rows & ~np.isnan(x)]):
                for left in rows & (x <= cut), rows & ~(x > cut):
                    sides = left, rows & ~left
                    if all(
                        s.sum() >= model.min_samples_leaf and h[s].sum() >= model.min_child_weight
                        for s in sides
                    ):
                        values = [step(side, limits) for side in sides]
                        if (values[1] - values[0]) * directions[column] >= 0:
                            yield (
                                sum(fall(side, limits) for side in sides) - fall(rows, limits),
                                column,
                                sides,
                            )

    X = X.copy()
    # A tree orders the levels once, by their Newton steps at its root.
    for level in np.unique((codes := X[:, category].copy())[~np.isnan(X[:, category])]):
        X[codes == level, category] = g[codes == level].sum() / h[codes == level].sum()

    def leaf(*node):
        return *max(offers(*node), key=lambda offer: offer[0], default=(0, 0, ())), *node

    leaves = [leaf(np.ones(len(X), bool), (-np.inf, np.inf), ())]
    while len(leaves) < model.max_leaf_nodes:
        leaves.sort(key=lambda own: own[0])
        gain, column, sides, _, limits, path = leaves[-1]
        if gain <= max(model.min_split_gain, 1e-9):
            break
        middle = np.mean([step(side, limits) for side in sides])
        bounds = (
            [(limits[0], middle), (middle, limits[1])][:: directions[column]]
            if directions[column]
            else [limits] * 2
        )
        leaves[-1:] = [leaf(side, own, (*path, column)) for side, own in zip(sides, bounds, strict=True)]
    return sum(rows * step(rows, limits) for *_, rows, limits, _ in leaves)


@pytest.mark.parametrize("seed", range(40))
def test_a_tree_is_the_oracles(seed):
    rng, n_rows = np.random.default_rng(seed), 150
    X = rng.integers([12, 3, 30, 5], size=(n_rows, 4)).astype(float)
    g = np.sin(X).sum(axis=1) + X[:, 0] / 6 + rng.normal(size=n_rows)
    X[rng.random(X.shape) < rng.choice([0, 0.2])] = np.nan
    h, weight = rng.uniform(0.2, 2, n_rows), rng.uniform(0.1, 3, n_rows) if seed % 2 else np.ones(n_rows)
    model = Regressor(
        lambda y, score: (h * score - y, h),
        max_iter=1,
        learning_rate=1,
        max_leaf_nodes=7,
        categorical_features=[3],
        min_samples_leaf=int(rng.choice([1, 12])),
        min_child_weight=rng.choice([0, 15]),
        min_split_gain=rng.choice([0, 8]),
        l1_regularization=rng.choice([0, 0, 3]),
        l2_regularization=rng.choice([0, 4]),
        monotonic_cst=[*rng.choice([-1, 0, 1], 3) * (seed % 3 == 0), 0],
        interaction_cst=[[0, 1], [1, 2, 3]] if seed % 4 == 3 else None,
    ).fit(X, g, weight)
    start = weight @ g / (weight @ h)
    expected = start + slow_tree(X, weight * (g - h * start), weight * h, model, category=3)
    assert_allclose(model.predict(X), expected, atol=1e-9)


@pytest.fixture(scope="module")
def long_table():
    rng = np.random.default_rng(0)
    X = columns(rng, 70_000, KINDS * 2, 0.1)
    return X, noisy_target(rng, X, 3)


@pytest.mark.parametrize(
    ("model", "layout"),
    [
        (
            Classifier(class_weight="balanced", subsample=0.6, colsample_bytree=0.7, max_features=0.6),
            np.asarray,
        ),
        (Classifier(max_bins=None), lambda X: X[:9000]),
        (Regressor("huber", monotonic_cst=[1] + [0] * 11, l1_regularization=1), np.asarray),
        (
            Regressor("poisson", subsample=0.8),
            lambda X: sparse.csr_array(np.nan_to_num(X[:9000]) * (X[:9000] > 1)),
        ),
    ],
)
def test_every_thread_count_and_instruction_set_gives_the_same_bits(long_table, model, layout):
    X = layout(long_table[0])
    found = set()
    for n_jobs, instructions in [(2, None), (5, None), *((1, own) for own in INSTRUCTION_SETS)]:
        use_instructions(instructions)
        try:
            fitted = variant(model, max_iter=2, n_jobs=n_jobs, random_state=0).fit(
                X, long_table[1][: X.shape[0]]
            )
        finally:
            use_instructions()
        found.add((*map(bits, trees_of(fitted)), fitted.train_score_.tobytes()))
    assert len(found) == 1


@pytest.mark.parametrize("max_bins", [5, 255, None])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_rows_that_are_out_of_the_bag_get_the_scores_that_predict_gives(max_bins, is_sparse):
    rng = np.random.default_rng(0)
    X = columns(rng, 5000, KINDS, 0.002)
    y, levels = noisy_target(rng, X), rng.geometric(0.6, len(X))
    X = (
        sparse.csr_array(X * (rng.random(X.shape) < 0.1))
        if is_sparse
        else pd.DataFrame(X).assign(c=pd.Categorical(levels)).rename(columns=str)
    )
    shared = {"subsample": 0.2, "max_bins": max_bins, "min_samples_leaf": 2, "random_state": 0}
    for model in (
        Regressor(max_iter=4, **shared),
        GradientBoostingRegressor(n_estimators=4, max_depth=6, ccp_alpha=1e-3, **shared),
    ):
        shown = []
        model.fit(X, y + levels % 3, monitor=lambda i, model, variables, shown=shown: shown.append(variables))
        assert_allclose(shown[-1]["raw_predictions"][:, 0], model.predict(X), atol=1e-12)
        masks = [own["sample_mask"] for own in shown]
        assert [mask.sum() for mask in masks] == [tree.n_node_samples[0] for tree in trees_of(model)]
        assert_allclose([(one & other).mean() for one, other in combinations(masks, 2)], 0.04, atol=0.012)


def test_each_tree_draws_its_share_of_the_columns():
    X = np.random.default_rng(0).random((500, 10))
    model = Regressor(max_iter=30, colsample_bytree=0.3, learning_rate=0.01, random_state=0).fit(
        X, X.sum(axis=1)
    )
    used = [frozenset(tree.feature[tree.feature >= 0].tolist()) for tree in trees_of(model)]
    assert_array_equal(list(map(len, used)), 3)
    assert len(set(used)) > 20


def test_a_random_threshold_is_drawn_evenly_among_the_allowed_cuts_and_lies_halfway():
    X, y = np.arange(10.0)[:, np.newaxis], np.arange(10.0) ** 2
    rules = Rules("gradients", 1, random_thresholds=True, max_leaf_nodes=2, min_samples_leaf=2)
    booster = HistogramBooster(RankedTable(X, 1, max_bins=255), None, rules, Bags(), 1)
    trees = [booster.grow(np.c_[y - y.mean(), np.ones(10)], False, seed, 0, 0, None) for seed in range(700)]
    cuts, counts = np.unique([thresholds(tree)[0] for tree in trees], return_counts=True)
    assert_array_equal(cuts, np.arange(1.5, 8))
    assert_allclose(counts, 100, atol=35)
    for tree in trees[:20]:
        is_left = X[:, 0] < thresholds(tree)[0]
        assert_allclose(tree.node_values()[1:, 0] + y.mean(), [y[is_left].mean(), y[~is_left].mean()])
