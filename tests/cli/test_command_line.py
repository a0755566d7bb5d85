"""The commands `fit`, `predict` and `show`."""

import io
import os
import re
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.commands import (
    HEADER,
    PLAY,
    ROWS,
    WEATHER,
    command,
    fit,
    fitting,
    folder_contents,
    predicted,
    refusal,
    succeed,
    write,
)
from support.processes import in_child

from fastforest import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor, load
from fastforest._cli import predict
from fastforest._cli.main import FAMILIES, ISOLATION, main

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def noise(n_rows=200):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.integers(10**6, size=n_rows) / 8, "sky": rng.choice(["a", "b"], n_rows)})
    return frame.assign(play=rng.choice(["yes", "no"], n_rows))


def test_fit_saves_and_reports_the_forest_that_python_would_fit():
    frame = noise()
    frame.to_csv("t.csv", index=False)
    out = succeed("fit t.csv --target play --output m.ffm --set n_estimators=30 max_depth=4").out
    forest = RandomForestClassifier(30, max_depth=4, oob_score=True, random_state=0)
    forest.fit(frame[["x", "sky"]], frame.play)
    np.testing.assert_array_equal(load("m.ffm").predict_proba(frame), forest.predict_proba(frame))
    assert re.search(r"x +number\n +sky +category, 2 levels", out)
    assert re.search(rf"out of bag\n +model +accuracy {forest.oob_score_:.3f}", out)
    assert re.search(rf"baseline +accuracy {frame.play.value_counts(normalize=True).max():.3f}", out)
    assert re.search(rf"x +{forest.feature_importances_[0]:.3f} #", out)


def test_a_tree_that_memorises_noise_gets_an_honest_score_and_then_every_row():
    frame = noise(1000)
    frame.to_csv("t.csv", index=False)
    score = re.search(
        r"1,000 rows, by 5-fold cross-validation\n +model +accuracy (\S+)", succeed(fitting()).out
    )
    assert float(score[1]) < 0.65
    assert load("m.ffm").score(frame, frame.play) > 0.99


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != ISOLATION])
def test_every_model_is_fitted_shown_and_used(family):
    write(WEATHER)
    small_leaves = " --set min_samples_leaf=1" * family.startswith("hist")  # The table has under 20 rows.
    succeed(fitting(f"--model {family}{small_leaves}"))
    assert succeed("show m.ffm").out.startswith(f"{FAMILIES[family]}Classifier(")
    assert predicted() == PLAY


@pytest.mark.parametrize(
    ("values", "options", "task"),
    [
        ([0, 1, 2] * 10, "", "classification"),
        ([0, 1, 2] * 10, "--task regression", "regression"),
        ([0.5, 1, 2] * 10, "", "regression"),
        (range(30), "", "regression"),
        ([0.5, 1, 2] * 10, "--task classification", "classification"),
    ],
)
def test_the_task_is_chosen_and_said(values, options, task):
    write("x,play\n" + "".join(f"{i},{value}\n" for i, value in enumerate(values)))
    assert f"Task: {task}" in succeed(fitting(options)).out
    assert hasattr(load("m.ffm"), "classes_") == (task == "classification")


def test_rows_without_a_target_are_counted_and_left_out():
    write(WEATHER + "sun,1,2024-03-13,\nsun,2,2024-03-13,?\n")
    assert "Rows: 20, leaving out 2 without a target" in succeed(fitting("--missing ?")).out
    assert load("m.ffm").classes_.tolist() == ["no", "yes"]


@pytest.mark.parametrize(
    ("options", "how"), [("", "out of bag"), ("--set replacement=false", "cross-validation")]
)
def test_a_balanced_forest_is_scored_on_its_rare_class_too(options, how):
    write("x,play\n" + "".join(f"{row + 500 * (row < 40)},{row < 40}\n" for row in range(200)))
    report = succeed(fitting(f"--model balanced-forest {options}")).out
    assert how in report
    assert re.findall(r"balanced accuracy (\S+)", report) == ["1.000", "0.500"]


def test_set_reaches_the_trees_inside_an_ensemble():
    model = fit(WEATHER, "--model adaboost --set estimator__criterion=entropy learning_rate=0.5")
    assert (model.estimator.criterion, model.estimator.max_depth, model.learning_rate) == ("entropy", 1, 0.5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--target paly", "Did you mean 'play'?"),
        ("--set max_dept=3", "Did you mean 'max_depth'?"),
        ("--set max_depth=deep", "'deep'"),
        ("--set max_depth", "NAME=VALUE"),
        ("--task regression", "holds 'yes'"),
        ("--model forest", "random-forest"),
        ("--encoding klingon", "is unknown"),
        ("--output t.csv", "would replace the input"),
        ("--output absent/m.ffm", "does not exist"),
    ],
)
def test_a_mistake_is_one_line_and_keeps_the_earlier_model(options, words):
    write(WEATHER)
    write("earlier", "m.ffm")
    assert words in refusal(fitting(options))


