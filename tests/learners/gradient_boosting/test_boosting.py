"""Gradient boosting as users meet it: beside scikit-learn's, stopped early, continued and saved."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import mean_squared_error
from sklearn.pipeline import make_pipeline
from support.choices import CLASS_LOSSES, NUMBER_LOSSES
from support.learners import outputs, peer_of, variant
from support.model_files import assert_same_model, fitted_attributes, messy_frame, messy_target
from support.tables import tie_breaking_weights

import fastforest
from fastforest import DecisionTreeClassifier, GradientBoostingClassifier, GradientBoostingRegressor
from fastforest.export import to_sklearn

# Each loss with its number of classes. scikit-learn's class has no Poisson loss to stand beside.
LOSSES = [
    *((loss, 0) for loss in NUMBER_LOSSES if loss != "poisson"),
    *((loss, 2) for loss in CLASS_LOSSES),
    ("log_loss", 3),
]
each_loss = pytest.mark.parametrize(("loss", "n_classes"), LOSSES)


def case(loss="squared_error", n_classes=0, n_rows=300, **params):
    """A model, and continuous float32 columns with a target that suits it."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4)).astype(np.float32)
    y = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=n_rows)
    cls = GradientBoostingClassifier if n_classes else GradientBoostingRegressor
    model = cls(**{"loss": loss, "n_estimators": 10, "random_state": 0} | params)
    return model, X, y.argsort().argsort() * n_classes // n_rows if n_classes else y


def test_squared_error_boosting_has_scikit_learns_predictions_on_the_training_rows():
    model, X, y = case(n_estimators=100)
    assert_allclose(model.fit(X, y).predict(X), peer_of(model).fit(X, y).predict(X), rtol=1e-9)


@each_loss
@pytest.mark.parametrize("init", [None, "zero", "linear"])
def test_each_loss_has_scikit_learns_stages_and_attributes_where_no_splits_tie(loss, n_classes, init):
    # Large leaves and varied weights leave no ties.
    model, X, y = case(loss, n_classes, min_samples_leaf=25, max_depth=2)
    model.init = init if init != "linear" else LogisticRegression() if n_classes else LinearRegression()
    weight, X = tie_breaking_weights(len(y)), X.astype(float)
    peer = peer_of(model.fit(X, y, weight)).fit(X, y, weight)
    # scikit-learn fits `init` in float32.
    tolerance = 1e-3 if init == "linear" else 1e-9
    for name in "staged_predict", "staged_predict_proba", "staged_decision_function", "decision_function":
        if hasattr(peer, name):
            ours, theirs = (np.array(list(getattr(one, name)(X))) for one in (model, peer))
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            assert_allclose(ours, theirs, atol=tolerance)
    for name, value in fitted_attributes(peer).items():
        assert_allclose(getattr(model, name), value, atol=tolerance)
    assert model.apply(X).shape == peer.apply(X).shape
    assert model.estimators_.shape == peer.estimators_.shape == (len(model), len(model[0]))
    if init != "zero":
        assert_allclose(outputs(model.init_, X), outputs(peer.init_, X), atol=tolerance)


@each_loss
def test_ties_leave_the_training_loss_near_scikit_learns(loss, n_classes):
    model, X, y = case(loss, n_classes)
    assert_allclose(model.fit(X, y).train_score_, peer_of(model).fit(X, y).train_score_, rtol=0.03)


@pytest.mark.parametrize(("loss", "n_classes"), [LOSSES[0], LOSSES[2], LOSSES[4], LOSSES[6]])
def test_early_stopping_keeps_the_best_round_on_scikit_learns_held_out_rows(loss, n_classes):
    params = {"n_estimators": 200, "learning_rate": 0.5, "max_depth": 1, "min_samples_leaf": 20}
    model, X, y = case(loss, n_classes, n_iter_no_change=3, validation_fraction=0.3, tol=1e-3, **params)
    weight = tie_breaking_weights(len(y))
    losses = []
    model.fit(X, y, weight, monitor=lambda i, model, shown: losses.append(model.validation_score_[-1]))
    assert model.n_estimators_ == 1 + np.argmin(losses) < len(losses) < 200
    assert model.validation_score_.tolist() == losses[: model.n_estimators_]
    theirs = peer_of(model).fit(X, y, weight)
    assert_allclose(model.train_score_[:2], theirs.train_score_[:2], rtol=1e-6)


