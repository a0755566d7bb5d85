"""A fitted model as the exports that predict read it: its trees, derived columns, names and spellings."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, compress, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from fastforest._engine.tree import Tree
from fastforest._estimator.base import check_model
from fastforest._estimator.checks import check_threshold
from fastforest._input.containers.objects import read_text
from fastforest._input.schema import Schema
from fastforest._input.targets.labels import Labels, label_list
from fastforest._input.text.numbers import CURRENCY_NAMES, CURRENCY_SIGNS, DASHES, SYNONYMS, Affix, read_affix
from fastforest._input.text.parsing import parse
from fastforest._input.text.reading import Reading
from fastforest._model.aggregation import Aggregation, Mean, Median, Sum, Vote, first_best
from fastforest._model.levels import level_orders, tested_columns
from fastforest._model.links import ClassLink, Logistic, Softmax
from fastforest._model.nodes import is_leaf, stops_missing
from fastforest._model.rewrite import with_orders_as_columns
from fastforest.export._decoded_tree import DecodedTree

# Fewer levels are a bit mask to most runtimes, and an order takes as much room as a few lists.
FEWEST_LEVELS, FEWEST_NODES = 64, 4
# Every row gets a value for each derived column, and databases allow few more columns than this.
MOST_COLUMNS = 1000
# Where a runtime cannot round as `predict_proba` does, a threshold is lowered by this share of itself, so
# that a row exactly on it still reaches it.
ROUNDING = 1e-14
# Past these log odds, a probability is exactly 0 or 1.
MAX_LOG_ODDS = 1000.0
# The signs, brackets and spaces that may surround a number's unit.
TRIMMED = f"+-{DASHES}().," + "".join(filter(str.isspace, map(chr, range(0x3001))))


@dataclass(frozen=True)
class PortableModel:
    """A model that needs nothing but its trees.

    A class within `tie_margin` of the best is tied with it. With a `cutoff`, the second of two classes is
    instead predicted from that value up: of its log odds under a `ClassLink`, and else of its share.
    """

    schema: Schema
    classes: tuple[Labels, ...]
    trees: tuple[Tree, ...]
    aggregation: Aggregation
    tie_margin: float
    cutoff: float | None = None

    @property
    def width(self) -> int:
        """The number of scores that a row has."""
        return self.aggregation.width

    def used_features(self) -> list[int]:
        """Return the columns and views that some node tests."""
        return sorted(tested_columns(self.trees, range(self.trees[0].n_features)))

    @property
    def has_scalar_leaves(self) -> bool:
        """Whether a leaf has one number, as opposed to one for each class or output."""
        return isinstance(self.aggregation, Sum) or (self.width == 1 and not self.classes)

    @property
    def divides_rows(self) -> bool:
        """Whether a tree sends a row with a missing value down several branches, as C4.5 does."""
        return any(self.decoded(index).missing_rule == "fractional" for index in range(len(self.trees)))

    def decoded(self, index: int) -> DecodedTree:
        """Return one of the trees, decoded."""
        return DecodedTree(self.trees[index], self.schema)

    def leaf_vectors(self, index: int) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """Return the distinct vectors that a tree can add to the sums, and each node's index among them."""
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

    def outputs(self) -> list[tuple[str, slice]]:
        """Return the suffix on each output's name, and the place of its classes or its one score."""
        widths = [len(labels) for labels in self.classes] or [1] * self.width
        bounds = pairwise(accumulate(widths, initial=0))
        return [(f"_{at}" if len(widths) > 1 else "", slice(*pair)) for at, pair in enumerate(bounds)]


def read_portable(model: Any, threshold: float | None = None) -> PortableModel:
    """Return what an export needs of a fitted model. One that needs more than its trees is refused."""
    name = type(model).__name__
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        chosen = "threshold" if isinstance(model, FixedThresholdClassifier) else "best_threshold_"
        raise TypeError(
            f"Expected a fastforest model, but got a {name}. Pass model.estimator_ to export_sql or to_onnx, "
            f"with threshold=model.{chosen}. That must be a probability of classes_[1], so check that the "
            "wrapper uses predict_proba, and no other pos_label."
        )
    state = check_model(model)._fitted
    check_threshold(threshold, state.n_classes)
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
    portable = PortableModel(state.used_schema, state.classes, state.ensemble.trees, aggregation, tie_margin)
    return portable if threshold is None else replace(portable, cutoff=_cutoff(portable, float(threshold)))


def _cutoff(portable: PortableModel, threshold: float) -> float:
    """Return the least share, or log odds, at which the second class's probability reaches a threshold.

    Each runtime rounds `exp` in its own way, and the logit of a row's probability can lie above its score. So
    we bisect the link that `predict_proba` uses, and the runtime only compares.
    """
    link = portable.aggregation.link
    # A softmax rounds each class's score on its own, and the exports add C4.5's branches in another order.
    if isinstance(link, Softmax) or portable.divides_rows:
        threshold *= 1 - ROUNDING
    if not isinstance(link, ClassLink):
        return threshold
    if not threshold:
        return -math.inf
    logistic = Logistic(temperature=link.temperature)
    low, high = -MAX_LOG_ODDS * link.temperature, MAX_LOG_ODDS * link.temperature
    while low < (middle := (low + high) / 2) < high:
        if logistic.to_predictions(np.array([[middle]]))[0, 1] >= threshold:
            high = middle
        else:
            low = middle
    return high


