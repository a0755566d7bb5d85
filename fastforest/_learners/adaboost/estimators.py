"""AdaBoost: SAMME for classes, and AdaBoost.R2 for numbers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import is_classifier, is_regressor

from fastforest._engine.data.specs import Target
from fastforest._engine.predict.predictor import Ensemble
from fastforest._estimator.base import Classifier, Regressor
from fastforest._estimator.checks import ABOVE_ZERO, NONE, Choices, check_parameters, one_of
from fastforest._estimator.snapshots import cached_view
from fastforest._estimator.state import NO_TREES
from fastforest._input.columns.learning import lists_columns
from fastforest._input.schema import TableLike, match_table
from fastforest._input.targets.labels import Labels
from fastforest._input.targets.weights import ClassWeight
from fastforest._learners.adaboost.members import (
    FitMember,
    RowWeights,
    fit_clone,
    member_answers,
    tree_fitter,
)
from fastforest._learners.adaboost.state import AdaBoostRounds, AdaBoostState
from fastforest._learners.cart.parameters import CategoricalFeatures, RandomStateLike, draw_seed
from fastforest._learners.ensemble.base import (
    ESTIMATOR,
    MetaEnsemble,
    has_tags,
    member_seed,
    progress_bar,
    takes_weights,
)
from fastforest._learners.ensemble.state import ForeignMembers
from fastforest._model.importances import importances
from fastforest._model.tables import by_rows, row_blocks


class BaseAdaBoost(MetaEnsemble):
    """What SAMME and AdaBoost.R2 share."""

    learning_rate: float
    loss: str  # The regressor's alone.

    _several_outputs = False
    _state_class = AdaBoostState
    _fitted: AdaBoostState
    _choices: ClassVar[Choices] = {"estimator": (ESTIMATOR, NONE), "learning_rate": (ABOVE_ZERO,)}
    _descriptions = """
    n_estimators : int
        The most members. A perfect or too weak one ends boosting sooner.
    learning_rate : float
        A factor on each member's weight, and so on how far the rows' weights move. A lower one needs more
        members.
    categorical_features : 'from_dtype', array-like or None
        Names, indices or a boolean mask of the columns, such as integer codes, to treat as categories besides
        those of text or category type. They replace the estimator's own.
    estimator_ : estimator
        An unfitted copy of the estimator that was boosted.
    feature_importances_ : ndarray of shape (n_columns,)
        The members' importances, averaged by `estimator_weights_`.
    """

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit members in turn, until there are `n_estimators` or one is perfect or too weak.

        If this fails or is interrupted, a model fitted earlier stays as it was.

        {sections: self}
        """
        check_parameters(self, self._choices)
        self._check_estimator()
        schema, table = self._read_table(X, None)
        target, classes = self._read_target(y, sample_weight, table.shape[0])
        if self._grows_trees:
            grow, schema, rules = tree_fitter(self._template, schema, table, target, classes, self._n_threads)
            trees, rounds = self._boost(grow, target, rules.algorithm)
            state = AdaBoostState(schema, classes, Ensemble(trees), rules.max_features, rounds=rounds)
        else:
            fit = partial(fit_clone, self._marked_clone(self._template), table, target, classes)
            members, rounds = self._boost(fit, target, None)
            foreign = ForeignMembers(members, target.width)
            state = AdaBoostState(schema, classes, NO_TREES, schema.n_columns, foreign=foreign, rounds=rounds)
        has_weight = _weighted_classes(target)
        return self._adopt(state if has_weight.all() else replace(state, absent=~has_weight))

    def _check_estimator(self) -> None:
        template, name = self._template, type(self._template).__name__
        if self._grows_trees:
            check_parameters(template, template._choices)
        elif is_classifier(self) and has_tags(template) and is_regressor(template):
            raise ValueError(f"estimator is a {name}, which predicts numbers. Use AdaBoostRegressor.")
        elif is_regressor(self) and has_tags(template) and is_classifier(template):
            raise ValueError(f"estimator is a {name}, which predicts classes. Use AdaBoostClassifier.")
        elif is_classifier(self) and not takes_weights(template):
            raise ValueError(
                f"{name} doesn't support sample_weight, by which AdaBoost steers its members. "
                "Pass an estimator whose fit takes it."
            )
        elif lists_columns(self.categorical_features) and "categorical_features" not in template.get_params():
            raise ValueError(
                f"categorical_features is set, but {name} has no such parameter. Leave it out, and encode "
                "those columns in a pipeline."
            )

    def _boost(
        self, fit_member: FitMember, target: Target, algorithm: str | None
    ) -> tuple[tuple[Any, ...], AdaBoostRounds]:
        seed, n_planned = draw_seed(self.random_state), int(self.n_estimators)
        # C4.5 reads weights as numbers of rows.
        weights = RowWeights(target.weights, len(target.values), keep_total=algorithm == "c45")
        y: NDArray[Any] = target.values[:, 0]
        n_classes, rate = int(_weighted_classes(target).sum()), float(self.learning_rate)
        kept: list[tuple[Any, float, float]] = []
        with progress_bar(self.verbose, n_planned) as progress:
            for index in range(n_planned):
                member, answers = fit_member(weights, member_seed(seed, index))
                if n_classes:
                    error, weight = weights.samme_step(answers != y, n_classes, rate)
                else:
                    error, weight = weights.r2_step(answers - y, self.loss, rate)
                if weight is None and n_classes and not kept:
                    raise ValueError(
                        f"The first member is no better than chance: its weighted error is {error:.3g}. "
                        "Boosting cannot start from one that is as bad as or worse than random. Pass a "
                        "stronger estimator, such as DecisionTreeClassifier(max_depth=3), or check that X "
                        "bears on y."
                    )
                # A first regressor is always kept. Losses are relative to its worst row, so a good one with
                # even errors can be at a half.
                if weight or not kept:
                    kept.append((member, weight or 1.0, error))
                if weight is None or error == 0:
                    break
                if progress:
                    progress(index + 1)
        members, member_weights, errors = zip(*kept, strict=True)
        return members, AdaBoostRounds(seed, np.array(member_weights), np.array(errors), n_planned, algorithm)

    def _encode(self, X: TableLike) -> Any:
        """Return a later table as the members take it."""
        state = self._fitted
        if state.foreign:
            return match_table(state.schema, X)
        return by_rows(state.encode(X, self._n_threads))

    def _answers(self, table: Any) -> Iterator[NDArray[Any]]:
        """Yield each member's class codes or numbers for an encoded table."""
        if self._fitted.foreign:
            return (member_answers(member, table, self._fitted.classes) for member in self.estimators_)
        return self._fitted.aggregation.answers(table, self._n_threads)

    def _scores(self, table: Any) -> NDArray[np.float64]:
        if self._fitted.foreign:
            return self._fitted.aggregation.combine(self._answers(table), table.shape[0])
        return self._fitted.aggregation.scores(table, self._n_threads)

    def _staged_scores(self, X: TableLike) -> Iterator[NDArray[np.float64]]:
        table = self._encode(X)
        return self._fitted.aggregation.combine_staged(self._answers(table), table.shape[0])

    def staged_score(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[float]:
        """Give `score` for the first member, the first two, and so on.

        {parameters}

        Yields
        ------
        float
            The accuracy, or R², at each stage.
        """
        for predicted in self.staged_predict(X):
            yield self._score_of(predicted, y, sample_weight)

    @property
    def estimator_(self) -> Any:
        """An unfitted copy of the estimator that was boosted."""
        return self._tree_template(self._fitted)

    @property
    @cached_view
    def estimators_(self) -> tuple[Any, ...]:
        """The fitted members. Our own trees are views: nothing done to them changes the model."""
        if self._fitted.foreign:
            return self._fitted.members
        return tuple(self._fitted_trees(self._fitted.rounds.seed, self._fitted.classes))

    @property
    def estimator_weights_(self) -> NDArray[np.float64]:
        """Each member's weight in the vote, then a zero for each round that was not needed."""
        return self._padded(self._fitted.rounds.estimator_weights, 0.0)

    @property
    def estimator_errors_(self) -> NDArray[np.float64]:
        """Each member's weighted training error, then a one for each round that was not needed."""
        return self._padded(self._fitted.rounds.errors, 1.0)

    def _padded(self, figures: NDArray[np.float64], filler: float) -> NDArray[np.float64]:
        return np.pad(figures, (0, self._fitted.rounds.n_planned - len(figures)), constant_values=filler)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """The members' importances, averaged by their weight in the vote, leaving out any with no split."""
        state, rounds = self._fitted, self._fitted.rounds
        if state.foreign:
            shares = (np.asarray(member.feature_importances_) for member in self.estimators_)
        else:
            shares = (state.schema.by_column(importances([tree])) for tree in state.ensemble.trees)
        total = np.zeros(state.schema.n_columns)
        for estimator_weight, own in zip(rounds.estimator_weights, shares, strict=True):
            total += estimator_weight * own
        return total / total.sum() if total.any() else total


def _weighted_classes(target: Target) -> NDArray[np.bool_]:
    """Mark the classes that a member could guess: one whose rows have no weight might as well be absent."""
    if not target.n_classes:
        return np.empty(0, bool)
    return np.bincount(target.values[:, 0], target.weights, target.width) > 0


class AdaBoostClassifier(BaseAdaBoost, Classifier):
    """SAMME: a weighted vote of classifiers, each fitted with more weight on the last one's mistakes.

    With two classes this is Freund and Schapire's AdaBoost.

    {parameters}

    {attributes}
    estimators_ : tuple of estimators
        The members. There are fewer than `n_estimators` if one was perfect or no better than chance.
    estimator_errors_, estimator_weights_ : ndarray of shape (n_estimators,)
        Each member's weighted training error and its weight in the vote; 1 and 0 past the last member.

    Examples
    --------
    No one threshold separates the middle from both ends, but a vote of three stumps does.

    >>> from fastforest import AdaBoostClassifier
    >>> X, y = [[1], [2], [3], [4], [5]], ["out", "out", "in", "in", "out"]
    >>> list(AdaBoostClassifier(n_estimators=3).fit(X, y).staged_score(X, y))
    [0.8, 0.8, 1.0]
    """

    _default_depth = 1
    _descriptions = """
    estimator : estimator or None
        The classifier to boost, whose `fit` must take `sample_weight`. None is a tree of depth 1. Our own
        single trees are grown on a table that is ranked once, and only they can be saved by `save`.
    """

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

    @staticmethod
    def _decision(scores: NDArray[np.float64]) -> NDArray[np.float64]:
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: TableLike) -> Labels:
        """Predict the class with the heaviest vote. A tie goes to the first in `classes_`.

        {sections: labels}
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

        {sections: probabilities}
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
        yield from map(self._decision, self._staged_scores(X))

    def staged_predict(self, X: TableLike) -> Iterator[Labels]:
        """Give `predict` for the first member, the first two, and so on.

        {sections: labels}
        """
        for scores in self._staged_scores(X):
            yield self._fitted.classes[0].take(scores.argmax(axis=1))

    def staged_predict_proba(self, X: TableLike) -> Iterator[NDArray[np.float64]]:
        """Give `predict_proba` for the first member, the first two, and so on.

        {sections: probabilities}
        """
        yield from map(self._fitted.aggregation.link.to_predictions, self._staged_scores(X))


class AdaBoostRegressor(BaseAdaBoost, Regressor):
    """AdaBoost.R2: a weighted median of regressors, each fitted to a bootstrap that favours hard rows.

    {parameters}

    {attributes}
    estimators_ : tuple of estimators
        The members. There are fewer than `n_estimators` if one was perfect or had a mean loss of a half.
    estimator_errors_, estimator_weights_ : ndarray of shape (n_estimators,)
        Each member's weighted mean loss and its weight in the median; 1 and 0 past the last member.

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
    _default_depth = 3
    _descriptions = """
    estimator : estimator or None
        The regressor to boost. None is a tree of depth 3. Our own single trees are grown on a table that is
        ranked once, and only they can be saved by `save`.
    loss : {'linear', 'square', 'exponential'}
        A row's loss, from its absolute error e as a share of the largest: e, its square, or 1 - exp(-e).
    """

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
