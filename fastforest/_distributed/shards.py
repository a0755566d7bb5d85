"""The workers' side of boosting. Each keeps a shard of the blocks, with their scores, as a Dask actor."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from fastforest._distributed.blocks import Division, Rows, take
from fastforest._distributed.effects import CellEffects
from fastforest._engine.data.bags import tree_seeds
from fastforest._engine.data.specs import Bags
from fastforest._engine.histograms.remote import BinnedTable, Follower
from fastforest._engine.python_threads import map_in_threads
from fastforest._learners.gradient_boosting.loop import Settings
from fastforest._learners.gradient_boosting.losses import Floats, Loss, WeightedTarget
from fastforest._learners.gradient_boosting.rows import RowSubset

# The name of one of `Block`'s methods, and its arguments.
Call: TypeAlias = tuple[str, tuple[Any, ...]]
# Whether a block's rows are held out, and its number.
BlockKey: TypeAlias = tuple[bool, int]


@dataclass(frozen=True)
class Plan:
    """All that a worker needs to make blocks ready for boosting."""

    training: Division
    validation: Division | None
    effects: CellEffects
    settings: Settings
    n_training: int
    # The unit of the training rows' weights, or None if they have none.
    heaviest: float | None

    def table(self, bins: Any, effects: Any) -> Any:
        """Return the engine's table of some rows."""
        binning = self.training.binning
        return effects.ranked(
            BinnedTable(bins, binning.edges, binning.cells.n_levels), 1, self.settings.max_bins
        )

    def open(self, is_validation: bool, number: int, rows: Rows) -> dict[BlockKey, "Block"]:
        """Return a block's training rows and its held-out ones, each if it has any."""
        division = self.validation if self.validation and is_validation else self.training
        (training, held), blocks = division.divide(number, rows), dict[BlockKey, Block]()
        rules = self.settings.rules
        if training:
            own, bags = take(rows, training), self.settings.bags(len(training.target.values))
            table = self.table(training.values, self.effects.of_training(own, division.seed_of(number)))
            follower = Follower(table, training.target.weights, rules, bags, self.n_training)
            blocks[False, number] = TrainingBlock(self, number, training, own, follower)
        if held:
            own = take(rows, held)
            table = self.table(held.values, self.effects.of_others(own, is_validation))
            blocks[True, number] = Block(self, held, own, Follower(table, None, rules, Bags(), table.n_rows))
        return blocks


class Block:
    """Some held-out rows, and their scores so far."""

    def __init__(self, plan: Plan, subset: RowSubset, rows: Rows, follower: Follower) -> None:
        self.loss, self.truth, self.follower = plan.training.binning.loss, subset.truth, follower
        self.weight = float(subset.weights().sum())
        earlier = rows["scores"].T if "scores" in rows else np.zeros((self.loss.width, 1))
        self.scores = subset._replace(indices=None).start(earlier)

    def shift(self, amounts: Floats) -> None:
        """Add an amount to each score of every row."""
        self.scores += amounts[:, np.newaxis]

    def add_tree(self, score: int, splits: Sequence[object], steps: Mapping[int, float]) -> None:
        """Send the rows down a tree, and add its steps to one of their scores."""
        self.follower.open_tree(np.zeros((len(self.scores.T), 2)), False, score, (0, 0), 0)
        for split in splits:
            self.follower.split(split)
        self.follower.add_steps(self.scores[score], steps)

    def mean(self, measure: Callable[[Loss, WeightedTarget, Floats], Any]) -> tuple[float, Any]:
        """Return the rows' weight, and a weighted mean over them."""
        return self.weight, measure(self.loss, self.truth, self.scores)

    def end_round(self) -> None:
        """Measure the loss."""
        self.mean_loss = self.loss.held_out_mean(self.truth, self.scores)

    def report(self) -> tuple[float, Floats]:
        """Return the rows' weight, and their mean loss."""
        return self.weight, np.array([self.mean_loss])


