import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.learners import AUTO_FORESTS, DETECTORS, FORESTS, LEARNERS

from fastforest import AdaBoostRegressor, ID3Classifier


def must_fail(learner, name):
    """Only checks that scikit-learn's class of the same name fails too, or that cannot apply."""
    if isinstance(learner, ID3Classifier):
        # Weights cannot sway a pure leaf. Other trees pass since the check limits their leaves' weight.
        return name == "check_class_weight_classifiers"
    # A bootstrap of weighted rows is not a bootstrap of repeated rows, and neither are folds.
    draws_rows = type(learner) in (*map(type, FORESTS + DETECTORS + AUTO_FORESTS), AdaBoostRegressor)
    return draws_rows and name.startswith("check_sample_weight_equivalence_on_")


@parametrize_with_checks(LEARNERS + DETECTORS + AUTO_FORESTS)
def test_learners_follow_scikit_learns_protocol(estimator, check):
    if must_fail(estimator, getattr(check, "func", check).__name__):
        with pytest.raises(AssertionError):
            check(estimator)
    else:
        check(estimator)
