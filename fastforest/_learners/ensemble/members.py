"""Members that are any scikit-learn estimator: copying them, and reading their answers.

Bagging fits such a member on class codes, as in scikit-learn, since it need not take labels of every type.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from fastforest._estimator.checks import Kind

ESTIMATOR = Kind(
    "an estimator object with fit and predict",
    lambda value: not isinstance(value, type) and hasattr(value, "fit") and hasattr(value, "predict"),
)


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Return an unfitted copy in which every `random_state`, nested ones too, follows from `seed`."""
    member = clone(estimator)
    names = sorted(name for name in member.get_params() if name.rpartition("__")[2] == "random_state")
    # Some estimators hand their seed to C as a signed 32-bit integer.
    seeds = np.random.SeedSequence(seed).generate_state(len(names)) >> 1
    if names:
        member.set_params(**dict(zip(names, seeds.tolist(), strict=True)))
    return member


def has_tags(estimator: object) -> bool:
    """Return whether scikit-learn's `get_tags` can be asked about this object."""
    return hasattr(type(estimator), "__sklearn_tags__")


def takes_weights(estimator: Any) -> bool:
    """Return whether the estimator's `fit` takes `sample_weight`, or is routed to something that does."""
    router = get_routing_for_object(estimator) if get_config()["enable_metadata_routing"] else None
    if router is not None and router.consumes("fit", ["sample_weight"]):
        return True
    return has_fit_parameter(estimator, "sample_weight")


def declines_weights(estimator: Any) -> bool:
    """Return whether metadata routing is on, and the estimator asks for no weights or for other ones."""
    if not get_config()["enable_metadata_routing"]:
        return False
    routing = get_routing_for_object(estimator)
    if isinstance(routing, MetadataRouter):
        return False
    return routing.fit.requests.get("sample_weight") not in (True, None, "sample_weight")


def class_shares(member: Any, X: Any, n_classes: int, **params: Any) -> NDArray[np.float64]:
    """Return a member's probability of every class, seen by it or not; if it has none, its vote."""
    shares = np.zeros((X.shape[0], n_classes))
    if hasattr(member, "predict_proba"):
        shares[:, known_classes(member)] = member.predict_proba(X, **params)
    else:
        shares[np.arange(len(shares)), np.asarray(member.predict(X, **params), np.intp).ravel()] = 1
    return shares


def known_classes(member: Any) -> NDArray[np.intp] | slice:
    """Return the codes of the classes that a member's columns of probabilities stand for."""
    return np.asarray(member.classes_, np.intp) if hasattr(member, "classes_") else slice(None)
