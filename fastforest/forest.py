"""Random forests."""

from fastforest._learners.forest.balanced import BalancedRandomForestClassifier
from fastforest._learners.forest.estimators import RandomForestClassifier, RandomForestRegressor

__all__ = ["BalancedRandomForestClassifier", "RandomForestClassifier", "RandomForestRegressor"]
