"""A bagged ensemble's state, and how its sampling and its out-of-bag estimate are stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fastforest._effects.fitting import OUT_OF_BAG
from fastforest._effects.table import CrossFittedTable
from fastforest._engine.data.specs import Bags, Strata, Target
from fastforest._engine.data.weighted_draws import count_drawn_rows
from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._input.containers.table import MAX_ROWS
from fastforest._input.targets.labels import Labels
from fastforest._input.targets.weights import Groups, count_units
from fastforest._learners.bagged.out_of_bag import OutOfBag
from fastforest._learners.bagged.sampling import Batch, Fingerprints, Sampling
from fastforest._learners.cart.estimators import CartTree
from fastforest._learners.ensemble.state import EnsembleState, count_members
from fastforest._model.aggregation import Mean
from fastforest._storage.container import Writer, require
from fastforest._storage.records import MAX_COUNT, Known, Part, Record, any_value, array, field_table
from fastforest._storage.values import encode

# Up to this many distinct weights are listed once, and a row takes a byte at most. Class weights take a bit.
MOST_LISTED_WEIGHTS = 256


@dataclass(frozen=True, kw_only=True)
class BaggedState(EnsembleState):
    """The state of an ensemble whose members draw their rows."""

    # How they drew them.
    sampling: Sampling
    # The out-of-bag estimate, if one was asked for.
    out_of_bag: OutOfBag | None = None

    @cached_property
    def aggregation(self) -> Mean:
        """How the trees combine."""
        return Mean(self.ensemble)

    @cached_property
    def _n_rows(self) -> int:
        return max(batch.n_rows for batch in self.sampling.batches)

    def pooled(self, states: Sequence["BaggedState"]) -> Self:
        """Return the state, given those of the other tables on which some of its members were grown."""
        return self

    def cross_fitted(self, values: Any, target: Target) -> tuple[Ensemble, CrossFittedTable]:
        """Return the trees and the training table, with out-of-fold effects so that no target leaks."""
        batches = self.sampling.batches if issubclass(self.tree_class, CartTree) else ()
        fits = [
            batch.level_effects(self.schema, values, target, OUT_OF_BAG, self.sampling.seed)
            for at, batch in enumerate(batches)
            if not any(map(batch.weighs_rows_as, batches[:at]))
        ]
        fitted = CrossFittedTable(values, fits)
        return Ensemble([fitted.tree(tree, at) for at, tree in enumerate(self.trees)]), fitted

    def without_row_estimates(self) -> Self:
        """Return the state without what was measured on the whole training table."""
        return replace(self, out_of_bag=None)


def _write_sampling(sampling: Sampling, writer: Writer) -> dict[str, Any]:
    """Write what it takes to replay the bags."""
    pairs = zip(sampling.batches, (Bags(), *(batch.bags for batch in sampling.batches)), strict=False)
    batches = [_write_batch(batch, last, writer) for batch, last in pairs]
    return {"seed": sampling.seed, "batches": batches}


def _write_batch(batch: Batch, last: Bags, writer: Writer) -> dict[str, Any]:
    """Write the fields that are not None. An array that is the last batch's is not written again."""
    bags, eligible, columns = batch.bags, batch.eligible, batch.columns
    n_eligible, n_units = count_units(bags.groups, batch.n_rows, eligible)
    writer.claim(max(batch.n_rows, count_drawn_rows(bags, n_eligible, n_units, eligible)))
    mask = None
    if eligible is not None:
        # As a mask, the rows take a bit each, and cannot be out of order or out of range.
        mask = np.zeros(batch.n_rows, bool)
        mask[eligible] = True
    fields = {
        "n_trees": batch.stop - batch.start,
        "n_rows": batch.n_rows,
        "replace": bool(bags.replace),
        "balance_classes": bool(bags.balance_classes),
        "n_draws": bags.n_draws,
        "n_column_draws": columns.n_draws,
        "replace_columns": bool(columns.replace) if columns.n_draws else None,
        "of_sample": batch.of_sample or None,
        "eligible": mask,
        **_shared_field("groups", bags.groups, last.groups),
        "steered": batch.steered or None,
        **_weight_fields(bags.weights, last.weights),
        "strata": bags.strata and _strata_fields(bags.strata, last.strata),
        "fingerprints": batch.fingerprints and batch.fingerprints._asdict(),
    }
    return encode({name: value for name, value in fields.items() if value is not None}, writer)


def _shared_field(name: str, own: NDArray[Any] | None, last: NDArray[Any] | None) -> dict[str, Any]:
    return {f"same_{name}": True} if own is not None and own is last else {name: own}


def _weight_fields(weights: NDArray[np.float32] | None, last: NDArray[np.float32] | None) -> dict[str, Any]:
    if weights is not None and weights is not last:
        distinct, codes = np.unique(weights, return_inverse=True)
        if len(distinct) <= MOST_LISTED_WEIGHTS:
            return {"n_weights": len(distinct), "weights": distinct, "weight_codes": codes.astype(np.uint8)}
    return _shared_field("weights", weights, last)


def _strata_fields(strata: Strata, last: Strata | None) -> dict[str, Any]:
    codes = _shared_field("codes", strata.codes, last.codes if last else None)
    return {"quotas": strata.quotas, "replace": strata.replace, **codes}


def _read_sampling(record: Record, earlier: Known) -> Sampling:
    """Return the sampling, if the trees or members among the earlier parts can have come from it."""
    n_members, n_columns = count_members(earlier), earlier["schema"].n_columns
    trees = () if "foreign" in earlier else earlier["ensemble"].trees
    batches: list[Batch] = []
    for fields in record.records("batches"):
        last = batches[-1] if batches else None
        batches.append(_read_batch(fields, last, trees, n_columns, earlier["classes"]))
        require(batches[-1].stop <= n_members, "it has more bags than trees")
    require(batches[-1].stop == n_members, "it has more trees than bags")
    return Sampling(record.integer("seed", 0, 2**64 - 1), tuple(batches))


