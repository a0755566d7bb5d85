"""Whatever views the trees test, users see their own columns."""

import pickle
from inspect import signature

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support.shapley_oracle import answer, branch_shares, brute_force
from support.trees import bag_counts
from support.viewed_table import orders

import fastforest as ff
from fastforest import inspection

X, READ, Y = orders()
SMALL = {"n_estimators": 3, "random_state": 0}
TREE = ff.DecisionTreeRegressor(max_depth=7, random_state=0)
SUBSETS = ff.BaggingRegressor(TREE, max_features=3, bootstrap_features=True, **SMALL)
MODELS = [
    TREE,
    ff.DecisionTreeClassifier(max_depth=6, random_state=0),
    ff.RandomForestRegressor(max_depth=6, **SMALL),
    ff.ExtraTreesClassifier(max_depth=6, **SMALL),
    SUBSETS,
    ff.GradientBoostingRegressor(learning_rate=0.5, max_depth=5, **SMALL),
]


def fitted(model):
    return clone(model).fit(X, Y > 4 if is_classifier(model) else Y)


def terms(model):
    """Each tree, with its columns and its factor in the model's answer."""
    trees = list(np.ravel(model.estimators_)) if hasattr(model, "estimators_") else [model]
    pools = getattr(model, "estimators_features_", [np.arange(X.shape[1])] * len(trees))
    assert any((tree.tree_.view != "").any() for tree in trees)
    factor = getattr(model, "learning_rate", 1 / len(trees))
    return [(tree, pool, factor) for tree, pool in zip(trees, pools, strict=True)]


def test_a_walk_by_the_public_arrays_reaches_each_rows_leaf():
    model = fitted(TREE)
    tree = model.tree_
    assert set(tree.view) == {"", "weekday", "day_of_year", "time_of_day", "level", "word"}
    assert tree.n_features == 4
    for row, leaf in zip(READ[:120].to_numpy(), model.apply(X), strict=False):
        node = 0
        while children := tree.children(node):
            node = children[branch_shares(model, node, row[tree.feature[node]], True).argmax()]
        assert node == leaf


def test_a_walk_that_ignores_views_is_stopped():
    tree = fitted(TREE).tree_
    assert_array_equal(tree.threshold, np.where(tree.view == "", tree.with_views().threshold, np.nan))
    node = tree.view.tolist().index("weekday")
    with pytest.raises(ValueError, match=f"Node {node} tests the view 'weekday' of column 0"):
        tree.levels(node)
    assert_array_equal(pickle.loads(pickle.dumps(tree.with_views())).threshold, tree.with_views().threshold)
    on_size = clone(TREE).fit(X, X["size"] > 0).tree_
    assert on_size.threshold[0] == pytest.approx(0, abs=0.05)


