"""The command line on a CSV file of 1,000,000 × 20. The model is a stump, so that reading dominates."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

N_ROWS = 1_000_000
FIT = "fit t.csv --target y --output m.ffm --model decision-tree --set max_depth=1"
PREDICT = "predict m.ffm t.csv --output out.csv"


def run(line, folder):
    subprocess.run([sys.executable, "-m", "fastforest", *line.split()], cwd=folder, check=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("csv")
    columns = {f"x{i}": rng.normal(size=N_ROWS).round(5) for i in range(12)}
    columns |= {f"count{i}": rng.integers(5000, size=N_ROWS) for i in range(4)}
    columns |= {f"town{i}": rng.choice(["La Paz", "Umeå", "Cork"], N_ROWS) for i in range(2)}
    columns["day"] = np.datetime64("2022-01-01") + rng.integers(900, size=N_ROWS)
    columns["y"] = np.where(columns["x0"] > 0, "yes", "no")
    pyarrow.csv.write_csv(pa.table(columns), folder / "t.csv")
    run(FIT, folder)
    return folder


@pytest.mark.parametrize("line", [FIT, PREDICT], ids=["fit", "predict"])
def test_a_large_csv_file(benchmark, folder, line):
    benchmark.pedantic(run, (line, folder), rounds=3)
    assert (folder / "m.ffm").exists() if line == FIT else (folder / "out.csv").stat().st_size > 3 * N_ROWS
