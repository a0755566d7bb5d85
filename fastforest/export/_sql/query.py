"""A query as a chain of steps, which add up the trees in the order that `predict` does."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from fastforest._model.aggregation import Mean, Median, PathLength, Sum, Vote, first_best
from fastforest._model.links import ClassLink, Logistic, Operation
from fastforest.export._decoded_tree import Branch, DecodedTree
from fastforest.export._portable import PortableModel, plain_labels
from fastforest.export._sql.dialects import Dialect

SOURCE = "source"
# PostgreSQL's exp is an error where it would round to zero.
LEAST_EXPONENT = -700.0
# C4.5 members that vote have a column for each class. A step takes about this many.
SHARES_A_STEP = 500
# SQLite's functions take at most 127 arguments.
MAX_ARGUMENTS = 100
OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
# While it reads an inner CASE, a parser keeps this many symbols of the outer one on its stack.
CASE_SYMBOLS = 6
# Longer lists are cut into groups: a CASE tries its arms one by one, and a sum is as deep as it is long.
GROUP = 32


class Query:
    """Steps that each select from the one before. Only the first uses the table's names, so none clash."""

    def __init__(self, dialect: Dialect, table: list[str], keep: list[str]) -> None:
        self.dialect = dialect
        self.features: list[str] = []
        self._kept = {f"kept{at}": name for at, name in enumerate(keep)}
        self._source = f"{'.'.join(map(dialect.identifier, table))} AS {SOURCE}"
        # A step would hide a table of the same name.
        self._prefix = "stage" if table[-1].lower().startswith("step") else "step"
        self._steps: list[str] = []
        self._n_bytes = 0

    def read(self, first: Mapping[str, str], *later: Mapping[str, str]) -> None:
        """Add the steps from the table to the `features`, which later steps pass on until it is cleared."""
        kept = {alias: f"{SOURCE}.{self.dialect.identifier(name)}" for alias, name in self._kept.items()}
        self._add(kept | dict(first) or {"nothing": "0"})
        for columns in later:
            self.step(columns)
        self.features = list(later[-1] if later else first)

    def hide_cost(self) -> None:
        """Add the steps, if the database has any, that keep it from compiling the query."""
        for clause in self.dialect.cost_hiders:
            self._add({"*": "*"}, clause)

    def step(self, columns: Mapping[str, str], carry: Iterable[str] = ()) -> list[str]:
        """Add a step that computes `columns` and passes on those in `carry`. Return the new names."""
        self._add({name: name for name in (*self._kept, *self.features, *carry)} | dict(columns))
        return list(columns)

    def finish(self, columns: Mapping[str, str]) -> str:
        """Return the whole query, whose result has the kept columns and then these."""
        self.dialect.check_distinct(self._kept.values(), columns, "Take it out of keep")
        self.dialect.check(len(self._steps), self.dialect.max_steps, "nested queries", "Fit fewer trees")
        kept = {self.dialect.identifier(name): alias for alias, name in self._kept.items()}
        last = self._select(kept | dict(columns))
        return "WITH " + ",\n".join(self._steps) + "\n" + last

    def _add(self, columns: Mapping[str, str], clause: str = "") -> None:
        name, select = f"{self._prefix}{len(self._steps)}", self._select(columns)
        self._steps.append(f"{name} AS (\n{select} {clause or self.dialect.fence}".rstrip() + ")")
        self._source = name

    def _select(self, columns: Mapping[str, str]) -> str:
        dialect = self.dialect
        dialect.check(len(columns), dialect.max_columns, "columns at once", "Fit on fewer columns or classes")
        items = (name if name == value else f"\n  {value} AS {name}" for name, value in columns.items())
        select = f"SELECT {', '.join(items)}\nFROM {self._source}"
        self._n_bytes += len(select.encode()) + 64  # With room for the step's name and its fence.
        dialect.check(self._n_bytes, dialect.max_bytes, "bytes of SQL or more", "Fit fewer or smaller trees")
        return select


