"""Histogram boosting: what its parameters mean to the fit, and its own fitted attributes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from fastforest._engine.data.specs import Target
from fastforest._estimator.checks import is_function
from fastforest._estimator.threads import resolve_threads
from fastforest._input.schema import Schema
from fastforest._learners.cart.estimators import DecisionTreeRegressor
from fastforest._learners.gradient_boosting.custom_loss import CustomLoss
from fastforest._learners.gradient_boosting.fitting import Boosted
from fastforest._learners.gradient_boosting.hist.interactions import InteractionConstraints, read_interactions
from fastforest._learners.gradient_boosting.hist.parameters import DESCRIPTIONS, loss_name
from fastforest._learners.gradient_boosting.loop import Settings
from fastforest._learners.gradient_boosting.losses import CUSTOM, Loss, Stack, usual_loss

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


class BaseHistBoosting(Boosted):
    """What the classifier and the regressor share."""

    _limit_name = "max_iter"
    _descriptions = DESCRIPTIONS
    max_features: float
    colsample_bytree: float
    l1_regularization: float
    min_child_weight: float | None
    min_split_gain: float
    interaction_cst: InteractionConstraints
    early_stopping: bool | str
    scoring: Any

    @property
    def _template(self) -> DecisionTreeRegressor:
        return DecisionTreeRegressor(**{name: getattr(self, name) for name in TREE_PARAMETERS})

    def _draw_seed(self) -> int:
        # With this draw, the rows that are held out are scikit-learn's.
        return int(check_random_state(self.random_state).randint(2**32 - 1, dtype=np.uint64))

    def _stops_early(self, target: Target, has_validation: bool) -> bool:
        if self.early_stopping != "auto" or has_validation:
            return bool(self.early_stopping)
        y = target.values[slice(None) if target.weights is None else target.weights > 0, 0]
        if len(y) <= LARGE_TABLE_ROWS or not (target.n_classes and self.validation_fraction):
            return len(y) > LARGE_TABLE_ROWS
        # Many scorers fail unless every class is among the held-out rows.
        share = self.validation_fraction / (len(y) if self.validation_fraction >= 1 else 1)
        return self.scoring == "loss" or bool(share * np.unique(y, return_counts=True)[1].min() >= 1)

    def _loss_for(self, target: Target) -> Loss:
        name, n_classes, n_threads = loss_name(self.loss), sum(target.n_classes), resolve_threads(self.n_jobs)
        if name == CUSTOM and not is_function(self.loss):
            raise ValueError(
                "loss is 'custom', since a model file holds no function. Set loss to yours again."
            )
        standard = usual_loss(n_classes) if name == CUSTOM else name
        loss, *others = (self._make_loss(standard, n_classes, n_threads) for _ in target.values.T)
        if others and isinstance(loss, Stack):
            raise ValueError("y has several outputs, and quantile is a list. Fit a model for each output.")
        loss = Stack([loss, *others], shares_target=False) if others else loss
        return CustomLoss(self.loss, loss) if name == CUSTOM else loss

    def _settings(self, schema: Schema, target: Target, is_scored: bool) -> Settings:
        rules = replace(
            self._template._tree_rules(schema, target, in_ensemble=True),
            criterion="gradients",
            max_features=math.ceil(self.max_features * schema.n_columns),
            drawn_share=float(self.max_features),
            tree_share=float(self.colsample_bytree),
            interactions=read_interactions(self.interaction_cst, schema),
            l1_regularization=float(self.l1_regularization),
            l2_regularization=float(self.l2_regularization),
            min_gain=float(self.min_split_gain),
        )
        return Settings(
            rules,
            uses_histograms=True,
            max_bins=self.max_bins,
            newton=True,
            min_hessian=None if self.min_child_weight is None else float(self.min_child_weight),
            subsample=float(self.subsample),
            needs_loss=is_scored or bool(self.verbose),
            scores_bags=False,
            n_threads=resolve_threads(self.n_jobs),
        )

    @property
    def n_iter_(self) -> int:
        """The number of rounds that were kept. Early stopping can leave it below `max_iter`."""
        return len(self)

    @property
    def do_early_stopping_(self) -> bool:
        """Whether the fit could stop early."""
        return self._fitted.history.is_on

    @property
    def train_score_(self) -> NDArray[np.float64]:
        """The training rows' score before any round and after each, under early stopping or with `X_val`."""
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
