import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from support.textbook import shapes, weather

from fastforest import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    GradientBoostingClassifier,
    ID3Classifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest.export import explain_split
from fastforest.measures import gain_ratio, information_gain

NOT_AS_GROWN = "not the rows that the node was grown on"


def mixed_table(seed=0, n_rows=120):
    """Return columns of every kind with holes in them, a positive number that they explain, and weights."""
    rng = np.random.default_rng(seed)
    level, size, day, x = *rng.integers([[5], [3], [30]], size=(3, n_rows)), rng.normal(size=n_rows)
    X = pd.DataFrame(
        {
            "x": x.round(1),
            "level": np.array(list("abcde"))[level],
            "size": pd.Categorical.from_codes(size, ["S", "M", "L"], ordered=True),
            "day": np.datetime64("2024-01-01") + day.astype("m8[D]"),
            "flag": pd.array(rng.random(n_rows) < 0.5),
        }
    )
    number = np.abs(3 + x + level % 2 * 2 + size - day / 10 + rng.normal(size=n_rows))
    return X.mask(rng.random(X.shape) < 0.1), number, rng.choice([0, 0.5, 1, 2.25], n_rows)


def target_for(model, number):
    return number if "Regressor" in type(model).__name__ else np.digitize(number, [3, 4.5])


def assert_explains(table, view, node):
    """The tree's test is the best, and the figures are those that the engine stored."""
    assert table.parent.weight == pytest.approx(view.weighted_n_node_samples[node])
    assert table.parent.impurity == pytest.approx(view.impurity[node], abs=1e-9)
    assert NOT_AS_GROWN not in str(table)
    children = list(view.children(node))
    if not children:
        assert table.chosen is None
        return
    assert table.chosen is table.best
    assert sum("(" not in str(found.feature) for found in table) == view.n_features  # Views have lines too.
    column = table.candidates[view.feature[node]].feature
    assert table[f"{view.view[node]}({column})" if view.view[node] else column].chosen
    if table.algorithm != "C4.5":
        assert table.chosen.gain == pytest.approx(max(found.gain for found in table if found.valid))
        groups = table.chosen.children
        assert [group.weight for group in groups] == pytest.approx(view.weighted_n_node_samples[children])
        assert [group.impurity for group in groups] == pytest.approx(view.impurity[children], abs=1e-9)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(max_depth=3),
        DecisionTreeClassifier(
            criterion="log_loss", max_depth=3, min_samples_leaf=0.1, class_weight="balanced"
        ),
        DecisionTreeRegressor(min_weight_fraction_leaf=0.12),
        DecisionTreeRegressor(criterion="absolute_error", max_leaf_nodes=5),
        DecisionTreeRegressor(criterion="poisson", max_depth=3),
        ID3Classifier(max_depth=2),
        C45Classifier(prune=False),
        C45Classifier(5, prune=False, min_value_gap=0.15, class_weight={0: 2}),
    ],
    ids=repr,
)
def test_a_single_trees_test_is_the_best_at_every_node(model, weighted):
    X, number, weights = mixed_table(int(weighted))
    y, weights = target_for(model, number), weights if weighted else None
    view = model.fit(X, y, weights).tree_
    assert view.max_depth > 1
    for node in np.flatnonzero(view.weighted_n_node_samples):
        assert_explains(explain_split(model, X, y, node, sample_weight=weights), view, node)


@pytest.mark.parametrize("model", [DecisionTreeClassifier(max_depth=2), DecisionTreeRegressor(max_depth=2)])
def test_sparse_tables_and_several_outputs(model):
    rng = np.random.default_rng(0)
    X, y = sparse.csr_array(rng.poisson(0.6, (50, 3))), rng.integers(3, size=(50, 2))
    view = model.fit(X, y).tree_
    for node in range(view.node_count):
        assert_explains(explain_split(model, X, y, node), view, node)
    parent = explain_split(model, X, y).parent
    if parent.counts is None:
        assert parent.value == pytest.approx(y.mean(axis=0))
    else:
        assert parent.counts == tuple(dict(enumerate(np.bincount(column))) for column in y.T)


