"""Time histogram boosting on Dask, beside a local fit and LightGBM's Dask interface. Linux only.

    python -m bench.dask_boosting

Two workers of one thread fit 100 trees on a generated table in Parquet files. Ours each have a memory limit
below the size of the table as float64. LightGBM's have none, since it needs more.
"""

import argparse
import logging
import pickle
import statistics
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.distributed import Client, LocalCluster
from sklearn.metrics import log_loss

from bench.memory import STATUS
from fastforest import HistGradientBoostingClassifier, distributed
from fastforest._distributed.rounds import Shards

N_COLUMNS, FILE_ROWS, N_TREES = 20, 125_000, 100
LIMIT_SHARE = 0.95


def make_part(number, n_rows=FILE_ROWS):
    rng = np.random.default_rng(number)
    X = rng.normal(size=(n_rows, N_COLUMNS))
    score = X[:, :10] @ np.linspace(0.1, 1, 10) + X[:, 10] * X[:, 11] + np.sin(3 * X[:, 12]) - abs(X[:, 13])
    return pd.DataFrame(X).add_prefix("x").assign(target=score + rng.logistic(size=n_rows) > 0)


def new_model():
    return HistGradientBoostingClassifier(max_iter=N_TREES, early_stopping=False, n_jobs=2, random_state=0)


def fit_locally(folder):
    table = pd.read_parquet(folder)
    y = table.pop("target")
    return new_model().fit(table, y)


def fit_on_dask(folder):
    table = dd.read_parquet(folder)
    return distributed.fit(new_model(), table.drop(columns="target"), table["target"])


def fit_lightgbm(folder):
    from lightgbm import DaskLGBMClassifier

    # It gathers the table in memory anyway, and fails unless X and y keep the same partitions.
    table, model = dd.read_parquet(folder).persist(), DaskLGBMClassifier(n_estimators=N_TREES, verbose=-1)
    return model.fit(table.drop(columns="target"), table["target"]).to_local()


@contextmanager
def two_workers(memory_limit):
    # Even with no dashboard the scheduler serves HTTP, by default on a port that may be taken.
    private = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    settings = {"threads_per_worker": 1, "memory_limit": memory_limit, "silence_logs": logging.ERROR}
    cluster = LocalCluster(n_workers=2, host="127.0.0.1", scheduler_kwargs=private, **settings)
    with cluster, Client(cluster) as client:
        yield client


def report(fits, folder, n_runs, client):
    """Print each fit's median time from files to model. They take turns, after one that pays for imports."""
    workers, seconds, models = set(client.nthreads()), {name: [] for name in fits}, {}
    for _ in range(n_runs + 1):
        for name, fit in fits.items():
            start = time.perf_counter()
            models[name] = fit(folder)
            seconds[name].append(time.perf_counter() - start)
    held_out = make_part(10**6, 10**6)
    y = held_out.pop("target")
    for name, model in models.items():
        loss = log_loss(y, model.predict_proba(held_out))
        runs = ", ".join(f"{own:.1f}" for own in seconds[name][1:])
        print(f"{name:18}{statistics.median(seconds[name][1:]):6.1f} s ({runs}), log loss {loss:.5f}")
    assert set(client.nthreads()) == workers, "A worker died."
    peak = max(int(own.split("VmHWM:")[1].split()[0]) for own in client.run(STATUS.read_text).values())
    print(f"a worker's peak: {peak * 1024 / 1e6:.0f} MB")


def count_traffic(folder):
    """Print the round trips for a tree, and the bytes that go to one worker and come back."""
    sent, received, call = [], [], Shards._call

    async def counted(self, *message):
        answers = await call(self, *message)
        sent.append(len(pickle.dumps(message)))
        received.append(len(pickle.dumps(answers[0])))
        return answers

    with patch.object(Shards, "_call", counted):
        fit_on_dask(folder)
    trips, out, back = np.array([len(sent), sum(sent), sum(received)]) / N_TREES
    print(f"a tree: {trips:.1f} round trips, {out / 1e3:.1f} kB to a worker, {back / 1e6:.2f} MB from it")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    limit = int(LIMIT_SHARE * options.rows * N_COLUMNS * 8)
    with tempfile.TemporaryDirectory() as folder:
        for number in range(options.rows // FILE_ROWS):
            make_part(number).to_parquet(Path(folder, f"{number:04}.parquet"))
        with two_workers(limit) as client:
            fits = {"local, 2 threads": fit_locally, f"Dask, {limit / 1e6:.0f} MB": fit_on_dask}
            report(fits, folder, options.runs, client)
            count_traffic(folder)
        with two_workers(None) as client:
            report({"LightGBM on Dask": fit_lightgbm}, folder, options.runs, client)


if __name__ == "__main__":
    main()
