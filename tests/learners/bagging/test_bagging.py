"""Bagging draws rows and columns, for our own trees and for any other estimator."""

import pickle

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import ExtraTreeClassifier
from sklearn.utils.estimator_checks import check_estimator
from support.learners import outputs, peer_of, recent_peer, variant
from support.model_files import messy_frame, messy_target
from support.trees import assert_same_trees, bag_counts

import fastforest
from fastforest import (
    BaggingClassifier,
    BaggingRegressor,
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
)
from fastforest.export import explain_split, export_graphviz, export_rules, export_text

X, CODES = load_iris(return_X_y=True)
Y = np.array(["a", "b", "c"])[CODES]
TREES = [
    DecisionTreeClassifier(),
    DecisionTreeClassifier(splitter="random"),
    ID3Classifier(),
    C45Classifier(),
]
OTHERS = [GaussianNB(), KNeighborsClassifier(), RidgeClassifier(), ExtraTreeClassifier()]


def each(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=repr)


def bagging(estimator=None, n_estimators=6, **params):
    return BaggingClassifier(estimator, n_estimators, random_state=0, **params)


def shares_by_member(model, table):
    for member, columns in zip(model, model.estimators_features_, strict=True):
        own = table.iloc[:, columns] if hasattr(table, "iloc") else table[:, columns]
        yield (
            member.predict_proba(own) if hasattr(member, "predict_proba") else np.eye(3)[member.predict(own)]
        )


class Recorder(RegressorMixin, BaseEstimator):
    """It takes no weights, and keeps what it was given."""

    def fit(self, X, y, tag=None):
        self.X_, self.y_, self.tag_ = X, y, tag
        return self

    def predict(self, X, shift=0):
        return np.full(X.shape[0], self.y_.mean() + shift)


@pytest.mark.parametrize("replace", [False, True])
def test_rows_and_columns_are_drawn_as_asked(replace):
    model = bagging(None, 200, max_samples=0.5, max_features=3, bootstrap=replace, bootstrap_features=replace)
    model.fit(X, Y)
    for draws, size in (model.estimators_samples_, 75), (model.estimators_features_, 3):
        assert {len(own) for own in draws} == {size}
        assert any(len(set(own)) < size for own in draws) == replace
    assert_allclose(np.bincount(np.concatenate(model.estimators_features_)), 150, atol=35)
    roots = [member.tree_.n_node_samples[0] for member in model]
    assert roots == [len(set(own)) for own in model.estimators_samples_]


@each(TREES + OTHERS)
def test_predictions_in_and_out_of_bag_average_the_members_on_their_own_columns(estimator):
    model = bagging(estimator, 25, max_features=3, bootstrap_features=True, oob_score=True).fit(X, Y)
    shares, unseen = np.array(list(shares_by_member(model, X))), bag_counts(model, len(X)) == 0
    assert_allclose(model.predict_proba(X), shares.mean(axis=0), atol=1e-12)
    assert_allclose(np.exp(model.predict_log_proba(X)), shares.mean(axis=0), atol=1e-12)
    expected = (shares * unseen[..., None]).sum(axis=0) / unseen.sum(axis=0)[:, None]
    assert_allclose(model.oob_decision_function_, expected, atol=1e-12)
    assert model.oob_score_ > 0.75
    assert model.score(X, Y) > 0.75


@each(TREES)
@pytest.mark.parametrize("replace", [False, True])
def test_trees_on_some_columns_of_a_messy_frame_predict_save_and_export(estimator, replace, tmp_path):
    model, frame = bagging(estimator, max_features=5, bootstrap_features=replace), messy_frame()
    y, later = messy_target(model), messy_frame(60, 500)
    model.fit(frame, y).save(tmp_path / "model")
    expected = model.predict_proba(later)
    for same in model, fastforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_allclose(np.mean(list(shares_by_member(same, later)), axis=0), expected, atol=1e-12)
    for position, (member, columns) in enumerate(zip(model, model.estimators_features_, strict=True)):
        assert type(member) is type(estimator)
        assert member.feature_names_in_.tolist() == frame.columns[columns].tolist()
        assert_array_equal(pickle.loads(pickle.dumps(member)).predict(later), member.predict(later))
        assert member.feature_names_in_[member.tree_.feature[0]] in export_text(member)
        assert export_rules(member)
        assert export_graphviz(member)
        assert "not the rows" not in str(explain_split(model, frame, y, tree=position))


