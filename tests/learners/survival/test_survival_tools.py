"""A survival forest in the rest of the package: files, explanations, exports, the command line and Dask."""

import csv
import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import log_rank
from support.commands import refusal, succeed
from support.log_rank import cohort
from support.model_files import assert_same_model

from fastforest import RandomForestRegressor, RandomSurvivalForest, distributed, inspection, load
from fastforest._engine.data.bags import tree_seeds
from fastforest._engine.explain.permuter import shuffled
from fastforest._engine.tree import Tree
from fastforest.export import explain_split, export_sql, export_text, to_sklearn

pytestmark = pytest.mark.usefixtures("in_empty_folder")


@pytest.fixture(scope="module")
def patients():
    values, y = cohort(300, n_times=50)
    X = pd.DataFrame(
        {"age": (60 + 10 * values[:, 0]).round(), "arm": np.where(values[:, 1] > 0, "new", "old")}
    )
    X["noise"] = np.where(values[:, 2] > 1, np.nan, values[:, 3].round(2))
    y = pd.DataFrame({"dead": y.event, "days": y.time})
    return RandomSurvivalForest(30, max_depth=4, oob_score=True, random_state=0).fit(X, y), X, y


def test_a_saved_or_pickled_forest_has_the_same_curves(patients):
    model, X, _ = patients
    model.save("m.ffm")
    for restored in load("m.ffm"), pickle.loads(pickle.dumps(model)):
        assert_same_model(restored, model, X)
        assert_array_equal(*(own.predict_survival_function(X, True) for own in (restored, model)))
    assert_array_equal(pickle.loads(pickle.dumps(model[0])).predict(X), model[0].predict(X))


@pytest.mark.parametrize(
    ("name", "damage", "fault"),
    [
        ("step_ends", lambda ends: ends + 10**6, "steps are absent"),
        ("step_ends", lambda ends: ends[1:], "only some"),
        ("step_ends", lambda ends: ends * 0, "no node"),
        ("step_times", lambda times: times[::-1], "do not ascend"),
        ("step_times", lambda times: times * np.nan, "do not ascend"),
        ("step_hazards", lambda hazards: hazards + 1, "not from 0 to 1"),
        ("step_hazards", lambda hazards: hazards[1:], "differ in number"),
    ],
)
def test_damaged_steps_are_refused(patients, name, damage, fault):
    arrays = patients[0]._fitted.trees[0].arrays()
    with pytest.raises(ValueError, match=fault):
        Tree(3, 1, arrays | {name: damage(arrays[name])})


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_permutation_importance_is_the_fall_in_each_trees_concordance(container):
    X, y = cohort(150, 3)
    X[np.abs(X) < 1], X[::17, 1] = 0, np.nan
    model = RandomSurvivalForest(3, random_state=0).fit(container(X), y)
    found = inspection.oob_permutation_importance(model, container(X), y).importances
    seeds = tree_seeds(model._fitted.sampling.seed, 0, 3).tolist()
    for tree, drawn, seed, drops in zip(model, model.estimators_samples_, seeds, found.T, strict=True):
        rows = np.setdiff1d(np.arange(150), drawn)
        donors = X[shuffled(rows, seed)]
        tables = [X[rows], *(np.where(np.arange(3) == at, donors, X[rows]) for at in range(3))]
        before, *after = (
            log_rank.concordance(y[rows], tree.predict(own), np.ones(len(rows))) for own in tables
        )
        assert_allclose(drops, before - np.array(after), atol=1e-12)


def test_every_importance_puts_the_noise_last_and_shap_values_add_up_to_the_risk(patients):
    model, X, y = patients
    explained = inspection.shap_values(model, X)
    assert_allclose(explained.values.sum(axis=1) + explained.base_values, model.predict(X))
    shuffling = inspection.oob_permutation_importance(model, X, y).importances_mean
    for sizes in shuffling, np.abs(explained.values).mean(axis=0), model.feature_importances_:
        assert sizes.argmax() == 0
    assert shuffling.argmin() == 2


