"""C4.5 beside Weka's J48, each on one thread, on the whole of the user's `adult` and `letter` tables."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench import memory, tables
from bench.timing import FIT_ROUNDS, time_fit
from fastforest import C45Classifier

JAR = Path(os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar"))
SETTINGS = {"min_value_gap": 1e-5, "n_jobs": 1}
WHOLE_PROGRAM = f"""
import sys, pandas, fastforest
X = pandas.read_parquet(sys.argv[1])
y = X.pop({tables.LABEL!r})
fastforest.C45Classifier(**{SETTINGS}).fit(X, y)
"""

pytestmark = [memory.needs_proc, pytest.mark.parametrize("table", ["adult", "letter"])]


@pytest.fixture
def path(table):
    return tables.parquet_files().get(table) or pytest.skip(f"{tables.DATA_VARIABLE} has no {table}.parquet")


def run(*command):
    """Return a program's output and its peak resident MiB. getrusage would count this process's too."""
    with tempfile.TemporaryFile("w+") as output:
        child, peak = subprocess.Popen(command, stdout=output), 0
        while child.poll() is None:
            with suppress(KeyError, OSError):  # it has just ended
                peak = memory.status_mebibytes("VmHWM", Path(f"/proc/{child.pid}/status"))
            time.sleep(0.005)
        assert child.returncode == 0
        output.seek(0)
        return output.read(), peak


def nominal_columns(path):
    features = pd.read_parquet(path).drop(columns=tables.LABEL)
    return [i for i, dtype in enumerate(features.dtypes) if dtype.kind not in "iuf"]


def write_arff(path, destination):
    cells = np.column_stack(tables.read_parquet(path))
    nominal = [*nominal_columns(path), cells.shape[1] - 1]
    lines = ["@relation table"]
    for i, values in enumerate(cells.T):
        kind = f"{{{','.join(map(str, range(int(np.nanmax(values)) + 1)))}}}" if i in nominal else "numeric"
        lines.append(f"@attribute c{i} {kind}")
    rows = pd.DataFrame(cells).to_csv(header=False, index=False, na_rep="?", float_format="%.17g")
    destination.write_text("\n".join([*lines, "@data", rows]))


@pytest.mark.parametrize("contender", ["fastforest"])
def test_c45(benchmark, report, table, path):
    benchmark.group = f"fit: C4.5, {table}"
    X = pd.read_parquet(path)
    y = X.pop(tables.LABEL)
    report(f"leaves: C4.5, {table}", time_fit(benchmark, C45Classifier(**SETTINGS), X, y).get_n_leaves())
    if benchmark.stats:
        report(f"seconds: C4.5, {table}", benchmark.stats["median"])
    on_codes = C45Classifier(**SETTINGS, categorical_features=nominal_columns(path))
    report(f"peak MiB: C4.5, {table}", memory.peak_fit_mebibytes(on_codes, *tables.read_parquet(path)))
    report(f"peak MiB of the process: C4.5, {table}", run(sys.executable, "-c", WHOLE_PROGRAM, path)[1])


@pytest.mark.skipif(not (JAR.exists() and shutil.which("java")), reason="needs Java, and Weka at WEKA_JAR")
@pytest.mark.parametrize("contender", ["J48"])
def test_j48(report, table, path, tmp_path):
    write_arff(path, arff := tmp_path / "table.arff")

    def weka(learner):
        return run("java", "-cp", JAR, f"weka.classifiers.{learner}", "-t", arff, "-no-cv")

    outputs, peaks = zip(*(weka("trees.J48") for _ in range(FIT_ROUNDS)), strict=True)
    seconds = [float(re.search(r"build model: ([\d.]+)", output)[1]) for output in outputs]
    report(f"leaves: C4.5, {table}", re.search(r"Number of Leaves\s*:\s*(\d+)", outputs[0])[1])
    report(f"seconds: C4.5, {table}", np.median(seconds))
    # ZeroR learns nothing, so its peak is that of Java, Weka and the table.
    report(f"peak MiB: C4.5, {table}", np.median(peaks) - weka("rules.ZeroR")[1])
    report(f"peak MiB of the process: C4.5, {table}", np.median(peaks))
