"""What exact and histogram boosting share: one `fit`, and every method that predicts."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._engine.data.specs import Target
from fastforest._estimator.base import Classifier, Regressor
from fastforest._estimator.checks import check_parameters
from fastforest._estimator.dependence import ALWAYS_RECURSIVE
from fastforest._estimator.snapshots import cached_view, previewing, snapshot
from fastforest._estimator.state import NO_TREES
from fastforest._input.containers.table import Table
from fastforest._input.messages import warn
from fastforest._input.schema import Schema, TableLike
from fastforest._input.targets.labels import Labels
from fastforest._input.targets.values import check_output_count
from fastforest._learners.cart.estimators import DecisionTreeRegressor
from fastforest._learners.cart.parameters import draw_seed
from fastforest._learners.ensemble.base import BaseEnsemble, progress_bar
from fastforest._learners.gradient_boosting.loop import BoostingLoop, Rounds, Settings
from fastforest._learners.gradient_boosting.losses import Floats, Loss
from fastforest._learners.gradient_boosting.parameters import (
    DESCRIPTIONS,
    refuse_peer_names,
    with_keyword_hints,
)
from fastforest._learners.gradient_boosting.rows import (
    RowSubset,
    divide_rows,
    fit_initial,
    read_offsets,
    starting_scores,
    with_effects,
)
from fastforest._learners.gradient_boosting.state import Boosting, BoostingState
from fastforest._learners.gradient_boosting.stopping import (
    Measure,
    ScoreTracker,
    StoppingRule,
    Validation,
    by_loss,
    by_scorer,
)
from fastforest._model.importances import pooled_importances
from fastforest._model.tables import by_rows

Monitor: TypeAlias = Callable[[int, Any, dict[str, Any]], object]


class SumOfRounds(BaseEnsemble):
    """An estimator whose scores are a weighted sum of rounds, each with a tree for every score."""

    _several_outputs: ClassVar[bool] = False
    _state_class: ClassVar[type[BoostingState]] = BoostingState
    _fitted: BoostingState
    # The trees are regressors, even a classifier's, and these are the parameters that they are handed.
    _grows_trees = True
    _trees_fit_target = False
    _growth_parameters: ClassVar[Iterable[str]]

    @property
    def _template(self) -> DecisionTreeRegressor:
        return DecisionTreeRegressor(**{name: getattr(self, name) for name in self._growth_parameters})

    @property
    @cached_view
    def estimators_(self) -> NDArray[np.object_]:
        """The trees as fitted regressors, with a row for each round and a column for each score.

        Their values are not yet multiplied by their round's learning rate or weight. They are views, made
        on first use: nothing done to them changes the model.
        """
        members = np.fromiter(self._fitted_trees(self._fitted.boosting.seed, ()), object)
        members.flags.writeable = False
        return members.reshape(-1, self._fitted.boosting.width)

    def __len__(self) -> int:
        return len(self._fitted.boosting.rounds)


class Boosted(SumOfRounds):
    """Gradient boosting. A subclass says what its own parameters mean."""

    # The parameter that limits the rounds.
    _limit_name: ClassVar[str]
    loss: Any
    learning_rate: float
    subsample: float
    max_bins: int | None
    l2_regularization: float
    validation_fraction: float | None
    n_iter_no_change: Any
    tol: float

    _recursion_base = ALWAYS_RECURSIVE
    _descriptions = DESCRIPTIONS

    # A table and its scores. Only the copy that a scorer is shown during `fit` has them.
    _known_scores: tuple[TableLike, Floats] | None = None

    @with_keyword_hints
    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        monitor: Monitor | None = None,
        *,
        offset: ArrayLike | None = None,
        X_val: TableLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        offset_val: ArrayLike | None = None,
    ) -> Self:
        """Fit the gradient boosting model. If this fails or is interrupted, an earlier fit stays as it was.

        {sections: self}
        """
        self._check_fit(monitor)
        validation = Validation.of(X_val, y_val, sample_weight_val, offset_val, has_offset=offset is not None)
        earlier, n_threads = self._earlier, self._n_threads

        # Read the table and the target, and choose the loss.
        schema, values = self._read_table(X, earlier)
        n_rows, with_classes = values.shape[0], earlier if earlier and earlier.classes else None
        target, classes = self._read_target(y, sample_weight, n_rows, with_classes)
        loss, n_classes = self._loss_for(target), sum(target.n_classes)
        loss.check_target(target)
        if earlier:
            self._check_warm_start(earlier.boosting, loss)
        if classes:
            totals = np.bincount(target.values[:, 0], target.weights, n_classes)
            loss.keep_classes(present_classes(totals, earlier))

        # Hold out rows, find the starting scores, and encode the high-cardinality categories.
        stops_early = self._stops_early(target, validation is not None)
        seed = earlier.boosting.seed if earlier else self._draw_seed()
        held_share = self.validation_fraction if stops_early and not validation else None
        offsets = read_offsets(offset, n_rows, loss.width, n_classes)
        training, held = divide_rows(values, target, offsets, held_share, seed)
        boosting = earlier.boosting if earlier else self._begin(X, training, loss, seed)
        start = held_start = starting_scores(boosting, X, n_rows, n_classes)
        effects, training, held = with_effects(schema, training, held, start, loss, seed)
        schema = effects.schema
        if validation:
            held = validation.rows(schema, classes, target.values.shape[1], loss, n_threads)
            held_start = starting_scores(boosting, validation.X, Table(validation.X).n_rows, n_classes)

        # Add rounds until the limit, the monitor or early stopping ends the fit.
        settings = self._settings(schema, training.target, stops_early or held is not None)
        loop = BoostingLoop(boosting, (start, held_start), training, held, effects, loss, settings)
        tables = X, validation.X if validation else X
        return self._adopt(self._boost(loop, schema, classes, earlier, stops_early, monitor, tables))

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as in scikit-learn.

        Parameters
        ----------
        **params
            The new values. LightGBM's or XGBoost's name of a parameter raises an error that gives ours.

        Returns
        -------
        self
            The model.
        """
        refuse_peer_names(self, params, vars(self), ValueError)
        super().set_params(**params)
        return self

    def _check_fit(self, monitor: Monitor | None) -> None:
        check_parameters(self, self._choices)
        if not (monitor is None or callable(monitor)):
            raise ValueError(f"monitor is {monitor!r}, but must be a function of (i, model, variables).")

    def _draw_seed(self) -> int:
        """Return the seed of a new fit."""
        return draw_seed(self.random_state)

    @abstractmethod
    def _stops_early(self, target: Target, has_validation: bool) -> bool:
        """Return whether the fit may stop early."""

    @abstractmethod
    def _settings(self, schema: Schema, target: Target, is_scored: bool) -> Settings:
        """Return the settings of the boosting loop."""

    @abstractmethod
    def _loss_for(self, target: Target) -> Loss:
        """Return the loss that the parameters ask for."""

    def _check_warm_start(self, earlier: Boosting, loss: Loss) -> None:
        limit, n_made = getattr(self, self._limit_name), len(earlier.rounds)
        advice = "set warm_start=False to begin again"
        if limit < n_made:
            raise ValueError(
                f"{self._limit_name}={limit} is fewer than the {n_made} rounds made. Raise it, or {advice}."
            )
        if loss.name != earlier.loss:
            raise ValueError(
                f"loss is {loss.name!r}, but the earlier rounds had {earlier.loss!r}. "
                f"Set it back, or {advice}."
            )
        if loss.quantiles != earlier.quantiles:
            raise ValueError(
                f"The earlier rounds had quantile={list(earlier.quantiles)}. Set it back, or {advice}."
            )
        check_output_count(loss.width, earlier.width)
        if limit == n_made:
            warn(f"warm_start kept all {n_made} rounds and made none. Raise {self._limit_name} for more.")

    def _begin(self, X: TableLike, training: RowSubset, loss: Loss, seed: int) -> Boosting:
        if (init := getattr(self, "init", None)) is None:
            baseline = loss.baseline(training.truth, training.offsets)
            return Boosting(loss.name, seed, baseline, quantiles=loss.quantiles)
        if training.offsets is not None and not isinstance(init, str):
            raise ValueError(
                "An init estimator would learn what the offset holds. Add its scores to the offset instead."
            )
        if isinstance(init, str):
            return Boosting(loss.name, seed, loss.without_absent(np.zeros(loss.width)), "zero")
        return Boosting(loss.name, seed, np.zeros(loss.width), fit_initial(init, X, training))

    def _measure(self, loop: Any, begun: BoostingState, tables: tuple[TableLike, ...]) -> Measure:
        if (scoring := getattr(self, "scoring", "loss")) == "loss":
            return by_loss(loop)
        from sklearn.metrics import check_scoring  # Slow to import, and seldom needed.

        def model_with_scores(X: TableLike, scores: Floats) -> Boosted:
            return snapshot(self, _known_scores=(X, scores))._adopt(begun.with_rounds(loop.model()))

        return by_scorer(loop, check_scoring(self, scoring), model_with_scores, tables, begun.classes)

    def _boost(
        self,
        loop: Rounds,
        schema: Schema,
        classes: tuple[Labels, ...],
        earlier: BoostingState | None,
        stops_early: bool,
        monitor: Monitor | None,
        tables: tuple[TableLike, ...] = (),
    ) -> BoostingState:
        """Make the rounds, and return the state. A scorer needs the training and the validation `tables`."""
        begun = BoostingState(
            schema, classes, NO_TREES, loop.settings.rules.max_features, boosting=loop.earlier
        )
        if earlier:
            history = earlier.history._replace(is_enabled=False)
            begun = replace(begun, tree_parameters=earlier.tree_parameters, history=history)
        scores = rule = None
        if stops_early:
            rule = StoppingRule(int(self.n_iter_no_change), float(self.tol), not classes)
        if stops_early or loop.has_held_rows:
            scores = ScoreTracker(self._measure(loop, begun, tables), begun.history, rule)
        grown_by = snapshot(self)  # A monitor may set parameters, which this fit's trees do not follow.

        def state_so_far(n_dropped: int = 0) -> Any:
            state = begun.with_rounds(loop.model(n_dropped))
            state = replace(state, history=scores.history()) if scores else state
            return grown_by._with_tree_parameters(state)

        first, limit, width = len(loop.rounds), int(getattr(self, self._limit_name)), loop.loss.width
        with progress_bar(self.verbose, (limit - first) * width) as progress:
            for index in range(first, limit):
                loop.add_round(float(self.learning_rate))
                if scores:
                    scores.add_round()
                if progress:
                    progress((index + 1 - first) * width, _latest_losses(loop))
                if monitor:
                    with previewing(self, state_so_far()):
                        if monitor(index, self, loop.variables()):
                            break
                if scores and scores.has_stalled():
                    break
        return state_so_far(scores.keep_best(fewest=0 if first else 1) if scores else 0)

    def _scoring_inputs(self, X: TableLike, offset: ArrayLike | None) -> tuple[Any, int, Floats]:
        state, n_threads = self._fitted, self._n_threads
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


