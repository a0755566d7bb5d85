"""Histogram boosting on Dask. A small `max_rows_per_worker` keeps tables off the client."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from dask.distributed import Client, WorkerPlugin
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.metrics import r2_score
from support.clusters import assert_same_file, split
from support.processes import TIMEOUT_SECONDS
from support.trees import trees_of
from support.viewed_table import orders

from fastforest import HistGradientBoostingClassifier as Classifier
from fastforest import HistGradientBoostingRegressor as Regressor
from fastforest import distributed
from fastforest._distributed.rounds import DirectActor, Shards

N_ROWS, SAMPLE = 3100, 1000


def fit(model, X, y, *weights, n_partitions=2, **others):
    X = split(X, n_partitions) if isinstance(X, pd.DataFrame) else X
    return distributed.fit(model, X, y, *weights, max_rows_per_worker=SAMPLE, **others)


def coarse(n_rows=N_ROWS, seed=0):
    """Columns of so few values that a sample has them all, and so gives the local fit's bins."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(-6, 7, size=(n_rows, 3)), columns=list("abc"), dtype=float)
    X["town"] = rng.choice(np.array(["x", "y", "z", "w", None]), n_rows)
    score = X.a * X.b / 20 + X.c / 5 + X.town.map({"x": 1, "y": -1, "z": 0, "w": 0.5}).fillna(2)
    X.loc[rng.random(n_rows) < 0.1, "b"] = np.nan
    return X, (score + rng.normal(size=n_rows)).to_numpy()


def shops(n_rows, seed=0, slopes=False):
    """400 shops, each with an effect or a slope of its own. A missing shop has an effect too."""
    rng, effects = np.random.default_rng(seed), np.random.default_rng(99).choice([-1.5, 1.5], 400)
    shop, x, is_missing = rng.integers(400, size=n_rows), rng.normal(size=n_rows), rng.random(n_rows) < 0.05
    X = pd.DataFrame({"x": x, "shop": np.where(is_missing, None, np.char.add("s", shop.astype(str)))})
    own = np.where(is_missing, 3, effects[shop] * (x if slopes else 1))
    return X, x + own + rng.normal(size=n_rows) / 2


def in_preorder(tree, node=0):
    """Each node's feature, rows and weight, in an order that does not depend on the nodes' numbers."""
    own = [tree.feature[node], tree.n_node_samples[node], tree.weighted_n_node_samples[node]]
    return [own, *(each for child in tree.children(node) for each in in_preorder(tree, child))]


def scores(model, X, **offset):
    return model.decision_function(X, **offset) if is_classifier(model) else model.predict(X, **offset)


WEIGHTS = np.arange(N_ROWS) % 5 * 1e3 * (np.arange(N_ROWS) > 1100)
OFFSETS = np.sin(np.arange(N_ROWS))


