"""Values and targets at the edges of floating point."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.learners import exhaustive, needs, outputs, variant
from support.tables import column, table_for
from support.trees import LEAF, assert_same_trees, trees_of

SEPARABLE = {
    "dates written as integers": [20250103, 20250104],
    "neighbouring floats": [1.0, np.nextafter(1.0, 2)],
    "neighbouring floats whose midpoint rounds up": [np.nextafter(1.0, 0), 1.0],
    "huge": [1.7e308, 1.79e308],
    "huge and negative": [-1.79e308, -1.7e308],
    "huge of both signs": [-1.79e308, 1.79e308],
    "subnormal": [-5e-324, 0.0, 5e-324, 1e-323],
    "infinities around zero": [-np.inf, 0.0, np.inf],
    "infinities alone": [-np.inf, np.inf],
}


@pytest.mark.parametrize("values", SEPARABLE.values(), ids=list(SEPARABLE))
def test_distinct_values_are_told_apart(learner, values):
    X, y = column(*values), np.arange(len(values))
    assert_array_equal(exhaustive(learner).fit(X, y).predict(X), y)


@needs("directed_missing")
def test_infinity_is_told_from_a_missing_value(learner):
    X = column(0.0, np.inf, np.nan)
    assert exhaustive(learner).fit(X, [0, 1, 2]).predict(X).tolist() == [0, 1, 2]


@needs("best_splits")
def test_values_a_ten_billionth_apart_need_only_one_split(learner):
    X, y = column(*(1 + np.arange(10) * 1e-10)), np.repeat([0, 1], 5)
    model = exhaustive(learner).fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert {tree.node_count for tree in trees_of(model)} == {3}


@pytest.mark.parametrize(("low", "high", "middle"), [(1.7e308, 1.79e308, 1.745e308), (-1.7e308, 1.7e308, 0)])
@needs("midpoints")
def test_the_midpoint_of_huge_values_does_not_overflow(learner, low, high, middle):
    model = exhaustive(learner).fit(column(low, high), [0, 1])
    assert trees_of(model)[0].threshold[0] == pytest.approx(middle)


@needs("no_signal")
def test_negative_zero_is_zero(learner):
    model = exhaustive(learner).fit(column(-0.0, 0.0), [0, 1])
    assert {tree.node_count for tree in trees_of(model)} == {1}


@pytest.mark.parametrize("as_frame", [False, True], ids=["array", "frame"])
@needs("no_signal")
def test_integers_too_large_for_a_float_are_told_apart_or_warned_of(learner, as_frame):
    y = np.arange(8) % 2
    X = np.column_stack([np.zeros(8, dtype=np.int64), 2**60 + np.arange(8)])
    X, name = (pd.DataFrame(X, columns=["zero", "ticket"]), "ticket") if as_frame else (X, "1")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        predicted = exhaustive(learner).fit(X, y).predict(X)
    messages = [str(warning.message) for warning in caught]
    assert np.array_equal(predicted, y) or any("column" in text and name in text for text in messages)


@pytest.mark.parametrize("n_copies", [1, 7, 1000])
@needs("midpoints")
def test_a_value_equal_to_the_threshold_goes_left(learner, n_copies):
    model = exhaustive(learner).fit(column(1.0, 2.0), [0, 1])
    assert model.predict(np.full((n_copies, 1), 1.5)).tolist() == [0] * n_copies
    assert model.predict(np.full((n_copies, 1), np.nextafter(1.5, 2))).tolist() == [1] * n_copies


@needs("midpoints", "leaf_ids")
def test_apply_and_decision_path_send_a_value_equal_to_the_threshold_left(learner):
    model = exhaustive(learner).fit(column(1.0, 2.0), [0, 1])
    left = trees_of(model)[0].children_left[0]
    paths = model.decision_path([[1.5]])
    assert model.apply([[1.5]]).flat[0] == left
    assert (paths[0] if isinstance(paths, tuple) else paths).toarray()[0, left] == 1


def test_float32_input_is_not_compared_with_a_rounded_threshold(learner):
    X = column(np.nextafter(np.float32(1), np.float32(0)), np.float32(1))
    assert exhaustive(learner).fit(X, [0, 1]).predict(X).tolist() == [0, 1]


@pytest.mark.parametrize(("low", "high"), [(1e9, 1e9 + 1), (0, 1e-9), (-1e100, 1e100)])
@needs("best_splits", "mean_leaves")
def test_targets_of_any_offset_and_scale_get_one_split_and_exact_leaves(regressor, low, high):
    model = exhaustive(regressor).fit(column(0, 1, 2, 3), [low, low, high, high])
    for tree in trees_of(model):
        assert tree.node_count == 3
        assert tree.value[tree.children_left == LEAF].ravel().tolist() == [low, high]


def test_an_offset_in_the_target_does_not_change_the_splits(regressor):
    X, y = table_for(regressor)
    y = np.round(y * 64) / 64  # so that adding the offset rounds nothing
    plain, offset = (variant(regressor, max_depth=3).fit(X, y + shift) for shift in (0, 1e9))
    assert_allclose(offset.predict(X) - 1e9, plain.predict(X), atol=1e-5)


def test_a_constant_target_gives_one_node_and_importances_of_zero(regressor):
    X, _ = table_for(regressor, 1000)
    regressor.fit(X, np.full(1000, 3.3))
    assert {tree.node_count for tree in trees_of(regressor)} == {1}
    assert regressor.feature_importances_.tolist() == [0] * X.shape[1]
    assert_allclose(regressor.predict(X), 3.3, rtol=1e-12)


def test_scaling_the_columns_only_scales_the_thresholds(learner):
    X, y = table_for(learner, missing=0.1)
    assert_same_trees(variant(learner).fit(X * 2.0**-40, y), learner.fit(X, y), threshold_scale=2.0**-40)


@needs("full_growth")
def test_xor_is_learned_though_its_first_split_gains_nothing(learner):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert exhaustive(learner).fit(X, y).predict(X).tolist() == y


@needs("full_growth", "best_splits")
@needs("whole_table")
def test_a_tree_thousands_deep_fits_predicts_pickles_and_prints(learner):
    X, y = np.arange(2500)[:, None], np.arange(2500) % 2
    model = exhaustive(learner).fit(X, y)
    assert trees_of(model)[0].max_depth > 2000
    assert_array_equal(model.predict(X), y)
    assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), X[-20:]), outputs(model, X[-20:]))
    assert model.feature_importances_.tolist() == [1]
    assert repr(model).startswith(type(model).__name__)


@needs("ccp_alpha")
def test_a_tree_thousands_deep_can_be_traced_and_pruned(single_tree):
    X, y = np.arange(2500)[:, None], np.arange(2500) % 2
    assert single_tree.fit(X, y).decision_path(X[[0, -1]]).sum(axis=1).max() == single_tree.get_depth() + 1
    assert variant(single_tree, ccp_alpha=0.1).fit(X, y).get_n_leaves() == 1