def test_a_trees_importances_are_its_columns_gains():
    tree = fitted(TREE).tree_
    risk, inner = tree.weighted_n_node_samples * tree.impurity / len(X), tree.feature >= 0
    gains = (risk - risk[tree.children_left] - risk[tree.children_right])[inner]
    expected = np.bincount(tree.feature[inner], gains)
    assert_allclose(tree.compute_feature_importances(normalize=False), expected)
    assert_allclose(tree.compute_feature_importances(), expected / expected.sum())


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_column_and_its_views_are_one_shapley_player(model):
    model = fitted(model)
    found = inspection.shap_values(model, X[:3])
    assert found.feature_names == list(X)
    for row, values in zip(READ[:3].to_numpy(), found.values, strict=True):
        expected = np.zeros((4, values.size // 4))
        for tree, pool, factor in terms(model):
            expected[pool] += factor * brute_force(tree, row[pool])[0]
        assert_allclose(values.reshape(4, -1), expected, atol=1e-10)


def test_plots_show_the_users_columns_and_values():
    model, asked = fitted(MODELS[2]), X["price"].tolist().index("ask")
    ax = inspection.plot_importances(model, ax=Figure().subplots())
    assert {label.get_text() for label in ax.get_yticklabels()} == set(X)
    for row, label in (asked, "price = ask"), (0, "placed = missing"), (1, f"shop = {X['shop'][1]}"):
        ax = inspection.plot_contributions(model, X, row, ax=Figure().subplots())
        assert label in [text.get_text() for text in ax.get_yticklabels()]


@pytest.mark.skipif(
    "custom_values" not in signature(partial_dependence).parameters, reason="old scikit-learn"
)
@pytest.mark.parametrize("model", [MODELS[0], MODELS[2], MODELS[5]], ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("names", [["placed"], ["size"], ["shop"], ["price"], ["price", "shop"]], ids=str)
def test_partial_dependence_sweeps_a_column_with_its_views(model, names):
    model, rows = fitted(model), [1, 2, 3, X["price"].tolist().index("ask")]
    grids = {name: X[name][rows].tolist() for name in names}
    curves = {
        method: partial_dependence(model, X, names, custom_values=grids, method=method).average[0]
        for method in ("recursion", "brute")
    }
    for at, row in enumerate(rows):
        point, known, cells = (at,) * len(names), list(map(list(X).index, names)), READ.iloc[row].tolist()
        expected = sum(factor * answer(tree, cells, known)[0] for tree, _, factor in terms(model))
        assert curves["recursion"][point] == pytest.approx(expected)
        swept = X.assign(**{name: X[name][row] for name in names})
        assert curves["brute"][point] == pytest.approx(model.predict(swept).mean())


@pytest.mark.parametrize("method", ["recursion", "brute"])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_dates_curve_shows_its_weekends(method, as_text):
    days = pd.Series(pd.date_range("2024-01-01", periods=70))
    table = pd.DataFrame({"day": days.astype(str) if as_text else days})
    model = clone(TREE).fit(table, weekend := days.dt.day_of_week > 4)
    assert_allclose(partial_dependence(model, table, ["day"], method=method).average[0], weekend)


def test_a_trees_own_dependence_takes_a_grid_in_seconds_and_numbers():
    model, out = fitted(TREE), np.zeros(5)
    rows = READ[1:6].to_numpy()
    model.tree_.compute_partial_dependence([[row[2], row[0].timestamp()] for row in rows], [2, 0], out)
    assert_allclose(out, [answer(model, row, [0, 2])[0] for row in rows])


def test_held_out_permutation_moves_a_columns_views():
    days = pd.date_range("2020-01-01", periods=400)
    table, y = pd.DataFrame({"day": days, "noise": X["size"][:400]}), days.day_of_week > 4
    model = ff.DecisionTreeClassifier().fit(table[:300], y[:300])
    found = permutation_importance(model, table[300:], y[300:], random_state=0).importances_mean
    assert_allclose(found, [2 * 2 / 7 * 5 / 7, 0], atol=0.06)


@pytest.mark.parametrize("as_array", [False, True], ids=["frame", "array"])
@pytest.mark.filterwarnings("ignore:.*cannot be read so")
def test_bagged_members_take_their_own_columns(as_array, tmp_path):
    table = X.to_numpy() if as_array else X
    model = clone(SUBSETS).set_params(n_estimators=5, oob_score=True, bootstrap=True, max_samples=0.2)
    model.fit(table, Y).save(tmp_path / "model")
    assert not as_array or any(len(set(pool)) < 3 for pool in model.estimators_features_)
    for twin in model, ff.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        own = [(tree, table[:, pool] if as_array else X.iloc[:, pool]) for tree, pool, _ in terms(twin)]
        answers = np.array([pickle.loads(pickle.dumps(tree)).predict(part) for tree, part in own])
        assert [tree.n_features_in_ for tree, _ in own] == [part.shape[1] for _, part in own]
        assert_allclose(answers.mean(axis=0), model.predict(table))
    unseen = np.array(bag_counts(model, len(X))) == 0
    assert_allclose(model.oob_prediction_, np.ma.array(answers, mask=~unseen).mean(axis=0).filled(np.nan))


def test_members_of_other_libraries_get_the_table_as_it_is():
    member = make_pipeline(FunctionTransformer(lambda table: table[["size"]]), Ridge())
    model = ff.BaggingRegressor(member, 2, bootstrap=False).fit(X, Y)
    assert list(model.estimators_[0].feature_names_in_) == list(X)
    assert_allclose(model.predict(X), Ridge().fit(X[["size"]], Y).predict(X[["size"]]))


@pytest.mark.parametrize("model", [MODELS[2], SUBSETS, MODELS[5]], ids=lambda model: type(model).__name__)
def test_a_loaded_models_warm_start_is_the_fit_in_one_go(model, tmp_path):
    fitted(model).save(tmp_path / "model")
    resumed = ff.load(tmp_path / "model").set_params(warm_start=True, n_estimators=5).fit(X, Y)
    assert_allclose(resumed.predict(X), fitted(clone(model).set_params(n_estimators=5)).predict(X))


def test_quantiles_follow_the_weekday():
    days = pd.date_range("2020-01-01", periods=607)
    table, y = pd.DataFrame({"day": days}), 10.0 * (days.day_of_week > 4)
    model = ff.RandomForestRegressor(10, keep_targets=True, random_state=0).fit(table[:600], y[:600])
    assert_allclose(np.ravel(model.predict_quantiles(table[600:], [0.5])), y[600:])
