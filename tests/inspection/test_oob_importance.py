import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.linear_model import Ridge
from support.export_tables import many_levels
from support.learners import needs, variant
from support.model_files import messy_frame, messy_target, put_together, take_apart
from support.processes import in_child, interrupt
from support.tables import table_for
from support.trees import bag_counts
from support.viewed_table import orders

import fastforest as ff
from fastforest._engine.data.bags import tree_seeds
from fastforest._engine.explain.permuter import shuffled
from fastforest.inspection import oob_permutation_importance


def loss(model, tree, X, y):
    found, y = tree.predict(X).reshape(len(y), -1), y.reshape(len(y), -1)
    if isinstance(model, ff.BalancedRandomForestClassifier):
        return np.mean([(found[y == label] != label).mean() for label in np.unique(y)])
    return (found != y).any(axis=1).mean() if is_classifier(tree) else ((found - y) ** 2).mean()


def the_slow_way(model, X, y, has_weight=True):
    """Each tree predicts a copy of its out-of-bag rows for each column. Only the shuffle is the package's."""
    increases = np.zeros((X.shape[1], len(model)))
    pools = getattr(model, "estimators_features_", [slice(None)] * len(model))
    seeds = tree_seeds(model.random_state, 0, len(model)).tolist()
    for index, (tree, counts) in enumerate(zip(model, bag_counts(model, len(X)), strict=True)):
        rows = np.flatnonzero((counts == 0) & has_weight)
        own, donors = X.iloc[rows], shuffled(rows, seeds[index])
        assert sorted(donors) == rows.tolist()
        before = loss(model, tree, own.iloc[:, pools[index]], y[rows])
        for column, name in enumerate(X):
            altered = own.assign(**{name: X[name].array[donors]})
            increases[column, index] = loss(model, tree, altered.iloc[:, pools[index]], y[rows]) - before
    return increases


def assert_equals_the_slow_way(model, X, y, has_weight=True):
    result, expected = oob_permutation_importance(model, X, y), the_slow_way(model, X, y, has_weight)
    assert expected.any()
    assert np.shape(result.importances) == np.shape(expected)
    assert_allclose(result.importances, expected, atol=1e-12)
    assert_allclose(result.importances_mean, expected.mean(axis=1), atol=1e-12)
    assert_allclose(result.importances_std, expected.std(axis=1), atol=1e-12)
    assert result.feature_names == list(X.columns)


@pytest.mark.parametrize("n_outputs", [1, pytest.param(2, marks=needs("several_outputs"))])
def test_each_trees_figure_is_what_its_own_predictions_give(forest, n_outputs):
    X, y, weights = messy_frame(500), messy_target(forest, 500, n_outputs), np.arange(500) % 7
    assert_equals_the_slow_way(forest.set_params(n_estimators=2).fit(X, y, weights), X, y, weights > 0)


@pytest.mark.parametrize("model", [ff.RandomForestRegressor(), ff.BaggingRegressor(max_features=3)], ids=str)
def test_a_columns_views_are_shuffled_with_it(model):
    X, _, y = orders()
    assert_equals_the_slow_way(model.set_params(n_estimators=3, random_state=0).fit(X, y), X, y)


@pytest.mark.parametrize("tree", [ff.ID3Classifier(), ff.C45Classifier(prune=False)], ids=["ID3", "C4.5"])
def test_rows_that_a_tree_stops_or_divides_are_graded_as_it_predicts_them(tree):
    model = ff.BaggingClassifier(tree, 3, max_samples=0.4, bootstrap=False, max_features=6, random_state=1)
    X, y = messy_frame(300), messy_target(model, 300)
    assert_equals_the_slow_way(model.fit(X, y), X, y)


@pytest.mark.parametrize("table", ["effect", "crowded", "six_classes"])
def test_many_levels_matter_as_much_as_they_do_on_held_out_rows(table, tmp_path):
    X, y, _ = many_levels(table)
    half, learner = (
        len(y) * 2 // 3,
        ff.RandomForestRegressor if y.dtype == float else ff.RandomForestClassifier,
    )
    model = learner(10, random_state=0).fit(X[:half], y[:half])
    model.save(tmp_path / "model")
    found = oob_permutation_importance(ff.load(tmp_path / "model"), X[:half], y[:half]).importances_mean[-1]
    held = X[half:]
    altered = held.assign(level=np.random.default_rng(0).permutation(held["level"]))
    increases = [loss(model, tree, altered, y[half:]) - loss(model, tree, held, y[half:]) for tree in model]
    assert found == pytest.approx(np.mean(increases), rel=0.15)


