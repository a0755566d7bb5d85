"""Laws of every learner: units do not matter, and a table that fits at one length fits at any."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import is_classifier
from support.learners import DETECTORS, SURVIVAL_FOREST, can, needs, outputs, suited, variant
from support.tables import table_for


def with_levels(learner, seed):
    X, y = table_for(learner, 400, 0.05, seed)
    shop = np.random.default_rng(seed).integers(40, size=len(X))
    frame = pd.DataFrame(X).rename(columns=str).assign(shop=[f"shop {at}" for at in shop])
    return frame, (y + (shop % 4 == 0)) % 3 if is_classifier(learner) else y + np.sin(shop)


def stopping(learner, seed):
    """The learner, which in every other case stops early if it can."""
    is_boosted = can(learner, "n_iter_no_change") and seed % 2
    return (
        suited(learner, early_stopping=True, n_iter_no_change=2, max_iter=30, n_estimators=30)
        if is_boosted
        else learner
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_targets_unit_changes_only_the_answers(regressor, seed):
    (X, y), unit = with_levels(regressor, seed), 10 ** np.random.default_rng(seed).uniform(-9, 9)
    plain, scaled = (variant(stopping(regressor, seed)).fit(X, own) for own in (y, unit * y))
    assert_allclose(scaled.predict(X) / unit, plain.predict(X), atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
@needs("relative_weights")
def test_the_scale_of_the_weights_changes_nothing(learner, seed):
    (X, y), rng = with_levels(learner, seed), np.random.default_rng(seed)
    weight, scale = rng.uniform(0.2, 5, len(X)), 10 ** rng.uniform(-9, 9)
    plain, scaled = (variant(stopping(learner, seed)).fit(X, y, own) for own in (weight, scale * weight))
    assert_allclose(outputs(scaled, X), outputs(plain, X), atol=1e-9)


@pytest.mark.parametrize("scale", [1e-7, 3e5])
def test_survival_and_isolation_forests_have_no_unit_either(scale):
    rng = np.random.default_rng(0)
    X, weight, event = rng.random((300, 3)), rng.uniform(0.2, 5, 300), rng.random(300) < 0.7
    times = rng.exponential(1 + X[:, 0])
    for model in SURVIVAL_FOREST, *DETECTORS:
        plain, scaled = (
            variant(model).fit(X, np.column_stack([event, s * times]), s * weight) for s in (1, scale)
        )
        assert_allclose(outputs(scaled, X), outputs(plain, X), atol=1e-9)


@pytest.mark.parametrize("n_rows", [12, 300, 10_001])
@pytest.mark.parametrize("oddity", ["one rare row", "few weighed rows", "one target"])
@pytest.mark.filterwarnings("ignore:.*(out of bag|unique classes)")
@needs("no_signal")
def test_a_table_fits_at_any_length(learner, n_rows, oddity):
    rng = np.random.default_rng(n_rows)
    X, weight = rng.integers(4, size=(n_rows, 2)), np.ones(n_rows)
    y = X[:, 0] % 2 * (oddity != "one target")
    y[rng.integers(n_rows)] += 5 * (oddity == "one rare row")
    weight[3:] = oddity != "few weighed rows"
    assert np.isfinite(outputs(learner.fit(X, y, weight), X)).all()


@pytest.mark.parametrize("n_classes", [3, 1200])
@needs("early_stopping")
def test_early_stopping_trains_on_every_class(classifier, n_classes):
    y = np.append(np.arange(10_000) % (n_classes - 1), n_classes - 1)
    seen = []
    variant(classifier, n_estimators=1, max_depth=1).fit(
        y[:, np.newaxis] % 2, y, monitor=lambda *given: seen.append(given[2])
    )
    assert (len(np.unique(seen[0]["y"])), len(seen[0]["y_val"])) == (n_classes, pytest.approx(1000, abs=2))
