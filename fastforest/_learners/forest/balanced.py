"""Chen, Liaw and Breiman's balanced random forest, and the number of rows that a tree draws by class."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.specs import Bags, Strata, Target
from fastforest._estimator.checks import BOOLEAN, MAPPING, NONE, Choices, Kind, is_integer, number, one_of
from fastforest._input.messages import listing
from fastforest._input.targets.labels import Labels, label_key, label_list
from fastforest._input.targets.weights import ClassWeight
from fastforest._learners.bagged.base import Classes, FitArguments, FitPlan
from fastforest._learners.bagged.out_of_bag import Metric, check_classes_left_out
from fastforest._learners.bagged.state import BaggedState
from fastforest._learners.cart.parameters import CategoricalFeatures, Constraints, RandomStateLike
from fastforest._learners.forest.estimators import ForestClassifier

SamplingStrategy: TypeAlias = float | str | Mapping[Any, int] | Callable[[Any], Mapping[Any, int]]
# Counts of draws by class code. A class that is left out is taken whole.
Counts: TypeAlias = dict[int, int]

STRATEGIES = (
    one_of("all", "auto", "majority", "not minority", "not majority"),
    number("a number in (0, 1]", lambda value: 0 < value <= 1),
    Kind("a dict from class to number of rows", lambda value: isinstance(value, Mapping)),
    Kind("a function of y that returns such a dict", callable),
)


class BalancedRandomForestClassifier(ForestClassifier):
    """A random forest for imbalanced classes: each tree draws as many rows of every class as the rarest has.

    It finds far more of a rare class than a plain forest does, and raises more false alarms. Its
    probabilities are those of a table whose classes are in the proportions drawn.

    {parameters}

    {attributes}

    Examples
    --------
    >>> from fastforest import BalancedRandomForestClassifier
    >>> X, y = [[value] for value in range(100)], ["usual"] * 95 + ["rare"] * 5
    >>> forest = BalancedRandomForestClassifier(random_state=0).fit(X, y)
    >>> forest.predict([[2], [97]]).tolist(), len(forest.estimators_samples_[0])
    (['usual', 'rare'], 10)
    """

    sampling_strategy: SamplingStrategy
    replacement: bool
    _several_outputs = False
    _choices: ClassVar[Choices] = {
        **ForestClassifier._choices,
        "class_weight": (MAPPING, one_of("balanced", "balanced_subsample"), NONE),
        "replacement": (BOOLEAN,),
        "sampling_strategy": STRATEGIES,
    }
    _descriptions = """
    sampling_strategy : {'all', 'auto', 'majority', 'not minority', 'not majority'}, float, dict or callable
        The classes that each tree samples; it takes the others whole. A name says which are cut to the size
        of the smallest, and 'auto' is 'not minority'. For two classes, a float is the smaller's size over the
        number drawn from the larger. A dict gives the number of draws by label, and a function of y returns
        such a dict. Rows of weight zero are not counted.
    replacement : bool
        Whether a sampled class's rows are drawn with replacement.
    bootstrap : bool
        Whether each tree then takes a bootstrap of its sample, in proportion to the rows' weights. If false,
        it takes the sample as it is, and each draw has its row's weight.
    max_samples : int, float or None
        The most draws in the bootstrap, which never has more than the sample. A float is a share of the whole
        table's rows of positive weight.
    min_samples_split : int or float
        A node with fewer distinct rows becomes a leaf. A float is a fraction of the size of a tree's sample,
        rounded up.
    min_samples_leaf : int or float
        The fewest distinct rows that a split may leave on either side. A float is a fraction of the size of a
        tree's sample, rounded up.
    oob_score : bool or callable
        Whether to score each training row with the trees that did not draw it, by accuracy. A function of
        (y_true, y_pred), such as `balanced_accuracy_score`, replaces that measure, and is given classes as
        indices into `classes_`. No class may be whole in every tree.
    class_weight : dict, {'balanced', 'balanced_subsample'} or None
        A factor on each row's weight, by label, on top of the sampling. 'balanced' is worked out on the whole
        table, so it favours a rare class a second time. With a bootstrap, 'balanced_subsample' evens out each
        tree's own draws; without, it is 'balanced'.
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
        bootstrap: bool = False,
        oob_score: bool | Metric = False,
        sampling_strategy: SamplingStrategy = "all",
        replacement: bool = True,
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

    def _check_out_of_bag(self) -> None:
        """Leave this to `_plan`, since whether sampling leaves out rows of every class depends on y."""

    def _plan(self, given: FitArguments, earlier: BaggedState | None) -> FitPlan:
        plan = super()._plan(given, earlier)
        if self.oob_score:
            check_classes_left_out(plan.sampling, plan.state.classes, "oob_score")
        return plan

    def _bags(self, target: Target, classes: Classes, n_rows: int, n_units: int) -> Bags:
        rows = slice(None) if target.weights is None else target.weights > 0
        codes = target.values[rows, 0].astype(np.uint16)
        strata = _read_strategy(self.sampling_strategy, bool(self.replacement), classes[0], codes)
        n_draws = strata.size
        if (most := self.max_samples) is not None:
            n_draws = max(int(min(n_draws, most if is_integer(most) else float(most) * n_rows)), 1)
        return Bags(n_draws, bool(self.bootstrap), self._balances_bags, strata=strata)


