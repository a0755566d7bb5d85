"""Exact, fast decision trees and forests with scikit-learn's interface."""

from fastforest import adaboost, bagging, boosting, classic, extra_trees, forest, tree
from fastforest import export as export
from fastforest import inspection as inspection
from fastforest import measures as measures
from fastforest._storage import layouts as _layouts
from fastforest._storage.files import load
from fastforest._storage.registry import register as _register
from fastforest._versions import show_versions
from fastforest.adaboost import AdaBoostClassifier, AdaBoostRegressor
from fastforest.bagging import BaggingClassifier, BaggingRegressor
from fastforest.boosting import GradientBoostingClassifier, GradientBoostingRegressor
from fastforest.classic import C45Classifier, ID3Classifier
from fastforest.extra_trees import ExtraTreesClassifier, ExtraTreesRegressor
from fastforest.forest import RandomForestClassifier, RandomForestRegressor
from fastforest.tree import DecisionTreeClassifier, DecisionTreeRegressor

__version__ = "0.1.0"

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "BaggingClassifier",
    "BaggingRegressor",
    "C45Classifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "ID3Classifier",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "load",
    "show_versions",
]

# A pickle names its class's module, so that must be the public one, which never moves.
for _module in (adaboost, bagging, boosting, classic, extra_trees, forest, tree):
    for _name in _module.__all__:
        getattr(_module, _name).__module__ = _module.__name__

# The only classes that a model file can name.
_register(_layouts.TREE, DecisionTreeClassifier, DecisionTreeRegressor)
_register(_layouts.ADABOOST, AdaBoostClassifier, AdaBoostRegressor)
_register(_layouts.CLASSIC_TREE, ID3Classifier, C45Classifier)
_register(_layouts.FOREST, ExtraTreesClassifier, ExtraTreesRegressor)
_register(_layouts.FOREST, RandomForestClassifier, RandomForestRegressor)
_register(_layouts.GRADIENT_BOOSTING, GradientBoostingClassifier, GradientBoostingRegressor)
_register(_layouts.BAGGING, BaggingClassifier, BaggingRegressor)
