import runpy
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "compare_ensembles.py"


def test_the_example_draws_every_ensemble_beating_one_tree(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib").use("Agg")
    picture = tmp_path / "errors.png"
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), str(picture), "--members=60", "--rows=300"])
    found = runpy.run_path(str(EXAMPLE), run_name="__main__")
    found["plt"].close(found["figure"])
    assert picture.read_bytes().startswith(b"\x89PNG")
    assert [len(curve) for curve in found["errors"].values()] == [60] * 4
    assert all(found["ideal"][-1] < curve[-1] < found["tree_error"] for curve in found["errors"].values())
