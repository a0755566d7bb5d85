"""What ensembles whose members draw their own rows share: bags, warm starts and out-of-bag estimates."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import r2_score

from fastforest._engine.predictor import Ensemble
from fastforest._engine.specs import Bags, Target
from fastforest._estimator.base import Classifier, Estimator, Regressor
from fastforest._estimator.checks import is_integer
from fastforest._estimator.threads import resolve_threads
from fastforest._input.messages import warn
from fastforest._model.bagging import OutOfBag, Sampling, out_of_bag_values
from fastforest._model.shares import best_classes, split_by_output, stack_by_output

Metric: TypeAlias = Callable[[Any, Any], float]

# The engine counts a bag's draws in 32-bit integers.
MAX_DRAWS = 2**31 - 1


class Bagged(Estimator):
    """An ensemble whose members each draw a bag of rows."""

    n_estimators: int
    bootstrap: bool
    max_samples: float | None
    oob_score: bool | Metric
    warm_start: bool

    def _check_bootstrap(self) -> None:
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("max_samples needs a bootstrap. Set bootstrap=True or max_samples=None.")
        self._check_out_of_bag()

    def _check_out_of_bag(self) -> None:
        if not self.bootstrap and self.oob_score:
            raise ValueError(
                "No row is out of bag without a bootstrap. Set bootstrap=True or oob_score=False."
            )

    def _resume(self, n_rows: int) -> Sampling:
        """Return the earlier trees' sampling, after checking that a warm start can follow it."""
        sampling = self._sampling
        if self.n_estimators < sampling.n_trees:
            raise ValueError(
                f"n_estimators={self.n_estimators} is fewer than the {sampling.n_trees} trees already grown. "
                "Raise it, or set warm_start=False to begin again."
            )
        if self.oob_score and any(batch.n_rows != n_rows for batch in sampling.batches):
            raise ValueError(
                f"X has {n_rows} rows, unlike the table of the earlier trees, so their out-of-bag rows are "
                "unknown. Pass that table, or turn off oob_score or warm_start."
            )
        if self.n_estimators == sampling.n_trees:
            warn(f"warm_start kept all {sampling.n_trees} trees and grew none. Raise n_estimators for more.")
        return sampling

    def _bags(self, n_rows: int) -> Bags:
        return Bags(self._count_draws(n_rows)) if self.bootstrap else Bags()

    def _count_draws(self, n_rows: int) -> int:
        amount = 1.0 if self.max_samples is None else self.max_samples
        n_draws = amount if is_integer(amount) else float(amount) * n_rows
        if n_draws > MAX_DRAWS:
            raise ValueError(
                f"max_samples={self.max_samples} asks for more than {MAX_DRAWS} draws a tree. Lower it."
            )
        return max(int(n_draws), 1)

    def _estimate_out_of_bag(
        self, ensemble: Ensemble, sampling: Sampling, X: Any, target: Target
    ) -> OutOfBag:
        values = out_of_bag_values(ensemble, sampling, X, resolve_threads(self.n_jobs))
        return self._score_out_of_bag(values, target)

    def _score_out_of_bag(self, values: NDArray[np.float64], target: Target) -> OutOfBag:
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
        truth, predicted = target.values[scored], self._decide(values[scored], target)
        if truth.shape[1] == 1:
            truth, predicted = truth[:, 0], predicted[:, 0]
        metric = self.oob_score if callable(self.oob_score) else self._default_metric
        return OutOfBag(values, metric(truth, predicted))

    @staticmethod
    @abstractmethod
    def _decide(values: NDArray[np.float64], target: Target) -> NDArray[Any]:
        """Turn mean leaf values into predictions of the encoded target, with a column for each output."""

    @staticmethod
    @abstractmethod
    def _default_metric(truth: NDArray[Any], predicted: NDArray[Any]) -> float:
        """Score out-of-bag predictions when `oob_score` is not a function."""

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The rows that each tree drew, in ascending order, with a row repeated for each of its draws."""
        return [
            np.repeat(np.arange(len(counts), dtype=np.int32), counts.astype(np.intp))
            for counts in self._sampling.counts()
        ]

    @property
    def oob_score_(self) -> float:
        """The unweighted score of the rows of positive weight that were ever out of bag; NaN if none was."""
        return self._out_of_bag.score

    @property
    def _sampling(self) -> Sampling:
        return cast("Sampling", self._fitted.sampling)

    @property
    def _out_of_bag(self) -> OutOfBag:
        if (estimate := self._fitted.out_of_bag) is None:
            raise AttributeError("This model has no out-of-bag estimate. Fit it with oob_score=True.")
        return estimate


class BaggedClassifier(Classifier, Bagged):
    """A bagged ensemble that averages class shares."""

    @property
    def oob_decision_function_(self) -> NDArray[np.float64]:
        """Each training row's class probabilities from the trees that did not draw it; NaN if all did.

        With several outputs the shape is (n_rows, max_n_classes, n_outputs), padded with zeros.
        """
        values, widths = self._out_of_bag.values, self._fitted.n_classes
        return values if len(widths) == 1 else stack_by_output(values, widths).transpose(0, 2, 1)

    @staticmethod
    def _decide(values: NDArray[np.float64], target: Target) -> NDArray[Any]:
        return best_classes(split_by_output(values, target.n_classes))

    @staticmethod
    def _default_metric(truth: NDArray[Any], predicted: NDArray[Any]) -> float:
        return float((truth == predicted).reshape(len(truth), -1).all(axis=1).mean())


class BaggedRegressor(Regressor, Bagged):
    """A bagged ensemble that averages numbers."""

    @property
    def oob_prediction_(self) -> NDArray[np.float64]:
        """Each training row's prediction from the trees that did not draw it; NaN if all did."""
        values = self._out_of_bag.values
        return values[:, 0] if values.shape[1] == 1 else values

    @staticmethod
    def _decide(values: NDArray[np.float64], target: Target) -> NDArray[Any]:
        return values

    @staticmethod
    def _default_metric(truth: NDArray[Any], predicted: NDArray[Any]) -> float:
        return float(r2_score(truth, predicted)) if len(truth) > 1 else math.nan
