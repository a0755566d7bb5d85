"""How far each tree's out-of-bag concordance falls when a column is shuffled."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from fastforest._engine.explain.permuter import shuffled
from fastforest._engine.explain.views import columns_of_features
from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._learners.survival.concordance import concordance
from fastforest._model.nodes import is_leaf, split_features

# A column, some rows, and those rows of the table with that column shuffled.
Mixed: TypeAlias = tuple[int, Any, Any]


def concordance_drops(
    tree: Tree, viewed_columns: Sequence[int], X: Any, outcomes: NDArray[Any], seed: int, n_threads: int
) -> NDArray[np.float64] | None:
    """Return the fall for each column, given the tree's out-of-bag rows. None if no two are comparable."""
    single = Ensemble([tree])
    risks = single.sum_leaves(X, n_threads)[:, 0] if len(outcomes) else np.empty(0)
    if np.isnan(before := concordance(outcomes, risks)):
        return None
    column_of = columns_of_features(X.shape[1], viewed_columns)
    tested = np.unique(column_of[split_features(tree)[~is_leaf(tree)]])
    donors = X[shuffled(np.arange(len(outcomes)), seed)]
    drops = np.zeros(X.shape[1] - len(viewed_columns))
    mixing = (
        _mixed_sparse_rows(X, donors, tested) if issparse(X) else _mixed_tables(X, donors, column_of, tested)
    )
    for column, rows, mixed in mixing:
        after = risks.copy()
        after[rows] = single.sum_leaves(mixed, n_threads)[:, 0]
        if (after != risks).any():
            drops[column] = before - concordance(outcomes, after)
    return drops


def _mixed_tables(X: Any, donors: Any, column_of: NDArray[Any], columns: NDArray[Any]) -> Iterator[Mixed]:
    """Yield the table with each column in turn, and its views, taken from the donors."""
    mixed = X.copy()
    for column in columns:
        moved = column_of == column
        mixed[:, moved] = donors[:, moved]
        yield column, slice(None), mixed
        mixed[:, moved] = X[:, moved]


def _mixed_sparse_rows(X: Any, donors: Any, columns: NDArray[Any]) -> Iterator[Mixed]:
    """Likewise, but only the rows in which the column changes. A sparse table has no views."""
    changes = (donors != X).tocsc()
    for column in columns:
        if len(rows := changes.indices[changes.indptr[column] : changes.indptr[column + 1]]):
            own, donated = X[rows], donors[rows]
            own.data[own.indices == column] = donated.data[donated.indices != column] = 0
            yield column, rows, own + donated
