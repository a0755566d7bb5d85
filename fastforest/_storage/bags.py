"""How an ensemble's trees drew their rows, and its out-of-bag estimate."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastforest._engine.specs import Bags
from fastforest._engine.tree import Tree
from fastforest._input.limits import MAX_ROWS
from fastforest._model.bagging import Batch, OutOfBag, Sampling
from fastforest._storage.container import Writer
from fastforest._storage.errors import require
from fastforest._storage.records import Record
from fastforest._storage.trees import MAX_COUNT
from fastforest._storage.values import encode


def write_sampling(sampling: Sampling, writer: Writer) -> dict[str, Any]:
    """Write what it takes to replay the bags."""
    return {"seed": sampling.seed, "batches": [_write_batch(batch, writer) for batch in sampling.batches]}


def _write_batch(batch: Batch, writer: Writer) -> dict[str, Any]:
    bags = batch.bags
    writer.claim(max(batch.n_rows, bags.n_draws or 0))
    fields = {
        "n_trees": batch.stop - batch.start,
        "n_rows": batch.n_rows,
        "replace": bool(bags.replace),
        "balance_classes": bool(bags.balance_classes),
    }
    if bags.n_draws is not None:
        fields["n_draws"] = bags.n_draws
    if batch.columns.n_draws is not None:
        fields |= {"n_column_draws": batch.columns.n_draws, "replace_columns": bool(batch.columns.replace)}
    if batch.eligible is not None:
        # As a mask, the rows take a bit each, and cannot be out of order or out of range.
        mask = np.zeros(batch.n_rows, bool)
        mask[batch.eligible] = True
        fields["eligible"] = encode(mask, writer)
    return fields


def read_sampling(record: Record, earlier: dict[str, Any]) -> Sampling:
    """Return the sampling, if the trees or members among the earlier parts can have come from it."""
    members, n_columns = earlier.get("members"), earlier["schema"].n_columns
    trees = () if members else earlier["ensemble"].trees
    n_members = len(members.estimators if members else trees)
    batches: list[Batch] = []
    for fields in record.records("batches"):
        batches.append(_read_batch(fields, batches[-1].stop if batches else 0, trees, n_columns))
        require(batches[-1].stop <= n_members, "it has more bags than trees")
    require(batches[-1].stop == n_members, "it has more trees than bags")
    return Sampling(record.integer("seed", 0, 2**64 - 1), tuple(batches))


def _read_batch(record: Record, start: int, trees: Sequence[Tree], n_columns: int) -> Batch:
    stop = start + record.integer("n_trees", 1, MAX_COUNT)
    n_rows = record.integer("n_rows", 1, MAX_ROWS)
    n_draws = record.integer("n_draws", 1, MAX_COUNT) if "n_draws" in record else None
    record.reader.claim(max(n_rows, n_draws or 0), "rows")
    bags = Bags(n_draws, record.flag("replace"), record.flag("balance_classes"))
    eligible = None
    if "eligible" in record:
        eligible = np.flatnonzero(record.array("eligible", bool, n_rows)).astype(np.uint32)
    n_eligible = n_rows if eligible is None else len(eligible)
    require(n_eligible and (bags.replace or (n_draws or 0) <= n_eligible), "a bag has too few rows to draw")
    most = min(n_eligible, n_draws or n_eligible)
    require(
        all(tree.node_rows()[0] <= most for tree in trees[start:stop]), "a tree has more rows than its bag"
    )
    columns = Bags()
    if "n_column_draws" in record:
        columns = Bags(record.integer("n_column_draws", 1, n_columns), record.flag("replace_columns"))
    return Batch(start, stop, bags, n_rows, eligible, columns)


def write_out_of_bag(estimate: OutOfBag, writer: Writer) -> dict[str, Any]:
    """Write the out-of-bag predictions and their score."""
    return encode({"values": estimate.values, "score": estimate.score}, writer)


def read_out_of_bag(record: Record, sampling: Sampling | None, width: int) -> OutOfBag:
    """Return the estimate, if it is for the table that all the bags came from."""
    n_rows = {batch.n_rows for batch in sampling.batches} if sampling else set()
    require(len(n_rows) == 1, "its out-of-bag estimate is not for the table of its bags")
    # The score is whatever the user's function returned.
    return OutOfBag(record.array("values", np.float64, n_rows.pop(), width), record.value("score"))
