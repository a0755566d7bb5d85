"""From `sampling_strategy` to the number of rows that a tree draws from each class."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.data.specs import Strata
from fastforest._estimator.checks import Kind, is_integer, number, one_of
from fastforest._input.messages import listing
from fastforest._input.targets.labels import Labels, label_key, label_list

SamplingStrategy: TypeAlias = float | str | Mapping[Any, int] | Callable[[Any], Mapping[Any, int]]
# Counts of draws by class code. A class that is left out is taken whole.
Counts: TypeAlias = dict[int, int]

STRATEGIES = (
    one_of("all", "auto", "majority", "not minority", "not majority"),
    number("a number in (0, 1]", lambda value: 0 < value <= 1),
    Kind("a dict from class to number of rows", lambda value: isinstance(value, Mapping)),
    Kind("a function of y that returns such a dict", callable),
)


def read_strategy(
    strategy: SamplingStrategy, replacement: bool, classes: Labels, codes: NDArray[np.uint16]
) -> Strata:
    """Return the strata of the rows of positive weight, given their class codes."""
    sizes = np.bincount(codes, minlength=len(classes))
    if isinstance(strategy, str):
        counts = _named_counts(strategy, sizes)
    elif isinstance(strategy, Mapping):
        counts = _given_counts(strategy, classes, sizes)
    elif callable(strategy):
        counts = _given_counts(strategy(classes.take(codes)), classes, sizes)
    else:
        counts = _ratio_counts(strategy, sizes)
    quotas, replace = sizes.astype(np.uint32), np.zeros(len(sizes), bool)
    for code, count in counts.items():
        quotas[code], replace[code] = count, replacement
    if not quotas.any():
        raise ValueError("sampling_strategy asks for no row of any class. Give a class a count above 0.")
    return Strata(codes, quotas, replace)


def _named_counts(name: str, sizes: NDArray[np.intp]) -> Counts:
    present = np.flatnonzero(sizes)
    minority, majority = present[sizes[present].argmin()], sizes.argmax()
    sampled = {
        "all": present,
        "majority": present[present == majority],
        "not majority": present[present != majority],
        "not minority": present[present != minority],
    }["not minority" if name == "auto" else name]
    return dict.fromkeys(sampled.tolist(), int(sizes[minority]))


def _ratio_counts(ratio: float, sizes: NDArray[np.intp]) -> Counts:
    if (n_present := np.count_nonzero(sizes)) > 2:
        raise ValueError(
            f"sampling_strategy={ratio} is a ratio between two classes, but y has {n_present}. "
            "Pass a dict from class to number of rows."
        )
    counts = _named_counts("not minority", sizes)
    for code, n_rare in counts.items():
        if (wanted := n_rare / float(ratio)) >= sizes[code] + 1:
            raise ValueError(
                f"sampling_strategy={ratio} asks for more rows of the larger class than its {sizes[code]}, "
                f"since the smaller has {n_rare}. Raise it to at least {n_rare}/{sizes[code]}."
            )
        counts[code] = int(wanted)
    return counts


def _given_counts(given: object, classes: Labels, sizes: NDArray[np.intp]) -> Counts:
    if not isinstance(given, Mapping):
        raise ValueError(
            f"The function in sampling_strategy returned a {type(given).__name__}, but must return a dict "
            "from class to number of rows."
        )
    labels = label_list(classes)
    codes = {label_key(label): code for code, label in enumerate(labels)}
    if unknown := [label for label in given if label_key(label) not in codes]:
        raise ValueError(
            f"sampling_strategy names {listing(unknown)}, not found in y, whose classes are "
            f"{listing(labels)}. Use those as its keys."
        )
    for label, count in given.items():
        size = sizes[codes[label_key(label)]]
        if not (is_integer(count) and 0 <= count <= size):
            raise ValueError(
                f"sampling_strategy asks for {count!r} rows of class {label!r}, which has {size} of positive "
                f"weight. Give an integer from 0 to {size}."
            )
    return {codes[label_key(label)]: int(count) for label, count in given.items()}
