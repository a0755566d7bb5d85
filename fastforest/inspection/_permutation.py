"""Breiman's permutation importance."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Bunch

from fastforest._engine.data.bags import tree_seeds
from fastforest._engine.data.specs import SurvivalTarget
from fastforest._engine.explain.permuter import loss_increases
from fastforest._estimator.checks import check_parameter
from fastforest._input.schema import TableLike
from fastforest._learners.cart.parameters import RandomStateLike, draw_seed
from fastforest._learners.survival.importance import concordance_drops
from fastforest._model.aggregation import C45_TIE_MARGIN
from fastforest._model.tables import by_rows
from fastforest.inspection._out_of_bag import TrainingData, no_rows_error, read_training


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
    seeds = tree_seeds(
        sampling.seed if random_state is None else draw_seed(random_state), 0, sampling.n_trees
    )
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
        raise no_rows_error()

    margin = C45_TIE_MARGIN if state.tree_class.__name__ == "C45Classifier" else 0.0
    shares, n_strata = 1 / np.maximum(n_tested, 1), np.count_nonzero(n_tested, axis=1)
    given = training.ensemble, training.table, target, tested, seeds, strata, shares
    sums = loss_increases(*given, margin, training.n_threads, training.viewed_columns)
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
