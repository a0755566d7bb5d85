"""Extremely randomised trees."""

from fastforest._learners.forest.estimators import ExtraTreesClassifier, ExtraTreesRegressor

__all__ = ["ExtraTreesClassifier", "ExtraTreesRegressor"]
