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
from fastforest._learners.gradient_boosting.losses import Floats, weighted
from fastforest._learners.gradient_boosting.rows import divide_rows

# Up to this many cells, a tree is too small to share among threads, so the members run in parallel instead.
SIDE_BY_SIDE_CELLS = 500_000


class Blended(NamedTuple):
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
    weights = target.weights
    if weights is not None:
        relative = weights / weights.max()
        # A row that had weight keeps some.
        weights = np.where(weights > 0, np.maximum(relative / relative[weights > 0].mean(), 1e-100), 0.0)
    if target.n_classes:
        return replace(target, weights=weights), 0.0, 1.0
    truth = weighted(target.values[:, 0].astype(np.float64), weights)
    centre = truth.quantile(truth.y, 0.5)
    # A row of weight zero may hold any target.
    distances = (truth.y - centre) * (1.0 if weights is None else weights > 0)
    largest = float(np.abs(distances).max())
    unit = largest * truth.mean(np.square(distances / largest)) ** 0.5 if largest else 1.0
    return Target((distances / unit)[:, np.newaxis], weights=weights), centre, unit


def fit_members(problem: Problem, members: Sequence[Member], seed: int, verbose: int) -> Blended:
    """Return the blend of these members, or a constant if none of them predicts anything."""
    is_small = problem.n_rows * problem.schema.n_features <= SIDE_BY_SIDE_CELLS
    n_workers = min(problem.n_threads, len(members) or 1) if is_small else 1
    problem = replace(problem, n_threads=problem.n_threads // n_workers)
    seeds = [member_seed(seed, index) for index in range(len(members))]
    with progress_bar(verbose, 2 * len(members) * STEPS_PER_STAGE, "step") as show:
        runner = StageRunner(n_workers, show)
        tried = [
            partial(member.cross_validate, problem, own) for member, own in zip(members, seeds, strict=True)
        ]
        trials = runner.run(tried, "cross-validating")
        scores = np.reshape([trial.scores for trial in trials], (-1, problem.loss.width, problem.n_rows))
        blend, final_fits, rates = fit_blend(problem, scores), [], []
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
    return Blended(problem.schema, baseline, trees, rates, problem.start + blend.combine(scores))


def _constant_round(problem: Problem) -> list[Tree]:
    """Return trees of a single leaf, since a model cannot have none."""
    rows, _ = divide_rows(problem.values, problem.target, None)
    table = RankedTable(rows.values, problem.n_threads, n_levels=problem.schema.n_levels)
    zeros, seeds = Target(np.zeros((table.n_rows, 1))), tree_seeds(0, 0, problem.loss.width)
    return grow_trees(table, zeros, problem.rules, Bags(), seeds, problem.n_threads)
