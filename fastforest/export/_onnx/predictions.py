"""The whole graph, and its outputs: predictions and probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto

from fastforest._input.labels import Labels
from fastforest.export._level_orders import derive_orders
from fastforest.export._onnx.graph import Graph
from fastforest.export._onnx.inputs import append_orders, encode_inputs
from fastforest.export._onnx.scores import first_best, scores
from fastforest.export._portable import column_names, plain_labels
from fastforest.export._recipe import Recipe


def convert(recipe: Recipe, name: str, time_unit: str) -> ModelProto:
    """Return the model that follows a recipe."""
    graph, classes = Graph(column_names(recipe.schema)), list(map(_label_array, recipe.classes))
    table = encode_inputs(recipe, graph, time_unit)
    recipe, orders = derive_orders(recipe)
    found = scores(recipe, graph, append_orders(graph, table, orders))
    if recipe.link == "logistic":
        # The first class has a score of zero.
        found = graph.add("Pad", found, [0, 1, 0, 0])
    for output, (suffix, slots) in enumerate(recipe.outputs()):
        if not classes:
            value = graph.add("Gather", found, output, axis=1)
            graph.output(
                f"prediction{suffix}", graph.add("Exp", value) if recipe.link == "exp" else value, float
            )
            continue
        labels = classes[output]
        own = graph.add("Slice", found, [slots.start], [slots.start + len(labels)], [1])
        predicted = graph.add("Gather", labels, first_best(graph, own, recipe.tie_margin))
        graph.output(f"prediction{suffix}", predicted, labels.dtype)
        if recipe.link != "identity":
            own = graph.add("Softmax", graph.add("Mul", own, recipe.link_scale), axis=1)
        graph.output(f"probabilities{suffix}", own, float, len(labels))
    return graph.model(name)


def _label_array(labels: Labels) -> NDArray[Any]:
    plain = plain_labels(labels, "ONNX")
    if isinstance(plain[0], str):
        return np.array(plain, object)
    array = labels.astype(labels.dtype.newbyteorder("=")) if labels.dtype.kind in "biu" else np.array(plain)
    if array.dtype == object or array.tolist() != plain:
        raise ValueError(
            f"No ONNX type holds all of the classes from {plain[0]} to {plain[-1]}. "
            "Convert y to text, and fit again."
        )
    return array
