"""The rounds of one fit: grow a tree for each score, set its leaves, and measure the loss."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest._effects.table import CrossFittedTable, LevelEffects
from fastforest._engine.data.bags import replay_bags, tree_seeds
from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Rules
from fastforest._engine.grow.booster import Booster, ExactBooster
from fastforest._engine.histograms.booster import HistogramBooster
from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._learners.gradient_boosting.losses import (
    CUSTOM,
    Floats,
    Huber,
    Loss,
    Quantile,
    SearchedLoss,
    Tweedie,
    WeightedTarget,
    weighted,
)
from fastforest._learners.gradient_boosting.rows import RowSubset
from fastforest._learners.gradient_boosting.state import Boosting, RoundStats
from fastforest._model.nodes import first_children, is_leaf, leaf_values, split_features
from fastforest._model.rewrite import with_leaf_values
from fastforest._model.tables import by_rows

# Targets are at most 1e100, so only a fit that diverges takes a larger step. Squares are still finite here.
MAX_STEP = 1e101
# The least sum of Hessians in a leaf, in usual rows, unless the user gives one. It is LightGBM's.
MIN_HESSIAN = 1e-3

# A leaf whose Hessians add up to less than this share of its weight is certain, and takes no step.
LEAST_CURVATURE = 1e-150
# Far past any step that moves a probability, and small enough for scores to stay finite.
MAX_NEWTON_STEP = 1e50
# A Newton step may always move a score this far. Ordinary fits stay within it, and so are scikit-learn's.
TRUSTED_MOVE = 3.0

# A target is common if its rows have this share of the weight that lies beyond the loss's quantile.
COMMON_SHARE = 0.2
# A score has reached a common target within this share of the way to the targets around it. Scores only
# approach a target, by the learning rate's share of the rest in each round.
MARGIN = 0.03
# Those targets are this share of the distinct ones away, since the very next may be arbitrarily close.
NEIGHBOURHOOD = 0.1


class Settings(NamedTuple):
    """The settings of the boosting loop. The defaults are those of histogram boosting."""

    rules: Rules
    max_bins: int | None
    subsample: float
    n_threads: int
    uses_histograms: bool = True
    # Whether splits are chosen with the Hessians.
    newton: bool = True
    min_hessian: float | None = None
    # needs_loss, scores_bags: whether each round measures the training loss, and whether in and out of its
    # bag apart.
    needs_loss: bool = False
    scores_bags: bool = False

    def bags(self, n_rows: int) -> Bags:
        """Return how each round draws from so many rows."""
        return Bags(max(int(self.subsample * n_rows), 1), replace=False) if self.subsample < 1 else Bags()


def tie_margins(truth: WeightedTarget, offsets: Floats | None, level: float) -> Floats | None:
    """Return the error within which each row is tied: 0 unless its target is common, and None if none is."""
    y = truth.y
    if offsets is not None:  # Differences that only rounding tells apart are tied.
        grain = 64 * np.spacing(max(np.abs(y).max(), np.abs(offsets).max()))
        y = np.rint((y - offsets) / grain) * grain
    values, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    shares = counts / len(codes) if truth.shares is None else np.bincount(codes, truth.shares)
    is_common = (counts > 1) & (shares >= COMMON_SHARE * min(level, 1 - level))
    if len(values) == 1 or not is_common.any():
        return None
    step = math.ceil(NEIGHBOURHOOD * len(values))
    spans, edge = values[step:] - values[:-step], np.full(step, np.inf)
    gaps = np.minimum(np.concatenate([edge, spans]), np.concatenate([spans, edge]))
    return np.where(is_common, MARGIN * gaps, 0.0)[codes]


class Subgradients:
    """The pinball loss's negative gradients, where many rows share a target and have no error.

    At such a tie the loss has no gradient: any slope from `level - 1` to `level` is a subgradient. A fixed
    choice either hides the other rows, or repeats a tree that moves no leaf's quantile. So after each tree,
    we choose the subgradients that bring each leaf's sum closest to zero, and the next tree splits elsewhere.
    """

    def __init__(self, truth: WeightedTarget, loss: Quantile, margins: Floats, scores: Floats) -> None:
        self.truth, self.level, self.scale, self.margins = truth, loss.level, loss.scale, margins
        self.weights = 1.0 if truth.shares is None else truth.shares
        self.slopes = np.zeros(len(scores))
        self.balance(scores, np.zeros(len(scores), np.intp))

    def balance(self, scores: Floats, leaves: NDArray[np.intp]) -> None:
        """Choose the subgradients, given the scores after a tree and each row's leaf in it."""
        errors = self.truth.y - scores
        is_tied = np.abs(errors) < self.margins
        slopes = np.where(is_tied, self.slopes, self.level - (errors < 0))
        excess, tied_weights = (np.bincount(leaves, self.weights * one) for one in (slopes, is_tied))
        # No slope can move by over 1, and the limit keeps the ratio finite.
        shifts = excess / np.maximum(np.maximum(tied_weights, np.abs(excess)), np.finfo(np.float64).tiny)
        slopes -= is_tied * shifts[leaves]
        self.slopes = slopes.clip(self.level - 1, self.level, out=slopes)
        # What is left of a tied row's error still counts, so that its score goes all the way.
        rest = np.divide(errors, self.margins, out=np.zeros(len(errors)), where=is_tied)
        self.residuals = self.scale * np.clip(slopes + rest, self.level - 1, self.level)


