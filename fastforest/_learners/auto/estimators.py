"""AutoForest: try some boosters and a forest by cross-validation, weigh them, and grow those that count."""

import math
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._engine.data.specs import check_heaviest
from fastforest._engine.predict.predictor import Ensemble
from fastforest._estimator.base import Classifier, Regressor
from fastforest._estimator.checks import Choices, check_parameters, number
from fastforest._input.containers.table import MAX_ROWS
from fastforest._input.schema import TableLike
from fastforest._input.targets.labels import Labels
from fastforest._input.targets.weights import count_units, eligible_rows, read_groups
from fastforest._learners.auto.fitting import fit_members
from fastforest._learners.auto.folds import Problem
from fastforest._learners.auto.members import make_plan
from fastforest._learners.bagged.out_of_bag import OutOfBag, score_out_of_bag
from fastforest._learners.cart.parameters import CategoricalFeatures, Constraints, RandomStateLike, draw_seed
from fastforest._learners.gradient_boosting.base import SumOfRounds, flat_if_one
from fastforest._learners.gradient_boosting.state import BoostingState
from fastforest._model.importances import pooled_importances
from fastforest._storage.records import any_value, array, field_table, integer

MAX_EFFORT = 10

OUT_OF_FOLD = field_table(
    "out_of_bag",
    lambda n_rows, values, score: OutOfBag(values, score),
    integer("n_rows", 1, MAX_ROWS).of(lambda estimate: len(estimate.values)),
    array(
        "values",
        np.float64,
        lambda known: known["n_rows"],
        lambda known: sum(map(len, known["classes"])) or 1,
    ),
    any_value("score").must(lambda score: type(score) is float, "its out-of-fold score is not a number"),
)


@dataclass(frozen=True, kw_only=True)
class AutoState(BoostingState):
    """The members' rounds end to end. A round's rate includes its member's weight."""

    out_of_bag: OutOfBag

    parts = (*BoostingState.parts, OUT_OF_FOLD)


class BaseAutoForest(SumOfRounds):
    """What the classifier and the regressor share."""

    effort: float
    monotonic_cst: Constraints
    _state_class: ClassVar[type[AutoState]] = AutoState
    _fitted: AutoState
    _growth_parameters = ("categorical_features", "monotonic_cst", "n_jobs")
    _choices: ClassVar[Choices] = {
        "effort": (
            number(f"a number above 0 and at most {MAX_EFFORT}", lambda value: 0 < value <= MAX_EFFORT),
        )
    }
    _descriptions = f"""
    effort : float
        Trades time for accuracy, from above 0 to {MAX_EFFORT}. More effort tries more members, and grows more
        trees at lower learning rates. Below 0.25 there is a single booster.
    groups : array-like of shape (n_rows,)
        A label of any type for each row, such as the subject that it was measured on. A group's rows are then
        held out together, so the model is chosen and scored for new groups.
    estimators_ : ndarray of DecisionTreeRegressor, of shape (n_rounds, n_scores)
        Views of all the members' trees. There is a score for each class of three or more, and otherwise one.
    estimator_weights_ : ndarray of shape (n_rounds,)
        The factor on the leaves of each row of `estimators_`.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the gain of all splits, with each tree counted by its weight.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        Each training row's out-of-fold probabilities.
    oob_prediction_ : ndarray of shape (n_rows,)
        Each training row's out-of-fold prediction.
    oob_score_ : float
        The accuracy or R² of the out-of-fold predictions.
    """

    # Unless asked for, routed groups are the splitter's alone, as they are with the forests.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    def __init__(
        self,
        *,
        effort: float = 1.0,
        categorical_features: CategoricalFeatures = "from_dtype",
        monotonic_cst: Constraints = None,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
    ) -> None:
        self._keep_parameters(locals())

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Choose and fit the model. If this fails or is interrupted, an earlier fit stays as it was.

        {sections: self}
        """
        check_parameters(self, self._choices)
        schema, values = self._read_table(X, None)
        target, classes = self._read_target(y, sample_weight, values.shape[0])
        n_rows, eligible = values.shape[0], eligible_rows(target.weights)
        check_heaviest(target.weights)
        numbered = read_groups(groups, n_rows, eligible)
        n_eligible, n_units = count_units(numbered, n_rows, eligible)
        if n_units == 1 < n_eligible:
            raise ValueError(
                "All the rows are in one group, so cross-validation has none to hold out. "
                "Give at least two groups, or leave groups out."
            )

        n_threads, seed = self._n_threads, draw_seed(self.random_state)
        rules = self._template._tree_rules(schema, target, in_ensemble=True)
        problem = Problem(schema, values, target, numbered, rules, n_units, n_threads)
        n_folds, members = make_plan(n_eligible, schema.n_features, problem.loss.n_fitted, float(self.effort))
        problem = replace(problem, n_folds=min(n_folds, n_units))
        schema, boosting, scores = fit_members(problem, members if n_units > 1 else [], seed, self.verbose)

        trees = Ensemble(boosting.trees)
        estimate = OutOfBag(np.full((n_rows, target.width), np.nan), math.nan)
        state = AutoState(schema, classes, trees, schema.n_columns, boosting=boosting, out_of_bag=estimate)
        if n_units > 1:
            predicted = state.aggregation.link.to_predictions(scores).reshape(n_rows, -1)
            state = replace(state, out_of_bag=score_out_of_bag(predicted, target, None))
        return self._adopt(state)

    @property
    def estimator_weights_(self) -> NDArray[np.float64]:
        """The factor on the leaves of each row of `estimators_`."""
        return self._fitted.boosting.history("rate")

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the gain of all splits. All zeros if the model found no signal.

        The measure is taken on the training rows, and flatters columns with many distinct values.
        """
        state = self._fitted
        return state.schema.by_column(pooled_importances(state.trees, state.aggregation.weights.tolist()))

    @property
    def oob_score_(self) -> float:
        """The unweighted score of the out-of-fold predictions, for the rows of positive weight."""
        return self._fitted.out_of_bag.score


