import pickle
import re
import sys
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError
from support.export_tables import chain, mixed
from support.learners import LEARNERS, adjust, can, variant
from support.processes import in_child, interrupt
from support.shapley_oracle import against_each, brute_force_interactions
from support.tables import table_for
from support.viewed_table import orders

import fastforest as ff
from fastforest._engine.simd.kernels import INSTRUCTION_SETS, use_instructions
from fastforest.export import to_sklearn
from fastforest.inspection import TreeExplainer, _explainer, oob_permutation_importance, shap_values

EXPLAINED = [learner for learner in LEARNERS if "AdaBoost" not in type(learner).__name__]
TREES = [ff.DecisionTreeClassifier, ff.DecisionTreeRegressor, ff.ID3Classifier, ff.C45Classifier]


@pytest.fixture(params=EXPLAINED, ids=lambda learner: type(learner).__name__)
def model(request):
    return variant(request.param)


@pytest.fixture
def shap():
    return pytest.importorskip("shap")


def raw_scores(model, X):
    explained = shap_values(model, X)  # whose own tests show that this is the prediction
    return explained.base_values + explained.values.sum(axis=1)


def small_frame(n_rows, seed, towns="abcde", n_classes=3):
    X, labels = mixed(n_rows, seed, towns)
    X = X[["size", "town", "member"]].assign(count=np.arange(n_rows) * 7 % 5)
    return X, np.unique(labels, return_inverse=True)[1] % n_classes


def rows_with_gaps(n_rows, seed):
    X = small_frame(n_rows, seed)[0]
    X.loc[0, "size"] = X.loc[1, "town"] = X.loc[2, "member"] = None
    X.loc[3, "town"] = "z"
    return X


def assert_equals_the_oracle(model, rows, background):
    explainer = TreeExplainer(model, background)
    for at, values in enumerate(explainer.shap_values(rows)):
        expected = against_each(partial(raw_scores, model), rows[at : at + 1], background)
        assert_allclose(values, expected.mean(axis=1), atol=1e-11)
    assert_allclose(explainer.expected_value, raw_scores(model, background).mean(axis=0), atol=1e-11)


@pytest.mark.filterwarnings("ignore:column 'town' has levels")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_interventional_values_equal_the_oracle_on_categories_and_gaps(model, n_classes):
    adjust(model, **{"n_estimators": 3} if can(model, "n_estimators") else {})
    model.fit(*small_frame(120, 0, n_classes=n_classes))
    assert_equals_the_oracle(model, rows_with_gaps(5, 1), rows_with_gaps(7, 2))


@pytest.mark.parametrize("tree", TREES)
def test_interaction_values_equal_the_oracle_on_categories_and_gaps(tree):
    fitted = tree(max_depth=5, **{"prune": False} if tree is ff.C45Classifier else {}).fit(
        *small_frame(80, 0)
    )
    rows = rows_with_gaps(5, 1)
    for row, values in zip(
        rows.to_numpy(object), TreeExplainer(fitted).shap_interaction_values(rows), strict=True
    ):
        expected = brute_force_interactions(fitted, row)
        assert_allclose(values.reshape(expected.shape), expected, atol=1e-12)


def test_a_column_and_its_views_are_one_player():
    X, read, y = orders()
    tree = ff.DecisionTreeRegressor(max_depth=7, random_state=0).fit(X, y)
    assert {"weekday", "level", "word"} <= set(tree.tree_.view)
    assert_equals_the_oracle(tree, X[:4], X[4:30])
    for row, values in zip(read.to_numpy(), TreeExplainer(tree).shap_interaction_values(X[:2]), strict=False):
        assert_allclose(values, brute_force_interactions(tree, row)[..., 0], atol=1e-11)


def test_interactions_are_symmetric_and_add_up_to_the_values(model):
    X, y = table_for(model, missing=0.1)
    explainer, expected = TreeExplainer(model.fit(X, y)), shap_values(model, X)
    pairs = explainer.shap_interaction_values(X)
    assert_array_equal(explainer.shap_values(X), expected.values)
    assert_array_equal(explainer.expected_value, expected.base_values[0])
    assert_array_equal(pairs, pairs.swapaxes(1, 2))
    assert_allclose(pairs.sum(axis=2), expected.values, atol=1e-12)


def numeric(learner, n_scores=1):
    random = np.random.default_rng(0)
    X = random.integers(0, 64, (300, 11)) / 8
    y = X[:, 0] * X[:, 1] / 8 + X[:, 2] + random.normal(size=300)
    if "Classifier" in learner.__name__:
        y = np.digitize(y, [5, 8][:n_scores])
    elif n_scores > 1:
        y = np.column_stack([y, X[:, 3]])
    return learner(n_estimators=4, random_state=0).fit(X, y), X, y