def predictions(portable: PortableModel, query: Query, probabilities: bool) -> dict[str, str]:
    """Add the steps from the encoded columns onwards, and return the result's expressions by name."""
    dialect, aggregation, link = query.dialect, portable.aggregation, portable.aggregation.link
    labels = [
        [dialect.literal(label, "y") for label in plain_labels(classes, dialect.name)]
        for classes in portable.classes
    ]
    is_one_tree = isinstance(aggregation, Mean) and len(portable.trees) == 1
    if labels and is_one_tree and not (probabilities or portable.divides_rows):
        return _single_tree(portable, labels, dialect)
    scores = _scores(portable, query)
    if isinstance(aggregation, PathLength):
        is_anomaly = f"{scores[0]} < {dialect.number(aggregation.offset)}"
        return {"prediction": f"CASE WHEN {is_anomaly} THEN -1 ELSE 1 END", "score": scores[0]}
    if not labels:
        return {f"prediction{suffix}": scores[slots][0] for suffix, slots in portable.outputs()}
    # Of two classes with one score, the first has a score of zero.
    by_class = [dialect.number(0.0), *scores] if isinstance(link, Logistic) else scores
    outputs = {suffix: by_class[slots] for suffix, slots in portable.outputs()}
    bests = query.step({f"best{suffix}": _greatest(own, dialect) for suffix, own in outputs.items()}, scores)
    result = {
        f"prediction{suffix}": _chosen_class(portable, own, best, texts, dialect)
        for (suffix, own), best, texts in zip(outputs.items(), bests, labels, strict=True)
    }
    if not probabilities:
        return result
    if isinstance(link, ClassLink):
        return _with_softmax(link, result, by_class, query)
    return result | {
        f"probability{suffix}_{code}": name
        for suffix, own in outputs.items()
        for code, name in enumerate(own)
    }


def _single_tree(portable: PortableModel, labels: list[list[str]], dialect: Dialect) -> dict[str, str]:
    """Put the classes themselves in the leaves, as a person would."""
    result, decoded = {}, portable.decoded(0)
    for (suffix, slots), texts in zip(portable.outputs(), labels, strict=True):
        shares, cutoff = decoded.values[:, slots], portable.cutoff
        codes = first_best(shares, portable.tie_margin) if cutoff is None else shares[:, 1] >= cutoff
        result[f"prediction{suffix}"] = _tree_case(decoded, [texts[code] for code in codes.tolist()], dialect)
    return result


def _chosen_class(
    portable: PortableModel, scores: list[str], best: str, labels: list[str], dialect: Dialect
) -> str:
    if portable.cutoff is None:
        return _first_best(scores, best, portable.tie_margin, labels, dialect)
    second = f"{scores[1]} - {scores[0]}" if isinstance(portable.aggregation.link, ClassLink) else scores[1]
    return f"CASE WHEN {second} >= {dialect.number(portable.cutoff)} THEN {labels[1]} ELSE {labels[0]} END"


def _with_softmax(link: ClassLink, result: dict[str, str], scores: list[str], query: Query) -> dict[str, str]:
    scale, least = map(query.dialect.number, (1 / link.temperature, LEAST_EXPONENT))
    exponents = (_greatest([f"({score} - best) * {scale}", least], query.dialect) for score in scores)
    odds = _named("odds", [f"exp({exponent})" for exponent in exponents])
    columns = query.step(result | odds)
    query.step({"total": _sum_terms([Term(0, name) for name in odds]).text}, columns)
    return {"prediction": "prediction"} | _named("probability_", [f"{name} / total" for name in odds])


def _scores(portable: PortableModel, query: Query) -> list[str]:
    """Add the steps that compute the scores and apply the link, and return the names of their columns."""
    if isinstance(aggregation := portable.aggregation, Median):
        found = [_median(portable, query)]
    elif isinstance(aggregation, Sum):
        found = _boosted_scores(portable, aggregation, query)
    else:
        found = _summed_scores(portable, query)
    for operation, operand in aggregation.steps:
        operands = map(query.dialect.number, np.broadcast_to(operand, len(found)).tolist())
        found = [f"({score}) {OPERATORS[operation]} {next(operands)}" for score in found]
    query.features.clear()
    names = query.step(_named("score", found))
    linked = aggregation.link.outputs(partial(_compute, query.dialect), names)
    return names if linked == names else query.step(_named("score", linked))


def _compute(dialect: Dialect, operation: Operation, *operands: str | float) -> str:
    """Return the expression for one of a link's operations."""
    terms = [term if isinstance(term, str) else dialect.number(float(term)) for term in operands]
    if operation in OPERATORS:
        return f"({terms[0]} {OPERATORS[operation]} {terms[1]})"
    functions = {"minimum": dialect.least, "maximum": dialect.greatest, "log": "ln"}
    return f"{functions.get(operation, operation)}({', '.join(terms)})"


def _greatest(columns: Sequence[str], dialect: Dialect) -> str:
    """Return the expression for the largest of some columns."""
    while len(columns) > 1:
        groups = (columns[at : at + MAX_ARGUMENTS] for at in range(0, len(columns), MAX_ARGUMENTS))
        columns = [f"{dialect.greatest}({', '.join(part)})" if part[1:] else part[0] for part in groups]
    return columns[0]


def _first_best(
    columns: Sequence[str], best: str, margin: float, values: Sequence[str], dialect: Dialect
) -> str:
    """Return the expression for the entry of `values` at the first column within `margin` of the best."""
    least = f"{best} - {dialect.number(margin)}" if margin else best
    arms = (f"WHEN {column} >= {least} THEN {value}" for column, value in zip(columns, values, strict=True))
    return f"CASE {' '.join(arms)} END"


