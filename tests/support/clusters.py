"""What the tests on Dask share."""

import dask.dataframe as dd

from support.trees import bits, trees_of


def split(data, n_partitions):
    return dd.from_pandas(data, npartitions=n_partitions)


def assert_same_trees(model, twin):
    assert list(map(bits, trees_of(model))) == list(map(bits, trees_of(twin)))


def assert_same_file(model, twin, folder):
    model.save(folder / "model")
    twin.save(folder / "twin")
    assert (folder / "model").read_bytes() == (folder / "twin").read_bytes()
