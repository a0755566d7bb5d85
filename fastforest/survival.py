"""Random survival forests."""

from fastforest._learners.survival.estimators import RandomSurvivalForest

__all__ = ["RandomSurvivalForest"]
