"""Histogram boosting's own parameters: their valid values, what they resolve to, and their descriptions."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from fastforest._engine.data.specs import Interactions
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
    is_function,
    is_integer,
    number,
    one_of,
)
from fastforest._estimator.docs import Descriptions
from fastforest._input.schema import Schema
from fastforest._learners.gradient_boosting import parameters
from fastforest._learners.gradient_boosting.losses import CUSTOM
from fastforest._learners.gradient_boosting.parameters import FINITE, PORTION, SHARE

InteractionConstraints: TypeAlias = Sequence[Iterable[int | str]] | str | None

# The most columns that a path may test.
NAMED_CONSTRAINTS = {"no_interactions": 1, "pairwise": 2}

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


def read_interactions(given: InteractionConstraints, schema: Schema) -> Interactions | None:
    """Return the constraints."""
    if given is None:
        return None
    if isinstance(given, str):
        return Interactions(NAMED_CONSTRAINTS[given])
    positions = {name: position for position, name in enumerate(schema.names or ())}
    sets = [_read_set(entry, positions, schema.n_columns) for entry in given]
    unlisted = set(range(schema.n_columns)).difference(*sets)
    return Interactions(1, (*sets, tuple(unlisted)))


def _read_set(entry: Any, positions: dict[str, int], n_columns: int) -> tuple[int, ...]:
    if isinstance(entry, str | bytes) or not isinstance(entry, Iterable):
        raise ValueError(
            f"interaction_cst holds {entry!r}, but each entry must be a list of columns, as in [[0, 1], [2]]."
        )
    columns = [positions.get(column, column) if isinstance(column, str) else column for column in entry]
    for column in columns:
        if not (is_integer(column) and 0 <= int(column) < n_columns):
            raise ValueError(
                f"interaction_cst lists {column!r}, which is not a column of X. Give indices from 0 to "
                f"{n_columns - 1}, or a frame's column names."
            )
    return tuple(map(int, columns))


def loss_name(loss: Any) -> str:
    """Return the name of a `loss` that has passed its check."""
    if is_function(loss):
        return CUSTOM
    if type(loss).__name__ == "HalfTweedieLoss":
        return {1: "poisson", 2: "gamma"}.get(loss.closs.power, "tweedie")
    return str(loss) if isinstance(loss, str) else (_CLASS_LOSSES | _NUMBER_LOSSES)[type(loss).__name__]


def _losses(names: dict[str, str], *others: str) -> tuple[Kind, ...]:
    def is_object(value: object) -> bool:
        return type(value).__module__ == "sklearn._loss.loss" and type(value).__name__ in names

    def is_own(value: object) -> bool:
        return is_function(value) or (
            isinstance(value, str) and value == CUSTOM
        )  # A saved model has the name.

    return (
        one_of(*dict.fromkeys(names.values()), *others),
        Kind("scikit-learn's object for such a loss", is_object),
        Kind("a function of (y, score)", is_own),
    )


def _are_quantiles(value: Any) -> bool:
    is_list = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return bool(is_list and len(value) and all(map(SHARE.accepts, value)) and (np.diff(value) > 0).all())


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
    "colsample_bytree": (PORTION,),
    "l1_regularization": (FINITE,),
    "l2_regularization": (FINITE,),
    "learning_rate": (ABOVE_ZERO,),
    "max_bins": (integer_from(2), NONE),
    "max_features": (FRACTION,),
    "max_iter": PARAMETERS["n_estimators"],
    "min_child_weight": (FINITE, NONE),
    "min_split_gain": (FINITE,),
    "n_iter_no_change": (integer_from(1),),
    "scoring": (
        one_of("loss"),
        NONE,
        Kind("a function of (model, X, y)", callable),
        Kind("one of sklearn.metrics.get_scorer_names()", _is_scorer_name),
    ),
    "subsample": (PORTION,),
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
    "loss": _losses(_NUMBER_LOSSES, "huber"),
    "power": (number("a number in (1, 2)", lambda value: 1 < value < 2),),
    "quantile": (SHARE, Kind("a list of such numbers in ascending order", _are_quantiles), NONE),
}

OWN_LOSS = (
    "A function ``loss(y, score)`` returns two arrays of the score's shape: the gradients and the Hessians. "
    "It is called with any subset of the rows, and the model applies their weights."
)
DESCRIPTIONS: Descriptions = {
    "subsample": ("float", "The share of the rows that each round draws, without replacement."),
    "colsample_bytree": ("float", "The share of the columns that each tree draws."),
    "l1_regularization": (
        "float",
        "Taken from the size of each sum of gradients, so that a leaf with less gets a value of 0. The "
        "absolute, Huber and quantile losses use it in gains only.",
    ),
    "min_child_weight": (
        "float or None",
        "The least weighted sum of Hessians in a leaf. None is a thousandth of a usual row's, in any unit.",
    ),
    "min_split_gain": (
        "float",
        "The least gain of a split: the rise in G² / (H + l2_regularization), as LightGBM measures it.",
    ),
    "learning_rate": (
        "float",
        "The factor on each tree's leaf values. A lower one needs more rounds, and often predicts better.",
    ),
    "max_iter": parameters.DESCRIPTIONS["n_estimators"],
    "max_features": (
        "float",
        "The share of the columns that each node draws, rounded up. Under `interaction_cst`, it is a share "
        "of those that the node may test, and likewise under `colsample_bytree`.",
    ),
    "interaction_cst": (
        "{'pairwise', 'no_interactions'}, list of lists or None",
        "Sets of columns, by index or name. All the columns that one path of a tree tests are in one set, "
        "and those that are not listed make a further set. 'pairwise' allows any two columns on a path, "
        "and 'no_interactions' one.",
    ),
    "early_stopping": (
        "'auto' or bool",
        "Whether to stop once the score no longer rises, and keep the best round. 'auto' does so for a "
        "table of over 10,000 rows, or if `fit` is given `X_val`. With a `scoring` other than 'loss', "
        "each class must also be large enough to have a row held out.",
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
    "quantile": (
        "float, list of float or None",
        "The quantile that loss='quantile' predicts. With a list, `predict` has a column for each, they "
        "never cross, and `score` takes the middle one. For 'huber', it is the share of the errors that are "
        "squared, and None is 0.9.",
    ),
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
