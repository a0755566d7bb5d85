"""An estimator as its class's name, its parameters and its fitted state."""

import inspect
from typing import Any

from fastforest._estimator.checks import check_parameters, integer_from
from fastforest._input.messages import listing, warn
from fastforest._storage.container import Writer
from fastforest._storage.errors import UnstorableError
from fastforest._storage.parts import read_state, write_state
from fastforest._storage.records import Record
from fastforest._storage.registry import class_named, is_registered
from fastforest._storage.values import decode, encode


def defaults_of(cls: type[Any]) -> dict[str, Any]:
    """Return a registered class's parameters with their defaults."""
    return {name: parameter.default for name, parameter in inspect.signature(cls).parameters.items()}


def write_model(model: Any, writer: Writer) -> dict[str, Any]:
    """Write an estimator, fitted or not, and return its entry in the manifest."""
    if not is_registered(type(model)):
        raise UnstorableError(f"the class {type(model).__name__}, which is not one of fastforest's own")
    # Loading makes the same checks, and a file that will not load must not replace one that will.
    _check_parameters(model)
    parameters = model.get_params(deep=False)
    if extras := [name for name in vars(model) if name not in parameters and name != "_state"]:
        warn(f"A model file leaves out added attributes: {listing(extras)}. A pickle would keep them.")
    written = {name: _write_parameter(name, value, writer) for name, value in parameters.items()}
    entry = {"class": type(model).__name__, "parameters": written}
    return entry if model._state is None else entry | {"fitted": write_state(model._state, writer)}


def _check_parameters(model: Any) -> None:
    # The limit on n_estimators is for a fit. A model of version 1 may have asked for more, and stopped early.
    check_parameters(model, {**model._choices, "n_estimators": (integer_from(1),)})


def _write_parameter(name: str, value: Any, writer: Writer) -> Any:
    if name == "oob_score" and callable(value):
        warn(
            "A model file cannot hold a function, so oob_score is saved as True. oob_score_ keeps its "
            "value, but set oob_score again before fitting the loaded model. A pickle would keep it."
        )
        return True
    try:
        return (
            {"$model": write_model(value, writer)} if hasattr(value, "get_params") else encode(value, writer)
        )
    except UnstorableError as error:
        raise UnstorableError(f"{error} in the parameter '{name}'") from error


def read_model(record: Record) -> Any:
    """Return an estimator. A parameter that is newer than the file takes its default."""
    with record:
        cls = class_named(record.raw("class"))
        with record.record("parameters") as given:
            model = cls(**{name: _read_parameter(given, name) for name in defaults_of(cls) if name in given})
        _check_parameters(model)
        return model._adopt(read_state(record.record("fitted"), model)) if "fitted" in record else model


def _read_parameter(parameters: Record, name: str) -> Any:
    encoded = parameters.raw(name)
    if type(encoded) is dict and list(encoded) == ["$model"]:
        return read_model(Record(encoded["$model"], parameters.reader, "a nested model"))
    return decode(encoded, parameters.reader)
