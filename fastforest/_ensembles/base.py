"""What every ensemble shares: it is a sequence of members, each with a seed of its own."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

from fastforest._engine.bags import tree_seeds
from fastforest._estimator.base import Estimator


class BaseEnsemble(Estimator):
    """An estimator that can be counted, indexed and iterated, as its `estimators_` can."""

    @property
    @abstractmethod
    def estimators_(self) -> Any:
        """The fitted members."""

    @abstractmethod
    def __len__(self) -> int:
        """Count `estimators_` without making them."""

    def __bool__(self) -> bool:
        # Otherwise `model or default` would ask an unfitted model for its length.
        return True

    def __getitem__(self, index: int | slice) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)


def member_seed(seed: int, index: int) -> int:
    """Return the `random_state` of a member."""
    return int(tree_seeds(seed, index, index + 1)[0]) % 2**32
