"""The `fastforest` command: a thin layer over the estimators, with DuckDB as its reader."""
