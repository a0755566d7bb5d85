"""How the command line reads files."""

import gzip
import socket
from datetime import date

import pandas as pd
import pytest
from support.commands import (
    HEADER,
    PLAY,
    ROWS,
    WEATHER,
    fit,
    fitting,
    kinds,
    predicted,
    refusal,
    succeed,
    write,
)

from fastforest import load

pytestmark = pytest.mark.usefixtures("in_empty_folder")

KINDS = {"sky": "nominal", "heat": "number", "day": "date"}
EUROPEAN = WEATHER.replace(",", ";").replace(".", ",")


def table(cells):
    """A file whose column x has these cells, and whose label changes half way down."""
    return "x,play\n" + "".join(f"{x},{'ab'[2 * i >= len(cells)]}\n" for i, x in enumerate(cells))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(WEATHER.replace(",", ";"), id="semicolons"),
        pytest.param(WEATHER.replace(",", "\t"), id="tabs"),
        pytest.param(WEATHER.replace(",", ", "), id="padded"),
        pytest.param(WEATHER.replace(",", "\u00a0,"), id="no-break spaces"),
        pytest.param("\ufeff" + WEATHER.replace("\n", "\r\n"), id="BOM and CRLF"),
        pytest.param("Weather in March\n\n" + WEATHER, id="title"),
        pytest.param("Weather,,,\n" + WEATHER, id="title row"),
        pytest.param(WEATHER.replace(",", " "), id="spaces"),
        pytest.param(f"```csv\n{WEATHER}```\n", id="code fence"),
        pytest.param(WEATHER.replace("play", "PLAY"), id="upper case"),
        pytest.param(EUROPEAN, id="decimal comma"),
    ],
)
def test_common_layouts_need_no_option(text):
    model = fit(text)
    assert kinds(model) == KINDS
    assert model.tree_.threshold[0] == 20
    assert predicted() == PLAY


@pytest.mark.parametrize(
    ("text", "named", "options"),
    [
        (WEATHER.replace(",", "::"), "--separator", "--separator ::"),
        (WEATHER.replace("sun", "sén").encode("cp1252"), "--encoding", "--encoding cp1252"),
        (WEATHER.encode("utf-16"), "--encoding", "--encoding utf-16"),
    ],
    ids=["one column", "cp1252", "utf-16"],
)
def test_a_refusal_names_the_option_that_cures_it(text, named, options):
    write(text)
    assert named in refusal(fitting())
    assert kinds(fit(text, options)) == KINDS
    assert predicted() == predicted(options)
    assert predicted()[3:] == PLAY[3:]


def test_columns_are_numbered_in_a_file_with_no_header():
    assert list(kinds(fit("\n".join(ROWS), target="column4"))) == ["column1", "column2", "column3"]
    assert predicted() == PLAY


def test_the_header_options_overrule_the_reader():
    assert list(kinds(fit("1,2\n3,4\n5,6\n", "--header", target="2"))) == ["1"]
    assert fit("a,x\nb,y\n", "--no-header", target="column2").classes_.tolist() == ["x", "y"]


def test_a_late_fraction_is_not_rounded():
    model = fit("x,play\n" + "1,a\n2,a\n" * 25_000 + "1.5,b\n")
    assert model.predict(pd.DataFrame({"x": [1, 1.5, 2]})).tolist() == ["a", "b", "a"]


@pytest.mark.parametrize(
    "labels",
    [
        ["yes", "no"],
        ["TRUE", "FALSE"],
        ["01", "1"],
        ["1.0", "+2"],
        ["a", "#b"],
        ["0.5 mg", "1.0 mg", "2.5 mg"],
    ],
)
def test_labels_stay_as_written(labels):
    fit("play,x\n" + "".join(f"{label},{i}\n" for i, label in enumerate(labels * 2)))
    assert predicted() == labels * 2


def test_a_list_of_quantiles_gets_a_column_each():
    write(WEATHER)
    succeed(fitting("--model hist-gradient-boosting --set loss=quantile quantile=[0.1,0.9]", "heat"))
    header, first, *_ = succeed("predict m.ffm t.csv").out.splitlines()
    assert (header, len(first.split(","))) == ("prediction_1,prediction_2", 2)
    assert "max_leaf_nodes" in refusal(fitting("--model hist-gradient-boosting --set num_leaves=5"))


