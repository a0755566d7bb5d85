"""Default fits stay on their fast paths, and every path gives the trees of the sorted scan."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from support.strategies import assert_every_path_agrees_with_the_oracle, tree_for
from support.tables import columns, noisy_target, target_for
from support.trees import bits, trees_of

from fastforest import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from fastforest._engine.grow import eligibility
from fastforest._engine.simd.kernels import INSTRUCTION_SETS

MIXED = ["few", "hundreds", "binary", "distinct", "mostly_zero", "few", "skewed", "few", "few"]


def table(form, n_rows, rng):
    """Return X in the form that a user would bring, and as an array."""
    if form == "wide":
        return [rng.normal(size=(n_rows // 20, 400))] * 2
    if form == "sparse":
        X = (rng.random((n_rows // 3, 300)) < 0.01) * rng.integers(1, 4, size=(n_rows // 3, 300))
        return sparse.csr_array(X), X
    X = columns(rng, n_rows, ["few"] * 9 if form == "integers" else MIXED, 0.1 * (form in ("gaps", "frame")))
    if form == "partly sparse":
        X[rng.random(n_rows) < 0.95, -2:] = 0
        return sparse.csr_array(X), X
    if form == "frame":
        frame = pd.DataFrame(X).astype(dict.fromkeys([0, 2, 5], "category"))
        frame[1] = [f"shop {code}" for code in X[:, 1]]
        return frame.rename(columns=str), X
    return X, X


def case(form, outputs, n_rows):
    """An output is a number of classes, None for a count, or "sign" for the sign of the first column."""
    rng = np.random.default_rng(0)
    X, values = table(form, n_rows, rng)
    special = {None: lambda: target_for(rng, values, "poisson"), "sign": lambda: values[:, 0] > 0}
    y = [special[n]() if n in special else noisy_target(rng, values, n) for n in outputs]
    return X, np.squeeze(np.column_stack(y))


FOREST, EXTRA = RandomForestClassifier, ExtraTreesClassifier
REGRESSOR, EXTRA_REGRESSOR = RandomForestRegressor, ExtraTreesRegressor
SCREENED, COUNTED = {"screen", "small_subtree"}, {"count", "all_pairs", "bound"}
# A learner, its parameters, a form of table, its outputs, and the strategies that should do the work.
CASES = [
    *(
        (FOREST, params, form, [n_classes], due)
        for form, n_classes in [("mixed", 2), ("integers", 9)]
        for params, due in [
            ({}, SCREENED),
            ({"criterion": "entropy"}, COUNTED | {"small_subtree"}),
            ({"min_samples_leaf": 5}, SCREENED),
            ({"max_depth": 6}, {"screen"}),
            ({"max_leaf_nodes": 30}, {"screen"}),
            ({"max_features": 0.5}, SCREENED),
            ({"class_weight": "balanced"}, SCREENED),
            ({"class_weight": "balanced_subsample"}, COUNTED | {"across_features"}),
            ({"oob_score": True}, SCREENED),
            ({"ccp_alpha": 2e-4}, SCREENED),
        ]
    ),
    (FOREST, {}, "gaps", [2], SCREENED | COUNTED),
    (FOREST, {}, "gaps", [9], SCREENED | COUNTED),
    (FOREST, {}, "mixed", [10], SCREENED),
    (FOREST, {}, "mixed", [2, "sign"], SCREENED | COUNTED),
    (FOREST, {}, "integers", [9, "sign"], SCREENED | COUNTED),
    (FOREST, {}, "integers", [3, 2], COUNTED | {"small_subtree"}),
    (FOREST, {"criterion": "entropy"}, "integers", [2, 2], COUNTED | {"small_subtree"}),
    (FOREST, {}, "frame", [2], SCREENED | COUNTED),
    (FOREST, {}, "wide", [2], SCREENED),
    (FOREST, {}, "sparse", [2], {"all_pairs"}),
    (FOREST, {}, "partly sparse", [2], {"screen", "across_features", "all_pairs"}),
    (REGRESSOR, {}, "mixed", [None], {"presorted"}),
    (REGRESSOR, {}, "gaps", [None], {"presorted"}),
    (REGRESSOR, {}, "frame", [None], {"presorted"}),
    (REGRESSOR, {}, "gaps", [None] * 3, {"presorted"}),
    (REGRESSOR, {"min_samples_leaf": 5}, "mixed", [None], {"presorted"}),
    (REGRESSOR, {"criterion": "poisson"}, "gaps", [None], {"presorted"}),
    (REGRESSOR, {"criterion": "poisson", "max_features": 3}, "mixed", [None], COUNTED | {"across_features"}),
    (REGRESSOR, {"max_features": "sqrt"}, "mixed", [None], COUNTED | {"across_features"}),
    (REGRESSOR, {"max_features": 0.33}, "mixed", [None], COUNTED | {"across_features"}),
    (REGRESSOR, {"monotonic_cst": [1] + [0] * 8}, "mixed", [None], {"presorted"}),
    (REGRESSOR, {"monotonic_cst": [1, -1, 0] * 3, "min_samples_leaf": 3}, "gaps", [None], {"presorted"}),
    (REGRESSOR, {"monotonic_cst": [0, 1, -1] * 3, "criterion": "poisson"}, "gaps", [None], {"presorted"}),
    (REGRESSOR, {"monotonic_cst": {"3": -1, "8": 1}, "ccp_alpha": 1e-3}, "frame", [None], {"presorted"}),
    (REGRESSOR, {"max_features": 0.1}, "sparse", [None], {"all_pairs"}),
    *(
        (EXTRA if outputs[0] else EXTRA_REGRESSOR, params, form, outputs, {"random_subtree"})
        for params, form, outputs in [
            ({}, "mixed", [2]),
            ({}, "integers", [9]),
            ({"min_samples_leaf": 5}, "mixed", [2]),
            ({"min_samples_leaf": 5}, "integers", [9]),
            ({"ccp_alpha": 2e-4}, "gaps", [3]),
            ({}, "frame", [2]),
            ({}, "frame", [5]),
            ({}, "mixed", [None]),
            ({"min_samples_leaf": 3}, "frame", [None]),
            ({"criterion": "poisson"}, "gaps", [None]),
        ]
    ),
]


def fit(model, X, y, strategy=None, instructions=None, weight=None):
    """Return the trees, and the rows × features that each strategy searched."""
    eligibility.force(strategy, instructions)
    try:
        return list(map(bits, trees_of(model.fit(X, y, weight)))), eligibility.strategies_run()
    finally:
        eligibility.force()


@pytest.mark.filterwarnings("ignore:.*(OOB|out-of-bag|out of bag)")
@pytest.mark.parametrize(("learner", "params", "form", "outputs", "due"), CASES)
def test_a_default_fit_takes_its_fast_paths_to_the_sorted_scans_trees(learner, params, form, outputs, due):
    X, y = case(form, outputs, n_rows=3000)
    model = learner(2, n_jobs=1, random_state=0, **params)
    expected, visits = fit(model, X, y, "sort")
    assert set(visits) == {"sort"}
    for instructions in INSTRUCTION_SETS:
        trees, visits = fit(model, X, y, None, instructions)
        assert trees == expected, instructions
    assert sum(visits.get(strategy, 0) for strategy in due) > 0.75 * sum(visits.values()), visits
    assert due - COUNTED <= set(visits)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("n_outputs", [2, 70])
def test_outputs_with_more_combinations_than_64_bits_can_number_get_the_best_split(n_outputs, criterion):
    rng = np.random.default_rng(0)
    X = columns(rng, 24, ["distinct", "few"])
    y = np.column_stack([noisy_target(rng, X, 2) for _ in range(n_outputs)])
    y[1::2, 1:] = y[::2, 1:]  # Pairs of rows differ only in the output that an overflow would lose.
    y[:, 0] = np.arange(24) % 2
    assert_every_path_agrees_with_the_oracle(tree_for(criterion), X, y)


@pytest.mark.parametrize("ratio", [1e-12, 1e-3, 0.5, 0.67, 0.71, 0.999, 1.4, 1.5, 3, 1e9])
def test_the_poisson_impurity_is_half_the_deviance_at_any_ratio_to_the_mean(ratio):
    y = np.array([ratio, 1, 1])
    expected = np.mean(y * np.log(y / y.mean()))
    tree = tree_for("poisson").fit(np.zeros((3, 1)), y).tree_
    assert tree.impurity[0] == pytest.approx(expected, rel=1e-13, abs=1e-15)


@pytest.mark.parametrize("learner", [REGRESSOR, EXTRA_REGRESSOR])
def test_large_weighted_counts_give_the_sorted_scans_poisson_trees(learner):
    rng = np.random.default_rng(0)
    X, y, weight = rng.normal(size=(1000, 8)), rng.poisson(1e6, 1000), rng.random(1000)
    model = learner(2, criterion="poisson", bootstrap=False, n_jobs=1, random_state=0)
    assert fit(model, X, y, weight=weight)[0] == fit(model, X, y, "sort", weight=weight)[0]


@pytest.mark.parametrize("strategy", [None, "sort"])
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_no_poisson_leaf_predicts_zero_beside_thousands_of_zero_counts(n_outputs, strategy):
    rng = np.random.default_rng(0)
    X = rng.random((30_000, 2))
    y = rng.poisson(3, (len(X), n_outputs)) * (X[:, :1] > 0.45)
    model = tree_for("poisson", max_depth=6, random_state=0)
    fit(model, X, np.squeeze(y), strategy)
    assert model.predict(X).min() > 0


@pytest.mark.parametrize("seed", range(10))
def test_the_entropy_of_many_classes_is_rounded_alike_on_every_path(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(300, 4)), rng.integers(40, size=300)
    model = tree_for("entropy", ccp_alpha=0.01, random_state=0)
    assert fit(model, X, y)[0] == fit(model, X, y, "sort")[0]
