"""A table is read the same from every library, and later tables are matched to it by name and value."""

import io
import subprocess
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score
from support.frames import LIBRARIES, MESSY, N, learned, messy, schema_of, without_views
from support.learners import outputs, suited, variant
from support.systems import python_command

import fastforest
from fastforest._input.containers import table

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
each_library = pytest.mark.parametrize("build", LIBRARIES.values(), ids=list(LIBRARIES))
# Short and long tables take different paths.
each_length = pytest.mark.parametrize("repeats", [1, 20])


@each_library
@each_length
def test_every_type_becomes_the_expected_floats(build, repeats):
    cells, expected = messy(repeats)
    schema, values = without_views(build(cells))
    assert_array_equal(values, expected)
    assert_array_equal(schema.encode(build(cells)), expected)
    kinds = "number number number boolean nominal nominal date datetime datetime time duration empty"
    assert [schema.column(position).kind for position in range(len(cells))] == kinds.split()
    assert schema.n_levels.tolist() == [0, 0, 0, 0, 3, 2, 0, 0, 0, 0, 0, 0]


@each_library
def test_a_row_built_alone_is_read_as_it_was_in_the_table(build):
    cells, expected = messy()
    schema = schema_of(pl.DataFrame(cells))
    for row in range(4):
        alone = build({name: [column[row]] for name, column in cells.items()})
        assert_array_equal(schema.encode(alone), expected[[row]])


@each_length
def test_lists_of_mixed_rows_and_object_arrays_are_read_like_frames(repeats):
    cells, expected = messy(repeats)
    rows = list(zip(*cells.values(), strict=True))
    for X in (rows, np.array(rows, dtype=object)):
        schema, values = without_views(X)
        assert_array_equal(values, expected)
        assert_array_equal(schema.encode(X), expected)


def test_every_library_gives_the_same_model(learner):
    cells, _ = messy(5)
    y = np.arange(20) % 4
    results = [outputs(variant(learner).fit(build(cells), y), build(cells)) for build in LIBRARIES.values()]
    for result in results:
        assert_array_equal(result, results[0])


@each_library
def test_threads_read_the_same_floats(build, monkeypatch):
    monkeypatch.setattr(table, "THREADED_CELLS", 0)
    cells, expected = messy(5)
    assert_array_equal(learned(build(cells), n_threads=3), expected)


@each_length
@pytest.mark.parametrize("blank", [None, np.nan, pd.NA, pd.NaT, np.datetime64("NaT", "s"), Decimal("NaN")])
def test_every_kind_of_blank_is_missing_in_every_type(blank, repeats):
    cells, expected = messy(repeats)
    X = pd.DataFrame(
        {name: [blank if cell is None else cell for cell in column] for name, column in cells.items()},
        dtype=object,
    )
    schema, values = without_views(X)
    assert_array_equal(values, expected)
    assert_array_equal(schema.encode(X), expected)


@each_length
@pytest.mark.parametrize("dtype", [object, float, "string", "category", "datetime64[ns]", "Int8", "boolean"])
def test_a_wholly_missing_column_may_have_any_type_in_prediction(dtype, repeats):
    schema = schema_of(pd.DataFrame(messy()[0]))
    X = pd.DataFrame({name: pd.Series([None] * repeats, dtype=dtype) for name in MESSY})
    assert np.isnan(schema.encode(X)).all()


@each_length
@pytest.mark.parametrize("other", [[1.0, 2.0], ["a", "b"]])
def test_a_column_that_was_wholly_missing_is_ignored_whatever_it_later_holds(other, repeats):
    schema = schema_of(pd.DataFrame({"note": [N, N], "other": other}))
    later = pd.DataFrame({"note": ["late", 3] * repeats, "other": other * repeats})
    assert np.isnan(schema.encode(later)[:, 0]).all()


@each_library
@each_length
def test_columns_are_matched_by_name(build, repeats):
    cells, expected = messy(repeats)
    shuffled = {"target": [[1, 2]] * 4 * repeats} | dict(reversed(cells.items()))
    assert_array_equal(schema_of(build(cells)).encode(build(shuffled)), expected)


@each_library
def test_an_absent_column_is_named(build):
    with pytest.raises(ValueError, match=r"lacks.*'b'"):
        schema_of(build({"a": [1], "b": [2]})).encode(build({"a": [1], "c": [2]}))


@pytest.mark.parametrize("X", [pd.DataFrame([[1, 2]], columns=["a", "a"]), pa.table([[1], [2]], ["a", "a"])])
def test_duplicate_names_are_named(X):
    with pytest.raises(ValueError, match=r"duplicate.*'a'"):
        learned(X)


@pytest.mark.parametrize("labels", [[0, 1], [2024, 2025], [("a", 1), ("a", 2)]], ids=str)
def test_labels_that_are_not_text_are_matched_when_shuffled(labels):
    X = pd.DataFrame([[1.0, 2.0]], columns=pd.Index(labels))
    schema = schema_of(X)
    assert schema.names is None
    for later in (X.iloc[:, ::-1], X.set_axis([7, 8], axis=1), X.to_numpy()):
        assert schema.encode(later).tolist() == [[1, 2]]


def test_an_array_given_to_a_model_of_named_columns_is_read_in_order_with_a_warning():
    schema = schema_of(pd.DataFrame({"a": ["x", "y"], "b": [1, 2]}))
    with pytest.warns(UserWarning, match="feature names"):
        assert schema.encode([["y", 5]]).tolist() == [[1, 5]]


