"""Exact, fast decision trees and forests with scikit-learn's interface."""

from fastforest.forest import RandomForestClassifier, RandomForestRegressor
from fastforest.tree import DecisionTreeClassifier, DecisionTreeRegressor

__version__ = "0.1.0"

__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
