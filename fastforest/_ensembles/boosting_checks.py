"""The values that gradient boosting's own parameters may take."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastforest._estimator.checks import MAPPING, NONE, PARAMETERS, Choices, Kind, is_integer, one_of
from fastforest._model.boosting import CLASS_LOSSES, NUMBER_LOSSES


def _number(words: str, test: Callable[[Any], object]) -> Kind:
    return Kind(
        words, lambda value: (isinstance(value, float | np.floating) or is_integer(value)) and test(value)
    )


def _init(method: str) -> tuple[Kind, ...]:
    def accepts(value: object) -> bool:
        return not isinstance(value, type) and hasattr(value, "fit") and hasattr(value, method)

    return Kind(f"an estimator with fit and {method}", accepts), one_of("zero"), NONE


_FINITE = _number("a finite number of at least 0", lambda value: 0 <= value < math.inf)
_SHARE = _number("a number in (0, 1)", lambda value: 0 < value < 1)
_SHARED: Choices = {
    "l2_regularization": (_FINITE,),
    "learning_rate": (_FINITE,),
    "max_bins": PARAMETERS["max_leaf_nodes"],
    "n_iter_no_change": PARAMETERS["max_depth"],
    "split_gain": (one_of("squared_error", "newton"),),
    "subsample": (_number("a number in (0, 1]", lambda value: 0 < value <= 1),),
    "tol": (_FINITE,),
    "validation_fraction": (_SHARE,),
}
CLASSIFIER_CHOICES: Choices = {
    **_SHARED,
    "class_weight": (MAPPING, one_of("balanced"), NONE),
    "init": _init("predict_proba"),
    "loss": (one_of(*CLASS_LOSSES),),
}
REGRESSOR_CHOICES: Choices = {
    **_SHARED,
    "alpha": (_SHARE,),
    "init": _init("predict"),
    "loss": (one_of(*NUMBER_LOSSES),),
}
