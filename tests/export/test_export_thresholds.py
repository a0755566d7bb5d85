"""With a threshold, every runtime predicts the second class where `predict_proba(X)[:, 1] >= threshold`."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from support.export_tables import mixed
from support.learners import CLASSIFIERS

import fastforest as ff
from fastforest.export import export_sql, to_onnx

MODELS = [
    *CLASSIFIERS,
    ff.GradientBoostingClassifier(loss="exponential", n_estimators=3),
    ff.AdaBoostClassifier(ff.C45Classifier(), n_estimators=3),
    ff.BaggingClassifier(ff.C45Classifier(), n_estimators=3, random_state=0),
]
X, LABELS = mixed(60)
X = X[["size", "member"]]
CHURN = np.where(LABELS == "no", "churned", "stayed")


@cache
def fitted(model):
    return clone(model).fit(X, CHURN)


def assert_follows(runtime, model, rows, thresholds):
    """Compare with NumPy. SQL is run with and without its probabilities in turn."""
    shares = model.predict_proba(rows)[:, 1]
    if runtime.dialect != "onnx":
        runtime.store(rows)
    for turn, threshold in enumerate(thresholds):
        if runtime.dialect == "onnx":
            found = runtime.feed(runtime.session(model, threshold=threshold), rows)
            assert_allclose(found["probabilities"][:, 1], shares, rtol=1e-12, atol=1e-300)
        else:
            found = runtime.score(model, threshold=threshold, probabilities=turn % 2 == 1)
            if turn % 2:
                assert_allclose(found["probability_1"], shares, rtol=1e-12, atol=1e-300)
        assert_array_equal(found["prediction"], np.where(shares >= threshold, *model.classes_[::-1]))


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_row_on_the_threshold_gets_the_second_class(runtime, model):
    shares = np.unique(fitted(model).predict_proba(X)[:, 1])
    assert_follows(runtime, fitted(model), X, shares[[len(shares) // 2, -1]])


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_each_probability_as_the_threshold(start, model):
    assert_follows(
        start("sqlite"), fitted(model), X, [0, *np.unique(fitted(model).predict_proba(X)[:, 1]), 1]
    )


@pytest.mark.parametrize("learner", [ff.RandomForestClassifier, ff.GradientBoostingClassifier])
def test_a_row_one_float_below_the_threshold_gets_the_first_class(runtime, learner):
    model = learner(n_estimators=3, max_depth=2, random_state=0).fit(X, CHURN)
    assert_follows(runtime, model, X, [np.nextafter(model.predict_proba(X)[0, 1], 1)])


def test_thresholds_of_0_and_1_on_a_confident_booster(runtime):
    model = ff.GradientBoostingClassifier(n_estimators=40, learning_rate=1, max_depth=1)
    shares = model.fit(X, X["size"] > 0).predict_proba(X)[:, 1]
    assert shares.max() == 1  # By rounding, at a finite score.
    assert_follows(runtime, model, X, [0, 1, shares.min()])


def test_c45s_tie_margin_does_not_move_a_threshold(runtime):
    rows = pd.DataFrame({"x": [0.0, 0.0]})
    model = ff.C45Classifier().fit(rows, ["a", "b"], sample_weight=[1, 1 + 1e-7])
    assert model.predict(rows).tolist() == ["a", "a"]
    assert_follows(runtime, model, rows, [0.5, 0.5, 0.5 + 1e-7])


@pytest.mark.parametrize("export", [export_sql, to_onnx])
class TestRefusals:
    @pytest.mark.parametrize("threshold", [30, -0.1, np.nan, np.inf, True, np.True_, "0.3", [0.3]], ids=repr)
    def test_a_threshold_is_a_probability(self, export, threshold):
        with pytest.raises(ValueError, match=r"'threshold' is .* from 0 to 1, such as 0\.3 for 30%"):
            export(fitted(MODELS[0]), threshold=threshold)

    @pytest.mark.parametrize(
        ("model", "y", "words"),
        [
            (ff.DecisionTreeRegressor(), [0, 1, 1], "is not a classifier"),
            (ff.IsolationForest(n_estimators=1), None, "is not a classifier"),
            (ff.DecisionTreeClassifier(), [1, 1, 1], "has one class"),
            (ff.DecisionTreeClassifier(), [0, 1, 2], "has 3 classes"),
            (ff.DecisionTreeClassifier(), [[0, 1], [1, 0], [1, 1]], "has 2 outputs"),
        ],
    )
    def test_a_threshold_needs_two_classes(self, export, model, y, words):
        with pytest.raises(ValueError, match=f"two classes and one output, but this model {words}"):
            export(model.fit([[0], [1], [2]], y), threshold=0.3)

    @pytest.mark.parametrize(
        ("wrapper", "name"),
        [(FixedThresholdClassifier, "threshold"), (TunedThresholdClassifierCV, "best_threshold_")],
    )
    def test_scikit_learns_wrappers_are_told_what_to_pass(self, export, wrapper, name):
        with pytest.raises(TypeError, match=rf"model\.estimator_ .* threshold=model\.{name}\."):
            export(wrapper(ff.DecisionTreeClassifier()))


def test_a_tuned_threshold_ships(start):
    tuned = TunedThresholdClassifierCV(ff.DecisionTreeClassifier(max_depth=2), cv=2, thresholds=5)
    tuned.fit(X, CHURN)
    (database := start("sqlite")).store(X)
    found = database.score(tuned.estimator_, threshold=tuned.best_threshold_)
    assert_array_equal(found["prediction"], tuned.predict(X))
