"""Row weights, and class weights folded into them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._input import cells
from fastforest._input.messages import listing
from fastforest._input.targets import Codes, Labels

Weights = NDArray[np.float64]


def read_weights(sample_weight: ArrayLike | None, n_rows: int) -> Weights | None:
    """Return one checked weight for each row, or None if there are no weights."""
    if sample_weight is None:
        return None
    given = cells.as_array(sample_weight, "sample_weight")
    if given.ndim == 0:
        given = np.full(n_rows, given)
    if given.shape != (n_rows,):
        raise ValueError(
            f"sample_weight has shape {given.shape}, but X has {n_rows} rows. Give one weight for each row."
        )
    return _checked(
        np.require(cells.as_floats(given, "sample_weight"), np.float64, ["C", "A"]), "sample_weight"
    )


def weigh_classes(
    class_weight: Mapping[Any, float] | str, classes: Labels, codes: Codes, weights: Weights | None
) -> Weights:
    """Return each row's weight times its class's. A text `class_weight` balances the classes."""
    if isinstance(class_weight, str):
        factors = _balancing_factors(np.bincount(codes, weights, minlength=len(classes)))
    else:
        factors = _given_factors(class_weight, classes)
    if weights is None:
        return _checked(factors[codes], "class_weight")
    return _checked(factors[codes] * weights, "sample_weight times class_weight")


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
    labels = classes.tolist()
    for label, factor in class_weight.items():
        if not (cells.is_number_type(type(factor)) and 0 <= float(factor) < math.inf):
            raise ValueError(f"class_weight[{label!r}] must be finite and not negative, but is {factor!r}.")
    # A spare key alone may be a class that this fold lacks. Beside a class with no key, it is a slip.
    unweighted = [label for label in labels if label not in class_weight]
    if unweighted and len(labels) - len(unweighted) < len(class_weight):
        known = set(labels)
        spare = [key for key in class_weight if key not in known]
        raise ValueError(
            f"class_weight names {listing(spare)}, not found in y, and leaves out {listing(unweighted)}. "
            "Use y's own labels as its keys."
        )
    return np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
