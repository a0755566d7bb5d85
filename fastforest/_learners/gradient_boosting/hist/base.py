"""The base of histogram boosting: from its parameters to the loop, and its own fitted attributes."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_random_state

from fastforest._effects.table import LevelEffects
from fastforest._engine.predict.predictor import Ensemble
from fastforest._estimator.checks import check_parameters
from fastforest._estimator.snapshots import snapshot
from fastforest._estimator.state import NO_TREES
from fastforest._estimator.threads import resolve_threads
from fastforest._input.containers.table import Table
from fastforest._input.schema import TableLike
from fastforest._learners.cart.estimators import DecisionTreeRegressor
from fastforest._learners.cart.parameters import RandomStateLike
from fastforest._learners.ensemble.base import progress_bar
from fastforest._learners.gradient_boosting.hist.interactions import InteractionConstraints, read_interactions
from fastforest._learners.gradient_boosting.hist.parameters import DESCRIPTIONS, loss_name
from fastforest._learners.gradient_boosting.hist.state import History, HistState
from fastforest._learners.gradient_boosting.hist.stopping import (
    EarlyStopping,
    Measure,
    Validation,
    by_loss,
    by_scorer,
)
from fastforest._learners.gradient_boosting.loop import BoostingLoop
from fastforest._learners.gradient_boosting.losses import Floats, Loss
from fastforest._learners.gradient_boosting.model import BoostedModel
from fastforest._learners.gradient_boosting.rows import RowSubset, divide_rows, with_effects
from fastforest._learners.gradient_boosting.state import Boosting

# early_stopping="auto" holds out rows of a table larger than this.
LARGE_TABLE_ROWS = 10_000
TREE_PARAMETERS = (
    "max_depth",
    "max_leaf_nodes",
    "min_samples_leaf",
    "max_features",
    "monotonic_cst",
    "categorical_features",
    "n_jobs",
)


class BaseHistBoosting(BoostedModel):
    """What the classifier and the regressor share."""

    loss: Any
    learning_rate: float
    max_iter: int
    max_features: float
    interaction_cst: InteractionConstraints
    warm_start: bool
    early_stopping: bool | str
    scoring: Any
    validation_fraction: float | None
    n_iter_no_change: int
    tol: float
    verbose: int
    random_state: RandomStateLike

    _state_class = HistState
    _fitted: HistState
    _descriptions = DESCRIPTIONS
    # A table and its scores. Only the copy that a scorer is shown during `fit` has them.
    _known_scores: tuple[TableLike, Floats] | None = None

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: TableLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Make the rounds. If this fails or is interrupted, a model fitted earlier stays as it was.

        {parameters}

        Returns
        -------
        self
            The fitted model.
        """
        check_parameters(self, self._choices)
        validation = self._validation(X_val, y_val, sample_weight_val)
        earlier = self._fitted.resumed() if self.warm_start and self._state else None
        if earlier:
            self._check_warm_start()
        n_threads = resolve_threads(self.n_jobs)
        schema, values = self._read_table(X, earlier)
        target, classes = self._read_target(y, sample_weight, values.shape[0], earlier)
        loss = self._make_loss(loss_name(self.loss), sum(target.n_classes), n_threads)
        loss.check_target(target)

        is_large = validation is not None or values.shape[0] > LARGE_TABLE_ROWS
        stops_early = is_large if self.early_stopping == "auto" else bool(self.early_stopping)
        seed = earlier.boosting.seed if earlier else self._draw_seed()
        held_share = self.validation_fraction if stops_early and not validation else None
        training, held = divide_rows(values, target, held_share, seed, "early_stopping=False")
        effects, training, held = with_effects(schema, training, held, seed)
        if validation:
            held = validation.rows(effects.schema, classes, loss, n_threads)
        boosting = earlier.boosting if earlier else Boosting(loss.name, seed, loss.baseline(training.truth))
        loop = self._open_loop(effects, boosting, training, held, loss)

        begun = HistState(
            effects.schema,
            classes,
            NO_TREES,
            loop.rules.max_features,
            boosting=boosting,
            tree_parameters=earlier.tree_parameters if earlier else (),
            history=earlier.history._replace(is_on=False) if earlier else History(),
        )
        stopping = None
        if stops_early:
            measure = self._measure(loop, begun, (X, validation.X if validation else X))
            stopping = EarlyStopping(measure, begun.history, int(self.n_iter_no_change), float(self.tol))
        self._make_rounds(loop, stopping)
        return self._adopt(
            replace(_so_far(begun, loop), history=stopping.history() if stopping else begun.history)
        )

    def _validation(
        self, X: TableLike | None, y: ArrayLike | None, weights: ArrayLike | None
    ) -> Validation | None:
        if X is None and y is None and weights is None:
            return None
        if X is None or y is None:
            given = "X_val" if X is not None else "y_val" if y is not None else "sample_weight_val"
            lacking = "X_val" if X is None else "y_val"
            raise ValueError(f"{given} is provided, but {lacking} was not provided. Pass both, or neither.")
        if not self.early_stopping:
            raise ValueError(
                "X_val and y_val serve only early stopping. Set early_stopping=True, or omit them."
            )
        return Validation(X, y, weights)

    def _check_warm_start(self) -> None:
        if self.max_iter < self.n_iter_:
            raise ValueError(
                f"max_iter={self.max_iter} is fewer than the {self.n_iter_} rounds made. "
                "Raise it, or set warm_start=False to begin again."
            )
        self._check_same_loss(loss_name(self.loss))

    def _draw_seed(self) -> int:
        # With this draw, the rows that are held out are scikit-learn's.
        return int(check_random_state(self.random_state).randint(2**32 - 1, dtype=np.uint64))

    @property
    def _template(self) -> DecisionTreeRegressor:
        return DecisionTreeRegressor(**{name: getattr(self, name) for name in TREE_PARAMETERS})

    def _open_loop(
        self,
        effects: LevelEffects,
        boosting: Boosting,
        training: RowSubset,
        held: RowSubset | None,
        loss: Loss,
    ) -> BoostingLoop:
        schema, share, n_threads = effects.schema, float(self.max_features), resolve_threads(self.n_jobs)
        n_drawn = math.ceil(share * schema.n_columns)
        rules = replace(
            self._rules(schema, training.target, loss, newton=True),
            max_features=n_drawn,
            shuffle_features=n_drawn < schema.n_columns or (share < 1 and self.interaction_cst is not None),
            interactions=read_interactions(self.interaction_cst, schema, share),
        )
        start = boosting.baseline[:, np.newaxis]
        return BoostingLoop(
            boosting,
            start,
            training,
            held,
            effects,
            loss,
            rules,
            max_bins=self.max_bins,
            newton=True,
            subsample=1,
            n_threads=n_threads,
        )

    def _measure(self, loop: BoostingLoop, begun: HistState, tables: tuple[TableLike, TableLike]) -> Measure:
        if self.scoring == "loss":
            return by_loss(loop)
        from sklearn.metrics import check_scoring  # Slow to import, and seldom needed.

        def model_knowing(X: TableLike, scores: Floats) -> BaseHistBoosting:
            model = snapshot(self)._adopt(_so_far(begun, loop))
            model._known_scores = X, scores
            return model

        return by_scorer(loop, check_scoring(self, self.scoring), model_knowing, tables, begun.classes)

    def _make_rounds(self, loop: BoostingLoop, stopping: EarlyStopping | None) -> None:
        n_rounds, width = int(self.max_iter) - len(loop.rounds), loop.loss.width
        with progress_bar(self.verbose, n_rounds * width) as progress:
            for index in range(n_rounds):
                loop.add_round(float(self.learning_rate))
                if progress:
                    progress((index + 1) * width)
                if stopping and stopping.should_stop():
                    break

    def _scores(self, X: TableLike) -> Floats:
        if self._known_scores:
            if X is self._known_scores[0]:
                return self._known_scores[1]
            if not self._fitted.trees:
                return np.tile(self._fitted.boosting.baseline, (Table(X).n_rows, 1))
        return super()._scores(X)

    @property
    def n_iter_(self) -> int:
        """The number of rounds that were made. Early stopping can leave it below `max_iter`."""
        return len(self)

    @property
    def do_early_stopping_(self) -> bool:
        """Whether the fit could stop early."""
        return self._fitted.history.is_on

    @property
    def train_score_(self) -> NDArray[np.float64]:
        """Under early stopping, the training rows' score before any round and after each. Otherwise empty."""
        return np.array(self._fitted.history.train, np.float64)

    @property
    def validation_score_(self) -> NDArray[np.float64]:
        """The held-out rows' score before any round and after each. Empty if none were held out."""
        return np.array(self._fitted.history.validation, np.float64)

    def get_metadata_routing(self) -> Any:
        """Return the metadata requests. Where scikit-learn can request by default, they include `X_val`."""
        requests = super().get_metadata_routing()
        if hasattr(requests.fit, "add_auto_request"):  # From scikit-learn 1.10.
            requests.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        return requests


def _so_far(begun: HistState, loop: BoostingLoop) -> HistState:
    boosting = loop.model()
    return replace(
        begun, ensemble=Ensemble(boosting.trees) if boosting.trees else NO_TREES, boosting=boosting
    )
