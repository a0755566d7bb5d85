"""Exact, fast decision trees and forests with scikit-learn's interface."""

from sys import modules as _modules

from fastforest import adaboost, bagging, boosting, classic, extra_trees, forest, isolation, survival, tree
from fastforest import export as export
from fastforest import inspection as inspection
from fastforest import measures as measures
from fastforest._estimator.base import publish as _publish
from fastforest._estimator.saving import load
from fastforest._learners.auto.estimators import AutoForestClassifier, AutoForestRegressor
from fastforest._versions import show_versions
from fastforest.adaboost import AdaBoostClassifier, AdaBoostRegressor
from fastforest.bagging import BaggingClassifier, BaggingRegressor
from fastforest.boosting import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from fastforest.classic import C45Classifier, ID3Classifier
from fastforest.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from fastforest.forest import BalancedRandomForestClassifier, RandomForestClassifier, RandomForestRegressor
from fastforest.isolation import IsolationForest
from fastforest.survival import RandomSurvivalForest
from fastforest.tree import DecisionTreeClassifier, DecisionTreeRegressor

__version__ = "0.1.0"

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "AutoForestClassifier",
    "AutoForestRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "BalancedRandomForestClassifier",
    "C45Classifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "ID3Classifier",
    "IsolationForest",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "RandomSurvivalForest",
    "load",
    "show_versions",
]

# Every learner in `__all__` can be saved and pickled. Pickles name these modules, or else this one.
_publish(
    adaboost, bagging, boosting, classic, extra_trees, forest, isolation, survival, tree, _modules[__name__]
)
