"""One column of class labels as codes, and the matching of labels by value."""

import datetime as dt
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastforest._input import cells
from fastforest._input.cell_loops import factorize
from fastforest._input.targets.outputs import Factors, Output, as_objects, native_factors, refuse_missing
from fastforest._input.temporal import split_cell

# The most classes that one output may have.
MAX_CLASSES = 65_536
# Labels are first looked up among those of about this many rows, which usually avoids a full sort.
SAMPLED_ROWS = 1024

_ZERO_FRACTION = re.compile(r"(-?[0-9]+)\.0+")

Labels = NDArray[Any]
Codes = NDArray[np.int32]


def encode_labels(output: Output, allow_fractions: bool = False) -> tuple[Labels, Codes]:
    """Return a column's sorted classes, and each row's index among them.

    Floats that are not whole are taken for a regression target and refused, unless they are the levels
    of a category or `allow_fractions` is true.
    """
    found = present_labels(output)
    if not isinstance(found, Factors):
        return _merged_spellings(*_encode_array(found, output.where, allow_fractions))
    distinct = _narrowed(found.distinct) if found.distinct.dtype.kind == "O" else found.distinct
    classes, positions = _encode_array(distinct, output.where, allow_fractions or found.is_category)
    if not found.is_category:
        classes, positions = _merged_spellings(classes, positions)
    return classes, positions[found.codes]


def present_labels(output: Output) -> Labels | Factors:
    """Return a column with no missing label: as an array if NumPy can sort it, and otherwise as factors."""
    factors = native_factors(output)
    if factors is None:
        labels = np.asarray(output.column)
        if labels.dtype.kind not in "OT":
            if labels.dtype.kind in "fmM":
                refuse_missing(np.isnan(labels), output.where)
            return labels
        try:
            distinct, codes = factorize(labels.tolist())
        except TypeError as error:
            raise _unknown_type(labels.tolist(), output.where) from error
        factors = Factors(as_objects(distinct), codes)
    if factors.distinct.dtype.kind == "O":
        missing = np.array([cells.is_missing(label) for label in factors.distinct.tolist()])
    else:
        missing = factors.distinct != factors.distinct  # NaN or NaT.
    if missing.any():
        refuse_missing(missing[factors.codes], output.where)
    return factors


def find_labels(labels: Labels, classes: Labels) -> Codes:
    """Return each label's index among `classes`, or -1 if it is not one of them."""
    index = {key: code for code, key in enumerate(map(label_key, label_list(classes)))}
    if classes.dtype.kind in "OUT":
        index = {_plain_spelling(key): code for key, code in index.items()} | index
    keys = map(label_key, label_list(labels))
    return np.array([index.get(key, index.get(_plain_spelling(key), -1)) for key in keys], dtype=np.int32)


def label_list(labels: Labels) -> list[Any]:
    """Return labels as a list. Unlike `tolist`, this never turns a time into an integer."""
    return list(labels) if labels.dtype.kind in "mM" else labels.tolist()


def label_key(label: Any) -> object:
    """Return a key that is equal for equal labels, whatever their libraries and units of time."""
    if isinstance(label, np.datetime64 | np.timedelta64):
        is_time = np.can_cast(label.dtype, f"{label.dtype.kind}8[ns]")  # A duration of months is not.
    else:
        is_time = isinstance(label, dt.date | dt.timedelta) and getattr(label, "tzinfo", None) is None
    return (isinstance(label, dt.timedelta | np.timedelta64), split_cell(label, "y")) if is_time else label


def label_table(classes: Sequence[Labels], codes: NDArray[np.intp]) -> Labels:
    """Return the labels of several outputs' codes, in a type that changes none of them."""
    table = np.empty(codes.shape, dtype=_common_type(classes))
    for output, labels in enumerate(classes):
        exact = as_objects(label_list(labels)) if table.dtype == object else labels
        table[:, output] = exact[codes[:, output]]
    return table


