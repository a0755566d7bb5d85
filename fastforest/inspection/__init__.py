"""What a fitted model makes of each column of the training table, in figures and in plots."""

from fastforest.inspection._explainer import TreeExplainer
from fastforest.inspection._out_of_bag import oob_permutation_importance
from fastforest.inspection._plots import (
    plot_contributions,
    plot_importances,
    plot_oob_error,
    plot_partial_dependence,
    plot_survival,
)
from fastforest.inspection._shap import shap_values

__all__ = [
    "TreeExplainer",
    "oob_permutation_importance",
    "plot_contributions",
    "plot_importances",
    "plot_oob_error",
    "plot_partial_dependence",
    "plot_survival",
    "shap_values",
]
