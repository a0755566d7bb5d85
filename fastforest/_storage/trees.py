"""Trees, a block at a time: each of their arrays is joined end to end across the block, and packed."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.predictor import Ensemble
from fastforest._engine.tree import ARRAY_DTYPES, FEATURE_SHIFT, NODE_DTYPE, Tree
from fastforest._input.schema import Schema
from fastforest._storage.container import CLAIMS_PER_BYTE, Writer
from fastforest._storage.errors import require
from fastforest._storage.records import Record
from fastforest._storage.values import encode

# A block ends once it has this many nodes. Larger ones spread NumPy's cost a call over more small trees,
# but leave the cache and take more memory.
BLOCK_NODES = 1 << 16
MAX_COUNT = 2**31 - 1
# The nodes with their thresholds as bits, since arithmetic need not keep the payload of a NaN.
NODE_BITS = np.dtype([("payload", np.uint64), ("child", np.uint32), ("test", np.uint32)])


def write_trees(ensemble: Ensemble, writer: Writer) -> dict[str, Any]:
    """Write the trees, and return their entry in the manifest."""
    first = ensemble.trees[0]
    writer.claim(first.n_features)
    writer.claim(_most_values(ensemble.trees))
    blocks = [_write_block(block, writer) for block in _blocks(ensemble.trees)]
    return {"n_features": first.n_features, "width": first.width, "blocks": blocks}


def _most_values(trees: Sequence[Tree]) -> int:
    """Return the size of the largest `tree_.value`, or of a modest batch of predictions if that is more."""
    return max(CLAIMS_PER_BYTE, max(tree.n_nodes for tree in trees)) * trees[0].width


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
            # Joining as bytes is several times faster than np.concatenate on many short arrays of records.
            joined = (
                pieces[0]
                if len(pieces) == 1
                else np.frombuffer(b"".join(piece.data for piece in pieces), dtype)
            )
            fields = _node_fields(joined.view(NODE_BITS)) if name == "nodes" else {"entries": joined}
            block[name] = encode({"lengths": lengths, **fields}, writer)
    return block


def _node_fields(nodes: NDArray[np.void]) -> dict[str, NDArray[Any]]:
    # Thresholds and leaves have different bytes in common, so they pack better apart.
    is_inner, payloads = nodes["child"] != 0, np.ascontiguousarray(nodes["payload"])
    return {
        "child": nodes["child"],
        "test": nodes["test"],
        "inner": payloads.compress(is_inner),
        "leaves": payloads.compress(~is_inner),
    }


def read_trees(record: Record, schema: Schema) -> Ensemble:
    """Return the trees, with every index checked."""
    n_features = record.integer("n_features", 1, MAX_COUNT)
    require(n_features == schema.n_columns, "its trees and its schema differ in their number of columns")
    record.reader.claim(n_features, "columns")
    width = record.integer("width", 1, MAX_COUNT)
    trees: list[Tree] = []
    for block in record.records("blocks"):
        trees += _read_block(block, schema, width)
    record.reader.claim(_most_values(trees), "values for its nodes or predictions")
    return Ensemble(trees)


def _read_block(block: Record, schema: Schema, width: int) -> list[Tree]:
    n_trees = block.integer("n_trees", 1, MAX_COUNT)
    require("nodes" in block, "a block of trees has no nodes")
    joined = {name: np.empty(0, dtype) for name, dtype in ARRAY_DTYPES.items()}
    bounds = {}
    for name, dtype in ARRAY_DTYPES.items():
        if name not in block:
            continue
        with block.record(name) as fields:
            ends = fields.array("lengths", np.uint32, n_trees).cumsum(dtype=np.uint64)
            count = int(ends[-1])
            joined[name] = (
                _read_nodes(fields, count) if name == "nodes" else fields.array("entries", dtype, count)
            )
            bounds[name] = pairwise([0, *ends.tolist()])
    trees = []
    for _ in range(n_trees):
        own = {name: joined[name][slice(*next(pairs))] for name, pairs in bounds.items()}
        trees.append(Tree(schema.n_columns, width, joined | own))
    _check_block(joined, schema, width)
    return trees


def _read_nodes(fields: Record, count: int) -> NDArray[np.void]:
    child = fields.array("child", np.uint32, count)
    nodes = np.empty(count, NODE_BITS)
    nodes["child"], nodes["test"] = child, fields.array("test", np.uint32, count)
    for name, chosen in ("inner", child != 0), ("leaves", child == 0):
        places = np.flatnonzero(chosen)
        nodes["payload"][places] = fields.array(name, np.uint64, len(places))
    return nodes.view(NODE_DTYPE)


def _check_block(arrays: dict[str, NDArray[Any]], schema: Schema, width: int) -> None:
    """Check what `Tree` leaves alone: numbers that are not indices, and the kinds of the columns."""
    nodes = arrays["nodes"]
    require((arrays["weights"] >= 0).all(), "a weight is negative or NaN")
    require(np.isfinite(arrays["values"]).all(), "a leaf's value is not finite")
    odd = nodes[np.flatnonzero(~np.isfinite(nodes["threshold"]))]
    require(width > 1 or odd["child"].all(), "a leaf's value is not finite")
    # An inner node with NaN for a threshold tests a category.
    columns = odd["test"][(odd["child"] != 0) & np.isnan(odd["threshold"])] >> FEATURE_SHIFT
    if len(columns):
        n_levels = schema.n_levels
        require(n_levels is not None and n_levels[columns].all(), "a node tests the levels of a plain column")
