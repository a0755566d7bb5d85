"""What decides how rows are drawn and counted: row weights, class weights and groups."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._input import cells
from fastforest._input.messages import listing
from fastforest._input.targets.labels import Codes, Labels, label_key, label_list, present_labels
from fastforest._input.targets.outputs import Factors, split_outputs

Weights = NDArray[np.float64]
ClassWeight: TypeAlias = Mapping[Any, float] | Sequence[Mapping[Any, float]] | str

Groups: TypeAlias = NDArray[np.uint32]


def read_weights(
    sample_weight: ArrayLike | None, n_rows: int, *, is_partition: bool = False
) -> Weights | None:
    """Return a checked weight for each row, or None if there are none. In a partition all may be zero."""
    if sample_weight is None:
        return None
    given = cells.as_array(sample_weight, "sample_weight")
    if given.ndim == 0:
        given = np.full(n_rows, given)
    if given.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {given.shape}, but X has {n_rows} rows. Give one weight for each row."
        )
    weights = np.require(cells.as_floats(given, "sample_weight"), np.float64, ["C", "A"])
    return weights if is_partition and not weights.any() else _checked(weights, "sample_weight")


def weigh_classes(
    class_weight: ClassWeight, classes: Sequence[Labels], codes: Codes, weights: Weights | None
) -> Weights:
    """Return each row's weight times its class's in every output. A string means "balanced"."""
    if isinstance(class_weight, str):
        return balance_classes(codes, weights)
    dicts = [class_weight] if isinstance(class_weight, Mapping) else class_weight
    if len(dicts) != len(classes):
        raise ValueError(
            f"class_weight must have one dict for each of y's outputs, but has {len(dicts)} for "
            f"{len(classes)}. Pass a list of dicts in the order of y's columns, or 'balanced'."
        )
    return _times_factors(list(map(_given_factors, dicts, classes)), codes, weights)


def balance_classes(codes: Codes, weights: Weights | None) -> Weights:
    """Return each row's weight times the factors that give an output's classes the same total."""
    factors = [_balancing_factors(np.bincount(column, weights)) for column in codes.T]
    return _times_factors(factors, codes, weights)


def _times_factors(factors: Sequence[Weights], codes: Codes, weights: Weights | None) -> Weights:
    product = np.ones(len(codes)) if weights is None else weights.copy()
    for of_class, column in zip(factors, codes.T, strict=True):
        product *= of_class[column]
    return _checked(product, "class_weight" if weights is None else "sample_weight times class_weight")


def eligible_rows(weights: Weights | None) -> NDArray[np.uint32] | None:
    """Return the indices of the rows of positive weight, or None if that is all of them."""
    if weights is None or weights.all():
        return None
    return np.flatnonzero(weights).astype(np.uint32)


def _checked(weights: Weights, where: str) -> Weights:
    largest = weights.max()
    if not (weights.min() >= 0 and largest < math.inf):
        row = np.argmin(np.isfinite(weights) & (weights >= 0))
        raise ValueError(
            f"{where} must be finite and not negative, but is {weights[row]} in row {row}. "
            "Use a weight of zero to leave a row out."
        )
    if largest == 0:
        raise ValueError(f"{where} is zero in every row. Give at least one row a positive weight.")
    return weights


def _balancing_factors(totals: NDArray[Any]) -> Weights:
    present = totals > 0
    return np.divide(totals[present].mean(), totals, out=np.zeros(len(totals)), where=present)


def _given_factors(class_weight: Mapping[Any, float], classes: Labels) -> Weights:
    for label, factor in class_weight.items():
        if not (cells.is_number_type(type(factor)) and 0 <= float(factor) < math.inf):
            raise ValueError(f"class_weight[{label!r}] must be finite and not negative, but is {factor!r}.")
    given = {label_key(label): factor for label, factor in class_weight.items()}
    labels = {label_key(label): label for label in label_list(classes)}
    # A spare key alone may be a class that this fold lacks. Beside a class with no key, it is a mistake.
    unweighted = [label for key, label in labels.items() if key not in given]
    spare = [label for label in class_weight if label_key(label) not in labels]
    if unweighted and spare:
        raise ValueError(
            f"class_weight names {listing(spare)}, not found in y, and leaves out {listing(unweighted)}. "
            "Use y's own labels as its keys."
        )
    return np.array([given.get(key, 1.0) for key in labels], dtype=np.float64)


def read_groups(groups: ArrayLike | None, n_rows: int, eligible: NDArray[np.uint32] | None) -> Groups | None:
    """Return each row's group as `number_groups` numbers it, or None if there are no groups."""
    if groups is None:
        return None
    if len(columns := split_outputs(groups, n_rows, "groups")) > 1:
        raise ValueError(f"groups has {len(columns)} columns. Give one label for each row of X.")
    found = present_labels(columns[0])
    return number_groups(found.codes if isinstance(found, Factors) else found, eligible)


def number_groups(labels: NDArray[Any], eligible: NDArray[np.uint32] | None = None) -> Groups:
    """Give groups numbers in the order of their first eligible rows; those with none come last.

    So neither the labels' type and spelling nor the rows of weight zero change the draws.
    """
    ordered = labels if eligible is None else np.concatenate([labels[eligible], labels])
    _, firsts, codes = np.unique(ordered, return_index=True, return_inverse=True)
    numbers = np.empty(len(firsts), np.uint32)
    numbers[firsts.argsort()] = np.arange(len(firsts))
    return numbers[codes[-len(labels) :]]


def count_units(groups: Groups | None, n_rows: int, eligible: NDArray[np.uint32] | None) -> tuple[int, int]:
    """Count the rows of positive weight, and what a draw chooses among: those rows, or their groups."""
    n_eligible = n_rows if eligible is None else len(eligible)
    if groups is None or not n_eligible:
        return n_eligible, n_eligible
    return n_eligible, int((groups if eligible is None else groups[eligible]).max()) + 1
