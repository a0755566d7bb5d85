"""The `fastforest` command: a thin layer over the estimators."""
