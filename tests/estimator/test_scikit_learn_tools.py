import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import permutation_importance
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from support.learners import needs, outputs, variant
from support.tables import table_for


@needs("growth_parameters")
def test_grid_search_finds_the_depth_that_the_target_needs(learner):
    X = np.random.default_rng(0).random((300, 2))
    y = (X > 0.5).sum(axis=1)
    search = GridSearchCV(learner, {"max_depth": [1, 6]}, cv=3, error_score="raise").fit(X, y)
    assert search.best_params_ == {"max_depth": 6}
    assert search.score(X, y) > 0.9


@needs("growth_parameters")
def test_a_pipeline_passes_on_its_parameters_weights_and_scaled_columns(learner):
    X, y = table_for(learner)
    weight = np.arange(len(y)) % 3 + 1
    pipeline = Pipeline([("scale", StandardScaler()), ("model", variant(learner))])
    pipeline.set_params(model__max_depth=3).fit(X, y, model__sample_weight=weight)
    scaled = StandardScaler().fit_transform(X)
    direct = variant(learner, max_depth=3).fit(scaled, y, sample_weight=weight)
    assert_array_equal(outputs(pipeline, X), outputs(direct, scaled))


def test_calibration_improves_overconfident_probabilities(classifier):
    X, y = table_for(classifier, 600)
    calibrated = CalibratedClassifierCV(classifier, cv=3).fit(X[:400], y[:400]).predict_proba(X[400:])
    raw = classifier.fit(X[:400], y[:400]).predict_proba(X[400:])
    assert_allclose(calibrated.sum(axis=1), 1)
    assert log_loss(y[400:], calibrated) < log_loss(y[400:], raw)


@needs("best_splits")
def test_permutation_importance_singles_out_the_column_that_matters(learner):
    X = np.random.default_rng(0).random((300, 3))
    y = (X[:, 1] > 0.5).astype(int)
    drop = permutation_importance(learner.fit(X, y), X, y, n_repeats=2, random_state=0).importances_mean
    assert drop[1] > 0.3
    assert np.abs(drop[[0, 2]]).max() < 0.05
