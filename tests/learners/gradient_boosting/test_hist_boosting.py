"""Histogram boosting: its trees, losses and constraints."""

import inspect
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn._loss.loss import HalfTweedieLoss, HuberLoss, PinballLoss
from sklearn.inspection import partial_dependence
from sklearn.metrics import mean_tweedie_deviance
from support.learners import outputs, peer_of, recent_peer, variant
from support.runtimes import assert_same, started

import fastforest as ff
from fastforest import HistGradientBoostingClassifier as Classifier
from fastforest import HistGradientBoostingRegressor as Regressor
from fastforest._learners.gradient_boosting.losses import make_loss, weighted
from fastforest.inspection import shap_values

RANDOM = np.random.default_rng(0)
# With fewer values than bins, both libraries try the same thresholds.
X = RANDOM.integers(40, size=(600, 5)) / 40
SIGNAL = X[:, 0] * X[:, 1] * 3 + X[:, 2] * X[:, 3] * X[:, 4] * 4 + RANDOM.normal(0, 0.1, len(X))
AMOUNTS = RANDOM.gamma(4, np.exp(SIGNAL) / 4)
FRAME = pd.DataFrame(X, columns=list("abcde"))
LOG_LOSSES = ["poisson", "gamma", "tweedie"]


def paths(model):
    """The set of columns that each path of each tree tests."""
    found = set()
    for member in model.estimators_.flat:
        tree, waiting = member.tree_, [(0, frozenset())]
        while waiting:
            node, above = waiting.pop()
            found.add(above)
            waiting += [(child, above | {int(tree.feature[node])}) for child in tree.children(node)]
    return found


@recent_peer
@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_the_parameters_and_defaults_are_scikit_learns(kind):
    ours, theirs = kind().get_params(), getattr(sklearn.ensemble, kind.__name__)().get_params()
    assert theirs.items() <= ours.items()
    assert next(iter(inspect.signature(kind).parameters)) == "loss"


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (Regressor(), SIGNAL),
        (Regressor(l2_regularization=5.0, max_depth=3), SIGNAL),
        (Regressor(interaction_cst=[[0, 1], [1, 2]]), SIGNAL),
        (Regressor(interaction_cst="pairwise"), SIGNAL),
        (Regressor(interaction_cst="no_interactions"), SIGNAL),
        (Classifier(), SIGNAL > 1),
        (Classifier(), np.digitize(SIGNAL, [0.7, 1.5])),
    ],
)
def test_the_predictions_are_scikit_learns(model, y):
    # Unequal weights keep a classifier's first gains from tying.
    weights = np.random.default_rng(1).uniform(0.5, 1.5, len(X))
    model = variant(model, max_iter=4, max_leaf_nodes=6, min_samples_leaf=40)
    ours, theirs = model.fit(X, y, weights), peer_of(model).fit(X, y, weights)
    assert_allclose(outputs(ours, X), outputs(theirs, X), atol=1e-5)


@pytest.mark.parametrize("columns", [[[0, 1], [1, 2]], [("a", "b"), {"b", 2}]])
def test_a_path_keeps_to_one_set_and_unlisted_columns_make_another(columns, tmp_path):
    model = Regressor(max_iter=20, interaction_cst=columns).fit(FRAME, SIGNAL)
    assert {path for path in paths(model) if len(path) > 1} == set(map(frozenset, [(0, 1), (1, 2), (3, 4)]))
    model.save(tmp_path / "model")
    assert_array_equal(ff.load(tmp_path / "model").fit(FRAME, SIGNAL).predict(FRAME), model.predict(FRAME))


@pytest.mark.parametrize("share", [0.1, 1.0])
def test_named_constraints_limit_a_paths_columns(share):
    model = Regressor(max_iter=30, max_features=share, random_state=0)
    assert max(map(len, paths(variant(model, interaction_cst="no_interactions").fit(X, SIGNAL)))) == 1
    named = variant(model, interaction_cst="pairwise").fit(X, SIGNAL)
    listed = variant(model, interaction_cst=list(combinations(range(5), 2))).fit(X, SIGNAL)
    assert max(map(len, paths(named))) == 2
    assert_array_equal(named.predict(X), listed.predict(X))


def test_a_dates_views_and_a_category_obey_the_constraints():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(len(X)), "D")
    frame = pd.DataFrame({"day": days, "level": [f"l{row % 5}" for row in range(len(X))], "x": X[:, 0]})
    y = (days.day_of_week > 4) * (1 + X[:, 0] + np.arange(len(X)) % 5)
    model = Regressor(max_iter=10, interaction_cst=[["day", "x"]]).fit(frame, y)
    assert any(any(member.tree_.view) for member in model.estimators_.flat)
    assert {path for path in paths(model) if len(path) > 1} == {frozenset((0, 2))}


def test_constrained_trees_do_not_depend_on_threads():
    wide = np.random.default_rng(0).random((3000, 40))
    model = Regressor(max_iter=2, max_features=0.8, interaction_cst=[range(30)], random_state=0)
    one, two = (variant(model, n_jobs=n).fit(wide, wide.sum(axis=1)).predict(wide) for n in (1, 2))
    assert_array_equal(one, two)


