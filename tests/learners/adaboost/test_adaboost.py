import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification, make_friedman1
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from support.choices import ADABOOST_LOSSES
from support.model_files import messy_frame, messy_target
from support.tables import column
from support.trees import assert_same_trees

import fastforest
from fastforest import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
)
from fastforest._model import nodes, tables
from fastforest.export import explain_split, export_graphviz, export_rules, export_text

BOOSTERS = pytest.mark.parametrize("booster", [AdaBoostClassifier, AdaBoostRegressor])
OUR_TREES = [
    DecisionTreeClassifier(max_depth=1),
    DecisionTreeClassifier(max_depth=3, criterion="entropy", class_weight={"no": 2}),
    ID3Classifier(max_depth=2),
    C45Classifier(max_depth=2, min_samples_leaf=8),
]


def clusters(n_classes=2, n_rows=400):
    X, y = make_classification(n_rows, 6, n_informative=4, n_classes=n_classes, flip_y=0.1, random_state=0)
    return X.astype(np.float32), y


def uneven(n_rows):
    return np.random.default_rng(0).uniform(0.2, 3, n_rows)


@pytest.mark.parametrize(
    ("n_classes", "depth", "rate", "weighted"), [(2, 1, 1.0, False), (4, 1, 0.5, True), (3, 2, 1.3, True)]
)
def test_samme_has_scikit_learns_weights_errors_and_answers(n_classes, depth, rate, weighted):
    X, y = clusters(n_classes)
    weights, settings = uneven(len(y)) if weighted else None, {"n_estimators": 25, "learning_rate": rate}
    ours = AdaBoostClassifier(DecisionTreeClassifier(max_depth=depth), **settings).fit(X, y, weights)
    peer_tree = sklearn.tree.DecisionTreeClassifier(max_depth=depth)
    theirs = sklearn.ensemble.AdaBoostClassifier(peer_tree, random_state=0, **settings).fit(X, y, weights)
    for name in "estimator_weights_", "estimator_errors_", "feature_importances_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-9)
    for name in "predict", "decision_function", "predict_proba", "predict_log_proba":
        assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), rtol=1e-9, atol=1e-12)
    for name in "staged_predict", "staged_decision_function", "staged_predict_proba":
        assert_allclose(list(getattr(ours, name)(X)), list(getattr(theirs, name)(X)), rtol=1e-9, atol=1e-12)
    assert_allclose(list(ours.staged_score(X, y, weights)), list(theirs.staged_score(X, y, weights)))


@pytest.mark.parametrize("loss", ADABOOST_LOSSES)
def test_r2_scores_as_scikit_learns_does(loss):
    X, y = make_friedman1(1500, 6, noise=1, random_state=0)

    def mean_score(kind):
        models = (kind(n_estimators=20, loss=loss, random_state=seed) for seed in range(4))
        return np.mean([model.fit(X[:600], y[:600]).score(X[600:], y[600:]) for model in models])

    assert mean_score(AdaBoostRegressor) == pytest.approx(
        mean_score(sklearn.ensemble.AdaBoostRegressor), abs=0.025
    )


@pytest.mark.parametrize("estimator", [None, LinearRegression()], ids=str)
@pytest.mark.parametrize("loss", ADABOOST_LOSSES)
def test_r2_follows_druckers_formulas(estimator, loss):
    formula = {"linear": abs, "square": np.square, "exponential": lambda e: 1 - np.exp(-e)}[loss]
    X, y = make_friedman1(200, 5, noise=1, random_state=0)
    weights = uneven(200)
    model = AdaBoostRegressor(estimator, n_estimators=8, learning_rate=0.7, loss=loss, random_state=0)
    answers = np.array([member.predict(X) for member in model.fit(X, y, weights)])
    for index, errors in enumerate(abs(answers - y)):
        losses = formula(errors / errors.max())
        mean = np.average(losses, weights=weights)
        assert model.estimator_errors_[index] == pytest.approx(mean, rel=1e-9)
        assert model.estimator_weights_[index] == pytest.approx(0.7 * np.log((1 - mean) / mean), rel=1e-9)
        weights = weights * (mean / (1 - mean)) ** (0.7 * (1 - losses))
    stages = list(model.staged_predict(X))
    for count, stage in enumerate(stages, 1):
        shares = model.estimator_weights_[:count] / model.estimator_weights_[:count].sum()
        assert (shares @ (answers[:count] < stage) < 0.5).all()
        assert (shares @ (answers[:count] <= stage) >= 0.5).all()
    assert_array_equal(model.predict(X), stages[-1])
    assert list(model.staged_score(X, y))[-1] == model.score(X, y)


