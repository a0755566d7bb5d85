"""`explain_split`: why a node has its test, shown beside the best test of every other column."""

import math
import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastforest._effects.fitting import many_level_features
from fastforest._engine.data.specs import Target
from fastforest._estimator.base import check_model
from fastforest._estimator.checks import is_integer
from fastforest._estimator.state import FittedState
from fastforest._input.messages import caught_warnings
from fastforest._input.schema import TableLike
from fastforest._input.targets.weights import weigh_classes
from fastforest._learners.bagged.sampling import Sampling
from fastforest._learners.bagged.state import BaggedState
from fastforest._learners.gradient_boosting.state import BoostingState
from fastforest._learners.isolation.estimators import IsolationState
from fastforest._measures import weights_of
from fastforest._model.tables import by_columns
from fastforest.export._decoded_tree import DecodedTree
from fastforest.export._split_search import SEARCHES, CartSearch, NodeRows
from fastforest.export._split_table import Candidate, SplitTable


def explain_split(
    model: Any,
    X: TableLike,
    y: ArrayLike,
    node: int = 0,
    *,
    sample_weight: ArrayLike | None = None,
    tree: int | None = None,
) -> SplitTable:
    """Work out every column's best test at one node, as a textbook would, and mark the tree's own.

    The rows of `X` are sent down to the node, and each column is searched by the learner's own rules. Given
    its training table, a single tree has the best test, unless it draws columns or thresholds at random, is
    bound by `monotonic_cst`, or is a C4.5 whose pruning raised a subtree. A category of many levels wins
    only where the tree tests it, since CART judges it on other rows than those that chose its subset.

    Parameters
    ----------
    model : fitted tree or ensemble
        A CART classifier or regressor, an ID3 or a C4.5; or, with `tree`, a forest, bagging or AdaBoost.
    X : table of shape (n_rows, n_columns)
        The training table, as a rule. Other rows show how well the choice holds up.
    y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        Their targets.
    node : int, default=0
        The node's id in `tree_`. The root is 0.
    sample_weight : array-like of shape (n_rows,), optional
        The weights that `fit` was given. The model's `class_weight` is applied on top.
    tree : int, optional
        Which of an ensemble's trees. If `X` is as long as the training table it is taken to be that, and
        each row counts as often as the tree drew it. Pass ``model.estimators_[i]`` to count each row once.

    Returns
    -------
    SplitTable
        It prints as a table. ``table[feature]``, ``table.chosen`` and ``table.best`` are candidates, with
        `test`, `threshold`, `children`, `impurity`, `gain`, `split_information`, `gain_ratio` and `valid`,
        and for C4.5 `charge` and `net_gain`. ``table.parent`` and each child have `weight`, `impurity`, and
        `counts` or `value`. ``table.to_dicts()`` gives a record for each candidate.

    Examples
    --------
    >>> from fastforest import DecisionTreeClassifier
    >>> X, y = [[0, 1], [1, 2], [0, 8], [1, 9]], ["low", "low", "high", "high"]
    >>> table = explain_split(DecisionTreeClassifier().fit(X, y), X, y)
    >>> table.chosen.threshold, table.chosen.gain, table[0].gain
    (5.0, 0.5, 0.0)
    """
    model = check_model(model, "tree")
    model._adopt(model._fitted.with_categories_from(X))  # Candidates are worked out from all of X's levels.
    member, position = _member(model, tree)
    state = check_model(member, "tree")._fitted
    decoded = DecodedTree(state.trees[0], state.schema)
    if getattr(member, "criterion", None) == "log_rank":
        raise ValueError("explain_split compares impurities, and a survival tree has none. Use export_text.")
    node = _index(node, "node", 0, decoded.tree.n_nodes)
    if position is not None and hasattr(model, "estimators_features_"):
        # X is the ensemble's table, of which a bagged tree has only the columns that it drew.
        whole, drawn = model._fitted.schema, model.estimators_features_[position].tolist()
        values = by_columns(by_columns(whole.encode(X))[:, whole.features_of(drawn)])
    else:
        values = by_columns(state.schema.encode(X))
    try:
        target, _ = model._read_target(y, sample_weight, values.shape[0], state)
    except ValueError as error:  # It is read as in a warm start, but that advice does not apply.
        raise ValueError(str(error).removesuffix(" Fit with warm_start=False.")) from None
    sampling = model._fitted.sampling if isinstance(model._fitted, BaggedState) else None
    counted, bag = target, None
    if sampling and position is not None:
        counted = sampling.batch_of(position).counted_target(target)
        bag = _bag_target(sampling, position, target, state)
    with caught_warnings():  # `fit` has already issued them.
        rules = member._tree_rules(state.schema, counted, in_ensemble=False)
    eligible, is_cart = np.flatnonzero(weights_of(target)), rules.algorithm == "cart"
    many_levels = set(many_level_features(state.schema, values, eligible) if is_cart else ())

    rows = NodeRows(decoded, node, values, target if bag is None else bag, state.classes)
    search = SEARCHES[rules.algorithm](rows, rules)
    table = partial(SplitTable, node, search.name, rules.criterion, search.parent)
    if not rows.weight:
        return table((), None, None, ("No row of X gets here.",))
    candidates, best = _compare(search, many_levels)
    notes = list(_notes(search, candidates, best, many_levels))
    if bag is not None:
        notes.append(f"Each row counts as often as tree {position} drew it.")
    return table(tuple(candidates), best, search.average_gain, tuple(notes))


