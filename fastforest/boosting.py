"""Gradient boosting."""

from fastforest._learners.gradient_boosting.estimators import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from fastforest._learners.gradient_boosting.hist import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

__all__ = [
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
]