def test_r2_draws_rows_in_proportion_to_their_weights():
    y = np.repeat([0.0, 1.0, 50.0], 4000)
    model = AdaBoostRegressor(n_estimators=1, random_state=0)
    model.fit(np.zeros((len(y), 1)), y, np.repeat([3, 1, 0], 4000))
    assert model.predict([[0]]) == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("tree", OUR_TREES, ids=str)
def test_each_member_is_the_single_tree_of_its_rounds_weights(tree, tmp_path):
    X, y, weights = messy_frame(), messy_target(tree), uneven(120)
    if tree.max_depth == 3:  # Below the root, a single CART tree would order the levels afresh.
        X = X.select_dtypes(exclude=["object", "string", "category"])
    model, total = AdaBoostClassifier(tree, n_estimators=4).fit(X, y, weights), weights.sum()
    tally = np.zeros((120, 3))
    for member, vote, error in zip(model, model.estimator_weights_, model.estimator_errors_, strict=True):
        predicted = clone(tree).fit(X, y, weights).predict(X)
        assert_array_equal(member.predict(X), predicted)
        assert error == pytest.approx(np.average(predicted != y, weights=weights))
        tally += vote * (predicted[:, None] == model.classes_)
        weights = weights * np.exp(vote * (predicted != y))
        weights *= total / weights.sum()
    assert_array_equal(model.predict(X), model.classes_[tally.argmax(axis=1)])
    assert_array_equal(model.predict_proba(X), list(model.staged_predict_proba(X))[-1])

    model.save(tmp_path / "model")
    loaded = fastforest.load(tmp_path / "model")
    assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    assert type(loaded[-1]) is type(tree)
    assert export_text(loaded[-1]) == export_text(model[-1])
    assert export_graphviz(model[0]).startswith("digraph")
    assert export_rules(model[0])
    assert explain_split(model, X, y, tree=0, sample_weight=uneven(120)).chosen.gain > 0


def test_ties_between_columns_go_to_the_first():
    X, y = clusters()
    assert not AdaBoostClassifier().fit(np.hstack([X, X]), y).feature_importances_[6:].any()


def test_a_members_random_state_grows_it_again():
    X, y = clusters()
    tree = DecisionTreeClassifier(max_depth=3, splitter="random", max_features=2)
    model = AdaBoostClassifier(tree, n_estimators=3, random_state=0).fit(X, y)
    assert len({member.random_state for member in model}) == 3
    assert_same_trees(clone(model[0]).fit(X, y), model[0])


@BOOSTERS
def test_a_perfect_first_member_is_the_last(booster):
    X, y = column(*[0, 1] * 20), [0, 1] * 20
    model = booster(n_estimators=3, random_state=0).fit(X, y)
    assert (len(model), model.predict(X).tolist()) == (1, y)
    assert (model.estimator_weights_.tolist(), model.estimator_errors_.tolist()) == ([1, 0, 0], [0, 1, 1])


@pytest.mark.parametrize("n_classes", [2, 3, 7])
def test_a_first_classifier_no_better_than_chance_is_an_error(n_classes):
    with pytest.raises(ValueError, match=r"no better than chance.*max_depth=3"):
        AdaBoostClassifier().fit(np.zeros((3 * n_classes, 1)), np.arange(3 * n_classes) % n_classes)


def test_a_later_member_no_better_than_chance_is_dropped():
    assert len(AdaBoostClassifier().fit(np.zeros((10, 1)), [0] * 7 + [1] * 3)) == 1


def test_a_weak_first_regressor_stands_alone():
    model = AdaBoostRegressor(random_state=0).fit(np.zeros((200, 1)), [0, 1] * 100)
    assert (len(model), model.estimator_weights_[0]) == (1, 1)
    assert model.estimator_errors_[0] >= 0.5
    assert model.predict([[0]]) == pytest.approx(0.5, abs=0.1)


@BOOSTERS
@pytest.mark.parametrize(("n_rounds", "rate"), [(2000, 1.0), (100, 3), (20, 1e4), (20, 1e308), (20, 5e-324)])
def test_long_or_violent_boosting_stays_finite(booster, n_rounds, rate):
    X, y = clusters(n_rows=100)
    model = booster(n_estimators=n_rounds, learning_rate=rate, random_state=0).fit(X, y)
    answers = getattr(model, "predict_log_proba", model.predict)(X)
    for figures in answers, model.estimator_weights_, model.estimator_errors_, model.feature_importances_:
        assert np.isfinite(figures).all()
    if booster is AdaBoostClassifier and rate == 1:
        assert (len(model), model.score(X, y)) == (2000, 1)


@BOOSTERS
def test_rows_of_weight_zero_have_no_say_even_as_a_class_or_an_outlier(booster):
    X, y = clusters()
    kept = np.arange(len(y)) % 5 > 0
    with_them = booster(n_estimators=8, random_state=0).fit(X, np.where(kept, y, 1000), kept * 1e280)
    without = booster(n_estimators=8, random_state=0).fit(X[kept], y[kept])
    assert_allclose(with_them.estimator_weights_, without.estimator_weights_)
    assert_allclose(with_them.predict(X), without.predict(X))


