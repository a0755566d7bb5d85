"""The values that gradient boosting's own parameters may take."""

import math

from fastforest._estimator.checks import MAPPING, NONE, Choices, Kind, integer_from, number, one_of
from fastforest._learners.gradient_boosting.losses import loss_names


def _init(method: str) -> tuple[Kind, ...]:
    def accepts(value: object) -> bool:
        return not isinstance(value, type) and hasattr(value, "fit") and hasattr(value, method)

    return Kind(f"an estimator with fit and {method}", accepts), one_of("zero"), NONE


_FINITE = number("a finite number of at least 0", lambda value: 0 <= value < math.inf)
_SHARE = number("a number in (0, 1)", lambda value: 0 < value < 1)
_SHARED: Choices = {
    "l2_regularization": (_FINITE,),
    "learning_rate": (_FINITE,),
    "max_bins": (integer_from(2), NONE),
    "n_iter_no_change": (integer_from(1), NONE),
    "split_gain": (one_of("squared_error", "newton"),),
    "subsample": (number("a number in (0, 1]", lambda value: 0 < value <= 1),),
    "tol": (_FINITE,),
    "validation_fraction": (_SHARE,),
}
CLASSIFIER_CHOICES: Choices = {
    **_SHARED,
    "class_weight": (MAPPING, one_of("balanced"), NONE),
    "init": _init("predict_proba"),
    "loss": (one_of(*loss_names("binary", "multiclass")),),
}
REGRESSOR_CHOICES: Choices = {
    **_SHARED,
    "alpha": (_SHARE,),
    "init": _init("predict"),
    "loss": (one_of(*loss_names("regression")),),
}
