"""A fitted model as one SQL query."""

from collections.abc import Iterable, Sequence
from typing import Any

from fastforest.export._portable import derive_orders, input_names, read_portable
from fastforest.export._readable_tree import check_options, documented_export
from fastforest.export._sql.columns import encode_features, encode_orders
from fastforest.export._sql.dialects import DIALECTS
from fastforest.export._sql.query import Query, predictions

# PostgreSQL compiles a query of up to this many nodes in about a second. One tree of 25,000 took minutes.
COMPILED_NODES = 200


@documented_export
def export_sql(
    model: Any,
    table: str | Sequence[str] = "data",
    *,
    dialect: str = "sqlite",
    keep: str | Iterable[str] = (),
    probabilities: bool = False,
    threshold: float | None = None,
    feature_names: Iterable[str] | None = None,
) -> str:
    """Write a query that gives the model's prediction for each row of a table.

    NULL, NaN and unseen levels are missing values, as in `predict`. Names and levels are quoted, whatever
    they contain. The query computes a column's views. Numbers and dates that came as text may be text or
    typed, and a spelling that the query cannot read stops it with an error.

    {parameters}
    table : str or sequence of str, default="data"
        The name of a table or view, or the parts of a qualified name, such as ``("sales", "orders")``.
    dialect : {"sqlite", "duckdb", "postgresql"}, default="sqlite"
        The database that is to run it.
    keep : str or iterable of str, default=()
        Columns of the table to put before the prediction, such as its key. SQL promises no order of rows.
    probabilities : bool, default=False
        Whether to add ``probability_0``, ``probability_1`` and so on, one for each of `classes_`.
    feature_names : iterable of str, optional
        The table's name for each of the model's columns. By default they are the training frame's, or
        ``feature_0``, ``feature_1`` and so on.

    Returns
    -------
    str
        One SELECT, with no semicolon, that has a ``prediction`` column; or, for several outputs,
        ``prediction_0``, ``prediction_1`` and so on. An isolation forest's `score_samples` is in ``score``.

    Raises
    ------
    ValueError
        If the model is past a limit of the database, has a name, level or class that the database cannot
        hold, has members or an `init` that are not trees, or cannot take the threshold. The message says
        which.

    Examples
    --------
    >>> import sqlite3
    >>> from fastforest import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1], [2]], ["low", "high"])
    >>> database = sqlite3.connect(":memory:")
    >>> _ = database.execute("CREATE TABLE data AS SELECT 1.5 AS size")
    >>> database.execute(export_sql(tree, feature_names=["size"])).fetchall()
    [('low',)]
    >>> database.close()
    """
    portable = read_portable(model, threshold)
    if not (isinstance(dialect, str) and dialect in DIALECTS):
        raise ValueError(f"dialect must be one of {', '.join(map(repr, DIALECTS))}, but is {dialect!r}.")
    check_options(probabilities=probabilities)
    if probabilities and not portable.classes:
        raise ValueError(f"{type(model).__name__} has no probabilities. Leave probabilities=False.")
    names = input_names(portable.schema) if feature_names is None else _names(feature_names, "feature_names")
    if len(names) != portable.schema.n_columns:
        raise ValueError(
            f"feature_names has {len(names)} names, but the model has {portable.schema.n_columns} columns."
        )
    if not (parts := _names(table, "table")):
        raise ValueError("table is empty. Give the name of a table or view.")
    query = Query(DIALECTS[dialect], parts, _names(keep, "keep"))
    query.read(*encode_features(portable, names, query.dialect))
    if sum(tree.n_nodes for tree in portable.trees) > COMPILED_NODES:
        query.hide_cost()
    portable, orders = derive_orders(portable)
    if orders:
        query.features += query.step(encode_orders(orders, portable.schema.n_features, query.dialect))
    return query.finish(predictions(portable, query, probabilities))


def _names(given: Any, parameter: str) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"{parameter} takes names as text, but got {name!r}.")
    return list(map(str.__str__, names))
