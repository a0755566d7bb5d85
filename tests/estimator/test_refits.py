"""A refit shows other threads the old model or the new one, and a warm start keeps each tree's parameters."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.learners import adjust, needs, variant
from support.tables import table_for

import fastforest
from fastforest import GradientBoostingClassifier, GradientBoostingRegressor
from fastforest.export import export_sql, export_text, to_sklearn
from fastforest.inspection import shap_values

METHODS = ("predict", "predict_proba", "predict_log_proba", "decision_function", "apply")
STAGED = ("staged_predict", "staged_predict_proba", "staged_decision_function")


def readers(model, X, y, path):
    """Ways to read a model, each giving something that == compares."""

    def saved():
        model.save(path)
        return path.read_bytes()

    found = {
        name: lambda name=name: getattr(model, name)(X).tolist() for name in METHODS if hasattr(model, name)
    }
    found |= {
        name: lambda name=name: np.array(list(getattr(model, name)(X))).tolist()
        for name in STAGED
        if hasattr(model, name)
    }
    found |= {
        "score": lambda: model.score(X, y),
        "importances": lambda: model.feature_importances_.tolist(),
        "sql": lambda: export_sql(model, "t"),
        "pickle": lambda: pickle.dumps(model),
        "save": saved,
    }
    name = type(model).__name__
    if not name.startswith("AdaBoost"):
        found["shap"] = lambda: shap_values(model, X).values.tolist()
    if not name.startswith(("ID3", "C45", "Hist")):
        found["to_sklearn"] = lambda: to_sklearn(model).predict(X).tolist()
    if hasattr(model, "tree_"):
        found["text"] = lambda: export_text(model)
    else:
        found["members"] = lambda: [tree.predict(X).tolist() for tree in np.ravel(model.estimators_)]
    return found


def outcome_with_refit_at(step, read, model, state):
    """Read a model whose fit, as if in another thread, ends at the given call into the package."""
    n_calls = 0

    def count(frame, event, argument):
        nonlocal n_calls
        if event == "call" and frame.f_globals["__name__"].startswith("fastforest"):
            n_calls += 1
            if n_calls == step:
                model._state = state
                sys.setprofile(None)

    sys.setprofile(count)
    try:
        return read()
    finally:
        sys.setprofile(None)


def test_a_refit_that_ends_during_a_call_gives_the_old_answer_or_the_new(learner, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (40, 2)).astype(float)
    model, y = variant(learner, max_depth=2, n_jobs=1), X[:, 0] // 2
    old = model.fit(X, y)._state
    new = model.fit(X, 10 + X[:, 1])._state
    for name, read in readers(model, X, y, tmp_path / "model").items():
        model._state = new
        answers = [read()]
        model._state = old
        answers.append(read())
        for step in (2, 5, 12, 30):
            model._state = old
            assert outcome_with_refit_at(step, read, model, new) in answers, (name, step)


def test_a_thread_that_predicts_during_refits_gets_one_model_or_the_other():
    X = np.random.default_rng(0).random((60, 2))
    targets = (X[:, 0] > 0.5).astype(int), 10 + (4 * X[:, 1]).astype(int)
    model = GradientBoostingClassifier(n_estimators=2, n_jobs=1)
    answers = [model.fit(X, y).predict(X).tolist() for y in targets]
    with ThreadPoolExecutor(1) as pool:
        refits = pool.submit(lambda: [model.fit(X, y, monitor=lambda *_: False) for y in targets * 10])
        while not refits.done():
            assert model.predict(X).tolist() in answers
    refits.result()


def test_stages_come_from_the_model_that_was_asked():
    X, y = table_for(model := GradientBoostingClassifier(n_estimators=3))
    expected = list(model.fit(X, y).staged_predict(X))
    stages = model.staged_predict(X)
    first = next(stages)
    model.fit(X, np.where(X[:, 0] > 0, "a", "b"))
    assert_array_equal([first, *stages], expected)


def test_only_its_monitor_sees_a_boosted_model_being_fitted():
    X, y = table_for(model := GradientBoostingRegressor(n_estimators=4))
    before, seen = model.fit(X, y).predict(X), []

    def monitor(index, given, variables):
        assert given is model
        assert_array_equal(pool.submit(model.predict, X).result(), before)
        seen.append((model.n_estimators_, len(model.estimators_), pool.submit(len, model).result()))

    with ThreadPoolExecutor(1) as pool:
        model.set_params(n_estimators=3).fit(X, -y, monitor=monitor)
    assert seen == [(1, 1, 4), (2, 2, 4), (3, 3, 4)]


def depths_of(model):
    rounds = np.array(model.estimators_, object).reshape(len(model), -1)
    return [tree.max_depth for tree in rounds[:, 0]]


@needs("warm_start")
def test_a_warm_start_leaves_earlier_trees_their_own_parameters(learner, tmp_path):
    X, y = table_for(learner)
    model = variant(learner, warm_start=True, n_estimators=2, max_depth=1).fit(X, y)
    adjust(model, n_estimators=3, max_depth=4).save(tmp_path / "model")
    model = fastforest.load(tmp_path / "model").fit(X, y)
    adjust(model, n_estimators=5, max_depth=2).fit(X, y).save(tmp_path / "model")
    for restored in model, fastforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert depths_of(restored) == [1, 1, 4, 2, 2]
    assert depths_of(model.set_params(warm_start=False).fit(X, y)) == [2] * 5


@needs("n_estimators")
def test_setting_a_parameter_does_not_change_what_the_trees_report(learner):
    model = variant(learner, max_depth=2).fit(*table_for(learner))
    assert set(depths_of(adjust(model, max_depth=7))) == {2}


@pytest.mark.parametrize("name", ["RandomForestRegressor", "GradientBoostingRegressor"])
def test_warm_starts_with_the_same_parameters_store_them_once(name):
    model = getattr(fastforest, name)(warm_start=True)
    for count in range(1, 5):
        model.set_params(n_estimators=count).fit(*table_for(model))
    assert pickle.dumps(model).count(b"DecisionTreeRegressor") == 1
