"""Schemas and labels survive being written as plain values, and damaged ones are refused."""

import copy
import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support.frames import messy, schema_of

from fastforest._input.schema import Schema
from fastforest._storage.labels import labels_from_state, labels_to_state
from fastforest._storage.schema import schema_from_state, schema_to_state

OBJECTS = [
    *(True, 2**70, -0.1, float("inf"), "é", b"\0\xff", Decimal("1.10"), Fraction(1, 3), UUID(int=7)),
    *(date(2024, 2, 29), time(1, 2, 3, 4), time(1, tzinfo=UTC), timedelta(-1, 2, 3), datetime(2024, 1, 1)),
    datetime(2024, 7, 1, tzinfo=ZoneInfo("Europe/Paris")),
    *(np.datetime64(5, "ns"), np.timedelta64(5, "D"), pd.Timedelta(1), pd.Period("2024Q1")),
    *(pd.Timestamp(1), pd.Timestamp(1, tz="Asia/Tokyo"), pd.Interval(0, 5), pd.Interval(0.5, 1.5, "left")),
]
LABELS = [
    *(np.array([0, 1], dtype) for dtype in (bool, np.int8, np.uint64, np.float32, "M8[D]", "m8[ns]")),
    np.array(["", "é", "a\0b"]),
    np.array([b"", b"\xff"]),
    np.array(["", "a\0", "\ud800"], dtype=object),
    np.array(OBJECTS, dtype=object),
    *([np.array(["a", "é"], dtype="T")] if hasattr(np.dtypes, "StringDType") else []),
]
JUNK = [None, True, -1, 0, 3, 2**70, 0.5, "", "text", "nominal", "datetime", "array", "objects", [], [[]], {}]
JUNK += [np.array([]), np.array([np.nan]), np.array([3, 3]), np.zeros((2, 2)), np.array([255], np.uint8)]


def through_json(state):
    arrays = []

    def set_aside(array):
        assert array.dtype.kind in "biufmM"
        arrays.append(array)
        return {"array": len(arrays) - 1}

    text = json.dumps(state, default=set_aside, allow_nan=False)
    return json.loads(text, object_hook=lambda found: arrays[found["array"]] if "array" in found else found)


def rich_table():
    X = pd.DataFrame(messy()[0])
    X["size"] = pd.Categorical(["s", "l", "s", None], ["s", "m", "l"], ordered=True)
    X["nanos"] = (17 * 10**17 + np.arange(4)).astype("M8[ns]")
    X["wide"] = pd.Series([2**70, 0.5, np.inf, 1], dtype=object)
    return X


def places(state):
    for key in state if isinstance(state, dict) else range(len(state)):
        yield state, key
        if isinstance(state[key], dict | list):
            yield from places(state[key])


def damaged_copies(state, n_copies):
    rng = np.random.default_rng(0)
    for _ in range(n_copies):
        damaged = copy.deepcopy(state)
        spots = list(places(damaged))
        holder, key = spots[rng.integers(len(spots))]
        if rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = JUNK[rng.integers(len(JUNK))]
        yield damaged


@pytest.mark.parametrize("marks", [["wide"], list(range(15))], ids=["by type", "all levels"])
def test_a_restored_schema_reads_tables_as_before(marks):
    schema, values = Schema.learn(rich_table(), marks)
    restored = schema_from_state(through_json(schema_to_state(schema)))
    assert restored == schema
    assert_array_equal(restored.encode(rich_table()), values)


def test_the_state_of_a_wide_numeric_table_is_small():
    state = schema_to_state(schema_of(np.zeros((1, 50_000))))
    assert state == {"n_columns": 50_000, "names": None, "labels": None, "columns": []}


@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: str(labels.dtype))
def test_labels_come_back_with_their_types(labels):
    restored = labels_from_state(through_json(labels_to_state(labels)))
    assert restored.dtype == labels.dtype
    assert list(map(repr, restored)) == list(map(repr, labels))


def test_a_label_that_only_pickle_could_store_is_refused():
    with pytest.raises(TypeError, match="frozenset"):
        labels_to_state(np.array([frozenset()]))


@pytest.mark.filterwarnings("ignore:The truth value of an empty array")  # an error from NumPy 2.2
def test_a_damaged_schema_is_refused_or_works():
    state = schema_to_state(schema_of(rich_table(), categorical_features=["wide", "date", "bool", "float"]))
    for damaged in [*JUNK, *damaged_copies(state, 1500)]:
        try:
            schema = schema_from_state(damaged)
        except ValueError:
            continue
        assert schema_from_state(schema_to_state(schema)) == schema
        for column in schema.described.values():
            assert isinstance(column.text_at(0.5), str)


@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: str(labels.dtype))
def test_damaged_labels_are_refused_or_are_an_array(labels):
    for damaged in damaged_copies(labels_to_state(labels), 1000 if len(labels) > 5 else 100):
        try:
            restored = labels_from_state(damaged)
        except ValueError:
            continue
        assert restored.ndim == 1
