"""The labels that say which rows belong together."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._input.targets.labels import present_labels
from fastforest._input.targets.outputs import Factors, single_column

Groups: TypeAlias = NDArray[np.uint32]


def read_groups(groups: ArrayLike | None, n_rows: int, eligible: NDArray[np.uint32] | None) -> Groups | None:
    """Return each row's group as `number_groups` numbers it, or None if there are no groups."""
    if groups is None:
        return None
    found = present_labels(single_column(groups, "groups", n_rows))
    return number_groups(found.codes if isinstance(found, Factors) else found, eligible)


def number_groups(labels: NDArray[Any], eligible: NDArray[np.uint32] | None = None) -> Groups:
    """Give groups numbers in the order of their first eligible rows; those with none come last.

    So neither the labels' type and spelling nor the rows of weight zero change the draws.
    """
    met = labels if eligible is None else np.concatenate([labels[eligible], labels])
    _, firsts, codes = np.unique(met, return_index=True, return_inverse=True)
    numbers = np.empty(len(firsts), np.uint32)
    numbers[firsts.argsort()] = np.arange(len(firsts))
    return numbers[codes[-len(labels) :]]


def count_units(groups: Groups | None, n_rows: int, eligible: NDArray[np.uint32] | None) -> tuple[int, int]:
    """Count the rows of positive weight, and what a draw chooses among: those rows, or their groups."""
    n_eligible = n_rows if eligible is None else len(eligible)
    if groups is None or not n_eligible:
        return n_eligible, n_eligible
    return n_eligible, int((groups if eligible is None else groups[eligible]).max()) + 1
