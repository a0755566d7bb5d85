"""Isolation forests: their trees against the paper's definition, and their scores against scikit-learn's."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score
from support.model_files import messy_frame
from support.tables import public_table
from support.trees import bits, trees_of, walk

from fastforest import IsolationForest
from fastforest._learners.isolation import growing


def usual_length(n):
    return max(n - 1, 0) if n <= 2 else 2 * (math.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n


def numbers(n_rows=500, n_columns=4, missing=0.0):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return np.where(rng.random(X.shape) < missing, np.nan, X)


def forest(**params):
    return IsolationForest(**{"random_state": 0} | params)


def assert_same_forest(model, other):
    assert list(map(bits, trees_of(model))) == list(map(bits, trees_of(other)))


@pytest.mark.parametrize("settings", [{}, {"bootstrap": True}, {"max_features": 2}, {"max_samples": 37}])
def test_each_tree_is_an_isolation_tree_of_its_sample_and_scores_follow_the_paper(settings):
    X = numbers(missing=0.05).round(1)
    model = forest(n_estimators=8, **settings).fit(X)
    limit, lengths = math.ceil(math.log2(model.max_samples_)), np.zeros(len(X))
    drawn = zip(trees_of(model), model.estimators_samples_, model.estimators_features_, strict=True)
    for tree, sample, columns in drawn:
        assert len(sample) == model.max_samples_
        assert (len(set(sample)) < len(sample)) == model.bootstrap
        own = X[:, columns]
        for (node, depth, rows), (_, _, scored) in zip(
            walk(tree, own, np.unique(sample)), walk(tree, own), strict=True
        ):
            assert tree.n_node_samples[node] == len(rows) > 0
            is_alike = len(np.unique(np.nan_to_num(own[rows], nan=99), axis=0)) == 1
            assert (tree.children_left[node] < 0) == (is_alike or depth == limit)
            if tree.children_left[node] < 0:
                lengths[scored] += (depth + usual_length(len(rows))) / 8
    assert_allclose(model.score_samples(X), -(2 ** (-lengths / usual_length(model.max_samples_))), rtol=1e-9)


def test_columns_thresholds_and_rows_are_drawn_uniformly():
    X = np.tile(np.arange(10.0) ** 3, (3, 1)).T
    roots = trees_of(forest(n_estimators=600).fit(X))
    assert_allclose(np.bincount([tree.feature[0] for tree in roots]), 200, atol=40)
    assert_allclose(np.histogram([tree.threshold[0] for tree in roots], 3, (0, 729))[0], 200, atol=40)
    samples = forest(n_estimators=1000, max_samples=3).fit(X).estimators_samples_
    assert_allclose(np.bincount(np.concatenate(samples)), 300, atol=50)


def test_the_auc_and_the_scores_are_scikit_learns_within_the_noise():
    X, is_benign = load_breast_cancer(return_X_y=True)
    ours = forest(n_estimators=1000).fit(X).score_samples(X)
    theirs = sklearn.ensemble.IsolationForest(n_estimators=200, random_state=0).fit(X).score_samples(X)
    assert roc_auc_score(is_benign, ours) == pytest.approx(roc_auc_score(is_benign, theirs), abs=0.03)
    assert np.abs(ours - theirs).mean() < 0.01


def test_contamination_is_the_share_of_the_weighed_training_rows_that_are_anomalies():
    X, weights = numbers(), np.arange(500) % 5 > 0
    model = forest(contamination=0.1)
    assert np.mean(model.fit_predict(X) == -1) == 0.1
    assert_array_equal(model.decision_function(X), model.score_samples(X) - model.offset_)
    assert np.mean(model.fit_predict(X, sample_weight=weights)[weights] == -1) == 0.1
    assert_same_forest(model, forest().fit(X[weights]))


@pytest.mark.parametrize("n_rows", [1, 2, 3, 100, 300])
def test_nothing_is_odd_among_equal_rows(n_rows):
    assert forest(n_estimators=37).fit(np.ones((n_rows, 2))).score_samples([[1, 1]]).tolist() == [-0.5]


@pytest.mark.parametrize("bootstrap", [False, True])
def test_rows_are_drawn_in_proportion_to_their_weights(bootstrap):
    weights = np.tile([0, 1, 3], 1000)
    model = forest(max_samples=50, bootstrap=bootstrap).fit(numbers(3000), sample_weight=weights)
    shares = np.bincount(np.concatenate(model.estimators_samples_) % 3) / 5000
    assert_allclose(shares, [0, 0.25, 0.75], atol=0.02)


def test_a_sample_is_filled_however_unequal_the_weights():
    model = forest(n_estimators=3, max_samples=59).fit(numbers(60), sample_weight=0.01 ** np.arange(60))
    assert [len(set(rows)) for rows in model.estimators_samples_] == [59] * 3


def shop(n_rows=2000, missing=0.0):
    rng = np.random.default_rng(0)
    paid = rng.choice(np.array(["card", "cash", "phone"], object), n_rows)
    paid[rng.random(n_rows) < missing], paid[:4] = None, "cheque"
    return pd.DataFrame({"amount": rng.normal(size=n_rows), "items": rng.normal(size=n_rows), "paid": paid})


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("as_codes", [False, True])
def test_a_rare_or_unseen_level_is_an_anomaly_and_so_is_a_gap_unless_gaps_are_common(missing, as_codes):
    X = shop(missing=missing)
    new = pd.DataFrame({"amount": 0.0, "items": 0.0, "paid": ["card", "cash", "cheque", "gold", None]})
    if as_codes:
        codes = {"card": 1, "cheque": 2, "cash": 3, "gold": 4, "phone": 5}
        X, new = (frame.assign(paid=frame["paid"].map(codes).astype(float)) for frame in (X, new))
    model = forest(categorical_features=["paid"]).fit(X)
    expected = [1, 1, -1, -1, 1 if missing else -1]
    assert model.predict(new).tolist() == expected
    assert model.predict(pd.concat([new] * 20)).tolist() == expected * 20


def test_a_new_level_of_a_constant_column_is_an_anomaly():
    X = shop().assign(paid="card")
    new = pd.DataFrame({"amount": 0.0, "items": 0.0, "paid": ["card", "cash"]})
    assert forest().fit(X).predict(new).tolist() == [1, -1]


def with_numbers(n_rows, n_columns, **others):
    return pd.DataFrame(numbers(n_rows, n_columns)).add_prefix("x").assign(**others)


@pytest.mark.parametrize("n_columns", [2, 10])
@pytest.mark.parametrize("n_levels", [100, 300])
def test_a_level_is_rare_by_the_table_and_not_by_a_trees_sample(n_levels, n_columns):
    shops = np.char.add("shop ", np.random.default_rng(0).integers(n_levels, size=51_000).astype(str))
    shops[:3] = "rare"
    X = with_numbers(51_000, n_columns, shop=shops)
    model, later = forest(contamination=0.01).fit(X[:50_000]), X[50_000:]
    assert np.mean(model.predict(later) == -1) < 0.02
    assert set(model.predict(later.assign(shop="new"))) == {-1}
    assert set(model.predict(X[:3])) == {-1}


@pytest.mark.parametrize("change", [{"flag": True}, {"zeros": 1e6}, {"zeros": -0.01}, {"zeros": np.nan}])
def test_another_value_in_a_constant_column_is_an_anomaly(change):
    X = with_numbers(2000, 10, flag=False, zeros=0.0, tenth=0.1)
    model = forest(contamination=0.01).fit(X)
    assert set(model.predict(X[:50].assign(**change))) == {-1}
    assert_array_equal(model.score_samples(X.astype({"tenth": np.float32})), model.score_samples(X))


def test_a_wholly_missing_row_is_odder_than_any_if_training_had_no_gaps():
    model = forest().fit(X := numbers(2000))
    assert model.score_samples(np.full((1, 4), np.nan))[0] < model.score_samples(X).min()


@pytest.mark.parametrize("guests", [0, 1000])
def test_addresses_that_occur_twice_are_neither_stored_nor_odd(guests):
    emails = [f"user{row // 2}@example.org" for row in range(20_000 - guests)] + ["zz guest"] * guests
    model = forest().fit(X := with_numbers(20_000, 2, email=emails))
    assert pickle.loads(pickle.dumps(model))._fitted.schema.column(2).levels == ["zz guest"][:guests]
    assert len(pickle.dumps(model)) < 2 * len(pickle.dumps(forest().fit(X[["x0", "x1"]])))
    assert_array_equal(model.score_samples(X[:5].assign(email="new")), model.score_samples(X[:5]))


def test_a_warm_start_on_many_levels_gives_the_forest_of_one_fit():
    X = with_numbers(3000, 2, shop=[f"shop {n}" for n in np.random.default_rng(0).zipf(1.3, 3000)])
    X.loc[::9, "shop"] = None
    halves = pickle.loads(pickle.dumps(forest(n_estimators=3, warm_start=True).fit(X)))
    halves.set_params(n_estimators=8).fit(X)
    assert_array_equal(halves.score_samples(X), forest(n_estimators=8).fit(X).score_samples(X))


def test_adult_is_flagged_about_as_often_as_by_scikit_learn_on_codes():
    X, _ = public_table("adult")
    codes = X.assign(
        **{name: pd.factorize(X[name], sort=True)[0] for name in X.select_dtypes(exclude="number")}
    )
    theirs = np.mean(sklearn.ensemble.IsolationForest(random_state=0).fit_predict(codes) == -1)
    assert np.mean(forest().fit_predict(X) == -1) < theirs + 0.05


def test_an_unseen_pair_of_common_levels_is_an_anomaly():
    X = pd.DataFrame({"city": ["Oslo", "Rome"] * 200, "coin": ["krone", "euro"] * 200})
    new = pd.DataFrame({"city": ["Oslo", "Oslo"], "coin": ["krone", "euro"]})
    usual, odd = forest().fit(X).score_samples(new)
    assert odd < -0.6 < usual


def test_identifiers_make_no_row_odd():
    X = shop().assign(name=[f"n{row}x" for row in range(2000)])
    assert all(3 not in tree.feature for tree in trees_of(forest(n_estimators=20).fit(X)))


def test_an_odd_hour_is_an_anomaly():
    rng = np.random.default_rng(0)
    hours = rng.integers(300, size=1000) * 24 + rng.normal(13, 1, 1000)
    X = pd.DataFrame({"at": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h")})
    noon, night = (
        forest()
        .fit(X)
        .score_samples(pd.DataFrame({"at": pd.to_datetime(["2024-06-01 13:00", "2024-06-01 03:00"])}))
    )
    assert night < -0.5 < noon


def test_an_infinity_is_an_anomaly():
    X = numbers(200)
    X[0, 0], X[1, 1] = np.inf, -np.inf
    assert set(forest().fit(X).score_samples(X).argsort()[:2]) == {0, 1}


FORMS = {
    "columns": np.asfortranarray,
    "float32": np.float32,
    "integers": np.int64,
    "list": np.ndarray.tolist,
    "frame": lambda X: pd.concat(
        [pd.DataFrame(X[:, :2]), pd.DataFrame(X[:, 2:], columns=range(2, 12))], axis=1
    ),
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("max_samples", [8, 200], ids=["few rows drawn", "most rows drawn"])
def test_every_form_of_a_table_gives_the_same_trees(form, max_samples):
    X = np.maximum(numbers(400, 12) * 9 - 12, 0).round()
    model = forest(n_estimators=10, max_samples=max_samples, bootstrap=True, max_features=0.8)
    expected = model.fit(X).score_samples(X)
    assert_array_equal(model.fit(FORMS[form](X)).score_samples(FORMS[form](X)), expected)


def test_encoding_only_the_drawn_rows_of_a_frame_changes_nothing():
    X = messy_frame(600)
    assert_same_forest(
        *(forest(n_estimators=5, max_samples=30, contamination=c).fit(X) for c in ("auto", 0.1))
    )


def test_threads_warm_starts_and_batches_of_trees_change_nothing(monkeypatch):
    X = messy_frame(300)
    whole = forest(n_estimators=9, n_jobs=1, contamination=0.1).fit(X)
    monkeypatch.setattr(growing, "DRAWS_AT_ONCE", 1)
    model = forest(n_estimators=4, n_jobs=3, contamination=0.1, warm_start=True).fit(X)
    first = model[0]
    model.set_params(n_estimators=9).fit(X)
    assert_same_forest(model, whole)
    assert (model.offset_, len(model), model[0]) == (whole.offset_, 9, first)
    with pytest.raises(ValueError, match="fewer than the 9 trees"):
        model.set_params(n_estimators=8).fit(X)


def test_a_warm_start_with_another_sample_size_keeps_the_scale_of_the_scores():
    X = np.ones((300, 1))
    model = forest(n_estimators=2, max_samples=16, warm_start=True).fit(X)
    model.set_params(n_estimators=5, max_samples=256).fit(X)
    assert model.score_samples(X[:1]).tolist() == [-0.5]
    assert [tree.max_depth for tree in model] == [4, 4, 8, 8, 8]


def test_the_progress_bar_counts_the_trees(capsys):
    forest(n_estimators=7, verbose=1).fit(numbers())
    assert "7/7" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("contamination", 0),
        ("contamination", 0.6),
        ("contamination", "some"),
        ("max_samples", 0),
        ("max_samples", 1.5),
        ("max_samples", None),
        ("max_features", 0),
        ("max_features", 5),
        ("max_features", "sqrt"),
        ("n_estimators", 0),
        ("categorical_features", [7]),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        forest(**{name: value}).fit(numbers())


def test_a_sample_larger_than_the_table_is_cut_with_a_warning():
    with pytest.warns(UserWarning, match="max_samples=501 is more than the 500 rows"):
        assert forest(max_samples=501).fit(numbers()).max_samples_ == 500
