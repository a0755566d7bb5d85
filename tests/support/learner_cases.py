"""A pytest plugin that runs a test once for each learner that has what the test `needs`."""

from sklearn.base import BaseEstimator

from support.learners import CLASSIFIERS, FORESTS, LEARNERS, REGRESSORS, SINGLE_TREES, can, each_of

learner = each_of(LEARNERS)
classifier = each_of(CLASSIFIERS)
regressor = each_of(REGRESSORS)
single_tree = each_of(SINGLE_TREES)
forest = each_of(FORESTS)


def applies(item):
    """Whether the case's learner has what the test needs, and takes the case's `params`."""
    case = item.callspec.params if hasattr(item, "callspec") else {}
    wanted = [name for mark in item.iter_markers("needs") for name in mark.args]
    wanted += list(case.get("params", ()))
    learners = [value for value in case.values() if isinstance(value, BaseEstimator) and value in LEARNERS]
    return not wanted or all(can(learner, *wanted) for learner in learners)


def pytest_collection_modifyitems(items):
    items[:] = filter(applies, items)
