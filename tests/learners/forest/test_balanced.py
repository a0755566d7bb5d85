"""`BalancedRandomForestClassifier`: what its trees draw, and what is estimated from the rest."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification
from sklearn.metrics import balanced_accuracy_score, recall_score
from support.trees import bag_counts, bits, trees_of

import fastforest
from fastforest import BalancedRandomForestClassifier
from fastforest.export import explain_split, to_sklearn
from fastforest.inspection import oob_permutation_importance

LABELS = np.array(["big", "mid", "rare"])
CODES = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [120, 60, 20]))
X, Y = np.random.default_rng(1).normal(CODES[:, None], 1, (200, 3)), LABELS[CODES]
GROUPS = np.arange(200) // 4


def balanced(n_estimators=10, **params):
    return BalancedRandomForestClassifier(n_estimators, random_state=0, **params)


def draws_by_class(model, codes=CODES):
    return bag_counts(model, len(codes)) @ np.eye(codes.max() + 1)[codes]


def rare_table(n_rows):
    return make_classification(n_rows, 8, n_informative=4, weights=[0.95], class_sep=0.7, random_state=0)


@pytest.mark.parametrize("replacement", [False, True])
@pytest.mark.parametrize(
    ("strategy", "expected", "whole"),
    [
        ("all", [20, 20, 20], []),
        ("auto", [20, 20, 20], [2]),
        ("not minority", [20, 20, 20], [2]),
        ("majority", [20, 60, 20], [1, 2]),
        ("not majority", [120, 20, 20], [0]),
        ({"big": 35, "rare": 15}, [35, 60, 15], [1]),
        ({"mid": 0}, [120, 0, 20], [0, 2]),
        (lambda y: {"big": np.sum(y == "mid")}, [60, 60, 20], [1, 2]),
    ],
)
def test_each_tree_draws_what_the_strategy_says(strategy, expected, whole, replacement):
    model = balanced(sampling_strategy=strategy, replacement=replacement).fit(X, Y)
    counts = bag_counts(model, 200)
    assert (draws_by_class(model) == expected).all()
    assert (counts[:, np.isin(CODES, whole)] == 1).all()
    assert (counts.max() > 1) == (replacement and 0 not in expected)
    for tree, own in zip(trees_of(model), counts, strict=True):
        assert tree.n_node_samples[0] == np.count_nonzero(own)
        assert_allclose(tree.value[0, 0] * tree.weighted_n_node_samples[0], expected)


@pytest.mark.parametrize(("ratio", "n_common"), [(1, 20), (0.3, 66), (20 / 180, 180)])
def test_a_float_is_the_ratio_of_rare_rows_to_common_ones(ratio, n_common):
    rare = (CODES == 2).astype(int)
    assert (draws_by_class(balanced(sampling_strategy=ratio).fit(X, rare), rare) == [n_common, 20]).all()


@pytest.mark.parametrize("params", [{}, {"replacement": False}, {"bootstrap": True}])
def test_the_rows_of_a_class_are_equally_likely(params):
    means = bag_counts(balanced(2000, max_depth=1, **params).fit(X, Y), 200).mean(axis=0)
    assert_allclose(means, 20 / np.bincount(CODES)[CODES], rtol=0.3)


@pytest.mark.parametrize(("max_samples", "n_draws"), [(None, 60), (25, 25), (0.2, 40), (0.9, 60), (500, 60)])
def test_a_bootstrap_is_of_the_sample_and_no_larger(max_samples, n_draws):
    sample = bag_counts(balanced().fit(X, Y), 200)
    counts = bag_counts(balanced(bootstrap=True, max_samples=max_samples).fit(X, Y), 200)
    assert (counts.sum(axis=1) == n_draws).all()
    assert not counts[sample == 0].any()
    assert (counts != sample).any(axis=1).all()


def test_weights_multiply_the_draws_or_steer_the_bootstrap():
    weights = np.array([1.0, 1.0, 6.0])[CODES]
    for tree in trees_of(balanced().fit(X, Y, weights)):
        assert_allclose(tree.value[0, 0] * tree.weighted_n_node_samples[0], [20, 20, 120])
    model = balanced(200, bootstrap=True, class_weight={"rare": 6}).fit(X, Y)
    assert_allclose(draws_by_class(model).mean(axis=0), [7.5, 7.5, 45], rtol=0.1)
    assert {tree.weighted_n_node_samples[0] for tree in trees_of(model)} == {60}


@pytest.mark.parametrize("groups", [None, GROUPS])
@pytest.mark.parametrize("bootstrap", [False, True])
def test_rows_of_weight_zero_are_as_if_absent(groups, bootstrap):
    weights = np.arange(200) % 3
    kept = weights > 0
    model = balanced(bootstrap=bootstrap).fit(X, Y, weights, groups)
    twin = balanced(bootstrap=bootstrap).fit(
        X[kept], Y[kept], weights[kept], groups if groups is None else groups[kept]
    )
    assert_array_equal(model.predict_proba(X), twin.predict_proba(X))


def test_a_class_of_no_weight_is_not_the_smallest():
    assert (draws_by_class(balanced().fit(X, Y, CODES != 2)) == [60, 60, 0]).all()


def test_a_fractional_limit_counts_the_sample():
    by_share, by_count = (balanced(min_samples_leaf=limit).fit(X, Y) for limit in (0.1, 6))
    assert_array_equal(by_share.predict_proba(X), by_count.predict_proba(X))
    assert str(explain_split(by_share, X, Y, tree=0)) == str(explain_split(by_count, X, Y, tree=0))


@pytest.mark.parametrize("params", [{}, {"bootstrap": True, "sampling_strategy": "auto"}])
def test_out_of_bag_recall_is_that_of_held_out_rows(params):
    table, y = rare_table(48_000)
    model = balanced(60, oob_score=balanced_accuracy_score, **params).fit(table[:24_000], y[:24_000])
    held_out = recall_score(y[24_000:], model.predict(table[24_000:]), average=None)
    estimated = recall_score(y[:24_000], model.oob_decision_function_.argmax(axis=1), average=None)
    assert_allclose(estimated, held_out, atol=0.05)
    assert model.oob_score_ == pytest.approx(estimated.mean())


@pytest.mark.parametrize("params", [{}, {"bootstrap": True}])
def test_a_rare_class_of_noise_scores_no_better_than_chance(params):
    rng = np.random.default_rng(0)
    model = balanced(60, oob_score=balanced_accuracy_score, **params)
    assert model.fit(rng.random((3000, 4)), rng.random(3000) < 0.1).oob_score_ == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("params", [{"replacement": False}, {"sampling_strategy": "auto"}])
def test_nothing_is_estimated_out_of_bag_without_the_rare_class(params):
    with pytest.raises(ValueError, match=r"all the rows of class 'rare', so oob_score .*bootstrap=True"):
        balanced(oob_score=True, **params).fit(X, Y)
    with pytest.raises(ValueError, match="all the rows of class 'rare', so oob_permutation_importance"):
        oob_permutation_importance(balanced(**params).fit(X, Y), X, Y)


@pytest.mark.parametrize("params", [{}, {"replacement": False}, {"sampling_strategy": "auto"}])
def test_with_groups_bags_stay_balanced_and_a_row_is_out_only_with_its_group(params):
    model = balanced(40, oob_score=True, **params).fit(X, Y, groups=GROUPS)
    draws = draws_by_class(model)
    assert (draws == draws[:, :1]).all()
    assert (draws.mean() < 20) == bool(params)
    is_out = (bag_counts(model, 200).reshape(40, 50, 4).sum(axis=2) == 0)[:, GROUPS, None]
    shares = np.array([tree.predict_proba(X) for tree in model.estimators_])
    assert_allclose(model.oob_decision_function_, (shares * is_out).sum(axis=0) / is_out.sum(axis=0))


def test_no_bag_is_empty_when_one_group_has_all_the_rows_wanted():
    model = balanced(30, sampling_strategy={"big": 0, "mid": 0}).fit(X, Y, groups=CODES)
    assert (draws_by_class(model) == [0, 0, 20]).all()


@pytest.mark.parametrize("bootstrap", [False, True])
def test_a_warm_start_from_a_file_or_a_pickle_equals_one_fit(bootstrap, tmp_path):
    arguments = X, Y, np.arange(200) % 5, GROUPS
    params = {"bootstrap": bootstrap, "sampling_strategy": {"big": 30}, "warm_start": True}
    whole, model = balanced(9, **params).fit(*arguments), balanced(3, **params).fit(*arguments)
    model.set_params(n_estimators=6).fit(*arguments).save(tmp_path / "model")
    for restored in fastforest.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        restored.set_params(n_estimators=9).fit(*arguments)
        assert list(map(bits, trees_of(restored))) == list(map(bits, trees_of(whole)))
        assert_array_equal(bag_counts(restored, 200), bag_counts(whole, 200))


def test_it_converts_to_scikit_learns_random_forest():
    model = balanced().fit(X, Y)
    converted = to_sklearn(model)
    assert type(converted).__name__ == "RandomForestClassifier"
    assert_allclose(converted.predict_proba(X), model.predict_proba(X.astype(np.float32)))


@pytest.mark.parametrize(
    ("strategy", "words"),
    [
        ("minority", "'sampling_strategy' is 'minority', but must be 'all'"),
        (1.5, r"a number in \(0, 1\]"),
        (0.5, "between two classes, but y has 3"),
        ({"huge": 3}, "names 'huge', not found in y"),
        ({"rare": 21}, "21 rows of class 'rare', which has 20"),
        ({"rare": -1}, "an integer from 0 to 20"),
        ({"rare": 0.5}, "an integer from 0 to 20"),
        (dict.fromkeys(LABELS, 0), "no row of any class"),
        (lambda y: 3, "must return a dict"),
    ],
)
def test_a_bad_strategy_is_refused(strategy, words):
    with pytest.raises(ValueError, match=words):
        balanced(sampling_strategy=strategy).fit(X, Y)


@pytest.mark.parametrize("ratio", [0.1, 5e-324])
def test_a_ratio_that_needs_more_common_rows_than_there_are_is_refused(ratio):
    with pytest.raises(ValueError, match="at least 20/180"):
        balanced(sampling_strategy=ratio).fit(X, CODES == 2)


def test_its_parameters_and_balanced_accuracy_are_imbalanced_learns():
    peer = pytest.importorskip("imblearn.ensemble").BalancedRandomForestClassifier
    assert BalancedRandomForestClassifier().get_params() == peer().get_params() | {
        "categorical_features": "from_dtype"
    }
    table, y = rare_table(24_000)
    models = (model.fit(table[:4000], y[:4000]) for model in (balanced(60), peer(60, random_state=0)))
    ours, theirs = (balanced_accuracy_score(y[4000:], model.predict(table[4000:])) for model in models)
    assert ours == pytest.approx(theirs, abs=0.02)