def test_early_stopping_says_when_it_cannot_hold_out_rows():
    with pytest.raises(ValueError, match=r"cannot hold out.*turn early stopping off"):
        GradientBoostingClassifier(n_iter_no_change=2).fit([[0], [1], [2]], [0, 1, 2])


def test_a_score_is_the_baseline_plus_each_trees_scaled_leaf_and_the_last_stage_is_the_prediction():
    model, X, y = case("log_loss", 3, warm_start=True, n_estimators=3)
    model.fit(X, y).set_params(n_estimators=5, learning_rate=0.5).fit(X, y).set_params(learning_rate=9)
    leaves = np.array([[tree.predict(X) for tree in trees] for trees in model])
    assert_allclose(
        model.decision_function(X), np.tensordot([0.1, 0.1, 0.1, 0.5, 0.5], leaves, 1).T, atol=1e-12
    )
    assert_array_equal(list(model.staged_predict_proba(X))[-1], model.predict_proba(X))
    assert_array_equal(model.apply(X)[:, 4, 1], model.estimators_[4, 1].apply(X))


def test_out_of_bag_losses_are_those_of_the_rows_that_a_round_left_out():
    model, X, y = case(subsample=0.6)
    masks, weight = [], tie_breaking_weights(len(y))
    model.fit(X, y, weight, monitor=lambda i, model, variables: masks.append(variables["sample_mask"]))

    def error(predicted, rows):
        return mean_squared_error(y[rows], predicted[rows], sample_weight=weight[rows])

    stages = list(zip(model.staged_predict(X), masks, strict=True))
    assert_allclose(model.train_score_, [error(stage, mask) for stage, mask in stages])
    assert_allclose(model.oob_scores_, [error(stage, ~mask) for stage, mask in stages])
    first = error(model.init_.predict(X), ~masks[0])
    assert_allclose(model.oob_improvement_, -np.diff(model.oob_scores_, prepend=first))
    assert model.oob_score_ == model.oob_scores_[-1]
    for (tree,), mask in zip(model, masks, strict=True):
        assert tree.tree_.n_node_samples[0] == mask.sum() == 180
        assert tree.tree_.weighted_n_node_samples[0] == weight[mask].sum()
    assert not hasattr(model.set_params(subsample=1).fit(X, y), "oob_score_")


def test_the_trees_of_a_round_share_its_rows():
    model, X, y = case("log_loss", 3, subsample=0.5)
    totals = [
        {tree.tree_.weighted_n_node_samples[0] for tree in trees}
        for trees in model.fit(X, y, tie_breaking_weights(300))
    ]
    assert len(set.union(*totals)) == sum(map(len, totals)) == 10


def test_a_monitor_sees_the_model_so_far_and_can_stop_it():
    model, X, y = case()

    def monitor(i, so_far, variables):
        assert len(so_far.estimators_) == len(so_far.train_score_) == i + 1
        assert_allclose(so_far.predict(X), variables["raw_predictions"][:, 0])
        return i == 3

    assert_array_equal(
        model.fit(X, y, monitor=monitor).predict(X), variant(model, n_estimators=4).fit(X, y).predict(X)
    )
    with pytest.raises(ZeroDivisionError):
        model.fit(X, -y, monitor=lambda i, so_far, _: so_far.estimators_ is None or 1 / (i - 6) > 1)
    assert len(model.estimators_) == 4


@each_loss
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"subsample": 0.7, "max_features": 2, "max_bins": 16, "split_gain": "newton"},
        {"n_iter_no_change": 3, "tol": 0.1},
    ],
    ids=str,
)
def test_a_warm_start_equals_a_plain_fit_even_after_loading(loss, n_classes, params, tmp_path):
    model, X, y = case(loss, n_classes, warm_start=True, **params)
    variant(model, n_estimators=2).fit(X, y).save(tmp_path / "model")
    resumed = fastforest.load(tmp_path / "model").set_params(n_estimators=10).fit(X, y)
    assert_same_model(resumed, model.fit(X, y), X)


def test_a_warm_start_never_drops_earlier_rounds():
    model, X, y = case(warm_start=True, n_estimators=5)
    before = model.fit(X, y).predict(X)
    model.set_params(n_estimators=50, n_iter_no_change=2).fit(X, y, X_val=X, y_val=-y)
    assert_array_equal(model.predict(X), before)