class Rounds(ABC):
    """A boosted model in the middle of a fit. A subclass has the rows, here or on other machines."""

    has_held_rows: bool

    def __init__(self, earlier: Boosting, loss: Loss, settings: Settings) -> None:
        self.earlier, self.loss, self.settings = earlier, loss, settings
        self.trees, self.rounds = list(earlier.trees), list(earlier.rounds)
        self.uses_hessians = settings.newton and loss.is_curved

    @abstractmethod
    def add_round(self, rate: float) -> None:
        """Grow a tree for each score, all from the same rows and the same gradients."""

    @abstractmethod
    def mean_weight(self) -> float:
        """Return that of the training rows."""

    @abstractmethod
    def means(self, measure: Callable[[Loss, WeightedTarget, Floats], Any]) -> list[Any]:
        """Return a weighted mean over the training rows, and then over any held out, given their scores."""

    def model(self, n_dropped: int = 0) -> Boosting:
        """Return the model so far, without its last few rounds."""
        n_rounds = len(self.rounds) - n_dropped
        trees = self.trees[: n_rounds * self.loss.width]
        return replace(self.earlier, trees=tuple(trees), rounds=tuple(self.rounds[:n_rounds]))

    def variables(self) -> dict[str, Any]:
        """Return what a monitor is shown, under the names that scikit-learn's loop has for them."""
        return {"i": len(self.rounds) - 1, "begin_at_stage": len(self.earlier.rounds)}

    def _seeds(self) -> list[int]:
        """Return those of the next round's trees."""
        first, scores = len(self.rounds) * self.loss.n_fitted, range(self.loss.width)
        seeds = tree_seeds(self.earlier.seed, first, first + len(scores)).tolist()
        return [seeds[self.loss.place_of(score)] for score in scores]

    def _rules(self) -> Rules:
        """Return the rules of growth. By default, a leaf needs a share of a usual row's Hessian."""
        least = self.settings.min_hessian
        if least is None:
            least = MIN_HESSIAN * (self.mean_weight() * self._usual_hessian()) if self.uses_hessians else 0.0
        return replace(self.settings.rules, min_hessian=least)

    def _usual_hessian(self) -> float:
        """Return 1, or a row's mean Hessian at the start where the target's unit sets that."""
        if self.loss.task != "regression" and self.loss.is_logarithmic:
            return 1.0
        usual = np.delete(self.means(mean_derivatives)[0][1], list(self.loss.idle)).min()
        if not usual and self.loss.name == CUSTOM:
            raise ValueError(
                "loss(y, score) returned no positive Hessian. If the loss has none, return ones."
            )
        return float(usual)

    def _check_step(self, values: Floats, rate: float) -> None:
        if not rate * float(np.abs(values).max()) <= MAX_STEP:
            raise ValueError(
                f"Boosting diverged: round {len(self.rounds) + 1} would move a score by over {MAX_STEP:g}. "
                f"Lower learning_rate, which is {rate:g}."
            )


def mean_derivatives(loss: Loss, truth: WeightedTarget, scores: Floats) -> Floats:
    """Return each score's mean negative gradient in one row, and its mean Hessian in another."""
    derivatives = loss.derivatives(truth, scores)
    hessians = np.maximum(derivatives[..., 1], 0) if loss.is_curved else np.ones_like(scores)
    return np.array([list(map(truth.mean, derivatives[..., 0])), list(map(truth.mean, hessians))])


