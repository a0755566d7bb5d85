"""One tree as an expression."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from fastforest.export._decoded_tree import Branch, DecodedTree
from fastforest.export._sql.dialects import Dialect

# While it reads an inner CASE, a parser holds so many symbols of the outer one.
CASE_SYMBOLS = 6
# Longer lists are cut into groups: a CASE tries its arms one by one, and a sum is as deep as it is long.
GROUP = 32


@dataclass(slots=True)
class Case:
    """A CASE, with each arm's tests and value, from last to first. Without any, it is just `otherwise`."""

    otherwise: str
    arms: list[tuple[tuple[str, ...], str]] = field(default_factory=list)
    nesting: int = 0

    def put_first(self, test: str, other: Self, max_nesting: int) -> None:
        """Give `other` to the rows that pass a test. If it is too deep to nest, its arms are taken over."""
        if other.nesting + CASE_SYMBOLS <= max_nesting:
            self.arms.append(((test,), str(other)))
            self.nesting = max(self.nesting, other.nesting + CASE_SYMBOLS)
        else:
            self.arms.append(((test,), other.otherwise))
            self.arms += [((test, *tests), value) for tests, value in other.arms]
            self.nesting = max(self.nesting, other.nesting)

    def __str__(self) -> str:
        arms = (
            f"WHEN {'(' + ') AND ('.join(tests) + ')' if tests[1:] else tests[0]} THEN {value}"
            for tests, value in reversed(self.arms)
        )
        return f"CASE {' '.join(arms)} ELSE {self.otherwise} END" if self.arms else self.otherwise


class Term(NamedTuple):
    """An expression, and the most symbols that it leaves open in the parser."""

    nesting: int
    text: str


def condition(branch: Branch, dialect: Dialect) -> str:
    """Return the test that a row takes one of a node's routes."""
    column = f"x{branch.feature}"
    if branch.codes is not None:
        test = _one_of(column, sorted(branch.codes), dialect)
        return f"({test}) IS NOT TRUE" if branch.missing else test
    if branch.lower == math.inf:
        return f"{column} IS NULL" if branch.missing else "FALSE"
    if branch.lower is not None:
        test = f"{column} > {dialect.number(branch.lower)}"
    else:
        test = f"{column} <= {dialect.number(math.inf if branch.upper is None else branch.upper)}"
    return f"{test} OR {column} IS NULL" if branch.missing else test


def _one_of(column: str, codes: list[int], dialect: Dialect) -> str:
    if len(codes) < 2:
        return f"{column} = {codes[0]}" if codes else "FALSE"
    if codes[-1] - codes[0] == len(codes) - 1:
        return f"{column} BETWEEN {codes[0]} AND {codes[-1]}"
    return dialect.member(column, codes)


def choose(decoded: DecodedTree, values: Sequence[str], dialect: Dialect) -> str:
    """Return the expression that gives the entry of `values` for the node at which a row ends.

    A node's most nested child is not nested in its CASE, but carries it on. So every test is written once,
    a row meets only those on its path, and n leaves nest at most log2(n) deep, however deep the tree.
    """
    done: dict[int, Case] = {}
    for node in reversed(range(decoded.tree.n_nodes)):
        done[node] = Case(values[node])
        if not decoded.children(node):
            continue
        routes = [(branch, done.pop(end)) for branch, end in decoded.routes(node)]
        # Among equals, the last place goes to the missing values, which then need no test.
        _, case = max(routes, key=lambda route: (route[1].nesting, route[0].missing))
        alike = not case.arms and all(other == case for _, other in routes)
        for branch, other in reversed(routes):
            if other is not case and not alike:
                case.put_first(condition(branch, dialect), other, dialect.max_nesting)
        done[node] = case
    return str(done[0])