@pytest.mark.parametrize(
    ("model", "to_target", "arguments"),
    [
        (Regressor(max_leaf_nodes=None, min_samples_leaf=40), np.asarray, {"offset": OFFSETS}),
        (Regressor(monotonic_cst={"c": 1}, l2_regularization=2e4), np.asarray, {"sample_weight": WEIGHTS}),
        (Regressor(max_depth=4, interaction_cst="pairwise"), lambda y: np.c_[y, y**2], {}),
        (Regressor("poisson", min_child_weight=100), lambda y: np.rint(y**2), {"offset": OFFSETS}),
        (Regressor("poisson"), lambda y: np.rint(np.c_[y**2, np.exp(y)]), {}),
        (Regressor("tweedie", l1_regularization=9), lambda y: y.clip(0), {"sample_weight": 3}),
        (Classifier(class_weight="balanced"), lambda y: y > 2, {"sample_weight": WEIGHTS}),
        (Classifier(colsample_bytree=0.5), lambda y: np.array(list("abc"))[np.digitize(y, [0, 2])], {}),
    ],
    ids=["deep", "monotonic", "outputs", "poisson", "counts", "tweedie", "balanced", "classes"],
)
def test_with_the_same_bins_the_trees_are_the_local_ones(client, model, to_target, arguments):
    (X, y), (X_val, y_val) = coarse(), coarse(1200, seed=1)
    model = clone(model).set_params(max_iter=3, early_stopping=False, random_state=0)
    y, arguments = to_target(y), arguments | {"X_val": X_val, "y_val": to_target(y_val)}
    if "offset" in arguments:
        arguments |= {"offset_val": OFFSETS[:1200]}
    if "sample_weight" in arguments:
        arguments |= {"sample_weight_val": np.arange(1200) % 3}
    local = clone(model).fit(X, y, **arguments)
    fit(model, X, da.from_array(y, 800), **arguments | {"X_val": split(X_val, 2)})
    for tree, twin in zip(trees_of(model), trees_of(local), strict=True):
        assert_allclose(in_preorder(tree), in_preorder(twin))
    assert_allclose(scores(model, X), scores(local, X), atol=1e-5)
    assert_allclose(model.train_score_, local.train_score_, atol=1e-5)
    # The scores that workers keep for held-out rows are those of the finished model.
    twin = clone(model).set_params(warm_start=True, max_iter=4)._adopt(model._fitted)
    twin.fit(X, y, **arguments)
    assert twin._fitted.history.watched[-2] == pytest.approx(model.validation_score_[-1])


def test_sparse_arrays_and_many_bins_give_the_local_trees(client):
    rng = np.random.default_rng(0)
    X = rng.integers(-3, 4, size=(N_ROWS, 4)) * (rng.random((N_ROWS, 4)) < 0.2) * 1.0
    y, model = X[:, 0] * X[:, 1] + X[:, 2] + rng.normal(size=N_ROWS), Regressor(max_iter=3, max_bins=600)
    fit(model, da.from_array(X, (900, 4)).map_blocks(scipy.sparse.csr_array), y)
    assert_allclose(model.predict(X), clone(model).fit(X, y).predict(X), atol=1e-9)
    X[:, 3] = np.arange(N_ROWS) % 300
    distributed.fit(model, X, y + X[:, 3] % 7, max_rows_per_worker=N_ROWS - 1)
    assert_allclose(model.predict(X), clone(model).fit(X, y + X[:, 3] % 7).predict(X), atol=1e-9)


def test_a_long_table_has_the_local_bins_by_default(client):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(70_000, 2))
    y, model = (
        np.sin(3 * X[:, 0]) * X[:, 1] + rng.normal(size=len(X)),
        Regressor(max_iter=2, early_stopping=False),
    )
    distributed.fit(model, da.from_array(X, (30_000, 2)), y)
    assert_allclose(model.predict(X), clone(model).fit(X, y).predict(X), atol=1e-9)


def test_a_custom_loss_runs_on_the_workers(client):
    def squared(y, score):
        return score - y, np.ones_like(y)

    (X, y), model = coarse(), Regressor(squared, max_iter=3, learning_rate=1.0)
    assert_allclose(fit(model, X, y).predict(X), clone(model).fit(X, y).predict(X), atol=1e-9)


def test_a_table_within_the_limit_gives_the_local_model(client, tmp_path):
    (X, _, y), model = orders(), Regressor(max_iter=3, early_stopping=True, random_state=0)
    assert_same_file(fit(clone(model), X, y), model.fit(X, y), tmp_path)


