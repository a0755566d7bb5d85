"""`show` prints and draws a single tree, and works out the gains at its root."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from support.commands import WEATHER, fit, fitting, refusal, succeed, write
from support.export_tables import chain
from support.textbook import weather

from fastforest import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier, load
from fastforest.export import explain_split, export_graphviz, export_text

pytestmark = pytest.mark.usefixtures("in_empty_folder")

X, PLAY = weather()
TABLE = X.assign(play=PLAY)


def gains(options="--gains t.csv --target play"):
    return succeed(f"show m.ffm {options}").out.partition("\nGains on ")[2].partition("\n")[2].rstrip("\n")


def test_a_single_tree_is_printed_and_other_files_are_refused():
    model = fit(WEATHER)
    assert succeed("show m.ffm").out.endswith(export_text(model, decimals=4))
    assert "'t.csv'" in refusal("show t.csv")


def test_the_gains_are_quinlans():
    fit(TABLE.to_csv(index=False), "--model id3")
    found = {line[2:].split()[0]: line.split()[-3] for line in gains().splitlines() if len(line.split()) > 4}
    assert [found[name] for name in X] == ["0.2467", "0.0292", "0.1518", "0.0481"]


@pytest.mark.parametrize("model", ["cart", "c45"])
def test_the_gains_are_read_with_the_options_of_fit(model):
    table = TABLE.assign(heat=np.arange(14) + 0.125, day=pd.date_range("2024-01-01", periods=14, freq="MS"))
    table.loc[3, ["heat", "play"]] = table.loc[5, "heat"] = None
    written = table.rename_axis("né").to_csv(sep=";", decimal=",", na_rep="-9", date_format="%d/%m/%Y")
    options = "--encoding cp1252 --missing=-9 --decimal , --date-format %d/%m/%Y --ignore né"
    fitted, kept = fit(written.encode("cp1252"), f"--model {model} {options}"), table.drop(index=3)
    assert gains() == str(explain_split(fitted, kept, kept["play"]))


def test_the_gains_of_a_file_with_no_header_and_of_one_with_weights():
    fitted = fit(TABLE.to_csv(index=False, header=False), target="column5")
    named = X.set_axis(fitted.feature_names_in_, axis=1)
    assert gains("--gains t.csv --target column5") == str(explain_split(fitted, named, PLAY))
    write("@attribute x real\n@attribute play {a,b}\n@data\n1,a,{3}\n2,b\n3,a\n4,?\n", "t.arff")
    succeed(fitting(file="t.arff"))
    expected = explain_split(
        load("m.ffm"), pd.DataFrame({"x": [1, 2, 3]}), list("aba"), sample_weight=[3, 1, 1]
    )
    assert gains("--gains t.arff --target play") == str(expected)


@pytest.mark.parametrize("y", [PLAY == "yes", (PLAY == "yes") + 1.0, np.arange(14) / 4])
@pytest.mark.parametrize("file", ["t.csv", "t.parquet"])
def test_the_gains_of_a_model_from_python(y, file):
    table = X.assign(code=["007", "7"] * 7)
    model = (DecisionTreeClassifier if len(set(y)) == 2 else DecisionTreeRegressor)().fit(table, y)
    model.save("m.ffm")
    table.assign(play=y).to_csv("t.csv")
    table.assign(play=y).to_parquet("t.parquet")
    assert gains(f"--gains {file} --target play") == str(explain_split(model, table, y))


def test_a_tree_is_drawn_in_the_format_that_the_name_ends_in():
    model = fit(TABLE.replace("overcast", "<b>&$x$").to_csv(index=False), "--model id3")
    for name in "t.PNG", "t.pdf", "t.svg", "t.dot":
        assert succeed(f"show m.ffm --draw {name}").err == ""
    assert (Path("t.PNG").read_bytes()[1:4], Path("t.pdf").read_bytes()[1:4]) == (b"PNG", b"PDF")
    assert not ElementTree.parse("t.svg").findall(".//{*}b")
    assert Path("t.dot").read_text(encoding="utf-8") == export_graphviz(model, filled=True, rounded=True)


@pytest.mark.parametrize(("options", "depth"), [("", 14), ("--max-depth 0", 0), ("--max-depth 50", 50)])
def test_a_large_tree_is_cut_short_aloud_unless_a_depth_is_given(options, depth):
    (model := chain(40)).save("m.ffm")
    outcome = succeed(f"show m.ffm --draw t.dot {options}")
    assert ("81 nodes, so it is drawn to depth 14" in outcome.err) == (not options)
    assert Path("t.dot").read_text() == export_graphviz(model, max_depth=depth, filled=True, rounded=True)
    assert outcome.out.endswith(export_text(model, max_depth=depth if options else None, decimals=4))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("m.ffm --gains t.csv", "--gains and --target go together"),
        ("m.ffm --gains t.csv --target paly", "Did you mean 'play'?"),
        ("m.ffm --gains t.csv --target windy", "takes 'windy' as input"),
        ("m.ffm --gains other.csv --target play --draw t.png", "'maybe'"),
        ("m.ffm --draw t.jpg", ".png, .svg"),
        ("m.ffm --draw absent/t.png", "--draw 'absent/t.png' is in a folder that does not exist"),
        ("forest.ffm --draw t.png", "--model cart"),
    ],
)
def test_a_mistake_is_one_line(options, words):
    fit(TABLE.to_csv(index=False))
    write(TABLE.replace("no", "maybe").to_csv(index=False), "other.csv")
    RandomForestClassifier(2).fit(X, PLAY).save("forest.ffm")
    assert words in refusal(f"show {options}")


def test_without_matplotlib_only_dot_can_be_drawn(monkeypatch):
    fit(WEATHER)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert 'pip install ".[plot]"' in refusal("show m.ffm --draw t.png")
    succeed("show m.ffm --draw t.dot")