@pytest.mark.parametrize(
    "forest",
    [RandomForestRegressor(), RandomForestClassifier(max_features=None, class_weight="balanced_subsample")],
)
def test_a_forests_tree_is_explained_on_its_own_bag(forest):
    X, number, weights = mixed_table()
    X, y = X.drop(columns="level"), target_for(forest, number)
    forest.set_params(n_estimators=3, max_depth=2, random_state=0).fit(X, y, weights)
    for node in range(forest[2].tree_.node_count):
        assert_explains(
            explain_split(forest, X, y, node, sample_weight=weights, tree=-1), forest[2].tree_, node
        )
    assert NOT_AS_GROWN in str(explain_split(forest[2], X, y))
    assert explain_split(forest, X[:50], y[:50], tree=0).parent.weight == 50


def test_a_random_threshold_is_shown_beside_the_best():
    X, y = np.arange(100.0)[:, None], np.arange(100) < 37
    model = DecisionTreeClassifier(splitter="random", random_state=0).fit(X, y)
    table = explain_split(model, X, y)
    assert [candidate.threshold for candidate in table] == [36.5, model.tree_.threshold[0]]
    assert (table.best, table.chosen) == table.candidates
    assert "+ is the best on these rows. Random" in str(table)


def test_a_monotonic_constraint_rules_out_a_column():
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [9, 10, 0, 1]
    table = explain_split(DecisionTreeRegressor(monotonic_cst=[1, 0]).fit(X, y), X, y)
    assert (table[0].valid, table[0].remark, table.best) == (False, "no split is allowed", table[1])


def test_id3_and_c45_differ_on_the_shapes():
    X, y = shapes()
    id3, c45 = (explain_split(model.fit(X, y), X, y) for model in (ID3Classifier(), C45Classifier()))
    assert (id3.chosen.feature, c45.chosen.feature) == ("shape", "color")
    for table in (id3, c45):
        assert [candidate.gain for candidate in table] == pytest.approx([0.4544, 0.3476], abs=5e-5)
        assert [candidate.gain_ratio for candidate in table] == pytest.approx([0.3233, 0.3642], abs=5e-5)
    # Three levels in eight rows are too many to count toward the average.
    assert c45.average_gain == c45["color"].gain
    assert "not averaged" in c45["shape"].remark


def test_id3_on_the_weather():
    X, y = weather()
    model = ID3Classifier().fit(X, y)
    tables = [explain_split(model, X, y, node) for node in range(4)]
    assert {table.parent.condition: table.chosen and table.chosen.feature for table in tables} == {
        "": "outlook",
        "outlook = overcast": None,
        "outlook = rainy": "windy",
        "outlook = sunny": "humidity",
    }
    assert [tuple(child.counts.values()) for child in tables[0].chosen.children] == [(0, 4), (2, 3), (3, 2)]
    assert tables[3]["outlook"].remark == "one value"
    assert "leaf, and pure" in str(tables[1])
    assert [row["gain"] for row in tables[0].to_dicts()] == pytest.approx(
        [information_gain(X[c], y) for c in X]
    )


def test_the_gini_example_prints_as_in_a_textbook():
    X, y = pd.DataFrame({"x": [0] * 4 + [1] * 6}), list("++++++----")
    table = explain_split(DecisionTreeClassifier().fit(X, y), X, y)
    assert table.chosen.gain_ratio == pytest.approx(gain_ratio(X["x"], y))
    assert [" ".join(line.split()) for line in str(table).splitlines()[:7]] == [
        "CART, node 0: the root",
        "weight 10, gini 0.4800, classes [+: 6, -: 4]",
        "",
        "test weight classes gini gain split info gain ratio",
        "* x 0.2667 0.2133 0.9710 0.4325",
        "<= 0.5 4 [4, 0] 0.0000",
        "> 0.5 6 [2, 4] 0.4444",
    ]


def test_a_table_names_no_level_that_the_path_ruled_out_and_only_the_gaps_that_it_has():
    X, y = weather()
    X.loc[0, "temperature"] = None
    tree = DecisionTreeClassifier().fit(X, y)
    table = explain_split(tree, X, y, node=int(tree.tree_.n_node_samples[1:].argmax()) + 1)
    assert table.parent.condition == "outlook != overcast"
    assert sorted(child.condition for child in table["outlook"].children) == ["= rainy", "= sunny"]
    assert [found.feature for found in table if "missing" in str(found.children)] == ["temperature"]


