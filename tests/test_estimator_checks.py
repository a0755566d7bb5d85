from learners import FORESTS, LEARNERS
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastforest import AdaBoostRegressor, ID3Classifier


def expected_failures(learner):
    """Only checks that scikit-learn's class of the same name fails too, or that cannot apply."""
    if isinstance(learner, ID3Classifier):
        reason = (
            "weights cannot sway a pure leaf; other trees pass since the check limits their leaves' weight"
        )
        return {"check_class_weight_classifiers": reason}
    if type(learner) not in (*map(type, FORESTS), AdaBoostRegressor):
        return {}
    reason = "a bootstrap of weighted rows is not a bootstrap of repeated rows"
    return {f"check_sample_weight_equivalence_on_{layout}_data": reason for layout in ("dense", "sparse")}


@parametrize_with_checks(LEARNERS, expected_failed_checks=expected_failures)
def test_learners_follow_scikit_learns_protocol(estimator, check):
    check(estimator)