def test_a_missing_reader_says_how_to_install_it(monkeypatch):
    for name in "fit", "training", "source":
        monkeypatch.delitem(sys.modules, f"fastforest._cli.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert 'pip install ".[cli]"' in refusal(fitting())


def test_predictions_keep_their_order_and_are_made_in_batches(monkeypatch):
    frame = noise(5000)
    frame.to_csv("t.csv", index=False)
    model = RandomForestRegressor(3, random_state=0).fit(frame[["sky", "x"]], np.arange(5000) / 7)
    model.save("m.ffm")
    sizes, rows = [], predict._outputs
    monkeypatch.setattr(predict, "BATCH_CELLS", 900)
    monkeypatch.setattr(predict, "_outputs", lambda *args: sizes.append(len(args[1])) or rows(*args))
    assert list(map(float, predicted())) == model.predict(frame).tolist()
    assert max(sizes) == 300


def test_probabilities_have_a_column_for_each_class():
    model = fit(WEATHER, "--model extra-trees --set max_depth=1")
    succeed("predict m.ffm t.csv --probabilities --output out.csv")
    found = pd.read_csv("out.csv")
    assert list(found) == ["prediction", "probability_no", "probability_yes"]
    np.testing.assert_allclose(found.iloc[:, 1:], model.predict_proba(pd.read_csv("t.csv", parse_dates=[2])))


def test_columns_are_matched_by_name_and_typed_by_the_model():
    DecisionTreeClassifier().fit(pd.DataFrame({"code": ["1", "01", "x"]}), list("abc")).save("m.ffm")
    write("other,code\nz,01\nz,1\n")
    assert predicted() == ["b", "a"]
    write("other,kode\nz,01\n")
    assert "no column 'code'. Did you mean 'kode'?" in refusal("predict m.ffm t.csv")


def test_durations_are_never_read_in_the_wrong_unit():
    frame = pd.DataFrame({"wait": pd.to_timedelta([1, 90_000], "s")})
    DecisionTreeClassifier().fit(frame, ["a", "b"]).save("m.ffm")
    frame.to_csv("t.csv")
    frame.to_parquet("t.parquet")
    assert predicted() == ["a", "b"]
    assert predicted(file="t.parquet") == ["a", "b"]
    frame.astype("int64").to_parquet("t.parquet")
    assert "'wait' held durations" in refusal("predict m.ffm t.parquet")


def test_a_model_of_arrays_takes_columns_in_order():
    DecisionTreeClassifier().fit([[0, 1], [0, 2]], [7, 8]).save("m.ffm")
    write("0,1\n0,1.6\n")
    assert predicted() == ["7", "8"]


def test_a_row_of_empty_cells_and_an_unseen_level_are_predicted():
    fit(WEATHER)
    write("sky,heat,day\n,,\nsnow,11,\n")
    outcome = succeed("predict m.ffm t.csv")
    assert outcome.out.splitlines()[2:] == ["yes"]
    assert outcome.err == ""  # No node tests the sky.


def test_labels_stay_text_in_the_output():
    labels = ['a,"b"\nc', "=1+1", "-", "-1"]
    DecisionTreeClassifier().fit(pd.DataFrame({"x": range(4)}), labels).save("m.ffm")
    write("x\n0\n1\n2\n3\n")
    assert predicted() == ['a,"b"\nc', "'=1+1", "-", "-1"]


@pytest.mark.parametrize("output", ["", "--output out.csv"])
def test_a_late_fault_leaves_no_output(output, monkeypatch):
    fit(WEATHER)
    write("earlier", "out.csv")
    write("\n".join([HEADER, *ROWS * 1500, "sun,9,2024-03-13,no,more"]))
    monkeypatch.setattr(predict, "BATCH_CELLS", 20_000)
    assert re.search("5 cells on line 30002", refusal(f"predict m.ffm t.csv {output}"))


def predict_until(number, folder):
    """Run the program, with a signal arriving after the first batch has been written."""
    os.chdir(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    calls, rows = iter([lambda: None, lambda: None, lambda: signal.raise_signal(number)]), predict._outputs
    predict._outputs = lambda *args: next(calls)() or rows(*args)
    predict.BATCH_CELLS = 20
    sys.argv, sys.stderr = ["fastforest", "predict", "m.ffm", "t.csv", "--output", "out.csv"], io.StringIO()
    return main(), sys.stderr.getvalue()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_output(number):
    fit(WEATHER)
    before = folder_contents()
    assert in_child(predict_until, number, Path.cwd()) == (130, "fastforest: interrupted\n")
    assert folder_contents() == before


def test_misuse_has_its_own_status():
    assert (command("fit").status, command("show absent").status) == (2, 1)
