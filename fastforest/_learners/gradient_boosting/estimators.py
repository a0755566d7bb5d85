"""Gradient boosting."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._estimator.checks import Choices
from fastforest._estimator.docs import ONE_OUTPUT_CLASS_WEIGHT, Descriptions
from fastforest._input.schema import TableLike
from fastforest._input.targets.weights import ClassWeight
from fastforest._learners.cart.monotonic import Constraints
from fastforest._learners.cart.parameters import CategoricalFeatures, RandomStateLike
from fastforest._learners.gradient_boosting.base import BaseBoosting
from fastforest._learners.gradient_boosting.losses import Loss, make_loss
from fastforest._learners.gradient_boosting.model import BoostedClassifier, BoostedRegressor
from fastforest._learners.gradient_boosting.parameters import CLASSIFIER_CHOICES, REGRESSOR_CHOICES
from fastforest._learners.gradient_boosting.peer_names import hinting


class GradientBoostingClassifier(BaseBoosting, BoostedClassifier):
    """A sum of small regression trees, each fitted to the gradient of the loss that the others leave.

    {parameters}

    Attributes
    ----------
    estimators_ : ndarray of DecisionTreeRegressor, of shape (n_estimators_, n_trees_per_iteration_)
        Views of the trees, whose values are not yet multiplied by the learning rate.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the gain of all splits.
    init_ : estimator or 'zero'
        What gives the scores before any tree.
    n_estimators_, n_trees_per_iteration_ : int
        The numbers of rounds that were kept, and of trees in each.
    oob_improvement_, oob_scores_ : ndarray of shape (n_estimators_,)
        With `subsample` below 1, each round's fall in out-of-bag loss, and that loss.
    oob_score_ : float
        The last of `oob_scores_`.
    train_score_ : ndarray of shape (n_estimators_,)
        The mean loss of each round's rows, after it.
    validation_score_ : ndarray of shape (n_estimators_,)
        That of the held-out rows, or NaN if there were none.
    {attributes}

    Examples
    --------
    >>> from fastforest import GradientBoostingClassifier
    >>> model = GradientBoostingClassifier().fit([[1], [2], [8], [9]], ["low", "low", "high", "high"])
    >>> model.predict([[3], [7]]).tolist()
    ['low', 'high']
    """

    _choices: ClassVar[Choices] = CLASSIFIER_CHOICES
    _descriptions: ClassVar[Descriptions] = {
        "class_weight": ONE_OUTPUT_CLASS_WEIGHT,
        "loss": (
            "{'log_loss', 'exponential'}",
            "What is minimised. 'exponential' is AdaBoost's loss, and needs two classes.",
        ),
    }

    @hinting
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

    def staged_decision_function(
        self, X: TableLike, *, offset: ArrayLike | None = None
    ) -> Iterator[NDArray[np.float64]]:
        """Compute the scores after each round.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows, n_trees_per_iteration_)
            Those of the rounds so far. As in scikit-learn, two classes have a column, not a flat array.
        """
        for scores in self._staged_scores(X, offset):
            yield np.ascontiguousarray(scores)


class GradientBoostingRegressor(BaseBoosting, BoostedRegressor):
    """A sum of small regression trees, each fitted to the gradient of the loss that the others leave.

    {parameters}

    Attributes
    ----------
    estimators_ : ndarray of DecisionTreeRegressor, of shape (n_estimators_, n_trees_per_iteration_)
        Views of the trees, whose values are not yet multiplied by the learning rate.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the gain of all splits.
    init_ : estimator or 'zero'
        What gives the scores before any tree.
    n_estimators_, n_trees_per_iteration_ : int
        The numbers of rounds that were kept, and of trees in each.
    oob_improvement_, oob_scores_ : ndarray of shape (n_estimators_,)
        With `subsample` below 1, each round's fall in out-of-bag loss, and that loss.
    oob_score_ : float
        The last of `oob_scores_`.
    train_score_ : ndarray of shape (n_estimators_,)
        The mean loss of each round's rows, after it.
    validation_score_ : ndarray of shape (n_estimators_,)
        That of the held-out rows, or NaN if there were none.
    {attributes}

    Examples
    --------
    >>> from fastforest import GradientBoostingRegressor
    >>> model = GradientBoostingRegressor().fit([[1], [2], [8], [9]], [10, 10, 20, 20])
    >>> model.predict([[3], [7]]).round(2).tolist()
    [10.0, 20.0]
    """

    _choices: ClassVar[Choices] = REGRESSOR_CHOICES
    _descriptions: ClassVar[Descriptions] = {
        "loss": (
            "{'squared_error', 'absolute_error', 'huber', 'quantile', 'poisson'}",
            "What is minimised. 'absolute_error' aims at the median and 'quantile' at the `alpha` quantile. "
            "'huber' is squared for small errors and absolute for large ones. 'poisson' is for counts and "
            "rates: it needs a target that is never negative, and predicts a positive mean.",
        ),
    }

    @hinting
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

    def _make_loss(self, name: str, n_classes: int, n_threads: int = 1) -> Loss:
        return make_loss(name, n_classes, float(self.alpha))