def test_numbers_with_strays_can_be_kept_as_text():
    assert kinds(fit(table([*range(20), "many"]), "--set categorical_features=x")) == {"x": "nominal"}


def test_codes_have_levels_and_signed_numbers_do_not():
    assert fit(table(["007", "010", "123", "456"]))._fitted.schema.feature_names() == ["x", "level(x)"]
    assert fit(table(["+1", "-2", "inf", "3"]))._fitted.schema.feature_names() == ["x"]


def test_dates_that_could_be_either_way_round_are_refused():
    text = table(["01/02/2024", "01/03/2024", "01/06/2024", "01/07/2024"])
    write(text)
    assert "--date-format" in refusal(fitting())
    model = fit(text, "--date-format %m/%d/%Y")
    assert model.predict(pd.DataFrame({"x": [date(2024, 1, 3), date(2024, 1, 6)]})).tolist() == ["a", "b"]


def test_the_model_remembers_which_way_round_dates_are():
    fit(table(["01/13/2024", "02/13/2024", "11/13/2024", "12/13/2024"]))
    write("x\n01/12/2024\n12/01/2024\n2024-01-12\n")
    assert predicted() == ["a", "b", "a"]


@pytest.mark.parametrize("row", ['sun,"1,2024-03-13,no', "sun,1,2024-03-13,no,extra"])
def test_a_long_row_or_an_open_quote_is_refused_by_its_line(row):
    write("\n".join([HEADER, *ROWS[:5], row, *ROWS[5:], ""]))
    assert "line 7" in refusal(fitting())


@pytest.mark.parametrize(
    ("text", "words"),
    [("", "is empty"), (HEADER + "\n", "no rows"), ("x,x,play\n1,2,a\n", "2 columns named 'x'")],
)
def test_a_file_with_no_usable_table_is_refused(text, words):
    write(text)
    assert words in refusal(fitting())


def test_row_numbers_and_ignored_columns_are_not_learned_from():
    text = "\n".join([f",{HEADER}", *(f"{i},{row}" for i, row in enumerate(ROWS))])
    assert list(kinds(fit(text, "--ignore day"))) == ["sky", "heat"]


def test_parquet_and_gzip_are_read():
    write(gzip.compress(WEATHER.encode()), "t.csv.gz")
    pd.read_csv("t.csv.gz", parse_dates=["day"]).to_parquet("t.parquet")
    succeed(fitting(file="t.parquet"))
    assert predicted(file="t.parquet") == predicted(file="t.csv.gz") == PLAY


@pytest.mark.parametrize("name", ["t*.csv", "t?.csv", "t[1].csv", "~", "t'); --.csv", "t\\*.csv"])
def test_a_file_name_is_not_a_pattern(name):
    write("other,columns\n1,2\n", "t1.csv")
    assert "No such file" in refusal(fitting(file=f'"{name}"'))
    try:
        write(WEATHER, name)
    except OSError:
        pytest.skip("this file system does not allow the name")
    assert "Rows: 20\n" in succeed(fitting(file=f'"{name}"')).out


def test_names_and_markers_stay_text():
    name = "x\"'); DROP TABLE t;--"
    text = table([1, 2, "it's", 4]).replace("x", '"' + name.replace('"', '""') + '"')
    assert kinds(fit(text, '--missing "it\'s"')) == {name: "number"}


def test_a_url_is_refused_and_never_opened():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        assert "is a URL" in refusal(fitting(file=f"http://127.0.0.1:{server.getsockname()[1]}/t.csv"))
        with pytest.raises(BlockingIOError):
            server.accept()


def test_true_and_false_are_booleans_in_every_form_of_the_table():
    frame = pd.DataFrame({"x": [True, False] * 10, "play": ["yes", "no"] * 10})
    frame.to_parquet("t.parquet")
    model = fit(frame.to_csv(index=False))
    assert (
        predicted() == predicted(file="t.parquet") == list(model.predict(frame[["x"]])) == ["yes", "no"] * 10
    )


def test_text_in_parquet_is_taken_as_it_is_stored():
    frame = pd.DataFrame({"x": ["", "a", None, " a", "b "] * 4, "play": list("EAMSB") * 4})
    frame.to_parquet("t.parquet")
    succeed(fitting(file="t.parquet"))
    assert predicted(file="t.parquet") == list(load("m.ffm").predict(frame[["x"]])) == list("EAMSB") * 4
