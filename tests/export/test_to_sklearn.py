import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags
from support.export_tables import chain
from support.learners import needs, outputs, peer_of, variant

import fastforest as ff
from fastforest.export import to_sklearn


def table(model, n_classes=3, seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(120, 4)).round(1), columns=list("abcd"))
    y = X["a"] + X["b"] * X["c"] + random.normal(size=len(X)) / 3
    X["d"] = X["d"] > 0
    labels = np.array(["x", "yy", "zzz"])[pd.qcut(y, n_classes, labels=False)]
    return X, labels if is_classifier(model) else y.to_numpy()


def assert_same(model, X):
    converted, rounded = to_sklearn(model), X.astype(np.float32)
    assert_allclose(outputs(converted, X), outputs(model, rounded), rtol=1e-12, atol=1e-12)
    if is_classifier(model):
        assert_array_equal(converted.predict(X), model.predict(rounded))
    return converted


@needs("namesake", "converts")
@pytest.mark.filterwarnings("error")
def test_the_namesake_predicts_the_same_and_stands_alone(learner):
    X, y = table(learner)
    converted = assert_same(learner.fit(X, y), table(learner, seed=1)[0])
    assert type(converted) is type(peer_of(learner))
    assert converted.feature_names_in_.tolist() == list("abcd")
    if hasattr(converted, "feature_importances_"):
        assert_allclose(converted.feature_importances_, learner.feature_importances_, atol=1e-9)
    pickled = pickle.dumps(converted)
    assert b"fastforest" not in pickled
    assert_array_equal(pickle.loads(pickled).predict(X), converted.predict(X))
    assert clone(converted).fit(X, y).score(X, y) > 0.3


def public_attributes(model):
    return {name for name in dir(model) if not name.startswith("_") and hasattr(model, name)}


@needs("namesake", "converts")
@pytest.mark.filterwarnings("ignore:divide by zero", "ignore:X .*feature names")  # As scikit-learn's own do.
def test_it_has_all_that_a_model_fitted_by_scikit_learn_has(learner):
    X, y = table(learner)
    X = X.astype(np.float32)
    converted = to_sklearn(learner.fit(X, y))
    peer = clone(converted).fit(X, y)
    assert vars(peer).keys() <= vars(converted).keys()
    assert public_attributes(peer) <= public_attributes(converted)
    for name in sorted(public_attributes(peer)):
        if name.startswith(("predict", "staged_predict", "staged_decision", "decision_function", "apply")):
            ours, theirs = (np.array(list(getattr(model, name)(X))) for model in (converted, peer))
            assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind), name
    if hasattr(peer, "estimators_"):
        ours, theirs = (np.array(model.estimators_, object).flat[0] for model in (converted, peer))
        assert type(ours) is type(theirs)
        assert vars(theirs).keys() <= vars(ours).keys()


@needs("namesake", "bootstrap")
@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("weights", [None, np.arange(120) % 3], ids=["unweighted", "weighted"])
def test_the_bags_are_the_models_own(learner, bootstrap, weights):
    converted = to_sklearn(learner.set_params(bootstrap=bootstrap).fit(*table(learner), weights))
    for copy in converted, converted, deepcopy(converted), pickle.loads(pickle.dumps(converted)):
        assert_array_equal(copy.estimators_samples_, learner.estimators_samples_)


@needs("namesake", "bootstrap")
def test_a_refit_has_scikit_learns_bags(learner):
    X, y = table(learner)
    converted = to_sklearn(learner.set_params(oob_score=True, n_estimators=30).fit(X, y))
    fresh = clone(converted).fit(X[:80], y[:80])
    assert_array_equal(converted.fit(X[:80], y[:80]).estimators_samples_, fresh.estimators_samples_)
    assert converted.oob_score_ == fresh.oob_score_


@needs("namesake", "converts", "warm_start")
def test_scikit_learn_can_add_trees(learner):
    X, y = table(learner)
    converted = to_sklearn(learner.fit(X, y))
    first = np.array(converted.estimators_, object).flat[0]
    converted.set_params(warm_start=True, n_estimators=len(converted) + 2).fit(X, y)
    assert len(converted) == len(learner.estimators_) + 2
    assert np.array(converted.estimators_, object).flat[0] is first


@pytest.mark.parametrize("max_features", ["sqrt", None])
def test_bagging_gets_parameters_that_scikit_learn_takes(max_features):
    model = ff.BaggingRegressor(n_estimators=30, max_features=max_features, oob_score=lambda *_: 0.0)
    X, y = table(model)
    refitted = clone(to_sklearn(model.fit(X, y))).fit(X, y)
    assert len(refitted.estimators_features_[0]) == len(model.estimators_features_[0])


@needs("namesake", "converts")
def test_missing_values_go_the_same_way_or_are_refused(learner):
    X, y = table(learner)
    X = X.astype(float).mask(np.random.default_rng(0).random(X.shape) < 0.2)
    learner.fit(X, y)
    if get_tags(peer_of(learner)).input_tags.allow_nan:
        assert_same(learner, X)
    else:
        with pytest.raises(ValueError, match="learned from missing values"):
            to_sklearn(learner)


