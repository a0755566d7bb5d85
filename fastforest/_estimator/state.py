"""What every `fit` learns, and how a learner's state is stored: as named parts, one for each field."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self, cast

from numpy.typing import NDArray

from fastforest._engine.predict.predictor import Ensemble
from fastforest._engine.tree import Tree
from fastforest._input.columns.unseen import check_unseen
from fastforest._input.schema import Schema, TableLike, UnseenCandidates, Values
from fastforest._input.targets.labels import Labels
from fastforest._model.aggregation import Aggregation, Mean
from fastforest._model.levels import tested_columns, used_levels
from fastforest._storage.container import CLAIMS_PER_BYTE, UnstorableError, Writer, require
from fastforest._storage.records import Known, Part, Record, field_table, integer
from fastforest._storage.schema import schema_from_state, schema_to_state
from fastforest._storage.trees import read_trees, write_trees
from fastforest._storage.values import decode_labels, encode, encode_labels

# The `ensemble` of a state whose members are not our trees, or not yet grown. An `Ensemble` cannot be empty.
NO_TREES = cast("Ensemble", None)


def _read_classes(record: Record, earlier: Known) -> tuple[NDArray[Any], ...]:
    classes = tuple(decode_labels(own.raw("labels"), record.reader) for own in record.records("outputs"))
    require(all(labels.ndim == 1 and len(labels) for labels in classes), "an output has no classes")
    require(all(len(set(labels.tolist())) == len(labels) for labels in classes), "a class is repeated")
    return classes


SCHEMA = Part(
    "schema",
    lambda schema, writer: {"state": encode(schema_to_state(schema), writer)},
    lambda record, earlier: schema_from_state(record.value("state")),
)
CLASSES = Part(
    "classes",
    lambda classes, writer: {"outputs": [{"labels": encode_labels(own, writer)} for own in classes]},
    _read_classes,
    optional=True,
)
ENSEMBLE = Part("ensemble", write_trees, lambda record, earlier: read_trees(record, earlier["schema"]))
MAX_FEATURES = field_table(
    "max_features", int, integer("count", 1, lambda known: known["schema"].n_columns).of(int)
)


@dataclass(frozen=True)
class FittedState:
    """An estimator's whole fitted state, from which every fitted attribute is read.

    `fit` assigns it in one step at its end, so a fit that fails leaves the earlier model as it was. A learner
    that keeps more has a subclass, with a `Part` in `parts` for each field that it adds.
    """

    # The training table's columns.
    schema: Schema
    # Each output's labels, sorted; empty in regression. An array holds booleans, numbers, text, bytes,
    # datetime64 or timedelta64, or objects: str, bytes, int, Decimal, date, time, timedelta, or datetime with
    # or without a zone. A leaf has all outputs' class shares end to end, or a mean for each output.
    classes: tuple[Labels, ...]
    # The trees: just one for a single tree.
    ensemble: Ensemble
    # How many columns a node drew.
    max_features: int

    parts: ClassVar[tuple[Part, ...]] = (SCHEMA, CLASSES, ENSEMBLE, MAX_FEATURES)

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
        if len(self.trees) == 1:
            return Mean(self.ensemble)
        raise TypeError("This model has several trees, but does not say how they combine.")

    @cached_property
    def _tested_categories(self) -> set[int]:
        schema = self.schema
        features = schema.features_of([at for at in schema.level_counts if at < schema.n_columns])
        return set(schema.column_of[list(tested_columns(self.ensemble.trees, features))].tolist())

    @cached_property
    def _n_rows(self) -> int:
        return int(self.ensemble.trees[0].node_rows()[0])

    @cached_property
    def used_schema(self) -> Schema:
        """The schema without the levels that the trees do not use. Only this one may leave the process."""
        return self.schema.keeping(used_levels(self.trees, self.schema.level_counts))

    def resumed(self) -> Self:
        """Return the state for a warm start, in which unordered levels have the codes of a loaded model.

        Their codes settle ties and random draws, so a model in memory and a loaded one must give the same.
        """
        ordered = {at: column for at, column in self.schema.described.items() if column.kind == "ordered"}
        return replace(self, schema=replace(self.schema, described={**self.used_schema.described, **ordered}))

    def with_categories_from(self, X: TableLike) -> Self:
        """Return the state with a code for each level in `X`, even those that no tree tests."""
        if not self.schema.level_counts:
            return self
        return replace(self, schema=self.resumed().schema.restore_levels(X))

    @property
    def trees(self) -> tuple[Tree, ...]:
        """The trees. Empty if the members are other estimators."""
        return () if self.ensemble is NO_TREES else self.ensemble.trees

    @property
    def members(self) -> tuple[Any, ...]:
        """The trees, or the estimators that stand in for them."""
        return self.trees

    @property
    def width(self) -> int:
        """The number of values that a member predicts for a row."""
        return self.trees[0].width

    @property
    def n_classes(self) -> tuple[int, ...]:
        """The number of classes of each output. Empty in regression."""
        return tuple(map(len, self.classes))

    @property
    def n_outputs(self) -> int:
        """The number of columns in the training target."""
        return len(self.classes) or self.width

    def write(self, writer: Writer) -> dict[str, Any]:
        """Write the parts, and return the state's entry in the manifest."""
        writer.claim(self._most_values())
        written = {}
        for part in self.parts:
            value = self.used_schema if part is SCHEMA else getattr(self, part.field or part.key)
            # Leaving out what is empty lets an earlier release read a model that uses nothing new.
            if value is None or value is False or (type(value) is tuple and not value):
                continue
            try:
                written[part.key] = part.write(value, writer)
            except UnstorableError as error:
                raise UnstorableError(f"{error} in its {part.key}") from error
        return written

    @classmethod
    def read(cls, record: Record, is_classifier: bool) -> Self:
        """Return the state that `write` stored, once it has passed every check."""
        found: dict[str, Any] = {"classes": (), "ensemble": NO_TREES}
        with record:
            for part in cls.parts_to_read(record):
                if part.key in record or not part.optional:
                    with record.record(part.key) as entry:
                        found[part.field or part.key] = part.read(entry, found)
        require(bool(found["classes"]) == is_classifier, "a classifier has classes, and a regressor none")
        state = cls(**found)
        record.reader.claim(state._most_values(), "values for its nodes or predictions")
        if state.trees:
            state.check()
        return state

    @classmethod
    def parts_to_read(cls, record: Record) -> tuple[Part, ...]:
        """Return the parts that this entry may have, each after those that it is checked against."""
        return cls.parts

    def check(self) -> None:
        """Refuse trees that were read, if this learner cannot have grown them."""
        require(sum(self.n_classes) in (0, self.width), "its leaves and its classes differ in number")

    def _most_values(self) -> int:
        """Return the size of the largest `tree_.value`, or of a modest batch of predictions if greater."""
        if not self.trees:
            return 0
        # `tree_.value` pads each output to the most classes that any has.
        width = max(self.width, len(self.classes) * max(self.n_classes, default=0))
        return width * max(CLAIMS_PER_BYTE, max(tree.n_nodes for tree in self.trees))
