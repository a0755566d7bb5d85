"""Gradient boosting with scikit-learn's parameters: what they mean to the fit, and its fitted attributes."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.specs import Target
from fastforest._estimator.threads import resolve_threads
from fastforest._input.schema import Schema
from fastforest._learners.cart.base import GROWTH_PARAMETERS
from fastforest._learners.cart.estimators import DecisionTreeRegressor
from fastforest._learners.cart.parameters import draw_seed
from fastforest._learners.gradient_boosting.fitting import Boosted
from fastforest._learners.gradient_boosting.loop import Settings
from fastforest._learners.gradient_boosting.losses import Loss
from fastforest._learners.gradient_boosting.start import constant_estimator


class BaseBoosting(Boosted):
    """What the gradient-boosted classifier and regressor share."""

    _recursion_base = "BaseGradientBoosting"
    _limit_name = "n_estimators"
    split_gain: str

    @property
    def _template(self) -> DecisionTreeRegressor:
        names = GROWTH_PARAMETERS - {"criterion"}
        return DecisionTreeRegressor(**{name: getattr(self, name) for name in names})

    def _draw_seed(self) -> int:
        return draw_seed(self.random_state)

    def _stops_early(self, target: Target, has_validation: bool) -> bool:
        return self.n_iter_no_change is not None

    def _settings(self, schema: Schema, target: Target, is_scored: bool) -> Settings:
        rules, newton = (
            self._template._tree_rules(schema, target, in_ensemble=True),
            self.split_gain == "newton",
        )
        # The exact builder refuses a cut that a constraint would clip, which costs accuracy.
        uses_histograms = bool(self.max_bins or rules.monotonic_cst)
        rules = replace(
            rules,
            criterion="gradients" if uses_histograms or newton or self.l2_regularization else "squared_error",
            shuffle_features=rules.max_features < schema.n_columns,
            l2_regularization=float(self.l2_regularization),
        )
        return Settings(
            rules,
            uses_histograms=uses_histograms,
            max_bins=self.max_bins,
            newton=newton,
            min_hessian=None,
            subsample=float(self.subsample),
            needs_loss=True,
            scores_bags=True,
            n_threads=resolve_threads(self.n_jobs),
        )

    @property
    def _loss(self) -> Loss:
        return self._make_loss(self._fitted.boosting.loss, sum(self._fitted.n_classes))

    @property
    def n_estimators_(self) -> int:
        """The number of rounds that were kept. Early stopping or a monitor can leave it below the limit."""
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
    def validation_score_(self) -> NDArray[np.float64]:
        """The weighted mean loss of the held-out rows after each round, or NaN if there were none."""
        return self._fitted.boosting.history("held_loss")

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
