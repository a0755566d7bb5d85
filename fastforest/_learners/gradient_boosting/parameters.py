"""The parameters of both boosters: valid values, descriptions, and LightGBM's and XGBoost's names."""

import inspect
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import wraps
from typing import Any, TypeAlias, TypeVar, cast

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
from fastforest._input.schema import Schema
from fastforest._learners.gradient_boosting.losses import CUSTOM, loss_names

Method = TypeVar("Method", bound=Callable[..., Any])


def _init(method: str) -> tuple[Kind, ...]:
    def accepts(value: object) -> bool:
        return not isinstance(value, type) and hasattr(value, "fit") and hasattr(value, method)

    return Kind(f"an estimator with fit and {method}", accepts), one_of("zero"), NONE


FINITE = number("a finite number of at least 0", lambda value: 0 <= value < math.inf)
SHARE = number("a number in (0, 1)", lambda value: 0 < value < 1)
PORTION = number("a number in (0, 1]", lambda value: 0 < value <= 1)
_SHARED_CHOICES: Choices = {
    "l2_regularization": (FINITE,),
    "max_bins": (integer_from(2), NONE),
    "subsample": (PORTION,),
    "tol": (FINITE,),
}
_EXACT_CHOICES: Choices = {
    **_SHARED_CHOICES,
    # "deprecated" is scikit-learn's default from 1.9, so it is among the parameters copied from its models.
    "criterion": (one_of("squared_error", "friedman_mse", "deprecated"),),
    "learning_rate": (FINITE,),
    "n_iter_no_change": (integer_from(1), NONE),
    "split_gain": (one_of("squared_error", "newton"),),
    "validation_fraction": (SHARE,),
}
CLASSIFIER_CHOICES: Choices = {
    **_EXACT_CHOICES,
    "class_weight": (MAPPING, one_of("balanced"), NONE),
    "init": _init("predict_proba"),
    "loss": (one_of(*loss_names("binary", "multiclass")),),
}
REGRESSOR_CHOICES: Choices = {
    **_EXACT_CHOICES,
    "alpha": (SHARE,),
    "init": _init("predict"),
    "loss": (one_of(*(name for name in loss_names("regression") if name not in ("gamma", "tweedie"))),),
}


DESCRIPTIONS = """
offset : array-like of shape (n_rows,) or (n_rows, n_trees_per_iteration_)
    Added to each row's score, before the link: the logarithm of the exposure under 'poisson', say. The model
    does not keep it, so pass it both to `fit` and to `predict`.
X_val : array-like, frame or sparse matrix of shape (n_held_rows, n_columns)
    Rows to score after each round. Early stopping uses them in place of a `validation_fraction` of X.
y_val : array-like of shape (n_held_rows,)
    Their labels or targets.
sample_weight_val : array-like of shape (n_held_rows,)
    Their weights, to which `class_weight` is not applied.
offset_val : array-like
    Their offsets, which they need if X has them.
monitor : callable
    Called after each round as ``monitor(i, model, variables)``, with the round's index and the model so far.
    If it returns true, fitting stops. The dict has the training rows' `X` (as numbers), `y`, `sample_weight`,
    `raw_predictions` and `sample_mask`; `X_val`, `y_val` and `sample_weight_val`; and `i` and
    `begin_at_stage`.
learning_rate : float
    The factor on each tree's leaf values. A lower one needs more rounds, and often predicts better. Under the
    log, exponential and Poisson losses, a step that would overshoot is shortened.
n_estimators, max_iter : int
    The most rounds. Each grows one tree, or one for each output, quantile, or class of three or more.
subsample : float
    The share of the rows that each round draws, without replacement. Below 1, the rest give the out-of-bag
    losses.
criterion : {'squared_error', 'friedman_mse', 'deprecated'}
    scikit-learn's names for fitting the gradients by least squares. All give the same model; `split_gain` is
    what changes the splits.
init : estimator, 'zero' or None
    Where the scores start. None takes the best constant. An estimator is cloned, and fitted on X as it was
    passed, with classes as indices into `classes_`; a classifier needs `predict_proba`.
alpha : float
    The quantile that 'quantile' predicts, or the share of the errors that 'huber' squares.
validation_fraction : float
    The share of the rows that early stopping holds out, class by class in a classifier.
n_iter_no_change : int or None
    Stop once this many rounds in a row have not lowered the held-out loss by more than `tol`, and keep the
    best round. None holds out nothing and never stops early.
tol : float
    The gain that early stopping counts as no change. In regression it is a share of the gain so far, so that
    the target's unit does not matter.
split_gain : {'squared_error', 'newton'}
    How splits are chosen. 'squared_error' fits the gradients by least squares, as scikit-learn does. 'newton'
    maximises G² / (H + l2_regularization), for sums of gradients G and Hessians H, as LightGBM does, with a
    small floor on a leaf's H. The squared, absolute, Huber and quantile losses have Hessians of 1.
max_bins : int or None
    None tries every threshold. Otherwise each numeric column is cut into at most this many bins of about
    equal weight, and thresholds fall between bins. Up to 255 is fastest. Missing values and categories are
    never merged.
l2_regularization : float
    Added to each sum of Hessians, which shrinks the gains and values of light leaves. The absolute, Huber and
    quantile losses use it in gains only.
min_weight_fraction_leaf : float
    The least share of the tree's total weight that a split may leave on either side. With
    split_gain='newton', weights are multiplied by Hessians.
warm_start : bool
    Whether `fit` keeps the rounds already made and adds more, up to `n_estimators`. On the same table, the
    result is the model that a single fit would give. Earlier rounds keep their learning rate.
feature_importances_ : ndarray of shape (n_columns,)
    Each column's share of the gain of all splits.
n_estimators_, n_iter_ : int
    The number of rounds that were kept.
n_trees_per_iteration_ : int
    The number of trees in each round.
"""


