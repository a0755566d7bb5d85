"""AdaBoost's record of its members."""

from typing import Any

import numpy as np

from fastforest._learners.adaboost.state import LEAST_SAY, MOST_SAY, Rounds
from fastforest._storage.container import Writer
from fastforest._storage.errors import require
from fastforest._storage.records import Record
from fastforest._storage.values import encode


def write_rounds(rounds: Rounds, writer: Writer) -> dict[str, Any]:
    """Write the members' says and errors."""
    writer.claim(rounds.n_planned)
    return encode(vars(rounds), writer)


def read_rounds(record: Record, earlier: dict[str, Any]) -> Rounds:
    """Return the record, if it is for these members."""
    if earlier.get("members"):
        n_members, algorithms = len(earlier["members"].estimators), [None]
    else:
        n_members = len(earlier["ensemble"].trees)
        algorithms = ["cart", "id3", "c45"] if earlier["classes"] else ["cart"]  # type: ignore[list-item]
    says, errors = (record.array(name, np.float64, n_members) for name in ("says", "errors"))
    require(((says >= LEAST_SAY) & (says <= MOST_SAY)).all(), "a member's weight is out of range")
    # The margin is for rounding.
    require(((errors >= 0) & (errors <= 1.001)).all(), "a member's error is out of range")
    n_planned = record.integer("n_planned", n_members, 2**63 - 1)
    record.reader.claim(n_planned, "rounds")
    algorithm = record.raw("algorithm")
    require(algorithm in algorithms, "its members are of an unknown kind")
    return Rounds(record.integer("seed", 0, 2**32 - 1), says, errors, n_planned, algorithm)
