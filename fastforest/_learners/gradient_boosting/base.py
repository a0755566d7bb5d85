"""The base of gradient boosting: from parameters to the loop, and from its rounds to fitted attributes."""

from collections.abc import Callable
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._engine.data.specs import Target
from fastforest._engine.predict.predictor import Ensemble
from fastforest._estimator.checks import check_parameters
from fastforest._estimator.snapshots import previewing, snapshot
from fastforest._estimator.threads import resolve_threads
from fastforest._input.messages import warn
from fastforest._input.schema import Schema, TableLike
from fastforest._learners.cart.base import GROWTH_PARAMETERS
from fastforest._learners.cart.estimators import DecisionTreeRegressor
from fastforest._learners.cart.parameters import (
    RandomStateLike,
    draw_seed,
)
from fastforest._learners.ensemble.base import progress_bar
from fastforest._learners.ensemble.state import EnsembleState
from fastforest._learners.gradient_boosting.loop import BoostingLoop
from fastforest._learners.gradient_boosting.losses import Loss
from fastforest._learners.gradient_boosting.model import BoostedModel
from fastforest._learners.gradient_boosting.parameters import DESCRIPTIONS
from fastforest._learners.gradient_boosting.rows import RowSubset, divide_rows, with_effects
from fastforest._learners.gradient_boosting.start import constant_estimator, fit_initial, starting_scores
from fastforest._learners.gradient_boosting.state import Boosting, BoostingState

Monitor: TypeAlias = Callable[[int, Any, dict[str, Any]], object]


