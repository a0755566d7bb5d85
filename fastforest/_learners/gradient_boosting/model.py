"""What both kinds of gradient boosting share: the rules of their trees, and all that reads the rounds."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar, cast

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.specs import Rules, Target
from fastforest._estimator.base import Classifier, Regressor
from fastforest._estimator.dependence import RecursiveDependence
from fastforest._estimator.snapshots import cached_view
from fastforest._estimator.threads import resolve_threads
from fastforest._input.schema import Schema, TableLike
from fastforest._input.targets.labels import Labels
from fastforest._learners.ensemble.base import BaseEnsemble
from fastforest._learners.gradient_boosting.losses import Floats, Loss, make_loss
from fastforest._learners.gradient_boosting.start import starting_scores
from fastforest._learners.gradient_boosting.state import BoostingState
from fastforest._model.importances import pooled_importances
from fastforest._model.links import ClassLink
from fastforest._model.tables import by_rows

# The least sum of Hessians in a leaf under Newton's gain, in mean weights of a row. It is LightGBM's.
MIN_HESSIAN = 1e-3


class BoostedModel(BaseEnsemble, RecursiveDependence):
    """An estimator whose scores are a sum of rounds."""

    max_bins: int | None
    l2_regularization: float

    _several_outputs = False
    _state_class: ClassVar[type[BoostingState]] = BoostingState
    _fitted: BoostingState

    def _make_loss(self, name: str, n_classes: int, n_threads: int = 1) -> Loss:
        return make_loss(name, n_classes, n_threads=n_threads)

    def _check_same_loss(self, name: str) -> None:
        if name != self._fitted.boosting.loss:
            raise ValueError(
                f"loss is {name!r}, but the earlier rounds had {self._fitted.boosting.loss!r}. "
                "Set it back, or set warm_start=False to begin again."
            )

    def _rules(self, schema: Schema, target: Target, loss: Loss, *, newton: bool) -> Rules:
        rules: Rules = self._template._tree_rules(schema, target, in_ensemble=True)
        unit = 1.0 if target.weights is None else float((target.weights / len(target.weights)).sum())
        unit *= loss.hessian_unit(target)
        return replace(
            rules,
            criterion="gradients" if newton or self.max_bins or self.l2_regularization else "squared_error",
            shuffle_features=rules.max_features < schema.n_columns,
            l2_regularization=float(self.l2_regularization),
            min_hessian=MIN_HESSIAN * unit if newton and loss.is_curved else 0.0,
        )

    @property
    def _loss(self) -> Loss:
        return self._make_loss(self._fitted.boosting.loss, sum(self._fitted.n_classes))

    def _scoring_inputs(self, X: TableLike) -> tuple[Any, int, Floats]:
        state, n_threads = self._fitted, resolve_threads(self.n_jobs)
        values = by_rows(state.encode(X, n_threads))
        return (
            values,
            n_threads,
            starting_scores(self._fitted.boosting, X, values.shape[0], sum(state.n_classes)),
        )

    def _scores(self, X: TableLike) -> Floats:
        return self._fitted.aggregation.scores(*self._scoring_inputs(X))

    def _staged_scores(self, X: TableLike) -> Iterator[Floats]:
        return self._fitted.aggregation.staged_scores(*self._scoring_inputs(X))

    @property
    def n_trees_per_iteration_(self) -> int:
        """The number of trees in a round: 1, or the number of classes if that is over two."""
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

    def decision_function(self, X: TableLike) -> NDArray[np.float64]:
        """Compute the scores: the starting ones, plus each tree's leaf value times the learning rate.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the log odds of ``classes_[1]``, or half that under the exponential loss.
            With more, a score for each class, whose softmax gives the probabilities.
        """
        scores = self._scores(X)
        return scores[:, 0] if scores.shape[1] == 1 else np.ascontiguousarray(scores)

    def predict(self, X: TableLike) -> Labels:
        """Predict each row's most probable class. A tie goes to the first in `classes_`.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.
        """
        return self._labels(self._scores(X))

    def predict_proba(self, X: TableLike) -> NDArray[np.float64]:
        """Predict class probabilities from the scores.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            One column for each of `classes_`.
        """
        return self._fitted.aggregation.link.to_predictions(self._scores(X))

    def staged_predict(self, X: TableLike) -> Iterator[Labels]:
        """Predict classes after each round.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows,)
            What `predict` would give with the rounds so far.
        """
        yield from map(self._labels, self._staged_scores(X))

    def staged_predict_proba(self, X: TableLike) -> Iterator[NDArray[np.float64]]:
        """Predict class probabilities after each round.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows, n_classes)
            What `predict_proba` would give with the rounds so far.
        """
        yield from map(self._fitted.aggregation.link.to_predictions, self._staged_scores(X))

    def _labels(self, scores: Floats) -> Labels:
        return self._fitted.classes[0].take(cast("ClassLink", self._fitted.aggregation.link).to_codes(scores))


class BoostedRegressor(BoostedModel, Regressor):
    """A boosted model whose score gives a number."""

    def predict(self, X: TableLike) -> NDArray[np.float64]:
        """Predict the target: the starting score, plus each tree's leaf value times the learning rate.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            That sum, or its exponential under the Poisson, gamma and Tweedie losses.
        """
        return self._fitted.aggregation.link.to_predictions(self._scores(X))

    def staged_predict(self, X: TableLike) -> Iterator[NDArray[np.float64]]:
        """Predict the target after each round.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows,)
            What `predict` would give with the rounds so far.
        """
        yield from map(self._fitted.aggregation.link.to_predictions, self._staged_scores(X))
