"""How far each tree's out-of-bag concordance falls when a column is shuffled."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import diags, issparse

from fastforest._engine.explain.permuter import shuffled
from fastforest._engine.explain.views import columns_of_features
from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._learners.survival.concordance import concordance
from fastforest._model.nodes import is_leaf, split_features


def concordance_drops(
    tree: Tree, viewed_columns: Sequence[int], X: Any, outcomes: NDArray[Any], seed: int, n_threads: int
) -> NDArray[np.float64] | None:
    """Return the fall for each column, given the tree's out-of-bag rows. None if no two are comparable."""
    alone = Ensemble([tree])
    before = concordance(outcomes, alone.sum_leaves(X, n_threads)[:, 0]) if len(outcomes) else np.nan
    if np.isnan(before):
        return None
    column_of = columns_of_features(X.shape[1], viewed_columns)
    tested = np.unique(column_of[split_features(tree)[~is_leaf(tree)]])
    donors = X[shuffled(np.arange(len(outcomes)), seed)]
    drops = np.zeros(X.shape[1] - len(viewed_columns))
    for column, mixed in zip(tested, _mixed_tables(X, donors, column_of, tested), strict=True):
        drops[column] = before - concordance(outcomes, alone.sum_leaves(mixed, n_threads)[:, 0])
    return drops


def _mixed_tables(X: Any, donors: Any, column_of: NDArray[Any], columns: NDArray[Any]) -> Iterator[Any]:
    """Yield the table with each column in turn, and its views, taken from the donors."""
    mixed = X.copy()
    for column in columns:
        moved = column_of == column
        if issparse(X):
            mixed = X @ diags(~moved, dtype=X.dtype) + donors @ diags(moved, dtype=X.dtype)
            mixed.sort_indices()
            yield mixed
        else:
            mixed[:, moved] = donors[:, moved]
            yield mixed
            mixed[:, moved] = X[:, moved]
