import pytest
from hypothesis import HealthCheck, settings
from sklearn.base import clone

pytest.register_assert_rewrite("strategies", "trees")

from learners import CLASSIFIERS, FORESTS, LEARNERS, LONE_TREES, REGRESSORS  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def each_of(learners):
    """A fixture that runs a test once for each learner, on an unfitted copy."""

    @pytest.fixture(params=learners, ids=lambda learner: type(learner).__name__)
    def fresh_copy(request):
        return clone(request.param)

    return fresh_copy


learner = each_of(LEARNERS)
classifier = each_of(CLASSIFIERS)
regressor = each_of(REGRESSORS)
lone_tree = each_of(LONE_TREES)
forest = each_of(FORESTS)
