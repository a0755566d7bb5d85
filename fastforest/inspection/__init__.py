"""What a fitted model makes of each column of the training table, in figures and in plots."""

from fastforest.inspection._shap import shap_values

__all__ = ["shap_values"]