def input_names(schema: Schema) -> list[str]:
    """Return the frame's names or labels, or else those that the other exports give an array's columns."""
    return list(schema.names or schema.labels or (f"feature_{at}" for at in range(schema.n_columns)))


def stray_words(schema: Schema, position: int) -> list[str]:
    """Return the known words among a column's values that have no value of their own."""
    views, column = schema._views_of.get(position, {}), schema.column(position)
    words = [
        str(key) for at, view in views.items() if view.kind == "word" for key in schema.column(at).code_of
    ]
    if not words:
        return []
    return list(compress(words, parse(read_text(words), column.holds, column.reading).is_stray))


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


class Order(NamedTuple):
    """A derived column: the place of each of a column's levels in an order, or NaN for missing."""

    feature: int
    places: NDArray[np.float64]


def derive_orders(portable: PortableModel) -> tuple[PortableModel, list[Order]]:
    """Rewrite tests on many levels as thresholds on derived columns, which follow the schema's own.

    Many nodes, often of many trees, cut one order of a column's levels. Listing the levels at every node
    would take thousands of times the room of writing the order once.
    """
    if (n_levels := portable.schema.n_levels) is None:
        return portable, []
    savings, orders = Counter[tuple[int, bytes]](), {}
    for order in (order for tree in portable.trees for order in level_orders(tree)):
        if (count := int(n_levels[order.feature])) >= FEWEST_LEVELS:
            savings[order.key] += (len(order.nodes) - (order.key not in orders) * (FEWEST_NODES - 1)) * count
            orders[order.key] = order
    room = max(MOST_COLUMNS - len(portable.used_features()), 0)
    if not (chosen := [orders[key] for key, saving in savings.most_common(room) if saving > 0]):
        return portable, []
    columns = {order.key: column for column, order in enumerate(chosen, portable.schema.n_features)}
    n_features = portable.schema.n_features + len(chosen)
    trees = tuple(with_orders_as_columns(tree, columns, n_features) for tree in portable.trees)
    derived = [Order(order.feature, order.padded(int(n_levels[order.feature]))) for order in chosen]
    return replace(portable, trees=trees), derived


@dataclass(frozen=True)
class Spellings:
    """The spellings of a column's numbers that an export reads. `predict`'s own parser checks each."""

    reading: Reading

    @cached_property
    def affixes(self) -> dict[tuple[str, str], Affix]:
        """The meaning of the text before and after a number, without spaces."""
        pairs = []
        units = self.reading.units
        for unit in dict.fromkeys(["", *units, *(unit.strip("()") for unit in units)]):
            names = [unit, *(name for name, usual in SYNONYMS.items() if usual == unit)]
            names += [unit + ending for ending in ("s", ".", "s.") if unit]
            for name in names:
                for cut in [0] if self.ending else range(len(name) + 1):
                    start, end = name[:cut], name[cut:]
                    pairs += [(start, end), (start + "-", end), ("-" + start, end), ("+" + start, end)]
            for name in () if self.ending else names:
                pairs += [(name, "-"), ("", name + "-")]
                pairs += [("(" + name, ")"), (name + "(", ")"), ("(", name + ")"), ("(", ")" + name)]
        found = {pair: (affix := read_affix(*pair)) and affix.under(self.reading) for pair in pairs}
        return {pair: affix for pair, affix in found.items() if affix and not re.search("[0-9]", pair[0])}

    @property
    def ending(self) -> str:
        """The unit, if it has digits of its own, as m2 does."""
        return next((unit for unit in self.reading.units if re.search("[0-9]", unit)), "")

    @cached_property
    def words(self) -> list[str]:
        """Every prefix plus suffix that `predict` accepts on a number, less `TRIMMED` and `signs`."""
        names = [*self.reading.units, *SYNONYMS, *(() if any(self.reading.units) else CURRENCY_NAMES)]
        spelled = [name.strip("()") + ending for name in names for ending in ("", "s")]
        cuts = [(name[:cut], name[cut:]) for name in spelled for cut in range(len(name) + 1)]
        return sorted({"", *(before.strip(TRIMMED) + after.strip(TRIMMED) for before, after in cuts)})

    @property
    def signs(self) -> str:
        """The signs of the currencies that a column with no unit takes."""
        return "" if any(self.reading.units) else CURRENCY_SIGNS + "%"

    def value_of(self, number: str) -> float | None:
        """Return the value that `predict` reads in a number, if that is the same in every unit."""
        texts = [f"{number} {unit}" for unit in {"", *self.reading.units}]
        parsed = parse(read_text(texts), "number", self.reading)
        values = set(parsed.series.values[parsed.series.present()].tolist())
        return values.pop() if len(values) == 1 and not parsed.ambiguity else None
