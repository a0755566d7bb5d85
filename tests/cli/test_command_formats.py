"""A file's cells keep the types and formats that it declares, and are read as Python reads a frame's."""

import datetime as dt

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.commands import fit, fitting, kinds, predicted, refusal, succeed, write

from fastforest import DecisionTreeClassifier, load
from fastforest._cli import predict, training, workbooks
from fastforest._cli.main import make_parser

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def lines(header, rows):
    return "\n".join([header, *rows, ""])


def sheet_of(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book, book.active


def test_labels_that_would_be_one_number_stay_apart():
    labels = ["3.1", "3.10", "01", "1", "None"]
    model = fit(lines("x,play", [f"{at % 5},{labels[at % 5]}" for at in range(20)]))
    assert model.classes_.tolist() == sorted(labels)


def test_cells_that_would_be_one_number_stay_apart():
    cells = [*(f"{at}.25" for at in range(50)), "3.1", "3.10"]
    fit(lines("x,play", [f"{cell},{cell == '3.10'}" for cell in cells]))
    assert predicted() == ["False"] * 51 + ["True"]


def test_strays_are_shown_in_training_and_counted_over_a_whole_later_file(monkeypatch):
    write(
        lines("x,play", [f"{'1000 - 1285' if at % 50 == 0 else 1000 + at},{at > 150}" for at in range(300)])
    )
    assert "number, with the words '1000 - 1285'" in succeed(fitting()).out
    monkeypatch.setattr(predict, "BATCH_CELLS", 100)
    write(lines("x", [*map(str, range(100)), *["ask"] * 60]))
    (warning,) = succeed("predict m.ffm t.csv --probabilities").err.splitlines()
    assert "60 of its 160 values cannot be read so, such as 'ask' (row 101)" in warning
    fit(lines("x,play", ["1,a", "2,b"]))
    write(lines("x", [*map(str, range(50)), *["ask"] * 60]))
    assert "column 'x' held numbers" in refusal("predict m.ffm t.csv")


def test_a_stray_in_a_target_of_amounts_is_named():
    write(lines("x,play", [f"{at},{at / 3 if at else 'ask'}" for at in range(40)]))
    assert "--missing=ask" in refusal(fitting())


def test_another_column_settles_the_decimal_mark():
    write(lines("a,b,play", [f'"{at + 1},002",{at}.0,{at > 4}' for at in range(9)]))
    assert "column 'a' holds numbers such as '1,002'" in succeed(fitting()).err
    assert load("m.ffm").predict(pd.DataFrame({"a": [1002, 9002], "b": [0, 8]})).tolist() == ["False", "True"]
    assert load("m.ffm")._fitted.schema.column(0).reading.decimal == "."


def test_every_column_that_reads_two_ways_is_named_at_once():
    write(lines("a,b,c,play", [f'"{at},234",0{at}/02/2024,"{at},567",{at > 4}' for at in range(1, 9)]))
    message = refusal(fitting())
    assert all(f"Column '{name}'" in message for name in "abc")
    succeed(fitting("--decimal , --date-format %d/%m/%Y"))
    assert kinds(load("m.ffm")) == {"a": "number", "b": "date", "c": "number"}


def test_a_json_number_is_no_text():
    fit(lines("x;play", ["1,5;low", "2,5;low", "1.000,5;high"]))
    write(lines('{"x": 1.125, "id": 1.50}', ['{"x": "1.125", "id": 7}']), "t.jsonl")
    assert succeed("predict m.ffm t.jsonl --keep id").out.split() == ["id,prediction", "1.50,low", "7,high"]


@pytest.mark.parametrize("orient", ["columns", "split", "index"])
def test_json_of_whole_columns_is_refused(orient):
    pd.DataFrame({"x": [1, 2], "play": ["a", "b"]}).to_json("t.json", orient=orient)
    assert "orient='records', lines=True" in refusal(fitting(file="t.json"))


def test_a_percent_format_never_meets_a_percent_sign():
    book, sheet = sheet_of([["x", "play"], *([at / 100, at > 20] for at in range(40))])
    for (cell,) in sheet["A2:A41"]:
        cell.number_format = "0.0%"
    book.save("t.xlsx")
    fit(lines("x,play", [f"{at}.0%,{at > 20}" for at in range(40)]))
    assert "column 'x' is read as percentages" in refusal("predict m.ffm t.xlsx")
    succeed(fitting(file="t.xlsx"))
    assert "column 'x' held numbers" in refusal("predict m.ffm t.csv")


def test_a_workbooks_cells_keep_their_types_among_text():
    days = [dt.datetime(2024, 1, 1 + at) for at in range(12)]
    rows = [[1.125 + at, day, at > 5] for at, day in enumerate(days)]
    sheet_of([["x", "day", "play"], *rows, ["20,5", "25/12/2024", True], ["ask", 7, True]])[0].save("t.xlsx")
    succeed(fitting(file="t.xlsx"))
    model = load("m.ffm")
    assert kinds(model) == {"x": "number", "day": "date"}
    assert model.predict(pd.DataFrame({"x": [1.2, 12.0], "day": days[::11]})).tolist() == ["False", "True"]


def test_merged_cells_show_their_value_and_hidden_sheets_are_passed_over():
    book, sheet = sheet_of(
        [
            ["Report"],
            [],
            ["town", "play"],
            ["Oslo", "a"],
            [None, "a"],
            ["Lima", "b"],
            [None, "b"],
            [None, "c"],
        ]
    )
    for cells in "A1:B1", "A4:A5", "A6:A7":
        sheet.merge_cells(cells)
    hidden = book.create_sheet("old", 0)
    for row in ["town", "play"], ["Oslo", "z"]:
        hidden.append(row)
    hidden.sheet_state, book.active = "hidden", 1
    book.save("t.xlsx")
    succeed(fitting(file="t.xlsx"))
    assert predicted(file="t.xlsx") == list("aabbc")


@pytest.mark.parametrize("far", ["Z1048576", "XFD3", "XFD1048576"])
def test_a_far_cell_is_left_out_aloud(far):
    book, sheet = sheet_of([["x", "play"], *([at, at > 4] for at in range(9))])
    sheet[far] = "oops"
    book.save("t.xlsx")
    with pytest.warns(UserWarning, match=f"far from its table: '{far}'"):
        assert np.shape(workbooks.read_sheet("t.xlsx", None, None, ()).rows) == (10, 2)


def test_the_end_of_time_stays_in_9999():
    model = fit(lines("x,play", ["2024-01-01 10:00:00.1234567,now", "9999-12-31 23:59:59.9999999,never"]))
    assert model.predict(
        pd.DataFrame({"x": [dt.datetime(1816, 1, 1), dt.datetime(9000, 1, 1)]})
    ).tolist() == ["now", "never"]


LEVELS = ",".join(f"level{at}" for at in range(35))
ARFF = f"""% A comment.
@RELATION 'the weather'
@attribute size integer
@attribute\t'the day'\tdate "dd/MM/yyyy HH'h'"
@attribute kind {{{LEVELS}, 'it\\'s, 5%'}} % Another comment.
@attribute play {{no,yes}}
@data
0.25,'01/02/2024 10h',level3,no % After a row.
0.75\t"02/01/2024 10h"\t'it\\'s, 5%'\tyes
?, ?, ?, yes, {{7}}
{{1 '03/03/2024 00h'}}, {{0.5}}
"""


def test_arff_is_read_as_weka_specifies_it():
    write(ARFF, "t.arff")
    found = training.read_training(make_parser().parse_args(fitting(file="t.arff").split()), None, None)
    size, day, kind = (
        series.spread(series.values.astype(object), None).tolist() for series in found.X.columns
    )
    assert found.X.names == ["size", "the day", "kind"]
    np.testing.assert_array_equal(size, [0.25, 0.75, np.nan, 0])
    assert [pd.Timestamp(own, unit="s") for own in day[:2]] == [
        pd.Timestamp(f"2024-{own} 10:00") for own in ("02-01", "01-02")
    ]
    assert kind == ["level3", "it's, 5%", None, "level0"]
    succeed(fitting(file="t.arff"))
    assert load("m.ffm").tree_.weighted_n_node_samples[0] == 9.5


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("level3,no", "level99,no", "line 8: 'kind' cannot hold 'level99'"),
        ("level3,no", "level3", "line 8: it has 3 values for 4"),
        ("level3,no", "'level3,no", "line 8: 'kind' cannot hold"),
        ("size integer", "size relational", "line 3: the type of 'size'"),
        ("{1 '03", "{9 '03", "line 11: a sparse row"),
    ],
)
def test_a_fault_in_arff_is_named_with_its_line(old, new, words):
    write(ARFF.replace(old, new), "t.arff")
    assert words in refusal(fitting(file="t.arff"))


