"""Survival forests beside scikit-survival and R's ranger, and on a large cohort."""

import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

from bench import memory, tables
from bench.contenders import THREADS
from bench.timing import time_fit

MODULES = {"fastforest": "fastforest", "sksurv": "sksurv.ensemble"}
N_ROWS, N_TREES = 5000, 10
RANGER = """
arguments <- commandArgs(TRUE)
cohort <- read.csv(arguments[1])
seconds <- replicate(3, system.time(ranger::ranger(
    dependent.variable.name = "time", status.variable.name = "event", data = cohort, mtry = 4,
    min.node.size = 3, num.trees = as.integer(arguments[2]), num.threads = as.integer(arguments[3]),
    oob.error = FALSE, verbose = FALSE
))[["elapsed"]])
cat(median(seconds))
"""

each_contender = pytest.mark.parametrize("contender", MODULES)


def outcomes(events, times):
    return np.asarray(np.rec.fromarrays([np.asarray(events, bool), times], names="event,time"))


def cohort(n_rows):
    """Twenty columns, of which four matter. The times are distinct, and a third are censored."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 20)).astype(np.float32)
    failures = rng.exponential(np.exp(X[:, 0] - X[:, 1] / 2 + X[:, 2] * X[:, 3] / 2))
    ends = rng.exponential(2.5, n_rows)
    return X, outcomes(failures <= ends, np.minimum(failures, ends))


def make_model(contender, n_trees):
    return pytest.importorskip(MODULES[contender]).RandomSurvivalForest(
        n_trees, n_jobs=THREADS, random_state=0
    )


@each_contender
def test_fit_survival(benchmark, contender):
    benchmark.group = f"fit: {N_TREES} survival trees"
    time_fit(benchmark, make_model(contender, N_TREES), *cohort(N_ROWS))


@pytest.mark.parametrize("contender", ["ranger"])
def test_fit_survival_in_r(report, tmp_path, contender):
    if not shutil.which("Rscript"):
        pytest.skip("this needs Debian's r-cran-ranger and r-cran-survival")
    X, y = cohort(N_ROWS)
    pd.DataFrame(X).assign(time=y["time"], event=y["event"] * 1).to_csv(tmp_path / "cohort.csv", index=False)
    command = ["Rscript", "-e", RANGER, tmp_path / "cohort.csv", str(N_TREES), str(THREADS)]
    report(f"seconds: {N_TREES} survival trees", float(subprocess.check_output(command)))


@memory.needs_proc
@each_contender
def test_peak_memory_survival(report, contender):
    peak = memory.peak_fit_mebibytes(make_model(contender, N_TREES), *cohort(N_ROWS))
    report(f"peak MiB: {N_TREES} survival trees", peak)


@pytest.mark.parametrize("n_rows", [50_000, 500_000])
def test_fit_large_cohort(benchmark, n_rows):
    benchmark.group = "fit: 100 survival trees"
    benchmark.pedantic(make_model("fastforest", 100).fit, cohort(n_rows), rounds=1)


@memory.needs_proc
@pytest.mark.parametrize("contender", ["fastforest"])
def test_peak_memory_large_cohort(report, contender):
    peak = memory.peak_fit_mebibytes(make_model(contender, 100), *cohort(500_000))
    report("peak MiB: 100 survival trees, 500,000 rows", peak)


@each_contender
@pytest.mark.parametrize(("table", "n_trees"), [("gbsg2", 200), ("veterans", 200), ("flchain", 30)])
def test_accuracy_survival(report, table, n_trees, contender):
    """Five folds. We take the frame as it is, and scikit-survival gets integer codes for text."""
    metrics = pytest.importorskip("sksurv.metrics")
    if table not in tables.parquet_files():
        pytest.skip(f"there is no table {table}")
    X = pd.read_parquet(tables.parquet_files()[table])
    y = outcomes(X.pop("event"), X.pop(tables.LABEL).to_numpy(float))
    if contender != "fastforest":
        X = X.assign(
            **{name: pd.factorize(X[name], sort=True)[0] for name in X.select_dtypes(exclude="number")}
        )
    scores = []
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        model = make_model(contender, n_trees).fit(X.iloc[train], y[train])
        times = np.linspace(*np.quantile(y["time"][test], [0.1, 0.8]), 30)
        curves = [curve(times) for curve in model.predict_survival_function(X.iloc[test])]
        brier = metrics.integrated_brier_score(y, y[test], curves, times)
        scores.append((model.score(X.iloc[test], y[test]), brier))
    for title, score in zip(("concordance", "integrated Brier score"), np.mean(scores, axis=0), strict=True):
        report(f"{title}: {table}", score)
