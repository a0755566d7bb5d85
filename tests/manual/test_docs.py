"""Every Python block of the README and the manual runs, and each `pycon` block shows its real output."""

import contextlib
import doctest
import re
import runpy
import shutil
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from support.systems import import_onnxruntime

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(python|pycon)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
# test_distributed.py runs this page, on its cluster.
NEEDS_CLUSTER = "scaling-out.md"
# A recipe links to the command that writes its CSV file.
NEEDS_TABLES = "(index.md#recipes)"

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def blocks_of(page):
    return list(BLOCK.finditer(page.read_text(encoding="utf-8")))


def run(page):
    names = {}
    for block in blocks_of(page):
        language, code = block.groups()
        if "onnxruntime" in code:
            import_onnxruntime()
        line = block.string.count("\n", 0, block.start(2))
        if language == "python":
            exec(compile("\n" * line + code, page, "exec"), names)
            continue
        # A printed table has blank lines, which would otherwise end its example.
        code = re.sub(r"\n\n(?=.)", "\n<BLANKLINE>\n", code)
        session = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), line)
        results = doctest.DocTestRunner().run(session, clear_globs=False)
        assert results.attempted
        assert not results.failed
        names = session.globs


@pytest.fixture(scope="module")
def made_up_tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    with contextlib.chdir(folder):
        runpy.run_path(str(ROOT / "examples" / "make_tables.py"), run_name="__main__")
    return folder


def test_the_readmes_example_shows_its_real_output():
    assert [block[1] for block in blocks_of(ROOT / "README.md")] == ["pycon"]
    run(ROOT / "README.md")


@pytest.mark.parametrize(
    "page",
    [page for page in sorted(ROOT.glob("docs/*.md")) if page.name != NEEDS_CLUSTER and blocks_of(page)],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run(page, made_up_tables):
    if NEEDS_TABLES in page.read_text(encoding="utf-8"):
        shutil.copytree(made_up_tables, ".", dirs_exist_ok=True)
    plt.switch_backend("agg")
    try:
        run(page)
    finally:
        plt.close("all")