@pytest.mark.parametrize("with_levels", [False, True])
def test_a_wide_table_and_levels_that_a_bag_lacks_are_walked_as_the_tree_does(with_levels):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.random((200, 33))).add_prefix("x")
    if with_levels:
        X["rare"] = random.zipf(2, 200).astype(str)
    y = X["x0"].to_numpy() + X.iloc[:, -1].astype(float).to_numpy() % 3
    assert_equals_the_slow_way(ff.RandomForestRegressor(1, random_state=0).fit(X, y), X, y)


def test_a_warm_start_on_the_same_table_gives_what_one_fit_does(forest):
    X, y = table_for(forest)
    expected = oob_permutation_importance(variant(forest).fit(X, y), X, y).importances
    forest.set_params(n_estimators=2, warm_start=True).fit(X, y).set_params(n_estimators=5).fit(X, y)
    assert_array_equal(oob_permutation_importance(forest, X, y).importances, expected)


def test_a_noise_column_of_many_values_gets_nothing_though_impurity_flatters_it():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"signal": random.integers(2, size=3000), "noise": random.random(3000)})
    X["id"] = random.integers(500, size=3000).astype(str)
    y = X["signal"] ^ (random.random(3000) < 0.2)
    forest = ff.RandomForestClassifier(30, random_state=0).fit(X, y)
    assert forest.feature_importances_[1] > 0.3
    signal, *noise = oob_permutation_importance(forest, X, y).importances_mean
    assert signal > 0.15
    assert np.abs(noise).max() < 0.01


def test_groups_keep_a_subjects_other_rows_from_making_noise_look_useful():
    random, subjects = np.random.default_rng(0), np.arange(1500) // 5
    X, y = random.random((300, 3))[subjects], random.integers(2, size=300)[subjects]
    forest = ff.RandomForestClassifier(30, random_state=0)
    assert oob_permutation_importance(forest.fit(X, y), X, y).importances_mean.min() > 0.2
    grouped = oob_permutation_importance(forest.fit(X, y, groups=subjects), X, y)
    assert np.abs(grouped.importances_mean).max() < 0.03
    frame = pd.DataFrame(X, columns=list("abc"))
    assert_equals_the_slow_way(forest.set_params(n_estimators=2).fit(frame, y, groups=subjects), frame, y)


def test_the_bits_depend_on_no_thread_count_or_storage(forest, tmp_path):
    X, y = table_for(forest, 600, missing=0.1)
    X[X < 0] = -0.0
    expected = oob_permutation_importance(forest.set_params(n_jobs=1).fit(X, y), X, y).importances
    forest.set_params(n_jobs=3).save(tmp_path / "model")
    for model in forest, ff.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest)):
        for table in X, np.asfortranarray(X, np.float32), sparse.csc_array(X), sparse.csr_matrix(X):
            assert_array_equal(oob_permutation_importance(model, table, y.tolist()).importances, expected)


def test_random_state_chooses_the_shuffles():
    forest = ff.RandomForestRegressor(3)
    X, y = table_for(forest)
    measure = partial(oob_permutation_importance, forest.fit(X, y), X, y)
    assert_array_equal(measure().importances, measure().importances)
    assert_array_equal(measure(random_state=1).importances, measure(random_state=1).importances)
    assert (measure(random_state=1).importances != measure(random_state=2).importances).any()
    with pytest.raises(ValueError, match="'random_state' is -1"):
        measure(random_state=-1)


def test_a_vast_target_scales_the_figures():
    forest = ff.RandomForestRegressor(3, random_state=0)
    X, y = table_for(forest)
    small, vast = (oob_permutation_importance(forest.fit(X, own), X, own) for own in (y, y * 2.0**300))
    assert_allclose(vast.importances_std / 2.0**600, small.importances_std)


