"""With `groups`, a draw takes all of a subject's rows."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from support.learners import exhaustive, needs, outputs, variant
from support.model_files import assert_same_model
from support.tables import table_for
from support.trees import trees_of

import fastforest
from fastforest import BaggingRegressor, RandomForestClassifier, RandomForestRegressor

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")

N_ROWS = 120
# Of uneven sizes, and interleaved.
GROUPS = np.random.default_rng(0).integers(30, size=N_ROWS)
N_GROUPS = len(set(GROUPS))


def counts_of(model):
    return np.array([np.bincount(rows, minlength=N_ROWS) for rows in model.estimators_samples_])


def draws_by_group(model):
    """Each member's draws of each group, after checking that its rows all have them."""
    _, firsts, codes = np.unique(GROUPS, return_index=True, return_inverse=True)
    counts = counts_of(model)
    assert_array_equal(counts, counts[:, firsts][:, codes])
    return counts[:, firsts]


def repeated_noise(model):
    rng = np.random.default_rng(0)
    subjects = rng.permutation(np.arange(400).repeat(5))
    y = rng.integers(2, size=400) if is_classifier(model) else rng.normal(size=400)
    return rng.normal(size=(400, 4))[subjects], y[subjects], subjects


def test_repeated_noise_scores_near_chance_with_groups_and_near_perfection_without(forest):
    X, y, subjects = repeated_noise(forest)
    forest.set_params(n_estimators=30, oob_score=True)
    assert forest.fit(X, y).oob_score_ > 0.95
    # The R² of a forest that has fitted noise is a little below that of the mean.
    low, high = (0.42, 0.58) if is_classifier(forest) else (-0.4, 0.05)
    assert low < forest.fit(X, y, groups=subjects).oob_score_ < high


@pytest.mark.parametrize(
    "member", [KNeighborsRegressor(1), RandomForestRegressor(2)], ids=["rows", "weights"]
)
def test_other_estimators_are_bagged_by_group_too(member):
    model = BaggingRegressor(member, 20, oob_score=True, random_state=0)
    X, y, subjects = repeated_noise(model)
    assert model.fit(X, y).oob_score_ > 0.9
    assert model.fit(X, y, groups=subjects).oob_score_ < 0.05


@pytest.mark.parametrize(("max_samples", "n_draws"), [(None, N_GROUPS), (7, 7), (2.0, 2 * N_GROUPS)])
@needs("plain_bags")
def test_each_tree_is_grown_on_whole_groups_which_max_samples_counts(forest, max_samples, n_draws):
    forest.set_params(max_samples=max_samples).fit(*table_for(forest, N_ROWS), groups=GROUPS)
    assert_array_equal(draws_by_group(forest).sum(axis=1), n_draws)
    for tree, counts in zip(trees_of(forest), counts_of(forest), strict=True):
        assert tree.n_node_samples[0] == np.count_nonzero(counts)
        assert tree.weighted_n_node_samples[0] == counts.sum()


def test_a_group_is_as_likely_to_be_drawn_whatever_its_size():
    model = RandomForestRegressor(600, max_depth=1, random_state=0)
    model.fit(*table_for(model, N_ROWS), groups=GROUPS)
    assert_allclose(draws_by_group(model).mean(axis=0), 1, atol=0.16)


def test_bagging_draws_groups_without_replacement():
    model = BaggingRegressor(bootstrap=False, max_samples=11, random_state=0)
    X, y = table_for(model, N_ROWS)
    draws = draws_by_group(model.fit(X, y, groups=GROUPS))
    assert draws.max() == 1
    assert_array_equal(draws.sum(axis=1), 11)
    with pytest.raises(ValueError, match=f"asks for 40 groups without replacement, but only {N_GROUPS}"):
        model.set_params(max_samples=40).fit(X, y, groups=GROUPS)


@needs("plain_bags")
def test_groups_of_one_row_or_no_bootstrap_change_nothing(forest):
    X, y = table_for(forest, N_ROWS)
    for model, groups in (forest, -np.arange(N_ROWS)), (exhaustive(forest), GROUPS):
        assert_array_equal(outputs(clone(model).fit(X, y, groups=groups), X), outputs(model.fit(X, y), X))