def test_partitions_and_workers_do_not_change_the_model_of_a_table_sorted_by_its_label(client, tmp_path):
    X, _, y = orders(N_ROWS)
    X["level"], own = shops(N_ROWS)[0]["shop"], shops(N_ROWS)[1]
    order = (y + own).argsort()
    X, y = X.iloc[order].reset_index(drop=True), np.digitize((y + own)[order], [3, 6])
    model = Classifier(
        max_iter=4,
        max_depth=3,
        max_features=0.8,
        learning_rate=0.5,
        subsample=0.7,
        early_stopping=True,
        random_state=0,
    )
    weights = np.random.default_rng(0).random(N_ROWS)
    first = fit(clone(model), X, da.from_array(y, 500), weights, n_partitions=1)
    second = fit(clone(model), X, y, da.from_array(weights, 1700), n_partitions=7)
    assert_same_file(first, second, tmp_path)
    with (
        Client(client.scheduler.address, set_as_default=False) as other,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(Shards, "workers", lambda self: [(min(client.nthreads()), 1)])
        alone = fit(clone(model).set_params(n_jobs=1), X, y, weights, client=other)
    assert_same_file(first, alone.set_params(n_jobs=None), tmp_path)
    assert first.score(X, y) > clone(model).fit(X, y, weights).score(X, y) - 0.02


@pytest.mark.parametrize("slopes", [False, True])
def test_effects_of_many_levels_come_from_all_the_rows(client, slopes):
    (X, y), (X_new, y_new) = shops(8000, slopes=slopes), shops(4000, 1, slopes)
    model = Regressor(max_iter=12, max_leaf_nodes=8, learning_rate=0.4, random_state=0)
    local = clone(model).fit(X, y)
    X_val = X_new.assign(shop=X_new["shop"].mask(X_new.index % 10 == 0, "new"))
    fit(model, X, y, X_val=split(X_val, 2), y_val=y_new)
    assert model.score(X_new, y_new) > max(local.score(X_new, y_new) - 0.01, 0.8)
    assert model.validation_score_[-1] == pytest.approx(-np.mean((model.predict(X_val) - y_new) ** 2) / 2)


def test_a_column_of_many_levels_that_is_noise_leaks_nothing(client):
    (X, _), (X_new, _) = shops(N_ROWS), shops(N_ROWS, 1)
    model = fit(Regressor(max_iter=5), X, X["x"] + np.random.default_rng(1).normal(size=N_ROWS))
    assert model.feature_importances_.tolist() == [1, 0]
    assert r2_score(X_new["x"], model.predict(X_new)) > 0.5


def test_early_stopping_keeps_the_best_round_and_a_warm_start_goes_on(client):
    X, y = coarse()
    model = Regressor(learning_rate=0.6, early_stopping=True, validation_fraction=400, n_iter_no_change=2)
    fit(model.set_params(random_state=0, max_leaf_nodes=12), X, y)
    assert trees_of(model)[0].n_node_samples[0] == N_ROWS - 400
    assert model.n_iter_ == model.validation_score_.argmax() < 20
    model = fit(Regressor(max_iter=2, warm_start=True, random_state=0), X, y)
    fit(model.set_params(max_iter=4), X, y)
    assert_allclose(model.predict(X), Regressor(max_iter=4).fit(X, y).predict(X), atol=1e-9)


def test_a_class_and_a_value_that_the_sample_lacks_are_learned(client):
    y = np.where(np.arange(N_ROWS) == 5, 2, np.arange(N_ROWS) % 2)
    X = pd.DataFrame({"parity": y % 2, "flag": y // 2})
    model = Classifier(max_iter=5, learning_rate=0.5, min_samples_leaf=1, min_child_weight=0, random_state=0)
    distributed.fit(model, split(X, 2), y, max_rows_per_worker=20)
    assert_allclose(model.predict_proba(X), clone(model).fit(X, y).predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("absent", [0, 1])
def test_a_class_of_weight_zero_might_as_well_be_absent(client, absent):
    X, y = coarse()
    y, model = np.digitize(y, [0, 2]), Classifier(max_iter=3, class_weight={absent: 0})
    expected = Classifier(max_iter=3).fit(X[y != absent], y[y != absent]).predict_proba(X)
    assert_allclose(fit(model, X, y).predict_proba(X), np.insert(expected, absent, 0, axis=1), atol=1e-5)


@pytest.mark.parametrize("loss", ["poisson", "tweedie"])
def test_an_output_that_is_all_zeros_is_refused_as_on_one_machine(client, loss):
    X, y = coarse()
    for run in fit, Regressor.fit:
        with pytest.raises(ValueError, match=r"column 1 (is zero|are 0)"):
            run(Regressor(loss, max_iter=1), X, np.c_[y**2, WEIGHTS == 0], WEIGHTS)


def test_what_is_wrong_in_the_validation_set_is_warned_of_once(client):
    X, y = coarse()
    X_val = X.assign(a=X["a"].astype(str).mask(X.index % 700 == 0, "lost"))
    with pytest.warns(UserWarning, match="column 'a' held numbers in fit, but .* cannot be read") as caught:
        fit(Regressor(max_iter=1), X, y, X_val=split(X_val, 3), y_val=y)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
def test_a_column_that_is_rarely_not_zero_has_bins_for_its_values(client, wrap):
    X = np.zeros((N_ROWS, 1))
    X[::100, 0] = np.arange(31) % 8 + 1
    model, y = Regressor(max_iter=1, learning_rate=1.0, min_samples_leaf=1), X[:, 0] % 3
    distributed.fit(model, da.from_array(X, 900).map_blocks(wrap), y.tolist(), max_rows_per_worker=50)
    assert_allclose(model.predict(X), y, atol=1e-9)


def test_bins_are_chosen_on_the_rows_that_have_weight(client):
    X, weights = np.random.default_rng(0).normal(size=(N_ROWS, 1)), (np.arange(N_ROWS) % 30 == 0) * 1.0
    model, y = Regressor(max_iter=2, min_samples_leaf=2), np.sin(3 * X[:, 0])
    distributed.fit(model, pl.DataFrame(X), y, da.from_array(weights, 700), max_rows_per_worker=150)
    assert_allclose(
        model.predict(pl.DataFrame(X[::30])), clone(model).fit(X, y, weights).predict(X[::30]), atol=1e-9
    )


def test_a_tree_takes_fewer_round_trips_than_half_its_splits(client, monkeypatch):
    asked, ask = [], Shards.ask
    monkeypatch.setattr(Shards, "ask", lambda self, name, *more: asked.append(name) or ask(self, name, *more))
    model = fit(Regressor(max_iter=2), *coarse())
    assert [tree.n_leaves for tree in trees_of(model)] == [31, 31]
    assert 2 < asked.count("fill") < 30


def test_no_process_holds_the_table_or_a_value_for_each_row(client):
    class Census(WorkerPlugin):
        """Notes the most rows of y that a worker has held at once, as blocks or in shards."""

        name, most = "census", 0

        def setup(self, worker):
            self.worker = worker

        def transition(self, key, start, finish, **details):
            blocks = [own for own in self.worker.data.values() if isinstance(own, dict) and "y" in own]
            held = [np.ravel(own["y"]) for own in blocks] + [
                block.truth.y for shard in self.worker.state.actors.values() for _, block in shard.blocks
            ]
            self.most = max(self.most, len(np.unique(np.concatenate([[], *held]))))

    # Left to itself, Dask sometimes computes all of so small a table on one worker.
    parts, workers = np.random.default_rng(0).normal(size=(8, 1024, 3)), sorted(client.nthreads()) * 4
    placed = [client.submit(np.copy, part, workers=[at]) for part, at in zip(parts, workers, strict=True)]
    X = da.concatenate([da.from_delayed(dask.delayed(part), (1024, 3), float) for part in placed])
    client.register_plugin(Census())
    try:
        fit(Regressor(max_iter=1, early_stopping=True), X, X[:, 0])
        held = client.run(lambda dask_worker: dask_worker.plugins["census"].most)
    finally:
        client.unregister_worker_plugin("census")
    assert all(4096 <= most < 8192 for most in held.values())


# Failures


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Regressor("quantile", quantile=0.9), "loss='quantile' sets each leaf to a quantile of its rows"),
        (Regressor("absolute_error"), "loss='absolute_error'"),
        (Regressor("huber"), "loss='huber'"),
        (Regressor(max_bins=None), "max_bins=None sorts"),
        (Classifier(scoring="roc_auc"), "scoring='roc_auc' takes all the held-out rows"),
        (Classifier(max_iter=0), "max_iter"),
    ],
)
def test_what_needs_all_the_rows_is_refused_before_a_cluster_is_asked(model, message):
    with pytest.raises(ValueError, match=message):
        distributed.fit(model, *coarse(50), client="never looked at")


def assert_nothing_is_left(client):
    def count(dask_worker):
        return len(dask_worker.data) + len(dask_worker.state.actors)

    end = time.monotonic() + TIMEOUT_SECONDS
    while any(client.run(count).values()) and time.monotonic() < end:
        time.sleep(0.02)
    assert not any(client.run(count).values())


def test_a_fit_that_fails_keeps_the_earlier_model_and_leaves_nothing_on_the_workers(client):
    def interrupt(i, model, variables):
        assert model.n_iter_ == 1
        raise KeyboardInterrupt

    def broken(y, score):
        if np.ptp(score):
            raise ValueError("broken loss", threading.Lock())  # which no pickle can hold
        return score - y, np.ones_like(y)

    X, y = coarse()
    model, y = Regressor("poisson", max_iter=2).fit(X, y**2), y**2
    before, errors = model.predict(X), []
    for error, message, target, arguments in [
        (KeyboardInterrupt, None, y, {"monitor": interrupt}),
        (ValueError, "negative", np.where(np.arange(N_ROWS) == 3000, -1, y), {}),
        (ValueError, "(?i)sum of y|positive", 0 * y, {}),
        (ValueError, "X has 3100 rows but offset has 5", y, {"offset": y[:5]}),
        (ValueError, "X_val has 50 rows but y_val has 49", y, {"X_val": X[:50], "y_val": y[:49]}),
        (ValueError, "lacks columns", y, {"X_val": X[["a", "b"]], "y_val": y}),
    ]:
        with pytest.raises(error, match=message) as caught:
            fit(model, X, target, **arguments)
        errors.append(caught)  # as a notebook keeps its last traceback
    with pytest.raises(RuntimeError, match="broken loss"):
        fit(model.set_params(loss=broken), X, y)
    assert_array_equal(model.predict(X), before)
    assert_nothing_is_left(client)


def test_a_client_that_cannot_reach_the_workers_goes_through_the_scheduler(client, monkeypatch):
    def refuse(self):
        refused.append(self)
        raise OSError

    (X, y), model, refused = coarse(), Regressor(max_iter=1), []
    monkeypatch.setattr(DirectActor, "_worker_rpc", property(refuse))
    assert_allclose(fit(model, X, y).predict(X), clone(model).fit(X, y).predict(X), atol=1e-9)
    assert refused


def test_two_fits_can_share_a_cluster(client, tmp_path):
    X, y = coarse()
    with ThreadPoolExecutor(2) as pool:
        models = pool.map(lambda _: fit(Regressor(max_iter=3, random_state=0), X, y, client=client), range(2))
    assert_same_file(*models, tmp_path)


def test_a_worker_killed_in_the_middle_of_a_tree_changes_nothing(client, monkeypatch, tmp_path):
    X, y = shops(N_ROWS)
    model = Regressor("tweedie", max_iter=4, subsample=0.8, early_stopping=True, random_state=0)
    arguments = X, y.clip(0), np.arange(N_ROWS) % 3 + 1
    calm = fit(clone(model), *arguments)
    before, asked, ask = set(client.nthreads()), [], Shards.ask

    def ask_after_a_death(self, name, *more):
        asked.append(name)
        if asked.count("weigh") == 2 and asked[-4:] == ["mean", "report", "fill", "fill"]:
            client.run(os._exit, 1, workers=[min(before)], on_error="ignore")
        return ask(self, name, *more)

    monkeypatch.setattr(Shards, "ask", ask_after_a_death)
    fit(model, *arguments)
    assert min(before) not in client.nthreads()
    assert_same_file(model, calm, tmp_path)
    assert_nothing_is_left(client)
