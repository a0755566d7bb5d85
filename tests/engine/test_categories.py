"""Trees split a category into two sets of levels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support.choices import ALL_CRITERIA
from support.learners import exhaustive, needs, outputs, variant
from support.oracle import Oracle, goes_left, subsets
from support.strategies import fits_on_every_path, tree_for
from support.tables import WEIGHTS, target_for
from support.trees import LEAF, ROUNDING, assert_same_trees, bits, trees_of

from fastforest import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier


def text(codes):
    return pd.DataFrame({"level": np.char.add("L", np.asarray(codes).astype(str))})


def sent_left(tree, node, x):
    if not tree.is_categorical[node]:
        return goes_left(x, tree.threshold[node], bool(tree.missing_go_to_left[node]))
    left, right = tree.levels(node)
    assert sorted(left + right) == np.unique(x[~np.isnan(x)]).tolist()
    return np.where(np.isnan(x), bool(tree.missing_go_to_left[node]), np.isin(x, left))


def assert_subsets_are_best(tree, oracle):
    """Columns 0 and 1 are categories, and column 2 is a number."""
    pending = [(0, oracle.rows)]
    while pending:
        node, rows = pending.pop()
        expected = oracle.node(rows)
        assert tree.n_node_samples[node] == len(rows)
        assert_allclose(tree.value[node], expected.value, atol=1e-9)
        assert_allclose(tree.impurity[node], expected.impurity, atol=1e-9)
        by_subset = [oracle.gains(rows, subsets(x)) for x in oracle.X[rows, :2].T]
        gains = np.concatenate([*by_subset, expected.best_splits(2)["gain"]])
        assert (tree.children_left[node] == LEAF) == (expected.is_pure or not len(gains))
        if tree.children_left[node] != LEAF:
            assert tree.is_categorical[node] == (tree.feature[node] < 2)
            left = sent_left(tree, node, oracle.X[rows, tree.feature[node]])
            assert oracle.gains(rows, left[None])[0] >= gains.max() - ROUNDING * expected.scale
            pending += [(tree.children_left[node], rows[left]), (tree.children_right[node], rows[~left])]


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
@settings(max_examples=12)
@given(
    seed=st.integers(0, 2**32),
    n_rows=st.sampled_from([6, 30, 120]),
    weights=st.sampled_from(list(WEIGHTS)),
    missing=st.sampled_from([0, 0.2]),
)
def test_a_single_tree_takes_the_best_of_all_subsets_at_every_node(criterion, seed, n_rows, weights, missing):
    rng = np.random.default_rng(seed)
    codes = rng.integers([8, 3, 5], size=(n_rows, 3))
    score = rng.normal(size=8)[codes].sum(axis=1) + rng.normal(size=n_rows)
    y = score > np.median(score) if criterion in ("gini", "entropy") else np.exp(score / 2)
    X, weight = np.where(rng.random(codes.shape) < missing, np.nan, codes), WEIGHTS[weights](rng, n_rows)
    oracle = Oracle(X, y, weight, criterion)
    for model in fits_on_every_path(tree_for(criterion, categorical_features=[0, 1]), X, y, weight).values():
        assert_subsets_are_best(model.tree_, oracle)


@needs("binary_splits", "best_splits")
def test_any_subset_of_levels_takes_one_split(learner):
    X = pd.DataFrame({"letter": list("abcdefgh") * 3})
    y = X["letter"].isin(list("adf"))
    model = exhaustive(learner).fit(X, y)
    assert_array_equal(model.predict(X), y)
    for tree in trees_of(model):
        assert tree.is_categorical.tolist() == [True, False, False]
        assert np.isnan(tree.threshold[0])
        assert sorted(map(sorted, tree.levels(0))) == [list("adf"), list("bcegh")]


@pytest.mark.parametrize("criterion", ALL_CRITERIA)
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_full_tree_separates_levels_whatever_the_target(criterion, n_outputs, splitter):
    codes = np.arange(640) % 32
    y = np.random.default_rng(0).integers(1, 6, size=(32, n_outputs))[codes].squeeze()
    model = tree_for(criterion, splitter=splitter, random_state=0).fit(text(codes), y)
    assert_allclose(model.predict(text(codes)), y)


@needs("midpoints")
def test_an_ordered_category_is_cut_in_its_own_order(learner):
    sizes = ["small", "medium", "large", "huge"]
    X = pd.DataFrame({"size": pd.Categorical(sizes, sizes, ordered=True)})
    for tree in trees_of(exhaustive(learner).fit(X, [0, 0, 1, 1])):
        assert (tree.node_count, tree.threshold[0]) == (3, 1.5)
    for tree in trees_of(exhaustive(learner).fit(X, [0, 1, 1, 0])):
        assert (tree.node_count, tree.is_categorical.any()) == (5, False)


@pytest.mark.parametrize(
    ("levels", "y", "expected"),
    [(list("aaab"), [0, 0, 0, 1], 0), (list("abbb"), [0, 1, 1, 1], 1), ([*"aaab", None], [0, 0, 0, 1, 1], 1)],
)
@needs("directed_missing")
def test_an_unseen_level_goes_with_missing_values_or_else_to_the_heavier_child(learner, levels, y, expected):
    model = exhaustive(learner).fit(pd.DataFrame({"x": levels}), y)
    assert model.predict(pd.DataFrame({"x": ["new", None]})).tolist() == pytest.approx(
        [expected] * 2, abs=1e-14
    )


def test_levels_are_matched_by_value_one_row_at_a_time(learner):
    X = pd.DataFrame({"x": pd.Categorical(list("abcd") * 5, categories=list("dbca"))})
    expected = outputs(learner.fit(X, [0, 1, 1, 0] * 5), X)
    for row, level in enumerate("abcd"):
        assert_array_equal(outputs(learner, pd.DataFrame({"x": pd.Categorical([level])}))[0], expected[row])


def test_a_warm_start_learns_new_levels_and_leaves_earlier_trees_alone(forest):
    model = exhaustive(forest, n_estimators=1, warm_start=True).fit(text([5, 5, 7]), [0, 0, 1])
    model.set_params(n_estimators=2).fit(text([1, 5, 7]), [1, 0, 1])
    assert [tree.predict(text([1, 5, 7])).tolist() for tree in model] == [[0, 0, 1], [1, 0, 1]]


def test_partial_dependence_follows_sets_of_levels():
    tree = DecisionTreeRegressor().fit(text([0, 1, 2, 2]), [5, 1, 5, 5]).tree_
    tree.compute_partial_dependence([[0], [1], [2], [np.nan]], [0], out := np.zeros(4))
    assert out.tolist() == [5, 1, 5, 5]


def test_an_id_does_not_leak_noise_into_the_out_of_bag_score():
    rng = np.random.default_rng(0)
    X = text(np.arange(2000)).assign(x=rng.random(2000))
    forest = RandomForestClassifier(40, oob_score=True, random_state=0).fit(X, rng.integers(2, size=2000))
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("rows_per_id", [1, 3])
def test_an_id_costs_a_forest_no_accuracy(rows_per_id):
    rng = np.random.default_rng(0)
    signal = pd.DataFrame(rng.normal(size=(6000, 4)), columns=list("abcd"))
    y = signal.sum(axis=1) + rng.normal(size=6000) > 0
    with_id = signal.join(text(rng.permutation(6000) // (2 * rows_per_id if rows_per_id > 1 else 1)))
    forest = RandomForestClassifier(40, random_state=0)
    plain, burdened = (forest.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) for X in (signal, with_id))
    assert burdened > plain - 0.015


def test_a_forest_learns_many_small_levels():
    rng = np.random.default_rng(0)
    label, codes = rng.integers(2, size=500), np.arange(4000) % 500
    X, y = text(codes).assign(noise=rng.random(4000)), label[codes]
    forest = RandomForestClassifier(30, random_state=0).fit(X[:3000], y[:3000])
    assert forest.score(X[3000:], y[3000:]) > 0.95


@pytest.mark.parametrize(
    "model", [DecisionTreeClassifier(), RandomForestClassifier(2, bootstrap=False)], ids=["tree", "forest"]
)
def test_a_hundred_thousand_levels_take_a_leaf_for_each_class_and_one_for_unseen_levels(model):
    codes = np.arange(300_000) % 100_000
    X, y = text(codes), np.random.default_rng(0).integers(2, size=100_000)[codes]
    fitted = variant(model, random_state=0).fit(X, y)
    assert {tree.node_count for tree in trees_of(fitted)} == {5}
    assert_array_equal(fitted.predict(X), y)


def test_many_classes_need_one_leaf_each_and_unseen_levels_another():
    codes = np.random.default_rng(0).permutation(240) % 60
    X, y = text(codes), codes % 6
    model = tree_for("gini").fit(X, y)
    assert (model.score(X, y), model.get_n_leaves()) == (1, 7)


def test_with_many_classes_levels_of_like_classes_stay_together():
    codes = np.arange(240) % 12
    y = codes % 2 * 2 + np.random.default_rng(0).integers(2, size=240)
    tree = tree_for("gini", max_depth=1, categorical_features=[0]).fit(codes[:, None], y).tree_
    assert sorted(map(sorted, tree.levels(0))) == [list(range(0, 12, 2)), list(range(1, 12, 2))]


@needs("splitter")
def test_the_random_splitter_draws_any_subset_and_still_separates(single_tree):
    X, y = pd.DataFrame({"x": list("abcd")}), [0, 1, 2, 3]
    models = [variant(single_tree, splitter="random", random_state=seed).fit(X, y) for seed in range(60)]
    assert len({frozenset(map(frozenset, model.tree_.levels(0))) for model in models}) == 2**3 - 1
    assert_array_equal(models[0].predict(X), y)


def test_small_levels_do_not_flatter_the_out_of_bag_score_of_noise():
    X = text(np.arange(1500) // 3)
    y = np.random.default_rng(0).integers(2, size=1500)
    forest = RandomForestClassifier(30, oob_score=True, random_state=0).fit(X, y)
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.05)


def coded_table(criterion, n_levels, n_rows, n_outputs=1):
    """Two columns of codes, whose order says nothing of the target, and one of numbers."""
    rng = np.random.default_rng(0)
    X = rng.integers([*n_levels, 10], size=(n_rows, 3)).astype(float)
    y = target_for(rng, X, criterion, n_outputs)
    for feature, count in enumerate(n_levels):
        X[:, feature] = rng.permutation(count)[X[:, feature].astype(int)] * 10
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y


each_size = pytest.mark.parametrize("n_levels", [(7, 4), (40, 150)], ids=str)


@each_size
@pytest.mark.parametrize("n_outputs", [1, 2])
@needs("criterion", "relative_weights", "several_outputs")
def test_scaling_the_weights_changes_no_subset(learner, n_levels, n_outputs):
    X, y = coded_table(learner.criterion, n_levels, 400, n_outputs=n_outputs)
    weight = WEIGHTS["integer"](np.random.default_rng(1), len(y))
    learner.set_params(categorical_features=[0, 1])
    scaled = variant(learner).fit(X, y, weight * 0.1)
    assert_same_trees(scaled, learner.fit(X, y, weight))
    assert_array_equal(scaled.apply(X), learner.apply(X))


@each_size
@needs("criterion")
def test_rows_of_weight_zero_and_their_levels_might_as_well_be_absent(learner, n_levels):
    X, y = coded_table(learner.criterion, n_levels, 400)
    kept = (np.arange(400) % 3 > 0) & (X[:, 0] != 20)
    learner.set_params(categorical_features=[0, 1])
    without = variant(learner).fit(X[kept], y[kept])
    assert_allclose(outputs(learner.fit(X, y, kept), X), outputs(without, X))


@needs("criterion")
def test_rows_of_weight_zero_do_not_make_a_category_many_levelled(learner):
    X, y = coded_table(learner.criterion, (20, 80), 400)
    kept = ~(X[:, 1] >= 32)
    learner.set_params(categorical_features=[0, 1])
    without = variant(learner).fit(X[kept], y[kept])
    with pytest.warns(UserWarning, match="column 1 has levels that training never saw"):
        assert_allclose(outputs(learner.fit(X, y, kept), X), outputs(without, X))


@needs("criterion")
def test_threads_change_no_bit(learner):
    X, y = coded_table(learner.criterion, (20, 900), 12_000)
    learner.set_params(categorical_features=[0, 1], max_depth=6)
    models = [variant(learner, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2, 5)]
    assert len({(*map(bits, trees_of(model)), outputs(model, X).tobytes()) for model in models}) == 1
