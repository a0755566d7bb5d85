"""The rounds of one fit: grow a tree for each score, set its leaves, and measure the loss."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest._effects.table import CrossFittedTable, LevelEffects
from fastforest._engine.data.bags import draw_counts, tree_seeds
from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Rules
from fastforest._engine.grow.booster import Booster, ExactBooster
from fastforest._engine.histograms.booster import HistogramBooster
from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._learners.gradient_boosting import leaves
from fastforest._learners.gradient_boosting.losses import (
    CUSTOM,
    Floats,
    Huber,
    Loss,
    Quantile,
    SearchedLoss,
    Tweedie,
)
from fastforest._learners.gradient_boosting.rows import RowSubset
from fastforest._learners.gradient_boosting.state import Boosting, RoundStats
from fastforest._learners.gradient_boosting.ties import Subgradients, tie_margins
from fastforest._model.nodes import leaf_values
from fastforest._model.rewrite import with_leaf_values
from fastforest._model.tables import by_rows

# Targets are at most 1e100, so only a fit that diverges takes a larger step. Squares are still finite here.
MAX_STEP = 1e101
# The least sum of Hessians in a leaf, in usual rows, unless the user gives one. It is LightGBM's.
MIN_HESSIAN = 1e-3


class Settings(NamedTuple):
    """How the rounds are made.

    Attributes
    ----------
    newton : bool
        Whether splits are chosen with the Hessians.
    needs_loss, scores_bags : bool
        Whether each round measures the training loss, and whether in and out of its bag apart.
    """

    rules: Rules
    uses_histograms: bool
    max_bins: int | None
    newton: bool
    min_hessian: float | None
    subsample: float
    needs_loss: bool
    scores_bags: bool
    n_threads: int


class BoostingLoop:
    """A model while it gains rounds.

    Attributes
    ----------
    scores : ndarray of shape (width, n_rows)
        The training rows' scores so far.
    in_bag : ndarray of bool or None
        The rows that the last round drew, if it drew some and scored them apart.
    """

    def __init__(
        self,
        earlier: Boosting,
        starts: tuple[Floats, Floats],
        training: RowSubset,
        held: RowSubset | None,
        effects: LevelEffects,
        loss: Loss,
        settings: Settings,
    ) -> None:
        """Take up a model. `starts` are the scores before any round, of the tables of the two parts."""
        self.earlier, self.training, self.held, self.effects = earlier, training, held, effects
        self.loss, self.settings, self.n_threads = loss, settings, settings.n_threads
        self.trees, self.rounds = list(earlier.trees), list(earlier.rounds)
        table = self._ranked_table()  # First, so that what follows takes the memory that it frees.
        self.scores = training.start(starts[0])
        self.held_scores = held.start(starts[1]) if held else np.empty((loss.width, 0))
        self.parts = [loss.of_score(score, training.truth) for score in range(loss.width)]
        self.subgradients = list(map(self._allow_for_ties, range(loss.width)))
        self.uses_hessians = settings.newton and loss.is_curved
        n_draws = max(int(settings.subsample * self.scores.shape[1]), 1)
        self.bags = Bags(n_draws, replace=False) if settings.subsample < 1 else Bags()
        self.in_bag: NDArray[np.bool_] | None = None
        self.booster = self._open_booster(table)
        self.derivatives = np.empty((*self.scores.shape, 2))
        # Tree by tree, as a single fit adds them, so that a warm start has the same bits.
        for index, tree in enumerate(self.trees):
            rate, score = self.rounds[index // loss.width].rate, index % loss.width
            self._walk(self._walked.tree(tree), rate, self._walked.values, self.scores[score])
            self._follow(tree, rate, score)
        self._differentiate()

    def _ranked_table(self) -> RankedTable:
        values, target, max_bins = self.training.values, self.training.target, self.settings.max_bins
        keeps_values, n_levels = self.settings.uses_histograms and not max_bins, self.effects.schema.n_levels
        table = RankedTable(values, self.n_threads, keeps_values, n_levels, max_bins, weights=target.weights)
        return self.effects.ranked(table, self.n_threads, max_bins)

    def _open_booster(self, table: RankedTable) -> Booster:
        least = self.settings.min_hessian
        if least is None:
            least = MIN_HESSIAN * self._usual_hessian() if self.uses_hessians else 0.0
        rules = replace(self.settings.rules, min_hessian=least)
        kind = HistogramBooster if self.settings.uses_histograms else ExactBooster
        return kind(table, self.training.target.weights, rules, self.bags, self.n_threads)

    def _usual_hessian(self) -> float:
        """Return a row's mean weight, times its Hessian at the start where the target's unit sets that."""
        weights = self.training.target.weights
        unit = 1.0 if weights is None else float((weights / len(weights)).sum())
        if self.training.target.n_classes and self.loss.is_logarithmic:
            return unit
        hessians = self.loss.derivatives(self.training.truth, self.scores)[..., 1]
        usual = min(self.training.truth.mean(np.maximum(own, 0)) for own in hessians)
        if not usual and self.loss.name == CUSTOM:
            raise ValueError(
                "loss(y, score) returned no positive Hessian. If the loss has none, return ones."
            )
        return unit * usual

    def model(self, n_dropped: int = 0) -> Boosting:
        """Return the model so far, without its last few rounds."""
        n_rounds = len(self.rounds) - n_dropped
        trees = self.trees[: n_rounds * self.loss.width]
        return replace(self.earlier, trees=tuple(trees), rounds=tuple(self.rounds[:n_rounds]))

    def variables(self) -> dict[str, Any]:
        """Return what a monitor is shown, under the names that scikit-learn's loop has for them."""
        shown: dict[str, Any] = {"i": len(self.rounds) - 1, "begin_at_stage": len(self.earlier.rounds)}
        shown |= {"raw_predictions": self.scores.T.copy()}
        shown["sample_mask"] = np.bincount(self.booster.leaf_rows()[0], minlength=self.scores.shape[1]) > 0
        for suffix, rows in ("", self.training), ("_val", self.held):
            found = (None, None, None) if rows is None else (rows.values, rows.truth.y.T, rows.weights())
            shown |= zip((f"X{suffix}", f"y{suffix}", f"sample_weight{suffix}"), found, strict=True)
        return shown

    def add_round(self, rate: float) -> None:
        """Grow a tree for each score, all from the same rows and the same gradients."""
        loss, n_trees = self.loss, len(self.trees)
        seeds = tree_seeds(self.earlier.seed, n_trees, n_trees + loss.width).tolist()
        before = oob_loss = held_loss = math.nan
        if self.bags.n_draws is not None and self.settings.scores_bags:
            self.in_bag = draw_counts(self.bags, self.scores.shape[1], None, seeds[0]) > 0
            before = self.rounds[-1].oob_loss if self.rounds else math.nan
            before = self._loss_of(~self.in_bag) if math.isnan(before) else before

        for score, seed in enumerate(seeds):
            self._add_tree(score, rate, seed, seeds[0])

        # These come first, since differentiating sets the Huber loss up for the next round.
        if self.held:
            held_loss = loss.held_out_mean(self.held.truth, self.held_scores)
        if self.in_bag is not None:
            bag_loss, oob_loss = self._loss_of(self.in_bag), self._loss_of(~self.in_bag)
        whole_loss = self._differentiate()
        train_loss = whole_loss if self.in_bag is None else bag_loss
        self.rounds.append(RoundStats(rate, train_loss, oob_loss, before - oob_loss, held_loss))

    def _allow_for_ties(self, score: int) -> Subgradients | None:
        loss, truth = self.parts[score]
        offsets = None if self.training.offsets is None else self.training.offsets[score]
        if isinstance(loss, Huber) and (margins := tie_margins(truth, offsets, 0.5)) is not None:
            loss.least_delta = float(margins[margins > 0].min(initial=margins.max()))
        if isinstance(loss, Quantile) and (margins := tie_margins(truth, offsets, loss.level)) is not None:
            return Subgradients(truth, loss, margins, self.scores[score])
        return None

    def _differentiate(self) -> float:
        truth, needs_loss = self.training.truth, self.settings.needs_loss
        mean_loss = self.loss.differentiate(truth, self.scores, self.derivatives, needs_loss)
        for score, subgradients in enumerate(self.subgradients):
            if subgradients:
                self.derivatives[score, :, 0] = subgradients.residuals
        return mean_loss

    def _add_tree(self, score: int, rate: float, seed: int, bag_seed: int) -> None:
        # The grower may overwrite them, and under a least-squares gain the leaves still need them.
        derivatives = self.derivatives[score]
        derivatives = derivatives.copy() if self.loss.is_curved and not self.uses_hessians else derivatives
        in_bag = None if self.in_bag is None else self.in_bag.view(np.uint8)
        tree = self.booster.grow(derivatives, self.uses_hessians, seed, score, bag_seed, in_bag)
        tree, values = self._set_leaves(tree, score, rate)
        if not rate * float(np.abs(values).max()) <= MAX_STEP:
            raise ValueError(
                f"Boosting diverged: round {len(self.rounds) + 1} would move a score by over {MAX_STEP:g}. "
                f"Lower learning_rate, which is {rate:g}."
            )
        loss, truth = self.parts[score]
        if isinstance(loss, Tweedie) and rate:
            moved = self.scores[score].copy()
            self._add_to_training(tree, values, rate, moved)
            values = values + loss.balancing_shift(truth, moved) / rate
            tree = with_leaf_values(tree, values)
        self._add_to_training(tree, values, rate, self.scores[score])
        self._follow(tree, rate, score)
        self.trees.append(tree)

    def _add_to_training(self, tree: Tree, values: Floats, rate: float, scores: Floats) -> None:
        if self.in_bag is None or self.settings.uses_histograms:
            self.booster.add_to(scores, values, rate)
        else:  # The exact grower knows only the leaves of its bag's rows.
            self._walk(self._walked.tree(tree), rate, self._walked.values, scores)

    def _follow(self, tree: Tree, rate: float, score: int) -> None:
        """Update all else that depends on a tree which the training scores have taken in."""
        if subgradients := self.subgradients[score]:
            reached = Ensemble([self._walked.tree(tree)]).apply(self._walked.values, self.n_threads)
            subgradients.balance(self.scores[score], reached[:, 0])
        if self.held:
            self._walk(tree, rate, self.held.values, self.held_scores[score])

    def _set_leaves(self, tree: Tree, score: int, rate: float) -> tuple[Tree, Floats]:
        (loss, truth), rules = self.parts[score], self.settings.rules
        if isinstance(loss, SearchedLoss):
            values = leaves.searched_values(self.booster, tree, loss, truth, self.scores[score])
        elif loss.is_curved and not self.uses_hessians:
            residuals, hessians = self.derivatives[score].T.copy()
            steps = leaves.newton_steps(self.booster, tree, residuals, hessians, rules.l2_regularization)
            values = leaves.damped(loss, steps, rate)
        else:
            # The grower's own values are Newton steps, and obey the constraints.
            steps = leaf_values(tree)
            values = leaves.damped(loss, steps, rate) if loss.is_logarithmic else steps
            return (tree if values is steps else with_leaf_values(tree, values)), values
        if rules.monotonic_cst:
            values = leaves.constrained(tree, values, rules.monotonic_cst)
        return with_leaf_values(tree, values), values

    @cached_property
    def _walked(self) -> CrossFittedTable:
        return CrossFittedTable(by_rows(self.training.values), [self.effects])

    def _walk(self, tree: Tree, rate: float, values: object, scores: Floats) -> None:
        steps = Ensemble([tree]).sum_leaves(values, self.n_threads)[:, 0]
        steps *= rate
        scores += steps

    def _loss_of(self, mask: NDArray[np.bool_]) -> float:
        rows = np.flatnonzero(mask)
        if not len(rows):
            return math.nan
        return self.loss.mean(self.training.truth.take(rows), self.scores.take(rows, axis=1))
