"""A table's level effects, in the forms that the grower and the predictor read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastforest._engine.data.ranks import EffectTable, RankedTable
from fastforest._engine.data.specs import LevelEffect
from fastforest._engine.tree import Tree
from fastforest._input.schema import Schema, Values
from fastforest._model.rewrite import with_orders_as_columns


class Effect(NamedTuple):
    """One order of a category's levels: the score that it is for, and the rows' places in each repeat."""

    score: int
    by_repeat: list[LevelEffect]


@dataclass(frozen=True)
class LevelEffects:
    """The effects of a table's categories of many levels."""

    # The table's, with a level for missing values wherever they have an effect that unseen levels lack.
    schema: Schema
    # The effects of each such category. One that has none is not used.
    by_feature: dict[int, list[Effect]] = field(default_factory=dict)
    # n_variants, varies_by_score: the grower's table has a variant for each repeat of the folds or, in
    # boosting, for each score.
    n_variants: int = 1
    varies_by_score: bool = False

    def recoded(self, values: Values) -> Values:
        """Return some training rows, encoded before the effects were fitted, as `schema` encodes them."""
        features = [at for at in self.by_feature if self.schema.column(at).missing_is_level]
        values = values.copy(order="K") if features else values
        for at in features:
            values[np.isnan(values[:, at]), at] = self.schema.column(at).missing_code
        return values

    def ranked(self, table: RankedTable, n_threads: int, max_bins: int | None = None) -> RankedTable:
        """Return the grower's table, with effects in place of levels."""
        if not self.by_feature:
            return table
        variants: list[list[LevelEffect]] = [[] for _ in range(self.n_variants)]
        for feature, own in self.by_feature.items():
            chosen = [self._of_variant(own, variant) for variant in range(self.n_variants)]
            constant = LevelEffect(feature, np.empty(0, np.uint32), 0, np.zeros(table.n_rows, np.uint16))
            width = max(1, *map(len, chosen))
            for variant, effects in zip(variants, chosen, strict=True):
                variant += effects + [constant] * (width - len(effects))
        return EffectTable(table, variants, n_threads, max_bins)

    def _of_variant(self, effects: list[Effect], variant: int) -> list[LevelEffect]:
        if self.varies_by_score:
            return [effect.by_repeat[0] for effect in effects if effect.score == variant]
        return [effect.by_repeat[variant] for effect in effects]


class CrossFittedTable:
    """A training table for predicting, in which each row has its out-of-fold effect.

    The effect of its level on the whole table includes its own target, which would be a leak. `values` has
    the table, and then a column of places for each effect and repeat.
    """

    def __init__(self, values: Values, fits: Sequence[LevelEffects]) -> None:
        effects = [effect for fit in fits for own in fit.by_feature.values() for effect in own]
        placed = [(at, own) for effect in effects for at, own in enumerate(effect.by_repeat)]
        self.values = values
        self.features = [own.feature for _, own in placed]  # The category of each added column.
        self._columns: dict[int, dict[tuple[int, bytes], int]] = {}
        for column, (repeat, own) in enumerate(placed, values.shape[1]):
            self._columns.setdefault(repeat, {})[own.feature, own.level_places.tobytes()] = column
        if placed:
            self.values = np.array([*values.T, *(own.row_places for _, own in placed)], values.dtype).T

    def tree(self, tree: Tree, position: int = 0) -> Tree:
        """Return an ensemble's tree as one of this table. An order from another fit still reads levels."""
        if not self._columns:
            return tree
        columns = self._columns[position % len(self._columns)]
        return with_orders_as_columns(tree, columns, self.values.shape[1])
