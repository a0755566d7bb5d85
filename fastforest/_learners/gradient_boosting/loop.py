"""The rounds of one fit: grow a tree for each score, set its leaves, and measure the loss."""

import math
import zlib
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._effects.table import CrossFittedTable, LevelEffects
from fastforest._engine.data.bags import draw_counts, tree_seeds
from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Rules
from fastforest._engine.grow.booster import Booster
from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._learners.gradient_boosting import leaves
from fastforest._learners.gradient_boosting.losses import Floats, Huber, Loss, Quantile, SearchedLoss
from fastforest._learners.gradient_boosting.rows import RowSubset
from fastforest._learners.gradient_boosting.state import Boosting, RoundStats
from fastforest._learners.gradient_boosting.ties import Subgradients, tie_margins
from fastforest._model.nodes import leaf_values
from fastforest._model.rewrite import with_leaf_values
from fastforest._model.tables import by_rows

# Targets are at most 1e100, so only a fit that diverges takes a larger step. Squares are still finite here.
MAX_STEP = 1e101


class BoostingLoop:
    """A model while it gains rounds.

    Attributes
    ----------
    scores : ndarray of shape (width, n_rows)
        The training rows' scores so far.
    in_bag : ndarray of bool or None
        The rows that the last round drew, unless it took all.
    """

    def __init__(
        self,
        earlier: Boosting,
        start: Floats,
        training: RowSubset,
        held: RowSubset | None,
        effects: LevelEffects,
        loss: Loss,
        rules: Rules,
        *,
        max_bins: int | None,
        newton: bool,
        subsample: float,
        n_threads: int,
    ) -> None:
        """Take up a model, which may have no rounds. `start` holds the whole table's scores before any."""
        table = RankedTable(training.values, n_threads, False, effects.schema.n_levels, max_bins)
        self.effects, table = effects, effects.ranked(table, n_threads, max_bins)
        self.earlier, self.training, self.held = earlier, training, held
        self.loss, self.rules, self.n_threads = loss, rules, n_threads
        self.uses_hessians = newton and loss.is_curved
        n_draws = max(int(subsample * table.n_rows), 1)
        self.bags = Bags(n_draws, replace=False) if subsample < 1 else Bags()
        self.booster = Booster(table, training.target.weights, rules, self.bags, n_threads)
        self.trees, self.rounds = list(earlier.trees), list(earlier.rounds)
        self.in_bag: NDArray[np.bool_] | None = None

        self.scores = training.of(start)
        self.subgradients = self._allow_for_ties()
        self.held_scores = held.of(start) if held else np.empty((loss.width, 0))
        # Tree by tree, as a single fit adds them, so that a warm start has the same bits.
        for index, tree in enumerate(self.trees):
            rate, score = self.rounds[index // loss.width].rate, index % loss.width
            self._walk_training(tree, rate, score)
            self._balance_ties(tree)
            if held:
                self._walk(tree, rate, held.values, self.held_scores[score])
        if self._held_checksum() != earlier.held_checksum:
            # Losses on other rows say nothing about when to stop now.
            self.rounds = [past._replace(held_loss=math.nan) for past in self.rounds]
        self.residuals, self.hessians = np.empty_like(self.scores), np.empty_like(self.scores)
        self._differentiate()

    def model(self) -> Boosting:
        """Return the model so far."""
        trees, rounds = tuple(self.trees), tuple(self.rounds)
        return replace(self.earlier, trees=trees, rounds=rounds, held_checksum=self._held_checksum())

    def variables(self) -> dict[str, Any]:
        """Return what a monitor is shown, under the names that scikit-learn's loop has for them."""
        shown: dict[str, Any] = {"i": len(self.rounds) - 1, "begin_at_stage": len(self.earlier.rounds)}
        shown |= {"raw_predictions": self.scores.T.copy()}
        shown["sample_mask"] = np.ones(self.scores.shape[1], bool) if self.in_bag is None else self.in_bag
        for suffix, rows in ("", self.training), ("_val", self.held):
            found = (None, None, None) if rows is None else (rows.values, rows.truth.y, rows.weights())
            shown |= zip((f"X{suffix}", f"y{suffix}", f"sample_weight{suffix}"), found, strict=True)
        return shown

    def has_stalled(self, patience: int, tolerance: float) -> bool:
        """Return whether the last held-out loss beats none of the `patience` before it by `tolerance`."""
        losses = [past.held_loss for past in self.rounds[-patience - 1 :]]
        return len(losses) > patience and all(losses[-1] + tolerance >= loss for loss in losses[:-1])

    def add_round(self, rate: float) -> None:
        """Grow a tree for each score, all from the same rows and the same gradients."""
        loss, n_trees = self.loss, len(self.trees)
        seeds = tree_seeds(self.earlier.seed, n_trees, n_trees + loss.width).tolist()
        before = oob_loss = held_loss = math.nan
        if self.bags.n_draws is not None:
            self.in_bag = draw_counts(self.bags, self.scores.shape[1], None, seeds[0]) > 0
            before = self.rounds[-1].oob_loss if self.rounds else math.nan
            if math.isnan(before):
                before = self._loss_of(~self.in_bag)

        for score, seed in enumerate(seeds):
            self._add_tree(score, rate, seed, seeds[0])

        # These come first, since differentiating sets the Huber loss up for the next round.
        if self.held:
            held_loss = loss.mean(self.held.truth, self.held_scores)
        if self.in_bag is not None:
            bag_loss, oob_loss = self._loss_of(self.in_bag), self._loss_of(~self.in_bag)
        whole_loss = self._differentiate()
        train_loss = whole_loss if self.in_bag is None else bag_loss
        self.rounds.append(RoundStats(rate, train_loss, oob_loss, before - oob_loss, held_loss))

    def _allow_for_ties(self) -> Subgradients | None:
        loss, truth = self.loss, self.training.truth
        if isinstance(loss, Huber) and (margins := tie_margins(truth, 0.5)) is not None:
            loss.least_delta = float(margins[margins > 0].min(initial=margins.max()))
        if isinstance(loss, Quantile) and (margins := tie_margins(truth, loss.level)) is not None:
            return Subgradients(truth, loss, margins, self.scores[0])
        return None

    def _balance_ties(self, tree: Tree) -> None:
        if self.subgradients:
            reached = Ensemble([self._walked.tree(tree)]).apply(self._walked.values, self.n_threads)
            self.subgradients.balance(self.scores[0], reached[:, 0])

    def _differentiate(self) -> float:
        mean_loss = self.loss.differentiate(self.training.truth, self.scores, self.residuals, self.hessians)
        if self.subgradients:
            self.residuals[0] = self.subgradients.residuals
        return mean_loss

    def _add_tree(self, score: int, rate: float, seed: int, bag_seed: int) -> None:
        hessians = self.hessians[score] if self.uses_hessians else None
        tree = self.booster.grow(self.residuals[score], hessians, seed, bag_seed, score)
        tree, values = self._set_leaves(tree, score, rate)
        if not rate * float(np.abs(values).max()) <= MAX_STEP:
            raise ValueError(
                f"Boosting diverged: round {len(self.rounds) + 1} would move a score by over {MAX_STEP:g}. "
                f"Lower learning_rate, which is {rate:g}."
            )
        if self.bags.n_draws is not None:  # The grower knows only the leaves of its bag's rows.
            self._walk_training(tree, rate, score)
        else:
            self.booster.add_to(self.scores[score], rate * values)
        self._balance_ties(tree)
        if self.held:
            self._walk(tree, rate, self.held.values, self.held_scores[score])
        self.trees.append(tree)

    def _set_leaves(self, tree: Tree, score: int, rate: float) -> tuple[Tree, Floats]:
        loss, rules = self.loss, self.rules
        if isinstance(loss, SearchedLoss):
            values = leaves.searched_values(self.booster, tree, loss, self.training.truth, self.scores[0])
        elif loss.is_curved and not self.uses_hessians:
            residuals, hessians = self.residuals[score], self.hessians[score]
            steps = leaves.newton_steps(self.booster, tree, residuals, hessians, rules.l2_regularization)
            values = leaves.damped(loss, steps, rate)
        else:
            # The grower's own values are Newton steps, and obey the constraints.
            steps = leaf_values(tree)
            values = leaves.damped(loss, steps, rate) if loss.is_curved else steps
            is_final = values is steps and not rules.monotonic_cst
            return (tree if is_final else with_leaf_values(tree, values)), values
        if rules.monotonic_cst:
            values = leaves.constrained(tree, values, rules.monotonic_cst)
        return with_leaf_values(tree, values), values

    @cached_property
    def _walked(self) -> CrossFittedTable:
        return CrossFittedTable(by_rows(self.training.values), [self.effects])

    def _walk_training(self, tree: Tree, rate: float, score: int) -> None:
        self._walk(self._walked.tree(tree), rate, self._walked.values, self.scores[score])

    def _walk(self, tree: Tree, rate: float, values: object, scores: Floats) -> None:
        steps = Ensemble([tree]).sum_leaves(values, self.n_threads)[:, 0]
        steps *= rate
        scores += steps

    def _loss_of(self, mask: NDArray[np.bool_]) -> float:
        rows = np.flatnonzero(mask)
        if not len(rows):
            return math.nan
        return self.loss.mean(self.training.truth.take(rows), self.scores.take(rows, axis=1))

    def _held_checksum(self) -> int:
        return zlib.crc32(self.held_scores.data, zlib.crc32(self.held.truth.y.data)) if self.held else 0
