"""A loss with a link of its own predicts, explains, exports and saves, once it is in `LOSSES`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from support.runtimes import assert_same

import fastforest as ff
from fastforest._estimator.checks import one_of
from fastforest._learners.gradient_boosting import losses
from fastforest._model.links import Link, Logistic, Softmax
from fastforest.export import to_sklearn
from fastforest.inspection import shap_values

X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])


class Softplus(Link):
    def inverse(self, compute, score):
        return compute("log", compute("add", 1.0, compute("exp", score)))

    def forward(self, prediction):
        return np.log(np.expm1(prediction))


class Arcsinh:
    """Log odds of ``arcsinh(score / 2) - 1``, so that a score of 0 is not where the classes change."""

    def inverse(self, compute, score):
        half = compute("divide", compute("maximum", compute("minimum", score, 1e3), -1e3), 2.0)
        root = compute("sqrt", compute("add", compute("multiply", half, half), 1.0))
        return compute("subtract", compute("log", compute("abs", compute("add", half, root))), 1.0)

    def forward(self, prediction):
        return 2 * np.sinh(prediction + 1)


class ArcsinhLogistic(Arcsinh, Logistic):
    pass


class ArcsinhSoftmax(Arcsinh, Softmax):
    pass


class NumberLoss(losses.Loss):
    """Whichever loss has the prediction's error for its gradient."""

    name, task, link = "new", "regression", Softplus()

    def differentiate(self, truth, scores, out, needs_loss):
        out[0, :, 0] = truth.y - self.link.to_predictions(scores.T)
        return truth.mean(out[0, :, 0] ** 2)


class BinaryLoss(losses.Loss):
    name, task, link = "new", "binary", ArcsinhLogistic()

    def differentiate(self, truth, scores, out, needs_loss):
        out[0, :, 0] = truth.y - self.link.to_predictions(scores.T)[:, 1]
        return truth.mean(out[0, :, 0] ** 2)


class MulticlassLoss(losses.Multinomial):
    name, link = "new", ArcsinhSoftmax()


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    before = losses.LOSSES.copy()
    losses.LOSSES += [NumberLoss, BinaryLoss, MulticlassLoss]
    for kind in ff.GradientBoostingRegressor, ff.GradientBoostingClassifier:
        monkeypatch.setitem(kind._choices, "loss", (one_of("new"),))  # The table was made at import.
    yield
    losses.LOSSES[:] = before


def fitted(n_classes):
    kind = ff.GradientBoostingClassifier if n_classes else ff.GradientBoostingRegressor
    y = np.digitize(X.a + X.b, [0, 1][: n_classes - 1]) if n_classes else np.exp(X.a)
    return kind(loss="new", n_estimators=6, learning_rate=0.8).fit(X, y)


def explained_scores(model):
    explained = shap_values(model, X)
    return explained.base_values + explained.values.sum(axis=1)


def test_a_regressor_predicts_the_link_of_what_shap_explains():
    model = fitted(0)
    assert_allclose(model.predict(X), np.logaddexp(0, explained_scores(model)))
    assert_array_equal(list(model.staged_predict(X))[-1], model.predict(X))
    assert_allclose(model.init_.predict(X), np.exp(X.a).mean())


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_classifier_predicts_the_link_of_what_shap_explains(n_classes):
    model = fitted(n_classes)
    logs = np.arcsinh(explained_scores(model) / 2) - 1
    expected = expit(np.c_[-logs, logs]) if n_classes == 2 else softmax(logs, axis=1)
    assert_allclose(model.predict_proba(X), expected)
    assert_array_equal(model.predict(X), expected.argmax(axis=1))
    assert len(set(model.predict(X))) == n_classes


@pytest.mark.parametrize("system", ["sqlite", "duckdb", "postgresql", "onnx"])
def test_the_exports_compute_the_link(system, start):
    runtime = start(system)
    assert_allclose(runtime.run(fitted(0), X)["prediction"], fitted(0).predict(X), rtol=1e-12)
    for n_classes in 2, 3:
        assert_same(runtime, fitted(n_classes), X)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_the_model_is_saved_but_is_not_given_to_scikit_learn(n_classes, tmp_path):
    model = fitted(n_classes)
    model.save(tmp_path / "model")
    assert_array_equal(ff.load(tmp_path / "model").predict(X), model.predict(X))
    with pytest.raises(ValueError, match="does not allow loss='new'"):
        to_sklearn(model)


@pytest.mark.parametrize(("name", "n_classes"), [("unknown", 0), ("log_loss", 0), ("poisson", 2)])
def test_a_loss_that_is_not_listed_for_the_task_is_an_error(name, n_classes):
    with pytest.raises(ValueError, match=f"loss='{name}' is not a"):
        losses.make_loss(name, n_classes)
