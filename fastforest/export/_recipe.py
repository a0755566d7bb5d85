"""How a fitted model combines its trees. The exports that predict all work from this one description."""

from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastforest._engine.tree import Tree
from fastforest._estimator.recognition import check_model
from fastforest._estimator.state import FittedState
from fastforest._input.labels import Labels
from fastforest._input.schema import Schema
from fastforest._learners.adaboost.state import Rounds
from fastforest._learners.gradient_boosting.state import Boosting
from fastforest._model.nodes import NO_FEATURE, is_leaf, split_features, stops_missing
from fastforest._model.shares import first_best
from fastforest._model.votes import C45_TIE_MARGIN

Operator = Literal["-", "*", "/"]


class Run(NamedTuple):
    """Trees whose answers are added up in order, and the factor on their sum."""

    trees: range
    factor: float = 1.0


@dataclass(frozen=True)
class Recipe:
    """The arithmetic from leaves to a prediction, in the order of `predict`, since rounding settles ties.

    A row's scores are `baseline`, plus each run's factor times its sum, put through `steps`. A classifier
    takes each output's first class within `tie_margin` of the best, or its second if a lone score is above 0.

    Attributes
    ----------
    rule : str
        What a tree adds to the sums. "mean": its answer. "boost": its answer, to score ``tree % width``.
        "vote": its say, to its first class within `vote_margin` of its best. Under "median" nothing is added:
        the score is the least answer that has half of the say at or below it.
    link : str
        From the scores to a regressor's prediction, or a classifier's probabilities. "logistic" and "softmax"
        first multiply the scores by `link_scale`.
    """

    schema: Schema
    classes: tuple[Labels, ...]
    trees: tuple[Tree, ...]
    rule: Literal["mean", "boost", "vote", "median"]
    width: int
    runs: tuple[Run, ...]
    baseline: NDArray[np.float64] | None = None
    says: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    steps: tuple[tuple[Operator, float], ...] = ()
    link: Literal["identity", "exp", "logistic", "softmax"] = "identity"
    link_scale: float = 1.0
    tie_margin: float = 0.0
    vote_margin: float = 0.0

    def used_columns(self) -> list[int]:
        """Return the positions of the columns that some node tests."""
        used = set().union(*(np.unique(split_features(tree)).tolist() for tree in self.trees))
        return sorted(used - {NO_FEATURE})

    @property
    def has_scalar_leaves(self) -> bool:
        """Whether a tree answers with one number, as opposed to one for each class or output."""
        return self.rule == "boost" or (self.width == 1 and not self.classes)

    def answers(self, index: int) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """Return the distinct vectors that a tree can add to the sums, and the place of each node's."""
        tree = self.trees[index]
        is_end = is_leaf(tree) | stops_missing(tree)
        values = tree.node_values()[is_end]
        if self.rule == "vote":
            chosen = first_best(values, self.vote_margin)
            values = np.equal.outer(chosen, np.arange(self.width)) * self.says[index]
        distinct, inverse = np.unique(values, axis=0, return_inverse=True)
        places = np.zeros(tree.n_nodes, np.intp)
        places[is_end] = inverse.ravel()
        return distinct, places

    def outputs(self) -> list[tuple[str, range]]:
        """Return the suffix on each output's name, and the places of its scores."""
        widths = [len(labels) for labels in self.classes] or [1] * self.width
        bounds = pairwise(accumulate([self.width] if len(widths) == 1 else widths, initial=0))
        return [(f"_{at}" if len(widths) > 1 else "", range(*pair)) for at, pair in enumerate(bounds)]


def read_recipe(model: Any) -> Recipe:
    """Return a fitted model's recipe. A model that needs more than its trees is refused."""
    state = check_model(model)._fitted
    _refuse_other_estimators(state, type(model).__name__)
    trees = state.ensemble.trees
    recipe = Recipe(
        state.used_schema, state.classes, trees, "mean", trees[0].width, (Run(range(len(trees))),)
    )
    if state.boosting:
        return _boosted(recipe, state.boosting)
    if state.rounds:
        return _voted(recipe, state.rounds)
    if len(trees) > 1:
        return replace(recipe, steps=(("/", float(len(trees))),))
    return replace(recipe, tie_margin=getattr(model, "_tie_margin", 0.0))


def _refuse_other_estimators(state: FittedState, name: str) -> None:
    if state.members:
        member = type(state.members.estimators[0])
        raise ValueError(
            f"This {name}'s members are {member.__module__}.{member.__name__}, and only lone fastforest "
            "trees can be exported as members. Fit it with one as its estimator."
        )
    if state.boosting and state.boosting.has_estimator:
        raise ValueError(
            f"This {name} starts from the predictions of its init, a {type(state.boosting.init).__name__}, "
            "which an export cannot carry. Fit it with init=None."
        )


def _boosted(recipe: Recipe, boosting: Boosting) -> Recipe:
    runs, first = [], 0
    for rate, scales in groupby(boosting.scales.tolist()):
        runs.append(Run(range(first, first := first + len(list(scales))), rate))
    recipe = replace(recipe, rule="boost", width=boosting.width, runs=tuple(runs), baseline=boosting.baseline)
    if not recipe.classes:
        return replace(recipe, link="exp" if boosting.loss == "poisson" else "identity")
    if len(recipe.classes[0]) != 2:
        return replace(recipe, link="softmax")
    return replace(recipe, link="logistic", link_scale=2.0 if boosting.loss == "exponential" else 1.0)


def _voted(recipe: Recipe, rounds: Rounds) -> Recipe:
    if not recipe.classes:
        return replace(recipe, rule="median", says=rounds.says)
    n_classes, total = float(recipe.width), float(rounds.says.cumsum()[-1])
    n_others = max(n_classes - 1, 1.0)
    return replace(
        recipe,
        rule="vote",
        says=rounds.says,
        steps=(("/", total), ("*", n_classes), ("-", 1.0), ("/", n_others)),
        link="softmax",
        link_scale=1 / n_others,
        vote_margin=C45_TIE_MARGIN if rounds.algorithm == "c45" else 0.0,
    )
