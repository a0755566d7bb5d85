"""`explain_split`: the search of one node, redone by its learner's rules to show each column's best test."""

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastforest._effects.fitting import many_level_features
from fastforest._engine.data.ranks import RankedTable
from fastforest._engine.data.specs import Rules, Target
from fastforest._engine.grow.classic.builder import EPSILON, compare_tests
from fastforest._engine.grow.grower import VIEW_TEST
from fastforest._estimator.base import check_model
from fastforest._estimator.checks import is_integer
from fastforest._estimator.state import FittedState
from fastforest._input.columns.column import OF_TEXT, View
from fastforest._input.messages import caught_warnings
from fastforest._input.schema import TableLike, Values
from fastforest._input.targets.labels import Labels, label_list
from fastforest._input.targets.weights import weigh_classes
from fastforest._learners.bagged.sampling import Sampling
from fastforest._learners.bagged.state import BaggedState
from fastforest._learners.gradient_boosting.state import BoostingState
from fastforest._learners.isolation.estimators import IsolationState
from fastforest._measures import (
    NO_BRANCH,
    Branches,
    SplitStats,
    best_threshold,
    group_sums,
    grow_leaf,
    grow_stump,
    weights_of,
)
from fastforest._model.links import Floats
from fastforest._model.tables import by_columns, read_column
from fastforest.export._conditions import ConditionFormatter, one_or_tuple
from fastforest.export._decoded_tree import Branch, DecodedTree, Path, extended
from fastforest.export._split_table import Candidate, Group, SplitTable

# The most levels that a condition spells out.
LISTED_LEVELS = 4
# Gains this close, as a share of the node's impurity (for classes, of 1), are tied.
TIE = 1e-11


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


def route(branches: Sequence[Branch], column: Floats) -> Branches:
    """Return the branch that each value takes, or `NO_BRANCH`."""
    taken = np.full(len(column), NO_BRANCH, np.intp)
    if len(branches) <= 2:
        for place, branch in enumerate(branches):
            taken[branch.passes(column)] = place
        return taken
    places = {code: place for place, branch in enumerate(branches) for code in branch.codes or ()}
    codes, inverse = np.unique(column, return_inverse=True)
    return np.array([places.get(code, NO_BRANCH) for code in codes.tolist()], np.intp)[inverse]