def _named(prefix: str, expressions: Sequence[str]) -> dict[str, str]:
    return {f"{prefix}{at}": expression for at, expression in enumerate(expressions)}


def _added(terms: Sequence[str], dialect: Dialect) -> str:
    return "\n    + ".join(terms) or dialect.number(0.0)


def _leaf_value(portable: PortableModel, index: int, dialect: Dialect) -> str:
    decoded = portable.decoded(index)
    ends = zip(decoded.values[:, 0].tolist(), (decoded.features < 0).tolist(), strict=True)
    return _tree_case(decoded, [dialect.number(value) if is_leaf else "" for value, is_leaf in ends], dialect)


def _boosted_scores(portable: PortableModel, aggregation: Sum, query: Query) -> list[str]:
    dialect, width, n_rounds = query.dialect, portable.width, 0
    totals = list(map(dialect.number, aggregation.baseline.tolist()))
    for trees, weight in aggregation.stretches:
        sums: list[list[str]] = [[] for _ in totals]
        for first in trees[::width]:
            if n_rounds and n_rounds % dialect.terms_a_step == 0:
                subtotals = _named("sum", [_added(terms, dialect) for terms in sums])
                totals = query.step(_named("score", totals) | subtotals)[:width]
                sums = [[name] for name in subtotals]
            for slot, terms in enumerate(sums):
                terms.append(_leaf_value(portable, first + slot, dialect))
            n_rounds += 1
        for slot, terms in enumerate(sums):
            totals[slot] += f" + {dialect.number(weight)} * ({_added(terms, dialect)})"
    return totals


