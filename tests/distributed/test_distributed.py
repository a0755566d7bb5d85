"""Forests and predictions on Dask, on one cluster of worker processes that all the tests share."""

import doctest
import os
import pickle
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from dask.distributed import WorkerPlugin
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier
from support.clusters import assert_same_file, assert_same_trees, split
from support.export_tables import many_levels
from support.processes import TIMEOUT_SECONDS
from support.spellings import with_strays, written
from support.tables import table_for
from support.trees import bits, trees_of
from support.viewed_table import orders

import fastforest
from fastforest import (
    BaggingClassifier,
    BaggingRegressor,
    BalancedRandomForestClassifier,
    C45Classifier,
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
    RandomSurvivalForest,
    distributed,
)
from fastforest._distributed.cluster import AlignedPayload
from fastforest._distributed.samples import BLOCK, Samples
from fastforest.inspection import oob_permutation_importance


def shops(n_rows, seed=0):
    """Three classes, told by two numbers and a town. Half of the towns are found in one class only."""
    rng = np.random.default_rng(seed)
    kind = rng.integers(3, size=n_rows)
    town = np.where(
        rng.random(n_rows) < 0.4, 6 + 2 * kind + rng.integers(2, size=n_rows), rng.integers(6, size=n_rows)
    )
    X = pd.DataFrame(
        {
            "size": np.where(rng.random(n_rows) < 0.05, np.nan, rng.normal(kind, 0.8)),
            "age": rng.normal(kind % 2, 0.8),
            "town": [f"town {number}" for number in town],
            "open": rng.random(n_rows) < 0.5,
        }
    )
    return X, pd.Series(np.array(["bar", "cafe", "deli"])[kind], name="kind")


def sorted_shops(n_rows):
    X, y = shops(n_rows)
    order = y.argsort(kind="stable")
    return X.iloc[order].reset_index(drop=True), y.iloc[order].reset_index(drop=True)


# The whole table


@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(30, oob_score=True, class_weight="balanced", random_state=0),
        RandomForestClassifier(9, class_weight="balanced_subsample", max_samples=0.5, random_state=1),
        BaggingClassifier(
            C45Classifier(), 5, max_features=3, bootstrap=False, max_samples=90, random_state=2
        ),
        BalancedRandomForestClassifier(30, oob_score=True, random_state=3),
    ],
    ids=["oob", "subsample", "bagging", "balanced"],
)
def test_a_forest_on_a_dask_frame_equals_the_local_one(client, model, tmp_path):
    X, y = sorted_shops(600)
    weights = pd.Series(np.arange(600) % 4 / 2)
    local = clone(model).fit(X, y, weights)
    model = clone(model)
    assert distributed.fit(model, split(X, 5), split(y, 3), split(weights, 2), client=client) is model
    assert_same_trees(model, local)
    assert_array_equal(model.predict_proba(X), local.predict_proba(X))
    assert_same_file(model, local, tmp_path)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda X: X,
        lambda X: da.from_array(X, (70, 2)),
        lambda X: da.from_array(X, (70, -1)).map_blocks(scipy.sparse.csr_array),
    ],
    ids=["local", "array", "sparse"],
)
def test_arrays_with_two_outputs_give_the_local_model(client, wrap, tmp_path):
    model = ExtraTreesRegressor(7, random_state=0)
    X, y = table_for(model)
    y = np.column_stack([y, y**2])
    fitted = distributed.fit(clone(model), wrap(X), da.from_array(y, 90), max_rows_per_worker=len(X))
    assert_same_trees(fitted, model.fit(X, y))
    assert_array_equal(distributed.predict(fitted, wrap(X)).compute(), model.predict(X))


def test_other_libraries_members_equal_the_local_ones(client):
    model = BaggingRegressor(Ridge(), 25, max_features=3, oob_score=True, random_state=0)
    X, y = table_for(model)
    fitted = distributed.fit(clone(model), da.from_array(X, (70, -1)), y)
    assert_array_equal(fitted.predict(X), model.fit(X, y).predict(X))
    assert_array_equal(fitted.oob_prediction_, model.oob_prediction_)


