"""Fitted models as text, pictures and rules to read, and as SQL, ONNX and scikit-learn models to run."""

from fastforest.export._drawings import export_graphviz, plot_tree
from fastforest.export._explain import explain_split
from fastforest.export._onnx import to_onnx
from fastforest.export._rules import export_rules
from fastforest.export._sklearn import to_sklearn
from fastforest.export._sql import export_sql
from fastforest.export._text import export_text

__all__ = [
    "explain_split",
    "export_graphviz",
    "export_rules",
    "export_sql",
    "export_text",
    "plot_tree",
    "to_onnx",
    "to_sklearn",
]
