"""Fitted models as text, pictures and rules to read, and as SQL, ONNX and scikit-learn models to run."""

from fastforest._learners.cart.estimators import BaseTree as _BaseTree
from fastforest.export._drawings import export_graphviz, plot_tree
from fastforest.export._drawings import tree_html as _tree_html
from fastforest.export._explain import explain_split
from fastforest.export._onnx import to_onnx
from fastforest.export._sklearn import to_sklearn
from fastforest.export._sql import export_sql
from fastforest.export._text import export_rules, export_text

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

# The learners are in a lower layer, so they cannot import their drawing.
_BaseTree._as_html = _tree_html
