"""Making scikit-learn's `estimators_samples_` give the rows that our trees drew.

scikit-learn keeps no bags: its `_get_estimators_indices` draws them again from the members' seeds, which
would give other rows than ours. So the converted model has an attribute that overrides that method.
"""

from functools import partial
from typing import Any

import numpy as np


def copy_bags(model: Any, converted: Any) -> None:
    """Give a converted forest or bagging model, which has its members, the bags of `model`."""
    sampling = model._sampling
    if sampling.of_samples:
        return
    bags, n_rows = model.estimators_samples_, sampling.batches[-1].n_rows
    converted._n_samples, converted._sample_weight = n_rows, None
    if hasattr(converted, "estimators_features_"):
        converted._max_samples = len(bags[-1]) if converted.bootstrap else min(len(bags[-1]), n_rows)
        converted._max_features = len(converted.estimators_features_[-1])
        converted._seeds = np.arange(len(bags))
        bags = list(zip(converted.estimators_features_, bags, strict=True))
    elif converted.bootstrap or any(len(bag) != n_rows for bag in bags):
        converted._n_samples_bootstrap = len(bags[-1])
    else:
        return  # Every tree has every row, as scikit-learn will say.
    converted._get_estimators_indices = _preferring(dict(zip(converted, bags, strict=True)), converted)


def _preferring(bags: dict[Any, Any], ensemble: Any) -> Any:
    """Return a function that yields each member's entry in `bags`, or scikit-learn's draw if it has none.

    The members of a later `fit` have none. The function must unpickle without fastforest, so it is made of
    built-ins. It comes to ``lambda: map(bags.get, ensemble, draw())``.
    """
    draw = partial(type(ensemble)._get_estimators_indices, ensemble)
    return partial(next, map(partial(map, partial(dict.get, bags), ensemble), iter(draw, None)))
