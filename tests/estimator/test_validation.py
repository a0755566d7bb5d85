"""Bad parameters and bad shapes get an error that says what is wrong."""

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from support.learners import LEARNERS, needs, suited, variant

X, Y = np.arange(36.0).reshape(12, 3), np.arange(12) % 2

BAD_VALUES = {
    "bootstrap": ["yes"],
    "categorical_features": ["all", [3], ["a"]],
    "ccp_alpha": [-0.1, np.nan, "none"],
    "class_weight": ["heavy", 3, {0: -1, 1: 1}, [1, 2], [{0: 1}, {0: 1}]],
    "confidence": [0, 0.6, np.nan, None],
    "criterion": ["best", None],
    "keep_targets": ["yes", None],
    "max_depth": [0, -1, 2.5, "3"],
    "max_features": [0, -1, 0.0, 1.5, "auto"],
    "max_leaf_nodes": [1, 0, 2.5],
    "max_samples": [0, -1, 0.0, "all"],
    "min_impurity_decrease": [-0.1, np.nan],
    "min_samples_leaf": [0, 0.0, -1, np.nan, np.inf, None],
    "min_samples_split": [1, 0.0, 1.5],
    "min_value_gap": [-1e-5, np.nan, None],
    "min_weight_fraction_leaf": [-0.1, 0.6],
    "monotonic_cst": ["up", 1, [1, 0], [2, 0, 0], [0.5, 0, 0], [None, 0, 0], [[1, 0, 0]], {"a": 1}],
    "n_estimators": [0, -1, 2.5, None],
    "n_jobs": [0, 1.5, "all"],
    "oob_score": ["yes"],
    "prune": ["yes", None],
    "random_state": [-1, "seed"],
    "splitter": ["worst"],
    "verbose": [-1, "loud"],
    "warm_start": ["yes"],
}

BAD_SETTINGS = [
    pytest.param(learner, name, value, id=f"{type(learner).__name__}-{name}={value!r}")
    for learner in LEARNERS
    for name, values in BAD_VALUES.items()
    if name in learner.get_params()
    for value in values
]

METHODS = ["predict", "predict_proba", "predict_log_proba", "apply", "decision_path"]


def methods_of(learner):
    return [getattr(learner, name) for name in METHODS if hasattr(learner, name)]


@pytest.mark.parametrize(("template", "name", "value"), BAD_SETTINGS)
def test_a_bad_parameter_is_refused_by_name_at_fit(template, name, value):
    learner = variant(template, **{name: value})
    with pytest.raises(ValueError, match=name):
        learner.fit(X, Y)


@needs("row_limits")
@pytest.mark.parametrize("value", [1.0, 1.5])
def test_a_float_min_samples_leaf_must_be_a_fraction(learner, value):
    with pytest.raises(ValueError, match="min_samples_leaf"):
        learner.set_params(min_samples_leaf=value).fit(X, Y)


@needs("growth_parameters")
def test_numpy_numbers_are_accepted_as_parameters(learner):
    model = suited(learner, max_depth=np.int64(1), min_samples_leaf=np.uint8(2), ccp_alpha=np.float32(0))
    assert model.fit(X, np.arange(12) // 4).apply(X).max() == 2


@needs("criterion")
def test_a_criterion_for_regression_is_refused_by_a_classifier(classifier):
    with pytest.raises(ValueError, match="gini"):
        classifier.set_params(criterion="squared_error").fit(X, Y)


@needs("criterion")
def test_a_criterion_for_classes_is_refused_by_a_regressor(regressor):
    with pytest.raises(ValueError, match="squared_error"):
        regressor.set_params(criterion="gini").fit(X, Y)


def test_a_class_weight_for_a_misspelt_label_is_refused(classifier):
    with pytest.raises(ValueError, match="class_weight"):
        classifier.set_params(class_weight={"no": 1, "yse": 5}).fit(X, np.array(["no", "yes"])[Y])


@pytest.mark.parametrize("params", [{"oob_score": True}, {"max_samples": 5}], ids=str)
@needs("growth_parameters", "plain_bags")
def test_options_that_need_a_bootstrap_are_refused_without_one(forest, params):
    with pytest.raises(ValueError, match="bootstrap"):
        variant(forest, bootstrap=False, **params).fit(X, Y)


@pytest.mark.parametrize(
    ("table", "target", "message"),
    [
        pytest.param(X[:, 0], Y, r"(?i)reshape|2-?D|two.dim", id="one dimension"),
        pytest.param(X[:, :, None], Y, r"(?i)dim|2-?D", id="three dimensions"),
        pytest.param(X[:0], Y[:0], r"0 sample|no rows|0 rows", id="no rows"),
        pytest.param(X[:, :0], Y, r"0 feature|no columns|0 columns", id="no columns"),
        pytest.param(X, Y[:7], r"12.*7|7.*12", id="too few labels"),
        pytest.param(X[:7], Y, r"12.*7|7.*12", id="too many labels"),
        pytest.param(X, None, r"\by\b", id="no labels"),
        pytest.param(X + 1j, Y, r"(?i)complex", id="complex numbers"),
    ],
)
def test_a_table_of_the_wrong_shape_or_type_is_refused(learner, table, target, message):
    with pytest.raises(ValueError, match=message):
        learner.fit(table, target)


@pytest.mark.parametrize("width", [2, 4])
def test_predicting_on_another_number_of_columns_is_refused_with_both_numbers(learner, width):
    for method in methods_of(learner.fit(X, Y)):
        with pytest.raises(ValueError, match=rf"\b{width}\b.*\b3\b"):
            method(np.zeros((5, width)))


def test_predicting_on_a_flat_row_is_refused_with_a_hint(learner):
    for method in methods_of(learner.fit(X, Y)):
        with pytest.raises(ValueError, match=r"(?i)reshape"):
            method(X[0])


def test_an_unfitted_learner_says_so(learner):
    for method in methods_of(learner):
        with pytest.raises(NotFittedError):
            method(X)
    with pytest.raises(NotFittedError):
        _ = learner.feature_importances_
    assert not hasattr(learner, "tree_")
    assert not hasattr(learner, "estimators_")


@pytest.mark.parametrize("method", ["get_depth", "get_n_leaves"])
def test_an_unfitted_tree_has_no_size(single_tree, method):
    with pytest.raises(NotFittedError):
        getattr(single_tree, method)()