def test_a_warm_start_that_cannot_add_rounds_says_why():
    model, X, y = case(warm_start=True)
    with pytest.warns(UserWarning, match="made none"):
        model.fit(X, y).fit(X, y)
    with pytest.raises(ValueError, match="fewer than the 10 rounds"):
        model.set_params(n_estimators=5).fit(X, y)
    with pytest.raises(ValueError, match="earlier rounds had 'squared_error'"):
        model.set_params(n_estimators=20, loss="huber").fit(X, y)


@each_loss
@pytest.mark.parametrize("layout", [np.asarray, sparse.csc_array])
def test_rows_of_weight_zero_change_no_bin_bag_or_held_out_row(loss, n_classes, layout):
    model, X, y = case(loss, n_classes, max_bins=8, subsample=0.7, n_iter_no_change=2, split_gain="newton")
    kept = np.arange(len(y)) % 3 > 0
    without = variant(model).fit(X[kept], y[kept])
    model.fit(layout(X), y, kept)
    assert_equal(fitted_attributes(model), fitted_attributes(without))
    assert_array_equal(outputs(model, X), outputs(without, X))


def test_class_weights_are_weights_on_rows():
    model, X, y = case("log_loss", 3)
    expected = model.fit(X, y, np.where(y == 1, 4, 1)).predict_proba(X)
    assert_array_equal(variant(model, class_weight={1: 4}).fit(X, y).predict_proba(X), expected)


def test_an_initial_pipeline_is_given_the_frame_and_survives_a_pickle(tmp_path):
    init = make_pipeline(make_column_transformer(("passthrough", ["a"])), LinearRegression())
    model, X, y = case(init=init, n_iter_no_change=2, learning_rate=0)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(text="x")
    restored = pickle.loads(pickle.dumps(model.fit(frame, y)))
    assert_array_equal(restored.predict(frame), model.init_.predict(frame))
    assert not hasattr(init, "n_features_in_")
    with pytest.raises(TypeError, match="init"):
        model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="Pipeline does not support sample weights"):
        model.fit(frame, y, np.ones(len(y)))


@pytest.mark.parametrize("init", ["zero", DecisionTreeClassifier(max_depth=1)], ids=str)
def test_an_init_of_our_own_is_saved_even_if_it_never_saw_a_class(init, tmp_path):
    model, X = GradientBoostingClassifier(init=init, n_estimators=3), messy_frame()
    y = messy_target(model)
    model.fit(X, y, y != "no").save(tmp_path / "model")
    assert_array_equal(fastforest.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))
    assert "no" not in model.predict(X)


@pytest.mark.parametrize(("loss", "n_classes"), [LOSSES[0], LOSSES[4], LOSSES[6]])
def test_partial_dependence_is_scikit_learns_by_brute_force(loss, n_classes):
    model, X, y = case(loss, n_classes, min_samples_leaf=25, max_depth=2)
    weight = tie_breaking_weights(len(y))
    ours = partial_dependence(model.fit(X, y, weight), X, [2], grid_resolution=5, method="brute")
    theirs = partial_dependence(peer_of(model).fit(X, y, weight), X, [2], grid_resolution=5, method="brute")
    assert_allclose(ours["average"], theirs["average"])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("loss", "log_loss"),
        ("learning_rate", -1),
        ("learning_rate", np.inf),
        ("subsample", 0),
        ("alpha", 1),
        ("init", "mean"),
        ("init", LinearRegression),
        ("validation_fraction", 1),
        ("n_iter_no_change", 0),
        ("tol", np.nan),
        ("split_gain", "gini"),
        ("max_bins", 1),
        ("l2_regularization", -1),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=f"'{name}' is"):
        GradientBoostingRegressor(**{name: value}).fit([[0], [1]], [0, 1])


def test_the_progress_bar_counts_trees(capsys):
    model, X, y = case("log_loss", 3, verbose=1)
    model.fit(X, y)
    assert "30/30" in capsys.readouterr().err


@pytest.mark.parametrize(("loss", "n_classes"), [("squared_error", 0), ("log_loss", 2)])
def test_scikit_learns_names_for_the_criterion_give_one_model(loss, n_classes):
    model, X, y = case(loss, n_classes)
    expected = model.fit(X, y).train_score_
    for name in ("friedman_mse", "squared_error", peer_of(model).get_params().get("criterion", "deprecated")):
        named = variant(model, criterion=name).fit(X, y)
        assert_array_equal(named.train_score_, expected)
        assert to_sklearn(named).get_params().get("criterion") != "squared_error"
    with pytest.raises(ValueError, match=r"criterion.*friedman_mse"):
        variant(model, criterion="absolute_error").fit(X, y)
