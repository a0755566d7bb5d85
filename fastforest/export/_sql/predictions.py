"""The columns of the result: predictions and probabilities."""

from functools import partial

from fastforest._model import shares
from fastforest._model.aggregation import Mean, PathLength
from fastforest._model.links import Logistic, Softmax
from fastforest.export._decoded_tree import DecodedTree
from fastforest.export._portable import PortableModel, plain_labels
from fastforest.export._sql.dialects import Dialect
from fastforest.export._sql.query import Query
from fastforest.export._sql.scores import compute, first_best, greatest, scores
from fastforest.export._sql.trees import Term, choose, total

# PostgreSQL's exp is an error where it would round to zero.
LEAST_EXPONENT = -700.0


def predictions(portable: PortableModel, query: Query, probabilities: bool) -> dict[str, str]:
    """Add the steps from the encoded columns onwards, and return the result's expressions by name."""
    dialect, link = query.dialect, portable.aggregation.link
    inverse = partial(link.inverse, partial(compute, dialect))
    if isinstance(isolation := portable.aggregation, PathLength):
        (score,) = query.step({"score": inverse(*scores(portable, query))})
        is_odd = f"{score} < {dialect.number(isolation.offset)}"
        return {"prediction": f"CASE WHEN {is_odd} THEN -1 ELSE 1 END", "score": score}
    if not portable.classes:
        found = list(map(inverse, scores(portable, query)))
        return {f"prediction{suffix}": found[slots[0]] for suffix, slots in portable.outputs()}
    labels = [
        [dialect.literal(label, "y") for label in plain_labels(classes, dialect.name)]
        for classes in portable.classes
    ]
    if isinstance(portable.aggregation, Mean) and len(portable.trees) == 1 and not probabilities:
        decoded = DecodedTree(portable.trees[0], portable.schema)
        if decoded.missing_rule != "fractional":
            return _single_tree(portable, decoded, labels, dialect)
    names = scores(portable, query)
    if (log_odds := list(map(inverse, names))) != names:
        names = query.step(dict(zip(names, log_odds, strict=True)))
    if isinstance(link, Logistic):
        return _two_classes(link, names[0], labels[0], dialect, probabilities)
    outputs = {suffix: names[slots.start : slots.stop] for suffix, slots in portable.outputs()}
    bests = query.step({f"best{suffix}": greatest(own, dialect) for suffix, own in outputs.items()}, names)
    result = {
        f"prediction{suffix}": first_best(own, best, portable.tie_margin, texts, dialect)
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
    return f"exp({greatest([exponent, dialect.number(LEAST_EXPONENT)], dialect)})"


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