class BoostedClassifier(Boosted, Classifier):
    """A boosted model whose scores give probabilities."""

    _flattens_stages: ClassVar[bool] = False

    def decision_function(self, X: TableLike, *, offset: ArrayLike | None = None) -> NDArray[np.float64]:
        """Compute the scores: the starting ones, plus each tree's leaf value times the learning rate.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the log odds of ``classes_[1]``, or half that under the exponential loss.
            With more, a score for each class, whose softmax gives the probabilities.
        """
        return flat_if_one(self._scores(X, offset))

    def predict(self, X: TableLike, *, offset: ArrayLike | None = None) -> Labels:
        """Predict each row's most probable class. A tie goes to the first in `classes_`.

        {sections: labels}
        """
        return self._fitted.labels(self._scores(X, offset))

    def predict_proba(self, X: TableLike, *, offset: ArrayLike | None = None) -> NDArray[np.float64]:
        """Predict class probabilities from the scores.

        {sections: probabilities}
        """
        return self._fitted.aggregation.link.to_predictions(self._scores(X, offset))

    def staged_decision_function(self, X: TableLike, *, offset: ArrayLike | None = None) -> Iterator[Floats]:
        """Compute the scores after each round.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows,) or (n_rows, n_trees_per_iteration_)
            What `decision_function` would give with the rounds so far. As in scikit-learn,
            `GradientBoostingClassifier` gives two classes a column, not a flat array.
        """
        shape = flat_if_one if self._flattens_stages else np.ascontiguousarray
        yield from map(shape, self._staged_scores(X, offset))

    def staged_predict(self, X: TableLike, *, offset: ArrayLike | None = None) -> Iterator[Labels]:
        """Predict classes after each round, as `predict` would with the rounds so far.

        {sections: labels}
        """
        yield from map(self._fitted.labels, self._staged_scores(X, offset))

    def staged_predict_proba(
        self, X: TableLike, *, offset: ArrayLike | None = None
    ) -> Iterator[NDArray[np.float64]]:
        """Predict class probabilities after each round, as `predict_proba` would with the rounds so far.

        {sections: probabilities}
        """
        yield from map(self._fitted.aggregation.link.to_predictions, self._staged_scores(X, offset))


class BoostedRegressor(Boosted, Regressor):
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


def flat_if_one(scores: Floats) -> Floats:
    """Return scores as `decision_function` gives them."""
    return scores[:, 0] if scores.shape[1] == 1 else np.ascontiguousarray(scores)


def present_classes(totals: NDArray[Any], earlier: BoostingState | None) -> NDArray[np.bool_]:
    """Mark the classes that have weight, or that the rounds of an earlier fit have learned."""
    return (totals > 0) | (earlier.boosting.has_splits if earlier else False)


def _latest_losses(loop: Rounds) -> str:
    losses = {"loss": loop.rounds[-1].train_loss, "validation loss": loop.rounds[-1].held_loss}
    unit = 1 if loop.loss.task == "regression" else loop.loss.factor  # The log loss, and not the deviance.
    return ", ".join(f"{name}={value / unit:.5g}" for name, value in losses.items() if not math.isnan(value))
