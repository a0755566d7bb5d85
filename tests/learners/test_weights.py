import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.dummy import DummyClassifier
from support.learners import can, exhaustive, needs, outputs, variant
from support.tables import column, table_for
from support.trees import assert_same_trees, trees_of

from fastforest import (
    AdaBoostClassifier,
    AutoForestClassifier,
    DecisionTreeClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)


def whole_weights(n_rows, least=1):
    return np.random.default_rng(0).integers(least, 4, size=n_rows)


@pytest.mark.parametrize("factor", [0.1, 1e-12, 1e12])
@pytest.mark.parametrize("weight", [np.ones(200), whole_weights(200)], ids=["equal", "unequal"])
@needs("relative_weights")
def test_scaling_every_weight_gives_the_same_trees(learner, weight, factor):
    X, y = table_for(learner, missing=0.1)
    scaled = variant(learner).fit(X, y, sample_weight=weight * factor)
    assert_same_trees(scaled, learner.fit(X, y, sample_weight=weight))


def test_weights_of_one_are_the_same_as_no_weights(learner):
    X, y = table_for(learner)
    assert_same_trees(variant(learner).fit(X, y, sample_weight=[1] * len(y)), learner.fit(X, y))


@needs("whole_table")
def test_integer_weights_predict_as_repeated_rows_do(learner):
    X, y = table_for(learner, missing=0.1)
    weight = whole_weights(len(y), least=0)
    weighted = exhaustive(learner).fit(X, y, sample_weight=weight)
    repeated = exhaustive(learner).fit(X.repeat(weight, axis=0), y.repeat(weight))
    unseen, _ = table_for(learner, missing=0.1, seed=1)
    assert_allclose(outputs(weighted, unseen), outputs(repeated, unseen), atol=1e-10)


@pytest.mark.parametrize("params", [{}, {"min_samples_leaf": 4}, {"min_samples_leaf": 0.05}], ids=str)
def test_rows_of_weight_zero_might_as_well_be_absent(learner, params):
    X, y = table_for(learner, missing=0.1)
    weight = whole_weights(len(y), least=0)
    kept = weight > 0
    with_them = variant(learner, **params).fit(X, y, sample_weight=weight)
    assert_same_trees(with_them, variant(learner, **params).fit(X[kept], y[kept], sample_weight=weight[kept]))


