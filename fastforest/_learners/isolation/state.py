"""An isolation forest's state, and how it is stored."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fastforest._engine.grow.isolating_split import average_path_length
from fastforest._estimator.state import FittedState, Part
from fastforest._learners.bagged.sampling import Sampling
from fastforest._learners.bagged.state import SAMPLING
from fastforest._learners.ensemble.state import TREE_PARAMETERS, EnsembleState
from fastforest._model.aggregation import PathLength
from fastforest._model.nodes import leaf_values
from fastforest._storage.errors import require
from fastforest._storage.records import Record
from fastforest._storage.values import encode

# The score of a row whose path is of the average length, which the paper takes for the border.
AUTO_OFFSET = -0.5
# More than any depth of 30 and any leaf of 2**30 rows add up to.
LONGEST_PATH = 100


def _read_offset(record: Record, earlier: dict[str, Any]) -> float:
    offset = record.value("score")
    require(type(offset) is float and -1 <= offset <= 0, "its offset is not a score")
    return offset


OFFSET = Part("offset", lambda offset, writer: encode({"score": offset}, writer), _read_offset)


@dataclass(frozen=True, kw_only=True)
class IsolationState(EnsembleState):
    """The state of an isolation forest, whose leaves hold path lengths.

    Attributes
    ----------
    sampling : Sampling
        How the trees drew their rows, which `sample_rows` replays, and their columns.
    offset : float
        The score below which a row is an anomaly.
    """

    sampling: Sampling
    offset: float = AUTO_OFFSET

    parts = (*FittedState.parts, SAMPLING, OFFSET, TREE_PARAMETERS)

    @cached_property
    def aggregation(self) -> PathLength:
        """How the trees combine. A warm start may have changed the size of their samples."""
        batches = self.sampling.batches
        total = sum((own.stop - own.start) * average_path_length(own.bags.n_draws or 0) for own in batches)
        return PathLength(self.ensemble, total / self.sampling.n_trees, self.offset)

    @cached_property
    def _n_rows(self) -> int:
        return max(batch.n_rows for batch in self.sampling.batches)

    def check(self) -> None:
        """Refuse trees and samples that are not an isolation forest's."""
        lengths = map(leaf_values, self.trees)
        are_lengths = self.width == 1 and all(0 <= own.min() <= own.max() < LONGEST_PATH for own in lengths)
        require(are_lengths, "its leaves do not hold path lengths")
        self.check_splits()
        for batch in self.sampling.batches:
            require(batch.bags.n_draws and batch.bags.groups is None, "a sample is not a number of rows")
        self.check_columns(self.sampling.columns(self.schema.n_columns))
