"""Fitting an isolation forest: the client grows the trees, from only the rows that they draw."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._distributed.arguments import Argument, Place, summarize, warn_once_each
from fastforest._distributed.cluster import Cluster, Job, combined, constant, gather, task
from fastforest._distributed.partitions import join, take_rows
from fastforest._distributed.samples import rows_between
from fastforest._effects.shrinkage import Floats
from fastforest._input.schema import Schema
from fastforest._input.targets.weights import read_weights
from fastforest._learners.cart.parameters import draw_seed
from fastforest._learners.isolation.estimators import IsolationForest, IsolationState
from fastforest._learners.isolation.growing import level_totals, sample_rows

# Scores lie from -1 to 0. Counting them in so many bins leaves few to look at one by one.
SCORE_BINS = 2**16


def fit_isolation(
    model: IsolationForest, arguments: Mapping[str, Argument], client: Any, max_rows: int | None
) -> None:
    """Give the model the trees that its own `fit` would."""
    X, given, earlier = arguments["X"], arguments["sample_weight"], model._earlier
    seed = earlier.sampling.seed if earlier else draw_seed(model.random_state)
    warn_once_each(summarize(client, Job(model, seed, earlier), [X, given]))
    schema: Any = X.summary.schema
    weights = read_weights(join(gather(client, given.whole())), X.summary.n_rows)  # The model keeps these.
    batch = model._batch(X.summary.n_rows, schema.n_columns, weights)
    rows = np.union1d(sample_rows(seed, batch), np.zeros(1, np.uint32))  # Row 0 keeps it from being empty.
    if max_rows is not None and len(rows) > max_rows:
        raise ValueError(
            f"The trees draw {len(rows):,} distinct rows, but max_rows_per_worker is {max_rows:,}. "
            "Raise it, or lower max_samples or n_estimators."
        )
    found = X.gather(_read_drawn, (schema, rows, None if weights is None else weights / weights.max()))
    totals = {feature: np.sum([own[feature] for _, own in found], axis=0) for feature in found[0][1]}
    state = model._grow(schema, join([values for values, _ in found]), rows, totals, seed, batch)
    if not isinstance(model.contamination, str):
        scored = replace(state, schema=state.used_schema)
        with Cluster(client) as cluster:
            scores = cluster.compute(X.map(_sorted_scores, (scored, weights)))
            state = replace(state, offset=_quantile(client, scores, model.contamination))
    model._adopt_trees(state)


def _read_drawn(
    shared: tuple[Schema, NDArray[np.uint32], Floats | None], place: Place, part: Any
) -> tuple[Any, dict[int, Floats]]:
    schema, rows, weights = shared
    values, (drawn,) = schema.extend(part)[1], rows_between([rows], place.start, place.stop)
    own = None if weights is None else weights[place.start : place.stop]
    return take_rows(values, drawn), level_totals(schema, values, own)


def _sorted_scores(shared: tuple[IsolationState, Floats | None], place: Place, part: Any) -> Floats:
    state, weights = shared
    scores = state.aggregation.anomaly_scores(state.schema.encode(part), 1)
    return np.sort(scores if weights is None else scores[weights[place.start : place.stop] > 0])


def _quantile(client: Any, scores: list[Any], level: float) -> float:
    """Return NumPy's quantile of sorted runs that stay on the workers."""
    edges = np.append(np.linspace(-1, 0, SCORE_BINS), np.inf)
    sent = constant(edges)
    below = gather(client, combined(sum, [task(np.searchsorted, own, sent) for own in scores]))
    place = (below[-1] - 1) * level
    ranks = np.minimum([int(place), int(place) + 1], below[-1] - 1)
    first, last = below.searchsorted(ranks, "right") - [1, 0]
    found = gather(client, [task(_count_between, own, edges[first], edges[last]) for own in scores])
    values, counts = map(np.concatenate, zip(*found, strict=True))
    order = values.argsort()
    nearest = values[order][(below[first] + counts[order].cumsum()).searchsorted(ranks, "right")]
    return float(np.quantile(nearest, place % 1))


def _count_between(scores: Floats, least: float, beyond: float) -> tuple[Floats, NDArray[np.intp]]:
    return np.unique(scores[slice(*scores.searchsorted([least, beyond]))], return_counts=True)