def test_plots_show_the_rows_curves_and_the_out_of_bag_error(patients):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    model, X, y = patients
    axes = figure.subplots(3)
    inspection.plot_survival(model, X.iloc[[4, 9]], ax=axes[0])
    assert [text.get_text() for text in axes[0].get_legend().get_texts()] == ["row 4", "row 9"]
    times, curve = axes[0].lines[1].get_data()
    assert_allclose(curve, model.predict_survival_function(X.iloc[[9]])[0](times))
    inspection.plot_survival(model, X[:1], labels=["_$a$"], cumulative_hazard=True, ax=axes[1])
    assert axes[1].lines[0].get_ydata()[-1] == model.predict_cumulative_hazard_function(X[:1], True)[0, -1]
    errors = inspection.plot_oob_error(model, X, y, ax=axes[2]).lines[0].get_ydata()
    assert errors[-1] == pytest.approx(1 - model.oob_score_)
    with pytest.raises(ValueError, match="too many curves"):
        inspection.plot_survival(model, X)
    with pytest.raises(TypeError, match="needs a RandomSurvivalForest"):
        inspection.plot_survival(RandomForestRegressor(1).fit(X, y["days"]), X[:1])


@pytest.mark.parametrize("system", ["sqlite", "duckdb", "postgresql", "onnx"])
def test_an_export_gives_the_risk(patients, system, start):
    model, X, _ = patients
    runtime = start(system)
    assert_allclose(np.ravel(runtime.run(model, X)["prediction"]), model.predict(X), rtol=1e-6)


def test_a_tree_prints_and_what_needs_an_impurity_or_a_class_is_refused(patients):
    model, X, y = patients
    assert "age <= " in export_text(model[0])
    with pytest.raises(ValueError, match="survival tree has none"):
        explain_split(model, X, y, tree=0)
    with pytest.raises(ValueError, match="no survival forest"):
        to_sklearn(RandomSurvivalForest(1).fit(X[["age"]], y))
    with pytest.raises(ValueError, match="no probabilities"):
        export_sql(model, probabilities=True)


@pytest.mark.parametrize("header", [True, False])
def test_the_command_line_fits_one_and_predicts_risks_and_curves(patients, header):
    _, X, y = patients
    table = pd.concat([y["days"], X, y["dead"].map({True: "yes", False: "no"})], axis=1)
    table.loc[0, "dead"], table.loc[1, "days"] = None, None
    table.to_csv("t.csv", index=False, header=header)
    names = ("days", "dead") if header else ("column1", "column5")
    report = succeed("fit t.csv --target {} --event {} --output m.ffm".format(*names)).out
    expected = RandomSurvivalForest(random_state=0, oob_score=True).fit(X[2:], y[2:])
    assert "Rows: 298, leaving out 2" in report
    assert f"concordance {expected.oob_score_:.3f}" in report
    X.to_csv("new.csv", index=False, header=header)
    for file in "t.csv", "new.csv":
        rows = list(csv.DictReader(io.StringIO(succeed(f"predict m.ffm {file} --times 7.5").out)))
        assert [float(row["risk"]) for row in rows] == expected.predict(X).tolist()
        assert_allclose(
            [[float(row["survival_7.5"])] for row in rows], expected.predict_survival_function(X, times=7.5)
        )
    assert "Trees: 100" in succeed("show m.ffm").out


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target dead --event days", "Give the time as --target"),
        ("--target days --event days", "are both 'days'"),
        ("--target days --event x", "--event 'x' must say whether"),
        ("--target days --event deda", "'dead'"),
        ("--target days --event dead --model bagging", "no other --model"),
        ("--target days --event cured", "--event 'cured' has no events"),
        ("--event dead", "Give --target"),
    ],
)
def test_the_command_line_names_a_mistake(options, cause):
    Path("t.csv").write_text("x,days,dead,cured\n5,30,1,no\n6,40,0,no\n7,12,1,no\n")
    assert cause in refusal(f"fit t.csv {options} --output m.ffm")


def test_dask_fits_the_same_forest_and_pools_the_times_of_samples(patients):
    model, X, y = patients
    frames = pytest.importorskip("dask.dataframe")
    X_parts, y_parts = (frames.from_pandas(own, npartitions=3) for own in (X, y))
    with pytest.importorskip("distributed").Client(processes=False, dashboard_address=None) as client:
        whole = distributed.fit(RandomSurvivalForest(**model.get_params()), X_parts, y_parts, client=client)
        assert_same_model(whole, model, X)
        assert_array_equal(distributed.predict(whole, X_parts).compute(), model.predict(X))
        for target in y_parts, np.asarray(y.to_records(index=False)):
            sampled = RandomSurvivalForest(6, random_state=0)
            distributed.fit(sampled, X_parts, target, client=client, max_rows_per_worker=100)
            assert_array_equal(sampled.unique_times_, model.unique_times_)
            hazards = sampled.predict_cumulative_hazard_function(X, True)
            assert_allclose(sampled.predict(X), hazards[:, sampled.is_event_time_].sum(axis=1))
