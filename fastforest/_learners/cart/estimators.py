"""The CART trees."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.metadata_routing import UNUSED

from fastforest._estimator.base import Classifier, Probabilities, Regressor
from fastforest._estimator.dependence import RecursiveDependence
from fastforest._input.schema import TableLike
from fastforest._input.targets.labels import Labels
from fastforest._input.targets.weights import ClassWeight
from fastforest._learners.cart.base import CartTree
from fastforest._learners.cart.monotonic import Constraints
from fastforest._learners.cart.parameters import CategoricalFeatures, RandomStateLike


class DecisionTreeClassifier(Classifier, CartTree):
    """A classification tree that considers every threshold, and learns where missing values go.

    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1], [2], [8], [9]], ["low", "low", "high", "high"])
    >>> tree.predict([[4], [6]]).tolist()
    ['low', 'high']
    """

    __metadata_request__predict_proba: ClassVar[dict[str, str]] = {"check_input": UNUSED}

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomStateLike = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: ClassWeight | None = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Constraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    @property
    def n_classes_(self) -> int | NDArray[np.intp]:
        """The number of classes; with several outputs, an array of them."""
        counts = self._fitted.n_classes
        return counts[0] if len(counts) == 1 else np.array(counts, dtype=np.intp)

    def predict(self, X: TableLike, check_input: bool = True) -> Labels:
        """Predict the heaviest class of each row's leaf. A tie goes to the first in `classes_`.

        {sections}
        """
        return super().predict(X)

    def predict_proba(self, X: TableLike, check_input: bool = True) -> Probabilities:
        """Predict class probabilities: each class's share of the weight in a row's leaf.

        {sections}
        """
        return super().predict_proba(X)


class DecisionTreeRegressor(Regressor, CartTree, RecursiveDependence):
    """A regression tree that considers every threshold, and learns where missing values go.

    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor(max_depth=1).fit([[1], [2], [8], [9]], [10, 20, 70, 80])
    >>> tree.predict([[4], [6]]).tolist()
    [15.0, 75.0]
    """

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: RandomStateLike = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Constraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        n_jobs: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def predict(self, X: TableLike, check_input: bool = True) -> NDArray[np.float64]:
        """Predict the weighted mean target of each row's leaf, or its median under 'absolute_error'.

        {sections}
        """
        return super().predict(X)
