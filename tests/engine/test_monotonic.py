"""Constrained predictions never move the wrong way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_classifier
from support.choices import ALL_CRITERIA
from support.learners import exhaustive, needs, outputs, peer_of, recent_peer, variant
from support.strategies import fits_on_every_path, forest_for, tree_for
from support.tables import column, tie_breaking_weights
from support.trees import bits, trees_of

pytestmark = needs("monotonic_cst")

DIRECTIONS = [1, -1, 0]


def wavy_table(learner, missing=0.0):
    """A target that mostly follows the directions, with waves that go against them."""
    rng = np.random.default_rng(0)
    X = rng.integers(64, size=(400, 3)) / 64
    score = (X + 0.3 * np.sin(15 * X)) @ [1, -1, 0.5] + rng.normal(scale=0.2, size=len(X))
    X[rng.random(X.shape) < missing] = np.nan
    return X, score > 0.2 if is_classifier(learner) else np.exp(score)


def worst_step(model, X):
    """The largest move against a direction, as each constrained column sweeps its range."""
    grid, steps = np.arange(-1, 130) / 128, []
    for feature in (0, 1):
        rows = X[:60].repeat(len(grid), axis=0)
        rows[:, feature] = np.tile(grid, 60)
        predicted = outputs(model, rows).reshape(60, len(grid), -1)[..., -1]
        steps.append(-(np.diff(predicted) * DIRECTIONS[feature]).min())
    return max(steps)


@pytest.mark.parametrize("criterion", ALL_CRITERIA)
@pytest.mark.parametrize("missing", [0, 0.15])
@pytest.mark.parametrize(
    ("build", "params"),
    [
        (tree_for, {}),
        (tree_for, {"max_leaf_nodes": 20}),
        (tree_for, {"ccp_alpha": 0.002}),
        (tree_for, {"splitter": "random", "random_state": 0}),
        (forest_for, {}),
    ],
    ids=["tree", "best first", "pruned", "random", "forest"],
)
def test_predictions_are_monotonic_on_every_path(criterion, missing, build, params):
    learner = build(criterion, **params)
    X, y = wavy_table(learner, missing)
    assert worst_step(learner.fit(X, y), X) > 0.01
    learner.set_params(monotonic_cst=DIRECTIONS)
    for path, model in fits_on_every_path(learner, X, y, None).items():
        assert worst_step(model, X) <= 1e-12, path
        assert model.feature_importances_[:2].min() > 0.05, path


@pytest.mark.parametrize("criterion", ALL_CRITERIA)
@pytest.mark.parametrize("limit", [{"max_depth": 5}, {"max_leaf_nodes": 12}], ids=str)
@recent_peer
def test_constrained_trees_are_scikit_learns(criterion, limit):
    ours = tree_for(criterion, monotonic_cst=DIRECTIONS, min_samples_leaf=8, **limit)
    X, y = wavy_table(ours)
    table = X, y, tie_breaking_weights(len(X))
    assert_allclose(outputs(ours.fit(*table), X), outputs(peer_of(ours).fit(*table), X), atol=1e-9)


def test_a_dict_constrains_columns_by_name(learner):
    X, y = wavy_table(learner)
    named = variant(learner, monotonic_cst={"b": -1, "a": 1}).fit(pd.DataFrame(X, columns=list("abc")), y)
    listed = variant(learner, monotonic_cst=np.array(DIRECTIONS, dtype=float)).fit(X, y)
    assert list(map(bits, trees_of(named))) == list(map(bits, trees_of(listed)))


def test_zeros_constrain_nothing(learner):
    X, y = wavy_table(learner)
    assert_array_equal(
        outputs(variant(learner, monotonic_cst=[0] * 3).fit(X, y), X), outputs(learner.fit(X, y), X)
    )


@pytest.mark.parametrize(("direction", "expected"), [(1, [0, 1]), (-1, [0.5, 0.5])])
@needs("mean_leaves")
def test_an_ordered_category_is_constrained_in_its_own_order(learner, direction, expected):
    X = pd.DataFrame({"size": pd.Categorical(["small", "large"], ["small", "large"], ordered=True)})
    model = exhaustive(learner, monotonic_cst={"size": direction}).fit(X, [0, 1])
    assert outputs(model, X).reshape(2, -1)[:, -1].tolist() == expected


def test_constraints_hold_below_a_split_on_a_category(learner):
    X, y = wavy_table(learner)
    X[:, 2] = X[:, 2] * 64 // 8
    model = variant(learner, monotonic_cst=DIRECTIONS, categorical_features=[2]).fit(X, y)
    assert model.feature_importances_[2] > 0
    assert worst_step(model, X) <= 1e-12


def test_one_class_needs_no_constraint(classifier):
    assert variant(classifier, monotonic_cst=[1]).fit(column(0, 1), [4, 4]).predict([[0]]).tolist() == [4]


@pytest.mark.parametrize(
    ("constraints", "y", "message"),
    [
        ({"colour": 1}, [0, 1, 1], "'colour'.*no order"),
        ([0, -1], [0, 1, 1], "'colour'.*no order"),
        ({"aeg": 1}, [0, 1, 1], "lacks: 'aeg'"),
        ({"age": 2}, [0, 1, 1], "2 for column 'age'"),
        ([1], [0, 1, 1], r"\(1,\).* 2 features"),
        ([1, 0], [[0, 1]] * 3, "y has 2"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused(learner, constraints, y, message):
    X = pd.DataFrame({"age": [1, 2, 3], "colour": ["red", "red", "blue"]})
    with pytest.raises(ValueError, match=message):
        variant(learner, monotonic_cst=constraints).fit(X, y)


def test_more_than_two_classes_are_refused(classifier):
    with pytest.raises(ValueError, match="multiclass"):
        variant(classifier, monotonic_cst=[1]).fit(column(0, 1, 2), [0, 1, 2])


def test_a_dict_needs_column_names(learner):
    with pytest.raises(ValueError, match="no column names"):
        learner.set_params(monotonic_cst={"x0": 1}).fit(column(0, 1), [0, 1])
