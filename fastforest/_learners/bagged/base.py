"""What ensembles whose members draw their own rows share: bags, warm starts and out-of-bag estimates."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastforest._effects.fitting import BAGGED
from fastforest._effects.table import LevelEffects
from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Bags, Rules, Target, check_heaviest
from fastforest._engine.data.weighted_draws import relative_weights
from fastforest._engine.grow.grower import grow_trees
from fastforest._estimator.checks import is_integer
from fastforest._input.schema import TableLike
from fastforest._input.targets.labels import Labels
from fastforest._input.targets.weights import (
    Groups,
    balance_classes,
    count_units,
    eligible_rows,
    number_groups,
    read_groups,
)
from fastforest._learners.bagged.out_of_bag import Metric, OutOfBag, out_of_bag_values, score_out_of_bag
from fastforest._learners.bagged.sampling import ROWS_UNKNOWN, Batch, Sampling
from fastforest._learners.bagged.state import BaggedState
from fastforest._learners.cart.parameters import draw_seed
from fastforest._learners.ensemble.base import BaseEnsemble, check_warm_start, progress_bar

# The engine counts a bag's draws in 32-bit integers.
MAX_DRAWS = 2**31 - 1

Classes: TypeAlias = tuple[Labels, ...]
# Takes members' positions in the ensemble and a callback for progress, and returns those members.
GrowMembers: TypeAlias = Callable[[range, Callable[[int], object] | None], tuple[Any, ...]]


class FitArguments:
    """The arguments of `fit`, not yet read or checked."""

    def __init__(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> None:
        self.X, self.y, self.sample_weight, self.groups, self.params = X, y, sample_weight, groups, params


@dataclass(frozen=True)
class FitPlan:
    """All that decides the new members, so that any of them can be grown anywhere, in any order."""

    # The state that the fit will have, but with no members and nothing that is measured on them.
    state: BaggedState
    # An array, sparse matrix or frame. As the engine reads it or, for members that it cannot grow, as the
    # user gave it.
    table: Any
    # What the members learn.
    target: Target
    # The new members' positions. Unless there are none, the sampling's last batch is theirs.
    added: range
    # How trees grow. None for other members.
    rules: Rules | None = None
    # Keywords for the `fit` of other members.
    params: Mapping[str, Any] = field(default_factory=dict)
    # The state that a warm start goes on from, if the new one must be pooled with it.
    earlier: BaggedState | None = None
    # Those of the table, if CART trees are added.
    effects: LevelEffects | None = None

    @property
    def sampling(self) -> Sampling:
        """How all the members draw, earlier ones included."""
        return self.state.sampling

    def sampling_of(self, positions: range) -> Sampling:
        """Return how some of the new members draw."""
        batch = replace(self.sampling.batches[-1], start=positions.start, stop=positions.stop)
        return Sampling(self.sampling.seed, (batch,))

    def with_effects(self) -> Self:
        """Return the plan with its level effects, and with the schema and the table that go with them."""
        if not (self.added and self.rules and self.rules.algorithm == "cart"):
            return self
        batch, seed = self.sampling.batches[-1], self.sampling.seed
        effects = batch.level_effects(self.state.schema, self.table, self.target, BAGGED, seed)
        state = replace(self.state, schema=effects.schema)
        return replace(self, state=state, table=effects.recoded(self.table), effects=effects)


def _same_groups(one: Groups | None, other: Groups | None) -> bool:
    if one is None or other is None:
        return one is other
    # The numbers also depend on the weights, which may have changed.
    return np.array_equal(one, other) or np.array_equal(number_groups(one), number_groups(other))


def _sharing_arrays(bags: Bags, last: Bags) -> Bags:
    """Take each array from the last batch if it is equal, so that many warm starts keep, and save, one."""

    def shared(array: Any, earlier: Any) -> Any:
        return earlier if np.array_equal(array, earlier) else array

    if bags.strata and last.strata:
        bags = replace(bags, strata=replace(bags.strata, codes=shared(bags.strata.codes, last.strata.codes)))
    return replace(bags, groups=shared(bags.groups, last.groups), weights=shared(bags.weights, last.weights))


def _steering_weights(bags: Bags, target: Target) -> NDArray[np.float32] | None:
    if bags.strata or not bags.balance_classes:
        return relative_weights(target.weights)
    # Balancing a bag afterwards cannot bring back the rare rows that it missed.
    return relative_weights(balance_classes(np.asarray(target.values, np.int32), target.weights))


class Bagged(BaseEnsemble):
    """An ensemble whose members each draw a bag of rows.

    A fit has four steps: `_check_fit`, `_plan`, `_grower` and `_conclude`. None of them changes the model,
    and `fastforest.distributed` runs the last three on other machines.
    """

    bootstrap: bool
    max_samples: float | None
    oob_score: bool | Metric
    _fitted: BaggedState

    # Unless asked for, routed groups are the splitter's alone, as they are with scikit-learn's ensembles.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    def _fit(self, given: FitArguments) -> Self:
        """Take all four steps on this machine."""
        self._check_fit()
        earlier = self._earlier
        plan = self._plan(given, earlier).with_effects()
        members = earlier.members if earlier else ()
        if plan.added:
            with self._progress_bar(len(plan.added)) as progress:
                members += self._grower(plan)(plan.added, progress)
        return self._adopt_members(self._conclude(plan, members))

    def _adopt_members(self, state: BaggedState) -> Self:
        """End a fit. The trees that a warm start kept go on reporting their own parameters."""
        kept = self._fitted.tree_parameters if self._earlier else ()
        return self._adopt(replace(state, tree_parameters=kept))

    @abstractmethod
    def _check_fit(self) -> None:
        """Check all that can be checked without the table."""

    @abstractmethod
    def _plan(self, given: FitArguments, earlier: BaggedState | None) -> FitPlan:
        """Read and check the input, and settle how the members that follow the `earlier` ones are grown."""

    def _grower(self, plan: FitPlan) -> GrowMembers:
        """Return the function that grows any of the plan's members."""
        rules, schema = cast("Rules", plan.rules), plan.state.schema
        n_threads = self._n_threads
        table = RankedTable(plan.table, n_threads, rules.needs_values, self._template._n_levels(schema))
        table = plan.effects.ranked(table, n_threads) if plan.effects else table

        def grow(positions: range, progress: Callable[[int], object] | None) -> tuple[Any, ...]:
            own = plan.sampling_of(positions)
            (batch,) = own.batches
            seeds, target = batch.seeds(own.seed), batch.tree_target(plan.target)
            pools = np.array(list(own.columns(schema.n_columns)), np.int32) if batch.columns.n_draws else None
            trees = grow_trees(
                table, target, rules, batch.bags, seeds, n_threads, progress, pools, None, positions.start
            )
            return tuple(trees)

        return grow

    def _conclude(self, plan: FitPlan, members: tuple[Any, ...]) -> BaggedState:
        """Return the fitted state, given all the members, earlier ones included."""
        state = plan.state.with_members(members)
        if plan.earlier:
            state = state.pooled([plan.earlier])
        if plan.added and state.trees:
            sampling = plan.sampling.with_fingerprints(plan.table, plan.target, self._n_threads)
            state = replace(state, sampling=sampling)
        if not self.oob_score:
            return state
        values = self._out_of_bag_values(plan, state)
        return replace(state, out_of_bag=self._score_out_of_bag(values, plan.target))

    def _score_out_of_bag(self, values: NDArray[np.float64], target: Target) -> OutOfBag:
        return score_out_of_bag(values, target, self.oob_score if callable(self.oob_score) else None)

    def _progress_bar(self, n_members: int) -> AbstractContextManager[Callable[[int], object] | None]:
        return progress_bar(self.verbose, n_members, "tree" if self._grows_trees else "member")

    def _draws(
        self, target: Target, classes: Classes, n_columns: int, groups: Any, earlier: BaggedState | None
    ) -> tuple[Sampling, range]:
        """Return how all the members draw, and the positions of those that this fit adds."""
        check_heaviest(target.weights)
        n_rows, eligible = len(target.values), eligible_rows(target.weights)
        numbered = read_groups(groups, n_rows, eligible)
        if earlier:
            sampling = self._resume(earlier.sampling, n_rows, numbered)
        else:
            sampling = Sampling(draw_seed(self.random_state))
        added = range(sampling.n_trees, self.n_estimators)
        if not added:
            return sampling, added
        n_eligible, n_units = count_units(numbered, n_rows, eligible)
        bags = self._bags(target, classes, n_eligible, n_units)
        is_subsample = not bags.strata and (bags.n_draws or n_units) < n_units
        steered = bags.n_draws is not None and (bags.replace or is_subsample)
        bags = replace(bags, groups=numbered, weights=_steering_weights(bags, target) if steered else None)
        if sampling.batches:
            bags = _sharing_arrays(bags, sampling.batches[-1].bags)
        columns = self._column_bags(n_columns)
        batch = Batch(added.start, added.stop, bags, n_rows, eligible, columns, steered=steered)
        return Sampling(sampling.seed, (*sampling.batches, batch)), added

    def _column_bags(self, n_columns: int) -> Bags:
        return Bags()

    def _check_out_of_bag(self) -> None:
        if not self.bootstrap and self.oob_score:
            raise ValueError(
                "No row is out of bag without a bootstrap. Set bootstrap=True or oob_score=False."
            )

    def _resume(self, sampling: Sampling, n_rows: int, groups: Groups | None) -> Sampling:
        """Return the earlier trees' sampling, after checking that a warm start can follow it."""
        if self.oob_score and sampling.of_samples:
            raise ValueError(f"{ROWS_UNKNOWN} Turn off oob_score or warm_start.")
        if self.oob_score and any(batch.n_rows != n_rows for batch in sampling.batches):
            raise ValueError(
                f"X has {n_rows} rows, unlike the table of the earlier trees, so their out-of-bag rows are "
                "unknown. Pass that table, or turn off oob_score or warm_start."
            )
        if self.oob_score and not all(_same_groups(groups, batch.bags.groups) for batch in sampling.batches):
            raise ValueError(
                "groups is not what the earlier trees were fitted with, so no one out-of-bag score holds for "
                "all. Pass the same groups, or turn off oob_score or warm_start."
            )
        check_warm_start(self.n_estimators, sampling.n_trees)
        return sampling

    def _bags(self, target: Target, classes: Classes, n_rows: int, n_units: int) -> Bags:
        """Return the way of drawing from `n_rows` rows of positive weight, in `n_units` groups or singly."""
        if not self.bootstrap and self.max_samples is None:
            return Bags()
        amount = 1.0 if self.max_samples is None else self.max_samples
        wanted = int(amount) if is_integer(amount) else float(amount) * n_units
        if wanted * n_rows > MAX_DRAWS * n_units:
            raise ValueError(f"max_samples={amount} asks for more than {MAX_DRAWS} draws a tree. Lower it.")
        n_draws = max(int(wanted), 1)
        if not self.bootstrap and n_draws > n_units:
            units = "rows" if n_units == n_rows else "groups"
            raise ValueError(
                f"max_samples={amount} asks for {n_draws} {units} without replacement, but only {n_units} "
                "have a positive weight. Lower it, or set bootstrap=True."
            )
        return Bags(n_draws, bool(self.bootstrap), self._balances_bags)

    @property
    def _balances_bags(self) -> bool:
        return bool(self.bootstrap) and getattr(self, "class_weight", None) == "balanced_subsample"

    def _out_of_bag_values(self, plan: FitPlan, state: BaggedState) -> NDArray[np.float64]:
        trees, table = state.cross_fitted(plan.table, plan.target)
        return out_of_bag_values(trees, plan.sampling, table.values, self._n_threads)

    @property
    def estimators_samples_(self) -> list[NDArray[np.int32]]:
        """The rows that each tree drew, in ascending order, with a row repeated for each of its draws."""
        if self._fitted.sampling.of_samples:
            raise AttributeError(f"{ROWS_UNKNOWN} Fit on the whole table to have estimators_samples_.")
        return [
            np.repeat(np.arange(len(counts), dtype=np.int32), counts.astype(np.intp))
            for counts in self._fitted.sampling.counts()
        ]

    @property
    def oob_score_(self) -> float:
        """The unweighted score of the rows of positive weight that were ever out of bag; NaN if none was."""
        return self._out_of_bag.score

    @property
    def _out_of_bag(self) -> OutOfBag:
        if (estimate := self._fitted.out_of_bag) is None:
            raise AttributeError("This model has no out-of-bag estimate. Fit it with oob_score=True.")
        return estimate


def out_of_bag_probabilities(model: Bagged) -> NDArray[np.float64]:
    """Each training row's class probabilities from the trees that did not draw it; NaN if all did.

    With several outputs the shape is (n_rows, max_n_classes, n_outputs), padded with zeros.
    """
    return model._out_of_bag.predictions(model._fitted.n_classes)


def out_of_bag_predictions(model: Bagged) -> NDArray[np.float64]:
    """Each training row's prediction from the trees that did not draw it; NaN if all did."""
    return model._out_of_bag.predictions(())
