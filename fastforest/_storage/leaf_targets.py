"""The training targets that a forest keeps in its leaves, a block of trees at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.quantiles import LeafTargets
from fastforest._engine.tree import Tree
from fastforest._input.limits import MAX_ROWS
from fastforest._input.targets import MAX_TARGET
from fastforest._storage.container import Writer
from fastforest._storage.errors import require
from fastforest._storage.records import Record
from fastforest._storage.trees import BLOCK_NODES, MAX_COUNT
from fastforest._storage.values import encode


def write_leaf_targets(kept: LeafTargets, writer: Writer) -> dict[str, Any]:
    """Write the targets, and which of them each leaf has."""
    step = max(BLOCK_NODES // max(len(entries) for _, entries in kept.lists), 1)
    blocks = []
    for first in range(0, len(kept.lists), step):
        starts, entries = zip(*kept.lists[first : first + step], strict=True)
        sizes = np.concatenate([np.diff(own) for own in starts])
        block = {"n_trees": len(starts), "sizes": sizes[sizes > 0], "entries": np.concatenate(entries)}
        blocks.append(encode(block, writer))
    fields = encode({"values": kept.values, "weights": kept.weights}, writer)
    return {"count": len(kept.values), **fields, "blocks": blocks}


def read_leaf_targets(record: Record, earlier: dict[str, Any]) -> LeafTargets:
    """Return the targets, if they give each leaf of the earlier parts' trees at least one."""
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
    return LeafTargets(values, weights, lists)


def _read_block(
    block: Record, trees: Sequence[Tree]
) -> Iterator[tuple[NDArray[np.uint32], NDArray[np.uint32]]]:
    sizes = block.array("sizes", np.uint32, sum(tree.n_leaves for tree in trees))
    require(sizes.all(), "a leaf has no kept target")
    entries = block.array("entries", np.uint32, int(sizes.sum(dtype=np.int64)))
    for tree in trees:
        ends = np.zeros(tree.n_nodes + 1, np.int64)
        ends[1:][tree.nodes()["child"] == 0], sizes = np.split(sizes, [tree.n_leaves])
        own, entries = np.split(entries, [ends.sum()])
        require(len(own) <= MAX_ROWS, "a tree keeps more targets than a table has rows")
        yield ends.cumsum().astype(np.uint32), own
