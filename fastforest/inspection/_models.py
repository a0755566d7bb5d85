"""The check that a model is one whose trees can be read."""

from typing import Any

from fastforest._estimator.base import check_model
from fastforest._estimator.state import FittedState


def state_of(model: Any, caller: str) -> FittedState:
    """Return the state of a fitted model that is made of our trees. Anything else is refused."""
    state = check_model(model)._fitted
    if not state.trees:
        raise ValueError(
            f"{caller} reads fastforest's single trees, but this {type(model).__name__}'s members are "
            f"{type(state.members[0]).__module__}.{type(state.members[0]).__name__}. "
            "sklearn.inspection.permutation_importance takes any model."
        )
    return state