class NodeRows:
    """The rows that reach a node, with the weight that each has there.

    `values` and `table` are all the rows and their targets. `positions` and `target` are those in the node.
    """

    def __init__(
        self, decoded: DecodedTree, node: int, values: Values, table: Target, classes: Sequence[Labels]
    ) -> None:
        self.decoded, self.node, self.values, self.table = decoded, node, values, table
        self._classes = classes
        self.positions, lineage = np.flatnonzero(weights_of(table)), [node]
        self._formatter = ConditionFormatter(decoded, max_levels=LISTED_LEVELS)
        features = range(decoded.schema.n_features)
        self._formatter.with_gaps = {at for at in features if np.isnan(self.column(at)).any()}
        while lineage[-1]:
            lineage.append(int(decoded.parents[lineage[-1]]))
        self.path: Path = {}
        weights = weights_of(table)[self.positions]
        for parent, child in pairwise(reversed(lineage)):
            branches, place = decoded.branches(parent), decoded.children(parent).index(child)
            taken = route(branches, self.column(branches[0].feature))
            shares = (taken == place).astype(np.float64)
            if decoded.missing_rule == "fractional":
                shares[taken == NO_BRANCH] = decoded.weights[child] / decoded.weights[parent]
            weights, self.path = weights * shares, extended(self.path, branches[place])
            self.positions, weights = self.positions[weights > 0], weights[weights > 0]
        self.target = Target(table.values[self.positions], table.n_classes, weights)
        self.weight = float(weights.sum())

    def column(self, feature: int) -> Floats:
        """Return a column's values in the node."""
        return read_column(self.values, feature, self.positions)

    def whole(self, criterion: str) -> Group:
        """Describe the node."""
        condition = " and ".join(self._formatter.condition(branch, {}) for branch in self.path.values())
        if not self.weight:
            return Group(condition, 0.0, 0.0, {} if self._classes else None)
        return self._split([condition], np.zeros(len(self.positions), np.intp), criterion)[1][0]

    def measure(
        self, feature: int, branches: Sequence[Branch], criterion: str, charge: float = 0.0
    ) -> Candidate:
        """Score the test that has these branches. A test with none is not valid."""
        schema, words = self.decoded.schema, self._formatter
        taken = route(branches, self.column(feature)) if branches else np.zeros(len(self.positions), np.intp)
        conditions = [words.test(branch, self.path) for branch in branches] or [""]
        split, children = self._split(conditions, taken, criterion)
        # The gain ratio always rests on the information gain.
        in_bits = SplitStats(self.target, taken, len(children), "entropy") if criterion == "gini" else split
        upper = branches[0].upper if branches else None
        is_two_way = upper is not None or (bool(branches) and self.decoded.missing_rule == "branch")
        has_threshold = upper is not None and upper < math.inf and schema.column(feature).kind != "boolean"
        return Candidate(
            feature=words.feature_names[feature] if schema.names or schema.view(feature) else feature,
            test=words.condition(branches[0], self.path) if is_two_way else words.name(feature),
            threshold=schema.column(feature).value_at(upper) if upper is not None and has_threshold else None,
            children=children if branches else (),
            missing_weight=split.missing_weight,
            impurity=split.after,
            gain=split.gain,
            charge=charge,
            split_information=split.split_information,
            gain_ratio=in_bits.gain_ratio(charge) if self._classes else None,
            valid=bool(np.count_nonzero(split.weights) > 1),
        )

    def _split(
        self, conditions: list[str], taken: Branches, criterion: str
    ) -> tuple[SplitStats, tuple[Group, ...]]:
        """Return the measures of a split, and the rows of each branch."""
        target, known, n_groups = self.target, taken != NO_BRANCH, len(conditions)
        split = SplitStats(target, taken, n_groups, criterion)
        contents: list[list[Any]] = [[] for _ in conditions]  # For each group, an item for each output.
        for classes, column in zip(self._classes, target.values.T, strict=False):
            present, codes = np.unique(column, return_inverse=True)
            labels, cells = label_list(classes[present]), (taken * len(present) + codes)[known]
            table = group_sums(cells, weights_of(target)[known], n_groups * len(labels))
            for own, counts in zip(contents, table.reshape(n_groups, -1).tolist(), strict=True):
                own.append(dict(zip(labels, counts, strict=True)))
        for group, own in enumerate(() if self._classes else contents):
            leaf = grow_leaf(target.take(taken == group), criterion) if split.weights[group] else None
            own += leaf.node_values()[0].tolist() if leaf else [math.nan] * target.width
        field = "counts" if self._classes else "value"
        groups = zip(conditions, split.weights.tolist(), split.impurities.tolist(), contents, strict=True)
        return split, tuple(
            Group(text, size, loss, **{field: one_or_tuple(own)}) for text, size, loss, own in groups
        )


