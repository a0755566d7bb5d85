import numpy as np

import fastforest
from fastforest import _versions


def facts(capsys):
    fastforest.show_versions()
    return dict(line.strip().split(": ", 1) for line in capsys.readouterr().out.splitlines())


def test_versions_and_the_build_are_shown(capsys):
    shown = facts(capsys)
    assert (shown["fastforest"], shown["numpy"]) == (fastforest.__version__, np.__version__)
    assert shown["vector instructions"] in ("portable", "avx2", "avx512")


def test_a_build_without_openmp_says_so(capsys, monkeypatch):
    monkeypatch.setattr(_versions, "HAS_OPENMP", False)
    shown = facts(capsys)
    assert (shown["OpenMP"], shown["threads"]) == ("no", "1")
