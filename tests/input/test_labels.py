import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.choices import NUMBER_CRITERIA
from support.learners import can, exhaustive, needs, variant
from support.tables import column, table_for
from support.trees import preorder, trees_of


@pytest.mark.parametrize("labels", [["yew", "ash", "oak"], [40, -7, 3], [True, False], [2.0, 0.0]], ids=str)
def test_labels_come_back_as_given_and_classes_are_sorted(classifier, labels):
    y = np.repeat(labels, 3)
    X = np.arange(len(y))[:, None]
    model = exhaustive(classifier).fit(X, y)
    assert_array_equal(model.predict(X), y, strict=True)
    assert model.classes_.tolist() == sorted(labels)
    shares = model.predict_proba(X) if can(classifier, "mean_leaves") else model.predict_proba(X).round()
    assert_array_equal(shares, y[:, None] == model.classes_)


@pytest.mark.parametrize("gap", [np.nan, None])
def test_missing_labels_are_refused_and_counted(learner, gap):
    y = [0, 1] * 10 + [gap] * 7
    with pytest.raises(ValueError, match=r"\b7\b"):
        learner.fit(np.arange(27)[:, None], y)


@pytest.mark.parametrize("gap", [np.nan, None])
def test_missing_labels_among_text_are_refused_and_counted(classifier, gap):
    y = np.array(["no", "yes"] * 10 + [gap] * 7, dtype=object)
    with pytest.raises(ValueError, match=r"\b7\b"):
        classifier.fit(np.arange(27)[:, None], y)


@pytest.mark.parametrize("target", [np.inf, -np.inf, 1e101, -1e101])
def test_a_target_too_large_to_square_safely_is_refused(regressor, target):
    with pytest.raises(ValueError, match=r"\by\b|target"):
        regressor.fit(column(0, 1, 2), [0, 1, target])


def test_a_classifier_refuses_a_continuous_target(classifier):
    with pytest.raises(ValueError, match="continuous"):
        classifier.fit(column(0, 1, 2), [0.5, 1.25, 2.75])


def test_one_class_is_predicted_with_certainty(classifier):
    classifier.fit(column(0, 1, 2), ["only"] * 3)
    assert classifier.predict([[9]]).tolist() == ["only"]
    assert classifier.predict_proba([[9]]).tolist() == [[1]]


def test_one_row_is_enough_to_fit(learner):
    assert learner.fit([[1, 2]], [7]).predict([[1, 2], [-5, np.nan]]).tolist() == [7, 7]


def test_a_class_absent_from_some_bags_keeps_its_column_of_probabilities(classifier):
    X, y = table_for(classifier)
    y[0] = -1
    probabilities = variant(classifier).fit(X, y).predict_proba(X)
    assert probabilities.shape == (len(y), 4)
    assert_allclose(probabilities.sum(axis=1), 1)


@needs("no_signal")
def test_classes_of_equal_probability_resolve_to_the_first(classifier):
    assert exhaustive(classifier).fit(column(0, 0, 0, 0), list("baba")).predict([[0]]).tolist() == ["a"]


@pytest.mark.parametrize("criterion", NUMBER_CRITERIA)
@pytest.mark.parametrize("scale", [1e-165, 1e99])
@needs("mean_leaves")
def test_the_targets_scale_does_not_change_the_trees(regressor, criterion, scale):
    X, y = table_for(regressor, 80)
    y = abs(y)
    model, scaled = (variant(regressor, criterion=criterion).fit(X, y * factor) for factor in (1, scale))
    for tree, twin in zip(trees_of(model), trees_of(scaled), strict=True):
        assert_array_equal(twin.threshold[preorder(twin)], tree.threshold[preorder(tree)])
    assert_allclose(scaled.predict(X) / scale, model.predict(X))


@pytest.mark.parametrize("exponent", [-480, -530, -550, -950, 320])
@pytest.mark.parametrize(
    "params", [{}, {"criterion": "absolute_error"}, {"criterion": "poisson"}, {"oob_score": True}], ids=str
)
@pytest.mark.filterwarnings("ignore:.*never out of bag")
def test_the_targets_scale_changes_neither_importances_nor_scores(regressor, params, exponent):
    X, y = table_for(regressor, 80)
    y, tiny, weights = abs(y), np.ldexp(abs(y), exponent), np.arange(80) % 3 + 1.0
    model, scaled = (variant(regressor, **params).fit(X[:60], own[:60], weights[:60]) for own in (y, tiny))
    assert_allclose(scaled.feature_importances_, model.feature_importances_, atol=1e-9)
    assert_allclose(scaled.score(X, tiny, np.ldexp(weights, exponent)), model.score(X, y, weights))
    if "oob_score" in params:
        assert_allclose(scaled.oob_score_, model.oob_score_)
    if hasattr(model, "staged_score"):
        assert_allclose(list(scaled.staged_score(X, tiny)), list(model.staged_score(X, y)))


def test_weights_too_large_to_add_up_are_refused(learner):
    with pytest.raises(ValueError, match="Scale the weights"):
        learner.fit(column(0, 1, 2), [0, 1, 0], [1e308] * 3)
