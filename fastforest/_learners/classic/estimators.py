"""Quinlan's ID3 and C4.5, which give each level of a category a branch of its own."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.specs import Rules, Target
from fastforest._engine.tree import Tree
from fastforest._estimator.base import Classifier
from fastforest._estimator.checks import ABOVE_ZERO, BOOLEAN, NOT_NEGATIVE, Choices, number
from fastforest._estimator.state import CLASSES, ENSEMBLE, MAX_FEATURES, SCHEMA
from fastforest._input.messages import warn
from fastforest._input.schema import Schema
from fastforest._input.targets.labels import Labels
from fastforest._input.targets.weights import ClassWeight
from fastforest._learners.cart.estimators import INDIRECT, TreeClassifier, TreeState
from fastforest._learners.cart.parameters import CategoricalFeatures
from fastforest._model.aggregation import C45_TIE_MARGIN
from fastforest._model.nodes import is_fractional, is_leaf, stops_missing
from fastforest._storage.container import require

# A column with fewer levels is a category, however short the table.
FEWEST_IDENTIFIERS = 8


class ClassicState(TreeState):
    """The state of an ID3 or C4.5 tree."""

    parts = (SCHEMA, CLASSES._replace(optional=False), ENSEMBLE, MAX_FEATURES, INDIRECT)

    @staticmethod
    def check_splits(tree: Tree, classes: tuple[Labels, ...]) -> None:
        """Refuse any other kind of tree, and wrong weights, on which the answer for a missing value rests."""
        require(len(classes) == 1, "an ID3 or C4.5 tree has several outputs")
        weights, is_inner = tree.node_weights(), ~is_leaf(tree)
        has_one_rule = stops_missing(tree) ^ is_fractional(tree)
        require(has_one_rule[is_inner].all(), "a node is of another kind of tree")
        require(weights[0] > 0 and weights[is_inner].all(), "a node that was split has no weight")
        # The margin is for rounding.
        require((weights[1:] / 1.001 <= weights[tree.parents()[1:]]).all(), "a child outweighs its parent")


class ClassicTree(TreeClassifier):
    """What ID3 and C4.5 share."""

    max_depth: int | None

    _several_outputs = False
    _state_class = ClassicState
    _descriptions = """
    categorical_features : 'from_dtype', array-like or None
        Text, boolean and unordered category columns get a branch for each level. Names, indices or a boolean
        mask mark other columns, such as integer codes, to be split in that way too.
    """
    _takes_views = False

    def _tree_rules(self, schema: Schema, target: Target, *, in_ensemble: bool) -> Rules:
        max_depth = None if self.max_depth is None else min(int(self.max_depth), len(target.values))
        return Rules(
            "entropy", schema.n_columns, shuffle_features=False, max_depth=max_depth, algorithm="id3"
        )

    def _n_levels(self, schema: Schema) -> NDArray[np.int32] | None:
        return schema.n_levels_with_booleans


class ID3Classifier(ClassicTree):
    """Quinlan's ID3: each node tests the column of highest information gain, and nothing is pruned.

    A text, boolean or unordered category column has a branch for each level, and so is used once on a
    path. Any other column is cut halfway between two values. A row whose value is missing, or whose
    level is unknown, stops at the node and takes its class shares. Ties go to the first column.

    {parameters}

    {attributes}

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
        self._keep_parameters(locals())

    def _tree_rules(self, schema: Schema, target: Target, *, in_ensemble: bool) -> Rules:
        n_rows = len(target.values)
        for position, column in schema.described.items():
            n_levels = len(column.keys) - column.n_dropped
            if column.kind == "nominal" and n_levels >= FEWEST_IDENTIFIERS and 2 * n_levels > n_rows:
                warn(
                    f"{schema._where(position)} looks like an identifier: it has under two rows to a level. "
                    "ID3 favours such a column, and learns nothing from it that holds for new rows. Drop it, "
                    "or use C45Classifier or DecisionTreeClassifier."
                )
        return super()._tree_rules(schema, target, in_ensemble=in_ensemble)


class C45Classifier(ClassicTree):
    """Quinlan's C4.5, release 8, as Weka's J48 has it: gain ratio, fractional rows and pessimistic pruning.

    A text, boolean or unordered category column has a branch for each level. Any other column is cut at
    one of its training values. A row whose value is missing, or whose level is unknown, goes down every
    branch in proportion to the branches' weights. Probabilities within 1e-6 of each other are tied.

    Weights count as numbers of rows, so their scale matters: keep their mean near 1.

    {parameters}

    {attributes}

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
        "min_samples_leaf": (ABOVE_ZERO,),
        "confidence": (number("a number in (0, 0.5]", lambda value: 0 < value <= 0.5),),
        "prune": (BOOLEAN,),
        "min_value_gap": (NOT_NEGATIVE,),
    }
    _descriptions = """
    min_samples_leaf : int or float
        A test needs two branches of at least this weight, which without weights is a number of rows. A float
        is a weight too, not a fraction. It is J48's -M.
    confidence : float
        The confidence factor of pruning, in (0, 0.5]. A lower one prunes more. It is J48's -C.
    prune : bool
        Whether to prune by estimated errors, with subtree raising. A subtree that makes no fewer training
        errors than a leaf is collapsed either way. False is J48's -U.
    min_value_gap : float
        A column is cut only between neighbouring values that are more than this apart. J48 uses 1e-5, which
        leaves columns of a smaller scale unused.
    """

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
        self._keep_parameters(locals())

    def _tree_rules(self, schema: Schema, target: Target, *, in_ensemble: bool) -> Rules:
        rules = super()._tree_rules(schema, target, in_ensemble=in_ensemble)
        least, weights = float(self.min_samples_leaf), target.weights
        if weights is not None and weights.max() < 1 and weights.sum() < 2 * least <= (weights > 0).sum():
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