InteractionConstraints: TypeAlias = Sequence[Iterable[int | str]] | str | None

# The number of distinct features allowed on one branch.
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
        # A loaded model has the name in place of its function.
        return is_function(value) or (isinstance(value, str) and value == CUSTOM)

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


_HIST_CHOICES: Choices = {
    **_SHARED_CHOICES,
    "early_stopping": (one_of("auto"), BOOLEAN),
    "interaction_cst": (
        Kind("a list of lists of columns", lambda value: isinstance(value, list | tuple)),
        one_of(*NAMED_CONSTRAINTS),
        NONE,
    ),
    "colsample_bytree": (PORTION,),
    "l1_regularization": (FINITE,),
    "learning_rate": (ABOVE_ZERO,),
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
    "validation_fraction": (SHARE, integer_from(1), NONE),
}
HIST_CLASSIFIER_CHOICES: Choices = {
    **_HIST_CHOICES,
    "class_weight": (MAPPING, one_of("balanced"), NONE),
    "loss": _losses(_CLASS_LOSSES),
}
HIST_REGRESSOR_CHOICES: Choices = {
    **_HIST_CHOICES,
    "loss": _losses(_NUMBER_LOSSES, "huber"),
    "power": (number("a number in (1, 2)", lambda value: 1 < value < 2),),
    "quantile": (SHARE, Kind("a list of such numbers in ascending order", _are_quantiles), NONE),
}

