"""What a new user does first with each part of an installed fastforest.

`python first_use.py forest cli` tries those parts, and writes files into the current folder. A part
whose extra is missing fails as it would for the user.
"""

import csv
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np

import fastforest
from fastforest import RandomForestClassifier, export, inspection

X = np.random.default_rng(0).integers(10, size=(600, 3))
y = np.where(X[:, 0] > 4, "high", "low")


def fitted():
    return RandomForestClassifier(n_estimators=20, random_state=0, n_jobs=2).fit(X[:500], y[:500])


def forest():
    fitted().save("forest.ffm")
    assert (fastforest.load("forest.ffm").predict(X[500:]) == y[500:]).all()


def openmp():
    assert fastforest._engine.parallel.HAS_OPENMP, "this build has no OpenMP"


def cli():
    with Path("table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("a", "b", "c", "level"), *np.column_stack([X, y])])
    program = Path(sysconfig.get_path("scripts"), "fastforest")
    subprocess.run([program, "fit", "table.csv", "--target", "level", "--output", "level.ffm"], check=True)
    answers = subprocess.check_output([program, "predict", "level.ffm", "table.csv"], text=True)
    assert [row["prediction"] for row in csv.DictReader(answers.splitlines())] == y.tolist()


def dask():
    # Ours comes first, since it is the import that gives the hint.
    from fastforest import distributed  # noqa: I001
    from dask.distributed import Client

    with Client(n_workers=1, host="127.0.0.1", dashboard_address=None):
        model = distributed.fit(fitted(), X[:500], y[:500])
    assert (model.predict_proba(X) == fitted().predict_proba(X)).all()


def onnx():
    assert export.to_onnx(fitted()).graph.node


def plot():
    export.plot_tree(fitted().estimators_[0], max_depth=1)


def chart():
    inspection.plot_importances(fitted()).figure.savefig("importances.png")


if __name__ == "__main__":
    assert Path(fastforest.__file__).is_relative_to(sys.prefix), f"{fastforest.__file__} is not installed"
    fastforest.show_versions()
    for part in sys.argv[1:]:
        globals()[part]()