SPELLINGS = {
    "list": lambda g: [f"subject {i}" for i in g],
    "fractions": lambda g: g / -7,
    "wide": lambda g: g + 2**62,
    "column": lambda g: g[:, None],
    "dates": lambda g: [dt.date(2020, 1, 1 + i) for i in g],
    "mixed": lambda g: [int(i // 2) if i % 2 else str(i // 2) for i in g],
    "pairs": lambda g: pd.Series(list(zip(g // 5, g % 5, strict=True))),
    "category": lambda g: pd.Categorical(g, categories=range(50, -1, -1)),
    "frame": lambda g: pd.DataFrame({"id": g.astype(str)}),
    "polars": lambda g: pl.Series(g.astype(str)),
    "arrow": lambda g: pa.chunked_array([g[:9].astype(str), g[9:].astype(str)]),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_only_which_rows_share_a_label_matters(spelling):
    model = RandomForestRegressor(3, random_state=0)
    X, y = table_for(model, N_ROWS)
    expected = counts_of(model.fit(X, y, groups=GROUPS))
    assert_array_equal(counts_of(model.fit(X, y, groups=SPELLINGS[spelling](GROUPS))), expected)


def test_there_may_be_more_groups_than_classes():
    pairs = np.arange(140_000) // 2
    model = RandomForestRegressor(1, max_depth=1).fit(pairs[:, None], pairs, groups=pairs)
    counts = np.bincount(model.estimators_samples_[0], minlength=len(pairs))
    assert_array_equal(counts[::2], counts[1::2])


@pytest.mark.parametrize(
    ("groups", "words"),
    [
        ([1, 2], "X has 3 rows but groups has 2"),
        (5, "groups must have one value for each row"),
        ([[1, 2]] * 3, "groups has 2 columns"),
        ([1, np.nan, np.nan], "groups has 2 missing values.*row 1"),
        (["a", "b", None], "groups has 1 missing value.*row 2"),
        (pl.Series(["a", None, "b"]), "groups has 1 missing value"),
        (pd.Series([{}, {}, {}]), r"groups \(dict\)"),
    ],
)
def test_bad_groups_are_refused(forest, groups, words):
    with pytest.raises(ValueError, match=words):
        forest.fit([[0], [1], [2]], [0, 1, 0], groups=groups)


def test_the_limit_on_draws_counts_the_rows_that_they_bring():
    with pytest.raises(ValueError, match="max_samples=1000000000 asks for more"):
        RandomForestRegressor(max_samples=10**9).fit([[0], [1], [2]], [0, 1, 0], groups=[0, 0, 0])


def test_rows_of_weight_zero_are_as_if_absent_and_out_of_bag_only_with_their_group(forest):
    X, y = table_for(forest, N_ROWS)
    kept = (np.arange(N_ROWS) % 4 > 0) & (GROUPS[1] != GROUPS)
    without = clone(forest).fit(X[kept], y[kept], groups=GROUPS[kept])
    forest.set_params(oob_score=True).fit(X, y, kept * 1.0, GROUPS)
    assert_array_equal(outputs(forest, X), outputs(without, X))
    is_out = np.array([~np.isin(GROUPS, GROUPS[rows]) for rows in forest.estimators_samples_])
    answers = np.array([outputs(tree, X).reshape(N_ROWS, -1) for tree in forest.estimators_])
    with np.errstate(invalid="ignore"):
        expected = (answers * is_out[..., None]).sum(axis=0) / is_out.sum(axis=0)[:, None]
    found = forest.oob_decision_function_ if is_classifier(forest) else forest.oob_prediction_[:, None]
    assert_allclose(found, expected)


def test_balanced_subsample_evens_out_the_rows_that_the_groups_bring():
    model = RandomForestClassifier(5, class_weight="balanced_subsample", random_state=0)
    model.fit(table_for(model, N_ROWS)[0], GROUPS % 3 == 0, groups=GROUPS)
    assert_allclose([tree.value[0, 0] for tree in trees_of(model)], 0.5)


def test_a_warm_start_equals_one_fit_and_is_saved(forest, tmp_path):
    X, y = table_for(forest, N_ROWS)
    weights = np.arange(N_ROWS) % 3
    whole = variant(forest, oob_score=True, warm_start=True).fit(X, y, weights, GROUPS)
    stepped = variant(whole, n_estimators=2).fit(X, y, weights, GROUPS)
    stepped.set_params(n_estimators=5).fit(X, y, weights, GROUPS.astype(str)).save(tmp_path / "model")
    for model in stepped, fastforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(stepped)):
        assert_same_model(model, whole, X)


@pytest.mark.parametrize(("first", "then"), [(None, GROUPS), (GROUPS, None), (GROUPS, GROUPS // 2)])
def test_a_warm_start_with_other_groups_has_no_out_of_bag_score(forest, first, then):
    X, y = table_for(forest, N_ROWS)
    before = counts_of(forest.set_params(warm_start=True).fit(X, y, groups=first))
    with pytest.raises(ValueError, match="Pass the same groups"):
        forest.set_params(n_estimators=7, oob_score=True).fit(X, y, groups=then)
    assert_array_equal(counts_of(forest.set_params(oob_score=False).fit(X, y, groups=then))[:5], before)


def test_a_warm_start_may_change_the_weights_within_the_same_groups():
    model = RandomForestRegressor(2, oob_score=True, warm_start=True, random_state=0)
    X, y = table_for(model, N_ROWS)
    model.fit(X, y, groups=GROUPS).set_params(n_estimators=4).fit(X, y, np.arange(N_ROWS) % 2, GROUPS)
    assert not counts_of(model)[2:, ::2].any()


def test_a_groups_targets_do_not_reach_its_out_of_bag_predictions_through_its_levels():
    rng = np.random.default_rng(0)
    groups = np.arange(600).repeat(5)
    X = pd.DataFrame({"shop": [f"shop {group // 4}" for group in groups]})
    y = rng.normal(size=150)[groups // 4] + rng.normal(0, 2, size=600)[groups]
    # A shop explains a fifth of the variance. A row's own group would explain the rest.
    assert RandomForestRegressor(oob_score=True, random_state=0).fit(X, y, groups=groups).oob_score_ < 0.2


@pytest.mark.parametrize("subjects_a_level", [1, 2])
def test_a_column_that_names_the_subjects_does_not_crowd_out_the_signal(subjects_a_level):
    rng = np.random.default_rng(0)
    subjects = rng.permutation(np.arange(800).repeat(5))
    x = rng.normal(size=800)
    y = (x + rng.normal(size=800) / 2)[subjects]
    X = pd.DataFrame({"x": x[subjects], "id": (subjects // subjects_a_level).astype(str)})
    model = RandomForestRegressor(20, min_samples_leaf=30, oob_score=True, random_state=0)
    without = model.fit(X[["x"]], y, groups=subjects).oob_score_
    assert model.fit(X, y, groups=subjects).oob_score_ > without - 0.02


def test_a_category_with_a_signal_across_subjects_is_still_learned():
    rng = np.random.default_rng(0)
    subjects = rng.permutation(np.arange(1200).repeat(3))
    X, y = pd.DataFrame({"town": (subjects // 6).astype(str)}), rng.integers(2, size=200)[subjects // 6]
    model = RandomForestClassifier(20, oob_score=True, random_state=0)
    assert model.fit(X, y, groups=subjects).oob_score_ > 0.95


def test_cross_validation_hands_each_fold_its_groups(forest):
    X, y = table_for(forest, N_ROWS)
    folds = list(GroupKFold(2).split(X, y, GROUPS))
    grouped = [clone(forest).fit(X[a], y[a], groups=GROUPS[a]).score(X[b], y[b]) for a, b in folds]
    plain = [clone(forest).fit(X[a], y[a]).score(X[b], y[b]) for a, b in folds]
    settings = {"cv": GroupKFold(2), "params": {"groups": GROUPS}}
    assert_array_equal(cross_val_score(forest, X, y, groups=GROUPS, **settings), grouped)
    with config_context(enable_metadata_routing=True):
        # Code that routes groups to the splitter alone goes on working.
        assert_array_equal(cross_val_score(forest, X, y, **settings), plain)
        assert_array_equal(cross_val_score(forest.set_fit_request(groups=True), X, y, **settings), grouped)


def test_a_member_that_requests_groups_gets_those_of_its_rows():
    search = GridSearchCV(LinearRegression(), {"fit_intercept": [True]}, cv=GroupKFold(2))
    model = BaggingRegressor(search, 2, random_state=0)
    X, y = table_for(model, N_ROWS)
    with config_context(enable_metadata_routing=True):
        assert draws_by_group(model.fit(X, y, groups=GROUPS)).max() > 1
        assert all(member.n_splits_ == 2 for member in model)
