"""The nodes that rows pass through."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix
from sklearn import get_config

from fastforest._engine.tree import Tree

Indicator: TypeAlias = csr_matrix | csr_array


def decision_paths(trees: Sequence[Tree], leaves: NDArray[np.intp]) -> tuple[Indicator, NDArray[np.intp]]:
    """Mark every node between the roots and the given leaves.

    Parameters
    ----------
    trees : sequence of Tree
        Their nodes become the columns of the result, tree after tree.
    leaves : ndarray of shape (n_rows, n_trees)
        The leaf that each row reaches in each tree.

    Returns
    -------
    indicator : CSR matrix of shape (n_rows, n_nodes)
        One where a row passes through a node.
    offsets : ndarray of shape (n_trees + 1,)
        Each tree's first column, and last the number of columns.
    """
    offsets = np.cumsum([0, *(tree.n_nodes for tree in trees)], dtype=np.intp)
    lengths = np.column_stack([tree.depths()[leaves[:, i]] + 1 for i, tree in enumerate(trees)])
    ends = lengths.cumsum().reshape(lengths.shape)
    columns = np.empty(ends[-1, -1], dtype=np.intp)
    for i, tree in enumerate(trees):
        # Paths are filled from the leaf backwards. Parents have lower ids, so each row ends up sorted.
        parents, nodes, slots = tree.parents(), leaves[:, i], ends[:, i] - 1
        while len(nodes):
            columns[slots] = nodes + offsets[i]
            climbing = nodes > 0
            nodes, slots = parents[nodes[climbing]], slots[climbing] - 1
    container = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
    row_starts = np.concatenate([[0], ends[:, -1]])
    return container((np.ones_like(columns), columns, row_starts), shape=(len(leaves), offsets[-1])), offsets
