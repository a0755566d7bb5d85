"""A fitted model as the exports that predict read it, with names and labels that other systems can hold."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate, compress, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import Tree
from fastforest._estimator.base import check_model
from fastforest._input.containers.objects import read_text
from fastforest._input.schema import Schema
from fastforest._input.targets.labels import Labels, label_list
from fastforest._input.text.parsing import parse
from fastforest._model.aggregation import Aggregation, Mean, Median, Sum, Vote
from fastforest._model.nodes import NO_FEATURE, is_leaf, split_features, stops_missing
from fastforest._model.shares import first_best


@dataclass(frozen=True)
class PortableModel:
    """A model that needs nothing but its trees. A class within `tie_margin` of the best is tied with it."""

    schema: Schema
    classes: tuple[Labels, ...]
    trees: tuple[Tree, ...]
    aggregation: Aggregation
    tie_margin: float

    @property
    def width(self) -> int:
        """The number of scores that a row has."""
        return self.aggregation.width

    def used_features(self) -> list[int]:
        """Return the columns and views that some node tests."""
        used = set().union(*(np.unique(split_features(tree)).tolist() for tree in self.trees))
        return sorted(used - {NO_FEATURE})

    @property
    def has_scalar_leaves(self) -> bool:
        """Whether a tree answers with one number, as opposed to one for each class or output."""
        return isinstance(self.aggregation, Sum) or (self.width == 1 and not self.classes)

    def answers(self, index: int) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """Return the distinct vectors that a tree can add to the sums, and the place of each node's."""
        tree = self.trees[index]
        is_end = is_leaf(tree) | stops_missing(tree)
        values = tree.node_values()[is_end]
        if isinstance(vote := self.aggregation, Vote):
            chosen = first_best(values, vote.tie_margin)
            values = np.equal.outer(chosen, np.arange(self.width)) * vote.weights[index]
        distinct, inverse = np.unique(values, axis=0, return_inverse=True)
        places = np.zeros(tree.n_nodes, np.intp)
        places[is_end] = inverse.ravel()
        return distinct, places

    def outputs(self) -> list[tuple[str, range]]:
        """Return the suffix on each output's name, and the places of its scores."""
        widths = [len(labels) for labels in self.classes] or [1] * self.width
        bounds = pairwise(accumulate([self.width] if len(widths) == 1 else widths, initial=0))
        return [(f"_{at}" if len(widths) > 1 else "", range(*pair)) for at, pair in enumerate(bounds)]


def read_portable(model: Any) -> PortableModel:
    """Return what an export needs of a fitted model. One that needs more than its trees is refused."""
    state, name = check_model(model)._fitted, type(model).__name__
    if not state.trees:
        member = type(state.members[0])
        raise ValueError(
            f"This {name}'s members are {member.__module__}.{member.__name__}, and only single fastforest "
            "trees can be exported as members. Fit it with one as its estimator."
        )
    if not isinstance(aggregation := state.aggregation, Mean | Median | Sum | Vote):
        raise ValueError(f"This {name} combines its trees in a way that no export can compute.")
    if aggregation.init is not None:
        raise ValueError(
            f"This {name} starts from the predictions of its init, a {type(aggregation.init).__name__}, "
            "which an export cannot carry. Fit it with init=None."
        )
    tie_margin = getattr(model, "_tie_margin", 0.0)
    return PortableModel(state.used_schema, state.classes, state.ensemble.trees, aggregation, tie_margin)


def input_names(schema: Schema) -> list[str]:
    """Return the frame's names or labels, or else those that the other exports give an array's columns."""
    return list(schema.names or schema.labels or (f"feature_{at}" for at in range(schema.n_columns)))


def stray_words(schema: Schema, position: int) -> list[str]:
    """Return the known words among a column's values that have no value of their own."""
    views, column = schema._views_of.get(position, {}), schema.column(position)
    words = [
        str(key) for at, view in views.items() if view.kind == "word" for key in schema.column(at).code_of
    ]
    return (
        list(compress(words, parse(read_text(words), column.holds, column.reading).is_stray)) if words else []
    )


def check_texts(texts: Iterable[str], where: str, system: str) -> None:
    """Refuse text that would be cut short or garbled on its way to another system."""
    for text in texts:
        if "\0" in text or text.encode(errors="replace").decode() != text:
            raise ValueError(
                f"{where} has a NUL or a lone surrogate ({text!r}), which {system} text cannot hold. "
                "Take it out, and fit again."
            )


def plain_labels(labels: Labels, system: str) -> list[Any]:
    """Return class labels as Python's text, booleans, integers or floats. Any other type is refused."""
    plain = label_list(labels) if labels.dtype.kind in "mM" else labels.tolist()
    plain = [label.item() if isinstance(label, np.str_ | np.bool_) else label for label in plain]
    for label in plain:
        if not isinstance(label, str | int | float):
            raise ValueError(
                f"The class {label!r} is a {type(label).__name__}, and an export to {system} predicts only "
                "text, booleans, integers and floats. Convert y to one of those, and fit again."
            )
    check_texts((label for label in plain if isinstance(label, str)), "A class", system)
    return plain
