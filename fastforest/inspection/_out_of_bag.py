"""A bagged model's training table, passed in again, and the error on each tree's out-of-bag rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._engine.data.specs import SurvivalTarget, Target
from fastforest._engine.predict.predictor import Ensemble
from fastforest._estimator.base import state_of
from fastforest._estimator.state import FittedState
from fastforest._estimator.threads import resolve_threads
from fastforest._input.schema import TableLike, Values
from fastforest._input.targets.labels import encode_labels, find_labels
from fastforest._input.targets.outcomes import read_outcomes
from fastforest._input.targets.outputs import split_outputs
from fastforest._input.targets.values import check_output_count, read_numbers
from fastforest._learners.bagged.out_of_bag import check_classes_left_out
from fastforest._learners.bagged.sampling import ROWS_UNKNOWN, Fingerprints, Sampling
from fastforest._learners.bagged.state import BaggedState
from fastforest._learners.survival.concordance import concordance
from fastforest._learners.survival.state import SurvivalState
from fastforest._model.shares import best_classes, split_by_output


@dataclass(frozen=True)
class TrainingData:
    """A model's trees and bags, with the encoded table and target that they are known to come from.

    `ensemble` and `table` are cross-fitted. The table's last features are views of the `viewed_columns`.
    """

    state: BaggedState
    ensemble: Ensemble
    table: Values
    viewed_columns: tuple[int, ...]
    target: Target
    n_threads: int

    def out_of_bag_masks(self) -> Iterator[NDArray[np.bool_]]:
        """Yield, tree by tree, its out-of-bag rows. As in `oob_score_`, those of no weight are left out."""
        for batch in self.state.sampling.batches:
            has_weight = np.zeros(batch.n_rows, bool)
            has_weight[slice(None) if batch.eligible is None else batch.eligible] = True
            for seen in Sampling(self.state.sampling.seed, (batch,)).seen():
                yield has_weight & ~seen


def read_training(model: Any, X: TableLike, y: ArrayLike, caller: str) -> TrainingData:
    """Return X and y as the trees saw them. Any other table is refused, since its bags are unknown."""
    state, n_threads = state_of(model, caller), resolve_threads(model.n_jobs)
    if not isinstance(state, BaggedState):
        raise ValueError(
            f"{caller} needs a forest or bagging, and a {type(model).__name__} has no out-of-bag rows to "
            "test its trees on. Use held-out rows, as sklearn.inspection.permutation_importance does."
        )
    n_rows, expected = _record_of(state.sampling, caller)
    check_classes_left_out(state.sampling, state.classes, caller)
    state = replace(state, schema=state.schema.restore_levels(X))
    table = state.schema.encode(X, n_threads)
    advice = "Pass what the model was fitted on, with the rows in the same order."
    if table.shape[0] != n_rows:
        raise ValueError(f"X has {table.shape[0]} rows, but the training table had {n_rows}. {advice}")
    if isinstance(state, SurvivalState):
        target: Target = SurvivalTarget(read_outcomes(y, n_rows))
    else:
        target = Target(_target_values(state, y, n_rows), state.n_classes)
    found = Fingerprints.of(table, target, n_threads)
    if found.table != expected.table:
        raise ValueError(f"X is not the training table: its values or their order differ. {advice}")
    if found.target != expected.target:
        raise ValueError(f"y is not the training target: its values or their order differ. {advice}")
    ensemble, walked = state.cross_fitted(table, target)
    viewed = (*state.schema.viewed_columns, *state.schema.column_of[walked.features].tolist())
    return TrainingData(state, ensemble, walked.values, viewed, target, n_threads)


def out_of_bag_errors(training: TrainingData) -> NDArray[np.float64]:
    """Return the error after each tree, of the rows that have a vote by then."""
    target, trees = training.target, training.ensemble.trees
    n_rows = len(target.values)
    sums, n_votes, losses = np.zeros((n_rows, target.width)), np.zeros((n_rows, 1)), np.zeros(n_rows)
    errors = np.full(len(trees), np.nan)
    for index, (tree, tested) in enumerate(zip(trees, training.out_of_bag_masks(), strict=True)):
        skip = np.packbits(~tested, bitorder="little")[np.newaxis]
        sums += Ensemble([tree]).sum_leaves(training.table, training.n_threads, skip)
        n_votes[tested] += 1
        if isinstance(target, SurvivalTarget):
            if (voted := n_votes[:, 0] > 0).any():
                errors[index] = 1 - concordance(target.values[voted], (sums[voted] / n_votes[voted])[:, 0])
            continue
        means, truth = sums[tested] / n_votes[tested], target.values[tested]
        if target.n_classes:
            losses[tested] = (best_classes(split_by_output(means, target.n_classes)) != truth).any(axis=1)
        else:
            losses[tested] = ((means - truth) ** 2).mean(axis=1)
        if n_voted := np.count_nonzero(n_votes):
            errors[index] = losses.sum() / n_voted
    if np.isnan(errors[-1]):
        raise no_rows_error()
    return errors


def no_rows_error() -> ValueError:
    """Return the error for a model in which every tree drew every row."""
    return ValueError(
        "Every tree drew every row, so none is out of bag. Fit with bootstrap=True, and with more trees or a "
        "lower max_samples."
    )


def _record_of(sampling: Sampling, caller: str) -> tuple[int, Fingerprints]:
    if sampling.of_samples:
        raise ValueError(f"{ROWS_UNKNOWN} In place of {caller}, use permutation_importance on held-out rows.")
    drawing = [batch for batch in sampling.batches if batch.bags.n_draws is not None]
    if not drawing:
        raise no_rows_error()
    first = drawing[0]
    if first.fingerprints is None or not all(batch.fingerprints for batch in drawing):
        raise ValueError(
            f"{caller} needs trees whose bags were drawn from one whole table, and this model has no record "
            "of one. Fit it again with its own fit method."
        )
    if any(batch.n_rows != first.n_rows for batch in sampling.batches) or any(
        batch.fingerprints != first.fingerprints for batch in drawing
    ):
        raise ValueError(
            f"warm_start grew this model's trees on different tables, so {caller} has no one table to test "
            "them on. Fit it again on one."
        )
    return first.n_rows, first.fingerprints


def _target_values(state: FittedState, y: ArrayLike, n_rows: int) -> NDArray[Any]:
    outputs = split_outputs(y, n_rows)
    check_output_count(len(outputs), state.n_outputs)
    if not state.classes:
        return read_numbers(y, n_rows)
    found = (encode_labels(output, allow_fractions=True) for output in outputs)
    # An unknown label gets -1, which no training target has.
    pairs = zip(found, state.classes, strict=True)
    return np.column_stack([find_labels(labels, known)[codes] for (labels, codes), known in pairs])
