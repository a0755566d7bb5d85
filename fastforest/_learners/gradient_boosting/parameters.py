"""Gradient boosting's own parameters: valid values, descriptions, and LightGBM's and XGBoost's names."""

import inspect
import math
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from typing import Any, TypeVar, cast

from fastforest._estimator.checks import MAPPING, NONE, Choices, Kind, integer_from, number, one_of
from fastforest._estimator.docs import Descriptions
from fastforest._learners.gradient_boosting.losses import loss_names

Method = TypeVar("Method", bound=Callable[..., Any])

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


def _init(method: str) -> tuple[Kind, ...]:
    def accepts(value: object) -> bool:
        return not isinstance(value, type) and hasattr(value, "fit") and hasattr(value, method)

    return Kind(f"an estimator with fit and {method}", accepts), one_of("zero"), NONE


FINITE = number("a finite number of at least 0", lambda value: 0 <= value < math.inf)
SHARE = number("a number in (0, 1)", lambda value: 0 < value < 1)
PORTION = number("a number in (0, 1]", lambda value: 0 < value <= 1)
_SHARED: Choices = {
    # "deprecated" is scikit-learn's default from 1.9, so it is among the parameters copied from its models.
    "criterion": (one_of("squared_error", "friedman_mse", "deprecated"),),
    "l2_regularization": (FINITE,),
    "learning_rate": (FINITE,),
    "max_bins": (integer_from(2), NONE),
    "n_iter_no_change": (integer_from(1), NONE),
    "split_gain": (one_of("squared_error", "newton"),),
    "subsample": (PORTION,),
    "tol": (FINITE,),
    "validation_fraction": (SHARE,),
}
CLASSIFIER_CHOICES: Choices = {
    **_SHARED,
    "class_weight": (MAPPING, one_of("balanced"), NONE),
    "init": _init("predict_proba"),
    "loss": (one_of(*loss_names("binary", "multiclass")),),
}
REGRESSOR_CHOICES: Choices = {
    **_SHARED,
    "alpha": (SHARE,),
    "init": _init("predict"),
    "loss": (one_of(*(name for name in loss_names("regression") if name not in ("gamma", "tweedie"))),),
}


DESCRIPTIONS: Descriptions = {
    "offset": (
        "array-like of shape (n_rows,) or (n_rows, n_trees_per_iteration_)",
        "Added to each row's score, before the link: the logarithm of the exposure under 'poisson', say. The "
        "model does not keep it, so pass it both to `fit` and to `predict`.",
    ),
    "X_val": (
        "array-like, frame or sparse matrix of shape (n_held_rows, n_columns)",
        "Rows to score after each round. Early stopping uses them in place of a `validation_fraction` of X.",
    ),
    "y_val": ("array-like of shape (n_held_rows,)", "Their labels or targets."),
    "sample_weight_val": (
        "array-like of shape (n_held_rows,)",
        "Their weights, to which `class_weight` is not applied.",
    ),
    "offset_val": ("array-like", "Their offsets, which they need if X has them."),
    "monitor": (
        "callable",
        "Called after each round as ``monitor(i, model, variables)``, with the round's index and the model "
        "so far. If it returns true, fitting stops. The dict has the training rows' `X` (as numbers), `y`, "
        "`sample_weight`, `raw_predictions` and `sample_mask`; `X_val`, `y_val` and `sample_weight_val`; "
        "and `i` and `begin_at_stage`.",
    ),
    "learning_rate": (
        "float",
        "The factor on each tree's leaf values. A lower one needs more rounds, and often predicts better. "
        "Under the log, exponential and Poisson losses, a step that would overshoot is shortened.",
    ),
    "n_estimators": (
        "int",
        "The most rounds. Each grows one tree, or one for each output, quantile, or class of three or more.",
    ),
    "subsample": (
        "float",
        "The share of the rows that each round draws, without replacement. Below 1, the rest give the "
        "out-of-bag losses.",
    ),
    "criterion": (
        "{'squared_error', 'friedman_mse', 'deprecated'}",
        "scikit-learn's names for fitting the gradients by least squares. All give the same model; "
        "`split_gain` is what changes the splits.",
    ),
    "init": (
        "estimator, 'zero' or None",
        "Where the scores start. None takes the best constant. An estimator is cloned, and fitted on X as "
        "it was passed, with classes as indices into `classes_`; a classifier needs `predict_proba`.",
    ),
    "alpha": (
        "float",
        "The quantile that 'quantile' predicts, or the share of the errors that 'huber' squares.",
    ),
    "validation_fraction": (
        "float",
        "The share of the rows that early stopping holds out, class by class in a classifier.",
    ),
    "n_iter_no_change": (
        "int or None",
        "Stop once this many rounds in a row have not lowered the held-out loss by more than `tol`, and "
        "keep the best round. None holds out nothing and never stops early.",
    ),
    "tol": (
        "float",
        "The gain that early stopping counts as no change. In regression it is a share of the gain so far, "
        "so that the target's unit does not matter.",
    ),
    "split_gain": (
        "{'squared_error', 'newton'}",
        "How splits are chosen. 'squared_error' fits the gradients by least squares, as scikit-learn does. "
        "'newton' maximises G² / (H + l2_regularization), for sums of gradients G and Hessians H, as "
        "LightGBM does, with a small floor on a leaf's H. The squared, absolute, Huber and quantile "
        "losses have Hessians of 1.",
    ),
    "max_bins": (
        "int or None",
        "None tries every threshold. Otherwise each numeric column is cut into at most this many bins of "
        "about equal weight, and thresholds fall between bins. Up to 255 is fastest. Missing "
        "values and categories are never merged.",
    ),
    "l2_regularization": (
        "float",
        "Added to each sum of Hessians, which shrinks the gains and values of light leaves. The absolute, "
        "Huber and quantile losses use it in gains only.",
    ),
    "min_weight_fraction_leaf": (
        "float",
        "The least share of the tree's total weight that a split may leave on either side. With "
        "split_gain='newton', weights are multiplied by Hessians.",
    ),
    "warm_start": (
        "bool",
        "Whether `fit` keeps the rounds already made and adds more, up to `n_estimators`. On the same "
        "table, the result is the model that a single fit would give. Earlier rounds keep their learning "
        "rate.",
    ),
}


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


def hinting(method: Method) -> Method:
    """Make a method refuse a peer's keyword with an error that gives ours."""
    accepted = inspect.signature(method).parameters

    @wraps(method)
    def run(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        refuse_peer_names(self, kwargs, accepted)
        return method(self, *args, **kwargs)

    return cast("Method", run)
