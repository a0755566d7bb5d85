"""Isolation forests, which find anomalies."""

from fastforest._learners.isolation.estimators import IsolationForest

__all__ = ["IsolationForest"]