def test_c45_shows_its_charge_its_validity_and_its_average():
    X = pd.DataFrame(
        {
            "x": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, None],
            "noise": [0, 2, 4, 6, 8, 10, 1, 3, 5, 7, 9, 11],
            "rare": list("abbbbbbbbbbb"),
            "weak": list("aaaabbaabbbb"),
        }
    )
    y = [0] * 6 + [1] * 6
    model = C45Classifier().fit(X, y)
    table = explain_split(model, X, y)
    known = np.where(X["x"].isna(), np.nan, X["x"] <= 5)
    # Of the ten cuts among the known values, eight leave two rows on each side.
    assert (table["x"].threshold, table["x"].missing_weight, table["x"].charge) == (5, 1, 3 / 12)
    assert table["x"].net_gain == pytest.approx(information_gain(known, y) - 3 / 12)
    assert table.average_gain == pytest.approx((table["x"].net_gain + information_gain(X["weak"], y)) / 2)
    assert [candidate.remark for candidate in table] == [
        "",
        "invalid: no gain after the charge",
        "invalid: needs two branches of weight 2",
        "below average",
    ]
    assert explain_split(model, X, y, 1).parent.counts == pytest.approx({0: 6, 1: 6 / 11})


def test_a_pruned_c45_is_explained_on_the_rows_that_it_kept():
    X, number, _ = mixed_table(n_rows=200)
    y = target_for(C45Classifier(), number)
    model = C45Classifier().fit(X, y)
    for node in np.flatnonzero(model.tree_.feature >= 0):
        table = explain_split(model, X, y, node)
        assert NOT_AS_GROWN not in str(table)
        assert table.chosen is table.best or "raise a subtree" in "".join(table.notes)


def test_thresholds_are_dates_and_levels():
    X = pd.DataFrame(
        {
            "day": pd.to_datetime(["2024-01-01", "2024-01-02", "2024-01-04", "2024-01-09"]),
            "size": pd.Categorical(["S", "M", "L", "L"], ["S", "M", "L"], ordered=True),
        }
    )
    table = explain_split(ID3Classifier().fit(X, list("aabb")), X, list("aabb"))
    assert [candidate.threshold for candidate in table] == [np.datetime64("2024-01-03"), "M"]
    assert table["day"].test.startswith("day <= 2024-01-03")


def test_many_levels_and_classes_are_abridged_in_print_only():
    X, y = [[f"level {row % 30}"] for row in range(90)], np.arange(90) % 20
    table = explain_split(ID3Classifier().fit(X, y), X, y)
    assert (len(table.chosen.children), len(table.parent.counts)) == (30, 20)
    assert "... 18 more" in str(table)
    assert max(map(len, str(table).splitlines())) < 110


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), ID3Classifier(), C45Classifier()])
def test_other_rows_may_miss_the_node_or_lack_its_column(model):
    X, y = np.arange(8.0)[:, None], [0] * 4 + [1] * 4
    model.fit(X, y)
    assert "No row of X gets here" in str(explain_split(model, X[:3], y[:3], 2))
    table = explain_split(model, X * np.nan, y)
    assert (table.best, table.chosen.gain, table[0].remark) == (None, 0, "all missing")


def test_a_node_thousands_deep():
    X, y = np.arange(2000.0)[:, None], np.arange(2000) % 2
    model = DecisionTreeClassifier().fit(X, y)
    node = model.tree_.compute_node_depths().argmax()
    assert explain_split(model, X, y, node).parent.weight == 1


def test_bad_arguments_are_named():
    X, y = shapes()
    tree, forest = ID3Classifier().fit(X, y), RandomForestClassifier(2).fit(X, y)
    for error, message, model, labels, options in [
        (NotFittedError, "not fitted", ID3Classifier(), y, {}),
        (TypeError, "fastforest tree", "tree", y, {}),
        (TypeError, "tree=0", forest, y, {}),
        (TypeError, "learn gradients", GradientBoostingClassifier(n_estimators=1).fit(X, y), y, {"tree": 0}),
        (ValueError, "no tree 2", forest, y, {"tree": 2}),
        (ValueError, "is one tree", tree, y, {"tree": 0}),
        (ValueError, "no node -1", tree, y, {"node": -1}),
        (TypeError, "must be an integer", tree, y, {"node": 1.5}),
        (ValueError, r"never saw: 'x'\.$", tree, ["x", *y[1:]], {}),
        (ValueError, "y has 7", tree, y[1:], {}),
    ]:
        with pytest.raises(error, match=message):
            explain_split(model, X, labels, **options)
    with pytest.raises(KeyError, match="no column 'size'"):
        explain_split(tree, X, y)["size"]