def _summed_scores(portable: PortableModel, query: Query) -> list[str]:
    size = query.dialect.terms_a_step
    if isinstance(portable.aggregation, Vote) and portable.aggregation.tie_margin:
        size = max(1, min(size, SHARES_A_STEP // portable.width))
    sums: list[str] = []
    for first in range(0, len(portable.trees), size):
        carry = query.step(_named("sum", sums)) if sums else []
        members = range(first, min(first + size, len(portable.trees)))
        if portable.has_scalar_leaves:
            added = [[_leaf_value(portable, index, query.dialect)] for index in members]
        else:
            added = _vectors(portable, members, query, carry)
        rows = [carry, *added] if carry else added
        sums = [_added(list(filter(None, terms)), query.dialect) for terms in zip(*rows, strict=True)]
    return sums


def _vectors(portable: PortableModel, members: range, query: Query, carry: list[str]) -> list[list[str]]:
    """Return what each tree adds to each score, with an empty string where that is always zero."""
    dialect, zero = query.dialect, query.dialect.number(0.0)
    columns: dict[str, str] = {}
    bests: dict[str, str] = {}
    choices: dict[str, str] = {}
    added = []
    for index in members:
        decoded, name = portable.decoded(index), f"tree{index}"
        if decoded.missing_rule == "fractional":
            by_class = _named(f"{name}_", _fractional_shares(decoded, dialect))
            if not isinstance(vote := portable.aggregation, Vote):
                added.append([f"({share})" for share in by_class.values()])
                continue
            columns |= by_class
            names, codes = list(by_class), list(map(str, range(portable.width)))
            # Every class is compared with the best share, so that has a column of its own.
            bests[f"{name}_best"] = _greatest(names, dialect)
            choices[name] = _first_best(names, f"{name}_best", vote.tie_margin, codes, dialect)
            weight = dialect.number(float(vote.weights[index]))
            added.append([look_up(name, {code: weight}, zero, dialect) for code in range(portable.width)])
            continue
        # The tree is walked once, to the index of its leaf's vector, and not once for each class.
        vectors, places = portable.leaf_vectors(index)
        columns[name] = _tree_case(decoded, list(map(str, places.tolist())), dialect)
        tables = (
            {place: dialect.number(float(values[place])) for place in np.flatnonzero(values).tolist()}
            for values in vectors.T
        )
        added.append([look_up(name, table, zero, dialect) if table else "" for table in tables])
    for step in filter(None, (columns, bests, choices)):
        carry = carry + query.step(step, carry)
    return added


def _median(portable: PortableModel, query: Query) -> str:
    dialect, weights = query.dialect, portable.aggregation.weights.tolist()
    n_columns = len(weights) + len(query.features)
    dialect.check(n_columns, dialect.max_columns, "columns at once", "Fit fewer trees")
    names = query.step(
        _named("tree", [_leaf_value(portable, index, dialect) for index in range(len(weights))])
    )
    members = ", ".join(f"({index}, {dialect.number(weight)})" for index, weight in enumerate(weights))
    answer = look_up("place", dict(enumerate(names)), "NULL", dialect)
    return (
        f"(WITH members(place, say) AS (VALUES {members})\n"
        "    SELECT min(answer) FROM (SELECT answer, sum(say) OVER (ORDER BY answer) AS below\n"
        f"      FROM (SELECT {answer} AS answer, say FROM members) AS answers) AS ranked\n"
        f"    WHERE below >= {dialect.number(float(portable.aggregation.weights.cumsum()[-1] / 2))})"
    )


@dataclass(slots=True)
class Case:
    """A CASE, with each arm's tests and value, from last to first. Without any, it is just `otherwise`."""

    otherwise: str
    arms: list[tuple[tuple[str, ...], str]] = field(default_factory=list)
    nesting: int = 0

    def put_first(self, test: str, other: Self, max_nesting: int) -> None:
        """Give `other` to the rows that pass a test. If it is too deep to nest, its arms are inlined."""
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


def _condition(branch: Branch, dialect: Dialect) -> str:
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


def _tree_case(decoded: DecodedTree, values: Sequence[str], dialect: Dialect) -> str:
    """Return the expression that gives the entry of `values` for the node at which a row ends.

    A node's most nested child is not nested in its CASE, but continues it. So every test is written once,
    a row evaluates only those on its path, and n leaves nest at most log2(n) deep, however deep the tree.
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
                case.put_first(_condition(branch, dialect), other, dialect.max_nesting)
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


def _fractional_shares(decoded: DecodedTree, dialect: Dialect) -> list[str]:
    """Return a C4.5 tree's share for each class.

    It is the sum of each child's, times the fraction of the row that goes there: 1, 0 or, if the row's
    value is missing, the child's share of the training weight. A node has terms only for the classes that
    are below it.
    """
    zero, one, number = dialect.number(0.0), dialect.number(1.0), dialect.number
    done: dict[int, dict[int, Term]] = {}
    for node in np.flatnonzero(decoded.features >= 0)[::-1].tolist():
        *routes, (missing, _) = decoded.routes(node)
        is_missing = _condition(missing, dialect)
        # Branches that got no rows repeat all their parent's classes, so they are written as one.
        empty = {child for _, child in routes if _repeats_its_parent(decoded, child) and missing.codes}
        routes = [(branch, child) for branch, child in routes if child not in empty]
        taken = frozenset[int]().union(*(branch.codes or () for branch, _ in routes))
        is_other = _condition(Branch(missing.feature, True, codes=taken), dialect)
        others = set(np.flatnonzero(decoded.values[node]).tolist() if empty else ())
        terms, arms = defaultdict[int, list[Term]](list), defaultdict[int, list[str]](list)
        pooled = defaultdict[int, float](float)
        for branch, child in routes:
            test = _condition(branch, dialect)
            fraction = float(decoded.weights[child] / decoded.weights[node])
            if child in done:
                factor = (
                    f"CASE WHEN {test} THEN {one} WHEN {is_missing} THEN {number(fraction)} ELSE {zero} END"
                )
                for slot, below in done.pop(child).items():
                    terms[slot].append(Term(below.nesting + 1, f"({below.text}) * {factor}"))
                continue
            for slot in np.flatnonzero(decoded.values[child]).tolist():
                share = float(decoded.values[child, slot])
                arms[slot].append(f"WHEN {test} THEN {number(share)}")
                pooled[slot] += fraction * share
        for slot in arms.keys() | others:
            own = [*arms[slot], f"WHEN {is_missing} THEN {number(pooled[slot])}"]
            if slot in others:
                own.append(f"WHEN {is_other} THEN {number(float(decoded.values[node, slot]))}")
            text = f"CASE {' '.join(own)} ELSE {zero} END"
            terms[slot].append(Term(CASE_SYMBOLS, text))
        done[node] = {slot: _sum_terms(sorted(own, reverse=True)) for slot, own in terms.items()}
    shares = [done.get(0, {}).get(slot, Term(0, zero)) for slot in range(decoded.tree.width)]
    dialect.check(max(shares).nesting, dialect.max_nesting, "levels of nested syntax", "Set max_depth")
    return [share.text for share in shares]


def _repeats_its_parent(decoded: DecodedTree, node: int) -> bool:
    return not decoded.weights[node] and np.array_equal(*decoded.values[[node, decoded.parents[node]]])


def _sum_terms(terms: list[Term]) -> Term:
    """Add up terms. The first should be the most nested, since nothing is open before it."""
    first, *rest = terms
    while len(rest) > 1:
        groups = (_chain(rest[at : at + GROUP]) for at in range(0, len(rest), GROUP))
        rest = [Term(group.nesting + 1, f"({group.text})") for group in groups]
    return _chain([first, *rest])


def _chain(terms: list[Term]) -> Term:
    nesting = max(term.nesting + 2 * bool(place) for place, term in enumerate(terms))
    return Term(nesting, " + ".join(term.text for term in terms))
