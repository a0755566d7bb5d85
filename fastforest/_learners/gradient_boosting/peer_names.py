"""Errors that turn LightGBM's and XGBoost's names of parameters into ours."""

import inspect
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from typing import Any, TypeVar, cast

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
