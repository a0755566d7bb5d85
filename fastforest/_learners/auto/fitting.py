"""The stages of a fit: cross-validate each member, weigh them, and grow those with weight on all the rows."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastforest._engine.data.bags import tree_seeds
from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Target
from fastforest._engine.grow.grower import grow_trees
from fastforest._engine.tree import Tree
from fastforest._input.schema import Schema
from fastforest._learners.auto.blend import fit_blend
from fastforest._learners.auto.folds import Problem
from fastforest._learners.auto.members import Member
from fastforest._learners.auto.stages import STEPS_PER_STAGE, StageRunner
from fastforest._learners.ensemble.base import member_seed, progress_bar
from fastforest._learners.gradient_boosting.losses import Floats
from fastforest._learners.gradient_boosting.rows import divide_rows

# Up to this many cells, a tree is too small to share among threads, so the members run in parallel instead.
SIDE_BY_SIDE_CELLS = 500_000
# An outlier is a target or a weight of over this many times the size of the one with this rank.
OUTLIER_RATIO, OUTLIER_RANK = 3.0, 5
# No standardised target or weight is further than this from the usual one, so squares stay finite.
WIDEST_RATIO = 1e50


class TreeSum(NamedTuple):
    """A weighted sum of trees, in the units of the standardised target."""

    schema: Schema
    baseline: Floats
    trees: list[Tree]
    # One for each round.
    rates: list[float]
    # Each row's scores when it was held out, of shape (width, n_rows).
    out_of_fold: Floats


def standardised(target: Target) -> tuple[Target, float, float]:
    """Return the target on scales that suit fixed penalties, with the centre and unit that restore it."""
    if (weights := target.weights) is not None:
        has_weight, relative = weights > 0, weights / weights.max()
        usual = max(_capped(relative[has_weight]).mean(), 1 / WIDEST_RATIO)
        weights = np.where(has_weight, np.maximum(relative / usual, 1 / WIDEST_RATIO), 0.0)
    if target.n_classes:
        return replace(target, weights=weights), 0.0, 1.0
    y, rows = target.values[:, 0].astype(np.float64), slice(None) if weights is None else weights > 0
    centre = float(np.median(y[rows]))
    # A row of weight zero may hold any target.
    distances = (y - centre) * (1.0 if weights is None else weights > 0)
    unit = float(np.abs(_capped(distances[rows])).mean()) or 1.0
    standard = distances.clip(-WIDEST_RATIO * unit, WIDEST_RATIO * unit) / unit
    return Target(standard[:, np.newaxis], weights=weights), centre, unit


def _capped(amounts: Floats) -> Floats:
    """Return the amounts, with any that stand far beyond the next few brought in."""
    sizes = np.abs(amounts[amounts != 0])
    if len(sizes) < 2 * OUTLIER_RANK:
        return amounts
    cap = OUTLIER_RATIO * np.partition(sizes, -OUTLIER_RANK)[-OUTLIER_RANK]
    return amounts.clip(-cap, cap)


def _without_outliers(target: Target) -> Target:
    """Return the target for cross-validation, so that one extreme row or weight does not decide it."""
    values = target.values if target.n_classes else _capped(target.values.astype(np.float64))
    return replace(target, values=values, weights=None if target.weights is None else _capped(target.weights))


def fit_members(problem: Problem, members: Sequence[Member], seed: int, verbose: int) -> TreeSum:
    """Return the blend of these members, or a constant if none of them predicts anything."""
    is_small = problem.n_rows * problem.schema.n_features <= SIDE_BY_SIDE_CELLS
    n_workers = min(problem.n_threads, len(members) or 1) if is_small else 1
    problem = replace(problem, n_threads=problem.n_threads // n_workers)
    robust = replace(problem, target=_without_outliers(problem.target))
    seeds = [member_seed(seed, index) for index in range(len(members))]
    with progress_bar(verbose, 2 * len(members) * STEPS_PER_STAGE, "step") as show:
        runner = StageRunner(n_workers, show)
        pairs = zip(members, seeds, strict=True)
        trials = runner.run(
            [partial(one.cross_validate, robust, own) for one, own in pairs], "cross-validating"
        )
        scores = np.reshape([trial.scores for trial in trials], (-1, problem.loss.width, problem.n_rows))
        blend, final_fits, rates = fit_blend(robust, scores), [], []
        for index in np.flatnonzero(blend.weights).tolist():
            member, trial = members[index], trials[index]
            training = problem.training(member.recipe, seeds[index])
            final_fits.append(partial(member.grow, problem, training, trial, seeds[index]))
            rates += [float(blend.weights[index]) * trial.rate] * trial.n_rounds
            # Effects can add a level for missing values, which all the members must then share.
            effects = training.effects
            problem = replace(problem, schema=effects.schema, values=effects.recoded(problem.values))
        trees = [tree for own in runner.run(final_fits, "fitting all rows") for tree in own]
    if not trees:
        trees, rates = _constant_round(problem), [0.0]
    baseline = problem.start[:, 0] + blend.shifts
    return TreeSum(problem.schema, baseline, trees, rates, robust.start + blend.combine(scores))


def _constant_round(problem: Problem) -> list[Tree]:
    """Return trees of a single leaf, since a model cannot have none."""
    rows, _ = divide_rows(problem.values, problem.target, None)
    table = RankedTable(rows.values, problem.n_threads, n_levels=problem.schema.n_levels)
    zeros, seeds = Target(np.zeros((table.n_rows, 1))), tree_seeds(0, 0, problem.loss.width)
    return grow_trees(table, zeros, problem.rules, Bags(), seeds, problem.n_threads)
