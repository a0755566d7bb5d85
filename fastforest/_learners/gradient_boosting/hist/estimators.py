"""Histogram boosting."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._estimator.checks import Choices, check_parameter
from fastforest._estimator.docs import ONE_OUTPUT_CLASS_WEIGHT, Descriptions
from fastforest._input.schema import TableLike
from fastforest._input.targets.weights import ClassWeight
from fastforest._learners.cart.monotonic import Constraints
from fastforest._learners.cart.parameters import CategoricalFeatures, RandomStateLike
from fastforest._learners.gradient_boosting.hist.base import BaseHistBoosting
from fastforest._learners.gradient_boosting.hist.interactions import InteractionConstraints
from fastforest._learners.gradient_boosting.hist.parameters import (
    CLASSIFIER_CHOICES,
    OWN_LOSS,
    REGRESSOR_CHOICES,
)
from fastforest._learners.gradient_boosting.losses import Loss, Stack, UnscaledMultinomial, make_loss
from fastforest._learners.gradient_boosting.model import BoostedClassifier, BoostedRegressor
from fastforest._learners.gradient_boosting.peer_names import hinting


class HistGradientBoostingClassifier(BaseHistBoosting, BoostedClassifier):
    """Gradient boosting for large tables: Newton steps, on trees grown best first from binned columns.

    {parameters}

    Attributes
    ----------
    do_early_stopping_ : bool
        Whether the fit could stop early.
    estimators_ : ndarray of DecisionTreeRegressor, of shape (n_iter_, n_trees_per_iteration_)
        Views of the trees, whose values are not yet multiplied by the learning rate.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the gain of all splits.
    n_iter_, n_trees_per_iteration_ : int
        The numbers of rounds that were kept, and of trees in each.
    train_score_, validation_score_ : ndarray of shape (n_iter_ + 1,)
        Under early stopping or with `X_val`, the scores before any round and after each. Higher is better.
    {attributes}

    Examples
    --------
    >>> from fastforest import HistGradientBoostingClassifier
    >>> X, y = [[row] for row in range(100)], ["low"] * 50 + ["high"] * 50
    >>> HistGradientBoostingClassifier().fit(X, y).predict([[10], [90]]).tolist()
    ['low', 'high']
    """

    _choices: ClassVar[Choices] = CLASSIFIER_CHOICES
    _descriptions: ClassVar[Descriptions] = {
        "class_weight": ONE_OUTPUT_CLASS_WEIGHT,
        "loss": (
            "'log_loss' or callable",
            f"What is minimised. {OWN_LOSS} There y holds indices into `classes_`, and the scores give "
            "probabilities as the log loss's do.",
        ),
    }

    @hinting
    def __init__(
        self,
        loss: Any = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: float = 20,
        l2_regularization: float = 0.0,
        l1_regularization: float = 0.0,
        min_child_weight: float | None = None,
        min_split_gain: float = 0.0,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        max_features: float = 1.0,
        max_bins: int | None = 255,
        categorical_features: CategoricalFeatures = "from_dtype",
        monotonic_cst: Constraints = None,
        interaction_cst: InteractionConstraints = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: str | Callable[..., float] | None = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: RandomStateLike = None,
        class_weight: ClassWeight | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _make_loss(self, name: str, n_classes: int, n_threads: int = 1) -> Loss:
        if n_classes > 2:
            return UnscaledMultinomial(n_classes, 0.0, n_threads)
        return super()._make_loss(name, n_classes, n_threads)

    def staged_decision_function(
        self, X: TableLike, *, offset: ArrayLike | None = None
    ) -> Iterator[NDArray[np.float64]]:
        """Compute the scores after each round.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            What `decision_function` would give with the rounds so far.
        """
        for scores in self._staged_scores(X, offset):
            yield scores[:, 0] if scores.shape[1] == 1 else np.ascontiguousarray(scores)


class HistGradientBoostingRegressor(BaseHistBoosting, BoostedRegressor):
    """Gradient boosting for large tables: Newton steps, on trees grown best first from binned columns.

    {parameters}

    Attributes
    ----------
    do_early_stopping_ : bool
        Whether the fit could stop early.
    estimators_ : ndarray of DecisionTreeRegressor, of shape (n_iter_, n_trees_per_iteration_)
        Views of the trees, whose values are not yet multiplied by the learning rate.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the gain of all splits.
    n_iter_, n_trees_per_iteration_ : int
        The numbers of rounds that were kept, and of trees in each.
    train_score_, validation_score_ : ndarray of shape (n_iter_ + 1,)
        Under early stopping or with `X_val`, the scores before any round and after each. Higher is better.
    {attributes}

    Examples
    --------
    >>> from fastforest import HistGradientBoostingRegressor
    >>> X, y = [[row] for row in range(100)], [10] * 50 + [20] * 50
    >>> HistGradientBoostingRegressor().fit(X, y).predict([[10], [90]]).round(2).tolist()
    [10.0, 20.0]
    """

    quantile: Any
    power: float

    _several_outputs = True
    _choices: ClassVar[Choices] = REGRESSOR_CHOICES
    _descriptions: ClassVar[Descriptions] = {
        "loss": (
            "{'squared_error', 'absolute_error', 'huber', 'quantile', 'poisson', 'gamma', 'tweedie'} "
            "or callable",
            "What is minimised. 'absolute_error' aims at the median, and 'quantile' at `quantile`. 'huber' "
            "is squared for small errors and absolute for large ones. The last three predict a positive "
            "mean: 'poisson' of counts and rates, 'gamma' of amounts above zero, and 'tweedie' of amounts "
            f"that are often zero. {OWN_LOSS} `predict` then gives the score itself.",
        ),
    }

    @hinting
    def __init__(
        self,
        loss: Any = "squared_error",
        *,
        quantile: float | Sequence[float] | None = None,
        power: float = 1.5,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: float = 20,
        l2_regularization: float = 0.0,
        l1_regularization: float = 0.0,
        min_child_weight: float | None = None,
        min_split_gain: float = 0.0,
        subsample: float = 1.0,
        colsample_bytree: float = 1.0,
        max_features: float = 1.0,
        max_bins: int | None = 255,
        categorical_features: CategoricalFeatures = "from_dtype",
        monotonic_cst: Constraints = None,
        interaction_cst: InteractionConstraints = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: str | Callable[..., float] | None = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _make_loss(self, name: str, n_classes: int, n_threads: int = 1) -> Loss:
        if np.ndim(self.quantile) and self.loss != "quantile":
            raise ValueError(f"quantile is a list, which needs loss='quantile', but loss is {self.loss!r}.")
        parameter = {"quantile": "quantile", "huber": "quantile", "tweedie": "power"}.get(name)
        # One of scikit-learn's loss objects has its own value.
        value = parameter and getattr(getattr(self.loss, "closs", self), parameter)
        if name == "quantile" and value is None:
            raise ValueError("loss='quantile' needs a quantile. Set it, as in quantile=0.9.")
        if parameter is None or value is None:
            return super()._make_loss(name, n_classes, n_threads)
        check_parameter(parameter, value, self._choices)
        if not np.ndim(value):
            return make_loss(name, n_classes, float(value))
        return Stack([make_loss(name, n_classes, float(level)) for level in value], shares_target=True)
