"""AdaBoost: SAMME for classes, and AdaBoost.R2 for numbers."""

from fastforest._learners.adaboost.estimators import AdaBoostClassifier, AdaBoostRegressor

__all__ = ["AdaBoostClassifier", "AdaBoostRegressor"]
