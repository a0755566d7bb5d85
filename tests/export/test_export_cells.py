"""Whatever a cell holds, and whatever its column's type, an export gives `predict`'s answer or stops."""

import pickle
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support.runtimes import assert_same
from support.spellings import DATES, KINDS, STRAYS, frame, with_strays, written
from support.systems import python_command

from fastforest import DecisionTreeRegressor
from fastforest.export import export_text, to_onnx

pytestmark = pytest.mark.filterwarnings("ignore:.*(cannot be read so|never saw|time zone)")


def memorised(X):
    """A tree that gives each row of X an answer of its own."""
    return DecisionTreeRegressor(random_state=0).fit(X, np.random.default_rng(0).permutation(len(X)))


def prepared(runtime, model, session=None):
    """A function from a frame to the export's predictions, or to None if it stops and says why."""
    session = session or runtime.session(model)

    def run(X):
        try:
            found = runtime.feed(session, X)
        except Exception as error:
            if "fastforest: " not in str(error):
                raise
            return None
        return np.asarray(found["prediction"])

    return run


def assert_same_or_stops(run, model, cells):
    """Run the cells together or, if that stops, one by one. Return those at which it stopped."""
    if (found := run(frame(cells))) is not None:
        assert_array_equal(found, [model.predict(frame([cell]))[0] for cell in cells], err_msg=str(cells))
        return []
    return cells if len(cells) == 1 else [cell for cell in cells if assert_same_or_stops(run, model, [cell])]


@pytest.mark.parametrize("kind", KINDS)
def test_any_text_gives_the_same_answer_or_stops(runtime, kind):
    texts, is_changed = with_strays(written(kind, 60, 0).texts, 2, KINDS.index(kind))
    model = memorised(frame([*texts, None]))
    session = runtime.session(model)
    if runtime.dialect == "onnx" and session.get_inputs()[0].type != "tensor(string)":
        with pytest.raises(Exception, match="Unexpected input data type"):
            session.run(None, {own.name: np.array(texts, object) for own in session.get_inputs()})
        return
    run, random = prepared(runtime, model, session), np.random.default_rng(KINDS.index(kind))
    usual = [*np.array(texts)[~is_changed].tolist(), *written(kind, 30, 1).texts]
    if kind != "sas":
        assert_array_equal(run(frame(usual)), model.predict(frame(usual)))
    strays = [text for text in STRAYS if kind in DATES or "2024" not in text]
    assert_same_or_stops(run, model, random.choice(strays, 4 if runtime.dialect == "duckdb" else 8).tolist())


@pytest.mark.parametrize(
    ("form", "cells"),
    [
        ("{}:30", ["02:30  PM", "07:30 P M", "\xa012:30", "2:30 PM", "12:30 :PM"]),
        ("{} m2", ["9 -m2", "\N{EN DASH}9 m2", "(9 m2)", "(9) m2"]),
        ("{} km", ["\N{EN DASH}9 km", "9 km-", "(9 km)", "(9) km", "9-"]),
        ("({} reviews)", ["(9 reviews)", "(1 review)", "9 reviews", "(9)", "9"]),
        ("{}%", ["(9)%", "(9%)", "9\N{EN DASH}", "0"]),
    ],
)
def test_signs_and_spaces_give_the_same_answer_or_stop(runtime, form, cells):
    model = memorised(frame([*map(form.format, range(1, 20)), None]))
    session = runtime.session(model)
    if runtime.dialect != "onnx" or session.get_inputs()[0].type == "tensor(string)":
        run = prepared(runtime, model, session)
        assert assert_same_or_stops(run, model, [form.format(9)]) == []
        assert_same_or_stops(run, model, cells)


def test_a_duration_in_text_stops_the_query_with_its_column(database):
    assert prepared(database, memorised(frame(["15h 56m", "2h"])))(frame(["15h 56m"])) is None


def test_levels_are_matched_in_any_case_and_spacing(runtime):
    model = memorised(frame(["New York", "Umeå", "pa", "PA", None]))
    assert_same(runtime, model, frame([" new york ", "NEWYORK", "UMEÅ", "pa", "PA", "Pa", "Oslo", " ", None]))
    assert assert_same_or_stops(prepared(runtime, model), model, ["new\tyork"]) == ["new\tyork"] * (
        runtime.dialect == "onnx"
    )


def test_yes_and_no_match_the_booleans_that_a_database_makes_of_them(database):
    model = memorised(frame(["yes", "no", None]))
    for cells in [True, False, None], [1, 0, None]:
        assert_array_equal(
            database.run(model, frame(cells))["prediction"], model.predict(frame(["yes", "no", None]))
        )


