"""An isolation forest in every other part of the package: files, SHAP, exports, the command line and Dask."""

import csv
import io
import pickle
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.commands import refusal, succeed
from support.model_files import assert_same_model, messy_frame, put_together, take_apart

from fastforest import DecisionTreeRegressor, IsolationForest, distributed, load
from fastforest.export import (
    explain_split,
    export_graphviz,
    export_rules,
    export_sql,
    export_text,
    to_sklearn,
)
from fastforest.inspection import oob_permutation_importance, plot_contributions, shap_values

pytestmark = pytest.mark.usefixtures("in_empty_folder")


@pytest.fixture(scope="module")
def orders():
    """Rows 0, 1 and 2 are odd in one column each, and `later` has unseen levels in rows 3 and 4."""
    rng = np.random.default_rng(0)
    paid = rng.choice(np.array(["card", "cash", None]), 300)
    till = rng.choice([1, 2, np.nan], 300)
    X = pd.DataFrame({"amount": rng.normal(50, 5, 300).round(2), "paid": paid, "till": till})
    X.loc[0, "amount"], X.loc[1, "paid"], X.loc[2, "till"] = 500, "cheque", 9
    model = IsolationForest(
        n_estimators=30, contamination=0.05, categorical_features=["till"], random_state=0
    )
    later = X.copy()
    later.loc[3, "paid"], later.loc[4, "till"], later.loc[5, "amount"] = "gold", 7, np.nan
    return model.fit(X), later


@pytest.mark.parametrize("settings", [{}, {"max_features": 0.5, "bootstrap": True, "contamination": 0.1}])
def test_a_saved_or_pickled_forest_is_the_same(settings):
    model = IsolationForest(n_estimators=5, max_samples=40, random_state=0, **settings)
    model.fit(messy_frame(), sample_weight=np.arange(120) % 4).save("m.ffm")
    for restored in load("m.ffm"), pickle.loads(pickle.dumps(model)):
        assert_same_model(restored, model, messy_frame(start=500))


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        (lambda fitted: fitted["offset"].update(score=0.5), "offset"),
        (lambda fitted: fitted["sampling"]["batches"][0].pop("n_draws"), "not a number of rows"),
        (lambda fitted: fitted["sampling"]["batches"][0].update(n_draws=301), "too few rows"),
    ],
)
def test_a_damaged_file_is_refused(orders, tmp_path, damage, fault):
    orders[0].save(path := tmp_path / "m.ffm")
    blobs, manifest = take_apart(path.read_bytes())
    damage(manifest["fitted"])
    path.write_bytes(put_together(blobs, manifest, version=2))
    with pytest.raises(ValueError, match=fault):
        load(path)


def test_shap_values_name_the_odd_column_and_add_up_to_the_path_length(orders):
    model, X = orders
    explained = shap_values(model, X)
    assert explained.values[:5].argmin(axis=1).tolist() == [0, 1, 2, 1, 2]
    lengths = np.mean([tree.predict(X) for tree in model], axis=0)
    assert_allclose(explained.base_values + explained.values.sum(axis=1), lengths)
    pytest.importorskip("matplotlib").use("agg")
    axes = plot_contributions(model, X, 1, ax=pytest.importorskip("matplotlib.figure").Figure().subplots())
    assert "Path length" in axes.get_xlabel()


def test_shap_values_are_shapleys_where_a_leaf_is_empty():
    X = pd.DataFrame({"a": list("xy") * 20, "b": list("pqrr") * 10, "c": list("k") * 40})
    model = IsolationForest(n_estimators=1, random_state=0).fit(X)
    tree, row = model[0].tree_, ["x", "new", "new"]
    assert 0 in tree.n_node_samples

    def worth(known, node=0):
        if not len(children := tree.children(node)):
            return tree.value[node].item()
        if tree.feature[node] in known:
            return worth(known, children[int(row[tree.feature[node]] in tree.levels(node)[1])])
        rows = tree.n_node_samples
        return sum(worth(known, child) * rows[child] / rows[node] for child in children)

    others = [
        [set(known) for n in range(3) for known in combinations({0, 1, 2} - {at}, n)] for at in range(3)
    ]
    expected = [
        sum((worth(k | {at}) - worth(k)) / 3 / comb(2, len(k)) for k in others[at]) for at in range(3)
    ]
    assert_allclose(
        shap_values(model, pd.DataFrame([row], columns=X.columns)).values[0], expected, atol=1e-12
    )


