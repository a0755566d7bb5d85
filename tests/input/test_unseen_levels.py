"""Levels that the model does not know: when they are matched anyway, warned of, or passed over."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support.commands import fit, succeed, write
from support.learners import outputs, suited

from fastforest import (
    BaggingClassifier,
    C45Classifier,
    DecisionTreeClassifier,
    ID3Classifier,
    RandomForestClassifier,
)
from fastforest.inspection import shap_values

pytestmark = pytest.mark.filterwarnings("error:.*never saw", "error:.*looks like an identifier")

X = pd.DataFrame({"odor": ["almond", "foul", "none", "foul"] * 25, "cap": "flat"})
Y = (X["odor"] == "foul").astype(int)


def the_warning(function, *arguments):
    with pytest.warns(UserWarning, match="never saw") as caught:
        function(*arguments)
    (warning,) = caught
    assert warning.filename == __file__
    return str(warning.message)


def test_a_column_in_quotes_is_named_with_its_count_and_a_near_miss(learner):
    message = the_warning(learner.fit(X, Y).predict, "'" + X + "'")
    assert message.startswith("column 'odor' ")
    assert """100 of 100 values, such as "'foul'". Did you mean 'foul'?""" in message


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (['"foul"'], """1 of 1 values, such as '"foul"'. Did you mean 'foul'?"""),
        (["almonds"] * 12 + ["none"], "12 of 13 values, such as 'almonds'. Did you mean 'almond'?"),
        (["3"] * 30 + [None] * 90, "30 of 30 values, such as '3'. Its levels are like 'almond'."),
    ],
)
def test_other_spellings_and_codes_are_noticed(cells, words):
    model, later = DecisionTreeClassifier().fit(X, Y), pd.DataFrame({"odor": cells, "cap": "flat"})
    assert words in the_warning(model.predict_proba, later)
    assert words in the_warning(shap_values, model, later.astype("category"))


@pytest.mark.parametrize(
    "cells", [["musty"], ["musty"] * 9, ["musty"] * 20 + ["foul"] * 20, ["'foul'", "foul"], [None] * 40]
)
def test_a_few_new_levels_and_an_untested_column_are_passed_over(cells):
    found = DecisionTreeClassifier().fit(X, Y).predict(pd.DataFrame({"odor": cells, "cap": "FLAT"}))
    assert len(found) == len(cells)


def test_id3_names_an_identifier_when_fitted_and_expects_new_ones_later():
    table = X.assign(serial=[f"s{row}" for row in range(100)])
    labels = np.arange(100) % 3
    with pytest.warns(UserWarning, match="column 'serial' looks like an identifier"):
        model = ID3Classifier().fit(table, labels)
    assert model.tree_.n_children[0] == 100
    assert_array_equal(model.predict(table.assign(serial="new" + table["serial"])), 0)
    with pytest.warns(UserWarning, match="'serial' looks like an identifier"):
        BaggingClassifier(ID3Classifier(), 2).fit(table, labels)
    C45Classifier().fit(table, labels)
    ID3Classifier().fit(X, labels)


def test_a_loaded_model_tells_new_spellings_from_the_levels_that_it_dropped():
    shops = pd.DataFrame({"shop": [f"shop-{row % 50}" for row in range(2000)]})
    model = DecisionTreeClassifier(max_depth=1).fit(shops, np.arange(2000) % 50 < 5)
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict(shops), model.predict(shops))
    assert "at least 200 of 2,000" in the_warning(loaded.predict, "'" + shops + "'")


@pytest.mark.parametrize(("fitted", "later"), [(np.float64, np.float32), (np.float32, np.float64)])
def test_float_levels_are_matched_in_the_other_precision(learner, fitted, later):
    doses, y = np.array([[0.1], [0.2], [0.3], [0.7]] * 20), [0, 1, 0, 1] * 20
    model = suited(learner, categorical_features=[0]).fit(doses.astype(fitted), y)
    expected = outputs(model, doses.astype(fitted))
    assert_array_equal(outputs(model, doses.astype(later)), expected)
    assert_array_equal(outputs(model, doses.astype(later)[:4].tolist()), expected[:4])


def test_levels_that_float32_merges_are_not_guessed_at():
    model = RandomForestClassifier(3, bootstrap=False, categorical_features=[0])
    model.fit(
        [[0.1], [0.1 + 1e-12], [2.0**24 + 1], [5.0]] * 10 + [[np.nan]] * 10, [0, 1, 2, 3] * 10 + [4] * 10
    )
    assert model.predict([[0.1], [0.1 + 1e-12], [2.0**24]]).tolist() == [0, 1, 4]
    with pytest.warns(UserWarning, match="Did you mean 0.1"):
        assert model.predict(np.float32([[0.1]])).tolist() == [4]


@pytest.mark.usefixtures("in_empty_folder")
def test_the_command_line_warns_once_with_the_count_of_the_whole_file(monkeypatch):
    monkeypatch.setattr("fastforest._cli.predict.BATCH_CELLS", 60)
    fit(X.assign(y=Y).to_csv(index=False), target="y")
    write(pd.concat([X[:30], X + "s"]).to_csv(index=False))
    (line,) = succeed("predict m.ffm t.csv").err.splitlines()
    assert "'odor' has levels that training never saw in 100 of 130 values, such as 'fouls'" in line
    write("odor,cap\nmusty,flat\nfoul,flat\n")
    assert "1 of 2 values, such as 'musty'" in succeed("predict m.ffm t.csv").err