class AutoForestClassifier(BaseAutoForest, Classifier):
    """A classifier that needs no tuning: a blend of boosters and extra trees, chosen by cross-validation.

    The result is one weighted sum of trees, whose probabilities are calibrated on rows that were held out.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastforest import AutoForestClassifier
    >>> X, y = [[row] for row in range(100)], ["low"] * 50 + ["high"] * 50
    >>> model = AutoForestClassifier().fit(X, y)
    >>> model.predict([[10], [90]]).tolist(), model.oob_score_ > 0.9
    (['low', 'high'], True)
    """

    def _table_class_weight(self) -> None:
        return None

    def decision_function(self, X: TableLike) -> NDArray[np.float64]:
        """Compute the scores, which are what SHAP values add up to.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            With two classes, the log odds of ``classes_[1]``. With more, a score for each class, whose
            softmax gives the probabilities.
        """
        return flat_if_one(self._mean_leaves(X))

    def predict(self, X: TableLike) -> Labels:
        """Predict each row's most probable class. A tie goes to the first in `classes_`.

        {sections: labels}
        """
        return self._fitted.labels(self._mean_leaves(X))

    def predict_proba(self, X: TableLike) -> NDArray[np.float64]:
        """Predict calibrated class probabilities.

        {sections: probabilities}
        """
        return self._fitted.aggregation.link.to_predictions(self._mean_leaves(X))

    @property
    def oob_decision_function_(self) -> NDArray[np.float64]:
        """Each training row's class probabilities, from members that were grown without its fold."""
        return self._fitted.out_of_bag.values


class AutoForestRegressor(BaseAutoForest, Regressor):
    """A regressor that needs no tuning: a blend of boosters and extra trees, chosen by cross-validation.

    The result is one weighted sum of trees, which minimises the squared error.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastforest import AutoForestRegressor
    >>> X, y = [[row] for row in range(100)], [10] * 50 + [20] * 50
    >>> AutoForestRegressor().fit(X, y).predict([[10], [90]]).round().tolist()
    [10.0, 20.0]
    """

    def predict(self, X: TableLike) -> NDArray[np.float64]:
        """Predict the mean of the target.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            The weighted sum of the trees.
        """
        return self._fitted.aggregation.link.to_predictions(self._mean_leaves(X))

    @property
    def oob_prediction_(self) -> NDArray[np.float64]:
        """Each training row's prediction, from members that were grown without its fold."""
        return self._fitted.out_of_bag.predictions(())
