"""The members of the blend, and which of them a fit tries. Only the table's size and the effort decide that.

Each is tried on the folds, and then grown again on all the rows.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from fastforest._effects.fitting import BAGGED, BOOSTING, Recipe
from fastforest._engine.data.bags import tree_seeds
from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Target
from fastforest._engine.grow.grower import grow_trees
from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._input.schema import Values
from fastforest._learners.auto.folds import Problem, Training
from fastforest._learners.gradient_boosting.loop import BoostingLoop, Settings
from fastforest._learners.gradient_boosting.losses import Floats
from fastforest._learners.gradient_boosting.state import Boosting

# Takes the share of a stage that is done. It raises an error if the stage should stop.
Progress: TypeAlias = Callable[[float], object]

# The held-out rows are scored once in so many rounds, which costs less than scoring each tree.
ROUNDS_PER_CHECK = 5
MAX_TRIAL_ROUNDS = 400
# A round has a tree for each class, so many classes lower the limit on rounds, but never below this.
LOWEST_ROUND_LIMIT = 100
# A trial stops after this many rounds without improvement, or this share of its best round if that is more.
PATIENCE, PATIENCE_SHARE = 20, 0.15
# A smaller gain in log likelihood is no improvement. Without this, separable classes would never stop.
LEAST_GAIN = 0.1
# The whole table bears more boosting than a fold. So the final rates add up to this multiple of the trial's.
FINAL_BOOST = 1.5
# Every node pays for every bin. So the features of a wide table share this many, within limits for each.
HISTOGRAM_BINS, FEWEST_BINS, MOST_BINS = 25_000, 32, 255
# The slope of the log odds at a probability of a half. It puts a forest on the scale of the boosters.
LOG_ODDS_SLOPE = 4.0


class Trial(NamedTuple):
    """What cross-validation finds of a member."""

    # What it adds to each row's scores when that row is held out, of shape (width, n_rows).
    scores: Floats
    # The number of rounds of the final fit, and the weight of each.
    n_rounds: int
    rate: float


@dataclass(frozen=True)
class Booster:
    """Histogram boosting, which stops at the round that is best over all the folds."""

    rate: float
    n_leaves: int
    min_samples_leaf: int
    max_features: float
    random_thresholds: bool = True
    subsample: float = 1.0
    # The limit of the final fit.
    max_rounds: int = 1800
    # Within that limit, the final fit divides the learning rate by this, and multiplies the rounds.
    # A lower rate is more accurate, but the trial does not need it to find where to stop.
    slowdown: float = 3.0

    recipe: ClassVar[Recipe] = BOOSTING

    def scaled(self, size: float, budget: float, width: int) -> Self:
        """Return the member for a table of `size` times a small one's rows, with `width` trees in a round."""
        return replace(
            self,
            # More rows support larger and greedier trees, which make up for the fewer rounds.
            n_leaves=round(self.n_leaves * size**0.25),
            max_features=min(self.max_features * size**0.15, 1.0),
            max_rounds=max(math.ceil(budget * self.max_rounds / width), LOWEST_ROUND_LIMIT),
            slowdown=max(budget, 1) * self.slowdown,
        )

    def cross_validate(self, problem: Problem, seed: int, progress: Progress) -> Trial:
        """Boost all the folds in step, until their joint held-out loss stops falling."""
        folds, width = list(problem.folds(self.recipe, seed)), problem.loss.width
        loops = [self._loop(problem, fold.training, fold.seed) for fold in folds]
        scores = best_scores = np.zeros((width, problem.n_rows))
        best, least_misfit = 0, problem.misfit(scores)
        limit = math.ceil(min(self.max_rounds / FINAL_BOOST, MAX_TRIAL_ROUNDS))
        for n_rounds in range(ROUNDS_PER_CHECK, limit + ROUNDS_PER_CHECK, ROUNDS_PER_CHECK):
            scores = scores.copy()
            for loop, fold in zip(loops, folds, strict=True):
                for _ in range(ROUNDS_PER_CHECK):
                    loop.add_round(self.rate)
                    progress((n_rounds - ROUNDS_PER_CHECK) / limit)
                latest = loop.trees[-ROUNDS_PER_CHECK * width :]
                scores[:, fold.held] += self.rate * _sum_leaves(problem, latest, fold.held_values)
            if (misfit := problem.misfit(scores)) < least_misfit - LEAST_GAIN:
                best, least_misfit, best_scores = n_rounds, misfit, scores
            elif n_rounds >= best + max(PATIENCE, PATIENCE_SHARE * best):
                break
        n_final = min(math.ceil(self.slowdown * FINAL_BOOST * best), self.max_rounds)
        return Trial(best_scores, n_final, self.rate * FINAL_BOOST * best / max(n_final, 1))

    def grow(
        self, problem: Problem, training: Training, n_rounds: int, rate: float, seed: int, progress: Progress
    ) -> list[Tree]:
        """Return the trees, round by round."""
        loop = self._loop(problem, training, seed)
        for index in range(n_rounds):
            loop.add_round(rate)
            progress(index / n_rounds)
        return loop.trees

    def _loop(self, problem: Problem, training: Training, seed: int) -> BoostingLoop:
        rules = replace(
            problem.rules,
            criterion="gradients",
            max_leaf_nodes=self.n_leaves,
            min_samples_leaf=self.min_samples_leaf,
            max_features=math.ceil(self.max_features * problem.schema.n_columns),
            drawn_share=self.max_features,
            random_thresholds=self.random_thresholds,
            l2_regularization=1.0,
        )
        max_bins = min(max(HISTOGRAM_BINS // problem.schema.n_features, FEWEST_BINS), MOST_BINS)
        settings = Settings(rules, max_bins, self.subsample, problem.n_threads)
        begun, starts = Boosting(problem.loss.name, seed, problem.start[:, 0]), (problem.start, problem.start)
        return BoostingLoop(begun, starts, training.rows, None, training.effects, problem.loss, settings)


@dataclass(frozen=True)
class Forest:
    """Extra trees that predict the target less its mean. Three or more classes each get their own trees."""

    max_features: float
    min_samples_leaf: int = 1
    n_trial_rounds: int = 24
    # The final fit keeps within both limits. A node takes about 10 bytes in a file.
    max_rounds: int = 64
    max_nodes: float = 400_000

    recipe: ClassVar[Recipe] = BAGGED

    def scaled(self, size: float, budget: float, width: int) -> Self:
        """Return the member for a table of `size` times a small one's rows, with `width` trees in a round."""
        # More classes get fewer rounds, which keeps prediction within a few times a random forest's.
        return replace(
            self,
            min_samples_leaf=round(size * self.min_samples_leaf),
            n_trial_rounds=math.ceil(budget / math.sqrt(width) * self.n_trial_rounds),
            max_rounds=math.ceil(budget / width**0.75 * self.max_rounds),
            max_nodes=budget * self.max_nodes,
        )

    def cross_validate(self, problem: Problem, seed: int, progress: Progress) -> Trial:
        """Grow a small forest on each fold, which also shows how large the final trees will be."""
        scale = LOG_ODDS_SLOPE if problem.target.n_classes else 1.0
        scores, n_nodes = np.empty((problem.loss.width, problem.n_rows)), 0
        for index, fold in enumerate(problem.folds(self.recipe, seed)):
            report = partial(_report_fold, progress, index, problem.n_folds)
            trees = self.grow(problem, fold.training, self.n_trial_rounds, 1.0, fold.seed, report)
            scores[:, fold.held] = _sum_leaves(problem, trees, fold.held_values) * scale / self.n_trial_rounds
            n_nodes += sum(tree.n_nodes for tree in trees) - len(problem.loss.idle) * self.n_trial_rounds
        # Each row has been trained on in all folds but one.
        nodes_per_round = n_nodes / self.n_trial_rounds / (problem.n_folds - 1)
        n_final = min(math.ceil(self.max_nodes / nodes_per_round), self.max_rounds)
        return Trial(scores, n_final, scale / n_final)

    def grow(
        self, problem: Problem, training: Training, n_rounds: int, rate: float, seed: int, progress: Progress
    ) -> list[Tree]:
        """Return the trees, round by round. They do not depend on the rate."""
        (rows, effects), n_threads = training, problem.n_threads
        rules = replace(
            problem.rules,
            min_samples_leaf=self.min_samples_leaf,
            max_features=math.ceil(self.max_features * problem.schema.n_columns),
            random_thresholds=True,
        )
        table = effects.ranked(RankedTable(rows.values, n_threads, True, effects.schema.n_levels), n_threads)
        residuals = problem.residuals(rows.truth)
        by_score = []
        for score, own in enumerate(residuals):
            first = problem.loss.place_of(score) * n_rounds
            seeds = tree_seeds(seed, first, first + n_rounds)
            target = Target(own[:, np.newaxis].copy(), weights=rows.target.weights)
            by_score.append(grow_trees(table, target, rules, Bags(), seeds, n_threads))
            progress((score + 1) / len(residuals))
        return [tree for trees in zip(*by_score, strict=True) for tree in trees]


def _report_fold(progress: Progress, index: int, n_folds: int, share: float) -> None:
    progress((index + share) / n_folds)


def _sum_leaves(problem: Problem, trees: Sequence[Tree], values: Values) -> Floats:
    return Ensemble(trees, problem.loss.width).sum_leaves(values, problem.n_threads).T


Member: TypeAlias = Booster | Forest

# A table of up to this many rows and features gets a budget of 1, at which the members are as listed.
SMALL_TABLE_ROWS, SMALL_TABLE_FEATURES = 10_000, 250
# A larger one's falls with this power of its size, down to a floor.
BUDGET_DECAY, LEAST_BUDGET = 0.4, 0.15
# Below this budget there are two folds, and otherwise three. More were no more accurate.
THREE_FOLD_BUDGET = 0.25

# The members, each after the least budget that includes it. They differ so that their errors do.
MEMBERS: tuple[tuple[float, Member], ...] = (
    (0.0, Booster(rate=0.15, n_leaves=32, min_samples_leaf=3, max_features=0.3, random_thresholds=False)),
    (0.25, Booster(rate=0.2, n_leaves=12, min_samples_leaf=2, max_features=0.3, subsample=0.7)),
    (0.35, Forest(max_features=0.4)),
    (0.7, Booster(rate=0.3, n_leaves=4, min_samples_leaf=2, max_features=0.5)),
    (2.0, Booster(rate=0.2, n_leaves=128, min_samples_leaf=1, max_features=0.5)),
)


def make_plan(n_rows: int, n_features: int, width: int, effort: float) -> tuple[int, list[Member]]:
    """Return the number of folds and the members, for rows of positive weight with `width` scores each."""
    size = max(n_rows / SMALL_TABLE_ROWS, 1)
    budget = effort * max(max(size, n_features / SMALL_TABLE_FEATURES) ** -BUDGET_DECAY, LEAST_BUDGET)
    members = [member.scaled(size, budget, width) for least, member in MEMBERS if budget >= least]
    return (3 if budget >= THREE_FOLD_BUDGET else 2), members