@pytest.mark.parametrize(("share", "n_drawn"), [(0.01, 1), (0.3, 2), (0.7, 4)])
def test_max_features_is_rounded_up(share, n_drawn):
    model = Regressor(max_iter=300, max_depth=1, learning_rate=1e-6, max_features=share, random_state=0)
    roots = [member.tree_.feature[0] for member in model.fit(X, X[:, 3]).estimators_.flat]
    assert np.mean(np.equal(roots, 3)) == pytest.approx(n_drawn / 5, abs=0.08)


@pytest.mark.parametrize(("name", "power"), [("gamma", 2), ("tweedie", 1.2), ("tweedie", 1.8)])
def test_the_deviance_and_its_derivatives(name, power):
    loss, truth, scores, step = make_loss(name, 0, power), weighted(AMOUNTS, None), SIGNAL[None], 1e-5
    moved = [scores + step * at for at in (-1, 0, 1)]
    residuals, hessians = np.moveaxis([loss.derivatives(truth, own) for own in moved], 3, 0)
    means = [loss.mean(truth, own) for own in moved]
    assert means[1] == pytest.approx(mean_tweedie_deviance(AMOUNTS, np.exp(SIGNAL), power=power))
    assert (means[0] - means[2]) / (4 * step) == pytest.approx(residuals[1].mean(), rel=1e-5)
    assert_allclose((residuals[0] - residuals[2]) / (2 * step), hessians[1], rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-8, 1, 1e30])
@pytest.mark.parametrize("loss", LOG_LOSSES)
def test_a_log_link_reaches_each_groups_mean_on_any_scale(loss, scale):
    groups = np.arange(len(X)) % 3
    y = AMOUNTS * np.array([1e-2, 1, 1e2])[groups] * scale
    model = Regressor(loss, learning_rate=1.0, max_iter=40).fit(groups[:, None], y)
    assert_allclose(model.predict([[0], [1], [2]]), [y[groups == at].mean() for at in range(3)], rtol=1e-3)


@pytest.mark.parametrize("loss", LOG_LOSSES)
def test_explanations_and_exports_have_the_log_link(loss):
    model = Regressor(loss, max_iter=3, max_leaf_nodes=4).fit(FRAME, AMOUNTS)
    explained = shap_values(model, FRAME)
    assert_allclose(np.exp(explained.values.sum(axis=1) + explained.base_values), model.predict(FRAME))
    stump = variant(model, max_depth=1).fit(X, AMOUNTS)
    curve = partial_dependence(stump, X, [0], grid_resolution=5)
    swept = np.zeros((5, 5))
    swept[:, 0] = curve["grid_values"][0]
    assert_allclose(np.diff(curve["average"][0]), np.diff(np.log(stump.predict(swept))), atol=1e-12)
    for name in "sqlite", "onnx":
        with started(name) as runtime:
            assert_same(runtime, model, FRAME[:50])


def test_scikit_learns_loss_objects_name_our_losses():
    for theirs, ours in [
        (HalfTweedieLoss(power=1.2), {"loss": "tweedie", "power": 1.2}),
        (PinballLoss(quantile=0.2), {"loss": "quantile", "quantile": 0.2}),
    ]:
        expected = Regressor(max_iter=3, **ours).fit(X, AMOUNTS).predict(X)
        assert_array_equal(Regressor(theirs, max_iter=3).fit(X, AMOUNTS).predict(X), expected)


def test_a_category_may_have_more_levels_than_bins():
    codes = np.arange(12_000) % 600
    y = np.random.default_rng(0).normal(size=600)[codes]
    frame = pd.DataFrame({"shop": [f"s{code}" for code in codes]})
    assert Regressor(max_iter=10, learning_rate=0.5, random_state=0).fit(frame, y).score(frame, y) > 0.95


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"loss": "gamma"}, np.arange(len(X)), "strictly positive y, but row 0 has 0"),
        ({"loss": "tweedie"}, 2 - np.arange(len(X)), "non-negative y, but row 3 has -1"),
        ({"loss": "tweedie"}, np.zeros(len(X)), "all are 0"),
        ({"loss": "quantile"}, SIGNAL, "needs a quantile"),
        ({"loss": HalfTweedieLoss(power=3)}, AMOUNTS, "'power' is 3"),
        ({"loss": HuberLoss()}, AMOUNTS, "'loss' is"),
        ({"interaction_cst": [0, 1]}, SIGNAL, "holds 0, but each entry must be a list"),
        ({"interaction_cst": [[0, 5]]}, SIGNAL, "lists 5, which is not a column"),
        ({"interaction_cst": [["f"]]}, SIGNAL, "lists 'f', which is not a column"),
        ({"max_features": 1}, SIGNAL, "'max_features' is 1"),
        ({"scoring": "best"}, SIGNAL, "'scoring' is 'best'"),
    ],
)
def test_bad_settings_are_named(params, y, message):
    with pytest.raises(ValueError, match=message):
        Regressor(**params).fit(FRAME, y)
