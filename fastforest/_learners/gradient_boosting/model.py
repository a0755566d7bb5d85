"""All that reads the rounds of either kind of gradient boosting."""

from collections.abc import Iterator
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._estimator.base import Classifier, Regressor
from fastforest._estimator.dependence import RecursiveDependence
from fastforest._estimator.snapshots import cached_view
from fastforest._estimator.threads import resolve_threads
from fastforest._input.schema import TableLike
from fastforest._input.targets.labels import Labels
from fastforest._learners.ensemble.base import BaseEnsemble
from fastforest._learners.gradient_boosting.losses import Floats
from fastforest._learners.gradient_boosting.parameters import DESCRIPTIONS
from fastforest._learners.gradient_boosting.rows import read_offsets
from fastforest._learners.gradient_boosting.start import starting_scores
from fastforest._learners.gradient_boosting.state import BoostingState
from fastforest._model.importances import pooled_importances
from fastforest._model.links import ClassLink
from fastforest._model.tables import by_rows


class BoostedModel(BaseEnsemble, RecursiveDependence):
    """An estimator whose scores are a sum of rounds."""

    _several_outputs: ClassVar[bool] = False
    _descriptions = DESCRIPTIONS
    _state_class: ClassVar[type[BoostingState]] = BoostingState
    _fitted: BoostingState

    # A table and its scores. Only the copy that a scorer is shown during `fit` has them.
    _known_scores: tuple[TableLike, Floats] | None = None

    def _scoring_inputs(self, X: TableLike, offset: ArrayLike | None) -> tuple[Any, int, Floats]:
        state, n_threads = self._fitted, resolve_threads(self.n_jobs)
        values, n_classes = by_rows(state.encode(X, n_threads)), sum(state.n_classes)
        start = starting_scores(state.boosting, X, values.shape[0], n_classes)
        offsets = read_offsets(offset, values.shape[0], state.boosting.width, n_classes)
        return values, n_threads, start if offsets is None else start + offsets

    def _scores(self, X: TableLike, offset: ArrayLike | None) -> Floats:
        if self._known_scores and X is self._known_scores[0] and offset is None:
            return self._known_scores[1]
        values, n_threads, start = self._scoring_inputs(X, offset)
        if not self._fitted.trees:  # A scorer also sees the model before its first round.
            return np.broadcast_to(start, (len(start), values.shape[0])).T
        return self._fitted.aggregation.scores(values, n_threads, start)

    def _staged_scores(self, X: TableLike, offset: ArrayLike | None) -> Iterator[Floats]:
        return self._fitted.aggregation.staged_scores(*self._scoring_inputs(X, offset))

    def score(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        offset: ArrayLike | None = None,
    ) -> float:
        """Measure a classifier's accuracy, or a regressor's R².

        {parameters}

        Returns
        -------
        float
            At most 1. With several outputs, the mean of theirs. With several quantiles, the middle one's.
        """
        model: Any = self
        predicted = model.predict(X, offset=offset)
        if self._fitted.boosting.quantiles[1:]:
            predicted = predicted[:, (predicted.shape[1] - 1) // 2]
        return float(model._score_of(predicted, y, sample_weight))

    def apply(self, X: TableLike) -> NDArray[np.intp]:
        """Find the leaf that each row reaches in each tree.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_rounds, n_trees_per_iteration_)
            Node ids, which index the arrays of each tree's `tree_`. A regressor that grows one tree in a
            round has no last axis.
        """
        leaves, width = self._leaves(X), self._fitted.boosting.width
        return leaves.reshape(len(leaves), -1, width) if self._fitted.classes or width > 1 else leaves

    @property
    def n_trees_per_iteration_(self) -> int:
        """The number of trees in a round: one for each output, quantile, or class of three or more."""
        return self._fitted.boosting.width

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the gain of all splits. All zeros if no split gains anything.

        The measure is taken on the training rows, and flatters columns with many distinct values.
        """
        return self._fitted.schema.by_column(pooled_importances(self._fitted.boosting.trees))

    @property
    def estimators_(self) -> NDArray[np.object_]:
        """The trees as fitted regressors, with a row for each round and a column for each score.

        Their values are not yet multiplied by the learning rate. They are views, made on first use: nothing
        done to them changes the model.
        """
        return self._view

    @cached_view
    def _view(self) -> NDArray[np.object_]:
        members = np.fromiter(self._fitted_trees(self._fitted.boosting.seed, ()), object)
        members.flags.writeable = False
        return members.reshape(-1, self._fitted.boosting.width)

    def __len__(self) -> int:
        return len(self._fitted.boosting.rounds)


class BoostedClassifier(BoostedModel, Classifier):
    """A boosted model whose scores give probabilities."""

    def decision_function(self, X: TableLike, *, offset: ArrayLike | None = None) -> NDArray[np.float64]:
        """Compute the scores: the starting ones, plus each tree's leaf value times the learning rate.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the log odds of ``classes_[1]``, or half that under the exponential loss.
            With more, a score for each class, whose softmax gives the probabilities.
        """
        scores = self._scores(X, offset)
        return scores[:, 0] if scores.shape[1] == 1 else np.ascontiguousarray(scores)

    def predict(self, X: TableLike, *, offset: ArrayLike | None = None) -> Labels:
        """Predict each row's most probable class. A tie goes to the first in `classes_`.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.
        """
        return self._labels(self._scores(X, offset))

    def predict_proba(self, X: TableLike, *, offset: ArrayLike | None = None) -> NDArray[np.float64]:
        """Predict class probabilities from the scores.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            One column for each of `classes_`.
        """
        return self._fitted.aggregation.link.to_predictions(self._scores(X, offset))

    def staged_predict(self, X: TableLike, *, offset: ArrayLike | None = None) -> Iterator[Labels]:
        """Predict classes after each round.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows,)
            What `predict` would give with the rounds so far.
        """
        yield from map(self._labels, self._staged_scores(X, offset))

    def staged_predict_proba(
        self, X: TableLike, *, offset: ArrayLike | None = None
    ) -> Iterator[NDArray[np.float64]]:
        """Predict class probabilities after each round.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows, n_classes)
            What `predict_proba` would give with the rounds so far.
        """
        yield from map(self._fitted.aggregation.link.to_predictions, self._staged_scores(X, offset))

    def _labels(self, scores: Floats) -> Labels:
        return self._fitted.classes[0].take(cast("ClassLink", self._fitted.aggregation.link).to_codes(scores))


class BoostedRegressor(BoostedModel, Regressor):
    """A boosted model whose score gives a number."""

    def predict(self, X: TableLike, *, offset: ArrayLike | None = None) -> NDArray[np.float64]:
        """Predict the target: the starting score, plus each tree's leaf value times the learning rate.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_trees_per_iteration_)
            That sum, or its exponential under the Poisson, gamma and Tweedie losses. There is a column for
            each of several outputs or quantiles.
        """
        return self._fitted.aggregation.link.to_predictions(self._scores(X, offset))

    def staged_predict(
        self, X: TableLike, *, offset: ArrayLike | None = None
    ) -> Iterator[NDArray[np.float64]]:
        """Predict the target after each round.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows,) or (n_rows, n_trees_per_iteration_)
            What `predict` would give with the rounds so far.
        """
        yield from map(self._fitted.aggregation.link.to_predictions, self._staged_scores(X, offset))
