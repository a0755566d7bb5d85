"""The base of gradient boosting: from parameters to the loop, and from its rounds to fitted attributes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._engine.criteria import resolve_criterion
from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Rules, Target
from fastforest._engine.predict.predictor import Ensemble
from fastforest._estimator.checks import check_parameters
from fastforest._estimator.dependence import RecursiveDependence
from fastforest._estimator.snapshots import cached_view, previewing, snapshot
from fastforest._estimator.threads import resolve_threads
from fastforest._input.messages import warn
from fastforest._input.schema import Schema, TableLike
from fastforest._learners.cart.base import GROWTH_PARAMETERS
from fastforest._learners.cart.estimators import DecisionTreeRegressor
from fastforest._learners.cart.parameters import (
    RandomStateLike,
    draw_seed,
)
from fastforest._learners.ensemble.base import BaseEnsemble, progress_bar
from fastforest._learners.ensemble.state import EnsembleState
from fastforest._learners.gradient_boosting.loop import BoostingLoop
from fastforest._learners.gradient_boosting.losses import Floats, Loss, make_loss
from fastforest._learners.gradient_boosting.parameters import DESCRIPTIONS
from fastforest._learners.gradient_boosting.rows import RowSubset, divide_rows
from fastforest._learners.gradient_boosting.start import constant_estimator, fit_initial, starting_scores
from fastforest._learners.gradient_boosting.state import Boosting, BoostingState
from fastforest._model.importances import pooled_importances
from fastforest._model.tables import by_rows

Monitor: TypeAlias = Callable[[int, Any, dict[str, Any]], object]

# The least sum of Hessians in a leaf under split_gain="newton", in mean weights of a row. It is LightGBM's.
MIN_HESSIAN = 1e-3


class BaseBoosting(BaseEnsemble, RecursiveDependence):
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
    max_bins: int | None
    l2_regularization: float

    _several_outputs = False
    _state_class = BoostingState
    _fitted: BoostingState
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
        if self.loss != self._fitted.boosting.loss:
            raise ValueError(
                f"loss is {self.loss!r}, but the earlier rounds had {self._fitted.boosting.loss!r}. "
                "Set it back, or set warm_start=False to begin again."
            )

    def _open_loop(
        self, X: TableLike, schema: Schema, values: Any, target: Target, earlier: Boosting | None
    ) -> BoostingLoop:
        n_threads, n_classes = resolve_threads(self.n_jobs), sum(target.n_classes)
        loss = self._make_loss(self.loss, n_classes, n_threads)
        if self.loss == "poisson":
            resolve_criterion("poisson", target, "loss")
        seed = earlier.seed if earlier else draw_seed(self.random_state)
        held_share = None if self.n_iter_no_change is None else float(self.validation_fraction)
        training, held = divide_rows(values, target, held_share, seed)
        rules = self._rules(schema, training.target, loss)
        boosting = earlier or self._begin(X, training, loss, seed)
        n_rows = values.shape[0]
        start = np.broadcast_to(starting_scores(boosting, X, n_rows, n_classes), (loss.width, n_rows))
        table = RankedTable(training.values, n_threads, False, schema.n_levels, self.max_bins)
        newton, subsample = self.split_gain == "newton", float(self.subsample)
        return BoostingLoop(
            boosting,
            start,
            training,
            held,
            table,
            loss,
            rules,
            newton=newton,
            subsample=subsample,
            n_threads=n_threads,
        )

    def _make_loss(self, name: str, n_classes: int, n_threads: int = 1) -> Loss:
        return make_loss(name, n_classes, n_threads=n_threads)

    @property
    def _template(self) -> DecisionTreeRegressor:
        names = GROWTH_PARAMETERS - {"criterion"}
        return DecisionTreeRegressor(**{name: getattr(self, name) for name in names})

    def _rules(self, schema: Schema, target: Target, loss: Loss) -> Rules:
        rules = self._template._tree_rules(schema, target, in_ensemble=True)
        newton = self.split_gain == "newton"
        unit = 1.0 if target.weights is None else float((target.weights / len(target.weights)).sum())
        if self.loss == "poisson":  # Its Hessians are on the target's scale, and rates can be tiny.
            unit *= min(float(target.values.mean()), 1.0)
        return replace(
            rules,
            criterion="gradients" if newton or self.max_bins or self.l2_regularization else "squared_error",
            shuffle_features=rules.max_features < schema.n_columns,
            l2_regularization=float(self.l2_regularization),
            min_hessian=MIN_HESSIAN * unit if newton and loss.is_curved else 0.0,
        )

    def _begin(self, X: TableLike, training: RowSubset, loss: Loss, seed: int) -> Boosting:
        if self.init is None:
            return Boosting(str(self.loss), seed, loss.link.to_scores(loss.best_constant(training.truth))[0])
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
    def n_estimators_(self) -> int:
        """The number of rounds that were made. Early stopping or a monitor can leave it below the limit."""
        return len(self._fitted.boosting.rounds)

    @property
    def n_trees_per_iteration_(self) -> int:
        """The number of trees in a round: 1, or the number of classes if that is over two."""
        return self._fitted.boosting.width

    @property
    def max_features_(self) -> int:
        """The number of columns that a node draws."""
        return self._fitted.max_features

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the gain of all splits. All zeros if no split gains anything.

        The measure is taken on the training rows, and flatters columns with many distinct values.
        """
        return self._fitted.schema.by_column(pooled_importances(self._fitted.boosting.trees))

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
        return self.n_estimators_
