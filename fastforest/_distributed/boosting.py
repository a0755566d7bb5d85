"""Fitting histogram boosting: from partitions to blocks of bins on the workers, and then the rounds."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._distributed.arguments import Argument, summarize, warn_once_each
from fastforest._distributed.blocks import Binning, Division, choose_edges, count_classes, deal_blocks
from fastforest._distributed.cluster import Cluster, Job, combined, constant, error_context, gather, task
from fastforest._distributed.effects import Cells, merge_totals
from fastforest._distributed.partitions import join
from fastforest._distributed.rounds import ClusterRounds, Shards
from fastforest._distributed.samples import rows_between, sample_for_bins
from fastforest._distributed.shards import BlockKey, Plan
from fastforest._distributed.survey import read_amounts
from fastforest._engine.data.specs import Target, check_heaviest
from fastforest._engine.histograms.remote import find_bins
from fastforest._estimator.checks import is_integer
from fastforest._estimator.state import NO_TREES, FittedState
from fastforest._input.messages import caught_warnings
from fastforest._input.targets.weights import read_weights, weigh_classes
from fastforest._learners.gradient_boosting.base import Monitor, present_classes
from fastforest._learners.gradient_boosting.hist import BaseHistBoosting
from fastforest._learners.gradient_boosting.losses import Floats
from fastforest._learners.gradient_boosting.parameters import loss_name
from fastforest._learners.gradient_boosting.rows import divide_rows, effects_target, read_offsets
from fastforest._learners.gradient_boosting.state import Boosting
from fastforest._learners.gradient_boosting.stopping import Validation
from fastforest._model.tables import by_rows

# A table of no more rows is fitted on the client, since the sample for its bins would be half of it.
SMALL_TABLE_ROWS = 2**16
# The grow loop sorts each node's rows for a column of more bins.
MOST_BINS = 4096
VALIDATION = ("X_val", "y_val", "sample_weight_val", "offset_val")


def check_boosting(model: BaseHistBoosting, given: Mapping[str, Any], monitor: Monitor | None) -> None:
    """Check the parameters, and refuse those that need all the rows in one place."""
    model._check_fit(monitor)
    validation = Validation.of(*map(given.get, VALIDATION), has_offset="offset" in given)
    if (name := loss_name(model.loss)) in ("absolute_error", "quantile", "huber"):
        fault, advice = f"loss={name!r} sets each leaf to a quantile of its rows", "Use another loss"
    elif model.max_bins is None or model.max_bins > MOST_BINS:
        fault, advice = f"max_bins={model.max_bins} sorts each node's rows", f"Set it to at most {MOST_BINS}"
    elif model.scoring != "loss" and (model.early_stopping or validation):
        fault, advice = f"scoring={model.scoring!r} takes all the held-out rows", "Set scoring='loss'"
    else:
        return
    raise ValueError(f"{fault}, which no one process has on Dask. {advice}, or fit on one machine.")


class BoostingFit:
    """One fit of histogram boosting. The model changes only when that ends."""

    def __init__(self, model: BaseHistBoosting, arguments: Mapping[str, Argument], client: Any) -> None:
        self.model, self.arguments, self.client, self.earlier = model, arguments, client, model._earlier
        self.training = [own for name, own in arguments.items() if own.has_rows and name not in VALIDATION]
        self.validation = [own for name, own in arguments.items() if own.has_rows and name in VALIDATION]

    def run(self, max_rows: int | None, monitor: Monitor | None) -> None:
        """Fit the model, with no more than `max_rows` of the table in any one process."""
        model, size = self.model, max_rows or SMALL_TABLE_ROWS
        caught = summarize(self.client, Job(model, 0, self.earlier), self.arguments.values())
        if all(own.summary.n_rows <= size for own in self.training + self.validation):
            whole = self._gather({name: own.whole() for name, own in self.arguments.items()})
            model.fit(**whole, monitor=monitor)
            return
        warn_once_each(caught)
        binning, boosting, first_row = self._read_sample(size)
        with Cluster(self.client) as cluster:
            plan, blocks, stops_early = self._plan(cluster, binning, boosting.baseline)
            first_codes = {"codes": np.zeros((1, len(binning.cells.features)))}
            stand_in = plan.table(first_row, plan.effects.of_others(first_codes))
            with Shards(self.client, plan, blocks) as shards:
                loop = ClusterRounds(boosting, shards, stand_in)
                schema = plan.effects.effects.schema
                state = model._boost(loop, schema, binning.classes, self.earlier, stops_early, monitor)
        model._adopt(state)

    def _gather(self, pieces: Mapping[str, list[Any]]) -> dict[str, Any]:
        return {name: join(own) for name, own in gather(self.client, pieces).items()}

    def _read_sample(self, size: int) -> tuple[Binning, Boosting, Any]:
        """Return how partitions are read, the model with rough starting scores, and one row's bins."""
        earlier, y = self.earlier, self.arguments["y"].summary
        seed = earlier.boosting.seed if earlier else self.model._draw_seed()
        job = Job(self.model, seed, earlier, y.readings)
        sampled = sample_for_bins(self.arguments["sample_weight"], y.n_rows, size)
        selection, size = partial(rows_between, [sampled]), len(sampled)
        names = [name for name in self.arguments if name not in VALIDATION]
        sample = self._gather({name: self.arguments[name].select(selection, 1)[0] for name in names})
        schema: Any = self.arguments["X"].summary.schema
        known: Any = FittedState(schema, y.classes, NO_TREES, 1) if y.classes else None
        with error_context(f"a sample of {size:,} rows"), caught_warnings():
            values = schema.extend(sample["X"])[1]
            labels = read_amounts(sample["y"], y.readings)
            target, classes = self.model._read_target(labels, sample["sample_weight"], size, known)
            loss = job.model._loss_for(target)
            loss.check_rows(target)
            offsets = read_offsets(sample.get("offset"), size, loss.width, sum(target.n_classes))
        if earlier:
            self.model._check_warm_start(earlier.boosting, loss)
        rows, _ = divide_rows(values, target, offsets)
        boosting = earlier.boosting if earlier else self.model._begin(sample["X"], rows, loss, seed)
        cells = Cells(schema, rows.values, effects_target(rows, boosting.baseline[:, np.newaxis], loss))
        edges = choose_edges(self.arguments["X"], cells, rows, self.model.max_bins or 0)
        binning = Binning(job, schema, classes, target.values.shape[1], loss, edges, cells)
        return binning, boosting, find_bins(by_rows(values)[:1], edges)

    def _plan(
        self, cluster: Cluster, binning: Binning, baseline: Floats
    ) -> tuple[Plan, dict[BlockKey, Any], bool]:
        """Compute the blocks. Return the plan, their futures, and whether the fit may stop early."""
        model, (blocks, _) = self.model, deal_blocks(cluster, binning, self.training)
        class_weight = getattr(model, "class_weight", None)
        factors, heaviest, lengths = self._weigh(binning, blocks, "", class_weight)
        stops_early = model._stops_early(_blank_target(binning, lengths.sum()), bool(self.validation))
        held_share = model.validation_fraction if stops_early and not self.validation else None
        n_held = _count_held(held_share, lengths)
        training, n_training = Division(binning, factors, n_held), int(lengths.sum()) - sum(n_held)

        totals: list[Any] = []
        if binning.cells.features:
            sent = constant(training)
            by_block = [task(Division.add_up_cells, sent, baseline, *own) for own in enumerate(blocks)]
            totals = gather(self.client, combined(merge_totals, by_block))
        effects = binning.cells.fit(totals)
        schema, validation = effects.effects.schema, None
        by_key = {(False, number): block for number, block in enumerate(blocks)}
        if self.validation:
            binning = replace(binning, schema=schema)
            blocks, caught = deal_blocks(cluster, binning, self.validation)
            warn_once_each(caught)  # The first pass could not read it, for lack of a schema.
            validation = Division(binning, self._weigh(binning, blocks, "_val", None)[0], None)
            by_key |= {(True, number): block for number, block in enumerate(blocks)}
        is_scored = stops_early or validation is not None
        settings = model._settings(schema, _blank_target(binning, n_training), is_scored)
        return Plan(training, validation, effects, settings, n_training, heaviest), by_key, stops_early

    def _weigh(
        self, binning: Binning, blocks: list[Any], suffix: str, class_weight: Any
    ) -> tuple[Floats | None, float | None, NDArray[np.intp]]:
        """Return a `Division`'s factors, the heaviest weight, and each block's rows of positive weight."""
        sent, given = constant(binning), self.arguments.get(f"sample_weight{suffix}")
        n_rows, n_blocks = self.arguments[f"X{suffix}"].summary.n_rows, len(blocks)
        places = (f"y{suffix} from row {number * n_rows // n_blocks:,}" for number in range(n_blocks))
        found = [task(count_classes, sent, *own) for own in zip(places, blocks, strict=True)]
        counts, totals, heaviest, greatest = map(np.array, zip(*gather(self.client, found), strict=True))
        totals, factors = totals.sum(axis=0), np.ones(totals.shape[1])
        if not totals.any():
            raise ValueError(f"sample_weight{suffix} is zero in every row. Give some row a positive weight.")
        if class_weight is not None:
            codes = np.arange(len(totals), dtype=np.int32)[:, np.newaxis]  # Each class counts as one row.
            weighted = weigh_classes(class_weight, binning.classes, codes, totals)
            np.divide(weighted, totals, out=factors, where=totals > 0)
        if not suffix:
            binning.loss.check_target(Target(greatest.max(axis=0, keepdims=True), binning.n_classes))
            binning.loss.keep_classes(present_classes(totals * factors, self.earlier))
        lengths = counts[:, factors > 0].sum(axis=1).astype(np.intp)
        if class_weight is None and (given is None or given.data is None):
            return None, None, lengths
        unit = float((heaviest * factors).max())
        same_for_all = read_weights(given.data, 1) if given and not given.has_rows else None
        whole_unit = unit if same_for_all is None else unit * float(same_for_all[0])
        check_heaviest(np.array([whole_unit]))
        return factors / unit, whole_unit, lengths


def _blank_target(binning: Binning, n_rows: int) -> Target:
    """Return a target of zeros that takes no memory, for the rules that only count rows."""
    return Target(np.broadcast_to(0.0, (n_rows, binning.n_outputs)), binning.n_classes)


def _count_held(share: float | None, lengths: NDArray[np.intp]) -> list[int]:
    """Share out among the blocks the rows that early stopping holds out."""
    n_rows = int(lengths.sum())
    n_held = math.ceil((share or 0) * (1 if is_integer(share) else n_rows))
    if n_held >= n_rows:
        raise ValueError(
            f"validation_fraction={share} of {n_rows} rows would leave none to train on. Lower it."
        )
    return list(np.diff(lengths.cumsum() * n_held // n_rows, prepend=0).tolist())