def _plain_spelling(label: Any) -> Any:
    """Return a label without the spaces around it, and "1.0" as "1"."""
    if not isinstance(label, str):
        return label
    found = _ZERO_FRACTION.fullmatch(label := label.strip())
    return found[1] if found else label


def _merged_spellings(classes: Labels, codes: Codes) -> tuple[Labels, Codes]:
    """Make one class of the labels that have one `_plain_spelling`, under the shortest."""
    if classes.dtype.kind not in "OUT":
        return classes, codes
    labels = classes.tolist()
    distinct, merged = factorize(list(map(_plain_spelling, labels)))
    if len(distinct) == len(classes):
        return classes, codes
    by_length = np.argsort([len(str(label)) for label in labels], kind="stable")
    shortest = by_length[np.unique(merged[by_length], return_index=True)[1]]
    return classes[np.sort(shortest)], shortest.argsort().argsort().astype(np.int32)[merged[codes]]


def _common_type(classes: Sequence[Labels]) -> np.dtype[Any]:
    dtypes = {labels.dtype for labels in classes}
    kinds = {dtype.kind for dtype in dtypes}
    if len(dtypes) == 1 or kinds in ({"U"}, {"S"}):
        return np.result_type(*dtypes)
    if kinds <= set(cells.NUMERIC_KINDS):
        common = np.result_type(*dtypes)
        if all(labels.astype(common).tolist() == labels.tolist() for labels in classes):
            return common
    return np.dtype(object)


def _narrowed(objects: Labels) -> Labels:
    """Return objects in a NumPy type if one holds them exactly: scikit-learn's metrics refuse objects."""
    labels = objects.tolist()
    types = set(map(type, labels))
    if types in ({np.datetime64}, {np.timedelta64}):
        return np.array(labels)
    labels = [label.item() if _has_python_type(label) else label for label in labels]
    if all(isinstance(label, int | float) for label in labels):
        numbers = np.array(objects.tolist())
        if numbers.tolist() == labels:
            return numbers
    return as_objects(labels)


def _has_python_type(label: object) -> bool:
    return isinstance(label, np.generic) and label.dtype.kind not in "mM"


def _encode_array(labels: Labels, where: str, allow_fractions: bool) -> tuple[Labels, Codes]:
    kind = labels.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: {where} is complex. Use integers or text as labels.")
    if kind == "f" and not allow_fractions and (odd := (labels != np.floor(labels)) | np.isinf(labels)).any():
        raise ValueError(
            f"Unknown label type: {where} looks continuous (it holds {labels[odd.argmax()]}), but a "
            "classifier needs classes. Use a regressor, or make the labels integers, text or a category."
        )
    if kind == "O":
        _check_count(len(labels), where)  # Objects are already distinct, and slow to sort.
    try:
        classes, codes = _search(labels)
    except TypeError as error:
        raise _unknown_type(labels.tolist(), where) from error
    _check_count(len(classes), where)
    return classes, codes


def _search(labels: Labels) -> tuple[Labels, Codes]:
    classes = np.unique(labels[:: len(labels) // SAMPLED_ROWS + 1])
    codes = classes.searchsorted(labels)
    unseen = labels[classes.take(codes, mode="clip") != labels]
    if len(unseen):
        classes = np.union1d(classes, unseen)
        codes = classes.searchsorted(labels)
    return classes.astype(classes.dtype.newbyteorder("="), copy=False), codes.astype(np.int32)


def _check_count(n_classes: int, where: str) -> None:
    if n_classes > MAX_CLASSES:
        raise ValueError(
            f"{where} has more than {MAX_CLASSES:,} distinct labels, the limit on classes. If it is a "
            "continuous quantity, use a regressor. Otherwise merge its rare classes."
        )


def _unknown_type(labels: list[Any], where: str) -> ValueError:
    types = sorted({type(label).__name__ for label in labels})
    return ValueError(
        f"Unknown label type: the labels in {where} ({', '.join(types)}) cannot be put in order. "
        "Make them single values of one type, such as all numbers or all text."
    )
