"""What bagging and AdaBoost hand to their members: Arrow tables, and routed weights."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor
from support.learners import recent_peer

import fastforest as ff

N = 30
WORDS = pa.array([f"a word too long to be inlined {row % 7}" for row in range(N)], pa.string_view())
COLUMNS = {
    "text": WORDS,
    "bytes": WORDS.cast(pa.binary_view()),
    "lists": pa.LargeListArray.from_arrays(np.arange(N + 1), WORDS),
    "records": pa.StructArray.from_arrays([WORDS], ["word"]),
    "runs": pc.run_end_encode(pa.array(np.arange(N) // 4)),
}


class Recorder(RegressorMixin, BaseEstimator):
    def fit(self, X, y, notes=None):
        self.X_, self.notes_ = X, notes
        return self

    def predict(self, X):
        return np.asarray(X["row"]) * 1.0


@pytest.mark.parametrize("kind", COLUMNS)
@pytest.mark.parametrize("container", [pa.table, pa.record_batch])
@pytest.mark.parametrize(
    "model", [ff.BaggingRegressor(Recorder(), 20, oob_score=True), ff.AdaBoostRegressor(Recorder())], ids=repr
)
def test_a_member_gets_its_rows_of_an_arrow_table_in_their_own_types(model, container, kind):
    X = container({"row": np.arange(N), "it": COLUMNS[kind]})
    seen = model.set_params(random_state=0).fit(X, np.arange(N)).estimators_[0].X_
    assert (type(seen), seen.schema) == (type(X), X.schema)
    assert seen.to_pylist() == [X.to_pylist()[row] for row in seen["row"].to_pylist()]


@recent_peer
def test_routed_text_follows_its_rows():
    with config_context(enable_metadata_routing=True):
        model = ff.BaggingRegressor(Recorder().set_fit_request(notes=True), 1)
        (member,) = model.fit(pa.table({"row": np.arange(N)}), np.arange(N), notes=WORDS).estimators_
    assert member.notes_.to_pylist() == [WORDS[row].as_py() for row in member.X_["row"].to_pylist()]


@recent_peer
def test_a_member_gets_the_weights_that_it_requests_under_an_alias():
    y, w = np.random.default_rng(0).random((2, N))
    with config_context(enable_metadata_routing=True):
        model = ff.BaggingRegressor(DummyRegressor().set_fit_request(sample_weight="w"), 3)
        model.fit(np.c_[y], y, w=w)
    means = [np.average(y[rows], weights=w[rows]) for rows in model.estimators_samples_]
    assert_allclose([member.constant_.item() for member in model.estimators_], means)


@recent_peer
def test_a_member_that_declines_weights_gets_rows():
    class Unweighted(DummyRegressor):
        def fit(self, X, y, sample_weight=None):
            self.weights_ = sample_weight
            return super().fit(X, y)

    y = np.random.default_rng(0).random(N)
    with config_context(enable_metadata_routing=True):
        model = ff.BaggingRegressor(Unweighted().set_fit_request(sample_weight=False), 1).fit(np.c_[y], y)
    assert model.estimators_[0].weights_ is None
    assert_allclose(model.predict([[0]]), y[model.estimators_samples_[0]].mean())


@recent_peer
@pytest.mark.parametrize("also_plain", [False, True])
def test_our_trees_get_the_weights_that_they_request_under_an_alias(also_plain):
    x, y, w, plain = np.random.default_rng(0).random((4, N))
    model = ff.BaggingRegressor(ff.DecisionTreeRegressor(max_depth=1), 3, random_state=0)
    expected = model.fit(np.c_[x], y, w * plain if also_plain else w).predict(np.c_[x])
    with config_context(enable_metadata_routing=True):
        model.estimator.set_fit_request(sample_weight="w")
        model.fit(np.c_[x], y, plain if also_plain else None, w=w)
    assert_array_equal(model.predict(np.c_[x]), expected)


def test_the_attributes_of_a_fitted_model_can_be_listed():
    model = ff.BaggingRegressor(DummyRegressor(), 2).fit([[0], [1]], [0, 1])
    assert "estimators_" in dir(model)
