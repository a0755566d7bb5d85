"""An AutoForest is one ordinary model: it is saved, explained, exported and interrupted as the others are."""

import pickle
import threading
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from support.commands import fitting, predicted, succeed, write
from support.export_tables import mixed
from support.model_files import assert_same_model
from support.runtimes import assert_same, started
from support.shapley_oracle import brute_force

import fastforest
from fastforest import AutoForestClassifier, AutoForestRegressor
from fastforest._learners.auto.fitting import run_stages
from fastforest.export import export_text, to_sklearn
from fastforest.inspection import shap_values

pytestmark = pytest.mark.filterwarnings("ignore:.*never saw")

KINDS = ["number", "two classes", "three classes"]


def table(n_rows, seed):
    """Columns of every kind, and one of many levels in which a gap has an effect of its own."""
    (X, labels), rng = mixed(n_rows, seed), np.random.default_rng(seed)
    shops = rng.integers(60 + 10 * seed, size=n_rows)
    X["shop"] = [f"shop {at}" if at > 9 else None for at in shops]
    return X, rng.normal((labels == "yes") + 2 * (shops < 10) + shops % 2, 0.2)


@cache
def fitted(kind):
    X, y = table(300, 0)
    if kind == "number":
        return AutoForestRegressor(effort=0.35, random_state=0, n_jobs=1).fit(X, y)
    labels = np.digitize(y, [1.5] if kind == "two classes" else [0.5, 1.5])
    return AutoForestClassifier(effort=0.35, random_state=0, n_jobs=1).fit(X, labels)


def scores(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


@pytest.mark.parametrize("kind", KINDS)
def test_it_comes_back_whole_from_a_file_and_a_pickle(kind, tmp_path):
    model, (X, _) = fitted(kind), table(50, 1)
    model.save(tmp_path / "model")
    for restored in fastforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_same_model(restored, model, X)


@pytest.mark.parametrize("kind", KINDS)
def test_the_scores_are_a_weighted_sum_of_the_trees_and_of_the_shap_values(kind):
    model, (X, _) = fitted(kind), table(8, 1)
    weights, found = model.estimator_weights_, scores(model, X).reshape(len(X), -1)
    assert len(np.unique(weights)) > 1
    assert weights.min() > 0
    leaves = np.array([[tree.predict(X) for tree in trees] for trees in model.estimators_])
    assert_allclose(np.ptp(found - np.einsum("r,rsx->xs", weights, leaves), axis=0), 0, atol=1e-12)
    explained = shap_values(model, X)
    assert_allclose(explained.values.sum(axis=1) + explained.base_values, scores(model, X), atol=1e-12)


def test_shap_values_and_importances_are_those_of_the_weighted_trees():
    rng = np.random.default_rng(0)
    X = rng.integers(3, size=(100, 3)).astype(float)
    model = AutoForestRegressor(effort=0.1, random_state=0).fit(X, rng.normal(3 * X[:, 0] + X[:, 1]))
    pairs = zip(model.estimator_weights_, model.estimators_[:, 0], strict=True)
    expected = sum(weight * brute_force(tree, X[0])[0][:, 0] for weight, tree in pairs)
    assert_allclose(shap_values(model, X[:1]).values[0], expected)
    assert_allclose(model.feature_importances_, [0.9, 0.1, 0], atol=0.06)


@pytest.mark.parametrize("system", ["sqlite", "onnx"])
def test_exports_give_its_answers(system):
    with started(system) as runtime:
        for kind in KINDS:
            assert_same(runtime, fitted(kind), table(30, 1)[0])


def test_tools_that_cannot_take_it_say_what_can():
    with pytest.raises(ValueError, match="Use to_onnx or export_sql"):
        to_sklearn(fitted("number"))
    with pytest.raises(TypeError, match=r"estimators_\[0, 0\]"):
        export_text(fitted("number"))


@pytest.mark.usefixtures("in_empty_folder")
def test_the_command_line_fits_it_once_and_reports_its_own_score():
    labels = ["yes" if row % 10 > 4 else "no" for row in range(60)]
    write("heat,play\n" + "".join(f"{row % 10},{label}\n" for row, label in enumerate(labels)))
    outcome = succeed(fitting("--model auto --set effort=0.1"))
    assert "Score on 60 rows, out of fold" in outcome.out
    assert outcome.err.count("Fitting") == 1
    assert "Out-of-fold score: 1.000" in succeed("show m.ffm").out
    assert predicted("--threshold 0.5 --reasons 1") == labels


@pytest.mark.parametrize("failing", [0, 1])
def test_a_stage_that_fails_stops_the_others(failing):
    both_started, pause, ran_out = threading.Barrier(2), threading.Event(), []

    def endless(progress):
        both_started.wait()
        for _ in range(5000):
            progress(0.5)
            pause.wait(0.001)
        ran_out.append(True)

    def interrupted(progress):
        both_started.wait()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_stages([endless, interrupted] if failing else [interrupted, endless], 2, float)
    assert not ran_out


def test_stages_run_in_the_caller_if_the_system_refuses_threads(monkeypatch):
    def refuse(_thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert run_stages([lambda _: "first", lambda _: "second"], 3, float) == ["first", "second"]


def test_every_thread_has_the_callers_numpy_settings():
    both_started = threading.Barrier(2)

    def stage(_progress):
        both_started.wait()
        return np.geterr()["under"]

    if np.lib.NumpyVersion(np.__version__) < "2.0.0":
        pytest.skip("before NumPy 2, the settings belong to a thread")
    with np.errstate(under="raise"):
        assert run_stages([stage, stage], 2, float) == ["raise", "raise"]