def test_another_table_is_refused_after_saving_and_pickling_too(forest, tmp_path):
    X, y = messy_frame(), messy_target(forest)
    forest.fit(X, y).save(tmp_path / "model")
    nudged, other_y = X.copy(), y.astype(object)
    nudged.loc[5, "number"] = np.nextafter(X.loc[5, "number"], 99)
    other_y[5] = "novel" if is_classifier(forest) else y[5] + 1e-9
    wrong = [
        (X[1:], y[1:], "X has 119 rows, but the training table had 120"),
        (X[::-1], y[::-1], "X is not the training table"),
        (nudged, y, "X is not the training table"),
        (X, np.roll(y, 1), "y is not the training target"),
        (X, other_y, "y is not the training target"),
        (X, np.column_stack([y, y]), "y has 2 outputs"),
    ]
    for model in forest, ff.load(tmp_path / "model"), pickle.loads(pickle.dumps(forest)):
        oob_permutation_importance(model, X[X.columns[::-1]], pd.Series(y))
        for table, target, words in wrong:
            with pytest.raises(ValueError, match=words):
                oob_permutation_importance(model, table, target)


def split_mix(state):
    state = (state + 0x9E3779B97F4A7C15) % 2**64
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def as_documented(table):
    bits = np.where(np.isnan(table), 0x7FF8 << 48, table.view(np.uint64)).ravel().tolist()
    places = np.flatnonzero(table != 0).tolist()
    return sum(split_mix(bits[place] + 0xD1342543DE82EF95 * place) for place in places) % 2**64


def test_a_files_fingerprints_are_as_documented_and_it_loads_without_them(tmp_path):
    X, y = np.zeros((400, 700)), np.arange(400) % 2
    X[::3, ::99], X[1::7, 5] = np.arange(8) - 2.5, -np.nan
    ff.RandomForestClassifier(2, n_jobs=2).fit(X, y).save(tmp_path / "model")
    blobs, manifest = take_apart((tmp_path / "model").read_bytes())
    found = manifest["fitted"]["sampling"]["batches"][0].pop("fingerprints")
    assert found == {"table": as_documented(X), "target": as_documented(y * 1.0)}
    (tmp_path / "bare").write_bytes(put_together(blobs, manifest))
    with pytest.raises(ValueError, match="no record"):
        oob_permutation_importance(ff.load(tmp_path / "bare"), X, y)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (ff.DecisionTreeRegressor(), "needs a forest or bagging"),
        (ff.GradientBoostingRegressor(n_estimators=2, subsample=0.5), "needs a forest or bagging"),
        (ff.ExtraTreesRegressor(2), "none is out of bag.*bootstrap=True"),
        (ff.RandomForestRegressor(2, max_samples=50.0), "none is out of bag"),
        (ff.BaggingRegressor(Ridge(), 2), "members are .*Ridge"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_model_with_no_rows_or_trees_to_test_is_refused(model, words):
    X, y = table_for(model, 30)
    with pytest.raises(ValueError, match=words):
        oob_permutation_importance(model.fit(X, y), X, y)


def test_trees_from_different_tables_are_refused(forest):
    X, y = table_for(forest)
    forest.set_params(warm_start=True).fit(X, y).set_params(n_estimators=6).fit(X + 1, y)
    for table in X, X + 1:
        with pytest.raises(ValueError, match="different tables"):
            oob_permutation_importance(forest, table, y)


def test_a_tree_that_drew_every_row_is_left_out():
    X, y = [[0], [1], [2]], [0.0, 1.0, 2.0]
    forest = ff.RandomForestRegressor(30, random_state=0).fit(X, y)
    n_testable = (bag_counts(forest, 3) == 0).any(axis=1).sum()
    assert n_testable < 30
    assert oob_permutation_importance(forest, X, y).importances.shape == (1, n_testable)


def interrupt_permuting():
    # Small bags make the fit short, and leave each tree nearly every row to test.
    X, y = np.random.default_rng(0).random((50_000, 30)), np.arange(50_000) % 2
    forest = ff.RandomForestClassifier(300, max_samples=500, n_jobs=2, random_state=0).fit(X, y)
    interrupt(partial(oob_permutation_importance, forest, X, y), "permuter.pyx")


def test_ctrl_c_stops_it():
    in_child(interrupt_permuting)


def test_a_balanced_forests_error_counts_a_rare_class_as_much_as_a_common_one():
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat([0, 1, 2, 3], [500, 500, 30, 2]))  # Some trees leave none of the last out.
    X = pd.DataFrame({"common": y == 1, "rare": y == 2, "noise": 0}) + rng.normal(0, 0.1, (len(y), 3))
    assert_equals_the_slow_way(ff.BalancedRandomForestClassifier(6, random_state=0).fit(X, y), X, y)
    X, y = X[y < 3], y[y < 3]
    model = ff.BalancedRandomForestClassifier(20, max_features=None, random_state=0).fit(X, y)
    assert oob_permutation_importance(model, X, y).importances_mean[1] > 0.25
