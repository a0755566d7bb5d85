"""A fitted model as an ONNX graph. The onnx package is imported only then."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from fastforest._input.temporal import TICKS_PER_SECOND
from fastforest.export._portable import read_portable
from fastforest.export._readable_tree import documented_export

if TYPE_CHECKING:
    from onnx import ModelProto


@documented_export
def to_onnx(model: Any, *, time_unit: str = "ns", threshold: float | None = None) -> "ModelProto":
    """Convert a fitted model to ONNX, in float64, with the encoding of its columns.

    A model fitted on a frame has an input of shape (n_rows,) for each column, under the column's name.
    One fitted on an array has one input, ``X``, unless its columns differ in type. Numbers and booleans are
    float64, with NaN for a missing value. Text is a string, and any that is not a level is missing. Dates
    and times are int64, as NumPy holds them. Each input's `doc_string` says what it takes.

    The graph computes a column's views. Whole numbers that came as text are a string. Other numbers and dates
    that came as text are typed, and if they had words or several units, ``word(name)`` takes their text.
    A spelling that the graph cannot read makes the run fail.

    {parameters}
    time_unit : {"ns", "us", "ms", "s"}, default="ns"
        What the inputs for dates, timestamps, times of day and durations count.

    Returns
    -------
    onnx.ModelProto
        Its outputs are ``prediction`` and, for a classifier, ``probabilities``. With several outputs, they
        are ``prediction_0``, ``probabilities_0`` and so on. An isolation forest also has ``score``, which is
        `score_samples`. It needs opset 5 of ``ai.onnx.ml``.
        Use ONNX Runtime 1.24 or later: 1.23 gives wrong answers for C4.5 trees.

    Raises
    ------
    ValueError
        If the model is too large, has a name, level or class that ONNX cannot hold, has members or an `init`
        that are not trees, or cannot take the threshold. The message says which.

    Examples
    --------
    >>> from onnxruntime import InferenceSession
    >>> from fastforest import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([[1], [2]], ["low", "high"])
    >>> session = InferenceSession(to_onnx(tree).SerializeToString())
    >>> session.run(["prediction"], {"X": [[1.5], [1.6]]})[0].tolist()
    ['low', 'high']
    """
    portable = read_portable(model, threshold)
    if not (isinstance(time_unit, str) and time_unit in TICKS_PER_SECOND):
        units = ", ".join(map(repr, TICKS_PER_SECOND))
        raise ValueError(f"time_unit must be one of {units}, but is {time_unit!r}.")
    if find_spec("onnx") is None:
        raise ImportError('to_onnx needs onnx. In a clone of fastforest, run: pip install ".[onnx]"')
    from fastforest.export._onnx.predictions import convert

    return convert(portable, type(model).__name__, time_unit)
