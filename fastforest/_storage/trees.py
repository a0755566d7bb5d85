"""Trees, a block at a time: each of their arrays is joined end to end across the block, and packed."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, starmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import (
    ARRAY_DTYPES,
    FLAG_BITS,
    LEVEL_ORDER,
    LEVEL_SET,
    MULTIWAY,
    NODE_DTYPE,
    ORDER_MASK,
    Tree,
)
from fastforest._input.containers.table import MAX_COLUMNS
from fastforest._input.schema import Schema
from fastforest._storage.container import Writer, refuse_unknown, require
from fastforest._storage.records import MAX_COUNT, Record
from fastforest._storage.values import encode

Arrays = Mapping[str, NDArray[Any]]

# A block ends once it has this many nodes. Larger ones spread NumPy's cost a call over more small trees,
# but leave the cache and take more memory.
BLOCK_NODES = 1 << 16
FLAG_MASK = (1 << FLAG_BITS) - 1
# The nodes with their thresholds as bits, since arithmetic need not keep the payload of a NaN.
NODE_BITS = np.dtype([("payload", np.uint64), ("child", np.uint32), ("test", np.uint32)])


def write_trees(ensemble: Ensemble, writer: Writer) -> dict[str, Any]:
    """Write the trees, and return their entry in the manifest."""
    first = ensemble.trees[0]
    writer.claim(first.n_features)
    blocks = [_write_block(block, writer) for block in _blocks(ensemble.trees)]
    return {"n_features": first.n_features, "width": first.width, "blocks": blocks}


def _blocks(trees: Sequence[Tree]) -> Iterator[Sequence[Tree]]:
    start = n_nodes = 0
    for stop, tree in enumerate(trees, 1):
        n_nodes += tree.n_nodes
        if n_nodes >= BLOCK_NODES or stop == len(trees):
            yield trees[start:stop]
            start, n_nodes = stop, 0


def _write_block(trees: Sequence[Tree], writer: Writer) -> dict[str, Any]:
    members = [tree.arrays() for tree in trees]
    block: dict[str, Any] = {"n_trees": len(trees)}
    for name, dtype in ARRAY_DTYPES.items():
        pieces = [arrays.pop(name) for arrays in members]
        lengths = np.array([len(piece) for piece in pieces], np.uint32)
        if lengths.any():
            joined = pieces[0]
            if len(pieces) > 1:
                # Joining as bytes is several times faster than np.concatenate on many short record arrays.
                joined = np.frombuffer(b"".join(piece.tobytes() for piece in pieces), dtype)
            fields = _node_fields(joined.view(NODE_BITS)) if name == "nodes" else {"entries": joined}
            block[name] = encode({"lengths": lengths, **fields}, writer)
    return block


def _node_fields(nodes: NDArray[np.void]) -> dict[str, NDArray[Any]]:
    # Thresholds and leaves have different bytes in common, so they pack better apart.
    is_inner = nodes["child"] != 0
    inner = nodes.compress(is_inner)
    # With columns and flags apart, the engine can gain a flag and still read earlier files.
    return {
        "child": nodes["child"],
        "column": inner["test"] >> FLAG_BITS,
        "flags": inner["test"] & FLAG_MASK,
        "threshold": inner["payload"],
        "leaf": nodes["payload"].compress(~is_inner),
    }


def read_trees(record: Record, schema: Schema) -> Ensemble:
    """Return the trees, with every index checked."""
    n_features = record.integer("n_features", 1, MAX_COUNT)
    require(n_features == schema.n_features, "its trees and its schema differ in their number of columns")
    record.reader.claim(n_features, "columns")
    width = record.integer("width", 1, MAX_COUNT)
    trees: list[Tree] = []
    for block in record.records("blocks"):
        trees += _read_block(block, schema, width)
    return Ensemble(trees)


def _read_block(block: Record, schema: Schema, width: int) -> list[Tree]:
    n_trees = block.integer("n_trees", 1, MAX_COUNT)
    require("nodes" in block, "a block of trees has no nodes")
    joined = {name: np.empty(0, dtype) for name, dtype in ARRAY_DTYPES.items()}
    bounds = {}
    with block:
        for name in filter(block.__contains__, ARRAY_DTYPES):
            with block.record(name) as fields:
                lengths = fields.array("lengths", np.uint32, n_trees)
                bounds[name] = np.append(0, lengths.cumsum(dtype=np.int64))
                joined[name] = _read_entries(fields, name, int(bounds[name][-1]))
    spans = {name: starmap(slice, pairwise(places.tolist())) for name, places in bounds.items()}
    trees = []
    for _ in range(n_trees):
        own = {name: joined[name][next(span)] for name, span in spans.items()}
        trees.append(Tree(schema.n_features, width, joined | own))
    _check_numbers(joined)
    _check_levels(joined, bounds, schema)
    return trees


def _read_entries(fields: Record, name: str, count: int) -> NDArray[Any]:
    if name != "nodes":
        return fields.array("entries", ARRAY_DTYPES[name], count)
    child = fields.array("child", np.uint32, count)
    inner, leaves = np.flatnonzero(child != 0), np.flatnonzero(child == 0)
    columns, flags = (fields.array(name, np.uint32, len(inner)) for name in ("column", "flags"))
    require(columns.max(initial=0) < MAX_COLUMNS, "a node tests an unknown feature")
    if flags.max(initial=0) > FLAG_MASK:
        refuse_unknown("a flag on a node")
    nodes = np.zeros(count, NODE_BITS)
    nodes["child"] = child
    nodes["test"][inner] = columns << FLAG_BITS | flags
    nodes["payload"][inner] = fields.array("threshold", np.uint64, len(inner))
    nodes["payload"][leaves] = fields.array("leaf", np.uint64, len(leaves))
    return nodes.view(NODE_DTYPE)


def _check_numbers(arrays: Arrays) -> None:
    """Check the weights and the values, which `Tree` leaves unchecked since they are not indices."""
    require((arrays["weights"] >= 0).all(), "a weight is negative or NaN")
    nodes = arrays["nodes"]
    # A payload that is the place of a node's values also reads as a finite float.
    finite = (np.isfinite(nodes["threshold"]) | (nodes["child"] != 0)).all()
    for name in "values", "inner_values":
        require(finite and np.isfinite(arrays[name]).all(), "a node's value is not finite")


def _check_levels(arrays: Arrays, bounds: Arrays, schema: Schema) -> None:
    """Check that categories' nodes, in trees that `Tree` has accepted, list only their columns' levels.

    `bounds` holds where each tree's entries start in each array that has any.
    """
    nodes, tests = arrays["nodes"], arrays["tests"].astype(np.int64)
    places = np.flatnonzero(np.isnan(nodes["threshold"]) & (nodes["child"] != 0))
    if not len(places):
        return
    columns = nodes["test"][places] >> FLAG_BITS
    kinds, words = np.divmod(nodes["threshold"].view(np.int64)[places], 2**32)
    counts = schema.n_levels_with_booleans if (kinds == MULTIWAY).all() else schema.n_levels
    n_levels = np.zeros(len(places)) if counts is None else counts[columns]
    require(n_levels.all(), "a node tests the levels of a column that has none")
    require((words <= n_levels)[kinds == MULTIWAY].all(), "a node has more branches than levels")
    offsets = bounds["tests"][np.searchsorted(bounds["nodes"], places, "right") - 1]

    is_order = (kinds & ~ORDER_MASK == LEVEL_ORDER) | (kinds == MULTIWAY)
    starts = offsets[is_order] + tests[(offsets + columns)[is_order]]
    require((tests[starts] <= n_levels[is_order]).all(), "a node tests an unknown level")

    is_set = kinds == LEVEL_SET
    starts = (offsets + words)[is_set]
    lasts = starts + tests[starts]
    require((tests[lasts] // 2 < n_levels[is_set]).all(), "a node tests an unknown level")
    # The last level is the greatest only if no step of the list goes down.
    falls = np.cumsum(np.diff(tests, prepend=0) < 0)
    require((falls[lasts] == falls[np.minimum(starts + 1, lasts)]).all(), "a node's levels are out of order")
