"""The base of all estimators, and what sets a classifier apart from a regressor."""

import os
from abc import ABCMeta, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from fastforest._engine.specs import Target
from fastforest._estimator.checks import MAPPING, NONE, Choices, one_of
from fastforest._estimator.docs import documented
from fastforest._estimator.state import FittedState
from fastforest._estimator.threads import resolve_threads
from fastforest._input.schema import TableLike
from fastforest._input.targets import Labels, read_labels, read_numbers
from fastforest._input.weights import read_weights, weigh_classes
from fastforest._model.importances import importances
from fastforest._storage.files import save_model
from fastforest._storage.pickles import pack_attributes, unpack_attributes


class Estimator(BaseEstimator, metaclass=ABCMeta):
    """An estimator whose fitted attributes are all read from one `FittedState`.

    A subclass may keep objects made from that state in a cached property called `_view`. It is dropped
    when the state is replaced, and left out of pickles.
    """

    n_jobs: int | None
    _choices: ClassVar[Choices]
    _state: FittedState | None = None

    @abstractmethod
    def _read_target(
        self, y: ArrayLike, sample_weight: ArrayLike | None, n_rows: int, known: Labels | None = None
    ) -> tuple[Target, Labels | None]:
        """Return what the trees learn, and the classes if there are any: the `known` ones, if given."""

    @property
    def _fitted(self) -> FittedState:
        if self._state is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit(X, y) first.")
        return self._state

    def _adopt(self, state: FittedState) -> Self:
        self.__dict__.pop("_view", None)
        self._state = state
        return self

    def _mean_leaves(self, X: TableLike) -> NDArray[np.float64]:
        state = self._fitted
        values = state.ensemble.sum_leaves(state.schema.encode(X), resolve_threads(self.n_jobs))
        if (n_trees := len(state.ensemble.trees)) > 1:
            values /= float(n_trees)
        return values

    def _leaves(self, X: TableLike) -> NDArray[np.intp]:
        state = self._fitted
        return state.ensemble.apply(state.schema.encode(X), resolve_threads(self.n_jobs))

    @property
    def n_features_in_(self) -> int:
        """The number of columns in the training table."""
        return self._fitted.schema.n_columns

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The training table's column names. Present only if it was a frame with names of text."""
        names = self._fitted.schema.names
        if names is None:
            raise AttributeError("feature_names_in_ exists only after fitting on a frame with named columns.")
        return np.array(names, dtype=object)

    @property
    def n_outputs_(self) -> int:
        """The number of outputs."""
        state = self._fitted
        return len(state.classes) or state.ensemble.trees[0].width

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each column's share of the decrease in impurity. All zeros if no split gains anything.

        The measure is taken on the training rows, and flatters columns with many distinct values.
        """
        return importances(self._fitted.ensemble.trees)

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file that `fastforest.load` reads, in any later release too.

        The file holds no pickle, and is the same on every machine. If saving fails or is interrupted, a
        file already at `path` stays as it was.

        Parameters
        ----------
        path : str or path-like
            Where to write. No suffix is added.

        Raises
        ------
        TypeError
            If the model is of a subclass, or has a parameter or a label that only a pickle can hold.

        Warns
        -----
        UserWarning
            If `oob_score` is a function, which is saved as True, or if the model has added attributes,
            which are left out.
        """
        self._fitted  # noqa: B018  Saving before fit is a slip, and could replace a fitted model.
        save_model(self, path)

    def __getstate__(self) -> dict[str, Any]:
        return pack_attributes(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(unpack_attributes(state, self))


class Classifier(ClassifierMixin, Estimator):
    """An estimator whose leaves hold class shares."""

    class_weight: Mapping[Any, float] | str | None
    _choices: ClassVar[Choices] = {
        "criterion": (one_of("gini", "entropy", "log_loss"),),
        "class_weight": (MAPPING, one_of("balanced"), NONE),
    }

    def _read_target(
        self, y: ArrayLike, sample_weight: ArrayLike | None, n_rows: int, known: Labels | None = None
    ) -> tuple[Target, Labels]:
        classes, codes = read_labels(y, n_rows, known[0] if known else None)
        weights = read_weights(sample_weight, n_rows)
        if (class_weight := self._table_class_weight()) is not None:
            weights = weigh_classes(class_weight, classes, codes, weights)
        return Target(codes.reshape(-1, 1), (len(classes),), weights), (classes,)

    def _table_class_weight(self) -> Mapping[Any, float] | str | None:
        """Return the class weights that apply to the whole table, as opposed to each bag."""
        return self.class_weight

    @property
    def classes_(self) -> Labels:
        """The labels, sorted: the order of the columns of `predict_proba`."""
        return self._fitted.classes[0]

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self.classes_)

    @documented
    def predict(self, X: TableLike) -> Labels:
        """Predict each row's most probable class. A tie goes to the first in `classes_`.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.
        """
        return self.classes_.take(self.predict_proba(X).argmax(axis=1))

    @documented
    def predict_proba(self, X: TableLike) -> NDArray[np.float64]:
        """Predict class probabilities: the class shares of each row's leaf, averaged over the trees.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            One column for each of `classes_`.
        """
        return self._mean_leaves(X)

    @documented
    def predict_log_proba(self, X: TableLike) -> NDArray[np.float64]:
        """Predict the natural logarithms of the class probabilities.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Minus infinity where the probability is zero.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))


class Regressor(RegressorMixin, Estimator):
    """An estimator whose leaves hold means."""

    _choices: ClassVar[Choices] = {"criterion": (one_of("squared_error"),)}

    def _read_target(
        self, y: ArrayLike, sample_weight: ArrayLike | None, n_rows: int, known: Labels | None = None
    ) -> tuple[Target, None]:
        return Target(read_numbers(y, n_rows), weights=read_weights(sample_weight, n_rows)), ()

    @documented
    def predict(self, X: TableLike) -> NDArray[np.float64]:
        """Predict the target: the mean of each row's leaf, averaged over the trees.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            The predictions.
        """
        return self._mean_leaves(X)[:, 0]
