"""Programs written for the `categorical_features` of scikit-learn's trees and forests."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from support.learners import needs, peer_of, variant

import fastforest as ff

MASK = [False, True, False]
FORMS = {
    "indices": [1],
    "range": range(1, 2),
    "array of indices": np.array([1], np.int8),
    "mask": tuple(MASK),
    "array mask": np.array(MASK),
    "series mask": pd.Series(MASK, list("abc")),
    "names": ["b"],
    "array of names": np.array(["b"]),
    "index": pd.Index(["b"]),
    "Polars series": pl.Series(["b"]),
    "from_dtype": "from_dtype",
}
with_peers_categories = pytest.mark.skipif(
    not hasattr(sklearn.tree.DecisionTreeRegressor(), "categorical_features"),
    reason="needs scikit-learn 1.10",
)


def table(form="indices"):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.random((200, 3), np.float32), columns=list("abc"))
    X["b"] = random.integers(6, size=200)
    y = X["b"] % 2 * 3 + X["a"] + random.random(200)
    return X.astype({"b": "category"}) if form == "from_dtype" else X, y


@needs("namesake")
def test_the_categories_are_marked(learner):
    X, y = table()
    assert not hasattr(learner, "is_categorical_")
    assert learner.fit(X, y > 2).is_categorical_ is None
    assert variant(learner, categorical_features=["b"]).fit(X, y > 2).is_categorical_.tolist() == MASK


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_a_split_by_levels(form):
    tree = ff.DecisionTreeRegressor(max_depth=1, categorical_features=FORMS[form])
    X, y = table(form)
    assert_allclose(tree.fit(X, y).predict(X), y.groupby(X["b"].astype(int) % 2).transform("mean"))
    assert tree.is_categorical_.tolist() == MASK
    assert tree.tree_.split_kind.tolist() == [1, -1, -1]


@with_peers_categories
# scikit-learn's forest encodes the frame in fit, and then warns that the encoded array has no names.
@pytest.mark.filterwarnings("ignore:X does not have valid feature names:UserWarning:sklearn")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "model", [ff.DecisionTreeRegressor(), ff.RandomForestRegressor(1, bootstrap=False)], ids=repr
)
def test_each_form_gives_scikit_learns_model(model, form):
    X, y = table(form)
    ours = variant(model, max_depth=2, categorical_features=FORMS[form]).fit(X, y)
    theirs = peer_of(ours).fit(X, y)
    assert_array_equal(ours.is_categorical_, theirs.is_categorical_)
    assert_allclose(ours.predict(X), theirs.predict(X))
    kinds = [sorted(getattr(each, "estimators_", [each])[0].tree_.split_kind) for each in (ours, theirs)]
    assert kinds[0] == kinds[1]


@with_peers_categories
def test_unseen_and_missing_levels_go_where_scikit_learns_do():
    X, y = table()
    X = X.assign(b=X["b"].mask(X["b"] == 5)).to_numpy()
    ours = ff.DecisionTreeClassifier(max_depth=1, categorical_features=[1]).fit(X, y > 2)
    rows = np.array([[0, level, 0] for level in (0, 1, 2, 3, 99, np.nan)])
    assert_allclose(ours.predict_proba(rows), peer_of(ours).fit(X, y > 2).predict_proba(rows))
