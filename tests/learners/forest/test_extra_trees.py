"""Extra trees draw their tests at random, and learn as well as scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest
from sklearn.datasets import load_diabetes, load_digits
from sklearn.model_selection import cross_val_score
from support.learners import peer_of
from support.trees import trees_of

from fastforest import ExtraTreesClassifier, ExtraTreesRegressor


@pytest.mark.parametrize("cls", [ExtraTreesClassifier, ExtraTreesRegressor])
def test_thresholds_are_uniform_in_value_and_not_in_rank(cls):
    x = np.linspace(0, 1, 50) ** 8
    model = cls(500, max_depth=1, random_state=0).fit(x[:, None], np.arange(50) % 2)
    assert kstest([tree.threshold[0] for tree in trees_of(model)], "uniform").pvalue > 0.01


def test_any_subset_of_a_categorys_levels_can_be_drawn():
    X = pd.DataFrame({"letter": list("abcd") * 3})
    model = ExtraTreesRegressor(200, max_depth=1, random_state=0).fit(X, np.arange(12) % 4)
    assert len({frozenset(map(frozenset, tree.levels(0))) for tree in trees_of(model)}) == 2**3 - 1


def test_by_default_every_tree_has_every_row_and_fits_it():
    X, y = load_diabetes(return_X_y=True)
    model = ExtraTreesRegressor(3, random_state=0).fit(X, y)
    for member in model:
        assert member.splitter == "random"
        assert np.array_equal(member.predict(X), y)


@pytest.mark.parametrize(
    ("cls", "load", "noise"),
    [(ExtraTreesClassifier, load_digits, 0.015), (ExtraTreesRegressor, load_diabetes, 0.04)],
)
def test_cross_validated_scores_are_scikit_learns_within_noise(cls, load, noise):
    ours, table = cls(40, random_state=0), load(return_X_y=True)
    expected = cross_val_score(peer_of(ours), *table, cv=3).mean()
    assert cross_val_score(ours, *table, cv=3).mean() == pytest.approx(expected, abs=noise)
