"""The client's side of boosting: it chooses every split, from the histograms that the workers send."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from fastforest._distributed.actors import Shards
from fastforest._distributed.shards import BlockKey
from fastforest._engine.histograms.remote import Leader
from fastforest._learners.gradient_boosting.loop import Rounds, damped, mean_derivatives
from fastforest._learners.gradient_boosting.losses import Floats, Loss, Tweedie, WeightedTarget
from fastforest._learners.gradient_boosting.state import Boosting, RoundStats
from fastforest._model.nodes import leaf_values
from fastforest._model.rewrite import with_leaf_values

# The starting scores take Newton steps until those are this small, or so many.
SMALLEST_STEP, MOST_STEPS = 1e-6, 20
NO_ROWS = WeightedTarget(np.empty(0))


class ClusterRounds(Rounds):
    """The rounds of a fit whose rows are in shards. It is also the `rows` of its `Leader`.

    `stand_in` is a table of one row, with the shards' bins.
    """

    def __init__(self, earlier: Boosting, shards: Shards, stand_in: Any) -> None:
        super().__init__(earlier, shards.plan.training.binning.loss, shards.plan.settings)
        self.shards = shards
        if not earlier.rounds:
            self.earlier = replace(earlier, baseline=self.loss.without_absent(earlier.baseline))
            shards.tell("shift", self.earlier.baseline)
            self._refine_baseline()
        self._end_round()
        self.leader = Leader(stand_in, shards.plan.heaviest, self._rules(), shards.plan.n_training, self)

    def _refine_baseline(self) -> None:
        """Move the starting scores from the best constants for the sample to those for all the rows."""
        moved, least = np.zeros(self.loss.width), np.inf
        for _ in range(MOST_STEPS):
            residuals, hessians = self.means(mean_derivatives)[0]
            if not (size := np.abs(residuals).sum()) < least:  # A user's loss may not suit Newton's method.
                break
            best, least, steps = moved, size, residuals / np.maximum(hessians, 1e-100)
            if self.loss.is_logarithmic:  # As in `damped`.
                steps = np.sign(steps) * np.log1p(np.abs(steps) / min(self.loss.n_fitted, 2))
                if np.abs(steps).max() < SMALLEST_STEP:
                    break
            steps -= steps.mean() if self.loss.task == "multiclass" else 0
            self.shards.tell("shift", steps)
            moved = moved + steps
        self.shards.tell("shift", best - moved)
        self.earlier = replace(self.earlier, baseline=self.earlier.baseline + best)

    def mean_weight(self) -> float:
        return (self.shards.plan.heaviest or 1.0) * self.weight / self.shards.plan.n_training

    def means(self, measure: Callable[[Loss, WeightedTarget, Floats], Any]) -> list[Any]:
        return [total / weight for weight, total in self._totals("mean", measure)]

    def _by_block(self, name: str, *arguments: Any) -> list[tuple[BlockKey, Any]]:
        return sorted(item for answer in self.shards.ask(name, *arguments) for item in pickle.loads(answer))

    def _totals(self, name: str, *arguments: Any) -> list[tuple[float, Any]]:
        """Return the weight and the weighted sum of the training blocks' means, and then of the others'."""
        totals: dict[bool, tuple[float, Any]] = {}
        for (is_held, _), (weight, mean) in self._by_block(name, *arguments):
            all_weight, total = totals.get(is_held, (0.0, 0.0))
            totals[is_held] = all_weight + weight, total + weight * mean
        return list(totals.values())

    def _end_round(self) -> tuple[float, float]:
        """Return the mean losses of the training rows and the held-out ones."""
        self.shards.tell("end_round")
        (self.weight, totals), *held = self._totals("report")
        self.sizes = totals[1:].reshape(-1, 1, 2)
        return float(totals[0] / self.weight), float(held[0][1][0] / held[0][0]) if held else np.nan

    def add_round(self, rate: float) -> None:
        seeds = self._seeds()
        for score, seed in enumerate(seeds):
            self.open_tree = partial(self._open_tree, score, seeds[0])
            tree = self.leader.grow(self.sizes[score], True, seed, score)
            loss, _ = self.loss.of_score(score, NO_ROWS)
            values = damped(loss, leaf_values(tree), rate)
            self._check_step(values, rate)
            steps = {own: float(values[node] * rate) for node, own in self.leader.leaves().items()}
            self.shards.tell("add_tree", score, self.leader.splits(), steps)
            if isinstance(loss, Tweedie):
                shift = loss.balancing_shift(*self.means(partial(_tweedie_totals, score))[0])
                self.shards.tell("shift", shift * (np.arange(self.loss.width) == score))
                values = values + shift / rate
            self.trees.append(with_leaf_values(tree, values))
        train_loss, held_loss = self._end_round()
        self.rounds.append(RoundStats(rate, train_loss, np.nan, np.nan, held_loss))

    def _open_tree(self, score: int, round_seed: int, scales: tuple[float, float]) -> None:
        self.shards.tell("open_tree", score, scales, round_seed)

    def split(self, split: object) -> None:
        """Have the blocks partition a node."""
        self.shards.tell("split", split)

    def fill(self, nodes: Sequence[int]) -> Any:
        """Return the nodes' histograms."""
        return reduce(np.add, self.shards.ask("fill", *nodes))

    def weigh(self, leaves: Sequence[int]) -> Any:
        """Return the leaves' weights."""
        return sum(weights for _, weights in self._by_block("weigh", leaves))


def _tweedie_totals(score: int, loss: Any, truth: WeightedTarget, scores: Floats) -> Any:
    own, truth = loss.of_score(score, truth)
    return own.totals(truth, scores[score])