@pytest.mark.parametrize("system", ["sqlite", "duckdb", "postgresql", "onnx"])
def test_an_export_gives_the_same_scores_and_anomalies(orders, system, start):
    model, X = orders
    runtime = start(system)
    found = runtime.run(model, X.fillna({"paid": ""}) if system == "onnx" else X)
    assert_allclose(found["score"], model.score_samples(X), rtol=1e-14)
    assert_array_equal(found["prediction"], model.predict(X))


def test_a_tree_prints_its_levels_and_tells_missing_from_unseen():
    X = pd.DataFrame({"paid": ["card", None] * 10})
    tree = IsolationForest(n_estimators=1, random_state=0).fit(X)[0]
    text = export_text(tree)
    assert "paid is unseen" in text
    assert "paid = missing" in text or "paid != card" in text
    assert "or missing" not in text + export_graphviz(tree)


def test_what_needs_a_target_is_refused(orders):
    model, X = orders
    assert not hasattr(model, "feature_importances_")
    with pytest.raises(ValueError, match="Use to_onnx or export_sql"):
        to_sklearn(model)
    with pytest.raises(ValueError, match="IsolationForest has no out-of-bag rows"):
        oob_permutation_importance(model, X, np.zeros(len(X)))
    with pytest.raises(ValueError, match="IsolationForest has no probabilities"):
        export_sql(model, probabilities=True)
    with pytest.raises(TypeError, match="cuts at random"):
        explain_split(model, X, np.zeros(len(X)), tree=0)


@pytest.mark.parametrize("header", [True, False])
def test_the_command_line_needs_no_target(orders, header):
    orders[1].to_csv("t.csv", index=False, header=header)
    report = succeed("fit t.csv --model isolation-forest --output m.ffm --set contamination=0.02").out
    assert "Anomalies: 6 (2.0%)" in report
    assert f"mostly for its '{'amount' if header else 'column1'}'" in report.split("row 1 ")[1].split("\n")[0]
    model, X = load("m.ffm"), orders[1]
    X = X.set_axis(model.feature_names_in_, axis=1)
    rows = list(csv.DictReader(io.StringIO(succeed("predict m.ffm t.csv").out)))
    assert [float(row["score"]) for row in rows] == model.score_samples(X).tolist()
    assert [int(row["prediction"]) for row in rows] == model.predict(X).tolist()
    assert "Trees: 100" in succeed("show m.ffm").out
    assert "--ignore" in refusal("fit t.csv --model isolation-forest --target paid --output m.ffm")
    assert "--model isolation-forest" in refusal("fit t.csv --output m.ffm")


def test_dask_scores_partition_by_partition(orders):
    model, X = orders
    frame = pytest.importorskip("dask.dataframe").from_pandas(X, npartitions=3)
    for method, name in ("predict", "prediction"), ("score_samples", "score"):
        expected = pd.Series(getattr(model, method)(X), name=name)
        lazy = getattr(distributed, method)(model, frame)
        assert lazy.dtype == expected.dtype
        pd.testing.assert_series_equal(lazy.compute(scheduler="sync"), expected)
        assert_array_equal(
            getattr(distributed, method)(model, X).compute(scheduler="sync"), expected, strict=True
        )
    with pytest.raises(TypeError, match="no anomaly scores"):
        distributed.score_samples(DecisionTreeRegressor().fit([[0]], [0]), frame)


def test_a_drawn_tree_and_its_rules_claim_no_impurity():
    X = np.random.default_rng(0).random((20, 2))
    tree = IsolationForest(n_estimators=1, random_state=0).fit(X)[0]
    assert "squared_error" not in export_graphviz(tree) + str(export_rules(tree))
    assert export_rules(tree)[0].text.endswith(f"[support {export_rules(tree)[0].support:g}]")
    assert "squared_error" in export_graphviz(DecisionTreeRegressor(splitter="random").fit(X, X[:, 0]))
