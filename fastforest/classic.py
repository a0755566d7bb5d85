"""Quinlan's ID3 and C4.5, which give each level of a category a branch of its own."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import UNUSED

from fastforest._engine.specs import Rules, Target
from fastforest._estimator.base import MANY_CLASSES, SHARES_AT_ONCE, Classifier, Probabilities
from fastforest._estimator.checks import BOOLEAN, NOT_NEGATIVE, Choices, Kind
from fastforest._estimator.docs import documented
from fastforest._estimator.growth import CategoricalFeatures
from fastforest._estimator.state import FittedState
from fastforest._input.labels import Labels
from fastforest._input.messages import warn
from fastforest._input.schema import Schema, TableLike
from fastforest._input.weights import ClassWeight
from fastforest._model.votes import C45_TIE_MARGIN
from fastforest.tree import BaseTree

__all__ = ["C45Classifier", "ID3Classifier"]


def _above_zero(words: str, high: float) -> Kind:
    return Kind(words, lambda value: NOT_NEGATIVE.accepts(value) and 0 < value <= high and value < math.inf)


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


@documented
class ID3Classifier(ClassicTree):
    """Quinlan's ID3: each node tests the column of highest information gain, and nothing is pruned.

    A text, boolean or unordered category column has a branch for each level, and so is used once on a
    path. Any other column is cut halfway between two values. A row whose value is missing, or whose
    level is unknown, stops at the node and takes its class shares. Ties go to the first column.

    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the decrease in entropy.
    feature_names_in_ : ndarray of shape (n_columns,)
        The column names, after fitting on a frame that has them.
    n_classes_, n_features_in_, n_outputs_ : int
        The numbers of classes, columns and outputs. There is always one output.
    tree_ : TreeView
        The nodes, as read-only arrays. Follow them with ``tree_.children(node)``.

    Examples
    --------
    >>> from fastforest import ID3Classifier
    >>> tree = ID3Classifier().fit([["red"], ["green"], ["amber"]], ["stop", "go", "stop"])
    >>> tree.tree_.levels(0)
    [['amber'], ['green'], ['red']]
    >>> tree.predict([["green"], ["blue"]]).tolist()
    ['go', 'stop']
    """

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        class_weight: ClassWeight | None = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        n_jobs: int | None = None,
    ) -> None:
        self.max_depth = max_depth
        self.class_weight = class_weight
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs


@documented
class C45Classifier(ClassicTree):
    """Quinlan's C4.5, release 8, as Weka's J48 has it: gain ratio, fractional rows and pessimistic pruning.

    A text, boolean or unordered category column has a branch for each level. Any other column is cut at
    one of its training values. A row whose value is missing, or whose level is unknown, goes down every
    branch in proportion to the branches' weights. Probabilities within 1e-6 of each other are tied.

    Weights count as numbers of rows, so their scale matters: keep their mean near 1.

    {parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    feature_importances_ : ndarray of shape (n_columns,)
        Each column's share of the decrease in entropy.
    feature_names_in_ : ndarray of shape (n_columns,)
        The column names, after fitting on a frame that has them.
    n_classes_, n_features_in_, n_outputs_ : int
        The numbers of classes, columns and outputs. There is always one output.
    tree_ : TreeView
        The nodes, as read-only arrays. Follow them with ``tree_.children(node)``.

    Examples
    --------
    >>> from fastforest import C45Classifier
    >>> tree = C45Classifier().fit([[1], [2], [3], [8], [9]], ["low", "low", "low", "high", "high"])
    >>> tree.predict_proba([[2], [8], [None]]).tolist()
    [[0.0, 1.0], [1.0, 0.0], [0.4, 0.6]]
    """

    _tie_margin = C45_TIE_MARGIN
    _choices: ClassVar[Choices] = {
        **Classifier._choices,
        "min_samples_leaf": (_above_zero("a finite number above 0", math.inf),),
        "confidence": (_above_zero("a number in (0, 0.5]", 0.5),),
        "prune": (BOOLEAN,),
        "min_value_gap": (NOT_NEGATIVE,),
    }

    def __init__(
        self,
        min_samples_leaf: float = 2,
        confidence: float = 0.25,
        prune: bool = True,
        min_value_gap: float = 0.0,
        *,
        max_depth: int | None = None,
        class_weight: ClassWeight | None = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        n_jobs: int | None = None,
    ) -> None:
        self.min_samples_leaf = min_samples_leaf
        self.confidence = confidence
        self.prune = prune
        self.min_value_gap = min_value_gap
        self.max_depth = max_depth
        self.class_weight = class_weight
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def _tree_rules(self, schema: Schema, target: Target, *, in_ensemble: bool) -> Rules:
        rules = super()._tree_rules(schema, target, in_ensemble=in_ensemble)
        least, weights = float(self.min_samples_leaf), target.weights
        if (
            weights is not None
            and weights.max() < 1
            and weights.sum() < 2 * least <= np.count_nonzero(weights)
        ):
            warn(
                f"The weights add up to {weights.sum():.3g}, which C4.5 reads as a number of rows: too few "
                f"to split with min_samples_leaf={self.min_samples_leaf}. Scale them to a mean of 1."
            )
        return replace(
            rules,
            algorithm="c45",
            min_branch_weight=least,
            min_value_gap=float(self.min_value_gap),
            confidence=float(self.confidence) if self.prune else None,
        )
