"""Predictions for the training rows, each from the trees that did not draw it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.specs import Target
from fastforest._engine.predict.predictor import Ensemble
from fastforest._estimator.base import r_squared
from fastforest._input.messages import listing, warn
from fastforest._input.targets.labels import Labels, label_list
from fastforest._learners.bagged.sampling import Sampling
from fastforest._model.aggregation import best_classes, split_by_output, stack_by_output

Metric: TypeAlias = Callable[[Any, Any], float]


@dataclass(frozen=True)
class OutOfBag:
    """An ensemble's out-of-bag estimate."""

    # Each training row's mean leaf, with all outputs end to end. NaN for a row that every tree drew. Of shape
    # (n_rows, width).
    values: NDArray[np.float64]
    # The score of the other rows.
    score: float

    def predictions(self, n_classes: tuple[int, ...]) -> NDArray[np.float64]:
        """Return the values in the shape that scikit-learn gives them."""
        if len(n_classes) > 1:
            return stack_by_output(self.values, n_classes).transpose(0, 2, 1)
        return self.values[:, 0] if not n_classes and self.values.shape[1] == 1 else self.values


def check_classes_left_out(sampling: Sampling, classes: tuple[Labels, ...], caller: str) -> None:
    """Refuse bags that all hold the whole of a class, since an estimate would quietly pass over it."""
    is_whole: Any = True
    for bags in (batch.bags for batch in sampling.batches):
        if not (strata := bags.strata) or bags.replace or bags.groups is not None:
            return
        sizes = np.bincount(strata.codes, minlength=len(strata.quotas))
        is_whole &= (strata.quotas == sizes) & (sizes > 0) & ~strata.replace
    if whole := label_list(classes[0][is_whole]):
        raise ValueError(
            f"Every tree takes all the rows of class {listing(whole)}, so {caller} has none of them to test "
            "on. Fit with bootstrap=True, or with sampling_strategy='all' and replacement=True."
        )


def out_of_bag_values(ensemble: Ensemble, sampling: Sampling, X: Any, n_threads: int) -> NDArray[np.float64]:
    """Return each training row's mean leaf over the trees that did not draw it, or NaN if all did."""
    skip = np.empty((sampling.n_trees, (X.shape[0] + 7) // 8), dtype=np.uint8)
    n_votes = np.full(X.shape[0], sampling.n_trees, dtype=np.int32)
    for tree, drawn in enumerate(sampling.seen()):
        skip[tree] = np.packbits(drawn, bitorder="little")
        n_votes -= drawn
    sums = ensemble.sum_leaves(X, n_threads, skip)
    sums /= np.where(n_votes > 0, n_votes, np.nan)[:, np.newaxis]
    return sums


def score_out_of_bag(values: NDArray[np.float64], target: Target, metric: Metric | None) -> OutOfBag:
    """Return the estimate, with its rows of positive weight scored by `metric`, or else by accuracy or R²."""
    scored = ~np.isnan(values[:, 0])
    if n_unscored := len(values) - np.count_nonzero(scored):
        warn(
            f"{n_unscored} of {len(values)} rows were never out of bag. Their out-of-bag predictions are "
            "NaN, and oob_score_ leaves them out. Raise n_estimators to cover them."
        )
    if target.weights is not None:
        scored &= target.weights > 0
    if not scored.any():
        return OutOfBag(values, math.nan)
    truth = target.values[scored]
    predicted: NDArray[Any] = values[scored]
    if target.n_classes:
        predicted = best_classes(split_by_output(predicted, target.n_classes))
    if truth.shape[1] == 1:
        truth, predicted = truth[:, 0], predicted[:, 0]
    if metric is not None:
        return OutOfBag(values, metric(truth, predicted))
    if target.n_classes:
        return OutOfBag(values, float((truth == predicted).reshape(len(truth), -1).all(axis=1).mean()))
    return OutOfBag(values, r_squared(truth, predicted) if len(truth) > 1 else math.nan)