def assert_same(ours, theirs, atol):
    assert np.shape(ours) == np.shape(theirs)
    assert_allclose(ours, theirs, atol=atol)


@pytest.mark.parametrize(
    ("learner", "n_scores"),
    [
        (ff.RandomForestClassifier, 1),
        (ff.ExtraTreesClassifier, 2),
        (ff.RandomForestRegressor, 1),
        (ff.RandomForestRegressor, 2),
        (ff.GradientBoostingClassifier, 1),
        (ff.GradientBoostingRegressor, 1),
    ],
)
def test_values_and_shapes_are_those_of_shap(shap, learner, n_scores):
    model, X, _ = numeric(learner, n_scores)
    # shap's interventional kernel works in single precision.
    for data, interactions, atol in (None, False, 1e-10), (None, True, 1e-10), (X, False, 1e-5):
        ours, theirs = TreeExplainer(model, data), shap.TreeExplainer(to_sklearn(model), data)
        found, expected = (one(X[:9], interactions=interactions) for one in (ours, theirs))
        assert type(found) is shap.Explanation
        for name in "values", "base_values", "data":
            assert_same(getattr(found, name), getattr(expected, name), atol)
        assert_same(ours.shap_values(X[0]), theirs.shap_values(X[0]), atol)
        assert_same(ours.expected_value, np.squeeze(theirs.expected_value), atol)


@pytest.mark.parametrize(
    ("learner", "model_output"),
    [
        (ff.RandomForestClassifier, "probability"),
        (ff.GradientBoostingClassifier, "probability"),
        (ff.GradientBoostingClassifier, "log_loss"),
        (ff.RandomForestRegressor, "log_loss"),
    ],
)
def test_other_outputs_are_those_of_shap(shap, learner, model_output):
    model, X, y = numeric(learner)
    ours, theirs = TreeExplainer(model, X[:50], model_output), shap.TreeExplainer(to_sklearn(model), X[:50])
    theirs.model.model_output = model_output
    if model_output == "log_loss":  # shap does not know the present names of scikit-learn's losses.
        theirs.model.objective = "binary_crossentropy" if y.dtype.kind == "i" else "squared_error"
    assert_same(ours.shap_values(X[50:70], y[50:70]), theirs.shap_values(X[50:70], y[50:70]), 1e-4)


def test_each_output_adds_up_to_its_prediction(shap, monkeypatch):
    monkeypatch.setattr(_explainer, "PAIRS_A_BLOCK", 1000)
    X, codes = small_frame(90, 0, n_classes=2)
    y = np.array(["no", "yes"])[codes]
    booster = ff.GradientBoostingClassifier(n_estimators=5, loss="exponential").fit(X, y)
    counts = ff.GradientBoostingRegressor(n_estimators=5, loss="poisson").fit(X, 3 * codes)
    isolator = ff.IsolationForest(n_estimators=5, random_state=0).fit(X)
    shares = booster.predict_proba(X)
    for model, target, model_output, expected in [
        (booster, None, "probability", shares[:, 1]),
        (booster, None, "predict_proba", shares),
        (booster, y, "log_loss", -np.log(shares[np.arange(90), codes])),
        (isolator, None, "score_samples", isolator.score_samples(X)),
        (counts, None, "predict", counts.predict(X)),
        (counts, codes, "log_loss", (counts.predict(X) - codes) ** 2),
    ]:
        explainer = TreeExplainer(model, X[:40], model_output)
        found = explainer(X, target)
        assert_same(found.base_values + found.values.sum(axis=1), expected, 1e-9)
        base = explainer.expected_value
        assert_allclose(found.base_values[7], base if target is None else base(target[7]))


@pytest.mark.parametrize("n_background", [1, 150])
def test_a_loss_stretches_the_values_against_each_background_row(shap, n_background):
    X, y = small_frame(200, 0)
    forest, background = ff.RandomForestRegressor(2, random_state=0).fit(X, y), X[:n_background]
    explainer = TreeExplainer(forest, shap.maskers.Independent(background, 150), "log_loss")
    for at in 0, 199:
        row = X[at : at + 1]
        slopes = forest.predict(row) + forest.predict(background) - 2 * y[at]
        expected = (against_each(forest.predict, row, background) * slopes).mean(axis=1)
        assert_allclose(explainer.shap_values(X, y)[at], expected, atol=1e-9)


@pytest.mark.parametrize(("unit", "offset"), [(2.0**-30, 0), (1, 2.0**24)])
def test_a_loss_is_explained_alike_in_any_unit_and_from_any_origin(unit, offset):
    _, X, y = numeric(ff.RandomForestRegressor)
    plain, moved = (
        TreeExplainer(ff.DecisionTreeRegressor(max_depth=4).fit(X, own), X, "log_loss").shap_values(X, own)
        for own in (y, y * unit + offset)
    )
    assert_allclose(moved / unit**2, plain, atol=1e-6)


