"""A rule describes exactly the rows of its leaf."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from support.export_tables import chain, mixed

from fastforest import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    RandomForestClassifier,
)
from fastforest.export import export_rules

VIEWS = {
    "weekday": lambda times: times.dt.day_name().str[:3],
    "day_of_year": lambda times: times.dt.day_of_year,
    "time_of_day": lambda times: times.dt.floor("s") - times.dt.normalize(),
}


def meets(rule, X, known):
    """Apply a rule's public fields with pandas. A level that `known` lacks is missing."""
    passed = np.ones(len(X), bool)
    for condition in rule.conditions:
        cells = X.iloc[:, condition.position] if condition.view else X[condition.column]
        if condition.view:
            cells = VIEWS[condition.view](cells)
        is_missing = ~cells.isin(known["town"].dropna()) if condition.column == "town" else cells.isna()
        inside = ~is_missing
        if condition.levels is not None:
            inside &= cells.isin(condition.levels)
        if condition.lower is not None:
            inside &= cells > condition.lower
        if condition.upper is not None:
            inside &= cells <= condition.upper
        passed &= np.where(is_missing, condition.missing, inside)
    return passed


@pytest.mark.parametrize(
    "fit",
    [
        lambda X, y: DecisionTreeClassifier().fit(X, y),
        lambda X, y: DecisionTreeClassifier(splitter="random", max_depth=6, random_state=0).fit(X, y),
        lambda X, y: DecisionTreeRegressor(max_depth=6).fit(X, np.c_[y == "no", y == "yes"] * 1.0),
        lambda X, y: RandomForestClassifier(2, random_state=0).fit(X, y).estimators_[1],
    ],
)
def test_each_row_meets_the_rule_of_its_own_leaf_and_no_other(fit):
    X, y = mixed(150)
    tree, later = fit(X, y), pd.concat([X, mixed(500, seed=1, towns="abcdefghXY")[0]], ignore_index=True)
    leaves, rules = tree.apply(later), export_rules(tree)
    assert len(rules) == tree.get_n_leaves()
    for rule in rules:
        assert np.array_equal(meets(rule, later, X), leaves == rule.node), rule
        assert np.array_equal(rule.matches(later), leaves == rule.node), rule
        assert len({condition.column for condition in rule.conditions}) == len(rule.conditions)


@pytest.mark.parametrize("tree", [ID3Classifier(), C45Classifier(prune=False)], ids=["ID3", "C4.5"])
def test_a_complete_row_meets_one_rule_of_a_multiway_tree_and_gets_its_answer(tree):
    X, y = mixed(120)
    later = mixed(200, seed=1)[0].dropna()
    rules = export_rules(tree.fit(X, y))
    met = np.array([meets(rule, later, X) for rule in rules])
    assert (met.sum(axis=0) == 1).all()
    assert [rules[place].prediction for place in met.argmax(axis=0)] == tree.predict(later).tolist()
    assert not any(condition.missing for rule in rules for condition in rule.conditions)
    assert all((rule.confidence is None) == (rule.weight == 0) for rule in rules)
    assert "missing or unseen" in str(rules).splitlines()[-1]


@pytest.mark.parametrize("max_depth", [0, 2, None])
def test_support_and_confidence_are_shares_of_the_training_weight(max_depth):
    X, y = mixed()
    weights = np.random.default_rng(0).random(len(y))
    rules = export_rules(DecisionTreeClassifier(max_depth=4).fit(X, y, weights), max_depth=max_depth)
    assert sum(rule.support for rule in rules) == pytest.approx(1)
    for rule in rules:
        rows = meets(rule, X, X)
        assert rule.support == pytest.approx(weights[rows].sum() / weights.sum())
        assert rule.confidence == pytest.approx(np.average(y[rows] == rule.prediction, weights=weights[rows]))
    assert max_depth is None or len(rules) == 2**max_depth


def test_two_bounds_on_a_column_are_one_condition():
    tree = DecisionTreeRegressor().fit(pd.DataFrame({"x": [1, 2, 3, 3]}), [0, 4, 20, 20])
    assert str(export_rules(tree)[1]) == "if 1.5 < x <= 2.5 then 4  [support 0.25, squared_error 0]"


def test_confidence_short_of_one_is_not_printed_as_one():
    tree = DecisionTreeClassifier().fit([[0], [0]], ["a", "b"], [99_999, 1])
    assert str(export_rules(tree)) == "always a  [support 1, confidence 0.99999]"


def test_several_outputs_give_tuples():
    tree = DecisionTreeClassifier().fit([[0], [0], [0], [0]], [["a", "x"]] * 3 + [["b", "x"]])
    assert [(rule.prediction, rule.confidence) for rule in export_rules(tree)] == [(("a", "x"), (0.75, 1))]


def test_rules_of_a_tree_thousands_deep_pickle_and_read_sparse_rows():
    rules = pickle.loads(pickle.dumps(export_rules(chain(2000))))
    assert [len(rule.conditions) for rule in rules] == [1] * 2001
    assert rules[7].matches(csr_array([[6.0], [7.0], [8.0]])).tolist() == [False, True, False]
