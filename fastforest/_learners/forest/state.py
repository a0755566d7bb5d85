"""A forest's state, and how the targets in its leaves are stored, a block of trees at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.leaf_samples import list_by_leaf
from fastforest._engine.tree import Tree
from fastforest._estimator.state import FittedState
from fastforest._input.containers.table import MAX_ROWS
from fastforest._input.targets.values import MAX_TARGET
from fastforest._learners.bagged.state import BAGGED_PARTS, BaggedState
from fastforest._learners.ensemble.state import TREE_PARAMETERS
from fastforest._learners.forest.leaf_targets import LeafTargets
from fastforest._learners.forest.quantiles import UNCALIBRATED, Calibration, KeptTargets, Pools
from fastforest._model.nodes import is_leaf
from fastforest._storage.container import Writer, require
from fastforest._storage.records import (
    MAX_COUNT,
    Field,
    Known,
    Part,
    Record,
    any_value,
    array,
    field_table,
    integer,
)
from fastforest._storage.trees import BLOCK_NODES
from fastforest._storage.values import encode


def _steps(key: str) -> Field:
    return array(key, np.float64, itemgetter("count")).must(
        lambda steps: steps[0] == 0 and steps[-1] == 1 and (steps[:-1] <= steps[1:]).all(),
        "its calibration does not ascend from 0 to 1",
    )


CALIBRATION = field_table(
    "calibration",
    lambda rows, tail_rows, tail_share, count, *steps: Calibration(
        Pools(rows, tail_rows, tail_share), *steps
    ),
    integer("pool_rows", 1, MAX_ROWS).of("pools.least_rows"),
    integer("tail_rows", 1, MAX_ROWS).of("pools.tail_rows"),
    any_value("tail_share")
    .of("pools.tail_share")
    .must(lambda share: type(share) is float and 0 <= share <= 1, "its tails' share is not from 0 to 1"),
    integer("count", 2).of("shares.size"),
    _steps("quantiles"),
    _steps("shares"),
)


def _write_leaf_targets(targets: KeptTargets, writer: Writer) -> dict[str, Any]:
    """Write the targets, which of them each leaf has, and how quantiles are read from them."""
    kept = targets.by_leaf
    step = max(BLOCK_NODES // max(len(entries) for _, entries in kept.lists), 1)
    blocks = []
    for first in range(0, len(kept.lists), step):
        sizes, entries = zip(*(_in_node_order(*own) for own in kept.lists[first : first + step]), strict=True)
        block = {"n_trees": len(sizes), "sizes": np.concatenate(sizes), "entries": np.concatenate(entries)}
        blocks.append(encode(block, writer))
    fields = encode({"values": kept.values, "weights": kept.weights}, writer)
    calibration = CALIBRATION.write(targets.calibration, writer)
    return {"count": len(kept.values), **fields, "blocks": blocks, "calibration": calibration}


def _in_node_order(
    spans: NDArray[np.uint32], entries: NDArray[np.uint32]
) -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """Return the number of rows in each of a tree's leaves, and their entries."""
    starts, stops, parents = spans.T.astype(np.intp)
    is_leaf = np.bincount(parents[1:], minlength=len(spans)) == 0
    starts, sizes = starts[is_leaf], (stops - starts)[is_leaf]
    places = np.arange(len(entries)) + (starts - (sizes.cumsum() - sizes)).repeat(sizes)
    return sizes.astype(np.uint32), entries[places]


def _read_leaf_targets(record: Record, earlier: Known) -> KeptTargets:
    """Return the targets, if they give each of the earlier parts' trees at least one."""
    trees = earlier["ensemble"].trees
    require(
        not earlier["classes"] and trees[0].width == 1, "it keeps targets, but does not predict one number"
    )
    count = record.integer("count", 1, MAX_COUNT)
    values, weights = record.array("values", np.float64, count), record.array("weights", np.float64, count)
    require((np.abs(values) <= MAX_TARGET).all(), "a kept target is too large, or not a number")
    require((np.diff(values) >= 0).all(), "its kept targets are out of order")
    require(
        np.isfinite(weights).all() and weights.min() > 0, "a kept target's weight is not a positive number"
    )
    lists: list[tuple[NDArray[np.uint32], NDArray[np.uint32]]] = []
    for block in record.records("blocks"):
        stop = len(lists) + block.integer("n_trees", 1, MAX_COUNT)
        require(stop <= len(trees), "it keeps targets for more trees than it has")
        lists += _read_block(block, trees[len(lists) : stop])
    require(len(lists) == len(trees), "it keeps targets for only some of its trees")
    by_leaf = LeafTargets(values, weights, lists)
    if "calibration" not in record:
        return KeptTargets(by_leaf, UNCALIBRATED)
    with record.record("calibration") as calibration:
        return KeptTargets(by_leaf, CALIBRATION.read(calibration, {}))


def _read_block(
    block: Record, trees: Sequence[Tree]
) -> Iterator[tuple[NDArray[np.uint32], NDArray[np.uint32]]]:
    sizes = block.array("sizes", np.uint32, sum(tree.n_leaves for tree in trees))
    entries = block.array("entries", np.uint32, int(sizes.sum(dtype=np.int64)))
    for tree in trees:
        own_sizes, sizes = np.split(sizes, [tree.n_leaves])
        own, entries = np.split(entries, [own_sizes.sum(dtype=np.int64)])
        require(len(own) > 0, "a tree has no kept target")
        require(len(own) <= MAX_ROWS, "a tree keeps more targets than a table has rows")
        leaves = np.flatnonzero(is_leaf(tree)).repeat(own_sizes.astype(np.intp))
        yield from list_by_leaf([tree], leaves[:, np.newaxis], np.arange(len(own), dtype=np.uint32), own, 1)


LEAF_TARGETS = Part("leaf_targets", _write_leaf_targets, _read_leaf_targets, optional=True)


@dataclass(frozen=True, kw_only=True)
class ForestState(BaggedState):
    """The state of a random forest or of extra trees."""

    # The training targets in each leaf, if the forest was asked to keep them.
    leaf_targets: KeptTargets | None = None

    parts = (*FittedState.parts, *BAGGED_PARTS, LEAF_TARGETS, TREE_PARAMETERS)

    def check(self) -> None:
        """Refuse kept targets, too, unless every row goes down to one leaf."""
        super().check()
        if self.leaf_targets:
            self.check_splits()

    def without_row_estimates(self) -> Self:
        """Return the state without what was measured on the whole training table."""
        return replace(super().without_row_estimates(), leaf_targets=None)
