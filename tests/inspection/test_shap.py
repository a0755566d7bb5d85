import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from support.export_tables import chain, mixed
from support.learners import LEARNERS, adjust, can, outputs, variant
from support.model_files import messy_frame, messy_target
from support.processes import in_child, interrupt
from support.shapley_oracle import brute_force, in_fractions
from support.tables import table_for

import fastforest as ff
from fastforest._engine.simd.kernels import INSTRUCTION_SETS, use_instructions
from fastforest.inspection import shap_values

EXPLAINED = [learner for learner in LEARNERS if "AdaBoost" not in type(learner).__name__]


@pytest.fixture(params=EXPLAINED, ids=lambda learner: type(learner).__name__)
def model(request):
    return variant(request.param)


def scores(model, X):
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    found = outputs(model, X)
    return np.hstack(found) if isinstance(found, list) else found


def assert_adds_up(model, X, expected=None):
    explained, expected = shap_values(model, X), scores(model, X) if expected is None else expected
    assert explained.base_values.shape == expected.shape
    assert explained.values.shape == (len(expected), model.n_features_in_, *expected.shape[1:])
    total = explained.base_values + explained.values.sum(axis=1)
    assert_allclose(total, expected, rtol=0, atol=1e-12 * np.abs(expected).max())
    return explained


def small_frame(n_rows, seed, towns):
    X, y = mixed(n_rows, seed, towns)
    return X[["size", "town", "member"]].assign(count=np.arange(n_rows) * 7 % 5), y


def by_definition(model, row):
    """The oracle's values and base for a whole model. Boosting's base leaves out its starting score."""
    if not hasattr(model, "estimators_"):
        return brute_force(model, row)
    if can(model, "learning_rate"):
        values, bases = zip(*(brute_force(tree, row) for tree in model.estimators_.flat), strict=True)
        shape = (*model.estimators_.shape, -1)
        return model.learning_rate * np.reshape(values, shape).sum(axis=0).T, None
    values, bases = np.zeros((len(model), len(row), model[0].tree_.n_classes.sum())), []
    pools = getattr(model, "estimators_features_", [np.arange(len(row))] * len(model))
    for own, tree, pool in zip(values, model, pools, strict=True):
        own[pool], base = brute_force(tree, row[pool])
        bases.append(base)
    return values.mean(axis=0), np.mean(bases, axis=0)


def assert_equals_the_oracle(model, X):
    explained = shap_values(model, X)
    for row, values, base in zip(X.to_numpy(object), explained.values, explained.base_values, strict=True):
        expected, expected_base = by_definition(model, row)
        assert_allclose(values.reshape(expected.shape), expected, atol=1e-12)
        if expected_base is not None:
            assert_allclose(base, expected_base, atol=1e-12)


def new_rows():
    """Rows with gaps in each column, and with a level that training never saw."""
    X = small_frame(5, 1, "ace")[0]
    X.loc[0, "size"] = X.loc[1, "town"] = X.loc[2, "member"] = None
    X.loc[3, "town"] = "z"
    return X


@pytest.mark.parametrize("n_classes", [2, 3])
def test_values_equal_the_brute_force_oracle(model, n_classes):
    X, labels = small_frame(60, 0, "abcde")
    y = np.unique(labels, return_inverse=True)[1] % n_classes
    adjust(model, max_depth=4, **{"n_estimators": 2} if can(model, "n_estimators") else {})
    assert_equals_the_oracle(model.fit(X, y, np.arange(60) % 4 / 2), new_rows())


@pytest.mark.parametrize(
    "ensemble",
    [
        ff.BaggingClassifier(ff.C45Classifier(prune=False, max_depth=4), 3, max_features=3, random_state=0),
        ff.BaggingClassifier(ff.ID3Classifier(max_depth=4), 2, bootstrap_features=True, random_state=0),
    ],
    ids=["C4.5", "ID3"],
)
def test_bagged_trees_are_explained_by_the_whole_tables_columns(ensemble):
    assert_equals_the_oracle(ensemble.fit(*small_frame(80, 0, "abcde")), new_rows())


@pytest.mark.parametrize("tree", [ff.DecisionTreeClassifier, ff.DecisionTreeRegressor])
def test_several_outputs_lie_end_to_end(tree):
    X, labels = small_frame(60, 0, "abcde")
    fitted = tree(max_depth=4).fit(X, np.column_stack([labels == "yes", np.arange(60) % 3]))
    assert_equals_the_oracle(fitted, new_rows())
    assert_adds_up(fitted, X)


def test_values_add_up_on_every_kind_of_column(model):
    X = messy_frame(300)
    explained = assert_adds_up(model.fit(X, messy_target(model, 300)), messy_frame(150, start=300))
    assert explained.feature_names == list(X.columns)


@pytest.mark.parametrize("n_classes", [1, 2])
def test_the_shape_follows_the_prediction_with_few_classes(model, n_classes):
    X, _ = table_for(model, 50)
    explained = assert_adds_up(model.fit(X, 1 + np.arange(50) % n_classes), X[:1])
    assert explained.feature_names == [f"feature_{column}" for column in range(5)]


@pytest.mark.parametrize(
    "params",
    [{"loss": "poisson"}, {"loss": "quantile", "subsample": 0.5}, {"init": "zero"}, {"n_iter_no_change": 1}],
    ids=str,
)
def test_boosting_adds_up_to_the_raw_score_after_a_change_of_rate(params):
    booster = ff.GradientBoostingRegressor(n_estimators=3, warm_start=True, random_state=0, **params)
    X, y = table_for(booster)
    booster.fit(X, np.exp(y)).set_params(n_estimators=6, learning_rate=0.3).fit(X, np.exp(y))
    assert_adds_up(booster, X, np.log(booster.predict(X)) if booster.loss == "poisson" else None)