def with_a_weightless_class(n_classes, absent):
    """A table with a category of many levels, and weights that are zero for one class."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(600, 2)), columns=["a", "b"])
    y = np.digitize(X["a"] + rng.normal(size=600), np.linspace(-1, 1, n_classes - 1))
    X["shop"] = pd.Categorical(15 * y + rng.integers(40, size=600))
    return X, y, whole_weights(600) * (y != absent)


def assert_fits_as_without_the_class(model, n_classes, absent):
    X, y, weight = with_a_weightless_class(n_classes, absent)
    X_kept, y_kept, weight_kept = (own[y != absent] for own in (X, y, weight))
    expected = variant(model).fit(X_kept, y_kept, weight_kept)
    assert_array_equal(model.fit(X, y, weight).predict(X_kept), expected.predict(X_kept))
    shares = np.insert(expected.predict_proba(X_kept), absent, 0, axis=1)
    assert_allclose(model.predict_proba(X_kept), shares, atol=1e-9)
    assert_allclose(pickle.loads(pickle.dumps(model)).predict_proba(X_kept), shares, atol=1e-9)


@pytest.mark.parametrize(("n_classes", "absent"), [(3, 0), (4, 1)])
def test_a_class_of_weight_zero_might_as_well_be_absent(classifier, n_classes, absent):
    assert_fits_as_without_the_class(classifier, n_classes, absent)


@pytest.mark.parametrize(("n_classes", "absent"), [(3, 2), (4, 0)])
@pytest.mark.parametrize(
    "model",
    [
        GradientBoostingClassifier(n_estimators=4, subsample=0.7, max_features=1, init="zero"),
        GradientBoostingClassifier(n_estimators=4, learning_rate=2.0, init=DummyClassifier()),
        HistGradientBoostingClassifier(max_iter=9, learning_rate=0.5, subsample=0.7, early_stopping=True),
        AutoForestClassifier(effort=0.35),
        AdaBoostClassifier(DummyClassifier(), n_estimators=3),
    ],
    ids=["zero", "init", "stopping", "auto", "foreign"],
)
def test_a_class_of_weight_zero_changes_no_draw_or_step_of_boosting(model, n_classes, absent):
    assert_fits_as_without_the_class(variant(model, random_state=0), n_classes, absent)


def test_a_warm_start_goes_on_without_a_class_of_weight_zero_and_can_learn_it_later():
    X, y, weight = with_a_weightless_class(3, 1)
    model = HistGradientBoostingClassifier(max_iter=4, learning_rate=1.0, subsample=0.7, random_state=0)
    warm = variant(model, warm_start=True, max_iter=2).fit(X, y, weight).set_params(max_iter=4)
    assert_same_trees(warm.fit(X, y, weight), model.fit(X, y, weight))
    assert 1 in warm.set_params(max_iter=12).fit(X, y).predict(X)


@needs("midpoints")
def test_a_row_of_weight_zero_does_not_move_a_threshold(learner):
    model = exhaustive(learner).fit(column(0, 1, 10), [0, 0, 1], sample_weight=[1, 0, 1])
    assert trees_of(model)[0].threshold[0] == 5


@pytest.mark.parametrize(
    "weight",
    [[1, -1, 1], [1, np.nan, 1], [1, np.inf, 1], [1, 1e308, 1], [0, 0, 0], [1, 1], [[1, 1]] * 3],
    ids=str,
)
def test_weights_that_mean_nothing_are_refused(learner, weight):
    with pytest.raises(ValueError, match=r"(?i)weight"):
        learner.fit(column(0, 1, 2), [0, 1, 0], sample_weight=weight)


@needs("whole_table")
def test_a_leaf_predicts_the_weighted_mean(regressor):
    model = exhaustive(regressor).fit(column(0, 0), [10, 20], sample_weight=[3, 1])
    assert model.predict([[0]]) == pytest.approx([12.5])


@needs("mean_leaves")
def test_a_leaf_predicts_the_class_of_most_weight_not_of_most_rows(classifier):
    model = exhaustive(classifier).fit(column(0, 0, 0, 0), [0, 0, 0, 1], sample_weight=[1, 1, 1, 9])
    assert_allclose(model.predict_proba([[0]]), [[0.25, 0.75]])
    assert model.predict([[0]]).tolist() == [1]


@needs("mean_leaves")
def test_class_weights_are_looked_up_by_label_and_multiply_sample_weights(classifier):
    X, codes = table_for(classifier)
    y, weight = np.array(["oak", "ash", "elm"])[codes], whole_weights(len(codes))
    by_class = variant(classifier, class_weight={"elm": 0.5, "oak": 4, "ash": 1}).fit(
        X, y, sample_weight=weight
    )
    assert_same_trees(by_class, classifier.fit(X, y, sample_weight=weight * np.array([4, 1, 0.5])[codes]))


@needs("mean_leaves")
def test_balanced_class_weights_give_each_class_an_equal_share(classifier):
    y = np.repeat([0, 1, 2], [70, 20, 10])
    model = exhaustive(classifier, class_weight="balanced").fit(np.zeros((100, 1)), y)
    assert_allclose(model.predict_proba([[0]]), [[1 / 3] * 3])


def test_balanced_class_weights_do_not_count_rows_of_weight_zero():
    model = DecisionTreeClassifier(class_weight="balanced")
    model.fit(np.zeros((6, 1)), [0, 0, 0, 0, 1, 1], sample_weight=[1, 0, 0, 0, 1, 1])
    assert_allclose(model.predict_proba([[0]]), [[0.5, 0.5]])


def test_balanced_subsample_balances_the_classes_within_each_bag():
    y = np.repeat([0, 1, 2], [140, 40, 20])
    forest = RandomForestClassifier(5, class_weight="balanced_subsample", random_state=0)
    for tree in trees_of(forest.fit(np.arange(200)[:, None], y)):
        assert_allclose(tree.value[0, 0], 1 / 3)


@needs("namesake")
@pytest.mark.parametrize("limit", [{"min_samples_leaf": 0.1}, {"min_samples_split": 0.3}], ids=str)
def test_a_share_of_the_rows_does_not_count_those_of_weight_zero(learner, limit):
    if can(learner, "max_iter") and not can(learner, *limit):
        pytest.skip("histogram boosting has no such limit")
    X, y = table_for(learner)
    kept = np.arange(len(y)) % 3 > 0
    counted = {name: int(np.ceil(share * kept.sum())) for name, share in limit.items()}
    expected = outputs(variant(learner, **counted).fit(X[kept], y[kept]), X)
    assert_allclose(outputs(variant(learner, **limit).fit(X, y, sample_weight=kept * 1.0), X), expected)