def _read_strategy(
    strategy: SamplingStrategy, replacement: bool, classes: Labels, codes: NDArray[np.uint16]
) -> Strata:
    """Return the strata of the rows of positive weight, given their class codes."""
    sizes = np.bincount(codes, minlength=len(classes))
    if isinstance(strategy, str):
        counts = _named_counts(strategy, sizes)
    elif isinstance(strategy, Mapping):
        counts = _given_counts(strategy, classes, sizes)
    elif callable(strategy):
        counts = _given_counts(strategy(classes.take(codes)), classes, sizes)
    else:
        counts = _ratio_counts(strategy, sizes)
    quotas, replace = sizes.astype(np.uint32), np.zeros(len(sizes), bool)
    for code, count in counts.items():
        quotas[code], replace[code] = count, replacement
    if not quotas.any():
        raise ValueError("sampling_strategy asks for no row of any class. Give a class a count above 0.")
    return Strata(codes, quotas, replace)


def _named_counts(name: str, sizes: NDArray[np.intp]) -> Counts:
    present = np.flatnonzero(sizes)
    minority, majority = present[sizes[present].argmin()], sizes.argmax()
    sampled = {
        "all": present,
        "majority": present[present == majority],
        "not majority": present[present != majority],
        "not minority": present[present != minority],
    }["not minority" if name == "auto" else name]
    return dict.fromkeys(sampled.tolist(), int(sizes[minority]))


def _ratio_counts(ratio: float, sizes: NDArray[np.intp]) -> Counts:
    if (n_present := np.count_nonzero(sizes)) > 2:
        raise ValueError(
            f"sampling_strategy={ratio} is a ratio between two classes, but y has {n_present}. "
            "Pass a dict from class to number of rows."
        )
    counts = _named_counts("not minority", sizes)
    for code, n_rare in counts.items():
        if (wanted := n_rare / float(ratio)) >= sizes[code] + 1:
            raise ValueError(
                f"sampling_strategy={ratio} asks for more rows of the larger class than its {sizes[code]}, "
                f"since the smaller has {n_rare}. Raise it to at least {n_rare}/{sizes[code]}."
            )
        counts[code] = int(wanted)
    return counts


def _given_counts(given: object, classes: Labels, sizes: NDArray[np.intp]) -> Counts:
    if not isinstance(given, Mapping):
        raise ValueError(
            f"The function in sampling_strategy returned a {type(given).__name__}, but must return a dict "
            "from class to number of rows."
        )
    labels = label_list(classes)
    codes = {label_key(label): code for code, label in enumerate(labels)}
    if unknown := [label for label in given if label_key(label) not in codes]:
        raise ValueError(
            f"sampling_strategy names {listing(unknown)}, not found in y, whose classes are "
            f"{listing(labels)}. Use those as its keys."
        )
    for label, count in given.items():
        size = sizes[codes[label_key(label)]]
        if not (is_integer(count) and 0 <= count <= size):
            raise ValueError(
                f"sampling_strategy asks for {count!r} rows of class {label!r}, which has {size} of positive "
                f"weight. Give an integer from 0 to {size}."
            )
    return {codes[label_key(label)]: int(count) for label, count in given.items()}
