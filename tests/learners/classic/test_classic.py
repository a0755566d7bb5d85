"""ID3 and C4.5 against the textbook, against a slow oracle, and rule by rule."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import classic_oracle
from support.classic_oracle import entropy
from support.learners import exhaustive, variant
from support.model_files import assert_same_model
from support.tables import column
from support.textbook import shapes, weather
from support.trees import assert_same_trees, preorder

import fastforest
from fastforest import C45Classifier, DecisionTreeClassifier, ID3Classifier
from fastforest.export import export_rules

NAN = np.nan
SHAPES, WEATHER = shapes(), weather()


@pytest.fixture(params=[ID3Classifier, C45Classifier])
def classic(request):
    return request.param()


def root_of(model, X, y):
    feature = model.fit(X, y).tree_.feature[0]
    return X.columns[feature] if feature >= 0 else None


def gain_at_root(tree):
    children = list(tree.children(0))
    return tree.impurity[0] - np.average(
        tree.impurity[children], weights=tree.weighted_n_node_samples[children]
    )


def test_on_the_shapes_id3_asks_for_the_shape_and_c45_for_the_color():
    id3, c45 = ID3Classifier(), C45Classifier()
    assert (root_of(id3, *SHAPES), root_of(c45, *SHAPES)) == ("shape", "color")
    assert id3.tree_.impurity[0] == pytest.approx(0.9544, abs=5e-5)
    assert [gain_at_root(id3.tree_), gain_at_root(c45.tree_)] == pytest.approx([0.4544, 0.3476], abs=5e-5)


def test_the_weather_gives_quinlans_tree(classic):
    X, y = WEATHER
    tree = classic.fit(X, y).tree_
    assert tree.levels(0) == [["overcast"], ["rainy"], ["sunny"]]
    overcast, rain, sunny = tree.children(0)
    assert X.columns[tree.feature[[0, rain, sunny]]].tolist() == ["outlook", "windy", "humidity"]
    assert (tree.value[overcast].tolist(), classic.get_n_leaves(), classic.get_depth()) == ([[0, 1]], 5, 2)
    assert [tree.impurity[0], gain_at_root(tree)] == pytest.approx([0.940, 0.247], abs=5e-4)
    assert_array_equal(classic.predict(X), y)
    assert_allclose(classic.feature_importances_, np.array([0.247, 0, 0.347, 0.347]) / 0.940, atol=1e-3)


@pytest.mark.parametrize("outlook", [None, "snow"])
def test_without_a_known_level_id3_stops_and_c45_blends_the_branches(outlook):
    row = pd.DataFrame([[outlook, "hot", "high", True]], columns=WEATHER[0].columns)
    id3, c45 = ID3Classifier().fit(*WEATHER), C45Classifier().fit(*WEATHER)
    assert_allclose(id3.predict_proba(row), [[5 / 14, 9 / 14]])
    assert_allclose(c45.predict_proba(row), [[10 / 14, 4 / 14]])  # only the four overcast days say yes
    for model in id3, c45:
        assert model.apply(row).tolist() == model.decision_path(row).indices.tolist() == [0]


def test_a_branch_that_got_no_rows_is_a_leaf_with_its_parents_shares(classic):
    rows = ["puN"] * 4 + ["pvP"] * 3 + ["quQ", "qvQ", "qwQ"] * 3
    X = pd.DataFrame(map(list, rows), columns=["a", "b", "y"])
    y = X.pop("y")
    tree = classic.fit(X, y).tree_
    row = pd.DataFrame({"a": ["p"], "b": ["w"]})
    (leaf,) = classic.apply(row)
    assert (tree.n_leaves, tree.weighted_n_node_samples[leaf], tree.n_children[leaf]) == (4, 0, 0)
    assert_allclose(classic.predict_proba(row), [[4 / 7, 3 / 7, 0]])


def test_a_multiway_tree_refuses_the_arrays_that_would_misdescribe_it(classic):
    tree = classic.fit(*WEATHER).tree_
    for name in "children_left", "children_right":
        with pytest.raises(AttributeError, match=r"3 children.*children\(node\)"):
            getattr(tree, name)
    with pytest.raises(AttributeError, match="every branch"):
        _ = tree.missing_go_to_left
    with pytest.raises(IndexError, match="no node -1"):
        tree.children(-1)
    assert sorted(preorder(tree)) == list(range(tree.node_count))


def test_booleans_get_branches_and_ordered_categories_and_dates_get_thresholds(classic, tmp_path):
    i = np.arange(48)
    sizes = pd.Categorical.from_codes(i % 3, ["small", "medium", "large"], ordered=True)
    X = pd.DataFrame({"flag": i % 2 == 0, "size": sizes, "day": pd.to_datetime(i // 6, unit="D")})
    y = X["flag"] * 4 + (i % 3 > 0) * 2 + (i >= 24)
    tree = classic.fit(X, y).tree_
    assert (tree.n_leaves, set(tree.feature[np.isnan(tree.threshold)])) == (8, {0})
    assert tree.levels(np.flatnonzero(tree.feature == 0)[0]) == [[False], [True]]
    classic.save(tmp_path / "model")
    for restored in fastforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(classic)):
        assert_same_model(restored, classic, X)


def test_marked_codes_get_a_branch_each(classic):
    model = variant(classic, categorical_features=[0]).fit(column(*[30, 10, 20] * 4), [0, 0, 1] * 4)
    assert model.tree_.levels(0) == [[10], [20], [30]]


def test_several_outputs_are_refused(classic):
    with pytest.raises(ValueError, match=r"2 outputs.*only one"):
        classic.fit(np.eye(4), np.eye(4, 2))


def test_hundreds_of_classes_are_predicted(classic):
    X, y = np.arange(1200)[:, None] // 4, np.arange(1200) // 4
    assert_array_equal(exhaustive(classic, categorical_features=[0]).fit(X, y).predict(X), y)


@pytest.mark.filterwarnings("error")
def test_hundreds_of_classes_are_predicted_from_a_frame_of_text(classic):
    y = np.arange(1200) // 4
    X = pd.DataFrame({"name": [f"level {label}" for label in y]})
    assert_array_equal(exhaustive(classic).fit(X, y).predict(X), y)


def test_id3_on_numbers_is_an_entropy_tree():
    rng = np.random.default_rng(0)
    X, y = rng.integers(20, size=(300, 4)), rng.integers(3, size=300)
    id3, cart = ID3Classifier().fit(X, y), DecisionTreeClassifier(criterion="entropy").fit(X, y)
    assert_same_trees(id3, cart)


def test_id3_gives_a_column_no_credit_for_the_rows_that_lack_it():
    X = [[0, NAN]] * 4 + [[1, 0], [1, 1]] + [[1, NAN]] * 2
    model = ID3Classifier().fit(X, list("aaaabcbc"))
    assert_allclose(model.feature_importances_, [0.8, 0.2])  # a bit for each of eight rows, and of two


@pytest.mark.parametrize(("excess", "label"), [(1e-6, "a"), (1e-5, "b")])
def test_c45_takes_the_first_class_within_a_millionth_of_the_best(excess, label):
    model = C45Classifier().fit([[0], [0]], ["a", "b"], [1, 1 + excess])
    assert model.predict([[0]]).tolist() == [label]
    assert export_rules(model)[0].prediction == label


def test_c45_counts_a_test_of_no_gain_in_the_average():
    # With each row twice, shape enters the average and lifts it above color's gain. A zero brings it down.
    X, y = pd.concat([SHAPES[0]] * 2), SHAPES[1] * 2
    assert root_of(C45Classifier(prune=False), X, y) == "shape"
    assert root_of(C45Classifier(prune=False), X.assign(copy=[False] * 8 + [True] * 8), y) == "color"


@pytest.mark.parametrize(
    ("others", "root"),
    [({"noise": list("uv" * 6)}, "pair"), ({"constant": "u"}, None), ({}, "pair")],
    ids=["it can still win", "unless no test enters the average", "which it enters if all are like it"],
)
def test_c45_leaves_a_column_of_many_levels_out_of_the_average(others, root):
    X = pd.DataFrame({"pair": list("aabbccddeeff"), **others})
    assert root_of(C45Classifier(prune=False), X, [0, 0, 1, 1] * 3) == root


def test_c45_cuts_at_the_largest_value_of_the_whole_column_up_to_the_midpoint():
    rows = [["p", 0, "a"], ["p", 10, "b"]] * 4 + [["q", x, "c"] for x in (0, 2, 4, 6, 10)] * 2
    tree = C45Classifier().fit([row[:2] for row in rows], [row[2] for row in rows]).tree_
    assert tree.threshold[tree.feature == 1].tolist() == [4]


@pytest.mark.parametrize(("gap", "n_leaves"), [(0, 2), (1e-5, 1)])
def test_min_value_gap_hides_a_column_of_small_scale(gap, n_leaves):
    model = C45Classifier(min_value_gap=gap).fit(column(0, 0, 1e-6, 1e-6), [0, 0, 1, 1])
    assert model.get_n_leaves() == n_leaves


def test_c45_warns_of_weights_that_add_up_to_less_than_a_split_needs():
    with pytest.warns(UserWarning, match="add up to 1,.*mean of 1"):
        assert C45Classifier().fit(*WEATHER, np.full(14, 1 / 14)).get_n_leaves() == 1
    assert C45Classifier(2 / 14, prune=False).fit(*WEATHER, np.full(14, 1 / 14)).get_n_leaves() == 5


NOMINAL = [0, 2, 4]


def random_table(seed, n_rows=None):
    rng = np.random.default_rng(seed)
    n_rows = n_rows or rng.integers(15, 120)
    X = rng.integers([2, 6, 3, 15, rng.choice([4, 12])], size=(n_rows, 5)).astype(float)
    score = X[:, 0] * (X[:, 1] > 2) + (X[:, 2] == 1) + X[:, 3] / 10 + rng.normal(scale=0.4, size=n_rows)
    y = np.unique(score.astype(int) % rng.integers(2, 5), return_inverse=True)[1]
    X[rng.random(X.shape) < rng.choice([0, 0.1, 0.25])] = NAN
    weights = [np.ones(n_rows), rng.integers(1, 4, n_rows) * 1.0, rng.uniform(0.2, 3, n_rows)][seed % 3]
    return X, y, weights


def assert_matches(model, oracle):
    tree, pending = model.tree_, [(0, oracle.root)]
    while pending:
        node, expected = pending.pop()
        assert tree.weighted_n_node_samples[node] == pytest.approx(expected.weights.sum())
        assert tree.impurity[node] == pytest.approx(entropy(oracle.counts(expected.weights)), abs=1e-9)
        if test := expected.test:
            assert tree.feature[node] == test.column
            assert_array_equal(tree.threshold[node], NAN if test.threshold is None else test.threshold)
        pending += zip(tree.children(node), expected.children, strict=True)
    unseen = random_table(1001, 40)[0]
    unseen[::3, 2] = 7
    unseen[::2, 4] %= 4  # Prediction warns if most of a column's values are unseen.
    assert_allclose(model.predict_proba(unseen), oracle.predict_proba(unseen), atol=1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_id3_grows_the_oracles_tree(seed):
    table = random_table(seed)
    assert_matches(
        ID3Classifier(categorical_features=NOMINAL).fit(*table), classic_oracle.ID3(*table, NOMINAL)
    )


SETTINGS = [{}, {"prune": False}, {"min_samples_leaf": 1, "confidence": 0.5}, {"min_samples_leaf": 3.5}]
SETTINGS += [{"confidence": 0.05, "min_value_gap": 1}]


def c45_and_its_oracle(table, **settings):
    model = C45Classifier(categorical_features=NOMINAL, **settings).fit(*table)
    return model, classic_oracle.C45(*table, NOMINAL, **settings)


@pytest.mark.parametrize("seed", range(30))
def test_c45_grows_the_oracles_tree(seed):
    assert_matches(*c45_and_its_oracle(random_table(seed), **SETTINGS[seed % 5]))


def test_c45_never_needs_more_than_25_rows_on_a_side():
    x = np.arange(2000)
    tree = C45Classifier(max_depth=1).fit(x[:, None], x < 20).tree_
    assert tree.n_node_samples.tolist() == [2000, 25, 1975]


@pytest.mark.parametrize("seed", [130, 225, 235, 240])
def test_a_raised_branch_shares_out_missing_values_by_the_rows_that_now_arrive(seed):
    model, oracle = c45_and_its_oracle(random_table(seed))
    assert oracle.n_raised_over_gaps
    assert_matches(model, oracle)