@each([C45Classifier(confidence=0.1), ID3Classifier(max_depth=2)])
def test_a_member_is_the_single_tree_of_its_rows_and_columns(estimator):
    model = bagging(estimator, max_features=2, bootstrap=False, max_samples=100).fit(X, Y)
    for at, counts in enumerate(bag_counts(model, len(X))):
        single = clone(estimator).fit(X[:, model.estimators_features_[at]], Y, counts)
        assert_array_equal(model[at].tree_.feature, single.tree_.feature)
        assert_allclose(model[at].tree_.value, single.tree_.value)
        assert explain_split(model, X, Y, tree=at).chosen.gain > 0


def test_a_trees_max_features_is_a_share_of_the_columns_that_it_drew():
    model = bagging(DecisionTreeClassifier(max_features=0.5), max_features=2).fit(X, Y)
    assert model[0].max_features_ == 1


def test_constraints_and_marks_name_the_whole_tables_columns():
    table = np.column_stack([X, CODES])
    tree = DecisionTreeRegressor(monotonic_cst=[0, 0, -1, 0, 0])
    model = BaggingRegressor(tree, 20, max_features=2, categorical_features=[4], random_state=0)
    model.fit(table, X[:, 2])
    assert (model.predict(table + np.eye(5)[2]) <= model.predict(table)).all()
    for member, columns in zip(model, model.estimators_features_, strict=True):
        assert member.monotonic_cst == [-int(column == 2) for column in columns]
        assert member.categorical_features == ([1] if 4 in columns else [])
        clone(member).fit(table[:, columns], X[:, 2])
    assert any(member.tree_.is_categorical.any() for member in model)


@each([None, C45Classifier(), ExtraTreeClassifier(), KNeighborsClassifier()])
def test_steps_workers_pickles_and_the_progress_bar_change_nothing(estimator, capfd):
    model = bagging(estimator, 7, max_features=2, n_jobs=1)
    stepwise = variant(model, n_estimators=3, warm_start=True, n_jobs=2, verbose=1)
    with joblib.parallel_config("threading"):
        stepwise = pickle.loads(pickle.dumps(stepwise.fit(X, Y))).set_params(n_estimators=7).fit(X, Y)
    assert "4/4" in capfd.readouterr().err
    assert_array_equal(outputs(stepwise, X), outputs(model.fit(X, Y), X))
    if not isinstance(estimator, ExtraTreeClassifier | KNeighborsClassifier):
        assert_same_trees(stepwise, model)


def test_a_pipeline_gets_the_users_frame_with_its_columns_matched_by_name():
    frame = pd.DataFrame(
        {"size": X[:, 2], "width": X[:, 3], "kind": np.where(X[:, 0] > 5.5, "long", "short")}
    )
    text = make_column_selector(dtype_exclude="number")
    encoder = make_column_transformer((OneHotEncoder(), text), remainder="passthrough")
    model = bagging(make_pipeline(encoder, KNeighborsClassifier()), max_features=2).fit(frame, Y)
    assert model.score(frame, Y) > 0.9
    assert_array_equal(model.predict(frame.iloc[:, ::-1].assign(extra=0)), model.predict(frame))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, sparse.csr_array, sparse.csc_matrix])
def test_a_member_gets_its_rows_and_columns_in_the_users_own_kind_of_table(make):
    table = make(X if "sparse" in make.__module__ else dict(zip("abcd", X.T, strict=True)))
    model = BaggingRegressor(Recorder(), 2, max_features=2, random_state=0).fit(table, CODES)
    for member, rows, columns in zip(
        model, model.estimators_samples_, model.estimators_features_, strict=True
    ):
        assert type(member.X_) is type(table)
        assert_array_equal(member.X_.toarray() if sparse.issparse(table) else member.X_, X[rows][:, columns])
        assert_array_equal(member.y_, CODES[rows])
    assert model.predict(table).shape == (150,)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_a_trees_class_weight_counts_once_as_sample_weight_does(bootstrap):
    by_class = bagging(C45Classifier(class_weight={"a": 3}), bootstrap=bootstrap, max_samples=100).fit(X, Y)
    by_row = bagging(C45Classifier(), bootstrap=bootstrap, max_samples=100).fit(
        X, Y, np.where(Y == "a", 3, 1)
    )
    assert_array_equal(by_class.predict_proba(X), by_row.predict_proba(X))
    assert by_class[0].tree_.value[0, 0, 0] == pytest.approx(0.6, abs=0.12)


