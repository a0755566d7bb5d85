"""The base of ID3 and C4.5."""

from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.metadata_routing import UNUSED

from fastforest._engine.data.specs import Rules, Target
from fastforest._engine.tree import Tree
from fastforest._estimator.base import Classifier, Probabilities
from fastforest._estimator.docs import ONE_OUTPUT_CLASS_WEIGHT, Descriptions, documented
from fastforest._estimator.state import CLASSES, ENSEMBLE, MAX_FEATURES, SCHEMA
from fastforest._input.labels import Labels
from fastforest._input.schema import Schema, TableLike
from fastforest._learners.cart.base import BaseTree, TreeState
from fastforest._model.nodes import is_fractional, is_leaf, stops_missing
from fastforest._storage.errors import require


class ClassicState(TreeState):
    """The state of an ID3 or C4.5 tree."""

    parts = (SCHEMA, CLASSES._replace(optional=False), ENSEMBLE, MAX_FEATURES)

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


class ClassicTree(Classifier, BaseTree):
    """What ID3 and C4.5 share."""

    max_depth: int | None

    _several_outputs = False
    _state_class = ClassicState
    _descriptions: ClassVar[Descriptions] = {
        "class_weight": ONE_OUTPUT_CLASS_WEIGHT,
        "categorical_features": (
            "'from_dtype', array-like or None",
            "Text, boolean and unordered category columns get a branch for each level. Names, indices or a "
            "boolean mask mark other columns, such as integer codes, to be split in that way too.",
        ),
    }
    __metadata_request__predict_proba: ClassVar[dict[str, str]] = {"check_input": UNUSED}

    def _tree_rules(self, schema: Schema, target: Target, *, in_ensemble: bool) -> Rules:
        max_depth = None if self.max_depth is None else min(int(self.max_depth), len(target.values))
        return Rules(
            "entropy", schema.n_columns, shuffle_features=False, max_depth=max_depth, algorithm="id3"
        )

    def _n_levels(self, schema: Schema) -> NDArray[np.int32] | None:
        return schema.n_levels_with_booleans

    @documented
    def predict(self, X: TableLike, check_input: bool = True) -> Labels:
        """Predict each row's most probable class. A tie goes to the first in `classes_`.

        {parameters}

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels from `classes_`.
        """
        return super().predict(X)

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
