"""Random forests."""

from fastforest._learners.forest.random_forests import RandomForestClassifier, RandomForestRegressor

__all__ = ["RandomForestClassifier", "RandomForestRegressor"]
