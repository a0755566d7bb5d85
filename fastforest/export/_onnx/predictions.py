"""The whole graph, and its outputs: predictions and probabilities."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto

from fastforest._input.targets.labels import Labels
from fastforest._model.aggregation import PathLength
from fastforest._model.links import ClassLink, Logistic
from fastforest.export._level_orders import derive_orders
from fastforest.export._onnx.graph import Graph
from fastforest.export._onnx.inputs import append_orders, encode_inputs, word_inputs
from fastforest.export._onnx.scores import compute, first_best, scores
from fastforest.export._portable import PortableModel, input_names, plain_labels


def convert(portable: PortableModel, name: str, time_unit: str) -> ModelProto:
    """Return the ONNX model."""
    graph = Graph([*input_names(portable.schema), *word_inputs(portable.schema).values()])
    classes = list(map(_label_array, portable.classes))
    table = encode_inputs(portable, graph, time_unit)
    portable, orders = derive_orders(portable)
    found = scores(portable, graph, append_orders(graph, table, orders))
    link = portable.aggregation.link
    inverse = partial(link.inverse, partial(compute, graph))
    if isinstance(isolation := portable.aggregation, PathLength):
        score = inverse(graph.add("Gather", found, 0, axis=1))
        graph.output(
            "prediction", graph.add("Where", graph.add("Less", score, isolation.offset), -1, 1), np.int64
        )
        graph.output("score", score, float)
        return graph.model(name)
    if classes:
        found = inverse(found)
    if isinstance(link, Logistic):
        # The first class has a score of zero.
        found = graph.add("Pad", found, [0, 1, 0, 0])
    for output, (suffix, slots) in enumerate(portable.outputs()):
        if not classes:
            graph.output(f"prediction{suffix}", inverse(graph.add("Gather", found, output, axis=1)), float)
            continue
        labels = classes[output]
        own = graph.add("Slice", found, [slots.start], [slots.start + len(labels)], [1])
        predicted = graph.add("Gather", labels, first_best(graph, own, portable.tie_margin))
        graph.output(f"prediction{suffix}", predicted, labels.dtype)
        if isinstance(link, ClassLink):
            own = graph.add("Softmax", graph.add("Mul", own, 1 / link.temperature), axis=1)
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