def test_an_id_column_is_not_memorised():
    X, y = clusters(n_rows=1200)
    frame = pd.DataFrame(X).add_prefix("x")
    plain, with_id = (
        AdaBoostClassifier(random_state=0).fit(table[:800], y[:800]).score(table[800:], y[800:])
        for table in (frame, frame.assign(id=[f"row {row}" for row in range(1200)]))
    )
    assert with_id == pytest.approx(plain, abs=0.02)


@pytest.mark.parametrize(
    "settings",
    [
        {"categorical_features": [0]},
        {"estimator": DecisionTreeClassifier(max_depth=1, categorical_features=[0])},
        {
            "estimator": DecisionTreeClassifier(max_depth=1, categorical_features=[0]),
            "categorical_features": None,
        },
    ],
    ids=["ours", "the tree's", "the tree's, and None"],
)
def test_marked_columns_are_split_as_categories(settings):
    X = column(*range(8)).repeat(3, axis=0)
    assert (
        AdaBoostClassifier(n_estimators=1, **settings).fit(X, y := np.isin(X[:, 0], [0, 3, 5])).score(X, y)
        == 1
    )


@BOOSTERS
def test_taking_rows_in_blocks_changes_nothing(booster, monkeypatch):
    X, y = clusters(4)
    tree = (DecisionTreeClassifier if booster is AdaBoostClassifier else DecisionTreeRegressor)(max_depth=5)
    model = booster(tree, n_estimators=5, random_state=0)
    whole = model.fit(X, y).predict(X)
    for module in (tables, nodes):
        monkeypatch.setattr(module, "CELLS_AT_ONCE", 30)
    assert_array_equal(model.fit(X, y).predict(sparse.csc_array(X)), whole)


def test_any_classifier_is_boosted_as_in_scikit_learn_and_pickles_but_is_not_saved(tmp_path):
    X, codes = clusters(3)
    X, y = pd.DataFrame(X.astype(float)).add_prefix("x"), np.array(["oak", "ash", "elm"])[codes]
    ours = AdaBoostClassifier(GaussianNB(), n_estimators=5).fit(X, y)
    theirs = sklearn.ensemble.AdaBoostClassifier(GaussianNB(), n_estimators=5).fit(X, y)
    assert_allclose(ours.estimator_weights_, theirs.estimator_weights_, rtol=1e-9)
    restored = pickle.loads(pickle.dumps(ours))
    assert_allclose(restored.predict_proba(X[X.columns[::-1]]), theirs.predict_proba(X), rtol=1e-9)
    assert_array_equal(restored.predict(X), theirs.predict(X))
    assert not hasattr(ours, "feature_importances_")
    with pytest.raises(TypeError, match=r"GaussianNB.*pickle"):
        ours.save(tmp_path / "model")


def test_a_forest_can_be_boosted_on_a_messy_frame():
    forest = fastforest.RandomForestRegressor(3, max_depth=3)
    model = AdaBoostRegressor(forest, n_estimators=3, random_state=0)
    X, y = messy_frame(), messy_target(model)
    assert model.fit(X, y).score(X, y) > 0.7
    assert model.feature_importances_.sum() == pytest.approx(1)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), clone(model).fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (AdaBoostClassifier(KNeighborsClassifier()), "sample_weight"),
        (AdaBoostClassifier(DecisionTreeRegressor()), "Use AdaBoostRegressor"),
        (AdaBoostRegressor(C45Classifier()), "Use AdaBoostClassifier"),
        (AdaBoostClassifier(DecisionTreeClassifier), "'estimator'"),
        (AdaBoostClassifier(DecisionTreeClassifier(max_depth=0)), "'max_depth'"),
        (AdaBoostClassifier(GaussianNB(), categorical_features=[0]), "no such parameter"),
        (AdaBoostClassifier(learning_rate=0), "'learning_rate'"),
        (AdaBoostRegressor(loss="huber"), "'loss'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_settings_that_cannot_work_are_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*clusters())


@BOOSTERS
def test_verbose_shows_a_bar(booster, capfd):
    booster(n_estimators=3, verbose=1).fit(*clusters())
    assert "3/3" in capfd.readouterr().err


@BOOSTERS
def test_a_large_table_gives_the_same_bits_on_1_2_and_5_threads(booster):
    X, y = clusters(n_rows=20_000)
    models = [booster(n_estimators=4, random_state=0, n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2, 5)]
    assert len({getattr(model, "predict_proba", model.predict)(X).tobytes() for model in models}) == 1
    assert len({model.estimator_errors_.tobytes() for model in models}) == 1
