"""An ONNX graph under construction."""

from collections.abc import Callable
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


def _declared(name: str, dtype: DTypeLike, shape: list[int | str] | None, doc: str = "") -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape, doc)


class Graph:
    """Nodes in the order in which they run. A name that is already an input's gets a trailing underscore."""

    def __init__(self) -> None:
        self._inputs: dict[str, ValueInfoProto] = {}
        self._outputs: list[ValueInfoProto] = []
        self._nodes: list[NodeProto] = []
        self._numbers, self._n_bytes = count(), 0

    def input(self, name: str, dtype: DTypeLike, doc: str, *widths: int) -> str:
        """Declare an input, and return its name. All inputs come before the first node."""
        name = self._unused(name)
        self._inputs[name] = _declared(name, dtype, [ROWS, *widths], doc)
        return name

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """Add a node, and return its output. An input that is not a name is a constant."""
        return self.add_many(1, operator, *inputs, **attributes)[0]

    def add_many(self, n_outputs: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Add a node that has several outputs."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        outputs = self._names(n_outputs)
        self._nodes.append(helper.make_node(operator, names, outputs, **attributes))
        self.check_room(size := self._nodes[-1].ByteSize() + 8)  # With room for the node's tag and length.
        self._n_bytes += size
        return outputs

    def scan(self, start: str, columns: str, dtypes: list[type], step: Callable[[str, str], str]) -> str:
        """Fold a matrix's columns into `start`. `step` adds the nodes for one, and has inputs of `dtypes`."""
        given, outer, self._nodes = self._names(2), self._nodes, []
        result = _declared(step(*given), dtypes[0], None)
        inputs = [_declared(name, dtype, None) for name, dtype in zip(given, dtypes, strict=True)]
        body, self._nodes = helper.make_graph(self._nodes, "step", inputs, [result]), outer
        return self.add("Scan", start, columns, body=body, num_scan_inputs=1, scan_input_axes=[1])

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
        """Make a value an output."""
        name = self._unused(name)
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(_declared(name, dtype, [ROWS, *widths]))

    def model(self, name: str) -> ModelProto:
        """Return the finished model."""
        inputs = list(self._inputs.values())
        self.check_room(sum(value.ByteSize() + 64 for value in (*inputs, *self._outputs)) + 1024)
        return helper.make_model(
            helper.make_graph(self._nodes, name, inputs, self._outputs),
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="fastforest",
        )

    def _names(self, n_names: int) -> list[str]:
        return [self._unused(f"v{next(self._numbers)}") for _ in range(n_names)]

    def _unused(self, name: str) -> str:
        while name in self._inputs:
            name += "_"
        return name
