"""Second-order splits, bins and monotonic constraints in gradient boosting."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from support.choices import CLASS_LOSSES, NUMBER_LOSSES
from support.tables import columns, noisy_target
from support.trees import LEAF, assert_same_trees, bits, trees_of, walk

from fastforest import DecisionTreeRegressor, GradientBoostingClassifier, GradientBoostingRegressor

KINDS = ["distinct", "few", "hundreds", "binary", "skewed", "mostly_zero"]


def table(n_rows=600, n_classes=None, missing=0.1):
    rng = np.random.default_rng(0)
    X = columns(rng, n_rows, KINDS, missing)
    return X, noisy_target(rng, X, n_classes)


def newton(**params):
    return GradientBoostingClassifier(
        **{"n_estimators": 4, "split_gain": "newton", "random_state": 0} | params
    )


def thresholds_of(model, column):
    found = np.concatenate([tree.threshold[tree.feature == column] for tree in trees_of(model)])
    return np.unique(found[np.isfinite(found)])


def best_proxy(X, g, h, ridge, min_rows, min_hessian):
    """The greatest sum of G² / (H + ridge) over two sides, by trying every cut."""
    best = -np.inf
    for x in X.T:
        below = x <= np.unique(x[~np.isnan(x)])[:, None]
        left = np.vstack([below, below | np.isnan(x)])
        sides = np.array([left, ~left])
        sides = sides[:, ((sides.sum(axis=2) >= min_rows) & (sides @ h >= min_hessian)).all(axis=0)]
        best = ((sides @ g) ** 2 / (sides @ h + ridge)).sum(axis=0).max(initial=best)
    return best


@pytest.mark.parametrize(
    ("ridge", "min_rows", "share", "is_weighted"),
    [(0, 1, 0, False), (5, 1, 0, True), (1, 30, 0, False), (0, 1, 0.1, True)],
)
def test_newton_splits_and_leaves_are_the_oracles(ridge, min_rows, share, is_weighted):
    X, y = table(n_classes=2)
    weight = np.random.default_rng(1).uniform(0.1, 5, len(y)) if is_weighted else np.ones(len(y))
    limits = {"l2_regularization": ridge, "min_samples_leaf": min_rows, "min_weight_fraction_leaf": share}
    model = newton(init="zero", learning_rate=0.7, max_depth=4, **limits).fit(X, y, weight)
    before = [np.zeros((len(y), 1)), *model.staged_decision_function(X)][:-1]
    for tree, scores in zip(trees_of(model), before, strict=True):
        p = expit(scores[:, 0])
        g, h = weight * (y - p), weight * p * (1 - p)
        nodes = {node: (depth, rows) for node, depth, rows in walk(tree, X)}
        proxy = {node: g[rows].sum() ** 2 / (h[rows].sum() + ridge) for node, (_, rows) in nodes.items()}
        for node, (depth, rows) in nodes.items():
            best = best_proxy(
                X[rows], g[rows], h[rows], ridge, min_rows, max(share * h.sum(), 1e-3 * weight.mean())
            )
            assert tree.weighted_n_node_samples[node] == pytest.approx(weight[rows].sum())
            if tree.children_left[node] == LEAF:
                step = g[rows].sum() / (h[rows].sum() + ridge)
                limit = min(max(3, np.log1p(1.5 * abs(step))) / 0.7, 20)
                assert tree.value[node].item() == pytest.approx(np.clip(step, -limit, limit))
                assert depth == 4 or best <= proxy[node] + 1e-8
            else:
                assert sum(proxy[child] for child in tree.children(node)) == pytest.approx(best, rel=1e-9)


@pytest.mark.parametrize(
    "params", [{}, {"ccp_alpha": 0.01}, {"min_impurity_decrease": 0.01}, {"max_leaf_nodes": 6}], ids=str
)
@pytest.mark.parametrize("split_gain", ["squared_error", "newton"])
def test_one_whole_step_of_squared_error_is_a_single_tree(split_gain, params):
    X, y = table()
    model = GradientBoostingRegressor(
        n_estimators=1, learning_rate=1, max_depth=5, split_gain=split_gain, **params
    )
    single = DecisionTreeRegressor(max_depth=5, **params).fit(X, y)
    assert_allclose(model.fit(X, y).predict(X), single.predict(X), atol=1e-12)
    assert_allclose(model.feature_importances_, single.feature_importances_, atol=1e-12)


@pytest.mark.parametrize("params", [{"split_gain": "newton"}, {"max_bins": 255}], ids=str)
@pytest.mark.parametrize("missing", [0.01, 0.1, 0.9])
def test_histograms_with_more_missing_rows_than_bins_give_a_single_trees_splits(missing, params):
    rng = np.random.default_rng(0)
    X = rng.integers(8, size=(3000, 4)).astype(float)
    y = X[:, 0] + 3 * rng.normal(size=len(X))
    X[rng.random(X.shape) < missing] = np.nan
    model = GradientBoostingRegressor(n_estimators=1, learning_rate=1, max_depth=5, **params).fit(X, y)
    assert_allclose(model.predict(X), DecisionTreeRegressor(max_depth=5).fit(X, y).predict(X), atol=1e-12)


def test_the_ridge_shrinks_leaves_under_first_order_splits_too():
    X, y = [[0], [0], [1], [1]], [0, 0, 1, 1]
    params = {"n_estimators": 1, "learning_rate": 1, "l2_regularization": 2}
    assert_allclose(GradientBoostingRegressor(**params).fit(X, y).predict([[1]]), 0.5 + 1 / (2 + 2))
    assert_allclose(GradientBoostingClassifier(**params).fit(X, y).decision_function([[1]]), 1 / (0.5 + 2))


@pytest.mark.parametrize("split_gain", ["squared_error", "newton"])
@pytest.mark.parametrize(("n_rows", "max_bins"), [(250, 255), (600, 600), (600, 10**30)])
def test_enough_bins_give_the_exact_model(n_rows, max_bins, split_gain):
    X, y = table(n_rows, n_classes=3)
    exact, binned = (newton(max_bins=bins, split_gain=split_gain).fit(X, y) for bins in (None, max_bins))
    assert_same_trees(binned, exact)


@pytest.mark.parametrize("max_bins", [2, 10, 250, 500])
def test_thresholds_lie_between_bins_of_equal_counts(max_bins):
    x = np.random.default_rng(0).permutation(2000)[:, None] ** 2.0
    model = GradientBoostingRegressor(n_estimators=1, max_depth=None, max_bins=max_bins).fit(
        x, np.sqrt(x[:, 0])
    )
    firsts = np.arange(1, max_bins) * (2000 // max_bins)
    assert_array_equal(thresholds_of(model, 0), ((firsts - 1) ** 2 + firsts**2) / 2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_long_columns_bins_have_about_equal_counts_and_keep_missing_values_apart(dtype):
    x = np.random.default_rng(0).standard_t(3, (70_000, 1)).astype(dtype)
    x[:3, 0] = np.nan, np.inf, -np.inf
    y = np.nan_to_num(np.arctan(x[:, 0]), nan=1000)
    model = GradientBoostingRegressor(n_estimators=1, max_depth=None, max_bins=50).fit(x, y)
    (tree,) = trees_of(model)
    assert all(tree.n_node_samples[node] == len(rows) for node, _, rows in walk(tree, x))
    assert_allclose(np.sort(tree.n_node_samples[tree.children_left == LEAF]), [1] + [1400] * 50, rtol=0.15)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("max_bins", [3, 40, 300])
def test_binned_trees_send_their_training_rows_where_they_counted_them(max_bins, layout):
    X, y = table(n_classes=2)
    model = newton(max_bins=max_bins, max_depth=7).fit(layout(X), y)
    for tree in trees_of(model):
        assert all(tree.n_node_samples[node] == len(rows) for node, _, rows in walk(tree, X))
    assert_allclose(
        model.predict_proba(layout(X)), newton(max_bins=max_bins, max_depth=7).fit(X, y).predict_proba(X)
    )


@pytest.mark.parametrize("max_bins", [4, 40])
def test_a_sparse_columns_unstored_zeros_count_towards_its_bins(max_bins):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 2)) * (rng.random((2000, 2)) < 0.05)
    y = X.sum(axis=1) > 0.1 * rng.normal(size=len(X))
    twins = (newton(max_bins=max_bins).fit(table, y) for table in (sparse.csc_array(X), X))
    assert_same_trees(*twins)


def test_two_bins_merge_neither_missing_values_nor_levels():
    number = pd.DataFrame({"x": [1, 2, 3, 4, None, None] * 20})
    levels = pd.DataFrame({"x": list("abcdefgh") * 20})
    for X, y in (number, number["x"].isna()), (levels, levels["x"].isin(list("adf"))):
        assert newton(max_bins=2, max_depth=1, n_estimators=1, learning_rate=1).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("split_gain", ["squared_error", "newton"])
@pytest.mark.parametrize(
    "params", [{}, {"max_bins": 20, "subsample": 0.7}, {"l2_regularization": 3}], ids=str
)
@pytest.mark.parametrize("loss", CLASS_LOSSES + NUMBER_LOSSES)
def test_monotonic_constraints_hold_under_every_loss(loss, params, split_gain):
    rng = np.random.default_rng(0)
    X = rng.random((200, 3))
    y = np.exp(X[:, 0] - X[:, 1] + np.sin(12 * X).sum(axis=1) / 2 + rng.normal(size=200) / 2)
    is_class = loss in CLASS_LOSSES
    model = (GradientBoostingClassifier if is_class else GradientBoostingRegressor)(
        loss=loss,
        n_estimators=10,
        learning_rate=0.6,
        max_depth=5,
        monotonic_cst=[1, -1, 0],
        split_gain=split_gain,
        random_state=0,
        **params,
    ).fit(X, y > 1 if is_class else y)
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 20)] * 3, indexing="ij"), axis=-1)
    scores = getattr(model, "decision_function", model.predict)(grid.reshape(-1, 3)).reshape(20, 20, 20)
    for steps in np.diff(scores, axis=0), -np.diff(scores, axis=1):
        assert steps.min() >= 0 < steps.max()


@pytest.mark.parametrize(
    "params",
    [
        {"split_gain": "squared_error"},
        {"max_bins": 255, "max_leaf_nodes": 12, "max_depth": None},
        {"subsample": 0.8, "max_features": 4},
    ],
    ids=str,
)
def test_any_number_of_threads_gives_the_same_bits(params):
    X, y = table(30_000, n_classes=2)
    first, *others = (newton(n_jobs=n_jobs, n_estimators=3, **params).fit(X, y) for n_jobs in (1, 2, 5))
    for model in others:
        assert list(map(bits, trees_of(model))) == list(map(bits, trees_of(first)))
        assert_array_equal(model.train_score_, first.train_score_)
        assert_array_equal(model.predict_proba(X), first.predict_proba(X))