def test_groups_and_warm_starts_give_the_local_model(client, tmp_path):
    X, y = shops(300)
    groups = pd.Series([f"chain {row // 7}" for row in range(300)])
    model = RandomForestClassifier(20, oob_score=True, warm_start=True, random_state=0)
    local = clone(model)
    for n_trees in (20, 27):
        distributed.fit(model.set_params(n_estimators=n_trees), split(X, 3), y, groups=split(groups, 4))
        local.set_params(n_estimators=n_trees).fit(X, y, groups=groups)
    assert_same_file(model, local, tmp_path)
    importances = (oob_permutation_importance(forest, X, y).importances for forest in (model, local))
    assert_array_equal(*importances)
    with pytest.warns(UserWarning, match="kept all 27 trees"):
        distributed.fit(model, X, y, groups=groups)


def test_a_balanced_forest_balances_each_sample(client, tmp_path):
    X, y = sorted_shops(600)
    model = BalancedRandomForestClassifier(6, random_state=0)
    distributed.fit(model, split(X, 3), split(y == "bar", 3), max_rows_per_worker=200).save(
        tmp_path / "model"
    )
    roots = [tree.value[0, 0].tolist() for tree in trees_of(fastforest.load(tmp_path / "model"))]
    assert roots == [pytest.approx([0.5, 0.5])] * 6


@pytest.mark.parametrize(
    "model",
    [
        BalancedRandomForestClassifier(20),
        BalancedRandomForestClassifier(20, sampling_strategy=0.25),
        RandomForestClassifier(20, class_weight="balanced"),
    ],
    ids=["balanced", "ratio", "weighted"],
)
def test_every_sample_of_a_model_that_balances_has_the_rare_class(client, model):
    y = pd.Series(np.arange(1600) % 200 == 7)
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(8 * y)})
    distributed.fit(model.set_params(random_state=0), split(X, 1), split(y, 2), max_rows_per_worker=200)
    assert all(tree.value[0, 0, 1] > 0.15 for tree in trees_of(model))
    assert max(batch.n_rows for batch in model._fitted.sampling.batches) <= 200
    assert model.predict(X[y]).all()


