"""The steps that add up the trees, in the order that `predict` does, and the columns of the result."""

from collections.abc import Sequence
from functools import partial
from itertools import chain

import numpy as np

from fastforest._model import shares
from fastforest._model.aggregation import Mean, Median, PathLength, Sum, Vote
from fastforest._model.links import Logistic, Operation, Softmax
from fastforest.export._decoded_tree import DecodedTree
from fastforest.export._portable import PortableModel, plain_labels
from fastforest.export._sql.dialects import Dialect
from fastforest.export._sql.query import Query
from fastforest.export._sql.trees import Term, choose, fractional_shares, look_up, total

# PostgreSQL's exp is an error where it would round to zero.
LEAST_EXPONENT = -700.0
# C4.5 members that vote have a column for each class. A step takes about this many.
SHARES_A_STEP = 500
# SQLite's functions take at most 127 arguments.
MAX_ARGUMENTS = 100
OPERATORS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}


def predictions(portable: PortableModel, query: Query, probabilities: bool) -> dict[str, str]:
    """Add the steps from the encoded columns onwards, and return the result's expressions by name."""
    dialect, link = query.dialect, portable.aggregation.link
    inverse = partial(link.inverse, partial(_compute, dialect))
    if isinstance(isolation := portable.aggregation, PathLength):
        (score,) = query.step({"score": inverse(*_scores(portable, query))})
        is_odd = f"{score} < {dialect.number(isolation.offset)}"
        return {"prediction": f"CASE WHEN {is_odd} THEN -1 ELSE 1 END", "score": score}
    if not portable.classes:
        found = link.outputs(partial(_compute, dialect), _scores(portable, query))
        return {f"prediction{suffix}": found[slots[0]] for suffix, slots in portable.outputs()}
    labels = [
        [dialect.literal(label, "y") for label in plain_labels(classes, dialect.name)]
        for classes in portable.classes
    ]
    if isinstance(portable.aggregation, Mean) and len(portable.trees) == 1 and not probabilities:
        decoded = DecodedTree(portable.trees[0], portable.schema)
        if decoded.missing_rule != "fractional":
            return _single_tree(portable, decoded, labels, dialect)
    names = _scores(portable, query)
    if (log_odds := list(map(inverse, names))) != names:
        names = query.step(dict(zip(names, log_odds, strict=True)))
    if isinstance(link, Logistic):
        return _two_classes(link, names[0], labels[0], dialect, probabilities)
    outputs = {suffix: names[slots.start : slots.stop] for suffix, slots in portable.outputs()}
    bests = query.step({f"best{suffix}": _greatest(own, dialect) for suffix, own in outputs.items()}, names)
    result = {
        f"prediction{suffix}": _first_best(own, best, portable.tie_margin, texts, dialect)
        for (suffix, own), best, texts in zip(outputs.items(), bests, labels, strict=True)
    }
    if not probabilities:
        return result
    if isinstance(link, Softmax):
        return _with_softmax(link, result, names, query)
    return result | {
        f"probability{suffix}_{code}": name
        for suffix, own in outputs.items()
        for code, name in enumerate(own)
    }


def _single_tree(
    portable: PortableModel, decoded: DecodedTree, labels: list[list[str]], dialect: Dialect
) -> dict[str, str]:
    """Put the classes themselves in the leaves, as a person would."""
    result = {}
    for (suffix, slots), texts in zip(portable.outputs(), labels, strict=True):
        codes = shares.first_best(decoded.values[:, slots.start : slots.stop], portable.tie_margin)
        result[f"prediction{suffix}"] = choose(decoded, [texts[code] for code in codes.tolist()], dialect)
    return result


def _exp(exponent: str, dialect: Dialect) -> str:
    return f"exp({_greatest([exponent, dialect.number(LEAST_EXPONENT)], dialect)})"


def _two_classes(
    link: Logistic, score: str, labels: list[str], dialect: Dialect, probabilities: bool
) -> dict[str, str]:
    result = {"prediction": f"CASE WHEN {score} > 0 THEN {labels[1]} ELSE {labels[0]} END"}
    if probabilities:
        odds = _exp(f"-abs({score}) * {dialect.number(1 / link.temperature)}", dialect)
        for code, sign in enumerate("<>"):
            result[f"probability_{code}"] = (
                f"CASE WHEN {score} {sign} 0 THEN 1 ELSE {odds} END / (1 + {odds})"
            )
    return result


