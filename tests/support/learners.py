"""The one list of learners. The estimator checks and the hard cases run over whatever is added here.

A test that does not suit every learner says what it `needs`: capabilities from the list below, or names of
parameters. A case whose `params` a learner does not take is left out too.
"""

import pytest
import sklearn.ensemble
import sklearn.tree
from packaging.version import Version
from sklearn.base import clone, is_classifier, is_outlier_detector, is_regressor

from fastforest import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    AutoForestClassifier,
    AutoForestRegressor,
    BaggingClassifier,
    BaggingRegressor,
    BalancedRandomForestClassifier,
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    ID3Classifier,
    IsolationForest,
    RandomForestClassifier,
    RandomForestRegressor,
    RandomSurvivalForest,
)

CAPABILITIES = {
    "best_splits": "a node takes the best test of the columns that it looks at",
    "binary_splits": "every inner node has two children",
    "converts": "to_sklearn takes it, if it has a namesake",
    "directed_missing": "a missing value takes one branch, which is learned",
    "full_growth": "`exhaustive` splits until the leaves are pure, however few their rows or small the gain",
    "growth_parameters": "the parameters of growth are its own, and max_features counts for each node",
    "leaf_ids": "there are apply and decision_path",
    "mean_leaves": "leaves hold class shares or means of the target itself",
    "midpoints": "a threshold lies halfway between two values",
    "namesake": "scikit-learn has a class of the same name",
    "no_signal": "it fits a table on which nothing beats chance",
    "plain_bags": "a bag, if there is one, is drawn without regard to the classes",
    "relative_weights": "only the ratios of the weights matter",
    "row_limits": "min_samples_leaf counts distinct rows, or is a fraction of them",
    "several_outputs": "y may have several columns",
    "whole_table": "`exhaustive` turns off the drawing of rows",
}
CART = set(CAPABILITIES)
BOOSTED = CART - {"leaf_ids", "mean_leaves", "several_outputs"}
RANDOM_CUTS = CART - {"best_splits", "midpoints"}
BAGGED = CART - {"growth_parameters", "leaf_ids"}
BALANCED = CART - {"namesake", "plain_bags", "several_outputs"}
CLASSIC = {"best_splits", "growth_parameters", "leaf_ids", "mean_leaves", "no_signal", "whole_table"}
ADABOOST = BOOSTED - {"growth_parameters"}
BINNED = BOOSTED - {"converts", "full_growth", "growth_parameters"}
FEW_ROUNDS = {"max_iter": 5, "learning_rate": 0.5, "min_samples_leaf": 1, "max_depth": 3, "random_state": 0}

DECLARED = [
    (DecisionTreeClassifier(random_state=0), CART),
    (DecisionTreeRegressor(random_state=0), CART),
    (RandomForestClassifier(n_estimators=5, random_state=0), CART),
    (RandomForestRegressor(n_estimators=5, random_state=0), CART),
    (GradientBoostingClassifier(n_estimators=5, learning_rate=0.5, random_state=0), BOOSTED),
    (GradientBoostingRegressor(n_estimators=5, learning_rate=0.5, random_state=0), BOOSTED),
    (HistGradientBoostingClassifier(**FEW_ROUNDS), BINNED),
    (HistGradientBoostingRegressor(**FEW_ROUNDS), BINNED | {"several_outputs"}),
    (ExtraTreesClassifier(n_estimators=5, bootstrap=True, random_state=0), RANDOM_CUTS),
    (ExtraTreesRegressor(n_estimators=5, bootstrap=True, random_state=0), RANDOM_CUTS),
    (BalancedRandomForestClassifier(n_estimators=5, random_state=0), BALANCED),
    (BaggingClassifier(n_estimators=5, random_state=0), BAGGED),
    (BaggingRegressor(n_estimators=5, random_state=0), BAGGED),
    (AdaBoostClassifier(n_estimators=5, random_state=0), ADABOOST - {"no_signal"}),
    (AdaBoostRegressor(n_estimators=5, random_state=0), ADABOOST - {"whole_table"}),
    (ID3Classifier(), CLASSIC | {"full_growth", "midpoints", "relative_weights"}),
    (C45Classifier(), CLASSIC),
]

