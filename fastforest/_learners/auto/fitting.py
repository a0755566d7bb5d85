"""The stages of a fit: cross-validate each member, weigh them, and grow those with weight on all the rows."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from functools import partial
from itertools import chain
from threading import Event
from typing import TypeVar

import numpy as np

from fastforest._engine.data.bags import tree_seeds
from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Target
from fastforest._engine.grow.grower import grow_trees
from fastforest._engine.python_threads import map_in_threads
from fastforest._engine.tree import Tree
from fastforest._input.schema import Schema
from fastforest._learners.auto.blend import fit_blend
from fastforest._learners.auto.folds import Problem
from fastforest._learners.auto.members import Member, Progress
from fastforest._learners.ensemble.base import member_seed, progress_bar
from fastforest._learners.gradient_boosting.losses import Floats
from fastforest._learners.gradient_boosting.rows import divide_rows
from fastforest._learners.gradient_boosting.state import Boosting, RoundStats

Result = TypeVar("Result")

# The progress bar's steps in each stage.
STEPS_PER_STAGE = 100
# Up to this many cells, a tree is too small to share among threads, so the members run in parallel instead.
SIDE_BY_SIDE_CELLS = 500_000
# An outlier is a target or a weight of over this many times the size of the one with this rank.
OUTLIER_RATIO, OUTLIER_RANK = 3.0, 5
# No standardised target or weight is further than this from the usual one, so squares stay finite.
WIDEST_RATIO = 1e50


def _standardised(target: Target) -> tuple[Target, float, float]:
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


def fit_members(
    given: Problem, members: Sequence[Member], seed: int, verbose: int
) -> tuple[Schema, Boosting, Floats]:
    """Return the schema, the members' blend, and its out-of-fold scores, of shape (n_rows, width).

    The blend is a constant if none of the members predicts anything.
    """
    is_small = given.n_rows * given.schema.n_features <= SIDE_BY_SIDE_CELLS
    n_workers = min(given.n_threads, len(members) or 1) if is_small else 1
    standard, centre, unit = _standardised(given.target)
    problem = replace(given, target=standard, n_threads=given.n_threads // n_workers)
    robust = replace(problem, target=_without_outliers(standard))
    seeds = [member_seed(seed, index) for index in range(len(members))]
    with progress_bar(verbose, 2 * len(members) * STEPS_PER_STAGE, "step") as show:

        def report(note: str, n_earlier: int) -> Progress:
            return lambda n_done: show and show(int((n_earlier + n_done) * STEPS_PER_STAGE), note)

        stages = [partial(one.cross_validate, robust, own) for one, own in zip(members, seeds, strict=True)]
        trials = run_stages(stages, n_workers, report("cross-validating", 0))
        scores = np.reshape([trial.scores for trial in trials], (-1, problem.loss.width, problem.n_rows))
        blend, final_fits, rates = fit_blend(robust, scores), [], []
        for index in np.flatnonzero(blend.weights).tolist():
            member, (_, n_rounds, rate) = members[index], trials[index]
            training = problem.training(member.recipe, seeds[index])
            final_fits.append(partial(member.grow, problem, training, n_rounds, rate, seeds[index]))
            rates += [float(blend.weights[index]) * rate] * n_rounds
            # Effects can add a level for missing values, which all the members must then share.
            effects = training.effects
            problem = replace(problem, schema=effects.schema, values=effects.recoded(problem.values))
        grown = run_stages(final_fits, n_workers, report("fitting all rows", len(members)))
    trees = tuple(chain.from_iterable(grown)) or tuple(_constant_round(problem))
    rounds = tuple(RoundStats(unit * rate, *[math.nan] * 4) for rate in rates or [0.0])
    baseline = centre + unit * (problem.start[:, 0] + blend.shifts)
    out_of_fold = centre + unit * (robust.start + blend.combine(scores)).T
    return problem.schema, Boosting(problem.loss.name, seed, baseline, None, trees, rounds), out_of_fold


def run_stages(
    stages: Sequence[Callable[[Progress], Result]], n_workers: int, show: Progress
) -> list[Result]:
    """Run stages side by side, and `show` how many are done. An error or an interrupt stops them all."""
    shares, failed = [0.0] * len(stages), Event()

    def report(index: int, share: float) -> None:
        if failed.is_set():
            raise CancelledError
        shares[index] = share
        show(sum(shares))

    def run(index: int) -> Result:
        report(index, 0.0)
        result = stages[index](partial(report, index))
        report(index, 1.0)
        return result

    return map_in_threads(run, range(len(stages)), n_workers, failed)


def _constant_round(problem: Problem) -> list[Tree]:
    """Return trees of a single leaf, since a model cannot have none."""
    rows, _ = divide_rows(problem.values, problem.target, None)
    table = RankedTable(rows.values, problem.n_threads, n_levels=problem.schema.n_levels)
    zeros, seeds = Target(np.zeros((table.n_rows, 1))), tree_seeds(0, 0, problem.loss.width)
    return grow_trees(table, zeros, problem.rules, Bags(), seeds, problem.n_threads)