@each_length
def test_a_column_that_mixes_numbers_and_text_is_refused_with_a_value(repeats):
    X = pd.DataFrame({"age": [None, 31, "unknown"] * repeats})
    for read in (learned, schema_of(pd.DataFrame({"age": ["old"]})).encode):
        with pytest.raises(
            ValueError, match=r"'age' mixes numbers \(31, row 1\) and text \('unknown', row 2"
        ):
            read(X)


@each_library
@each_length
@pytest.mark.parametrize(
    ("fitted", "later", "message"),
    [
        ("text", "float", r"text in fit but now holds numbers \(0.1, row 0\)"),
        ("date", "int", r"dates in fit but now holds numbers \(3, row 0\)"),
        ("int", "stamp", r"numbers in fit but now holds timestamps \(1970-01-01 01:00:00, row 1\)"),
        ("time", "duration", r"times of day in fit but now holds durations \(1 day 00:00:00, row 0\)"),
    ],
)
def test_a_column_whose_type_changed_is_refused_with_a_value(build, repeats, fitted, later, message):
    schema = schema_of(build({"x": MESSY[fitted][0]}))
    with pytest.raises(ValueError, match=f"column 'x' held {message}"):
        schema.encode(build({"x": MESSY[later][0] * repeats}))


@each_library
@pytest.mark.parametrize("cell", [[1, 2], {"a": 1}], ids=["list", "record"])
def test_a_nested_column_is_refused_by_name(build, cell):
    with pytest.raises(TypeError, match="column 'x' holds"):
        learned(build({"x": [cell, cell]}))


def test_a_lazy_frame_is_refused_with_a_hint():
    with pytest.raises(TypeError, match=r"lazy.*collect"):
        learned(pl.LazyFrame({"a": [1]}))


@pytest.mark.parametrize("name", ["pandas objects", "pandas on arrow", "polars", "arrow"])
@pytest.mark.parametrize("low", [2**60, Decimal(10**20)], ids=["integers", "decimals"])
def test_numbers_that_merge_as_floats_are_warned_of(name, low):
    with pytest.warns(UserWarning, match="column 'id'.*too close"):
        learned(LIBRARIES[name]({"id": [low, low + 1, None]}))


@each_library
def test_decimals_round_as_python_rounds_them(build):
    for size in (10**9, 10**18):
        cells = [Decimal(int(n)).scaleb(-7) for n in np.random.default_rng(0).integers(size, size=300)]
        assert learned(build({"x": cells}))[:, 0].tolist() == list(map(float, cells))


@pytest.mark.parametrize(("largest", "dtype"), [(2**24, np.float32), (2**24 + 1, np.float64)])
def test_a_frame_becomes_float32_only_if_nothing_is_lost(largest, dtype):
    values = learned(pd.DataFrame({"n": [0, largest], "text": ["a", "b"]}))
    assert values.dtype == dtype
    assert int(values[1, 0]) == largest


@each_library
def test_texts_of_every_length_that_differ_in_one_character_get_their_sorted_codes(build):
    texts = ["x" * length for length in range(70)]
    texts += [
        text[:at] + other + text[at + 1 :] for text in texts for at in range(len(text)) for other in "\0é"
    ]
    code_of = {text: code for code, text in enumerate(sorted(texts))} | {None: N}
    cells = np.random.default_rng(0).permutation([*texts, *texts, None, None]).tolist()
    # A slice of Arrow's shares the bytes before and after it.
    X = build({"x": ["before", *cells, "after"]})[1 : 1 + len(cells)]
    assert_array_equal(learned(X, categorical_features=[0])[:, 0], list(map(code_of.get, cells)))


@each_library
def test_a_column_of_empty_texts_has_one_level(build):
    assert_array_equal(learned(build({"x": ["", None, ""]}))[:, 0], [0, N, 0])


def test_arrow_encodings_are_read_as_their_values():
    text = pa.array(["b", "b", None, "a"])
    X = pa.table({"runs": pa.compute.run_end_encode(text), "views": text.cast(pa.string_view())})
    assert_array_equal(learned(X).T, [[1, 1, N, 0]] * 2)


def test_a_csv_file_goes_straight_into_cross_validation(classifier):
    rng = np.random.default_rng(0)
    lines = ["id,site,laid,mass (g),sex,note"]
    for row in range(90):
        mass, sex = rng.choice(["NA", "3750", "4100.5"]), rng.choice(["NA", "F", "M"])
        lines.append(f'N{row},"Isle, {row % 3}",2007-11-{row % 9 + 10},{mass},{sex},{"odd" * (row == 7)}')
    X = pd.read_csv(io.StringIO("\n".join(lines)))
    model = suited(classifier, max_features=None)
    assert cross_val_score(model, X.drop(columns="id"), np.arange(90) % 3, error_score="raise").min() > 0.9


@pytest.mark.parametrize(
    ("library", "build"), [("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "table")]
)
def test_each_library_works_without_the_others(library, build):
    script = f"""
import datetime, decimal, sys
class Absent:
    def find_spec(self, name, *_):
        if name in {{"pandas", "polars", "pyarrow"}} - {{"{library}"}}:
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
import {library}
from fastforest._input.schema import Schema
cells = ["a", 1, True, decimal.Decimal(1), datetime.date(1970, 1, 1), datetime.timedelta(seconds=2)]
X = {library}.{build}({{str(at): [cell, None] for at, cell in enumerate(cells)}})
schema, values = Schema.learn(X, takes_views=False)
assert values[0].tolist() == schema.encode(X)[0].tolist() == [0, 1, 1, 1, 0, 2]
"""
    subprocess.run(python_command(script), check=True, cwd=Path(fastforest.__file__).parents[1])