def _with_softmax(link: Softmax, result: dict[str, str], names: list[str], query: Query) -> dict[str, str]:
    dialect, scale = query.dialect, query.dialect.number(1 / link.temperature)
    odds = {f"odds{code}": _exp(f"({name} - best) * {scale}", dialect) for code, name in enumerate(names)}
    columns = query.step(result | odds)
    query.step({"total": total([Term(0, name) for name in odds]).text}, columns)
    divided = {f"probability_{code}": f"{name} / total" for code, name in enumerate(odds)}
    return {"prediction": "prediction"} | divided


def _scores(portable: PortableModel, query: Query) -> list[str]:
    """Add the steps that compute the scores, and return the names of their columns."""
    if isinstance(aggregation := portable.aggregation, Median):
        found = [_median(portable, query)]
    elif isinstance(aggregation, Sum):
        found = _boosted(portable, aggregation, query)
    else:
        found = _summed(portable, query)
    for operation, operand in aggregation.steps:
        found = [f"({score}) {OPERATORS[operation]} {query.dialect.number(operand)}" for score in found]
    query.features.clear()
    return query.step(_named("score", found))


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


def _value(portable: PortableModel, index: int, dialect: Dialect) -> str:
    decoded = DecodedTree(portable.trees[index], portable.schema)
    ends = zip(decoded.values[:, 0].tolist(), (decoded.features < 0).tolist(), strict=True)
    return choose(decoded, [dialect.number(value) if is_leaf else "" for value, is_leaf in ends], dialect)


def _boosted(portable: PortableModel, aggregation: Sum, query: Query) -> list[str]:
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
                terms.append(_value(portable, first + slot, dialect))
            n_rounds += 1
        for slot, terms in enumerate(sums):
            totals[slot] += f" + {dialect.number(weight)} * ({_added(terms, dialect)})"
    return totals


def _summed(portable: PortableModel, query: Query) -> list[str]:
    size = query.dialect.terms_a_step
    if isinstance(portable.aggregation, Vote) and portable.aggregation.tie_margin:
        size = max(1, min(size, SHARES_A_STEP // portable.width))
    sums: list[str] = []
    for first in range(0, len(portable.trees), size):
        carry = query.step(_named("sum", sums)) if sums else []
        members = range(first, min(first + size, len(portable.trees)))
        if portable.has_scalar_leaves:
            added = [[_value(portable, index, query.dialect)] for index in members]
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
        decoded, name = DecodedTree(portable.trees[index], portable.schema), f"tree{index}"
        if decoded.missing_rule == "fractional":
            by_class = _named(f"{name}_", fractional_shares(decoded, dialect))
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
        # The tree is walked once, to the number of its answer, and not once for each class.
        answers, places = portable.answers(index)
        columns[name] = choose(decoded, list(map(str, places.tolist())), dialect)
        tables = (
            {place: dialect.number(float(values[place])) for place in np.flatnonzero(values).tolist()}
            for values in answers.T
        )
        added.append([look_up(name, table, zero, dialect) if table else "" for table in tables])
    if columns:
        query.step(columns, carry)
    if choices:
        query.step(bests, chain(carry, columns))
        query.step(choices, chain(carry, (name for name in columns if "_" not in name)))
    return added


def _median(portable: PortableModel, query: Query) -> str:
    dialect, weights = query.dialect, portable.aggregation.weights.tolist()
    dialect.check(
        len(weights) + len(query.features), dialect.max_columns, "columns at once", "Fit fewer trees"
    )
    names = query.step(_named("tree", [_value(portable, index, dialect) for index in range(len(weights))]))
    members = ", ".join(f"({index}, {dialect.number(weight)})" for index, weight in enumerate(weights))
    answer = look_up("place", dict(enumerate(names)), "NULL", dialect)
    return (
        f"(WITH members(place, say) AS (VALUES {members})\n"
        "    SELECT min(answer) FROM (SELECT answer, sum(say) OVER (ORDER BY answer) AS below\n"
        f"      FROM (SELECT {answer} AS answer, say FROM members) AS answers) AS ranked\n"
        f"    WHERE below >= {dialect.number(float(portable.aggregation.weights.cumsum()[-1] / 2))})"
    )
