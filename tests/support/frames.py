"""One messy table, and ways to hold it in each library."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from fastforest._input.schema import Schema

N = np.nan
DAY = 86_400

# Each column's cells, and the floats that they must become.
MESSY = {
    "float": ([0.1, None, -2.5, 7.0], [0.1, N, -2.5, 7]),
    "int": ([3, 20250103, None, -1], [3, 20250103, N, -1]),
    "decimal": ([Decimal("0.07"), Decimal("1.15"), Decimal("4.35"), None], [0.07, 1.15, 4.35, N]),
    "bool": ([True, None, False, True], [1, N, 0, 1]),
    "text": (["é", "Z", None, ""], [2, 1, N, 0]),
    "bytes": ([b"\xff", b"a", b"a", None], [1, 0, 0, N]),
    "date": ([date(1970, 1, 3), None, date(1969, 12, 31), date(1971, 1, 1)], [2 * DAY, N, -DAY, 365 * DAY]),
    "stamp": (
        [None, datetime(1970, 1, 1, 1), datetime(1969, 12, 31, 23, 59, 59, 500_000), datetime(1970, 1, 2)],
        [N, 3600, -0.5, DAY],
    ),
    "zoned": ([datetime(1970, 1, 1, hour, tzinfo=UTC) for hour in range(3)] + [None], [0, 3600, 7200, N]),
    "time": ([time(0, 1), time(12), None, time(0, 0, 0, 250_000)], [60, DAY / 2, N, 0.25]),
    "duration": ([timedelta(1), timedelta(seconds=-1.5), timedelta(), None], [DAY, -1.5, 0, N]),
    "blank": ([None] * 4, [N] * 4),
}


def arrow_in_chunks(columns):
    table = pa.table(columns)
    return pa.concat_tables([table[:1], table[1:1], table[1:]])


LIBRARIES = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas on arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
    "arrow in chunks": arrow_in_chunks,
    "arrow batch": pa.RecordBatch.from_pydict,
}


def messy(repeats=1):
    """The messy table's cells by column, and its encoding."""
    cells = {name: column * repeats for name, (column, _) in MESSY.items()}
    return cells, np.array([floats * repeats for _, floats in MESSY.values()]).T


def without_views(X, *options, **named):
    """Return a table's schema and values, with just one feature for each column."""
    return Schema.learn(X, *options, **named, takes_views=False)


def learned(X, **options):
    """The floats that a training table becomes."""
    return without_views(X, **options)[1]


def schema_of(X, **options):
    return without_views(X, **options)[0]
