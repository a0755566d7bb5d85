"""Random forests, and extremely randomised trees."""

from fastforest._estimator.dependence import RecursiveDependence
from fastforest._input.targets.weights import ClassWeight
from fastforest._learners.bagged.out_of_bag import Metric
from fastforest._learners.cart.monotonic import Constraints
from fastforest._learners.cart.parameters import CategoricalFeatures, RandomStateLike
from fastforest._learners.forest.base import ForestClassifier, ForestRegressor


class RandomForestClassifier(ForestClassifier):
    """A forest of exact classification trees, each grown on random rows and random columns.

    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import RandomForestClassifier
    >>> X, y = [[value] for value in range(20)], ["low"] * 10 + ["high"] * 10
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([[2], [17]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Metric = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: ClassWeight | None = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Constraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
    ) -> None:
        self._keep_parameters(locals())


class RandomForestRegressor(ForestRegressor, RecursiveDependence):
    """A forest of exact regression trees, each grown on random rows and, if asked, random columns.

    {parameters}

    Attributes
    ----------
    {attributes}

    Examples
    --------
    >>> from fastforest import RandomForestRegressor
    >>> X, y = [[value] for value in range(40)], [1.0] * 20 + [5.0] * 20
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict([[2], [37]]).tolist()
    [1.0, 5.0]
    """

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Metric = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Constraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        keep_targets: bool = False,
    ) -> None:
        self._keep_parameters(locals())


class ExtraTreesClassifier(ForestClassifier):
    """Extremely randomised classification trees: a node takes the best of a few random tests.

    Each column that a node draws offers one test: a threshold drawn uniformly between its least and
    greatest values in the node, or a random subset of its levels. By default every tree has every row.

    {parameters}

    Attributes
    ----------
    estimator_ : DecisionTreeClassifier
        An unfitted tree with the forest's growth parameters and ``splitter='random'``.
    {attributes}

    Examples
    --------
    >>> from fastforest import ExtraTreesClassifier
    >>> X, y = [[value] for value in range(20)], ["low"] * 10 + ["high"] * 10
    >>> ExtraTreesClassifier(random_state=0).fit(X, y).predict([[2], [17]]).tolist()
    ['low', 'high']
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Metric = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: ClassWeight | None = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Constraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
    ) -> None:
        self._keep_parameters(locals())


class ExtraTreesRegressor(ForestRegressor):
    """Extremely randomised regression trees: a node takes the best of one random test for each column.

    A test is a threshold drawn uniformly between the column's least and greatest values in the node, or a
    random subset of its levels. By default every tree has every row.

    {parameters}

    Attributes
    ----------
    estimator_ : DecisionTreeRegressor
        An unfitted tree with the forest's growth parameters and ``splitter='random'``.
    {attributes}

    Examples
    --------
    >>> from fastforest import ExtraTreesRegressor
    >>> X, y = [[value] for value in range(40)], [1.0] * 20 + [5.0] * 20
    >>> ExtraTreesRegressor(random_state=0).fit(X, y).predict([[2], [37]]).tolist()
    [1.0, 5.0]
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Metric = False,
        n_jobs: int | None = None,
        random_state: RandomStateLike = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Constraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        keep_targets: bool = False,
    ) -> None:
        self._keep_parameters(locals())
