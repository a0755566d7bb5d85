"""Bagging of any estimator."""

from functools import reduce
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.metaestimators import available_if

from fastforest._estimator.base import Classifier, Probabilities, Regressor
from fastforest._estimator.checks import BOOLEAN, NONE, Choices
from fastforest._estimator.docs import documented
from fastforest._estimator.snapshots import on_snapshot
from fastforest._input.schema import TableLike
from fastforest._input.targets.labels import Labels
from fastforest._input.targets.weights import ClassWeight
from fastforest._learners.bagging import members as bagging_members
from fastforest._learners.bagging.base import BaseBagging
from fastforest._learners.ensemble.members import ESTIMATOR
from fastforest._learners.ensemble.state import CLASSIFICATION_TREES, REGRESSION_TREES


def _members_decide(model: BaseBagging) -> bool:
    member = state.members[0] if (state := model._state) and not state.trees else model._template
    return hasattr(member, "decision_function")


class BaggingClassifier(BaseBagging, Classifier):
    """Copies of a classifier, each fitted on random rows and columns, whose probabilities are averaged.

    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import BaggingClassifier, C45Classifier
    >>> X, y = [[value] for value in range(20)], ["low"] * 10 + ["high"] * 10
    >>> BaggingClassifier(C45Classifier(), random_state=0).fit(X, y).predict([[2], [17]]).tolist()
    ['low', 'high']
    """

    _tree_classes = CLASSIFICATION_TREES
    _choices: ClassVar[Choices] = {"estimator": (ESTIMATOR, NONE), "bootstrap_features": (BOOLEAN,)}

    def _table_class_weight(self) -> ClassWeight | None:
        return self._template.class_weight if self._grows_trees else None

    def _callees(self) -> dict[str, str]:
        shares = "predict_proba" if hasattr(self._template, "predict_proba") else "predict"
        logs = "predict_log_proba" if hasattr(self._template, "predict_log_proba") else shares
        same = {name: name for name in ("fit", "decision_function")}
        return same | {"predict": shares, "predict_proba": shares, "predict_log_proba": logs}

    def _routed(self, caller: str, params: dict[str, Any]) -> dict[str, Any]:
        return self._route(caller, self._callees()[caller], params) if params else {}

    def predict(self, X: TableLike, **params: Any) -> Labels:
        """Predict each row's most probable class. A tie goes to the first in `classes_`.

        {sections}
        """
        state, routed = self._fitted, self._routed("predict", params)
        if not state.foreign:
            return super().predict(X)
        return state.classes[0].take(self._mean_answer(X, routed).argmax(axis=1))

    def predict_proba(self, X: TableLike, **params: Any) -> Probabilities:
        """Predict the members' mean class probabilities or, if they have none, their shares of the votes.

        {sections}
        """
        routed = self._routed("predict_proba", params)
        return self._mean_answer(X, routed) if self._fitted.foreign else super().predict_proba(X)

    def predict_log_proba(self, X: TableLike, **params: Any) -> Probabilities:
        """Predict the natural logarithms of the class probabilities.

        {sections}
        """
        state, routed = self._fitted, self._routed("predict_log_proba", params)
        if not state.foreign:
            return super().predict_log_proba(X)
        if all(hasattr(member, "predict_log_proba") for member in self):
            # The members' own logarithms tell apart probabilities that round to zero.
            logs = self._answers(X, bagging_members.log_shares(state.n_classes[0], routed))
            return reduce(np.logaddexp, logs) - np.log(len(self))
        with np.errstate(divide="ignore"):
            return np.log(self._mean_answer(X, routed))

    @available_if(_members_decide)
    @on_snapshot
    @documented
    def decision_function(self, X: TableLike, **params: Any) -> NDArray[np.float64]:
        """Average the members' `decision_function`. Present only if they have one.

        {parameters}

        Returns
        -------
        ndarray
            Of the shape that one member gives.
        """
        n_classes, routed = self._fitted.n_classes[0], self._routed("decision_function", params)
        for position, member in enumerate(self):
            if len(getattr(member, "classes_", range(n_classes))) < n_classes:
                raise ValueError(
                    f"Member {position} drew no row of some class, so its decision_function cannot be added "
                    "to the others'. Use predict_proba, or raise max_samples."
                )
        scores = self._answers(X, lambda member, own: member.decision_function(own, **routed))
        return reduce(np.add, scores) / len(self)

    @property
    def oob_decision_function_(self) -> NDArray[np.float64]:
        """Each training row's class probabilities from the trees that did not draw it; NaN if all did.

        With several outputs the shape is (n_rows, max_n_classes, n_outputs), padded with zeros.
        """
        return self._out_of_bag.predictions(self._fitted.n_classes)


class BaggingRegressor(BaseBagging, Regressor):
    """Copies of a regressor, each fitted on random rows and columns, whose predictions are averaged.

    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import BaggingRegressor
    >>> X, y = [[value] for value in range(40)], [1.0] * 20 + [5.0] * 20
    >>> BaggingRegressor(random_state=0).fit(X, y).predict([[2], [37]]).tolist()
    [1.0, 5.0]
    """

    _tree_classes = REGRESSION_TREES
    _choices: ClassVar[Choices] = BaggingClassifier._choices

    def predict(self, X: TableLike, **params: Any) -> NDArray[np.float64]:
        """Predict the target: the mean of the members' predictions.

        {sections}
        """
        routed = self._route("predict", "predict", params)
        if not self._fitted.foreign:
            return super().predict(X)
        values = self._mean_answer(X, routed)
        return values[:, 0] if values.shape[1] == 1 else values

    @property
    def oob_prediction_(self) -> NDArray[np.float64]:
        """Each training row's prediction from the trees that did not draw it; NaN if all did."""
        return self._out_of_bag.predictions(())