def _compare(search: CartSearch, many_levels: set[int]) -> tuple[list[Candidate], Candidate | None]:
    """Return the candidates, with the tree's own among them, and the best."""
    decoded = search.rows.decoded
    candidates = list(map(search.best_test, range(decoded.schema.n_features)))
    branches = decoded.branches(search.rows.node)
    for at, view in enumerate(decoded.schema.views, decoded.schema.n_columns):
        # The tree's own view may have passed its test at an ancestor.
        if not (branches and at == branches[0].feature):
            candidates[at] = search.screen_view(candidates[at], view)
    for at in many_levels:
        if candidates[at].valid:
            candidates[at] = replace(candidates[at], valid=False, remark="many levels: fitted to these rows")
    best = search.choose(candidates)
    if branches:
        feature = branches[0].feature
        own, found = replace(search.evaluate(feature, branches), chosen=True), candidates[feature]
        if feature in many_levels:
            candidates[feature] = replace(own, remark="many levels: chosen by its gain on other rows")
            best = feature
        elif own.valid == found.valid and abs(own.gain - found.gain) <= search.tolerance:
            candidates[feature] = replace(own, remark=found.remark)
            # An ensemble breaks CART's ties at random.
            is_tied = best is not None and own.gain >= candidates[best].gain - search.tolerance
            if is_tied and own.valid and search.name == "CART":
                best = feature
        else:
            listed = [*candidates[: feature + 1], own, *candidates[feature + 1 :]]
            return listed, None if best is None else candidates[best]
    return candidates, None if best is None else candidates[best]


def _notes(
    search: CartSearch, candidates: list[Candidate], best: Candidate | None, many_levels: set[int]
) -> Iterator[str]:
    decoded, node, parent = search.rows.decoded, search.rows.node, search.parent
    # On the same rows the impurities agree closely. The absolute tolerance covers rounding near zero.
    is_as_grown = math.isclose(parent.weight, decoded.weights[node], rel_tol=1e-6) and math.isclose(
        parent.impurity, decoded.impurities[node], rel_tol=1e-6, abs_tol=1e-9 * decoded.impurities[0]
    )
    yield search.rule
    if decoded.schema.views:
        yield "A view of a column gives noise a further chance to win, so its gain must pass an F test."
    if search.average_gain is not None:
        yield f"The average net gain is {search.average_gain:.4f}."
    if search.rules.criterion == "gini":
        yield "The gain is the fall in Gini impurity. The gain ratio rests on the information gain."
    if any(found.missing_weight and found.children for found in candidates):
        yield "Where values are missing, the gain is that of the known rows times their share."
    if many_levels:
        yield (
            "A subset of many levels gains on the rows that chose it even if they are noise. So the tree "
            "judged such a column on other rows, by a smaller gain than is shown."
        )
    if decoded.children(node):
        yield "* is the tree's test."
        if best is None or not best.chosen:
            verdict = "No test qualifies on these rows." if best is None else "+ is the best on these rows."
            yield f"{verdict} {search.why_not_best}" if is_as_grown else verdict
    elif not parent.impurity:
        yield "This node is a leaf, and pure."
    elif best is None:
        yield "This node is a leaf. No test qualifies."
    else:
        yield f"This node is a leaf. {search.why_leaf} + is the best test on these rows."
    if not is_as_grown and many_levels & search.rows.path.keys():
        yield (
            "These are the rows that the model sends here. A test of many levels placed each training row by "
            f"its level's other rows, so the node grew on a weight of {decoded.weights[node]:.6g}."
        )
    elif not is_as_grown:
        yield (
            f"These are not the rows that the node was grown on, which weighed {decoded.weights[node]:.6g}. "
            "Pass the training table and its sample_weight; for a tree of an ensemble, pass the ensemble "
            "and tree=i."
        )


def _member(model: Any, tree: int | None) -> tuple[Any, int | None]:
    """Return the tree to explain, and its position if it is in an ensemble."""
    kind = type(model)
    if not hasattr(kind, "estimators_"):
        if tree is not None:
            raise ValueError(
                f"tree={tree!r} picks from an ensemble, but this {kind.__name__} is one tree. Omit it."
            )
        return model, None
    if isinstance(model._fitted, BoostingState):
        raise TypeError(
            f"The trees of {kind.__name__} learn gradients, not y, so no table of y explains their splits. "
            "Read one with export_text(model.estimators_[0, 0])."
        )
    if isinstance(model._fitted, IsolationState):
        raise TypeError(
            "An isolation forest cuts at random, so no y explains its splits. "
            "Read a tree with export_text(model.estimators_[0])."
        )
    if tree is None:
        raise TypeError(f"{kind.__name__} has many trees. Say which to explain, as in tree=0.")
    n_trees = len(model.estimators_)
    position = _index(tree, "tree", -n_trees, n_trees) % n_trees
    return model.estimators_[position], position


def _index(value: Any, name: str, start: int, stop: int) -> int:
    if not is_integer(value):
        raise TypeError(f"{name} must be an integer, but is {value!r}.")
    if not start <= value < stop:
        raise ValueError(f"There is no {name} {value}. Choose from 0 to {stop - 1}.")
    return operator.index(value)


def _bag_target(sampling: Sampling, position: int, target: Target, state: FittedState) -> Target | None:
    """Return the target as one tree of an ensemble weighed it, or None if the table is not that tree's."""
    batch = sampling.batch_of(position)
    if batch.of_sample or batch.n_rows != len(target.values):
        return None
    one_tree = Sampling(sampling.seed, (replace(batch, start=position, stop=position + 1),))
    weights = next(one_tree.counts()).astype(np.float64)
    if batch.bags.balance_classes:
        weights = weigh_classes("balanced", state.classes, np.asarray(target.values, np.int32), weights)
    return replace(target, weights=weights * weights_of(batch.tree_target(target)))
