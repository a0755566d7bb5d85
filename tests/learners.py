"""The one list of learners. The estimator checks and the hard cases run over whatever is added here."""

import sklearn.ensemble
import sklearn.tree
from sklearn.base import clone, is_classifier, is_regressor

from fastforest import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

LEARNERS = [
    DecisionTreeClassifier(random_state=0),
    DecisionTreeRegressor(random_state=0),
    RandomForestClassifier(n_estimators=5, random_state=0),
    RandomForestRegressor(n_estimators=5, random_state=0),
]

CLASSIFIERS = [learner for learner in LEARNERS if is_classifier(learner)]
REGRESSORS = [learner for learner in LEARNERS if is_regressor(learner)]
LONE_TREES = [learner for learner in LEARNERS if "n_estimators" not in learner.get_params()]
FORESTS = [learner for learner in LEARNERS if "bootstrap" in learner.get_params()]


def variant(learner, **params):
    """An unfitted copy with some parameters changed."""
    return clone(learner).set_params(**params)


def exhaustive(learner, **params):
    """An unfitted copy in which every tree sees every row and every column."""
    no_sampling = {"bootstrap": False, "max_features": None}
    accepted = {name: value for name, value in no_sampling.items() if name in learner.get_params()}
    return variant(learner, **(accepted | params))


def peer_of(learner):
    """scikit-learn's class of the same name, with the same settings."""
    name = type(learner).__name__
    peer = (getattr(sklearn.tree, name, None) or getattr(sklearn.ensemble, name))()
    return peer.set_params(**{k: v for k, v in learner.get_params().items() if k in peer.get_params()})


def outputs(model, X):
    """The most detailed prediction that a model gives: probabilities, if it has them."""
    return model.predict_proba(X) if is_classifier(model) else model.predict(X)