def test_a_tree_a_hundred_deep_on_as_many_columns_agrees_with_exact_arithmetic():
    # Each split sheds one row, on a column of its own.
    X, random = np.eye(111, 110), np.random.default_rng(0)
    tree = ff.DecisionTreeRegressor().fit(X, random.normal(size=111), random.integers(1, 1000, 111))
    assert tree.get_depth() == 110
    rows = np.vstack([X[-1], random.random(110) < 0.03])
    explained = assert_adds_up(tree, np.vstack([rows, X]))
    splits = tree.tree_.feature[tree.tree_.feature >= 0]
    for row, values in zip(rows, explained.values, strict=False):
        for column in splits[[0, 55, -1]]:
            assert values[column] == pytest.approx(in_fractions(tree.tree_, row, column), rel=1e-9, abs=1e-14)


def test_a_tree_thousands_deep_is_explained():
    assert_adds_up(chain(3000), np.arange(0, 3000, 97)[:, None])


def test_a_large_constant_in_the_target_costs_no_digits():
    X, y = table_for(ff.DecisionTreeRegressor())
    plain, raised = (ff.DecisionTreeRegressor().fit(X, np.round(8 * y) + offset) for offset in (0, 2.0**40))
    assert_allclose(shap_values(raised, X).values, shap_values(plain, X).values, atol=1e-9)


def test_extreme_weights_and_many_classes_add_up():
    X, _ = table_for(ff.DecisionTreeClassifier(), 600)
    weights = 10.0 ** np.random.default_rng(0).integers(-200, 200, 600)
    assert_adds_up(ff.DecisionTreeClassifier().fit(X, np.arange(600) % 290, weights), X[:20])


def test_the_bits_depend_on_no_thread_count_instruction_set_batch_or_storage(model):
    X, y = table_for(model, 300, missing=0.1)
    X[X < 0] = 0
    expected = shap_values(model.set_params(n_jobs=1).fit(X, y), X).values
    for n_jobs, instructions in enumerate(INSTRUCTION_SETS, 2):
        use_instructions(instructions)
        try:
            assert_array_equal(shap_values(model.set_params(n_jobs=n_jobs), X).values, expected)
        finally:
            use_instructions()
    for rows in X[7:10], np.asfortranarray(X[7:10], np.float32), sparse.csc_array(X[7:10]), X[7:10].tolist():
        assert_array_equal(shap_values(pickle.loads(pickle.dumps(model)), rows).values, expected[7:10])


def test_columns_are_matched_by_name_and_an_unused_one_gets_nothing():
    X = pd.DataFrame({"idle": 1.0, "x": np.arange(10.0)})
    explained = shap_values(ff.DecisionTreeRegressor().fit(X, X["x"]), X[["x", "idle"]])
    assert explained.feature_names == ["idle", "x"]
    assert_allclose(explained.values, np.column_stack([np.zeros(10), np.arange(10) - 4.5]))


@pytest.mark.parametrize("forest", [ff.RandomForestClassifier, ff.ExtraTreesRegressor])
def test_values_and_shapes_are_those_of_the_shap_package(forest):
    import shap

    from fastforest.export import to_sklearn

    model = forest(5, random_state=0)
    X, y = table_for(model)
    ours, theirs = shap_values(model.fit(X, y), X), shap.TreeExplainer(to_sklearn(model))(X)
    assert np.shape(ours.values) == np.shape(theirs.values)
    assert_allclose(ours.values, theirs.values, atol=1e-10)
    assert np.shape(ours.base_values) == np.shape(theirs.base_values)
    assert_allclose(ours.base_values, theirs.base_values, atol=1e-10)
    assert shap.Explanation(**vars(ours))[0, "feature_1"].shape == theirs[0, 1].shape


@pytest.mark.parametrize(
    ("unsuited", "error", "words"),
    [
        (ff.AdaBoostClassifier(n_estimators=2), ValueError, "AdaBoostClassifier.*vote"),
        (ff.AdaBoostRegressor(n_estimators=2), ValueError, "AdaBoostRegressor.*median"),
        (ff.BaggingRegressor(Ridge(), 2), ValueError, "members are .*Ridge"),
        (ff.GradientBoostingRegressor(n_estimators=2, init=Ridge()), ValueError, "init, a Ridge"),
        (make_pipeline(ff.DecisionTreeRegressor()), TypeError, r"pipeline\[-1\]"),
        (Ridge(), TypeError, "fastforest model, but got sklearn"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_explained_is_refused(unsuited, error, words):
    X, y = table_for(unsuited, 50)
    with pytest.raises(error, match=words):
        shap_values(unsuited.fit(X, y), X)


def test_an_unfitted_model_and_a_wrong_table_are_refused():
    tree = ff.DecisionTreeRegressor()
    with pytest.raises(NotFittedError):
        shap_values(tree, [[0]])
    with pytest.raises(ValueError, match="X has 2 features"):
        shap_values(tree.fit([[0]], [0]), [[0, 1]])
    with pytest.raises(ValueError, match=r"0 sample|no rows"):
        shap_values(tree, np.empty((0, 1)))


def interrupt_explaining():
    forest = ff.RandomForestRegressor(10, n_jobs=2, random_state=0)
    X, y = table_for(forest, 10_000)
    interrupt(partial(shap_values, forest.fit(X, y), np.tile(X, (50, 1))), "shapley.pyx")
    assert_adds_up(forest, X[:3])


def test_ctrl_c_stops_it():
    in_child(interrupt_explaining)