class BaseBoosting(BoostedModel):
    """What the gradient-boosted classifier and regressor share."""

    _recursion_base = "BaseGradientBoosting"
    loss: str
    learning_rate: float
    n_estimators: int
    subsample: float
    init: Any
    random_state: RandomStateLike
    verbose: int
    warm_start: bool
    validation_fraction: float
    n_iter_no_change: int | None
    tol: float
    split_gain: str

    _descriptions = DESCRIPTIONS

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        monitor: Monitor | None = None,
    ) -> Self:
        """Make the rounds. If this fails or is interrupted, a model fitted earlier stays as it was.

        {parameters}

        Returns
        -------
        self
            The fitted model.
        """
        check_parameters(self, self._choices)
        if not (monitor is None or callable(monitor)):
            raise ValueError(f"monitor is {monitor!r}, but must be a function of (i, model, variables).")
        earlier = self._fitted.resumed() if self.warm_start and self._state else None
        if earlier:
            self._check_warm_start()
        schema, values = self._read_table(X, earlier)
        target, classes = self._read_target(y, sample_weight, values.shape[0], earlier)
        loop = self._open_loop(X, schema, values, target, self._fitted.boosting if earlier else None)

        schema = loop.effects.schema

        def state_so_far() -> EnsembleState:
            boosting, runs = loop.model(), earlier.tree_parameters if earlier else ()
            trees, n_drawn = Ensemble(boosting.trees), loop.rules.max_features
            state = BoostingState(schema, classes, trees, n_drawn, boosting=boosting, tree_parameters=runs)
            return grown_by._with_tree_parameters(state)

        def should_stop(index: int) -> object:
            if monitor is None:
                return False
            with previewing(self, state_so_far()):
                return monitor(index, self, loop.variables())

        grown_by = snapshot(self)  # A monitor may set parameters, which this fit's trees do not follow.
        self._make_rounds(loop, should_stop)
        return self._adopt(state_so_far())

    def _check_warm_start(self) -> None:
        if self.n_estimators < self.n_estimators_:
            raise ValueError(
                f"n_estimators={self.n_estimators} is fewer than the {self.n_estimators_} rounds made. "
                "Raise it, or set warm_start=False to begin again."
            )
        self._check_same_loss(self.loss)

    def _open_loop(
        self, X: TableLike, schema: Schema, values: Any, target: Target, earlier: Boosting | None
    ) -> BoostingLoop:
        n_threads, n_classes = resolve_threads(self.n_jobs), sum(target.n_classes)
        loss = self._make_loss(self.loss, n_classes, n_threads)
        loss.check_target(target)
        seed = earlier.seed if earlier else draw_seed(self.random_state)
        held_share = None if self.n_iter_no_change is None else float(self.validation_fraction)
        training, held = divide_rows(values, target, held_share, seed, "n_iter_no_change=None")
        effects, training, held = with_effects(schema, training, held, seed)
        newton, subsample = self.split_gain == "newton", float(self.subsample)
        rules = self._rules(schema, training.target, loss, newton=newton)
        boosting = earlier or self._begin(X, training, loss, seed)
        start = starting_scores(boosting, X, values.shape[0], n_classes)
        return BoostingLoop(
            boosting,
            start,
            training,
            held,
            effects,
            loss,
            rules,
            max_bins=self.max_bins,
            newton=newton,
            subsample=subsample,
            n_threads=n_threads,
        )

    @property
    def _template(self) -> DecisionTreeRegressor:
        names = GROWTH_PARAMETERS - {"criterion"}
        return DecisionTreeRegressor(**{name: getattr(self, name) for name in names})

    def _begin(self, X: TableLike, training: RowSubset, loss: Loss, seed: int) -> Boosting:
        if self.init is None:
            return Boosting(str(self.loss), seed, loss.baseline(training.truth))
        init = "zero" if isinstance(self.init, str) else fit_initial(self.init, X, training)
        return Boosting(str(self.loss), seed, np.zeros(loss.width), init)

    def _make_rounds(self, loop: BoostingLoop, should_stop: Callable[[int], object]) -> None:
        def has_stalled() -> bool:
            return self.n_iter_no_change is not None and loop.has_stalled(
                int(self.n_iter_no_change), self.tol
            )

        first = len(loop.rounds)
        if first == self.n_estimators:
            warn(f"warm_start kept all {first} rounds and made none. Raise n_estimators for more.")
        elif has_stalled():
            warn(f"warm_start made no rounds, since the first {first} stopped early. Raise n_iter_no_change.")
            return
        with progress_bar(self.verbose, (int(self.n_estimators) - first) * loop.loss.width) as progress:
            for index in range(first, self.n_estimators):
                loop.add_round(float(self.learning_rate))
                if progress:
                    progress((index + 1 - first) * loop.loss.width)
                if should_stop(index) or has_stalled():
                    break

    @property
    def n_estimators_(self) -> int:
        """The number of rounds that were made. Early stopping or a monitor can leave it below the limit."""
        return len(self._fitted.boosting.rounds)

    @property
    def max_features_(self) -> int:
        """The number of columns that a node draws."""
        return self._fitted.max_features

    @property
    def init_(self) -> Any:
        """The estimator that gives the scores before any tree, or 'zero'."""
        state, boosting = self._fitted, self._fitted.boosting
        if boosting.init is not None:
            return boosting.init
        return constant_estimator(boosting.baseline, self._loss, state.schema.n_columns, sum(state.n_classes))

    @property
    def train_score_(self) -> NDArray[np.float64]:
        """The weighted mean loss of each round's rows, after that round."""
        return self._fitted.boosting.history("train_loss")

    @property
    def oob_scores_(self) -> NDArray[np.float64]:
        """The weighted mean loss of the rows that each round did not draw; NaN if it took all."""
        return self._out_of_bag("oob_loss")

    @property
    def oob_improvement_(self) -> NDArray[np.float64]:
        """How far each of `oob_scores_` is below the one before. For the first, its rows' earlier loss."""
        return self._out_of_bag("oob_improvement")

    @property
    def oob_score_(self) -> float:
        """The last of `oob_scores_`."""
        return float(self.oob_scores_[-1])

    def _out_of_bag(self, field: str) -> NDArray[np.float64]:
        if np.isnan(losses := self._fitted.boosting.history(field)).all():
            raise AttributeError("No row was out of bag in this fit. Set subsample below 1.")
        return losses
