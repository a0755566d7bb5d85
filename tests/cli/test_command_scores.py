"""The score that `fit` prints is of rows that were not learned from."""

import re

import numpy as np
import pandas as pd
import pytest
from support.commands import fitting, succeed, write

from fastforest import DecisionTreeClassifier, DecisionTreeRegressor, load

pytestmark = pytest.mark.usefixtures("in_empty_folder")

X = np.arange(60.0)


@pytest.fixture
def fits(monkeypatch):
    """The x, y and weights of each tree that the command fits. The first is the one that it saves."""
    found = []
    for kind in DecisionTreeClassifier, DecisionTreeRegressor:

        def fit(self, table, y, weights, own=kind.fit):
            found.append((table.columns[0].filled(np.nan), y, weights))
            return own(self, table, y, weights)

        monkeypatch.setattr(kind, "fit", fit)
    return found


def figures(report, metric):
    """The model's and the baseline's."""
    return list(map(float, re.findall(rf"{metric} (-?[\d.]+)", report)))


def test_each_row_is_predicted_once_by_a_tree_that_never_saw_it(fits):
    y = np.random.default_rng(0).normal(X, 5)
    pd.DataFrame({"x": X, "play": y}).to_csv("t.csv", index=False)
    report, folds, errors = succeed(fitting()).out, fits[1:], []
    assert np.bincount(np.concatenate([x for x, _, _ in folds]).astype(int)).tolist() == [4] * 60
    for x, _, _ in folds:
        # A full tree on one column predicts the nearest training row, and the lower of two.
        held = np.setdiff1d(X, x).astype(int)
        errors += list(y[held] - y[x[np.abs(held[:, None] - x).argmin(axis=1)].astype(int)])
    assert "Score on 60 rows, by 5-fold cross-validation" in report
    assert figures(report, "RMSE") == pytest.approx([np.sqrt(np.mean(np.square(errors))), y.std()], rel=1e-5)


def test_every_fold_has_its_share_of_a_rare_class(fits):
    pd.DataFrame({"x": X, "play": X < 5}).to_csv("t.csv", index=False)
    succeed(fitting())
    assert [np.count_nonzero(x < 5) for x, _, _ in fits] == [5, 4, 4, 4, 4, 4]


def test_a_long_table_needs_one_fold(fits, monkeypatch):
    monkeypatch.setattr("fastforest._cli.fit.ENOUGH_ROWS", 12)
    pd.DataFrame({"x": X, "play": X < 30}).to_csv("t.csv", index=False)
    assert "Score on 12 rows, held out" in succeed(fitting()).out
    assert [len(x) for x, _, _ in fits] == [60, 48]


@pytest.mark.parametrize("model", ["cart", "random-forest"])
def test_weights_reach_the_folds_the_score_and_the_baseline(model):
    # Nothing tells the rows apart, so every model predicts b, which has fewer rows but 90 parts of 110.
    rows = ["0,a"] * 20 + ["0,b,{9}"] * 10 + ["0,a,{0}"] * 5
    write("\n".join(["@attribute x real", "@attribute play {a,b}", "@data", *rows]), "t.arff")
    report = succeed(fitting(f"--model {model}", file="t.arff")).out
    assert "Weighted score on 30 rows" in report
    assert figures(report, "accuracy") == [0.818, 0.818]
    assert "(always 'b')" in report


@pytest.mark.parametrize(
    ("labels", "options", "reason"),
    [("abab", "", "too few rows"), ("aaabb", "--model adaboost", "random")],
)
def test_a_table_that_cannot_be_scored_is_still_fitted(labels, options, reason):
    pd.DataFrame({"x": 0, "play": list(labels)}).to_csv(
        "t.csv", index=False
    )  # In one fold, the classes are tied.
    assert re.search(f"Score: none.*{reason}", succeed(fitting(options)).out)
    assert load("m.ffm").classes_.tolist() == ["a", "b"]
