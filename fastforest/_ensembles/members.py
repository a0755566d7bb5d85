"""Members that are any scikit-learn estimator: copying them, giving them the user's table, hearing them.

Such a member is fitted on class codes, as in scikit-learn, since it need not take labels of every type.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.base import clone
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from fastforest._estimator.checks import Kind
from fastforest._input.schema import Schema, TableLike, _names_and_labels
from fastforest._input.table import Table

Positions: TypeAlias = Sequence[int] | NDArray[np.integer[Any]] | None

ESTIMATOR = Kind(
    "an estimator object with fit and predict",
    lambda value: not isinstance(value, type) and hasattr(value, "fit") and hasattr(value, "predict"),
)


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Return an unfitted copy in which every `random_state`, nested ones too, follows from `seed`."""
    member = clone(estimator)
    names = sorted(name for name in member.get_params() if name.rpartition("__")[2] == "random_state")
    # Some estimators hand their seed to C as a signed 32-bit integer.
    seeds = np.random.SeedSequence(seed).generate_state(len(names)) >> 1
    if names:
        member.set_params(**dict(zip(names, seeds.tolist(), strict=True)))
    return member


def takes_weights(estimator: Any) -> bool:
    """Return whether the estimator's `fit` takes `sample_weight`, or is routed to something that does."""
    router = get_routing_for_object(estimator) if get_config()["enable_metadata_routing"] else None
    if router is not None and router.consumes("fit", ["sample_weight"]):
        return True
    return has_fit_parameter(estimator, "sample_weight")


def open_table(X: TableLike) -> tuple[Schema, Any]:
    """Return a training table's names and width, and the table in a form that `take` can index.

    The cells are not read: what they may hold is the member's business.
    """
    table = Table(X)
    return Schema(table.n_columns, *_names_and_labels(table.labels)), _indexable(table)


def match_table(schema: Schema, X: TableLike) -> Any:
    """Return a later table with the training table's columns, in their order."""
    table = Table(X)
    positions = schema._match(table)
    return take(_indexable(table), columns=None if isinstance(positions, range) else positions)


def _indexable(table: Table) -> Any:
    X = table._source
    return X.tocsr() if issparse(X) and X.format not in ("csr", "csc") else X


def take(X: Any, rows: Positions = None, columns: Positions = None) -> Any:
    """Return some rows and columns of an opened table, as a table of its own library. None takes all."""
    if is_pandas_dataframe(X):
        X = X if columns is None else X.iloc[:, np.asarray(columns)]
        return X if rows is None else X.iloc[np.asarray(rows)]
    if isinstance(X, np.ndarray) or issparse(X):
        X = X if rows is None else X[rows]
        if columns is None:
            return X
        return X[[X.dtype.names[at] for at in columns]] if X.dtype.names else X[:, columns]
    if rows is None and columns is None:
        return X
    if hasattr(X, "num_rows"):  # An Arrow table or record batch.
        X = X if columns is None else X.select(np.asarray(columns).tolist())
        return X if rows is None else X.take(np.asarray(rows))
    frame = nw.from_native(X, eager_only=True)
    frame = frame if columns is None else frame[:, np.asarray(columns).tolist()]
    return (frame if rows is None else frame[np.asarray(rows)]).to_native()


def class_shares(member: Any, X: Any, n_classes: int, **params: Any) -> NDArray[np.float64]:
    """Return a member's probability of every class, seen by it or not; if it has none, its vote."""
    shares = np.zeros((X.shape[0], n_classes))
    if hasattr(member, "predict_proba"):
        shares[:, known_classes(member)] = member.predict_proba(X, **params)
    else:
        shares[np.arange(len(shares)), np.asarray(member.predict(X, **params), np.intp).ravel()] = 1
    return shares


def known_classes(member: Any) -> NDArray[np.intp] | slice:
    """Return the codes of the classes that a member's columns of probabilities stand for."""
    return np.asarray(member.classes_, np.intp) if hasattr(member, "classes_") else slice(None)