def _read_batch(
    record: Record, last: Batch | None, trees: Sequence[Tree], n_columns: int, classes: Sequence[Labels]
) -> Batch:
    start, before = (last.stop, last.bags) if last else (0, Bags())
    stop = start + record.integer("n_trees", 1, MAX_COUNT)
    n_rows = record.integer("n_rows", 1, MAX_ROWS)
    n_draws = record.integer("n_draws", 1, MAX_COUNT) if "n_draws" in record else None
    record.reader.claim(n_rows, "rows")
    eligible = None
    if "eligible" in record:
        eligible = np.flatnonzero(record.array("eligible", bool, n_rows)).astype(np.uint32)
    groups = _read_groups(record, before, n_rows, eligible)
    n_eligible, n_units = count_units(groups, n_rows, eligible)
    replaces = record.flag("replace")
    strata = _read_strata(record, before, n_eligible, classes) if "strata" in record else None
    require(not strata or 0 < (n_draws or 0) <= strata.size, "a bag's size does not suit its strata")
    require(n_units and (replaces or strata or (n_draws or 0) <= n_units), "a bag has too few rows to draw")
    steered = record.is_set("steered")
    weights = _read_weights(record, before, n_eligible)
    require(weights is None or (steered and n_draws), "a bag has weights, but no draw for them to steer")
    bags = Bags(n_draws, replaces, record.flag("balance_classes"), groups, weights, strata)
    record.reader.claim(count_drawn_rows(bags, n_eligible, n_units, eligible), "rows")
    most = min(n_eligible, n_draws or n_eligible) if groups is None else n_eligible
    require(
        all(tree.node_rows()[0] <= most for tree in trees[start:stop]), "a tree has more rows than its bag"
    )
    columns = Bags()
    if "n_column_draws" in record:
        columns = Bags(record.integer("n_column_draws", 1, n_columns), record.flag("replace_columns"))
    of_sample = record.is_set("of_sample")
    return Batch(start, stop, bags, n_rows, eligible, columns, _read_fingerprints(record), of_sample, steered)


def _read_shared(record: Record, name: str, dtype: type, length: int, last: NDArray[Any] | None) -> Any:
    """Return the array that `_shared_field` stored, or None."""
    if name in record:
        return record.array(name, dtype, length)
    if not record.is_set(f"same_{name}"):
        return None
    suits = last is not None and len(last) == length
    require(suits, f"a bag has the {name} of an earlier one that has none to suit it")
    return last


def _read_strata(record: Record, last: Bags, n_eligible: int, classes: Sequence[Labels]) -> Strata:
    require(len(classes) == 1, "a bag is drawn by class, but there is no one output of classes")
    n_classes, last_codes = len(classes[0]), last.strata.codes if last.strata else None
    with record.record("strata") as fields:
        codes = _read_shared(fields, "codes", np.uint16, n_eligible, last_codes)
        require(codes is not None, "'strata' lacks 'codes'")
        quotas = fields.array("quotas", np.uint32, n_classes)
        sizes = np.bincount(codes, minlength=n_classes)
        require(len(sizes) == n_classes and (quotas <= sizes).all(), "a bag draws rows that a class lacks")
        return Strata(codes, quotas, fields.array("replace", bool, n_classes))


def _read_weights(record: Record, last: Bags, n_eligible: int) -> NDArray[np.float32] | None:
    if "weight_codes" in record:
        distinct = record.array("weights", np.float32, record.integer("n_weights", 1, MOST_LISTED_WEIGHTS))
        codes = record.array("weight_codes", np.uint8, n_eligible)
        require(codes.max(initial=0) < len(distinct), "a row of a bag has a weight that is not listed")
        weights = distinct[codes]
    elif (weights := _read_shared(record, "weights", np.float32, n_eligible, last.weights)) is None:
        return None
    are_shares = weights.min(initial=1) > 0 and weights.max(initial=0) == 1
    require(are_shares, "a bag's weights are not positive shares of the greatest")
    return weights


def _read_fingerprints(record: Record) -> Fingerprints | None:
    if "fingerprints" not in record:
        return None
    with record.record("fingerprints") as fields:
        return Fingerprints(*(fields.integer(name, 0, 2**64 - 1) for name in Fingerprints._fields))


def _read_groups(
    record: Record, last: Bags, n_rows: int, eligible: NDArray[np.uint32] | None
) -> Groups | None:
    if (groups := _read_shared(record, "groups", np.uint32, n_rows, last.groups)) is None:
        return None
    # No number may be skipped, or come before its turn.
    drawable = groups if eligible is None else groups[eligible]
    steps = np.diff(np.maximum.accumulate(drawable).astype(np.int64), prepend=-1)
    require(steps.max(initial=0) <= 1 and groups.max() < n_rows, "its groups are not numbered in order")
    return groups


def _count_rows(known: Known) -> int:
    n_rows = {batch.n_rows for batch in known["sampling"].batches}
    require(len(n_rows) == 1, "its out-of-bag estimate is not for the table of its bags")
    return n_rows.pop()


def _member_width(known: Known) -> int:
    return (known.get("foreign") or known["ensemble"].trees[0]).width


SAMPLING = Part("sampling", _write_sampling, _read_sampling)
OUT_OF_BAG_ESTIMATE = field_table(
    "out_of_bag",
    OutOfBag,
    array("values", np.float64, _count_rows, _member_width),
    any_value("score"),  # Whatever the user's function returned.
    optional=True,
)
BAGGED_PARTS = (SAMPLING, OUT_OF_BAG_ESTIMATE)
