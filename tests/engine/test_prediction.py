"""The compiled predictor against a plain walk down `tree_`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import issparse
from support.learners import adjust, needs, outputs, variant
from support.tables import table_for
from support.trees import trees_of, walk

from fastforest._engine.simd.kernels import INSTRUCTION_SETS, use_instructions


def walked_paths(tree, X):
    paths = np.zeros((len(X), tree.node_count), dtype=int)
    for node, _, rows in walk(tree, X):
        paths[rows, node] = 1
    return paths


def walked_leaves(tree, X):
    leaves = np.zeros(len(X), dtype=int)
    for node, _, rows in walk(tree, X):
        leaves[rows] = node
    return leaves


def fit_and_draw_rows(learner, n_rows):
    """Fit the learner, and return new rows with missing values in columns that had none, too."""
    learner.fit(*table_for(learner, missing=0.1))
    X, _ = table_for(learner, n_rows, missing=0.1, seed=1)
    X[::5, 1] = np.nan
    return X


@pytest.mark.parametrize("n_rows", [1, 9, 3001])
@pytest.mark.parametrize("max_depth", [3, None])
@needs("directed_missing", "mean_leaves")
def test_a_prediction_is_the_mean_of_the_leaves_that_a_row_reaches(learner, max_depth, n_rows):
    X = fit_and_draw_rows(adjust(learner, max_depth=max_depth), n_rows)
    expected = np.mean([tree.value[walked_leaves(tree, X), 0] for tree in trees_of(learner)], axis=0)
    assert_allclose(outputs(learner, X).reshape(n_rows, -1), expected, atol=1e-12)


@pytest.mark.parametrize("n_rows", [1, 2, 7, 8, 9, 17, 65, 257])
def test_a_rows_prediction_does_not_depend_on_its_batch(forest, n_rows):
    X = fit_and_draw_rows(adjust(forest, n_estimators=19, min_samples_leaf=3), 2000)
    assert_array_equal(outputs(forest, X[-n_rows:]), outputs(forest, X)[-n_rows:])


@pytest.mark.parametrize("instructions", INSTRUCTION_SETS)
def test_large_batches_agree_with_small_ones_in_every_layout(learner, instructions):
    # Only large batches are partitioned in blocks.
    X, y = table_for(learner, 400, missing=0.1)
    new, _ = table_for(learner, 1403, missing=0.1, seed=1)
    X[:, 1], new[:, 1] = np.arange(len(X)) % 5, np.arange(len(new)) % 7
    for categorical in [1], None:
        learner.set_params(categorical_features=categorical, n_jobs=1).fit(X, y)
        for table in new, new.astype(np.float32):
            expected = np.concatenate([outputs(learner, part) for part in np.array_split(table, 8)])
            use_instructions(instructions)
            try:
                assert_array_equal(outputs(learner, table), expected)
                assert_array_equal(outputs(learner, np.asfortranarray(table)), expected)
                assert_array_equal(outputs(learner, table[::-1]), expected[::-1])
            finally:
                use_instructions()


def test_predict_gives_the_most_probable_class(classifier):
    X = fit_and_draw_rows(adjust(classifier, max_depth=4), 300)
    shares = classifier.predict_proba(X).round(12)  # a blend of branches can leave a tie a bit uneven
    assert_array_equal(classifier.predict(X), classifier.classes_[shares.argmax(axis=1)])


def test_log_probabilities_are_the_logs_of_the_probabilities(classifier):
    X = fit_and_draw_rows(adjust(classifier, max_depth=4), 50)
    with np.errstate(divide="ignore"):
        assert_allclose(classifier.predict_log_proba(X), np.log(classifier.predict_proba(X)))


def test_apply_gives_each_rows_leaf(single_tree):
    X = fit_and_draw_rows(single_tree, 300)
    assert_array_equal(single_tree.apply(X), walked_leaves(single_tree.tree_, X))


@needs("leaf_ids")
def test_a_forests_apply_gives_a_column_of_leaves_for_each_tree(forest):
    X = fit_and_draw_rows(forest, 300)
    assert_array_equal(
        forest.apply(X), np.column_stack([walked_leaves(tree, X) for tree in trees_of(forest)])
    )


def test_decision_path_marks_every_node_that_a_row_visits(single_tree):
    X = fit_and_draw_rows(single_tree, 100)
    paths = single_tree.decision_path(X)
    assert issparse(paths)
    assert paths.format == "csr"
    assert_array_equal(paths.toarray(), walked_paths(single_tree.tree_, X))


@needs("leaf_ids")
def test_a_forests_decision_path_sets_its_trees_side_by_side(forest):
    X = fit_and_draw_rows(forest, 100)
    paths, offsets = forest.decision_path(X)
    assert_array_equal(paths.toarray(), np.hstack([walked_paths(tree, X) for tree in trees_of(forest)]))
    assert_array_equal(offsets, np.cumsum([0, *(tree.node_count for tree in trees_of(forest))]))


def test_a_forest_predicts_the_mean_of_its_members_predictions(forest):
    X = fit_and_draw_rows(forest, 100)
    expected = np.mean([outputs(member, X) for member in forest.estimators_], axis=0)
    assert_allclose(outputs(forest, X), expected, atol=1e-12)


def test_a_refitted_model_forgets_its_earlier_table(learner):
    X, y = table_for(learner)
    expected = outputs(variant(learner).fit(X, y), X)
    learner.fit([[0], [1], [2], [3]], [5, 5, 6, 6]).predict([[0]])
    assert_array_equal(outputs(learner.fit(X, y), X), expected)
