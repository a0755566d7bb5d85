"""Gradient boosting with the parameters of scikit-learn's GradientBoostingClassifier and its regressor."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.specs import Target
from fastforest._estimator.dependence import RECURSIVE_WITHOUT_INIT
from fastforest._input.schema import Schema
from fastforest._input.targets.weights import ClassWeight
from fastforest._learners.cart.estimators import GROWTH_PARAMETERS
from fastforest._learners.cart.parameters import CategoricalFeatures, Constraints, RandomStateLike
from fastforest._learners.gradient_boosting.base import Boosted, BoostedClassifier, BoostedRegressor
from fastforest._learners.gradient_boosting.loop import Settings
from fastforest._learners.gradient_boosting.losses import Loss, Multinomial, make_loss
from fastforest._learners.gradient_boosting.parameters import (
    CLASSIFIER_CHOICES,
    REGRESSOR_CHOICES,
    with_keyword_hints,
)
from fastforest._learners.gradient_boosting.rows import constant_estimator


class BaseBoosting(Boosted):
    """What the gradient-boosted classifier and regressor share."""

    _recursion_base = RECURSIVE_WITHOUT_INIT
    _limit_name = "n_estimators"
    _growth_parameters = GROWTH_PARAMETERS - {"criterion"}
    split_gain: str
    _descriptions = """
    estimators_ : ndarray of DecisionTreeRegressor, of shape (n_estimators_, n_trees_per_iteration_)
        Views of the trees, whose values are not yet multiplied by the learning rate.
    init_ : estimator or 'zero'
        What gives the scores before any tree.
    oob_improvement_ : ndarray of shape (n_estimators_,)
        With `subsample` below 1, each round's fall in out-of-bag loss.
    oob_scores_ : ndarray of shape (n_estimators_,)
        With `subsample` below 1, each round's out-of-bag loss.
    oob_score_ : float
        The last of `oob_scores_`.
    train_score_ : ndarray of shape (n_estimators_,)
        The mean loss of each round's rows, after it.
    validation_score_ : ndarray of shape (n_estimators_,)
        The mean loss of the held-out rows after each round, or NaN if there were none.
    """

    def _stops_early(self, target: Target, has_validation: bool) -> bool:
        return self.n_iter_no_change is not None

    def _settings(self, schema: Schema, target: Target, is_scored: bool) -> Settings:
        rules = self._template._tree_rules(schema, target, in_ensemble=True)
        newton = self.split_gain == "newton"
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
            self.max_bins,
            float(self.subsample),
            self._n_threads,
            uses_histograms=uses_histograms,
            newton=newton,
            needs_loss=True,
            scores_bags=True,
        )

    def _loss_for(self, target: Target) -> Loss:
        loss = self._make_loss(self.loss, sum(target.n_classes))
        if isinstance(loss, Multinomial):
            loss.shortens_steps = True
        return loss

    def _make_loss(self, name: str, n_classes: int) -> Loss:
        return make_loss(name, n_classes, float(getattr(self, "alpha", 0.0)), self._n_threads)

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


class GradientBoostingClassifier(BaseBoosting, BoostedClassifier):
    """A sum of small regression trees, each fitted to the gradient of the loss that the others leave.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastforest import GradientBoostingClassifier
    >>> model = GradientBoostingClassifier().fit([[1], [2], [8], [9]], ["low", "low", "high", "high"])
    >>> model.predict([[3], [7]]).tolist()
    ['low', 'high']
    """

    _choices = CLASSIFIER_CHOICES
    _descriptions = """
    loss : {'log_loss', 'exponential'}
        What is minimised. 'exponential' is AdaBoost's loss, and needs two classes.
    """

    @with_keyword_hints
    def __init__(
        self,
        *,
        loss: str = "log_loss",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "squared_error",
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: RandomStateLike = None,
        max_features: float | str | None = None,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        split_gain: str = "squared_error",
        max_bins: int | None = None,
        l2_regularization: float = 0.0,
        monotonic_cst: Constraints = None,
        class_weight: ClassWeight | None = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())


class GradientBoostingRegressor(BaseBoosting, BoostedRegressor):
    """A sum of small regression trees, each fitted to the gradient of the loss that the others leave.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastforest import GradientBoostingRegressor
    >>> model = GradientBoostingRegressor().fit([[1], [2], [8], [9]], [10, 10, 20, 20])
    >>> model.predict([[3], [7]]).round(2).tolist()
    [10.0, 20.0]
    """

    _choices = REGRESSOR_CHOICES
    _descriptions = """
    loss : {'squared_error', 'absolute_error', 'huber', 'quantile', 'poisson'}
        What is minimised. 'absolute_error' aims at the median and 'quantile' at the `alpha` quantile. 'huber'
        is squared for small errors and absolute for large ones. 'poisson' is for counts and rates: it needs a
        target that is never negative, and predicts a positive mean.
    """

    @with_keyword_hints
    def __init__(
        self,
        *,
        loss: str = "squared_error",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "squared_error",
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: RandomStateLike = None,
        max_features: float | str | None = None,
        alpha: float = 0.9,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        split_gain: str = "squared_error",
        max_bins: int | None = None,
        l2_regularization: float = 0.0,
        monotonic_cst: Constraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())
