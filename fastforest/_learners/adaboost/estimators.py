"""AdaBoost: SAMME for classes, and AdaBoost.R2 for numbers."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor

from fastforest._estimator.base import Classifier, Regressor
from fastforest._estimator.checks import Choices, one_of
from fastforest._estimator.docs import Descriptions
from fastforest._input.schema import TableLike
from fastforest._input.targets.labels import Labels
from fastforest._input.targets.weights import ClassWeight
from fastforest._learners.adaboost.base import BaseAdaBoost
from fastforest._learners.adaboost.weights import MemberScore, RowWeights
from fastforest._learners.cart.parameters import CategoricalFeatures, RandomStateLike
from fastforest._learners.ensemble.members import has_tags, takes_weights
from fastforest._learners.ensemble.state import CLASSIFICATION_TREES, REGRESSION_TREES
from fastforest._model.tables import row_blocks


class AdaBoostClassifier(Classifier, BaseAdaBoost):
    """SAMME: a weighted vote of classifiers, each fitted with more weight on the last one's mistakes.

    With two classes this is Freund and Schapire's AdaBoost.

    {parameters}

    Attributes
    ----------
    estimator_ : estimator
        An unfitted copy of the estimator that was boosted.
    estimators_ : tuple of estimators
        The members. There are fewer than `n_estimators` if one was perfect or no better than chance.
    estimator_errors_, estimator_weights_ : ndarray of shape (n_estimators,)
        Each member's weighted training error and its weight in the vote; 1 and 0 past the last member.
    feature_importances_ : ndarray of shape (n_columns,)
        The members' importances, averaged by their weight in the vote.
    {attributes}

    Examples
    --------
    No one threshold parts the middle from both ends, but a vote of three stumps does.

    >>> from fastforest import AdaBoostClassifier
    >>> X, y = [[1], [2], [3], [4], [5]], ["out", "out", "in", "in", "out"]
    >>> list(AdaBoostClassifier(n_estimators=3).fit(X, y).staged_score(X, y))
    [0.8, 0.8, 1.0]
    """

    _choices: ClassVar[Choices] = BaseAdaBoost._choices
    _tree_classes = CLASSIFICATION_TREES
    _default_depth = 1
    _descriptions: ClassVar[Descriptions] = {
        "estimator": (
            "estimator or None",
            "The classifier to boost, whose `fit` must take `sample_weight`. None is a tree of depth 1. Our "
            "own single trees are grown on a table that is ranked once, and only they can be saved by "
            "`save`.",
        ),
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        categorical_features: CategoricalFeatures = "from_dtype",
    ) -> None:
        self._keep_parameters(locals())

    def _table_class_weight(self) -> ClassWeight | None:
        return None  # The estimator's own is applied afresh in each round.

    def _check_estimator(self, template: Any, name: str) -> None:
        if has_tags(template) and is_regressor(template):
            raise ValueError(f"estimator is a {name}, which predicts numbers. Use AdaBoostRegressor.")
        if not takes_weights(template):
            raise ValueError(
                f"{name} doesn't support sample_weight, by which AdaBoost steers its members. "
                "Pass an estimator whose fit takes it."
            )

    def _reweight(
        self, weights: RowWeights, answers: NDArray[Any], y: NDArray[Any], n_classes: int
    ) -> MemberScore:
        return weights.samme_step(answers != y, n_classes, float(self.learning_rate))

    def _weak_start(self, score: MemberScore) -> MemberScore:
        raise ValueError(
            f"The first member is no better than chance: its weighted error is {score.error:.3g}. Boosting "
            "cannot start from one that is as bad as or worse than random. Pass a stronger estimator, such "
            "as DecisionTreeClassifier(max_depth=3), or check that X bears on y."
        )

    @staticmethod
    def _decision(scores: NDArray[np.float64]) -> NDArray[np.float64]:
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: TableLike) -> Labels:
        """Predict the class with the heaviest vote. A tie goes to the first in `classes_`.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.
        """
        (classes,), table = self._fitted.classes, self._encode(X)
        blocks = row_blocks(table, len(classes)) if self._fitted.rounds.algorithm else [table]
        codes = [self._scores(block).argmax(axis=1) for block in blocks]
        return classes.take(np.concatenate(codes))

    def decision_function(self, X: TableLike) -> NDArray[np.float64]:
        """Score each class: the weighted mean of 1 from its voters and -1 / (n_classes - 1) from the rest.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_classes), or (n_rows,) for two classes
            For two classes, the second's score less the first's, which lies in [-2, 2].
        """
        return self._decision(self._scores(self._encode(X)))

    def predict_proba(self, X: TableLike) -> NDArray[np.float64]:
        """Predict class probabilities: the softmax of the classes' scores divided by n_classes - 1.

        They rank rows well, but stay close to even. Calibrate them before reading them as chances.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            One column for each of `classes_`.
        """
        return self._fitted.aggregation.link.to_predictions(self._scores(self._encode(X)))

    def staged_decision_function(self, X: TableLike) -> Iterator[NDArray[np.float64]]:
        """Give `decision_function` for the first member, the first two, and so on.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows, n_classes), or (n_rows,) for two classes
            The scores at each stage.
        """
        for scores in self._staged_scores(X):
            yield self._decision(scores)

    def staged_predict(self, X: TableLike) -> Iterator[Labels]:
        """Give `predict` for the first member, the first two, and so on.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows,)
            The labels at each stage.
        """
        for scores in self._staged_scores(X):
            yield self._fitted.classes[0].take(scores.argmax(axis=1))

    def staged_predict_proba(self, X: TableLike) -> Iterator[NDArray[np.float64]]:
        """Give `predict_proba` for the first member, the first two, and so on.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows, n_classes)
            The probabilities at each stage.
        """
        for scores in self._staged_scores(X):
            yield self._fitted.aggregation.link.to_predictions(scores)


class AdaBoostRegressor(Regressor, BaseAdaBoost):
    """AdaBoost.R2: a weighted median of regressors, each fitted to a bootstrap that favours hard rows.

    {parameters}

    Attributes
    ----------
    estimator_ : estimator
        An unfitted copy of the estimator that was boosted.
    estimators_ : tuple of estimators
        The members. There are fewer than `n_estimators` if one was perfect or had a mean loss of a half.
    estimator_errors_, estimator_weights_ : ndarray of shape (n_estimators,)
        Each member's weighted mean loss and its weight in the median; 1 and 0 past the last member.
    feature_importances_ : ndarray of shape (n_columns,)
        The members' importances, averaged by their weight in the median.
    {attributes}

    Examples
    --------
    >>> from fastforest import AdaBoostRegressor
    >>> X, y = [[day] for day in range(40)], [10] * 20 + [70] * 20
    >>> AdaBoostRegressor(random_state=0).fit(X, y).predict([[4], [36]]).tolist()
    [10.0, 70.0]
    """

    _choices: ClassVar[Choices] = {
        **BaseAdaBoost._choices,
        "loss": (one_of("linear", "square", "exponential"),),
    }
    _tree_classes = REGRESSION_TREES
    _default_depth = 3
    _descriptions: ClassVar[Descriptions] = {
        "estimator": (
            "estimator or None",
            "The regressor to boost. None is a tree of depth 3. Our own single trees are grown on a table "
            "that is ranked once, and only they can be saved by `save`.",
        ),
        "loss": (
            "{'linear', 'square', 'exponential'}",
            "A row's loss, from its absolute error e as a share of the largest: e, its square, or 1 - "
            "exp(-e).",
        ),
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: RandomStateLike = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        categorical_features: CategoricalFeatures = "from_dtype",
    ) -> None:
        self._keep_parameters(locals())

    def _check_estimator(self, template: Any, name: str) -> None:
        if has_tags(template) and is_classifier(template):
            raise ValueError(f"estimator is a {name}, which predicts classes. Use AdaBoostClassifier.")

    def _reweight(
        self, weights: RowWeights, answers: NDArray[Any], y: NDArray[Any], n_classes: int
    ) -> MemberScore:
        return weights.r2_step(answers - y, self.loss, float(self.learning_rate))

    def _weak_start(self, score: MemberScore) -> MemberScore:
        # Losses are relative to the member's worst row, so a good one with even errors can be at a half.
        return MemberScore(score.error, 1.0)

    def predict(self, X: TableLike) -> NDArray[np.float64]:
        """Predict the weighted median of the members' predictions.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            The predictions.
        """
        return self._scores(self._encode(X))[:, 0]

    def staged_predict(self, X: TableLike) -> Iterator[NDArray[np.float64]]:
        """Give `predict` for the first member, the first two, and so on.

        {parameters}

        Yields
        ------
        ndarray of shape (n_rows,)
            The predictions at each stage.
        """
        for scores in self._staged_scores(X):
            yield scores[:, 0]