@pytest.mark.parametrize(
    ("levels", "cells", "stops"),
    [
        (["7", "8"], [7, 8, 9], False),
        (["007", "008"], [7], True),
        (["1.1", "1.10"], [1.1], True),
        (["01/02/2024", "03/04/2024"], pd.to_datetime(["2024-02-01"]).date, True),
        (["low", "high"], [0, 1], True),
    ],
)
def test_a_typed_cell_is_not_taken_for_an_unseen_level(database, levels, cells, stops):
    if database.dialect == "sqlite" and "/" in levels[0]:
        cells = [20240201]
    model = memorised(frame([*levels, None]).astype("category"))
    found = prepared(database, model)(frame(cells))
    assert found is None if stops else found.tolist() == model.predict(frame(map(str, cells))).tolist()


@pytest.mark.parametrize("cell", ["12-", "US$12", "(12)", "12 €"])
def test_an_amount_among_words_is_not_missing(runtime, cell):
    model = memorised(frame([*map(str, range(-20, 20)), "none given"]))
    assert assert_same_or_stops(prepared(runtime, model), model, ["none given", "new", cell]) in ([], [cell])


@pytest.mark.parametrize(
    "fitted",
    [[1.5, 12.0, 1500.0, None], [True, False, None], pd.to_datetime(["2024-01-01", "2024-12-01", None])],
)
def test_text_for_a_column_that_was_typed(database, fitted):
    model = memorised(pd.DataFrame({"x": pd.array(fitted)}))
    session = database.session(model)
    for cell in "12", "$12", "1_2", "0x10", "1e3", "yes", " No", "NA", "11 Aug 2024", "2024-08-11":
        try:
            found = database.feed(session, frame([cell]))["prediction"]
        except Exception as error:
            found = (
                None
                if type(error).__module__.lstrip("_").startswith(("sqlite3", "duckdb", "psycopg"))
                else error
            )
        assert found is None or found == model.predict(frame([cell])).tolist(), cell


def test_units_are_levels(runtime):
    X = frame([f"{size}{unit}" for size in (1.5, 2.5, 3.5) for unit in (" MB", "GB", "")])
    model, later = memorised(X), frame([*X["x"], "2 GB", "ask", None])
    given = later.assign(
        **{"x": pd.to_numeric(later["x"].str.rstrip(" MGB"), errors="coerce"), "word(x)": later["x"]}
    )
    found = runtime.run(model, given if runtime.dialect == "onnx" else later)["prediction"]
    assert_array_equal(found, model.predict(later))


def test_the_day_of_the_month(runtime):
    days = pd.Series(pd.date_range("1967-01-01", "1972-12-31"))
    model = DecisionTreeRegressor().fit(days.to_frame("x"), days.dt.day)
    later = pd.Series([day for year in (1900, 2000) for day in pd.date_range(f"{year}", f"{year + 1}-01-02")])
    assert_array_equal(runtime.run(model, later.to_frame("x"))["prediction"], later.dt.day)


def typed_as(database, model, kind, literals):
    database.connection.execute("DROP TABLE IF EXISTS data")
    rows = ", ".join(f"({at}, CAST('{literal}' AS {kind}))" for at, literal in enumerate(literals))
    database.connection.execute(f'CREATE TABLE data AS SELECT * FROM (VALUES {rows}) AS given("row id", x)')
    return database.score(model)["prediction"]


@pytest.mark.parametrize("fitted", [[1.5, 12.25, 1500.0], ["1,5", "12,25", "1.500"]], ids=["typed", "text"])
def test_postgresqls_domains_and_money_have_their_values(start, fitted):
    database, model = start("postgresql"), DecisionTreeRegressor().fit(frame(fitted), [0, 1, 2])
    database.connection.execute("DROP DOMAIN IF EXISTS price CASCADE; CREATE DOMAIN price AS numeric(9, 3)")
    for kind in "price", "money", "real":
        assert typed_as(database, model, kind, ["1.5", "12.25", "1500"]) == [0, 1, 2]


@pytest.mark.parametrize("name", ["duckdb", "postgresql"])
@pytest.mark.parametrize("write", [pd.to_datetime, list], ids=["typed", "text"])
def test_infinite_dates_are_the_earliest_and_the_latest(start, name, write):
    days = pd.Series(pd.date_range("2024-01-01", periods=140))
    model = DecisionTreeRegressor().fit(
        pd.DataFrame({"x": write(days.astype(str))}), 100 * (days.index // 50) + (days.dt.day_of_week > 4)
    )
    for kind in "date", "timestamp", "timestamptz":
        assert [found // 100 for found in typed_as(start(name), model, kind, ["-infinity", "infinity"])] == [
            0,
            2,
        ]


def test_an_onnx_file_with_units_is_the_same_in_every_process(monkeypatch):
    tree = memorised(frame([f"{size} {unit}" for size in (1.5, 2.5) for unit in ("kB", "MB", "GB", "TB")]))
    assert "unit(" in export_text(tree)
    script = (
        "import pickle, sys; from fastforest.export import to_onnx; "
        "sys.stdout.buffer.write(to_onnx(pickle.load(sys.stdin.buffer)).SerializeToString())"
    )
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    written = subprocess.check_output(python_command(script), input=pickle.dumps(tree), timeout=120)
    assert written == to_onnx(tree).SerializeToString()