def test_a_long_background_is_sampled_unless_a_masker_holds_it(shap):
    X, y = small_frame(300, 0)
    forest = ff.RandomForestClassifier(3, random_state=0).fit(X, y)
    whole = TreeExplainer(forest, shap.maskers.Independent(X, max_samples=300)).shap_values(X[:9])
    parts = [TreeExplainer(forest, X[at : at + 100]).shap_values(X[:9]) for at in (0, 100, 200)]
    assert_allclose(whole, np.mean(parts, axis=0), atol=1e-13)
    sampled = TreeExplainer(forest, shap.sample(X, 100))
    assert_array_equal(TreeExplainer(forest, X).shap_values(X[:9]), sampled.shap_values(X[:9]))


@pytest.mark.parametrize("learner", [ff.RandomForestClassifier, ff.GradientBoostingClassifier])
def test_a_tree_limit_explains_the_smaller_model(learner):
    model, X, y = numeric(learner, 2)
    smaller = learner(n_estimators=2, random_state=0).fit(X, y)
    for data in None, X[:9]:
        expected = TreeExplainer(smaller, data).shap_values(X[:9])
        assert_allclose(TreeExplainer(model, data).shap_values(X[:9], tree_limit=2), expected, atol=1e-13)
    expected = TreeExplainer(smaller).shap_interaction_values(X[:9])
    assert_allclose(TreeExplainer(model).shap_interaction_values(X[:9], tree_limit=2), expected, atol=1e-13)


def test_a_path_of_more_columns_than_a_word_has_bits(shap):
    X, random = np.eye(111, 110), np.random.default_rng(0)
    tree = ff.DecisionTreeRegressor().fit(X, random.normal(size=111), random.integers(1, 1000, 111))
    assert tree.get_depth() == 110
    rows = (random.random((40, 110)) < 0.02).astype(float)
    expected = shap.TreeExplainer(to_sklearn(tree), rows[20:]).shap_values(rows[:20])
    assert_allclose(TreeExplainer(tree, rows[20:]).shap_values(rows[:20]), expected, atol=1e-6)
    stretched = TreeExplainer(tree, rows[:1], "log_loss").shap_values(rows, np.zeros(40))
    slopes = tree.predict(rows) + tree.predict(rows[:1])
    assert_allclose(stretched, slopes[:, None] * TreeExplainer(tree, rows[:1]).shap_values(rows), atol=1e-9)


def test_interactions_on_a_path_that_needs_two_batches_of_points(shap):
    X, random = np.eye(35, 34), np.random.default_rng(0)
    tree = ff.DecisionTreeRegressor().fit(X, random.normal(size=35))
    assert tree.get_depth() == 34
    expected = shap.TreeExplainer(to_sklearn(tree)).shap_interaction_values(X[-3:])
    assert_allclose(TreeExplainer(tree).shap_interaction_values(X[-3:]), expected, atol=1e-7)


def test_a_tree_thousands_deep_and_one_with_no_split_are_explained():
    X = np.arange(0, 3000, 97)[:, None]
    for tree in chain(3000), ff.DecisionTreeRegressor().fit(X, np.ones(len(X))):
        scores = raw_scores(tree, X)
        found = TreeExplainer(tree, X[:5]).shap_values(X)[:, 0]
        assert_allclose(found, scores - scores[:5].mean(axis=0), atol=1e-9)
        pairs = TreeExplainer(tree).shap_interaction_values(X)
        assert_array_equal(pairs[:, 0], shap_values(tree, X).values)


def test_the_bits_depend_on_no_thread_count_instruction_set_batch_or_storage(model):
    def both(model, rows, background):
        return TreeExplainer(model).shap_interaction_values(rows), TreeExplainer(
            model, background
        ).shap_values(rows)

    X, y = table_for(model, 150, missing=0.1)
    X[X < 0] = 0
    expected = both(model.set_params(n_jobs=1).fit(X, y), X, X[:20])
    for n_jobs, instructions in enumerate(INSTRUCTION_SETS, 2):
        use_instructions(instructions)
        try:
            for found, own in zip(both(model.set_params(n_jobs=n_jobs), X, X[:20]), expected, strict=True):
                assert_array_equal(found, own)
        finally:
            use_instructions()
    for stored in sparse.csc_array, partial(np.asfortranarray, dtype=np.float32):
        for found, own in zip(both(model, stored(X[7:10]), stored(X[:20])), expected, strict=True):
            assert_array_equal(found, own[7:10])


