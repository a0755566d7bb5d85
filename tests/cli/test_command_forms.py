"""One table, as many programs and people save it, gives one model."""

import json
import re
import unicodedata
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.commands import fit, fitting, kinds, predicted, refusal, succeed, write

from fastforest import DecisionTreeClassifier, load
from fastforest._cli import predict, training
from fastforest._cli.columns import _plain_numbers
from fastforest._input.series import Series
from fastforest._input.text.parsing import parse
from fastforest._input.text.reading import TYPED
from fastforest.export import export_text

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def orders():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "town": rng.choice(["Umeå", "La Paz", "Cork"], 40),
            "sent": np.datetime64("2023-01-01") + rng.integers(700, size=40).astype("m8[D]"),
            "price": rng.uniform(50, 3000, 40).round(2),
            "share": np.where(np.arange(40) % 9 == 4, np.nan, rng.uniform(1, 30, 40).round(1)),
            "play": rng.choice(["yes", "no"], 40),
            "remark": rng.choice(["seen", None], 40),
        }
    )


FRAME = orders()


def saved(frame=FRAME, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def spelled(**formats):
    return FRAME.assign(
        **{name: FRAME[name].map(f.format, na_action="ignore") for name, f in formats.items()}
    )


CLEAN = saved()
LINES = CLEAN.splitlines()
GERMAN = FRAME.assign(price=[f"{price:,}".translate(str.maketrans(",.", ".,")) for price in FRAME["price"]])
ARFF = """% Orders
@relation orders
@attribute town {'La Paz',Cork,Umeå}
@attribute sent date "yyyy-MM-dd"
@attribute price real
@attribute share real
@attribute play {yes,no}
@attribute remark string
@data
"""
FORMS = {
    "titles.csv": 'Orders,,,,,\n"Made on","2024-01-02",\n\n' + CLEAN,
    "comments.csv": "# Orders, by town\n" + "\n".join([*LINES[:9], "# moved", *LINES[9:]]),
    "empty rows.csv": "\n".join([*LINES[:9], ",,,,,", "", "  ", *LINES[9:], ",,,,,"]),
    "short rows.csv": CLEAN.replace(",\n", "\n"),
    "trailing commas.csv": "\n".join([LINES[0], *(f"{line}," for line in LINES[1:])]),
    "line ends.csv": "".join(line + ("\n", "\r\n", "\r")[at % 3] for at, line in enumerate(LINES)),
    "two headers.csv": "\n".join([*LINES[:9], LINES[0], *LINES[9:]]),
    "total.csv": CLEAN + "Total,,61234.5,512.3,,\n",
    "notes.csv": CLEAN + "\nSpecial value\n:,not available\nSource: the ledger\n",
    "pandas twice.csv": saved(FRAME.reset_index(names="Unnamed: 0"), index=True),
    "r.txt": saved(index=True, index_label=False, sep="\t", quoting=2),
    "r spaces.txt": saved(FRAME.fillna({"remark": ""}), index=True, index_label=False, sep=" ", quoting=2),
    "right.txt": FRAME.fillna({"remark": ""}).to_string(na_rep=""),
    "left.txt": "".join("".join(f"{cell:12}" for cell in line.split(",")) + "\n" for line in LINES),
    "single quotes.csv": saved(quotechar="'", quoting=1),
    "tab beside label.csv": CLEAN.replace("yes", "yes\t", 3),
    "accents.csv": CLEAN.replace("å", unicodedata.normalize("NFD", "å"), 4),
    "dollars.csv": saved(spelled(price="${:,}", share="{}%")),
    "german.csv": saved(GERMAN, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "month names.csv": saved(date_format="%d %b %Y"),
    "marks.csv": saved(spelled(share="{}").fillna({"share": "?"})),
    "colons.tsv": saved(spelled(share="{} ").fillna({"share": ": "}), sep="\t"),
    "markdown.txt": "\n".join(
        f"|{line.replace(',', '|')}|" for line in [LINES[0], "---," * 5 + "---", *LINES[1:]]
    ),
    "t.arff": ARFF + saved(header=False, na_rep="?").replace("La Paz", "'La Paz'"),
    "t.jsonl": "\n".join(
        json.dumps(row.dropna().to_dict()) for _, row in spelled(sent="{:%Y-%m-%d}").iterrows()
    ),
}


def tree_and_predictions(file):
    succeed(fitting(file=f"'{file}'"))
    model = load("m.ffm")
    return kinds(model), export_text(model, max_depth=None, decimals=6), predicted(file=f"'{file}'")


@pytest.fixture(scope="module")
def clean_fit(tmp_path_factory):
    """The clean file's results, and its saved model."""
    with chdir(tmp_path_factory.mktemp("clean")):
        write(CLEAN)
        return tree_and_predictions("t.csv"), Path("m.ffm").read_bytes()


@pytest.mark.parametrize("name", [*FORMS, "t.xlsx"])
def test_every_form_gives_the_model_and_predictions_of_the_clean_file(name, clean_fit, monkeypatch):
    clean, clean_model = clean_fit
    assert clean[2] == list(FRAME["play"])
    write(CLEAN)
    write(clean_model, "m.ffm")
    if name in FORMS:
        write(FORMS[name], name)
    else:
        with pd.ExcelWriter(name) as book:
            pd.DataFrame({"About": ["Orders by town"]}).to_excel(book, sheet_name="Cover", index=False)
            FRAME.to_excel(book, sheet_name="Data", index=False, startrow=3, startcol=1)
            book.sheets["Data"]["B1"] = "Orders"
    monkeypatch.setattr(training, "BATCH_ROWS", 17)
    # A model keeps its decimal mark.
    there, back = ("--decimal ,", "--decimal .") if name == "german.csv" else ("", "")
    assert predicted(there, file=f"'{name}'") == clean[2]
    assert tree_and_predictions(name) == clean
    assert predicted(back) == clean[2]


def test_a_file_with_the_other_decimal_mark_is_refused():
    fit(CLEAN)
    write(FORMS["german.csv"])
    assert re.search(r"'price' .* with '\.' for decimals.* --decimal", refusal("predict m.ffm t.csv"))


def column(cells, labels="ab"):
    return saved(pd.DataFrame({"x": cells, "play": np.resize(list(labels), len(cells))}))


def test_a_total_is_left_out_aloud_but_a_level_of_that_name_is_not():
    write(column([*"pqrs", "Total"]))
    outcome = succeed(fitting())
    assert "Rows: 4\n" in outcome.out
    assert "at the end: 'Total a'" in outcome.err
    for cells in ["p", "Total", "q", "Total"], ["p", "q", "r", "Total Recall"]:
        fit(column(cells))
        assert predicted() == list("abab")


def test_a_uci_file_needs_no_option():
    text = "".join(f"{i}  {'?' if i % 5 == 0 else i / 4} 00{i % 3} {i % 2 or '?'} \n" for i in range(12))
    assert set(kinds(fit(text, target="column4")).values()) == {"number"}
    assert predicted() == ["1"] * 12


def test_quotes_in_tab_separated_prose_swallow_no_row():
    fit('a\t"Call me\nb\tlater"\nc\t"Now" or never\n', target="column1")
    assert predicted() == list("abc")


def test_na_is_missing_among_numbers_and_a_level_among_words():
    model = fit("mass,region,play\n1.5,NA,a\nNA,EU,b\n2.5,,c\n1.5,,d\n")
    assert kinds(model) == {"mass": "number", "region": "nominal"}
    assert predicted() == list("abcd")


@pytest.mark.parametrize("form", ["{:.2f}%", "${:,.0f}"])
def test_a_target_of_amounts_is_a_regression(form):
    amounts = [1000.0 + 37 * i for i in range(30)]
    fit(column(range(30), map(form.format, amounts)))
    assert list(map(float, predicted())) == amounts


def test_one_and_one_point_zero_are_one_class():
    assert fit(column(range(12), ["1", "1.0", "0", "0.0"])).classes_.tolist() == [0, 1]


@pytest.mark.parametrize(
    "cells", [["1_12", "11_2"], [f"{10**19 + 1}", f"{10**19 + 2}"], ["7", "007"], ["0", "1", "2", "3+"]]
)
def test_codes_are_kept_apart(cells):
    assert kinds(fit(column(cells * 2, "abcd"[: len(cells)]))) == {"x": "nominal"}
    assert predicted() == list("abcd"[: len(cells)]) * 2


def test_a_header_may_begin_with_an_empty_cell_over_text():
    assert list(kinds(fit(",sky,play\np,sun,a\nq,fog,b\n"))) == ["sky"]


def test_the_model_remembers_its_markers_until_predict_is_given_others():
    fit(column([1, 2, -999, 3, 4], "aabcc"), "--missing=-999")
    assert predicted() == list("aabcc")
    assert predicted("--missing=4") == list("aaacb")


def test_remembered_layout_does_not_spoil_another_file():
    fit(
        "Made,by,hand\n" + "".join(f"{i}:{i}:{'ab'[i > 1]}\n" for i in range(4)),
        "--skip 1 --separator :",
        "column3",
    )
    assert predicted() == list("aabb")
    write("0,0\n3,3\n")
    assert predicted() == ["a", "b"]
    fit(column(["é", "e"]).encode("cp1252"), "--encoding cp1252")
    write("x\né\ne\n")
    assert "--encoding utf-8" in refusal("predict m.ffm t.csv")
    assert predicted("--encoding utf-8") == ["a", "b"]


def test_damaged_options_are_refused():
    model = fit(CLEAN)
    model._fitted.schema.file_options["missing"] = [1]
    model.save("m.ffm")
    assert "damaged" in refusal("predict m.ffm t.csv")


def test_times_without_the_zone_of_training_get_a_warning():
    fit(column([f"2024-01-0{day} 10:00+02:00" for day in range(1, 5)]))
    write("x\n2024-01-01 10:00\n")
    assert "had +02:00 in fit but now has no time zone" in succeed("predict m.ffm t.csv").err


def suggested(message):
    return re.findall(r"--(?:missing=|decimal |date-format |set |task )(?:'[^']*'|\S*[^\s.])", message)


@pytest.mark.parametrize(
    ("cells", "n_options"),
    [
        (["1,234", "2,345"] * 15, 3),
        (["01/02/2024", "03/04/2024"] * 15, 3),
    ],
)
@pytest.mark.parametrize("name", ["x", "x, y"])
def test_every_option_that_fit_suggests_works(cells, n_options, name):
    write(column(cells).replace("x", f'"{name}"', 1))
    options = suggested(refusal(fitting()).replace("'\"'\"'", "\0"))
    assert len(options) == n_options
    for option in options:
        succeed(fitting(option.replace("\0", "'\"'\"'")))
        assert len(predicted()) == len(cells)


@pytest.mark.parametrize("stray", ["#" * 255, "-x", "not\xa0yet\nknown"])
def test_the_marker_that_fit_suggests_for_a_target_works(stray):
    write(column(range(31), [*np.arange(30) + 0.5, stray]))
    marker, _ = suggested(refusal(fitting()))
    assert "leaving out 1 " in succeed(fitting(marker)).out


@pytest.mark.parametrize(
    ("trained", "later"),
    [([1, 2000], "1,234"), (["2024-01-01", "2024-05-05"], "01/06/2024")],
)
def test_every_option_that_predict_suggests_works(trained, later):
    fit(column(trained))
    write(column([later]))
    options = suggested(refusal("predict m.ffm t.csv"))
    assert len({tuple(predicted(option)) for option in options}) == len(options) > 0


def test_options_of_predict_overrule_the_model_and_leave_other_faults_to_be_named():
    fit(column(["1.5", "2000.5"]))
    write(column(["1,900"]))
    assert (predicted(), predicted("--decimal ,")) == (["b"], ["a"])
    fit(column(["2024-01-01", "2024-05-05"]))
    write(column(["01/06/2024", "soon"]))
    assert "'soon' (row 2)" in succeed("predict m.ffm t.csv --date-format %d/%m/%Y").err


def test_another_sheet_is_offered_and_remembered():
    with pd.ExcelWriter("t.xlsx") as book:
        FRAME[:10].to_excel(book, sheet_name="First", index=False)
        FRAME[10:].to_excel(book, sheet_name="Second", index=False)
    assert "--sheet for 'Second'" in succeed(fitting(file="t.xlsx")).err
    succeed(fitting("--sheet Second", file="t.xlsx"))
    assert predicted(file="t.xlsx") == list(FRAME["play"][10:])


def test_keys_are_copied_as_they_are_written(monkeypatch):
    fit(column([1, 2]))
    monkeypatch.setattr(predict, "BATCH_CELLS", 4)
    write('id,x\n007,1.0\n"a,\nb",2\n NA ,1\n,2\n1e3,1\n')
    found = succeed("predict m.ffm t.csv --keep id --keep x").out
    assert found == 'id,x,prediction\n007,1.0,a\n"a,\nb",2,b\n NA ,1,a\n,2,b\n1e3,1,a\n'


def test_a_label_with_a_carriage_return_is_quoted():
    DecisionTreeClassifier().fit(pd.DataFrame({"x": [1, 2]}), ["a\rb", "c"]).save("m.ffm")
    write("x\n1\n2\n")
    assert succeed("predict m.ffm t.csv").out == 'prediction\n"a\rb"\nc\n'


def test_the_cast_of_plain_numerals_gives_what_the_parser_does():
    rng = np.random.default_rng(0)
    texts = ["".join(rng.choice(list("0123456789..-+eE_x"), rng.integers(1, 6))) for _ in range(400)]
    texts += [*map(repr, rng.normal(size=50).tolist()), "nan(1)", "NA"]
    cast = {text: found for text in texts if (found := _plain_numbers(pa.array([text]), None)) is not None}
    parsed = parse(Series("text", np.array(list(cast), object)), "number", TYPED)
    assert len(cast) > 100
    assert not parsed.is_stray.any()
    np.testing.assert_array_equal(pa.concat_arrays(cast.values()).to_numpy(False), parsed.series.values)
