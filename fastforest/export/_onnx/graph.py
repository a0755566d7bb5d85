"""An ONNX graph under construction."""

from collections.abc import Iterable
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

ML = "ai.onnx.ml"
# The first opsets with TreeEnsemble, and the file version that came with them.
OPSETS = {"": 21, ML: 5}
IR_VERSION = 10
# Protocol buffers hold no more.
MAX_BYTES = 2**31 - 1
ROWS = "n_rows"


def tensor(values: ArrayLike, dtype: DTypeLike | None = None) -> TensorProto:
    """Return an array as a tensor. Objects are strings."""
    return numpy_helper.from_array(np.asarray(values, dtype))


def value_info(name: str, dtype: DTypeLike, shape: list[int | str | None], doc: str = "") -> ValueInfoProto:
    """Return the declaration of an input or an output."""
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape, doc)


class Graph:
    """Nodes in the order in which they run. Values are named, never with one of the `reserved` names."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self.inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._nodes: list[NodeProto] = []
        self._reserved, self._numbers, self._n_bytes = set(reserved), count(), 0

    def name(self) -> str:
        """Return a new name."""
        return self._unreserved(f"v{next(self._numbers)}")

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its output. An input that is not a name is a constant."""
        return self.add_many(1, operator, *inputs, **attributes)[0]

    def add_many(self, n_outputs: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Add a node that has several outputs."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        outputs = [self.name() for _ in range(n_outputs)]
        self._nodes.append(helper.make_node(operator, names, outputs, **attributes))
        self.check_room(size := self._nodes[-1].ByteSize() + 8)  # With room for the node's tag and length.
        self._n_bytes += size
        return outputs

    def calculate(self, operator: str, value: str, operand: ArrayLike) -> str:
        """Add, subtract, multiply or divide by a float64 constant, in a way that no optimiser rounds.

        ONNX Runtime reads a constant of one element as float32, and drops the node if that is 0 or 1. So
        the constant is given twice, along a new axis.
        """
        twice = np.stack([operand, operand], axis=-1)
        return self.add("Gather", self.add(operator, self.add("Unsqueeze", value, [-1]), twice), 0, axis=-1)

    def constant(self, values: ArrayLike) -> str:
        """Add a constant. Python's integers are int64, and its floats are float64."""
        self.check_room(np.asarray(values).nbytes)
        return self.add("Constant", value=tensor(values))

    def check_room(self, n_bytes: int) -> None:
        """Refuse to grow past what a file can hold."""
        if self._n_bytes + n_bytes > MAX_BYTES:
            raise ValueError(
                f"This model needs more than {MAX_BYTES:,} bytes, the most that an ONNX file holds. "
                "Fit fewer or smaller trees."
            )

    def output(self, name: str, value: str, dtype: DTypeLike, *widths: int) -> None:
        """Make a value an output. If an input has its name, it gets an underscore at the end."""
        name = self._unreserved(name)
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(value_info(name, dtype, [ROWS, *widths]))

    def model(self, name: str) -> ModelProto:
        """Return the finished model."""
        self.check_room(sum(value.ByteSize() + 64 for value in (*self.inputs, *self._outputs)) + 1024)
        return helper.make_model(
            helper.make_graph(self._nodes, name, self.inputs, self._outputs),
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="fastforest",
        )

    def _unreserved(self, name: str) -> str:
        while name in self._reserved:
            name += "_"
        return name