@needs("converts", "namesake", "several_outputs")
def test_several_outputs(learner):
    X, y = table(learner)
    learner.fit(X, pd.DataFrame({"first": X["d"] * 1, "second": y}))
    if isinstance(learner, ff.BaggingClassifier):
        with pytest.raises(ValueError, match="has 2 outputs"):
            to_sklearn(learner)
    else:
        assert_array_equal(to_sklearn(learner).predict(X), learner.predict(X.astype(np.float32)))


@pytest.mark.parametrize(
    "model",
    [
        *(ff.GradientBoostingRegressor(loss=loss) for loss in ("absolute_error", "huber", "quantile")),
        ff.GradientBoostingRegressor(init="zero", subsample=0.5),
        ff.GradientBoostingClassifier(loss="exponential"),
        ff.GradientBoostingClassifier(split_gain="newton", max_bins=16),
        ff.BaggingClassifier(max_features=3, bootstrap_features=True),
        ff.RandomForestRegressor(monotonic_cst={"a": 1}),
        ff.AdaBoostRegressor(ff.DecisionTreeRegressor(monotonic_cst={"a": 1})),
    ],
    ids=repr,
)
def test_other_settings(model):
    X, y = table(model, n_classes=2)
    assert_same(variant(model, n_estimators=4, random_state=0).fit(X, y), X)


def test_a_rate_changed_by_a_warm_start():
    model = ff.GradientBoostingRegressor(n_estimators=3, warm_start=True)
    X, y = table(model)
    assert_same(model.fit(X, y).set_params(n_estimators=6, learning_rate=0.7).fit(X, y), X)


def test_a_boosted_score_of_zero_goes_to_the_first_class():
    model = ff.GradientBoostingClassifier(n_estimators=2).fit([[0], [0]], ["a", "b"])
    assert to_sklearn(model).predict([[0]]).tolist() == ["a"]


@pytest.mark.parametrize("values", [(1, 2), (0.1, 0.3), (0.6, 0.8), (-np.inf, 0), (0, np.inf), (3e7, 5e9)])
def test_float32_on_and_beside_a_threshold(values):
    tree = ff.DecisionTreeRegressor().fit(np.c_[[*values, 7e9 if values[1] == 5e9 else values[1]]], [0, 1, 2])
    nearest = np.float32(np.clip(tree.tree_.threshold[0], -1e30, 1e30))
    assert_same(tree, np.c_[[np.nextafter(nearest, -np.inf), nearest, np.nextafter(nearest, np.inf)]])


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([20250103, 20250104], "whole numbers that float32 merges"),
        ([1 + 1e-10, 1 + 2e-10, 1 + 3e-10], "no float32 between"),
        ([1.7e308, 1.79e308], "outside float32's range"),
        ([1e-60, 2e-60], "outside float32's range"),
        (["a", "b"], "holds text"),
        (pd.Categorical([1, 2]), "is a category"),
        (pd.to_datetime(["2025-01-01", "2025-01-02"]), "holds timestamps"),
    ],
)
def test_a_column_that_cannot_be_carried_is_named(values, words):
    tree = ff.DecisionTreeClassifier().fit(pd.DataFrame({"it": values}), range(len(values)))
    with pytest.raises(ValueError, match=f"column 'it'.*{words}"):
        to_sklearn(tree)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (ff.ID3Classifier(), "has no ID3Classifier"),
        (ff.BaggingClassifier(ff.C45Classifier(), 2), "has no C45Classifier"),
        (ff.HistGradientBoostingRegressor(max_iter=2), "histogram boosting"),
        (ff.GradientBoostingRegressor(loss="poisson", n_estimators=2), "loss='poisson'"),
    ],
)
def test_what_scikit_learn_lacks_is_refused(model, words):
    with pytest.raises(ValueError, match=words):
        to_sklearn(model.fit([[0], [1]], [0, 1]))


def test_scikit_learn_prints_it():
    tree = ff.DecisionTreeClassifier().fit([[1], [2]], ["no", "yes"])
    lines = sklearn.tree.export_text(to_sklearn(tree)).splitlines()
    assert lines[:2] == ["|--- feature_0 <= 1.50", "|   |--- class: no"]


def test_a_tree_thousands_deep():
    assert assert_same(chain(2000), np.c_[:2001]).get_depth() == 2000


@pytest.mark.parametrize(
    "model", [ff.RandomForestRegressor(5), ff.GradientBoostingClassifier(n_estimators=5)], ids=repr
)
def test_shap_explains_it(model):
    import shap

    X, y = table(model, n_classes=2)
    X = X.astype(np.float32)
    explained = shap.TreeExplainer(to_sklearn(model.fit(X, y)))(X)
    wanted = getattr(model, "decision_function", model.predict)(X)
    assert_allclose(explained.values.sum(axis=1) + explained.base_values, wanted, atol=1e-9)


def test_adaboost_with_a_class_of_no_weight_is_refused():
    X, y = table(model := ff.AdaBoostClassifier(n_estimators=3))
    with pytest.raises(ValueError, match="a class that had no weight"):
        to_sklearn(model.fit(X, y, y != "yy"))
