import importlib
import re
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def demo(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    yield importlib.import_module("demo")
    del sys.modules["demo"], sys.modules["make_tables"]


@pytest.mark.parametrize("has_pandas", [False, True])
def test_the_messy_tables_prices_are_read_as_numbers(demo, has_pandas, monkeypatch, capsys):
    monkeypatch.setattr(demo, "find_spec", lambda name: has_pandas)
    demo.show_messy_table(demo.messy_table(3000))
    printed = capsys.readouterr().out
    assert re.search(r"\$\d", printed)
    threshold = float(re.search(r"bill >=? ([\d.]+)", printed)[1])
    assert threshold == pytest.approx(90, abs=2)  # Where make_tables.py raises the risk.


def test_the_demo_runs_with_no_optional_package(demo, monkeypatch, capsys):
    monkeypatch.setattr(demo, "find_spec", lambda name: None)
    monkeypatch.setattr(demo, "REPEATS", 1)
    demo.main([demo.messy_table(600)])
    printed = capsys.readouterr().out
    assert len(re.findall(r"ms +[\d.]+x as long\n", printed)) == 4
    ours, _ = map(float, re.findall(r"([\d.]+) in [\d.]+ s", printed))
    assert ours < 0.55  # The entropy of the labels, of which a quarter are "yes".
    assert "pip install lightgbm catboost" in printed
