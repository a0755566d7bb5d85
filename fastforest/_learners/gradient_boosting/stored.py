"""What gradient boosting keeps beside its trees."""

from typing import Any

import numpy as np

from fastforest._learners.gradient_boosting.losses import LOSSES, loss_names, task_of
from fastforest._learners.gradient_boosting.state import Boosting, Round
from fastforest._storage.container import Writer
from fastforest._storage.errors import refuse_unknown, require
from fastforest._storage.records import Record
from fastforest._storage.values import encode


def write_boosting(boosting: Boosting, writer: Writer) -> dict[str, Any]:
    """Write all but the trees, and return the entry in the manifest."""
    fields = {"loss": boosting.loss, "seed": boosting.seed, "held_checksum": boosting.held_checksum}
    fields |= {"baseline": boosting.baseline, **{name: boosting.history(name) for name in Round._fields}}
    entry = encode(fields, writer)
    if boosting.has_estimator and writer.objects is None:
        from fastforest._storage.models import write_model  # A model has parts, and this part has a model.

        entry["init_model"] = write_model(boosting.init, writer)
    elif boosting.init is not None:
        entry["init"] = encode(boosting.init, writer)
    return entry


def read_boosting(record: Record, earlier: dict[str, Any]) -> Boosting:
    """Return the model, checked against its trees and classes."""
    trees, classes = earlier["ensemble"].trees, earlier["classes"]
    n_classes = sum(map(len, classes))
    width = n_classes if n_classes > 2 else 1
    require(len(classes) <= 1 and trees[0].width == 1, "a boosted model has several outputs")
    require(len(trees) % width == 0, "a round lacks a tree for some class")
    loss = record.raw("loss")
    require(type(loss) is str, "it names no loss")
    if all(loss != known.name for known in LOSSES):
        refuse_unknown(f"the loss {loss!r:.80}")
    require(loss in loss_names(task_of(n_classes)), "its loss does not suit its target")

    baseline = record.array("baseline", np.float64, width)
    history = {name: record.array(name, np.float64, len(trees) // width) for name in Round._fields}
    require(np.isfinite(baseline).all(), "a baseline is not finite")
    require((np.isfinite(history["rate"]) & (history["rate"] >= 0)).all(), "a learning rate is invalid")
    rounds = tuple(map(Round._make, zip(*(column.tolist() for column in history.values()), strict=True)))
    seed, checksum = (record.integer(name, 0, 2**32 - 1) for name in ("seed", "held_checksum"))
    return Boosting(loss, seed, baseline, _read_init(record, bool(classes)), trees, rounds, checksum)


def _read_init(record: Record, has_classes: bool) -> Any:
    if "init_model" in record:
        from fastforest._storage.models import read_model

        init = read_model(record.record("init_model"))
        require(init.__sklearn_is_fitted__(), "its initial estimator is not fitted")
    elif "init" in record:
        init = record.value("init")
    else:
        return None
    is_zero = isinstance(init, str) and init == "zero"
    require(is_zero or hasattr(init, "predict_proba" if has_classes else "predict"), "its init is invalid")
    return init