def look_up(column: str, values: Mapping[int, str], otherwise: str, dialect: Dialect) -> str:
    """Return the expression that maps a column of integers to `values`, whose keys ascend."""
    keys = list(values)
    texts = {key: dialect.key(str(key), keys[-1]) for key in keys}
    size = max(GROUP, math.isqrt(len(keys)))
    groups = [keys[first : first + size] for first in range(0, len(keys), size)]
    arms = (" ".join(f"WHEN {texts[key]} THEN {values[key]}" for key in group) for group in groups)
    *cases, last = (f"CASE {column} {text} ELSE {otherwise} END" for text in arms)
    outer = Case(last)
    for group, case in zip(reversed(groups[:-1]), reversed(cases), strict=True):
        outer.arms.append(((f"{column} <= {texts[group[-1]]}",), case))
    return str(outer)


def fractional_shares(decoded: DecodedTree, dialect: Dialect) -> list[str]:
    """Return a C4.5 tree's share for each class.

    It is the sum of each child's, times the part of the row that goes there: all or none of it, or the
    child's part of the training weight if the row's value is missing. A node has terms only for the classes
    that are below it.
    """
    zero, one, number = dialect.number(0.0), dialect.number(1.0), dialect.number
    done: dict[int, dict[int, Term]] = {}
    for node in np.flatnonzero(decoded.features >= 0)[::-1].tolist():
        *routes, (held, _) = decoded.routes(node)
        is_held = condition(held, dialect)
        # Branches that got no rows repeat all their parent's classes, so they are written as one.
        empty = {child for _, child in routes if _repeats_its_parent(decoded, child) and held.codes}
        routes = [(branch, child) for branch, child in routes if child not in empty]
        taken = frozenset[int]().union(*(branch.codes or () for branch, _ in routes))
        is_other = condition(Branch(held.feature, True, codes=taken), dialect)
        others = set(np.flatnonzero(decoded.values[node]).tolist() if empty else ())
        terms, arms = defaultdict[int, list[Term]](list), defaultdict[int, list[str]](list)
        pooled = defaultdict[int, float](float)
        for branch, child in routes:
            test, part = condition(branch, dialect), float(decoded.weights[child] / decoded.weights[node])
            if child in done:
                factor = f"CASE WHEN {test} THEN {one} WHEN {is_held} THEN {number(part)} ELSE {zero} END"
                for slot, below in done.pop(child).items():
                    terms[slot].append(Term(below.nesting + 1, f"({below.text}) * {factor}"))
                continue
            for slot in np.flatnonzero(decoded.values[child]).tolist():
                share = float(decoded.values[child, slot])
                arms[slot].append(f"WHEN {test} THEN {number(share)}")
                pooled[slot] += part * share
        for slot in arms.keys() | others:
            own = [*arms[slot], f"WHEN {is_held} THEN {number(pooled[slot])}"]
            if slot in others:
                own.append(f"WHEN {is_other} THEN {number(float(decoded.values[node, slot]))}")
            text = f"CASE {' '.join(own)} ELSE {zero} END"
            terms[slot].append(Term(CASE_SYMBOLS, text))
        done[node] = {slot: total(sorted(own, reverse=True)) for slot, own in terms.items()}
    shares = [done.get(0, {}).get(slot, Term(0, zero)) for slot in range(decoded.tree.width)]
    dialect.check(max(shares).nesting, dialect.max_nesting, "levels of nested syntax", "Set max_depth")
    return [share.text for share in shares]


def _repeats_its_parent(decoded: DecodedTree, node: int) -> bool:
    return not decoded.weights[node] and np.array_equal(*decoded.values[[node, decoded.parents[node]]])


def total(terms: list[Term]) -> Term:
    """Add up terms. The first should be the most nested, since nothing is open before it."""
    first, *rest = terms
    while len(rest) > 1:
        groups = (_chain(rest[at : at + GROUP]) for at in range(0, len(rest), GROUP))
        rest = [Term(group.nesting + 1, f"({group.text})") for group in groups]
    return _chain([first, *rest])


def _chain(terms: list[Term]) -> Term:
    nesting = max(term.nesting + 2 * bool(place) for place, term in enumerate(terms))
    return Term(nesting, " + ".join(term.text for term in terms))
