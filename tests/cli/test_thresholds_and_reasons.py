"""`predict --threshold` follows `predict_proba`, and `--reasons` follows `shap_values`."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from support.commands import WEATHER, fit, predicted, refusal, succeed, write
from support.export_tables import mixed

import fastforest as ff
from fastforest._cli import predict
from fastforest.inspection import shap_values

pytestmark = pytest.mark.usefixtures("in_empty_folder")

X, THREE = mixed(60)
X = X[["size", "town", "since"]]
TWO = np.where(THREE == "no", "churned", "stayed")
NUMBERS = np.arange(60.0) % 7
FOREST = ff.RandomForestClassifier(5, random_state=0)
BOOSTER = ff.GradientBoostingClassifier(n_estimators=3, random_state=0)


def saved(model, y):
    X.rename_axis("id").to_csv("t.csv")
    (model := clone(model).fit(X, y)).save("m.ffm")
    return model


def output(options, file="t.csv"):
    return list(csv.DictReader(io.StringIO(succeed(f"predict m.ffm {file} {options}").out)))


def reasons(row):
    cells = [cell for name, cell in row.items() if name.startswith("reason_")]
    found = zip(cells[::3], cells[1::3], cells[2::3], strict=True)
    return [(column, cell, float(amount)) for column, cell, amount in found if column or cell or amount]


def test_a_row_on_the_threshold_gets_the_second_class(classifier):
    shares = saved(classifier, TWO).predict_proba(X)[:, 1]
    threshold = np.sort(shares)[20]
    assert (
        predicted(f"--threshold {threshold}") == np.where(shares >= threshold, "stayed", "churned").tolist()
    )


def test_the_second_class_is_named():
    saved(FOREST, TWO)
    assert succeed("predict m.ffm t.csv --threshold 0 --reasons 1").err.splitlines() == [
        "The prediction is 'stayed' where its probability is 0.0 or more, else 'churned'.",
        "A positive SHAP value points to 'stayed', and a negative one to 'churned'.",
    ]
    assert set(predicted("--threshold 0")) == {"stayed"}


@pytest.mark.parametrize(
    ("model", "y", "score"),
    [
        (FOREST, TWO, 1),
        (ff.C45Classifier(), TWO, 1),
        (BOOSTER, TWO, None),
        (FOREST, THREE, "predicted"),
        (BOOSTER, THREE, "predicted"),
        (FOREST, ["same"] * 60, 0),
        (ff.DecisionTreeRegressor(max_depth=1), NUMBERS, None),
        (ff.IsolationForest(n_estimators=3), None, None),
        (ff.RandomSurvivalForest(n_estimators=3), np.rec.fromarrays([TWO == "stayed", 1 + NUMBERS]), None),
    ],
)
def test_reasons_are_the_largest_shap_values_with_the_files_cells(model, y, score):
    model = saved(model, y)
    values = shap_values(model, X).values
    if score is not None:
        codes = np.searchsorted(model.classes_, model.predict(X)) if score == "predicted" else score
        values = values[np.arange(len(X)), :, codes]
    cells = pd.read_csv("t.csv", dtype=str, keep_default_na=False)
    for at, row in enumerate(output("--reasons 2")):
        found = [
            (name, cells[name][at], amount) for name, amount in zip(X, values[at], strict=True) if amount
        ]
        assert reasons(row) == sorted(found, key=lambda reason: -abs(reason[2]))[:2]
        assert len(row) == 7 + isinstance(model, ff.IsolationForest)


def test_the_options_combine_and_batches_change_nothing(monkeypatch):
    shares = saved(FOREST, TWO).predict_proba(X)[:, 1]
    options = "--keep id --threshold 0.8 --probabilities --reasons 1000"
    rows = output(options)
    assert list(rows[0]) == [
        *("id", "prediction", "probability_churned", "probability_stayed"),
        *(f"reason_{rank}_{field}" for rank in "123" for field in ("column", "value", "shap")),
    ]
    assert [row["prediction"] == "stayed" for row in rows] == (shares >= 0.8).tolist()
    assert [float(row["probability_stayed"]) for row in rows] == shares.tolist()
    assert list(map(reasons, rows)) == list(map(reasons, output("--reasons 3")))
    monkeypatch.setattr(predict, "BATCH_CELLS", 1)
    assert output(options) == rows


def test_a_value_is_the_files_own_cell():
    fit("price,play\n$1.50,no\n$2.50,no\n$900.00,yes\n$950.00,yes\n")
    write('price,id\n"$1,200.50",1\nNA,2\n,3\n')
    assert [reasons(row)[0][1] for row in output("--reasons 1")] == ["$1,200.50", "NA", ""]
    write('{"price": 1.25}\n{"price": "$3"}\n{"price": null}\n', "t.jsonl")
    assert [reasons(row)[0][1] for row in output("--reasons 1", "t.jsonl")] == ["1.25", "$3", ""]


def test_a_parquet_files_cells_are_written_as_their_types_print():
    saved(FOREST, TWO)
    X.astype({"size": "float32", "town": "category"}).to_parquet("t.parquet")
    for at, row in enumerate(output("--reasons 3", "t.parquet")):
        for name, cell, _ in reasons(row):
            assert cell == ("" if pd.isna(X[name][at]) else str(X[name][at]).removesuffix(".0"))


def test_reasons_stay_text_with_one_warning():
    table = pd.DataFrame({"=name": ["=1+1", "=2+2", 'a,"b"\nc', "-1"]})
    ff.DecisionTreeRegressor().fit(table, [1, 2, 4, 8]).save("m.ffm")
    table.to_csv("t.csv", index=False)
    found = [reasons(row)[0][:2] for row in output("--reasons 1")]
    assert found == [("'=name", cell) for cell in ("'=1+1", "'=2+2", 'a,"b"\nc', "-1")]
    assert succeed("predict m.ffm t.csv --reasons 1").err.count("apostrophe") == 1


def test_unseen_levels_are_counted_once():
    saved(FOREST, TWO)
    X.assign(town="new").to_csv("t.csv", index=False)
    outcome = succeed("predict m.ffm t.csv --threshold 0.3 --probabilities --reasons 3")
    assert "in 60 of 60 values" in outcome.err


def test_a_kept_column_gives_way_to_the_outputs_names():
    fit("x,play\n1,no\n2,yes\n")
    write("x,prediction,prediction_,reason_1_value\n1,a,b,c\n")
    (row,) = output("--reasons 1 --keep prediction --keep prediction_ --keep reason_1_value")
    kept = {"prediction__": "a", "prediction_": "b", "reason_1_value_": "c"}
    assert row.items() >= (kept | {"prediction": "no", "reason_1_value": "1"}).items()


def test_keeping_a_column_changes_no_prediction():
    ff.DecisionTreeClassifier().fit(pd.DataFrame({"code": list("12xyz")}), list("abccc")).save("m.ffm")
    write("\n".join(json.dumps({"code": code}) for code in (1.0, 2.0)), "t.jsonl")
    assert [list(row.values()) for row in output("--keep code", "t.jsonl")] == [["1.0", "a"], ["2.0", "b"]]


@pytest.mark.parametrize(
    ("model", "y", "options", "words"),
    [
        (FOREST, THREE, "--threshold 0.3", "--threshold needs a classifier of two classes"),
        (ff.DecisionTreeRegressor(), NUMBERS, "--threshold 0", "is not a classifier"),
        (ff.AdaBoostClassifier(n_estimators=2), TWO, "--reasons 1", "--reasons cannot explain an AdaBoost"),
        (FOREST, np.c_[TWO, THREE], "--reasons 1", "explains one output, but this model has 2"),
        (ff.DecisionTreeRegressor(), np.c_[NUMBERS, NUMBERS], "--reasons 1", "this model has 2"),
    ],
)
def test_an_unsuitable_model_is_refused_before_the_file_is_read(model, y, options, words):
    saved(model, y)
    assert words in refusal(f"predict m.ffm absent.csv --output out.csv {options}")


def test_bad_values_are_refused():
    fit(WEATHER)
    for value in ("30", "nan", "-0.1"):
        assert "such as 0.3 for 30%" in refusal(f"predict m.ffm t.csv --threshold {value}")
    assert "'30%'" in refusal("predict m.ffm t.csv --threshold 30%")
    for value in ("0", "-1", "1.5"):
        assert "a whole number of at least 1" in refusal(f"predict m.ffm t.csv --reasons {value}")