def test_it_outlasts_a_refit_a_change_to_the_background_and_a_pickle():
    model, X, y = numeric(ff.RandomForestRegressor)
    explainer = TreeExplainer(model, background := X[:9].copy(), "log_loss")
    expected = explainer.shap_values(X, y)
    model.fit(X[:, :2], -y)
    background[:] = 0
    assert_array_equal(pickle.loads(pickle.dumps(explainer)).shap_values(X, y), expected)
    assert_array_equal(explainer.shap_values(X[7], y[7]), expected[7])


def test_a_notebook_shows_no_private_name():
    forest, X, y = numeric(ff.RandomForestRegressor)
    assert repr(TreeExplainer(forest)) == "TreeExplainer(RandomForestRegressor, model_output='raw')"
    for shown in (
        TreeExplainer(forest, X, "log_loss"),
        shap_values(forest, X),
        oob_permutation_importance(forest, X, y),
    ):
        assert not re.search(r"\b_[A-Za-z]|fastforest\.", repr(shown))


def test_only_a_call_needs_shap(monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    model, X, _ = numeric(ff.RandomForestRegressor)
    explainer = TreeExplainer(model, X)
    assert explainer.shap_values(X).shape == X.shape
    with pytest.raises(ImportError, match=r"\.\[shap\]"):
        explainer(X)


def test_values_that_do_not_add_up_are_caught(monkeypatch):
    model, X, _ = numeric(ff.RandomForestRegressor)
    monkeypatch.setattr(_explainer.SummedTrees, "interventional", lambda *_: np.zeros((*X.shape, 1)))
    with pytest.raises(ArithmeticError, match="row 0 add up to"):
        TreeExplainer(model, X).shap_values(X)
    assert not TreeExplainer(model, X).shap_values(X, check_additivity=False).any()


def test_bad_input_is_refused():
    forest, X, y = numeric(ff.RandomForestClassifier)
    booster, multiclass = (numeric(ff.GradientBoostingClassifier, n)[0] for n in (1, 2))
    losses = TreeExplainer(booster, X, "log_loss")
    for attempt, words in [
        (lambda: TreeExplainer(ff.AdaBoostClassifier(n_estimators=2).fit(X, y)), "TreeExplainer cannot"),
        (lambda: TreeExplainer(forest, model_output="margin"), "'model_output' is 'margin'"),
        (lambda: TreeExplainer(forest, model_output="predict"), "has 'raw', 'probability'"),
        (lambda: TreeExplainer(ff.IsolationForest(n_estimators=2).fit(X), X, "predict"), "'score_samples'"),
        (lambda: TreeExplainer(forest, X, "log_loss"), "boosted classifier of two"),
        (lambda: TreeExplainer(booster, model_output="probability"), "needs a background"),
        (lambda: TreeExplainer(multiclass, X, "probability"), "depends on all of its scores"),
        (lambda: TreeExplainer(forest, feature_perturbation="interventional"), "needs a background"),
        (lambda: TreeExplainer(forest, X, feature_perturbation="tree_path_dependent"), "no use for data"),
        (lambda: TreeExplainer(forest, feature_names=["a"]), "11 columns"),
        (lambda: TreeExplainer(forest, X[:, :3]), "has 3 features"),
        (lambda: TreeExplainer(forest, X[:0]), "0 sample|no rows"),
        (lambda: TreeExplainer(forest, X).shap_interaction_values(X), "without data"),
        (lambda: TreeExplainer(forest).shap_values(X, approximate=True), "only exact"),
        (lambda: TreeExplainer(forest).shap_values(X, tree_limit=0), "'tree_limit' is 0"),
        (lambda: losses.shap_values(X), "Pass y"),
        (lambda: losses.shap_values(X, y + 1), "never saw: 2"),
        (lambda: losses.shap_values(X, np.column_stack([y, y])), "2 columns"),
    ]:
        with pytest.raises(ValueError, match=words):
            attempt()
    with pytest.raises(NotFittedError):
        TreeExplainer(ff.DecisionTreeRegressor())


def interrupt_explaining():
    forest = ff.RandomForestRegressor(10, n_jobs=2, random_state=0)
    X, y = table_for(forest, 10_000)
    rows = np.tile(X, (30, 1))
    interrupt(partial(TreeExplainer(forest.fit(X, y)).shap_interaction_values, rows), "shapley.pyx")
    explainer = TreeExplainer(forest, X)
    interrupt(partial(explainer.shap_values, rows, check_additivity=False), "interventional.pyx")
    assert_allclose(
        explainer.expected_value + explainer.shap_values(X[:3]).sum(axis=1), forest.predict(X[:3])
    )


def test_ctrl_c_stops_it():
    in_child(interrupt_explaining)