class TrainingBlock(Block):
    """Some training rows, with their scores and derivatives."""

    def __init__(self, plan: Plan, number: int, subset: RowSubset, rows: Rows, follower: Follower) -> None:
        super().__init__(plan, subset, rows, follower)
        self.number, self.settings = number, plan.settings
        self.derivatives = np.empty((*self.scores.shape, 2))

    def open_tree(self, score: int, scales: tuple[float, float], round_seed: int) -> None:
        """Begin a tree for one of the scores."""
        (bag_seed,) = tree_seeds(round_seed, self.number, self.number + 1).tolist()
        self.follower.open_tree(self.derivatives[score], self.loss.is_curved, score, scales, bag_seed)

    def split(self, split: object) -> None:
        """Partition the rows of a node that are in the bag."""
        self.follower.split(split)

    def weigh(self, leaves: Sequence[int]) -> Floats:
        """Return the leaves' weights."""
        return np.array(list(map(self.follower.weigh, leaves)))

    def add_tree(self, score: int, splits: Sequence[object], steps: Mapping[int, float]) -> None:
        """Add the steps of the tree that was just grown. Only rows outside its bag lack their leaves."""
        if self.settings.subsample < 1:
            for split in splits:
                self.follower.split(split, part=1)
        self.follower.add_steps(self.scores[score], steps)

    def end_round(self) -> None:
        """Measure the loss, and differentiate it for the next round."""
        needs_loss = self.settings.needs_loss
        self.mean_loss = self.loss.differentiate(self.truth, self.scores, self.derivatives, needs_loss)

    def report(self) -> tuple[float, Floats]:
        """Return the rows' weight, and then the means of the loss and of what each score's scales need."""
        sizes = [self.follower.measure(own, self.loss.is_curved) / self.weight for own in self.derivatives]
        return self.weight, np.append(self.mean_loss, sizes)


class Shard:
    """One worker's blocks. A call that a block has no method for is not meant for it."""

    def __init__(self, plan: Plan, keys: Sequence[tuple[bool, int]], blocks: Sequence[Rows]) -> None:
        self.n_threads = plan.training.binning.job.count_threads()
        places = range(len(keys))
        opened = map_in_threads(lambda at: plan.open(*keys[at], blocks[at]), places, self.n_threads)
        self.blocks = sorted((key, block) for own in opened for key, block in own.items())

    def answer(self, message: bytes) -> Any:
        """Carry out some pickled orders. Return the answer to the question that follows, or the error."""
        orders, question = pickle.loads(message)
        shares = [self.blocks[at :: self.n_threads] for at in range(self.n_threads)]
        try:
            answers = map_in_threads(lambda share: _answer(share, orders, question), shares, self.n_threads)
        except Exception as error:  # So that the client can tell it from a worker's death.
            try:
                return pickle.loads(cloudpickle.dumps(error))
            except Exception:  # Dask would never deliver it.
                return RuntimeError(repr(error))
        if question[0] == "fill":
            return sum(answers[1:], answers[0])
        return pickle.dumps([answer for own in answers for answer in own.items()])


def _answer(blocks: Sequence[tuple[BlockKey, Block]], orders: Sequence[Call], question: Call) -> Any:
    """Return histograms added up, since integers allow that, and any other answers block by block."""
    (asked, details), answers = question, {}
    histograms: NDArray[np.int64] | int = 0
    for key, block in blocks:  # One at a time, while its rows are in the cache.
        for name, arguments in orders:
            if hasattr(block, name):
                getattr(block, name)(*arguments)
        if asked == "fill" and isinstance(block, TrainingBlock):
            if isinstance(histograms, int):
                histograms = np.zeros((len(details), block.follower.n_bins, 2), np.int64)
            for node, histogram in zip(details, histograms, strict=True):
                block.follower.fill(node, histogram)
        elif hasattr(block, asked):
            answers[key] = getattr(block, asked)(*details)
    return histograms if asked == "fill" else answers
