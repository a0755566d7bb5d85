"""The values that each shared parameter may take, in one table."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

# Far above any real use: more is a mistake, which would fill the memory before it failed.
MAX_ESTIMATORS = 10**7


class Kind(NamedTuple):
    """One kind of valid value: its description in an error, and its test."""

    words: str
    accepts: Callable[[Any], object]
    names: tuple[str, ...] = ()


Choices = Mapping[str, tuple[Kind, ...]]


def is_integer(value: object) -> bool:
    """Return whether `value` is a Python or NumPy integer, and not a boolean."""
    return isinstance(value, (int, np.integer)) and not isinstance(value, bool)


def is_function(value: object) -> bool:
    """Return whether `value` can be called, and is not one of scikit-learn's loss objects."""
    return callable(value) and not type(value).__module__.startswith("sklearn._loss")


def one_of(*names: str) -> Kind:
    """Return the kind that holds just these strings."""
    return Kind(", ".join(map(repr, names)), lambda value: isinstance(value, str) and value in names, names)


def integer_from(low: int) -> Kind:
    """Return the kind that holds the integers from `low` up."""
    return Kind(f"an integer of at least {low}", lambda value: is_integer(value) and value >= low)


def _float(words: str, test: Callable[[Any], object]) -> Kind:
    return Kind(f"a float {words}", lambda value: isinstance(value, (float, np.floating)) and test(value))


def number(words: str, test: Callable[[Any], object]) -> Kind:
    """Return the kind that holds the floats and integers that pass a test."""
    return Kind(
        words, lambda value: (isinstance(value, (float, np.floating)) or is_integer(value)) and test(value)
    )


NONE = Kind("None", lambda value: value is None)
MAPPING = Kind("a dict from class to weight", lambda value: isinstance(value, Mapping))
MAPPINGS = Kind(
    "a list of such dicts with one for each output",
    lambda value: isinstance(value, (list, tuple)) and all(isinstance(entry, Mapping) for entry in value),
)
BOOLEAN = Kind("a boolean", lambda value: isinstance(value, (bool, np.bool_)))
FRACTION = _float("in (0, 1]", lambda value: 0 < value <= 1)
NOT_NEGATIVE = number("a number of at least 0", lambda value: value >= 0)
ABOVE_ZERO = number("a finite number above 0", lambda value: 0 < value < math.inf)

# An estimator's `_choices` add its own parameters, and those whose values differ, such as `criterion`.
# `categorical_features` and `monotonic_cst` are checked later, against the table.
PARAMETERS: Choices = {
    "bootstrap": (BOOLEAN,),
    "ccp_alpha": (NOT_NEGATIVE,),
    "max_depth": (integer_from(1), NONE),
    "max_features": (integer_from(1), FRACTION, one_of("sqrt", "log2"), NONE),
    "max_leaf_nodes": (integer_from(2), NONE),
    "max_samples": (integer_from(1), _float("above 0", lambda value: 0 < value < math.inf), NONE),
    "min_impurity_decrease": (NOT_NEGATIVE,),
    "min_samples_leaf": (integer_from(1), _float("in (0, 1)", lambda value: 0 < value < 1)),
    "min_samples_split": (integer_from(2), FRACTION),
    "min_weight_fraction_leaf": (number("a number in [0, 0.5]", lambda value: 0 <= value <= 0.5),),
    "n_estimators": (
        Kind(
            f"an integer from 1 to {MAX_ESTIMATORS:,}",
            lambda value: is_integer(value) and 1 <= value <= MAX_ESTIMATORS,
        ),
    ),
    "n_jobs": (Kind("an integer other than 0", lambda value: is_integer(value) and value != 0), NONE),
    "oob_score": (BOOLEAN, Kind("a function of (y_true, y_pred)", callable)),
    "random_state": (
        Kind("an integer in [0, 2**32)", lambda value: is_integer(value) and 0 <= int(value) < 2**32),
        Kind("a NumPy RandomState", lambda value: isinstance(value, np.random.RandomState)),
        NONE,
    ),
    "splitter": (one_of("best", "random"),),
    "verbose": (integer_from(0), BOOLEAN),
    "warm_start": (BOOLEAN,),
}


def check_parameter(name: str, value: object, choices: Choices = PARAMETERS) -> None:
    """Raise a ValueError that lists the valid values, unless `value` is one."""
    for kind in choices[name]:
        if kind.accepts(value):
            return
    *others, last = (kind.words for kind in choices[name])
    valid = f"{', '.join(others)} or {last}" if others else last
    raise ValueError(f"The parameter '{name}' is {value!r}, but must be {valid}.")


def check_threshold(threshold: Any, n_classes: tuple[int, ...], name: str = "threshold") -> None:
    """Refuse a threshold, unless it is None, or a probability for a model of two classes."""
    if threshold is None:
        return
    probability = number("a probability from 0 to 1, such as 0.3 for 30%", lambda value: 0 <= value <= 1)
    check_parameter(name, threshold, {name: (probability,)})
    if n_classes == (2,):
        return
    if len(n_classes) == 1:
        fault = "has one class" if n_classes == (1,) else f"has {n_classes[0]:,} classes"
    else:
        fault = f"has {len(n_classes):,} outputs" if n_classes else "is not a classifier"
    raise ValueError(f"{name} needs a classifier of two classes and one output, but this model {fault}.")


def check_parameters(estimator: object, own_choices: Choices) -> None:
    """Check each parameter of `estimator` against the table and the estimator's own choices."""
    choices = {**PARAMETERS, **own_choices}
    for name, value in vars(estimator).items():
        if name in choices:
            check_parameter(name, value, choices)
