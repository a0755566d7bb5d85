import gc
import os

import pytest

# Idle threads would spin on the core that another pytest worker needs. Both are read when a library loads.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Imports and collection make millions of objects that last to the end. Do not search them for garbage.
gc.disable()
pytest.register_assert_rewrite("support")

from hypothesis import HealthCheck, settings
from sklearn.base import BaseEstimator
from support.learners import CLASSIFIERS, FORESTS, LEARNERS, REGRESSORS, SINGLE_TREES, can, each_of

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*names): capabilities or parameters, from support.learners")


def applies(item):
    """Whether the case's learner has what the test needs, and takes the case's `params`."""
    case = item.callspec.params if hasattr(item, "callspec") else {}
    wanted = [name for mark in item.iter_markers("needs") for name in mark.args]
    wanted += list(case.get("params", ()))
    learners = [value for value in case.values() if isinstance(value, BaseEstimator) and value in LEARNERS]
    return all(can(learner, *wanted) for learner in learners)


def pytest_collection_modifyitems(items):
    items[:] = filter(applies, items)


def pytest_collection_finish():
    gc.freeze()
    gc.enable()


learner = each_of(LEARNERS)
classifier = each_of(CLASSIFIERS)
regressor = each_of(REGRESSORS)
single_tree = each_of(SINGLE_TREES)
forest = each_of(FORESTS)


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