class BoostingLoop(Rounds):
    """The rounds of a fit on one machine."""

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
        """Continue a model. `starts` are the initial scores of the training and the held-out tables."""
        super().__init__(earlier, loss, settings)
        self.training, self.held, self.effects, self.n_threads = training, held, effects, settings.n_threads
        self.has_held_rows = held is not None
        table = self._ranked_table()  # First, so that what follows takes the memory that it frees.
        self.scores = training.start(starts[0])  # The training rows' so far, of shape (width, n_rows).
        self.held_scores = held.start(starts[1]) if held else np.empty((loss.width, 0))
        self.score_losses = [loss.of_score(score, training.truth) for score in range(loss.width)]
        self.subgradients = list(map(self._handle_tied_targets, range(loss.width)))
        self.bags = settings.bags(self.scores.shape[1])
        # The rows that the last round drew, if it drew some and scored them apart.
        self.in_bag: NDArray[np.bool_] | None = None
        kind = HistogramBooster if settings.uses_histograms else ExactBooster
        self.booster = kind(table, training.target.weights, self._rules(), self.bags, self.n_threads)
        self.derivatives = np.empty((*self.scores.shape, 2))
        # Tree by tree, as a single fit adds them, so that a warm start has the same bits.
        for index, tree in enumerate(self.trees):
            rate, score = self.rounds[index // loss.width].rate, index % loss.width
            self._walk_training(tree, rate, self.scores[score])
            self._update_after(tree, rate, score)
        self._differentiate()

    def _ranked_table(self) -> RankedTable:
        values, target, max_bins = self.training.values, self.training.target, self.settings.max_bins
        keeps_values, n_levels = self.settings.uses_histograms and not max_bins, self.effects.schema.n_levels
        table = RankedTable(values, self.n_threads, keeps_values, n_levels, max_bins, weights=target.weights)
        return self.effects.ranked(table, self.n_threads, max_bins)

    def mean_weight(self) -> float:
        weights = self.training.target.weights
        return 1.0 if weights is None else float((weights / len(weights)).sum())

    def means(self, measure: Callable[[Loss, WeightedTarget, Floats], Any]) -> list[Any]:
        parts = (self.training, self.scores), (self.held, self.held_scores)
        return [measure(self.loss, rows.truth, scores) for rows, scores in parts if rows]

    def variables(self) -> dict[str, Any]:
        shown = super().variables() | {"raw_predictions": self.scores.T.copy()}
        shown["sample_mask"] = np.bincount(self.booster.leaf_rows()[0], minlength=self.scores.shape[1]) > 0
        for suffix, rows in ("", self.training), ("_val", self.held):
            found = (None, None, None) if rows is None else (rows.values, rows.truth.y.T, rows.weights())
            shown |= zip((f"X{suffix}", f"y{suffix}", f"sample_weight{suffix}"), found, strict=True)
        return shown

    def add_round(self, rate: float) -> None:
        loss, seeds = self.loss, self._seeds()
        before = oob_loss = held_loss = math.nan
        if self.bags.n_draws is not None and self.settings.scores_bags:
            self.in_bag = next(replay_bags(self.bags, self.scores.shape[1], None, seeds)) > 0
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

    def _handle_tied_targets(self, score: int) -> Subgradients | None:
        loss, truth = self.score_losses[score]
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
        self._check_step(values, rate)
        loss, truth = self.score_losses[score]
        if isinstance(loss, Tweedie) and rate:
            moved = self.scores[score].copy()
            self._add_to_training(tree, values, rate, moved)
            values = values + loss.balancing_shift(*loss.totals(truth, moved)) / rate
            tree = with_leaf_values(tree, values)
        self._add_to_training(tree, values, rate, self.scores[score])
        self._update_after(tree, rate, score)
        self.trees.append(tree)

    def _add_to_training(self, tree: Tree, values: Floats, rate: float, scores: Floats) -> None:
        if self.in_bag is None or self.settings.uses_histograms:
            self.booster.add_to(scores, values, rate)
        else:  # The exact grower knows only the leaves of its bag's rows.
            self._walk_training(tree, rate, scores)

    def _walk_training(self, tree: Tree, rate: float, scores: Floats) -> None:
        self._add_tree_scores(self._cross_fitted.tree(tree), rate, self._cross_fitted.values, scores)

    def _update_after(self, tree: Tree, rate: float, score: int) -> None:
        """Update the subgradients and the held-out scores, once the training scores include a tree."""
        if subgradients := self.subgradients[score]:
            reached = Ensemble([self._cross_fitted.tree(tree)]).apply(
                self._cross_fitted.values, self.n_threads
            )
            subgradients.balance(self.scores[score], reached[:, 0])
        if self.held:
            self._add_tree_scores(tree, rate, self.held.values, self.held_scores[score])

    def _set_leaves(self, tree: Tree, score: int, rate: float) -> tuple[Tree, Floats]:
        (loss, truth), rules = self.score_losses[score], self.settings.rules
        if isinstance(loss, SearchedLoss):
            values = searched_values(self.booster, tree, loss, truth, self.scores[score])
        elif loss.is_curved and not self.uses_hessians:
            residuals, hessians = self.derivatives[score].T.copy()
            steps = newton_steps(self.booster, tree, residuals, hessians, rules.l2_regularization)
            values = damped(loss, steps, rate)
        else:
            # The grower's own values are Newton steps, and obey the constraints.
            steps = leaf_values(tree)
            values = damped(loss, steps, rate)
            return (tree if values is steps else with_leaf_values(tree, values)), values
        if rules.monotonic_cst:
            values = constrained(tree, values, rules.monotonic_cst)
        return with_leaf_values(tree, values), values

    @cached_property
    def _cross_fitted(self) -> CrossFittedTable:
        return CrossFittedTable(by_rows(self.training.values), [self.effects])

    def _add_tree_scores(self, tree: Tree, rate: float, values: object, scores: Floats) -> None:
        steps = Ensemble([tree]).sum_leaves(values, self.n_threads)[:, 0]
        steps *= rate
        scores += steps

    def _loss_of(self, mask: NDArray[np.bool_]) -> float:
        rows = np.flatnonzero(mask)
        if not len(rows):
            return math.nan
        return self.loss.mean(self.training.truth.take(rows), self.scores.take(rows, axis=1))


def newton_steps(booster: Booster, tree: Tree, residuals: Floats, hessians: Floats, ridge: float) -> Floats:
    """Return each leaf's sum of residuals over its sum of Hessians, and 0 for the other nodes."""
    curvatures = booster.leaf_sums(hessians) + ridge
    is_curved = curvatures > LEAST_CURVATURE * tree.node_weights()
    steps = np.divide(booster.leaf_sums(residuals), curvatures, out=np.zeros(tree.n_nodes), where=is_curved)
    return steps.clip(-MAX_NEWTON_STEP, MAX_NEWTON_STEP)


def damped(loss: Loss, steps: Floats, rate: float) -> Floats:
    """Turn Newton steps into leaf values that do not overshoot at this learning rate, keeping their order.

    Over a move of t, a logarithmic loss's Hessian grows at most by exp(t). So where Newton's step is s, it is
    sure to fall all the way to a move of log(1 + s), and is still below its start at log(1 + 1.5 s).
    """
    if not loss.is_logarithmic:
        return steps
    values = loss.leaf_step(steps)
    if rate <= 1 and rate * np.abs(values).max() <= TRUSTED_MOVE:
        return values
    # With a tree for each class, one's score can fall as another's rises, which doubles the move.
    safe_moves = np.log1p(1.5 * np.abs(steps) / min(loss.n_fitted, 2))
    limits = np.maximum(np.minimum(np.abs(values), TRUSTED_MOVE), safe_moves) / rate
    return values.clip(-limits, limits)


def searched_values(
    booster: Booster, tree: Tree, loss: SearchedLoss, truth: WeightedTarget, scores: Floats
) -> Floats:
    """Return the value that the loss finds for each leaf, and 0 for the other nodes."""
    values, (rows, ends) = np.zeros(tree.n_nodes), booster.leaf_rows()
    errors, shares = (truth.y - scores).take(rows), None if truth.shares is None else truth.shares.take(rows)
    for leaf, (start, stop) in enumerate(pairwise([0, *ends.tolist()])):
        if stop > start:
            leaf_shares = None if shares is None else shares[start:stop]
            values[leaf] = loss.search(weighted(errors[start:stop], leaf_shares))
    return values


def constrained(tree: Tree, values: Floats, directions: tuple[int, ...]) -> Floats:
    """Clip values so that each side of a constrained split keeps to its side of the children's midpoint."""
    means = with_leaf_values(tree, values).node_values()[:, 0].tolist()
    least, greatest = [-np.inf] * len(means), [np.inf] * len(means)
    # Parents come before their children.
    children, features = first_children(tree).tolist(), split_features(tree).tolist()
    for node in np.flatnonzero(~is_leaf(tree)).tolist():
        left, low, high = children[node], least[node], greatest[node]
        least[left : left + 2], greatest[left : left + 2] = (low, low), (high, high)
        if direction := directions[features[node]]:
            middle = sum(min(max(mean, low), high) for mean in means[left : left + 2]) / 2
            greatest[left + (direction < 0)] = least[left + (direction > 0)] = middle
    return np.where(is_leaf(tree), np.clip(values, least, greatest), 0.0)