def test_a_wide_file_is_read_in_batches_of_cells(monkeypatch):
    sizes, read_csv = [], pa.csv.read_csv
    monkeypatch.setattr(training, "BATCH_CELLS", 2000)
    monkeypatch.setattr(
        pa.csv, "read_csv", lambda data, *rest: sizes.append(rest[0].block_size) or read_csv(data, *rest)
    )
    fit(
        lines(
            ",".join(["play", *(f"x{at}" for at in range(99))]),
            [",".join("01"[at % 2] * 100) for at in range(200)],
        )
    )
    assert 0 < max(sizes) < 2 * 2200


@pytest.mark.parametrize("options", ["", "--missing c"])
def test_parquet_with_string_views_and_a_missing_target(options):
    columns = {"x": ["a", "b", "c", "a"], "play": ["p", "q", "q", None]}
    try:
        pq.write_table(
            pa.table({name: pa.array(cells, pa.string_view()) for name, cells in columns.items()}),
            "t.parquet",
        )
    except pa.ArrowNotImplementedError:
        pytest.skip("This PyArrow cannot write string views.")
    succeed(fitting(options, file="t.parquet"))
    assert predicted(file="t.parquet") == list("pqqp")


@pytest.mark.parametrize("batch_cells", [120, 10**6])
@pytest.mark.parametrize(
    ("last", "n_rows"), [("Total,250", 101), ("Total,5", 101), ("Total,5050", 100), ('Total,"5,050.00"', 100)]
)
def test_a_last_row_called_total_is_predicted_unless_it_is_the_sum(monkeypatch, batch_cells, last, n_rows):
    X = pd.DataFrame({"firm": [f"f{at}" for at in range(100)], "sales": np.arange(1, 101)})
    DecisionTreeClassifier().fit(X, X["sales"] > 50).save("m.ffm")
    monkeypatch.setattr(predict, "BATCH_CELLS", batch_cells)
    write(X.to_csv(index=False) + last)
    assert len(predicted()) == n_rows
