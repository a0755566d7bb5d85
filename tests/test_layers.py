"""The check of the layers, which `make lint` runs, finds each way of breaking them."""

import runpy
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[1] / ".ci" / "layers.py"


def faults_of(folder, files):
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source)
    return list(runpy.run_path(str(CHECK))["faults"](folder))


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("_storage/a.py", "from fastforest._estimator.b import B"),
        ("_storage/a.py", "def load():\n    from fastforest._estimator import b"),
        ("_storage/a.pyx", "from fastforest._estimator.b cimport (\n    B,\n    C\n)"),
        ("_storage/a.pxd", "cimport fastforest._estimator.b"),
    ],
)
def test_an_import_that_points_up_is_found(tmp_path, name, source):
    found = faults_of(tmp_path, {name: source, "_estimator/b.py": ""})
    assert found == ["_storage.a imports _estimator.b, which is not below it."]


def test_a_learner_may_import_what_is_shared_but_no_other_learner(tmp_path):
    source = "import fastforest._learners.bagged.b\nimport fastforest._learners.forest.c"
    files = {"_learners/new/a.py": source, "_learners/bagged/b.py": "", "_learners/forest/c.py": ""}
    assert faults_of(tmp_path, files) == [
        "_learners.new.a imports _learners.forest.c, which is not below it."
    ]


def test_a_cycle_inside_a_layer_is_found(tmp_path):
    files = {"_model/a.py": "import fastforest._model.b", "_model/b.py": "import fastforest._model.a"}
    (fault,) = faults_of(tmp_path, files)
    assert fault.startswith("There is a cycle")


def test_the_engine_may_not_call_scikit_learns_trees(tmp_path):
    found = faults_of(tmp_path, {"_engine/a.pyx": "from sklearn.tree._tree cimport Tree"})
    assert found == ["_engine.a imports sklearn.tree._tree.Tree."]
