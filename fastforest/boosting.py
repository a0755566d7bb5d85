"""Gradient boosting."""

from fastforest._learners.gradient_boosting.estimators import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)

__all__ = ["GradientBoostingClassifier", "GradientBoostingRegressor"]
