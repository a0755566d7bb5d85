"""The base of ID3 and C4.5."""

from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from fastforest._engine.specs import Rules, Target
from fastforest._estimator.base import MANY_CLASSES, SHARES_AT_ONCE, Classifier, Probabilities
from fastforest._estimator.docs import documented
from fastforest._estimator.state import FittedState
from fastforest._estimator.trees import BaseTree
from fastforest._input.labels import Labels
from fastforest._input.messages import warn
from fastforest._input.schema import Schema, TableLike


class ClassicTree(Classifier, BaseTree):
    """What ID3 and C4.5 share."""

    max_depth: int | None

    # Probabilities this close to a row's highest are tied with it.
    _tie_margin: ClassVar[float] = 0.0
    __metadata_request__predict_proba: ClassVar[dict[str, str]] = {"check_input": UNUSED}

    def _tree_rules(self, schema: Schema, target: Target, *, in_ensemble: bool) -> Rules:
        if (n_outputs := len(target.n_classes)) > 1:
            raise ValueError(
                f"y has {n_outputs} outputs, but {type(self).__name__} learns only one. "
                "Fit a model for each, or use DecisionTreeClassifier."
            )
        max_depth = None if self.max_depth is None else min(int(self.max_depth), len(target.values))
        return Rules(
            "entropy", schema.n_columns, shuffle_features=False, max_depth=max_depth, algorithm="id3"
        )

    def _n_levels(self, schema: Schema) -> NDArray[np.int32] | None:
        return schema.n_levels_with_booleans

    def _read_target(
        self, y: ArrayLike, sample_weight: ArrayLike | None, n_rows: int, earlier: FittedState | None = None
    ) -> tuple[Target, tuple[Labels, ...]]:
        found = super()._read_target(y, sample_weight, n_rows, earlier)
        if tuple(getattr(y, "shape", ()))[1:] == (1,):
            # The opening words are scikit-learn's, which its checks and its users' filters look for.
            message = "A column-vector y was passed when a 1d array was expected. Its one column is used."
            warn(message, DataConversionWarning)
        return found

    @documented
    def predict(self, X: TableLike, check_input: bool = True) -> Labels:
        """Predict each row's most probable class. A tie goes to the first in `classes_`.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.
        """
        (classes,) = self._fitted.classes
        if len(classes) <= MANY_CLASSES:
            return classes.take(self._first_best(np.asarray(self.predict_proba(X))))
        encoded, step = self._fitted.schema.encode(X), SHARES_AT_ONCE // len(classes)
        blocks = (self._mean_leaves(encoded[row : row + step]) for row in range(0, encoded.shape[0], step))
        return classes.take(np.concatenate(list(map(self._first_best, blocks))))

    def _first_best(self, shares: NDArray[np.float64]) -> NDArray[np.intp]:
        return (shares >= shares.max(axis=1, keepdims=True) - self._tie_margin).argmax(axis=1)

    @documented
    def predict_proba(self, X: TableLike, check_input: bool = True) -> Probabilities:
        """Predict class probabilities: each class's share of the weight in a row's leaf.

        Where a node finds a row's value missing or its level unknown, ID3 answers with that node's own
        shares, and C4.5 with the mean of all its branches' answers, by their training weight.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            One column for each of `classes_`.
        """
        return super().predict_proba(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        tags.classifier_tags.multi_label = False
        return tags
