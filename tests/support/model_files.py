"""Model files taken apart and put together as docs/file-format.md says, without the package's own code."""

import json
import struct
from zlib import crc32

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal, assert_equal
from sklearn.base import is_classifier

from support.learners import outputs
from support.tables import built_once
from support.trees import ABSENT, bits, trees_of

SIGNATURE = b"\x89FFM\r\n\x1a\n"
HEADER_BYTES = 36


def take_apart(data):
    """A file's blobs and its manifest."""
    (n_blob_bytes,) = struct.unpack_from("<Q", data, 12)
    body = data[HEADER_BYTES:]
    return bytearray(body[:n_blob_bytes]), json.loads(body[n_blob_bytes:])


def put_together(blobs, manifest, version=1):
    """A file with the right lengths and checksums. The manifest may be bytes already."""
    text = manifest if isinstance(manifest, bytes) else json.dumps(manifest).encode()
    fields = struct.pack("<8sIQQI", SIGNATURE, version, len(blobs), len(text), crc32(blobs + text))
    return fields + struct.pack("<I", crc32(fields)) + blobs + text


def add_array(blobs, array):
    """Append an array of numbers as raw planes, and return its entry for the manifest."""
    planes = array.reshape(-1).view(np.uint8).reshape(-1, array.itemsize).T
    blob = b"\0" + b"".join(b"\0" + plane.tobytes() for plane in planes if array.size)
    blobs += blob
    return {"$array": [array.dtype.str, list(array.shape), [len(blobs) - len(blob), len(blob)]]}


def read_array(blobs, entry):
    """The array of numbers that an entry of the manifest stands for."""
    dtype, shape, (offset, length) = entry["$array"]
    source = iter(blobs[offset : offset + length])

    def bitmap(count):
        packed = [next(source) for _ in range((count + 7) // 8)]
        return [packed[i // 8] >> i % 8 & 1 for i in range(count)]

    flags, count = next(source), int(np.prod(shape))
    present = np.array(bitmap(count) if flags & 1 else [1] * count, bool)
    stored = np.dtype("<u4" if flags & 2 else dtype)
    planes = np.zeros((stored.itemsize, present.sum()), np.uint8)
    for plane in planes if present.any() else []:
        form = next(source)
        usual = next(source) if form else None
        listed = bitmap(len(plane)) if form == 2 else [form == 0] * len(plane)
        plane[:] = [next(source) if is_listed else usual for is_listed in listed]
    array = np.zeros(count, stored)
    array[present] = np.frombuffer(planes.T.tobytes(), stored)
    return array.astype(dtype).reshape(shape)


@built_once
def messy_frame(n_rows=120, start=0):
    """A column of each kind, with gaps. It is plain arithmetic, so it is the same in every release."""
    i = np.arange(start, start + n_rows)
    sizes = pd.CategoricalDtype(["small", "medium", "large"], ordered=True)
    frame = pd.DataFrame(
        {
            "number": i * 37 % 101 / 7,
            "count": pd.array(i * 5 % 13, dtype="Int64"),
            "flag": pd.array(i % 4 == 1, dtype="boolean"),
            'a"b <é>': np.array(["Oslo", "Łódź", "東京", "", "x'); --"], object)[i * 3 % 5],
            "kind": pd.Categorical(i * 11 % 7 * 10),
            "size": pd.Categorical.from_codes(i * 2 % 3, dtype=sizes),
            "day": pd.to_datetime(19_000 + i * 17 % 53, unit="D", utc=True),
            "wait": pd.to_timedelta(i * 29 % 31, unit="s"),
        }
    )
    return frame.mask((i[:, None] * 7 + np.arange(frame.shape[1]) * 3) % 19 == 0)


def messy_target(learner, n_rows=120, n_outputs=1):
    """Labels or numbers that lean on the columns of `messy_frame`."""
    i = np.arange(n_rows)
    score = np.isin(i * 3 % 5, [0, 3]) * 2 + (i * 11 % 7 % 2) + i * 37 % 101 / 64 + (i * 17 % 53 > 30)
    columns = [score, i * 2 % 3 + i * 29 % 31 / 32][:n_outputs]
    if hasattr(learner, "predict_survival_function"):
        return np.column_stack([i % 3 > 0, score])
    if is_classifier(learner):
        columns = [np.array(["no", "sí", "maybe"])[column.astype(int) % 3] for column in columns]
    return columns[0] if n_outputs == 1 else np.column_stack(columns)


def fitted_attributes(model):
    """Each public fitted attribute that the model has, apart from those that hold trees."""
    names = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    names = set(names) - {"tree_", "estimator_", "estimators_", "init_"}
    return {name: value for name in names if (value := getattr(model, name, ABSENT)) is not ABSENT}


def assert_same_model(restored, model, X):
    assert type(restored) is type(model)
    assert_equal(restored.get_params(), model.get_params())
    assert_equal(fitted_attributes(restored), fitted_attributes(model))
    assert list(map(bits, trees_of(restored))) == list(map(bits, trees_of(model)))
    assert_equal(outputs(restored, X), outputs(model, X))
    assert_array_equal(restored.predict(X), model.predict(X), strict=True)