class CartSearch:
    """The two-way test of highest gain."""

    name = "CART"
    rule = "CART takes the two-way test of highest gain."
    why_not_best = (
        "Random columns or thresholds, an ensemble's order of levels, or the bounds that monotonic_cst "
        "hands down can keep a tree from the best test."
    )
    why_leaf = "A limit on growth, or pruning, made it one."

    def __init__(self, rows: NodeRows, rules: Rules) -> None:
        self.rows, self.rules, self.parent = rows, rules, rows.whole(rules.criterion)
        self.tolerance = TIE * (1 if rows.target.n_classes else self.parent.impurity)
        self.average_gain: float | None = None

    def best_test(self, feature: int) -> Candidate:
        """Return a column's best test, which is not valid if it has none."""
        column = self.rows.column(feature)
        found = self.evaluate(feature, self._search(feature, column))
        return found if found.valid else replace(found, remark=self._why_no_test(column) or found.remark)

    def evaluate(self, feature: int, branches: list[Branch]) -> Candidate:
        """Return the scores of a given test."""
        found = self.rows.measure(feature, branches, self.rules.criterion)
        return found if found.valid else replace(found, remark="no split is allowed")

    def screen_view(self, found: Candidate, view: View) -> Candidate:
        """Return a test of a view, which is not valid if it does not stand out from noise at this node."""
        if self.rules.monotonic_cst and self.rules.monotonic_cst[view.column]:
            return replace(found, valid=False, remark="monotonic_cst binds its column")
        if view.kind in OF_TEXT or not found.valid:
            return found
        (f_ratio, min_rows, n_parts), n_rows = VIEW_TEST, len(self.rows.target.values)
        if n_rows < min(min_rows, int(self.rows.decoded.rows[0]) // n_parts):
            return replace(found, valid=False, remark="too few rows for the F test")
        needed = self.parent.impurity * f_ratio / (n_rows - 2 + f_ratio)
        if found.gain <= needed + self.tolerance:
            return replace(found, valid=False, remark=f"fails the F test: needs a gain over {needed:.4g}")
        return found

    def choose(self, candidates: list[Candidate]) -> int | None:
        """Return the position of the winner among each column's best test."""
        best = None
        for at, found in enumerate(candidates):
            if found.valid and (best is None or found.gain > candidates[best].gain + self.tolerance):
                best = at
        return best

    def _search(self, feature: int, column: Floats) -> list[Branch]:
        rows, rules, schema = self.rows, self.rules, self.rows.decoded.schema
        share = rules.min_weight_fraction_leaf * weights_of(rows.table).sum() / rows.weight
        stump_rules = Rules(
            rules.criterion,
            max_features=1,
            shuffle_features=False,
            max_depth=1,
            min_samples_leaf=rules.min_samples_leaf,
            min_weight_fraction_leaf=min(share, 1.0),
            monotonic_cst=rules.monotonic_cst and rules.monotonic_cst[feature : feature + 1],
        )
        n_levels = 0 if schema.n_levels is None else int(schema.n_levels[feature])
        stump = DecodedTree(grow_stump(column, rows.target, stump_rules, n_levels), schema)
        return [replace(branch, feature=feature) for branch in stump.branches(0)]

    def _why_no_test(self, column: Floats) -> str:
        known = column[~np.isnan(column)]
        if not len(known):
            return "all missing"
        if known.min() == known.max():
            return "one value"
        return "" if self.parent.impurity else "nothing to gain"


class Id3Search(CartSearch):
    """The test of highest information gain, with a branch for each level."""

    name = "ID3"
    rule = "ID3 takes the test of highest gain."
    why_not_best = "A tree of an ensemble may not have been offered every column."
    why_leaf = "max_depth made it one."

    def _has_levels(self, feature: int) -> bool:
        return self.rows.decoded.schema.column(feature).kind in ("nominal", "boolean")

    def _search(self, feature: int, column: Floats) -> list[Branch]:
        if self._has_levels(feature):
            codes = np.unique(column[~np.isnan(column)]).astype(np.intp).tolist()
            return [Branch(feature, False, codes=frozenset([code])) for code in codes]
        threshold = self._threshold(feature, column)
        if threshold is None:
            return []
        return [Branch(feature, False, upper=threshold), Branch(feature, False, lower=threshold)]

    def _threshold(self, feature: int, column: Floats) -> float | None:
        return best_threshold(column, self.rows.target, "entropy")


class C45Search(Id3Search):
    """The valid test of highest gain ratio, among those of at least average gain."""

    name = "C4.5"
    rule = "C4.5 takes the highest gain ratio among the valid tests of at least average net gain."
    why_not_best = "Pruning can raise a subtree, whose tests were chosen on fewer rows than now reach them."
    why_leaf = "max_depth, collapsing or pruning made it one."

    @cached_property
    def _comparison(self) -> tuple[list[dict[str, Any]], int | None]:
        """Each column's best test, as the engine finds it, and the column that wins."""
        rows = self.rows
        table = RankedTable(rows.values, 1, True, rows.decoded.schema.n_levels_with_booleans)
        return compare_tests(table, rows.table, self.rules, rows.positions, weights_of(rows.target))

    def evaluate(self, feature: int, branches: list[Branch]) -> Candidate:
        """Return the scores of a given test, and what makes it invalid if anything does."""
        test = self._comparison[0][feature]
        charge = math.log2(test["n_cuts"] or 1) / self.rows.weight
        found = self.rows.measure(feature, branches, "entropy", charge)
        needed, remark = test["min_weight"], ""
        if sum(child.weight > needed - EPSILON for child in found.children) < 2 or not found.valid:
            remark = f"invalid: needs two branches of weight {needed:.4g}"
            if self.rules.min_value_gap and not self._has_levels(feature):
                remark += f", over {self.rules.min_value_gap:g} apart"
        elif not self._has_levels(feature) and found.net_gain < EPSILON:
            remark = "invalid: no gain after the charge"
        return replace(found, valid=not remark, remark=remark)

    def choose(self, candidates: list[Candidate]) -> int | None:
        """Return the position of the winner among each column's best test, and add remarks to the others."""
        tests, best = self._comparison
        if gains := [candidates[at].net_gain for at, test in enumerate(tests) if test["is_averaged"]]:
            self.average_gain = sum(gains) / len(gains)
        for at, test in enumerate(tests):
            if candidates[at].valid:
                remarks = ["many levels: not averaged"] * (not test["is_averaged"])
                remarks += ["below average"] * test["is_below_average"]
                candidates[at] = replace(candidates[at], remark="; ".join(remarks))
        return best

    def _threshold(self, feature: int, column: Floats) -> float | None:
        return self._comparison[0][feature]["threshold"]


SEARCHES: dict[str, type[CartSearch]] = {"cart": CartSearch, "id3": Id3Search, "c45": C45Search}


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
