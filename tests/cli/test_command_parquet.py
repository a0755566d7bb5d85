"""The command line reads a Parquet file as Python does."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.commands import fitting, kinds, predicted, refusal, succeed, write

from fastforest import DecisionTreeClassifier, load

pytestmark = pytest.mark.usefixtures("in_empty_folder")

PLAY = list("pqrs") * 3
BYTES = ["café".encode(), b"\xff", b"caf\\xC3\\xA9", None]
SIZES = pd.CategoricalDtype(["small", "medium", "unused", "large"], ordered=True)
COLUMNS = {
    "bytes": BYTES,
    "ordered": pd.Series(["large", "small", None, "medium"], dtype=SIZES),
    "zoned": pd.date_range("2025-01-01", periods=4, tz="Europe/Oslo", unit="us"),
    **{unit: np.array([1, 2, 90_000, "NaT"], f"m8[{unit}]") for unit in ("s", "ms", "us", "ns")},
}


def store(columns):
    table = pa.table({name: pa.array(cells).take([0, 1, 2, 3] * 3) for name, cells in columns.items()})
    pq.write_table(table.append_column("play", [PLAY]), "t.parquet", row_group_size=5)
    return table


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_model_is_the_same_from_either_side(kind):
    X = store({"x": COLUMNS[kind]})
    ours = DecisionTreeClassifier(random_state=0).fit(X, PLAY)
    succeed(fitting(file="t.parquet"))
    assert load("m.ffm")._fitted.schema.column(0) == ours._fitted.used_schema.column(0)
    assert predicted(file="t.parquet") == list(load("m.ffm").predict(X)) == PLAY
    ours.save("m.ffm")
    assert predicted(file="t.parquet") == PLAY


def test_names_that_differ_only_in_case():
    X = store({"a": [0, 0, 1, 1], "A": [0, 1, 0, 1], "A_1": [0, 0, 0, 0]})
    succeed(fitting(file="t.parquet"))
    assert list(kinds(load("m.ffm"))) == ["a", "A", "A_1"]
    DecisionTreeClassifier().fit(X, PLAY).save("m.ffm")
    assert predicted(file="t.parquet") == PLAY


@pytest.mark.parametrize(
    ("kind", "marker", "row"), [("bytes", "café", 0), ("ordered", "small", 1), ("s", "90000", 2)]
)
def test_markers_and_rows_without_a_target(kind, marker, row):
    X = store({"x": COLUMNS[kind]})
    succeed(fitting(f"--missing {marker} --missing s", file="t.parquet"))
    model = load("m.ffm")
    assert kinds(model) == kinds(DecisionTreeClassifier().fit(X, PLAY))
    assert model.predict(X.take(pa.array([None], pa.int64())))[0] == PLAY[row]
    assert len(set(predicted(f"--missing {marker}", "t.parquet"))) == model.get_n_leaves() > 1


def test_text_matches_a_level_that_has_spaces_around_it():
    model = DecisionTreeClassifier().fit(pd.DataFrame({"x": ["a ", "b", None]}), ["p", "q", "r"])
    model.save("m.ffm")
    pd.DataFrame({"x": ["a", "a ", "b"]}).to_parquet("t.parquet")
    assert predicted(file="t.parquet") == ["p", "p", "q"]


def test_a_file_that_is_not_parquet():
    write("x,play\n1,p\n", "t.parquet")
    assert "'t.parquet' cannot be read" in refusal(fitting(file="t.parquet"))
