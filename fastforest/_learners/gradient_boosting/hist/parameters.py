"""Histogram boosting's own parameters: the values that they may take, and their descriptions."""

from typing import Any

from fastforest._estimator.checks import (
    ABOVE_ZERO,
    BOOLEAN,
    FRACTION,
    MAPPING,
    NONE,
    PARAMETERS,
    Choices,
    Kind,
    integer_from,
    number,
    one_of,
)
from fastforest._estimator.docs import Descriptions
from fastforest._learners.gradient_boosting import parameters
from fastforest._learners.gradient_boosting.hist.interactions import NAMED_CONSTRAINTS
from fastforest._learners.gradient_boosting.parameters import FINITE, SHARE

# scikit-learn also takes its own loss objects, which is how its users get the Tweedie loss.
_CLASS_LOSSES = {"HalfBinomialLoss": "log_loss", "HalfMultinomialLoss": "log_loss"}
_NUMBER_LOSSES = {
    "HalfSquaredError": "squared_error",
    "AbsoluteError": "absolute_error",
    "PinballLoss": "quantile",
    "HalfPoissonLoss": "poisson",
    "HalfGammaLoss": "gamma",
    "HalfTweedieLoss": "tweedie",
}


def loss_name(loss: Any) -> str:
    """Return the name of a `loss` that has passed its check."""
    return str(loss) if isinstance(loss, str) else (_CLASS_LOSSES | _NUMBER_LOSSES)[type(loss).__name__]


def _losses(names: dict[str, str]) -> tuple[Kind, ...]:
    def is_object(value: object) -> bool:
        return type(value).__module__ == "sklearn._loss.loss" and type(value).__name__ in names

    return one_of(*dict.fromkeys(names.values())), Kind("scikit-learn's object for such a loss", is_object)


def _is_scorer_name(value: object) -> bool:
    from sklearn.metrics import get_scorer_names  # Slow to import, and seldom needed.

    return isinstance(value, str) and value in get_scorer_names()


_SHARED: Choices = {
    "early_stopping": (one_of("auto"), BOOLEAN),
    "interaction_cst": (
        Kind("a list of lists of columns", lambda value: isinstance(value, list | tuple)),
        one_of(*NAMED_CONSTRAINTS),
        NONE,
    ),
    "l2_regularization": (FINITE,),
    "learning_rate": (ABOVE_ZERO,),
    "max_bins": (integer_from(2), NONE),
    "max_features": (FRACTION,),
    "max_iter": PARAMETERS["n_estimators"],
    "n_iter_no_change": (integer_from(1),),
    "scoring": (
        one_of("loss"),
        NONE,
        Kind("a function of (model, X, y)", callable),
        Kind("one of sklearn.metrics.get_scorer_names()", _is_scorer_name),
    ),
    "tol": (FINITE,),
    "validation_fraction": (SHARE, integer_from(1), NONE),
}
CLASSIFIER_CHOICES: Choices = {
    **_SHARED,
    "class_weight": (MAPPING, one_of("balanced"), NONE),
    "loss": _losses(_CLASS_LOSSES),
}
REGRESSOR_CHOICES: Choices = {
    **_SHARED,
    "loss": _losses(_NUMBER_LOSSES),
    "power": (number("a number in (1, 2)", lambda value: 1 < value < 2),),
    "quantile": (SHARE, NONE),
}

DESCRIPTIONS: Descriptions = {
    "max_bins": parameters.DESCRIPTIONS["max_bins"],
    "X_val": (
        "array-like, frame or sparse matrix of shape (n_held_rows, n_columns)",
        "Rows for early stopping to score, in place of a `validation_fraction` of X.",
    ),
    "y_val": ("array-like of shape (n_held_rows,)", "Their labels or targets."),
    "sample_weight_val": (
        "array-like of shape (n_held_rows,)",
        "Their weights, to which `class_weight` is not applied.",
    ),
    "learning_rate": (
        "float",
        "The factor on each tree's leaf values. A lower one needs more rounds, and often predicts better.",
    ),
    "max_iter": parameters.DESCRIPTIONS["n_estimators"],
    "l2_regularization": (
        "float",
        "Added to each sum of Hessians, which shrinks the gains and values of light leaves. The absolute "
        "and quantile losses use it in gains only.",
    ),
    "max_features": (
        "float",
        "The share of the columns that each node draws, rounded up. Under `interaction_cst`, it is a share "
        "of those that the node may test.",
    ),
    "interaction_cst": (
        "{'pairwise', 'no_interactions'}, list of lists or None",
        "Sets of columns, by index or name. All the columns that one path of a tree tests are in one set, "
        "and those that are not listed make a further set. 'pairwise' allows any two columns on a path, "
        "and 'no_interactions' one.",
    ),
    "early_stopping": (
        "'auto' or bool",
        "Whether to stop once the score no longer rises. 'auto' does so for a table of over 10,000 rows, "
        "or if `fit` is given `X_val`.",
    ),
    "scoring": (
        "str, callable or None",
        "What early stopping measures: 'loss', the name of one of scikit-learn's scorers, a function of "
        "(model, X, y) for which higher is better, or None for the model's `score`.",
    ),
    "validation_fraction": (
        "float, int or None",
        "The share or number of the rows that early stopping holds out, class by class in a classifier. "
        "None scores the training rows instead.",
    ),
    "n_iter_no_change": (
        "int",
        "Stop once this many rounds in a row have not beaten the score before them by more than `tol`.",
    ),
    "tol": ("float", "The rise in score that early stopping counts as no change."),
    "quantile": ("float or None", "The quantile that loss='quantile' predicts."),
    "power": (
        "float",
        "Under loss='tweedie', the variance grows as this power of the mean. Near 1 the loss is Poisson's, "
        "and near 2 it is gamma's.",
    ),
    "warm_start": (
        "bool",
        "Whether `fit` keeps the rounds already made and adds more, up to `max_iter`. Earlier rounds keep "
        "their learning rate.",
    ),
}
