"""Print the accuracy of a distributed forest that must sample its table, beside local ones.

    FASTFOREST_DATA=folder python -m bench.samples letter adult magic

Each table is sorted by class and cut into partitions, and a worker may have a quarter of its rows.
"""

import argparse

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster
from sklearn.base import clone

from bench import tables
from fastforest import RandomForestClassifier, distributed

N_PARTITIONS = 8
N_SAMPLES = 4
SEEDS = range(3)


def accuracies(table, seed):
    """Score a local forest on one random sample, a distributed one, and a local one on all the rows."""
    X, y, forest = table.X_train, table.y_train, RandomForestClassifier(random_state=seed)
    size, order = -(-len(y) // N_SAMPLES), y.argsort(kind="stable")
    rows = np.random.default_rng(seed).choice(len(y), size, replace=False)
    partitions = da.from_array(X[order], (len(y) // N_PARTITIONS + 1, -1))
    models = (
        clone(forest).fit(X[rows], y[rows]),
        distributed.fit(clone(forest), partitions, y[order], max_rows_per_worker=size),
        clone(forest).fit(X, y),
    )
    return [model.score(table.X_test, table.y_test) for model in models]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="+", choices=tables.names("classification"))
    names = parser.parse_args().names
    print(f"{'table':12}{'rows':>8}{'one sample':>12}{'distributed':>13}{'all rows':>10}")
    # Even with no dashboard the scheduler serves HTTP, by default on a port that may be taken.
    private = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, host="127.0.0.1", scheduler_kwargs=private) as cluster, Client(cluster):
        for name in names:
            table = tables.load("classification", name)
            sample, ours, whole = np.mean([accuracies(table, seed) for seed in SEEDS], axis=0)
            print(f"{name:12}{len(table.y_train):8}{sample:12.4f}{ours:13.4f}{whole:10.4f}")


if __name__ == "__main__":
    main()