OWN_LOSS = (
    "A function ``loss(y, score)`` returns two arrays of the score's shape: the gradients and the Hessians. "
    "It is called with any subset of the rows, and the model applies their weights."
)
HIST_DESCRIPTIONS = """
subsample : float
    The share of the rows that each round draws, without replacement.
colsample_bytree : float
    The share of the columns that each tree draws.
l1_regularization : float
    Taken from the size of each sum of gradients, so that a leaf with less gets a value of 0. The absolute,
    Huber and quantile losses use it in gains only.
min_child_weight : float or None
    The least weighted sum of Hessians in a leaf. None is a thousandth of a usual row's, in any unit.
min_split_gain : float
    The least gain of a split: the rise in G² / (H + l2_regularization), as LightGBM measures it.
learning_rate : float
    The factor on each tree's leaf values. A lower one needs more rounds, and often predicts better.
max_features : float
    The share of the columns that each node draws, rounded up. Under `interaction_cst`, it is a share of those
    that the node may test, and likewise under `colsample_bytree`.
interaction_cst : {'pairwise', 'no_interactions'}, list of lists or None
    Sets of columns, by index or name. All the columns that one path of a tree tests are in one set, and those
    that are not listed make a further set. 'pairwise' allows any two columns on a path, and 'no_interactions'
    one.
early_stopping : 'auto' or bool
    Whether to stop once the score no longer rises, and keep the best round. 'auto' does so for a table of
    over 10,000 rows, or if `fit` is given `X_val`. With a `scoring` other than 'loss', each class must also
    be large enough to have a row held out.
scoring : str, callable or None
    What early stopping measures: 'loss', the name of one of scikit-learn's scorers, a function of (model, X,
    y) for which higher is better, or None for the model's `score`.
validation_fraction : float, int or None
    The share or number of the rows that early stopping holds out, class by class in a classifier. None scores
    the training rows instead.
n_iter_no_change : int
    Stop once this many rounds in a row have not beaten the score before them by more than `tol`.
quantile : float, list of float or None
    The quantile that loss='quantile' predicts. With a list, `predict` has a column for each, they never
    cross, and `score` takes the middle one. For 'huber', it is the share of the errors that are squared, and
    None is 0.9.
power : float
    Under loss='tweedie', the variance grows as this power of the mean. Near 1 the loss is Poisson's, and near
    2 it is gamma's.
warm_start : bool
    Whether `fit` keeps the rounds already made and adds more, up to `max_iter`. Earlier rounds keep their
    learning rate.
do_early_stopping_ : bool
    Whether the fit could stop early.
estimators_ : ndarray of DecisionTreeRegressor, of shape (n_iter_, n_trees_per_iteration_)
    Views of the trees, whose values are not yet multiplied by the learning rate.
train_score_, validation_score_ : ndarray of shape (n_iter_ + 1,)
    Under early stopping or with `X_val`, the scores before any round and after each. Higher is better.
"""


# The names on one line mean the same. Each kind of boosting has at most one of them.
SYNONYMS = (
    "max_iter n_estimators num_iterations num_boost_round num_round num_trees",
    "learning_rate eta shrinkage_rate",
    "max_leaf_nodes num_leaves max_leaves",
    "min_samples_leaf min_child_samples min_data_in_leaf",
    "min_child_weight min_sum_hessian_in_leaf",
    "min_split_gain min_impurity_decrease min_gain_to_split gamma min_split_loss",
    "l2_regularization reg_lambda lambda_l2 lambda",
    "l1_regularization reg_alpha lambda_l1",
    "subsample bagging_fraction subsample_freq bagging_freq",
    "colsample_bytree feature_fraction",
    "max_features colsample_bynode colsample_bylevel feature_fraction_bynode",
    "max_bins max_bin",
    "loss objective obj fobj",
    "quantile alpha quantile_alpha",
    "power tweedie_variance_power",
    "class_weight scale_pos_weight is_unbalance",
    "monotonic_cst monotone_constraints",
    "interaction_cst interaction_constraints",
    "categorical_features categorical_feature enable_categorical",
    "n_iter_no_change early_stopping_rounds early_stopping_round",
    "scoring metric eval_metric feval",
    "random_state seed",
    "n_jobs num_threads nthread",
    "verbose verbosity",
    "warm_start init_model xgb_model",
    "X_val eval_set eval_X valid_sets evals",
    "y_val eval_y",
    "sample_weight_val eval_sample_weight sample_weight_eval_set",
    "offset init_score base_margin",
    "offset_val eval_init_score base_margin_eval_set",
    "monitor callbacks",
)
_MEANINGS = {name: names for names in map(str.split, SYNONYMS) for name in names}


def refuse_peer_names(
    model: Any, given: Iterable[str], accepted: Collection[str], error: type[Exception] = TypeError
) -> None:
    """Raise if some `given` names are not `accepted`, and the model or its `fit` has others for them."""
    if not (unknown := [name for name in given if name not in accepted]):
        return
    forms = {name: f"fit(..., {name}=)" for name in inspect.signature(model.fit).parameters}
    forms |= {name: f"the parameter {name}" for name in inspect.signature(type(model)).parameters}
    hints = [
        f"for {name}, use {forms[own]}" for name in unknown for own in _MEANINGS.get(name, ()) if own in forms
    ]
    if hints:
        raise error(f"{type(model).__name__} does not take {', '.join(unknown)} here: {'; '.join(hints)}.")


def with_keyword_hints(method: Method) -> Method:
    """Make a method refuse a peer's keyword with an error that gives ours."""
    accepted = inspect.signature(method).parameters

    @wraps(method)
    def run(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        refuse_peer_names(self, kwargs, accepted)
        return method(self, *args, **kwargs)

    return cast("Method", run)