LEARNERS = [learner for learner, _ in DECLARED]
# These have no target, so of the shared tests they take only those of the protocol and of storage.
DETECTORS = [IsolationForest(n_estimators=5, random_state=0)]
# Its target is of another kind, so it takes only the shared tests of storage.
SURVIVAL_FOREST = RandomSurvivalForest(n_estimators=5, random_state=0)
# These have no parameters of growth and do not memorise a small table, which most shared tests rely on.
AUTO_FORESTS = [kind(effort=0.1, random_state=0) for kind in (AutoForestClassifier, AutoForestRegressor)]
CLASSIFIERS = [learner for learner in LEARNERS if is_classifier(learner)]
REGRESSORS = [learner for learner in LEARNERS if is_regressor(learner)]
SINGLE_TREES = [learner for learner in LEARNERS if not hasattr(type(learner), "estimators_")]
FORESTS = [learner for learner in LEARNERS if "bootstrap" in learner.get_params()]
# For tests that are costly, and have little to do with the target: one of each classifier and its regressor.
_TWINS = (
    DecisionTreeClassifier,
    RandomForestRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    ExtraTreesClassifier,
    BaggingRegressor,
    AdaBoostRegressor,
)
FAMILIES = [learner for learner in LEARNERS if not isinstance(learner, _TWINS)]

_PARAMETERS = {name for learner in LEARNERS for name in learner.get_params()}
_CAPABILITIES_OF = {type(learner): capabilities for learner, capabilities in DECLARED}
_CAPABILITIES_OF |= {type(other): set() for other in [*DETECTORS, *AUTO_FORESTS, SURVIVAL_FOREST]}

needs = pytest.mark.needs


def each_of(learners):
    """A fixture that runs a test once for each learner, on an unfitted copy."""

    @pytest.fixture(params=learners, ids=lambda learner: type(learner).__name__)
    def fresh_copy(request):
        return clone(request.param)

    return fresh_copy


def can(learner, *wanted):
    """Whether a learner has all these capabilities and parameters."""
    # A misspelt name would quietly turn a test off for every learner.
    unknown = set(wanted) - CAPABILITIES.keys() - _PARAMETERS
    assert not unknown, f"no learner has {unknown}"
    return set(wanted) <= _CAPABILITIES_OF[type(learner)] | _working_parameters(learner).keys()


def _working_parameters(learner):
    """All but gradient boosting's criterion, which chooses nothing and of which scikit-learn warns."""
    parameters = learner.get_params()
    if "split_gain" in parameters:
        del parameters["criterion"]
    return parameters


def variant(learner, **params):
    """An unfitted copy with some parameters changed."""
    return adjust(clone(learner), **params)


def adjust(learner, **params):
    """The learner itself, with some parameters changed."""
    own = learner.get_params().keys()
    if "max_iter" in own:  # Histogram boosting's forms of two parameters.
        params = {"max_iter" if name == "n_estimators" else name: value for name, value in params.items()}
        if params.get("max_features", 1.0) is None:
            params["max_features"] = 1.0
    if "estimator" in own:
        # Bagging and AdaBoost leave the parameters of growth to their estimator.
        tree = clone(learner._template)
        if inner := tree.get_params().keys() & params.keys() - own:
            learner.estimator = tree.set_params(**{name: params.pop(name) for name in inner})
    return learner.set_params(**params)


def suited(learner, **params):
    """An unfitted copy with those of the parameters that the learner takes."""
    return variant(learner, **{name: params[name] for name in params.keys() & learner.get_params().keys()})


def exhaustive(learner, **params):
    """An unfitted copy in which every tree sees every row and every column, and none is pruned."""
    if can(learner, "max_iter"):
        limits = dict.fromkeys(["max_depth", "max_leaf_nodes", "max_bins"])
        return variant(
            learner, **{"max_iter": 1, "learning_rate": 1.0, "early_stopping": False} | limits | params
        )
    unlimited = suited(learner, bootstrap=False, max_features=None, prune=False, min_samples_leaf=1)
    if can(learner, "sampling_strategy"):
        unlimited.set_params(sampling_strategy={})
    if can(learner, "split_gain"):  # One whole step fits all that a tree can.
        unlimited.set_params(n_estimators=1, learning_rate=1.0, max_depth=None)
    if isinstance(learner, AdaBoostClassifier | AdaBoostRegressor):
        adjust(unlimited, max_depth=None)
    return variant(unlimited, **params)


# Where scikit-learn has changed, we follow its later behaviour.
recent_peer = pytest.mark.skipif(
    Version(sklearn.__version__) < Version("1.9"), reason="this compares with scikit-learn 1.9"
)


def peer_of(learner):
    """scikit-learn's class of the same name, with the same settings."""
    name = type(learner).__name__
    peer = (getattr(sklearn.tree, name, None) or getattr(sklearn.ensemble, name))()
    return peer.set_params(
        **{k: v for k, v in _working_parameters(learner).items() if k in peer.get_params()}
    )


def outputs(model, X):
    """The most detailed prediction that a model gives: probabilities or scores, if it has them."""
    if isinstance(model, RandomSurvivalForest):
        return model.predict_survival_function(X, return_array=True)
    if is_outlier_detector(model):
        return model.score_samples(X)
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)
