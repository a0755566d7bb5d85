"""What a bagged model's out-of-bag rows show: Breiman's permutation importance, and the error by tree."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Bunch

from fastforest._engine.data.bags import tree_seeds
from fastforest._engine.data.specs import SurvivalTarget, Target, columns_of_features
from fastforest._engine.explain.permuter import loss_increases
from fastforest._engine.predict.predictor import Ensemble
from fastforest._estimator.base import state_of
from fastforest._estimator.checks import check_parameter
from fastforest._estimator.state import FittedState
from fastforest._input.schema import TableLike, Values
from fastforest._input.targets.labels import encode_labels, find_labels
from fastforest._input.targets.outputs import split_outputs
from fastforest._input.targets.values import check_output_count, read_numbers, read_outcomes
from fastforest._learners.bagged.out_of_bag import check_classes_left_out
from fastforest._learners.bagged.sampling import ROWS_UNKNOWN, Fingerprints, Sampling
from fastforest._learners.bagged.state import BaggedState
from fastforest._learners.cart.parameters import RandomStateLike, draw_seed
from fastforest._learners.survival.estimators import concordance_drops
from fastforest._learners.survival.state import SurvivalState
from fastforest._learners.survival.statistics import concordance
from fastforest._model.aggregation import C45_TIE_MARGIN, best_classes, split_by_output
from fastforest._model.tables import by_rows

NONE_OUT_OF_BAG = (
    "Every tree drew every row, so none is out of bag. Fit with bootstrap=True, and with more trees or a "
    "lower max_samples."
)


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


def oob_permutation_importance(
    model: Any, X: TableLike, y: ArrayLike, *, random_state: RandomStateLike = None
) -> Bunch:
    """Measure how much worse each tree does on its out-of-bag rows when a column is shuffled among them.

    A classifier's loss is the share of rows that the tree gets wrong, in any output, and a regressor's is
    the mean squared error. In a balanced forest it is the mean of that share over the classes, or 1 less the
    balanced accuracy. A survival tree's is 1 less its concordance. As in `oob_score_`, each row of positive
    weight counts once. The work uses the model's `n_jobs`, on which the result does not depend. A column's
    views move with it.

    Parameters
    ----------
    model : fitted model
        A random forest, extra trees or bagging of fastforest's trees, whose trees left some rows out. It
        need not have `oob_score`.
    X : array, sparse matrix or frame of shape (n_rows, n_columns)
        The training table, with its rows in the same order.
    y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        The training target.
    random_state : int or RandomState, optional
        The source of the shuffles. By default it is the model's own seed, so that every call agrees.

    Returns
    -------
    sklearn.utils.Bunch
        With these attributes:

        importances : ndarray of shape (n_columns, n_trees)
            The increase in each tree's loss. A tree with no out-of-bag rows is left out.
        importances_mean, importances_std : ndarray of shape (n_columns,)
            Their mean and standard deviation over the trees.
        feature_names : list of str
            The training table's columns, in that order.

    Raises
    ------
    ValueError
        If X or y is not what the model was fitted on, or no row was out of bag.

    Examples
    --------
    >>> from fastforest import RandomForestClassifier
    >>> X = np.random.default_rng(0).random((1000, 2))
    >>> y = X[:, 0] > 0.5
    >>> forest = RandomForestClassifier(random_state=0).fit(X, y)
    >>> abs(oob_permutation_importance(forest, X, y).importances_mean.round(1)).tolist()
    [0.5, 0.0]
    """
    check_parameter("random_state", random_state)
    training = read_training(model, X, y, "oob_permutation_importance")
    sampling = training.state.sampling
    seed = sampling.seed if random_state is None else draw_seed(random_state)
    seeds = tree_seeds(seed, 0, sampling.n_trees)
    is_survival = isinstance(training.target, SurvivalTarget)
    importances = (_concordance_drops if is_survival else _loss_increases)(training, seeds)
    # Squared errors can be too large, or too small, to square again.
    scale = np.abs(importances).max() or 1.0
    return Bunch(
        importances_mean=importances.mean(axis=1),
        importances_std=(importances / scale).std(axis=1) * scale,
        importances=importances,
        feature_names=training.state.schema.column_names(),
    )


def _loss_increases(training: TrainingData, seeds: NDArray[np.uint64]) -> NDArray[np.float64]:
    state, target, n_trees = training.state, training.target, training.state.sampling.n_trees
    # A balanced forest's rows are averaged class by class, since a plain mean would hide the rare one.
    is_balanced = any(batch.bags.strata for batch in state.sampling.batches)
    strata = target.values[:, 0].astype(np.intp) if is_balanced else np.zeros(len(target.values), np.intp)
    tested = np.empty((n_trees, (len(strata) + 7) // 8), np.uint8)
    n_tested = np.empty((n_trees, int(strata.max()) + 1))
    for tree, rows in enumerate(training.out_of_bag_masks()):
        tested[tree] = np.packbits(rows, bitorder="little")
        n_tested[tree] = np.bincount(strata[rows], minlength=n_tested.shape[1])
    if not n_tested.any():
        raise ValueError(NONE_OUT_OF_BAG)

    margin = C45_TIE_MARGIN if state.tree_class.__name__ == "C45Classifier" else 0.0
    shares, n_strata = 1 / np.maximum(n_tested, 1), np.count_nonzero(n_tested, axis=1)
    column_of = columns_of_features(training.table.shape[1], training.viewed_columns)
    given = training.ensemble, training.table, column_of, target, tested, seeds, strata, shares
    sums = loss_increases(*given, margin, training.n_threads)
    return np.asarray(sums[n_strata > 0].T / n_strata[n_strata > 0])


def _concordance_drops(training: TrainingData, seeds: NDArray[np.uint64]) -> NDArray[np.float64]:
    table, outcomes, viewed = by_rows(training.table), training.target.values, training.viewed_columns
    trees = zip(training.ensemble.trees, training.out_of_bag_masks(), seeds.tolist(), strict=True)
    each = (
        concordance_drops(tree, viewed, table[rows], outcomes[rows], seed, training.n_threads)
        for tree, rows, seed in trees
    )
    if not (drops := [own for own in each if own is not None]):
        raise ValueError("No tree left out an event and a row that outlasted it. Fit on more rows.")
    return np.column_stack(drops)


def read_training(model: Any, X: TableLike, y: ArrayLike, caller: str) -> TrainingData:
    """Return X and y as the trees saw them. Any other table is refused, since its bags are unknown."""
    state, n_threads = state_of(model, caller), model._n_threads
    if not isinstance(state, BaggedState):
        raise ValueError(
            f"{caller} needs a forest or bagging, and this {type(model).__name__} has no out-of-bag rows to "
            "test its trees on. Use held-out rows, as sklearn.inspection.permutation_importance does."
        )
    n_rows, expected = _training_record(state.sampling, caller)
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
        raise ValueError(NONE_OUT_OF_BAG)
    return errors


def _training_record(sampling: Sampling, caller: str) -> tuple[int, Fingerprints]:
    """Return the length and the fingerprints of the one table that all the bags were drawn from."""
    if sampling.of_samples:
        raise ValueError(f"{ROWS_UNKNOWN} In place of {caller}, use permutation_importance on held-out rows.")
    drawing = [batch for batch in sampling.batches if batch.bags.n_draws is not None]
    if not drawing:
        raise ValueError(NONE_OUT_OF_BAG)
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