def test_a_member_that_takes_weights_gets_its_counts_of_draws():
    weights = np.arange(150) % 4
    model = BaggingRegressor(LinearRegression(), 2, random_state=0).fit(X, CODES, weights)
    for member, counts in zip(model, bag_counts(model, 150), strict=True):
        assert_allclose(member.coef_, LinearRegression().fit(X, CODES, counts).coef_)


def test_weights_become_repeats_for_a_member_that_takes_none():
    model = BaggingRegressor(Recorder(), 40, random_state=0).fit(X, CODES, np.array([0, 1, 3])[CODES])
    assert {(len(member.y_), member.y_.min()) for member in model} == {(100, 1)}
    assert model.predict(X[:1]) == pytest.approx(1.75, abs=0.03)


def test_a_member_that_missed_a_class_gives_it_no_share():
    model = bagging(KNeighborsClassifier(1), 30, max_samples=2).fit(X, Y)
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.predict(X[:1]) == "a"


def test_decision_function_is_the_members_mean_if_they_have_one():
    model = bagging(RidgeClassifier()).fit(X, Y)
    assert_allclose(model.decision_function(X), np.mean([own.decision_function(X) for own in model], axis=0))
    assert not hasattr(bagging(), "decision_function")
    assert not hasattr(model, "feature_importances_")


def test_keywords_are_routed_to_the_members():
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        BaggingRegressor(Recorder()).fit(X, CODES, tag=CODES)
    with sklearn.config_context(enable_metadata_routing=True):
        recorder = Recorder().set_fit_request(tag=True).set_predict_request(shift=True)
        model = BaggingRegressor(recorder, 2).fit(X, CODES, tag=np.arange(150))
        assert_array_equal(model[1].tag_, model.estimators_samples_[1])
        assert_allclose(model.predict(X, shift=2), model.predict(X) + 2)


def test_other_estimators_are_pickled_but_not_saved(tmp_path):
    model = BaggingRegressor(Ridge(), 30, oob_score=True, random_state=0).fit(X[:, :2], X[:, 2:])
    assert_array_equal(pickle.loads(pickle.dumps(model)).oob_prediction_, model.oob_prediction_)
    for estimator in Ridge(), None:
        with pytest.raises(TypeError, match=r"Ridge.*pickle"):
            model.set_params(estimator=estimator).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"max_features": 5}, "only 4 columns"),
        ({"max_samples": 151, "bootstrap": False}, "without replacement"),
        ({"oob_score": True, "bootstrap": False}, "bootstrap"),
        ({"estimator": GaussianNB}, "estimator object"),
        ({"estimator": ID3Classifier(max_depth=0)}, "max_depth"),
        ({"estimator": GaussianNB(), "categorical_features": [0]}, "categorical_features"),
        ({"estimator": ID3Classifier(), "warm_start": True, "n_estimators": 9}, "DecisionTreeClassifier"),
    ],
)
def test_settings_that_cannot_work_are_refused_and_leave_the_model(settings, words):
    model = bagging().fit(X, Y)
    expected = model.predict_proba(X)
    with pytest.raises(ValueError, match=words):
        model.set_params(**settings).fit(X, Y)
    assert_array_equal(model.predict_proba(X), expected)


def test_a_grid_search_reaches_the_trees_parameters():
    search = GridSearchCV(bagging(DecisionTreeClassifier()), {"estimator__max_depth": [1, 3]}, cv=2)
    assert search.fit(X, Y).best_estimator_[0].get_depth() > 1


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [bagging(GaussianNB(), 2), BaggingRegressor(Ridge(), 2)], ids=repr)
def test_other_estimators_bagged_follow_scikit_learns_protocol(model):
    reason = "a bootstrap of weighted rows is not a bootstrap of repeated rows"
    excused = {f"check_sample_weight_equivalence_on_{layout}_data": reason for layout in ("dense", "sparse")}
    check_estimator(model, expected_failed_checks=excused)


@pytest.mark.parametrize(
    "settings", [{}, {"max_samples": 0.5, "max_features": 0.7, "bootstrap": False}], ids=str
)
@pytest.mark.parametrize(
    ("cls", "load", "noise"),
    [(BaggingClassifier, load_breast_cancer, 0.02), (BaggingRegressor, load_diabetes, 0.05)],
)
@recent_peer
def test_cross_validated_scores_are_scikit_learns_within_noise(cls, load, noise, settings):
    ours, table = cls(n_estimators=30, random_state=0, **settings), load(return_X_y=True)
    expected = cross_val_score(peer_of(ours), *table, cv=3).mean()
    assert cross_val_score(ours, *table, cv=3).mean() == pytest.approx(expected, abs=noise)
