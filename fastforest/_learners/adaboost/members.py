"""The two ways in which AdaBoost gets its next member: from the engine, or from any estimator's `fit`."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._effects.fitting import ADABOOST, fit_effects
from fastforest._effects.table import CrossFittedTable
from fastforest._engine.data.bags import tree_seeds
from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Target
from fastforest._engine.grow.grower import grow_trees
from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._input.containers.indexing import take
from fastforest._input.schema import Schema, Values
from fastforest._input.targets.labels import Labels
from fastforest._input.targets.values import read_labels
from fastforest._input.targets.weights import weigh_classes
from fastforest._learners.adaboost.weights import RowWeights
from fastforest._learners.ensemble.members import seeded_clone
from fastforest._model.tables import by_rows
from fastforest._model.votes import tree_classes


def member_answers(member: Any, X: Any, classes: tuple[Labels, ...]) -> NDArray[Any]:
    """Return the predictions of another library's estimator, as class codes or numbers."""
    predicted = np.asarray(member.predict(X)).reshape(X.shape[0])
    if classes:
        return read_labels(predicted, len(predicted), classes)[1][:, 0]
    return predicted.astype(np.float64)


class TreeFitter:
    """Grows the trees that `template.fit` would, on a table that is ranked once."""

    def __init__(
        self,
        template: Any,
        schema: Schema,
        values: Values,
        target: Target,
        classes: tuple[Labels, ...],
        n_threads: int,
    ) -> None:
        self._template, self._target, self._classes, self._n_threads = template, target, classes, n_threads
        # Ties go as in a single tree, but levels are ordered as in any ensemble.
        first_target = self._weighted(target.weights)
        rules = template._tree_rules(schema, first_target, in_ensemble=False)
        self.rules = replace(rules, order_levels_once=rules.algorithm == "cart")
        effects = fit_effects(schema, values, first_target, ADABOOST if rules.algorithm == "cart" else None)
        table = RankedTable(values, n_threads, rules.needs_values, template._n_levels(schema))
        self.schema, self._table = effects.schema, effects.ranked(table, n_threads)
        self._walked = CrossFittedTable(by_rows(values), [effects])

    def next_member(self, weights: RowWeights, seed: int) -> tuple[Tree, NDArray[Any]]:
        """Return a tree, and its answers for the training rows."""
        if self._classes:
            target = self._weighted(weights.values)
        else:
            counts = np.bincount(weights.draw(seed), minlength=len(weights.values))
            target = self._weighted(counts.astype(np.float64))
        (tree,) = grow_trees(self._table, target, self.rules, Bags(), tree_seeds(seed, 0, 1), self._n_threads)
        walked, values = self._walked.tree(tree), self._walked.values
        if self._classes:
            return tree, tree_classes(walked, self.rules.algorithm, values, self._n_threads)
        return tree, Ensemble([walked]).sum_leaves(values, self._n_threads)[:, 0]

    def _weighted(self, weights: NDArray[np.float64] | None) -> Target:
        target = self._target
        if self._classes and (class_weight := self._template.class_weight) is not None:
            weights = weigh_classes(class_weight, self._classes, np.asarray(target.values, np.int32), weights)
        return Target(target.values, target.n_classes, weights)


class CloneFitter:
    """Fits copies of any estimator, on the user's own table and labels."""

    def __init__(self, template: Any, X: Any, target: Target, classes: tuple[Labels, ...]) -> None:
        self._template, self._X, self._classes = template, X, classes
        column: NDArray[Any] = target.values[:, 0]
        self._y = classes[0].take(column) if classes else column

    def next_member(self, weights: RowWeights, seed: int) -> tuple[Any, NDArray[Any]]:
        """Return a fitted estimator, and its answers for the training rows."""
        member = seeded_clone(self._template, seed)
        if self._classes:
            # It may keep the array, or scale it in place.
            member.fit(self._X, self._y, sample_weight=weights.values.copy())
        else:
            # An estimator that learns row by row, or holds out its last rows, must not get them sorted.
            rows = np.random.default_rng([seed, 1]).permutation(weights.draw(seed))
            member.fit(take(self._X, rows), self._y[rows])
        return member, member_answers(member, self._X, self._classes)