def test_a_target_in_text_has_one_reading_in_all_samples(client):
    y = pd.Series(["4.321"] * 110 + ["1.250,50"] * 10)
    X, model = pd.DataFrame({"x": np.arange(120) // 110}), RandomForestRegressor(20, random_state=0)
    distributed.fit(model, X, split(y, 4), max_rows_per_worker=6)
    assert {tree.predict(X[:1])[0] for tree in model} == {4321}
    # One such cell is too few to decide the others, here as on one machine.
    with pytest.raises(ValueError, match=r"y holds text \('1.250,50'"):
        distributed.fit(model, X[:111], split(y[:111], 4), max_rows_per_worker=56)


def test_a_survival_target_may_be_a_structured_array(client):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(400, 2)), np.empty(400, [("event", bool), ("time", float)])
    y["event"], y["time"] = rng.random(400) < 0.8, rng.exponential(np.exp(2 * X[:, 0]))
    model = RandomSurvivalForest(8, random_state=0)
    distributed.fit(model, da.from_array(X, (150, 2)), da.from_array(y, 90), max_rows_per_worker=200)
    assert model.score(X, y) > 0.75


def test_a_random_step_that_x_and_y_share_is_run_once(client):
    table = split(pd.DataFrame({"x": np.arange(200.0), "y": np.arange(200) >= 100}), 1)
    table = table.map_partitions(lambda part: part.sample(frac=1))
    model = distributed.fit(
        RandomForestClassifier(20, oob_score=True, random_state=0), table[["x"]], table["y"]
    )
    assert model.oob_score_ > 0.95


def test_progress_and_warnings_reach_the_caller(client, capsys):
    model = RandomForestRegressor(3, oob_score=lambda truth, predicted: 7.0, verbose=1, random_state=0)
    with pytest.warns(UserWarning, match="never out of bag") as caught:
        distributed.fit(model, *table_for(model))
    assert [warning.filename for warning in caught] == [__file__]
    assert model.oob_score_ == 7
    assert "3/3" in capsys.readouterr().err


# Samples


def test_samples_of_a_sorted_table_are_as_good_as_a_random_one_and_no_process_holds_it(client):
    class Census(WorkerPlugin):
        """Notes the most rows that a worker has ever held at once, as frames or as encoded tables."""

        name = "census"
        most = 0

        def setup(self, worker):
            self.worker = worker

        def transition(self, key, start, finish, **details):
            if finish == "memory":
                self.most = max(self.most, len(pd.unique(self.ages(list(self.worker.data.values())))))

        def ages(self, value):
            """The column by which rows are told apart."""
            if isinstance(value, list):
                return np.concatenate([[], *map(self.ages, value)])
            if isinstance(value, pd.DataFrame):
                return value["age"].to_numpy()
            return value.plan.table[:, 1] if hasattr(value, "plan") else []

    n_parts, n_rows, size = 12, 24_000, 4_000

    def load(number, seed=0):
        """Make a partition on a worker, as a reader of files would. The classes come one after another."""
        rng, rows = (
            np.random.default_rng([number, seed]),
            np.arange(n_rows // n_parts) + number * n_rows // n_parts,
        )
        kind = rows * 3 // n_rows
        town = np.where(rng.random(len(rows)) < 0.4, 6 + number, rng.integers(6, size=len(rows)))
        numbers = {"size": rng.normal(kind, 0.8), "age": rng.normal(kind % 2, 0.8)}
        return pd.DataFrame({**numbers, "town": [f"town {at}" for at in town], "kind": kind}, rows)

    table = dd.from_map(load, range(n_parts), meta=load(0)[:0])
    model = RandomForestClassifier(40, min_samples_leaf=10, random_state=0)
    client.register_plugin(Census())
    try:
        distributed.fit(model, table.drop(columns="kind"), table["kind"], max_rows_per_worker=size)
        held = client.run(lambda dask_worker: dask_worker.plugins["census"].most)
    finally:
        client.unregister_worker_plugin("census")
    assert all(size <= most < n_rows for most in held.values())
    assert {tree.weighted_n_node_samples[0] for tree in trees_of(model)} == {size}

    sample = pd.concat(map(load, range(n_parts))).sample(size, random_state=0)
    others = pd.concat(load(number, seed=1) for number in range(n_parts))
    local = clone(model).fit(sample.drop(columns="kind"), sample["kind"])
    # It may well be better, since its samples between them hold every row.
    assert model.score(others, others["kind"]) > local.score(others, others["kind"]) - 0.01
    # Each of these towns is in one partition alone, and its numbers point to another class.
    strangers = pd.DataFrame({"size": 0.5, "age": 0.5, "town": ["town 6", "town 12", "town 17"]})
    assert model.predict(strangers).tolist() == [0, 1, 2]


@pytest.mark.parametrize(("n_rows", "size"), [(10, 3), (7, 1), (3 * BLOCK + 5, 9_000)])
def test_samples_have_their_size_and_between_them_every_row(n_rows, size):
    samples = Samples(n_rows, size, (0, 0))
    drawn = samples.rows(range(samples.n_covering), 0, n_rows)
    assert {len(rows) for rows in drawn} == {size}
    assert len(np.unique(np.concatenate(drawn))) == n_rows


def test_every_row_is_as_likely_to_be_in_a_sample():
    counts = np.bincount(
        np.concatenate([Samples(10, 3, (seed,)).rows([0], 0, 10)[0] for seed in range(1000)])
    )
    assert counts == pytest.approx(np.full(10, 300), abs=50)


def test_samples_do_not_depend_on_the_partitions(client, tmp_path):
    X, y = sorted_shops(600)
    weights = pd.Series(np.where(np.arange(600) < 150, 0, 1.5))  # none in the first partition
    model = RandomForestClassifier(6, class_weight={"bar": 2}, max_samples=0.5, random_state=0)
    local = distributed.fit(clone(model), X, y, weights, max_rows_per_worker=200)
    distributed.fit(model, split(X, 7), split(y, 2), split(weights, 4), max_rows_per_worker=200)
    assert_same_file(model, local, tmp_path)
    # A quarter of a sample has no weight, and a tree draws half as many as the rest.
    assert all(tree.n_node_samples[0] <= 85 for tree in trees_of(model))


def test_weights_steer_the_draws_from_a_sample_and_are_not_kept(client):
    X, y = np.random.default_rng(0).random((900, 1)), np.arange(900) % 2
    model = RandomForestClassifier(9, random_state=0)
    distributed.fit(model, X, y, np.where(y, 1e-6, 1), max_rows_per_worker=300)
    assert not model.predict(X).any()
    assert b"weight_codes" not in pickle.dumps(model)


@pytest.mark.parametrize("model", [RandomForestClassifier(4), BaggingClassifier(KNeighborsClassifier(), 4)])
def test_a_class_that_a_sample_lacks_keeps_its_column(client, model):
    X, y = np.random.default_rng(0).normal(size=(200, 2)), np.array([0] + [1] * 99 + [2] * 100)
    X[:, 0] += 10 * y
    model = distributed.fit(clone(model), da.from_array(X, (50, -1)), y, max_rows_per_worker=50)
    assert model.classes_.tolist() == [0, 1, 2]
    assert pickle.loads(pickle.dumps(model)).predict([[10, 0], [20, 0]]).tolist() == [1, 2]


def test_a_model_of_samples_goes_on_growing_but_has_no_rows_to_name(client, tmp_path):
    X, y = shops(300)
    model = RandomForestClassifier(4, warm_start=True, random_state=0)
    first = list(map(bits, trees_of(distributed.fit(model, split(X, 3), y, max_rows_per_worker=150))))
    distributed.fit(model.set_params(n_estimators=6), X.assign(town="new"), y, max_rows_per_worker=150)
    model.save(tmp_path / "model")
    model = fastforest.load(tmp_path / "model")
    assert len(model) == 6
    assert list(map(bits, trees_of(model)))[:4] == first
    with pytest.raises(AttributeError, match="fitted on samples"):
        _ = model.estimators_samples_
    with pytest.raises(ValueError, match="fitted on samples"):
        oob_permutation_importance(model, X, y)
    with pytest.raises(ValueError, match="fitted on samples"):
        model.set_params(n_estimators=8, oob_score=True).fit(X[:150], y[:150])


@pytest.mark.parametrize(
    ("params", "arguments", "name"),
    [({"oob_score": True}, {}, "oob_score"), ({}, {"groups": np.arange(100) // 2}, "groups")],
)
def test_what_needs_every_row_is_refused_on_samples(client, params, arguments, name):
    with pytest.raises(ValueError, match=f"{name} needs the whole table.*100 rows"):
        distributed.fit(RandomForestClassifier(**params), *shops(100), max_rows_per_worker=50, **arguments)


def test_targets_are_kept_from_the_whole_table_but_not_from_samples(client, tmp_path):
    model = ExtraTreesRegressor(keep_targets=True, warm_start=True, random_state=0)
    (X, y), local = table_for(model), clone(model)
    for n_trees in (3, 5):
        distributed.fit(model.set_params(n_estimators=n_trees), X, y * n_trees)
        local.set_params(n_estimators=n_trees).fit(X, y * n_trees)
    assert_same_file(model, local, tmp_path)
    with pytest.raises(ValueError, match="keep_targets needs the whole table"):
        distributed.fit(clone(model), X, y, max_rows_per_worker=50)


def test_a_warm_start_on_samples_that_adds_nothing_drops_what_was_turned_off(client):
    model = RandomForestRegressor(30, oob_score=True, keep_targets=True, warm_start=True, random_state=0)
    X, y = table_for(model)
    model.fit(X, y).set_params(oob_score=False, keep_targets=False)
    with pytest.warns(UserWarning, match="grew none"):
        distributed.fit(model, X, y, max_rows_per_worker=50)
    assert not hasattr(model, "oob_score_")
    with pytest.raises(ValueError, match="kept no targets"):
        model.predict_quantiles(X, [0.5])


def test_a_partition_that_changes_between_passes_is_refused(client):
    X, y = shops(200)
    shuffled = split(X, 2).map_partitions(lambda part: part.sample(frac=1))
    with pytest.raises(ValueError, match="changed when it was computed again"):
        distributed.fit(RandomForestClassifier(2), shuffled, y, max_rows_per_worker=100)


# Prediction


def test_a_frames_predictions_are_lazy_and_keep_its_index_and_partitions(client):
    X, y = shops(200)
    model = RandomForestClassifier(5, random_state=0).fit(X, y)
    X.index += 1000
    table = split(X[X.columns[::-1]], 4)
    table, X = (
        table.map_partitions(lambda part: part.loc[1060:]),
        X.loc[1060:],
    )  # The first partition is left empty.
    labels, shares = distributed.predict(model, table), distributed.predict_proba(model, table)
    expected = pd.Series(model.predict(X), X.index, name="prediction")
    expected_shares = pd.DataFrame(model.predict_proba(X), X.index, model.classes_)
    model.fit(X, y[:140])
    assert labels.divisions == shares.divisions == table.divisions
    pd.testing.assert_series_equal(labels.compute(), expected)
    pd.testing.assert_frame_equal(shares.compute(), expected_shares)

    broken = distributed.predict(model, table.map_partitions(lambda part: 1 / 0, meta=X[:0]))
    with pytest.raises(ZeroDivisionError):
        broken.compute()


def test_every_learner_predicts_as_it_does_locally(learner):
    X, y = table_for(learner, 60)
    model, table = learner.fit(X, y), da.from_array(X, (25, 3))
    for method in filter(lambda name: hasattr(model, name), ["predict", "predict_proba"]):
        lazy, expected = getattr(distributed, method)(model, table), getattr(model, method)(X)
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        assert_array_equal(lazy.compute(scheduler="sync"), expected)


def test_each_output_has_its_own_probabilities():
    X, y = shops(90)
    model = RandomForestClassifier(3).fit(X, pd.DataFrame({"kind": y, "large": X["size"] > 1}))
    lazy = distributed.predict_proba(model, split(X, 2))
    for shares, expected, labels in zip(lazy, model.predict_proba(X), model.classes_, strict=True):
        assert shares.columns.tolist() == labels.tolist()
        assert_array_equal(shares.compute(scheduler="sync"), expected)
    assert_array_equal(distributed.predict(model, split(X, 2)).compute(scheduler="sync"), model.predict(X))


def test_the_examples_in_the_manual_run(client):
    page = Path(__file__).parents[2] / "docs" / "scaling-out.md"
    results = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert results.attempted
    assert not results.failed


# Isolation forests


@pytest.mark.parametrize("contamination", ["auto", 0.07])
@pytest.mark.parametrize("weights", [None, np.arange(3000) % 4 / 2], ids=["plain", "weighted"])
def test_an_isolation_forest_equals_the_local_one(client, contamination, weights, tmp_path):
    X = orders(3000)[0].assign(town=[f"town {int(at**0.5)}" if at % 9 else None for at in range(3000)])
    model = IsolationForest(n_estimators=5, contamination=contamination, warm_start=True, random_state=0)
    local, weighed = clone(model), None if weights is None else da.from_array(weights, 700)
    for n_trees in 5, 7:
        local.set_params(n_estimators=n_trees).fit(X, sample_weight=weights)
        distributed.fit(
            model.set_params(n_estimators=n_trees), split(X, 4), None, weighed, max_rows_per_worker=1500
        )
        assert_same_file(model, local, tmp_path)


def test_an_isolation_forest_gathers_no_more_rows_than_the_limit(client):
    with pytest.raises(ValueError, match="trees draw 1,000 distinct rows, but max_rows_per_worker is 300"):
        distributed.fit(IsolationForest(), da.zeros((1000, 2), chunks=400), max_rows_per_worker=300)


# Bad input


@pytest.mark.parametrize("limit", [None, 50])
def test_bad_input_is_named_and_leaves_the_model_as_it_was(client, limit):
    X, y = shops(100)
    model = RandomForestClassifier(2, random_state=0).fit(X, y)
    before = model.predict_proba(X)
    for bad_y, weights, message in [
        (split(y[:90], 2), None, "90"),
        (split(y.mask(y.index == 70), 2), None, "missing"),
        (None, None, "y is None"),
        (y, split(pd.Series(np.arange(100.0) - 1), 2), "sample_weight must be finite and not negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            distributed.fit(model, split(X, 2), bad_y, weights, max_rows_per_worker=limit)
    assert_array_equal(model.predict_proba(X), before)


def test_misuse_is_refused_before_anything_is_computed():
    X, y = shops(50)
    forest, table = RandomForestClassifier(2), split(X, 2)
    with pytest.raises(TypeError, match="GradientBoostingRegressor is none of them"):
        distributed.fit(GradientBoostingRegressor(), X, y)
    with pytest.raises(TypeError, match="Expected a fastforest model"):
        distributed.fit(Ridge(), X, y)
    with pytest.raises(ValueError, match="max_rows_per_worker is 0"):
        distributed.fit(forest, X, y, max_rows_per_worker=0)
    with pytest.raises(ValueError, match="n_estimators"):
        distributed.fit(RandomForestClassifier(0), X, y)
    with pytest.raises(TypeError, match="client is 3"):
        distributed.fit(forest, X, y, client=3)
    with pytest.raises(NotFittedError):
        distributed.predict(forest, table)
    with pytest.raises(ValueError, match=r"lacks columns.*'town'"):
        distributed.predict(forest.fit(X, y), table.drop(columns="town"))
    with pytest.raises(TypeError, match="no classes"):
        distributed.predict_proba(RandomForestRegressor(2).fit(X, X["age"]), table)


# A death


@pytest.mark.parametrize("limit", [None, 300])
def test_a_worker_killed_during_the_fit_changes_nothing(client, limit, tmp_path):
    class Fatal(WorkerPlugin):
        """Ends the first worker that has grown some trees, before it can hand them over."""

        name = "fatal"

        def setup(self, worker):
            self.worker = worker

        def transition(self, key, start, finish, **details):
            if str(key).startswith("grow") and start == "executing":
                try:
                    (tmp_path / "died").touch(exist_ok=False)
                except FileExistsError:
                    return
                os._exit(1)

    X, y = sorted_shops(900)
    model, table = RandomForestClassifier(48, oob_score=limit is None, random_state=0), split(X, 4)
    calm = distributed.fit(clone(model), table, y, max_rows_per_worker=limit)
    client.wait_for_workers(2, TIMEOUT_SECONDS)
    before = set(client.nthreads())
    client.register_plugin(Fatal())
    try:
        distributed.fit(model, table, y, max_rows_per_worker=limit)
    finally:
        client.unregister_worker_plugin("fatal")
    assert len(before - set(client.nthreads())) == 1
    assert_same_file(model, calm, tmp_path)


@pytest.mark.parametrize("offset", range(4))
def test_arrays_in_a_payload_arrive_aligned_wherever_they_lie_in_the_message(offset):
    table = np.arange(60.0).reshape(20, 3)
    sent, buffers = [table, np.asfortranarray(table, np.float32)], []
    frame = pickle.dumps(AlignedPayload(sent), protocol=5, buffer_callback=buffers.append)
    shifted = [memoryview(bytes(offset) + buffer.raw())[offset:] for buffer in buffers]
    for arrived, array in zip(pickle.loads(frame, buffers=shifted).content, sent, strict=True):
        assert arrived.flags.aligned
        assert_array_equal(arrived, array, strict=True)


@pytest.mark.parametrize("on_cluster", [True, False])
def test_a_column_of_unseen_levels_is_warned_of_once(client, on_cluster):
    X = pd.DataFrame({"odor": ["almond", "foul", "none"] * 41})
    model = C45Classifier().fit(X, X["odor"] == "foul")
    lazy = distributed.predict(model, dd.from_pandas(X.assign(odor=X["odor"] + "s"), npartitions=5))
    with pytest.warns(UserWarning, match="column 'odor' has levels that training never saw") as caught:
        lazy.compute(scheduler=client if on_cluster else "threads")
    assert sum("never saw" in str(warning.message) for warning in caught) == 1


@pytest.mark.parametrize("max_rows", [None, 100])
def test_a_saved_model_drops_unused_levels_and_goes_on_as_the_one_in_memory(client, max_rows):
    X = pd.DataFrame({"x": np.arange(200) % 2, "email": [f"u{row % 50 // 2}@x.org" for row in range(200)]})
    table = dd.from_pandas(X, npartitions=3)
    model = RandomForestClassifier(2, max_features=None, warm_start=True, random_state=0)
    distributed.fit(model, table, X["x"], max_rows_per_worker=max_rows)
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded._fitted.schema.column(1).levels == []
    for own in model, loaded:
        own.set_params(n_estimators=4, max_depth=3)
        distributed.fit(own, table, X["email"].str.len() - 8, max_rows_per_worker=max_rows)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert [tree.max_depth for tree in loaded] == [None, None, 3, 3]


def misleading_parts():
    """A table whose first third, read alone, would be taken for something else in every column."""
    at = np.arange(300)
    early, days = at < 100, pd.Series(pd.date_range("2023-01-01", periods=300))
    hours = pd.to_timedelta(np.where(early, 0, at % 24), "h")
    X = pd.DataFrame(
        {
            "code": np.where(early, at.astype(str), [f"k{number % 40}" for number in at]),
            "day": [f"{1 + number % (12 if number < 100 else 28):02}/03/2024" for number in at],
            "amount": [f"1,{number:03}" if number < 100 else f"{number},5" for number in at],
            "shop": np.where(at % 50 == 0, np.where(early, "7", "closed"), (at % 30).astype(str)),
            "seen": (days + hours).dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
            "paid": (days + hours).where(at % 100 > 0),
            "late": pd.Series(at.astype(str)).where(~early),
        }
    )
    return X, pd.Series(3.0 * (days.dt.day_of_week > 4) + at % 2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("model", [RandomForestRegressor(), BaggingClassifier(C45Classifier())], ids=str)
def test_no_partition_decides_alone_what_a_column_is(client, model):
    (X, y), model = misleading_parts(), clone(model).set_params(n_estimators=3, random_state=0)
    local = clone(model).fit(X, y)
    whole = distributed.fit(clone(model), split(X, 3), y)
    assert_same_trees(whole, local)
    sampled = distributed.fit(clone(model), split(X, 3), y, max_rows_per_worker=150)
    assert sampled._fitted.schema == local._fitted.schema
    assert_same_trees(sampled, distributed.fit(clone(model), X, y, max_rows_per_worker=150))
    assert_array_equal(distributed.predict(local, split(X, 3)).compute(), local.predict(X))


def test_a_warm_start_on_samples_keeps_the_views_and_decides_an_empty_column_once(client):
    X, y = misleading_parts()
    model = RandomForestRegressor(2, random_state=0, warm_start=True).fit(X.assign(code=np.nan), y)
    local = pickle.loads(pickle.dumps(model.set_params(n_estimators=4))).fit(X, y)
    distributed.fit(model, split(X, 3), y, max_rows_per_worker=150)
    assert model._fitted.schema == local._fitted.schema


def test_a_reading_is_chosen_by_the_rows_of_all_partitions(client, tmp_path):
    texts = {kind: with_strays(written(kind, 120, 0).texts, 3, 0)[0] for kind in ("euros", "sas", "week")}
    X = pd.DataFrame(texts | {"price": ["$50,000"] * 117 + ["$12,50", "$13,50", "$14,50"]})
    y = pd.Series(np.arange(120) % 3)
    local = RandomForestClassifier(4, random_state=0).fit(X, y)
    assert_same_file(distributed.fit(clone(local), split(X, 9), split(y, 9), client=client), local, tmp_path)


def test_objects_that_dask_turns_into_text_are_read_as_in_fit(client):
    _, X, y = orders(200)
    del X["price"]
    X = X.assign(
        placed=X["placed"].dt.date, shop=X["shop"].astype(object), new=(X["size"] > 0).astype(object)
    )
    model = RandomForestRegressor(3, random_state=0).fit(X, y + 5 * X["new"].astype(float))
    assert_array_equal(distributed.predict(model, split(X, 3)).compute(), model.predict(X))


@pytest.mark.parametrize("limit", [None, 1500])
def test_level_effects_are_fitted_on_the_workers(client, limit, tmp_path):
    X, y, later = many_levels("effect")
    y = y + 5 * X["level"].isna().to_numpy()
    local = RandomForestRegressor(20, random_state=0).fit(X, y)
    model = distributed.fit(clone(local), split(X, 3), y, client=client, max_rows_per_worker=limit)
    if limit is None:
        assert_same_file(model, local, tmp_path)
    assert np.corrcoef(model.predict(later), local.predict(later))[0, 1] > 0.95
