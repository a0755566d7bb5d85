"""The target and the weights on which a split is explained, as its tree saw them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastforest._engine.data.specs import Target
from fastforest._estimator.state import FittedState
from fastforest._input.messages import listing
from fastforest._input.targets.labels import Codes, Labels, encode_labels, find_labels, label_list
from fastforest._input.targets.outputs import split_outputs
from fastforest._input.targets.values import check_output_count, read_numbers
from fastforest._input.targets.weights import read_weights, weigh_classes
from fastforest._learners.bagged.sampling import Sampling
from fastforest._measures.impurity import weights_of


def read_target(
    model: Any, state: FittedState, y: ArrayLike, sample_weight: ArrayLike | None, n_rows: int
) -> Target:
    """Return the target in the model's own codes, with its class weights applied."""
    weights = read_weights(sample_weight, n_rows)
    if not state.classes:
        values = read_numbers(y, n_rows)
        check_output_count(values.shape[1], state.n_outputs)
        return Target(values, weights=weights)
    codes = _class_codes(y, n_rows, state.classes)
    if (class_weight := model._table_class_weight()) is not None:
        weights = weigh_classes(class_weight, state.classes, codes, weights)
    return Target(codes, state.n_classes, weights)


def _class_codes(y: ArrayLike, n_rows: int, classes: Sequence[Labels]) -> Codes:
    outputs, columns = split_outputs(y, n_rows), []
    check_output_count(len(outputs), len(classes))
    for output, known in zip(outputs, classes, strict=True):
        labels, codes = encode_labels(output, allow_fractions=True)
        positions = find_labels(labels, known)
        if unknown := label_list(labels[positions < 0]):
            raise ValueError(
                f"{output.where} has labels that the model was not fitted on: {listing(unknown)}. "
                f"Its classes are {listing(label_list(known))}."
            )
        columns.append(positions[codes])
    return np.column_stack(columns)


def bag_target(sampling: Sampling | None, position: int, target: Target, state: FittedState) -> Target | None:
    """Return the target as one tree of an ensemble weighed it, or None if the table is not that tree's."""
    if sampling is None:
        return None
    batch = sampling.batch_of(position)
    if batch.of_sample or batch.n_rows != len(target.values):
        return None
    alone = Sampling(sampling.seed, (replace(batch, start=position, stop=position + 1),))
    weights = next(alone.counts()).astype(np.float64)
    if batch.bags.balance_classes:
        weights = weigh_classes("balanced", state.classes, np.asarray(target.values, np.int32), weights)
    return replace(target, weights=weights * weights_of(batch.tree_target(target)))
