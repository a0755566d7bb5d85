"""The check that a model is one whose trees can be read, and the names of its columns and outputs."""

from typing import Any

from fastforest._estimator.base import check_model
from fastforest._estimator.state import FittedState
from fastforest._input.labels import label_list
from fastforest._input.schema import Schema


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


def column_names(schema: Schema) -> list[str]:
    """Return the training table's column names or, if it had none, those that the exports use."""
    return list(schema.names or (f"feature_{label}" for label in schema.labels or range(schema.n_columns)))


def output_names(state: FittedState) -> list[str]:
    """Return a name for each class or output, in the order of a leaf's values."""
    if not state.classes:
        return [f"output_{output}" for output in range(state.n_outputs)]
    if len(state.classes) == 1:
        return list(map(str, label_list(state.classes[0])))
    return [f"output_{at} = {label}" for at, own in enumerate(state.classes) for label in label_list(own)]
