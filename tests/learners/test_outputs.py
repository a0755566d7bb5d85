"""Several outputs, in scikit-learn's shapes."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.base import is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import get_tags
from sklearn.utils.class_weight import compute_sample_weight
from support.learners import adjust, exhaustive, needs, peer_of, variant
from support.tables import column, columns, target_for, tie_breaking_weights
from support.trees import bag_counts, trees_of

from fastforest import RandomForestClassifier

pytestmark = needs("several_outputs")


def table_for(learner, n_outputs=3):
    rng = np.random.default_rng(0)
    X = columns(rng, 150, ["distinct", "few", "hundreds"])
    return X, target_for(rng, X, getattr(learner, "_template", learner).criterion, n_outputs)


def assert_alike(ours, theirs):
    """The same containers, shapes and values."""
    assert isinstance(ours, list) == isinstance(theirs, list)
    for own, other in zip(ours, theirs, strict=True) if isinstance(ours, list) else [(ours, theirs)]:
        assert np.shape(own) == np.shape(other)
        assert_allclose(own, other, atol=1e-9)


@pytest.mark.filterwarnings("ignore:divide by zero", "ignore:A column-vector")
@pytest.mark.parametrize("n_outputs", [1, 3])
@needs("namesake", "best_splits", "growth_parameters")
def test_attributes_and_predictions_are_scikit_learns(learner, n_outputs):
    X, y = table_for(learner, n_outputs)
    table = X, y.reshape(len(X), -1), tie_breaking_weights(len(X))
    ours = exhaustive(learner, max_depth=2).fit(*table)
    theirs = peer_of(ours).fit(*table)
    for name in ["n_outputs_", "classes_", "n_classes_"]:
        if hasattr(theirs, name):
            assert_alike(getattr(ours, name), getattr(theirs, name))
    for name in ["predict", "predict_proba", "predict_log_proba"]:
        if hasattr(theirs, name):
            assert_alike(getattr(ours, name)(X), getattr(theirs, name)(X))
    tree, twin = trees_of(ours)[0], trees_of(theirs)[0]
    for name in ["n_outputs", "n_classes", "max_n_classes"]:
        assert_alike(getattr(tree, name), getattr(twin, name))
    assert_alike(tree.value[tree.apply(X)], twin.value[twin.apply(X.astype(np.float32))])
    assert_alike(tree.predict(X), twin.predict(X.astype(np.float32)))


@needs("namesake", "growth_parameters")
def test_tags_are_scikit_learns(learner):
    ours, theirs = get_tags(learner), get_tags(peer_of(learner))
    assert (ours.target_tags, ours.classifier_tags) == (theirs.target_tags, theirs.classifier_tags)
    assert (ours.input_tags.sparse, ours.input_tags.allow_nan) == (True, True)


@pytest.mark.parametrize("class_weight", ["balanced", [{0: 3, 1: 1}, {0: 1, 1: 0.5, 2: 4}]], ids=str)
def test_class_weights_multiply_across_outputs(classifier, class_weight):
    X, y = table_for(classifier, 2)
    y[:40] = 0
    weighted = variant(classifier, max_depth=3).fit(X, y, compute_sample_weight(class_weight, y))
    assert_alike(
        variant(weighted, class_weight=class_weight).fit(X, y).predict_proba(X), weighted.predict_proba(X)
    )


def test_balanced_subsample_evens_out_each_output_in_each_bag():
    forest = RandomForestClassifier(3, class_weight="balanced_subsample", random_state=0)
    X, y = table_for(forest, 2)
    y[:60] = 0
    forest.fit(X, y)
    for tree, drawn in zip(trees_of(forest), forest.estimators_samples_, strict=True):
        weight = compute_sample_weight("balanced", y[drawn])
        for shares, labels in zip(tree.value[0], y[drawn].T, strict=True):
            assert_allclose(shares, np.bincount(labels, weight, minlength=3) / weight.sum())


@pytest.mark.parametrize("class_weight", [{0: 2}, [{0: 2}] * 2], ids=str)
def test_class_weights_for_another_number_of_outputs_are_refused(classifier, class_weight):
    with pytest.raises(ValueError, match=r"class_weight.* for 3"):
        variant(classifier, class_weight=class_weight).fit(*table_for(classifier))


def test_out_of_bag_estimates_average_the_trees_that_did_not_draw_a_row(forest):
    X, y = table_for(forest)
    forest.set_params(n_estimators=25, oob_score=True).fit(X, y)
    unseen = bag_counts(forest, len(X)) == 0
    leaves = np.array([tree.predict(X) for tree in trees_of(forest)])
    expected = np.einsum("tr,troc->rco", unseen / unseen.sum(axis=0), leaves)
    if is_classifier(forest):
        assert_alike(forest.oob_decision_function_, expected)
        right = forest.oob_decision_function_.argmax(axis=1) == y
        assert forest.oob_score_ == pytest.approx(right.all(axis=1).mean())
    else:
        assert_alike(forest.oob_prediction_, expected[:, 0])
        assert forest.oob_score_ == pytest.approx(r2_score(y, expected[:, 0]))


@pytest.mark.parametrize("build", [np.asarray, csr_array, pd.DataFrame, pl.DataFrame, np.ndarray.tolist])
def test_multilabel_score_is_subset_accuracy(classifier, build):
    X, y = table_for(classifier)
    y, weight = y > 0, tie_breaking_weights(len(X))
    predicted = adjust(classifier, max_depth=2).fit(X, build(y)).predict(X)
    assert predicted.dtype == bool
    assert classifier.score(X, build(y), weight) == pytest.approx(
        accuracy_score(y, predicted, sample_weight=weight)
    )


@pytest.mark.parametrize("build", [pd.DataFrame, pl.DataFrame, pa.table])
def test_each_output_keeps_its_own_type(classifier, build):
    days = np.array(["2024-05-01", "2021-01-01"], dtype="datetime64[ns]")
    y = {"text": ["b", "a"], "wide": [2**60 + 1, 2**60], "whole": [1.0, 0.0], "day": days}
    model = exhaustive(classifier).fit(column(0, 1), build(y))
    assert model.predict(column(0, 1)).T.tolist() == [list(labels) for labels in y.values()]
    assert [labels.dtype.kind for labels in model.classes_] == list("OifM")
    assert model.score(column(0, 1), build(y)) == 1


def test_a_missing_target_is_placed_in_its_column(learner):
    with pytest.raises(ValueError, match=r"column 'b' has 2 missing.*row 1"):
        learner.fit(column(0, 1, 2), pd.DataFrame({"a": [0, 1, 1], "b": [1, None, None]}))


def test_a_warm_start_and_a_pickle_keep_every_output(forest):
    X, y = table_for(forest)
    restored = pickle.loads(pickle.dumps(variant(forest, warm_start=True).fit(X, y)))
    restored.set_params(n_estimators=8).fit(X, y)
    assert_array_equal(restored.predict(X), variant(forest, n_estimators=8).fit(X, y).predict(X))


def test_another_number_of_outputs_is_refused_once_fitted(forest):
    X, y = table_for(forest)
    forest.set_params(warm_start=True).fit(X, y).set_params(n_estimators=8)
    for method in (forest.fit, forest.score):
        with pytest.raises(ValueError, match=r"2 outputs.* 3"):
            method(X, y[:, :2])
