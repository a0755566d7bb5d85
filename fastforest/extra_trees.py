"""Extremely randomised trees."""

from fastforest._learners.forest.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor

__all__ = ["ExtraTreesClassifier", "ExtraTreesRegressor"]
