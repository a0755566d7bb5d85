"""Exports of a forest of default depth: their size, and the time to load one and score 1,000 rows."""

import onnxruntime
import pandas as pd
import pytest
from support.runtimes import started

from bench.tables import LABEL, parquet_files
from fastforest import RandomForestClassifier
from fastforest.export import export_sql, to_onnx

N_ROWS = 1000


@pytest.mark.parametrize("n_trees", [10, 100])
@pytest.mark.parametrize("contender", ["onnx", "sqlite", "postgresql", "duckdb"])
def test_shipped(benchmark, report, contender, n_trees):
    if "adult" not in parquet_files():
        pytest.skip("this needs adult.parquet")
    if contender == "duckdb" and n_trees > 10:
        pytest.skip("DuckDB would need several gigabytes")
    X = pd.read_parquet(parquet_files()["adult"]).sample(frac=1, random_state=0)
    y = X.pop(LABEL)
    forest, rows = RandomForestClassifier(n_trees, random_state=0).fit(X[N_ROWS:], y[N_ROWS:]), X[:N_ROWS]
    with started(contender) as runtime:
        if contender == "onnx":
            export = to_onnx(forest).SerializeToString()
            found = benchmark.pedantic(lambda: runtime.feed(onnxruntime.InferenceSession(export), rows))
        else:
            runtime.store(rows)
            export = export_sql(forest, dialect=contender, keep="row id") + " ORDER BY 1"
            found = benchmark.pedantic(lambda: runtime.select(export))
    assert list(found["prediction"]) == forest.predict(rows).tolist()
    report(f"megabytes exported, {n_trees} trees", len(export) / 1e6)
