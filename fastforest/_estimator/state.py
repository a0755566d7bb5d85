"""Everything that `fit` learns."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

from fastforest._engine.predict.predictor import Ensemble
from fastforest._input.labels import Labels
from fastforest._input.schema import Schema, TableLike, UnseenCandidates, Values
from fastforest._input.unseen import check_unseen
from fastforest._learners.adaboost.state import Rounds
from fastforest._learners.bagged.out_of_bag import OutOfBag
from fastforest._learners.bagged.sampling import Sampling
from fastforest._learners.gradient_boosting.state import Boosting
from fastforest._model.aggregation import Aggregation, Mean
from fastforest._model.levels import tested_columns, used_levels
from fastforest._model.quantiles import KeptTargets

# The `ensemble` of a state that has `members`. An `Ensemble` cannot be empty, and no such model reads it.
NO_TREES = cast("Ensemble", None)


@dataclass(frozen=True)
class Members:
    """Fitted estimators that the engine did not grow, and the number of values in each one's answer."""

    estimators: tuple[Any, ...]
    width: int


class Template(NamedTuple):
    """An unfitted tree that has the parameters with which `n_trees` consecutive trees were grown."""

    tree: Any
    n_trees: int


@dataclass(frozen=True)
class FittedState:
    """An estimator's whole fitted state, from which every fitted attribute is read.

    `fit` assigns it in one step at its end, so a fit that fails leaves the earlier model as it was.

    Attributes
    ----------
    schema : Schema
        The training table's columns.
    classes : tuple of ndarray
        Each output's labels, sorted; empty in regression. An array holds booleans, numbers, text, bytes,
        datetime64 or timedelta64, or objects: str, bytes, int, Decimal, date, time, timedelta, or datetime
        with or without a zone. A leaf has all outputs' class shares end to end, or a mean for each output.
    ensemble : Ensemble
        The trees: just one for a lone tree.
    max_features : int
        How many columns a node drew.
    sampling : Sampling or None
        How the trees drew their rows. None for a lone tree.
    tree_class : str or None
        The name of the class of bagging's trees.
    members : Members or None
        What stands in for the trees when `estimator` is not one of our lone trees.
    out_of_bag : OutOfBag or None
        The out-of-bag estimate, if one was asked for.
    boosting : Boosting or None
        How gradient boosting adds up its trees, whose leaves then hold steps of a score.
    rounds : Rounds or None
        The weights and errors of AdaBoost's members.
    leaf_targets : KeptTargets or None
        The training targets in each leaf, if a forest was asked to keep them.
    templates : tuple of Template
        The parameters of an ensemble's trees: one entry, and another for each warm start that changed them.
    """

    schema: Schema
    classes: tuple[Labels, ...]
    ensemble: Ensemble
    max_features: int
    sampling: Sampling | None = None
    out_of_bag: OutOfBag | None = None
    boosting: Boosting | None = None
    tree_class: str | None = None
    members: Members | None = None
    rounds: Rounds | None = None
    leaf_targets: KeptTargets | None = None
    templates: tuple[Template, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        """Return the fields, without what is cached beside them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def encode(self, X: TableLike, n_threads: int = 1) -> Values:
        """Return a table to predict as the engine reads it. Warn of a tested column that is mostly unseen."""
        schema = self.schema
        candidates: UnseenCandidates = {}
        values = schema.encode(X, n_threads, candidates)
        for position, data in candidates.items():
            if position in self._tested_categories and schema.described[position].code_of:
                check_unseen(schema.described[position], schema._where(position), data, self._n_rows)
        return values

    @cached_property
    def aggregation(self) -> Aggregation:
        """How the trees combine."""
        if boosted := self.boosting or self.rounds:
            return boosted.aggregation(self.ensemble, sum(self.n_classes))
        if self.sampling or len(self.ensemble.trees) == 1:
            return Mean(self.ensemble)
        raise TypeError("This model has several trees, but does not say how they combine.")

    @cached_property
    def _tested_categories(self) -> set[int]:
        return tested_columns(self.ensemble.trees, self.schema.level_counts)

    @cached_property
    def _n_rows(self) -> int:
        if self.sampling:
            return max(batch.n_rows for batch in self.sampling.batches)
        return int(self.ensemble.trees[0].node_rows()[0])

    @cached_property
    def used_schema(self) -> Schema:
        """The schema without the levels that the trees do not use. Only this one may leave the process."""
        trees = () if self.members else self.ensemble.trees
        return self.schema.keeping(used_levels(trees, self.schema.level_counts))

    def resumed(self) -> Self:
        """Return the state for reading a training table, in which unordered levels are as after loading.

        Their codes settle ties and random draws, so a model in memory and a loaded one must give the same.
        """
        ordered = {at: column for at, column in self.schema.described.items() if column.kind == "ordered"}
        return replace(self, schema=replace(self.schema, described={**self.used_schema.described, **ordered}))

    def recalling(self, X: TableLike) -> Self:
        """Return the state that tells the levels of `X` apart, even where the trees do not."""
        return (
            replace(self, schema=self.resumed().schema.restore_levels(X))
            if self.schema.level_counts
            else self
        )

    def with_members(self, members: tuple[Any, ...]) -> Self:
        """Return the state with these trees or, if it is of other members, with these."""
        if self.members:
            return replace(self, members=Members(members, self.members.width))
        return replace(self, ensemble=Ensemble(members))

    def of_one_tree(self, index: int) -> "FittedState":
        """Return the state of a lone tree that is one of these."""
        return FittedState(
            self.schema, self.classes, Ensemble([self.ensemble.trees[index]]), self.max_features
        )

    @property
    def all_members(self) -> tuple[Any, ...]:
        """The trees or, if it is of other members, those."""
        return self.members.estimators if self.members else self.ensemble.trees

    @property
    def n_classes(self) -> tuple[int, ...]:
        """The number of classes of each output. Empty in regression."""
        return tuple(map(len, self.classes))

    @property
    def n_outputs(self) -> int:
        """The number of columns in the training target."""
        return len(self.classes) or (self.members or self.ensemble.trees[0]).width
