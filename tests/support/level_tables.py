"""Generated tables with a category of many levels, for the tests.

Each function takes a NumPy generator. The columns of many levels are those whose names start with "level".
"""

from typing import NamedTuple

import numpy as np
import pandas as pd


class Case(NamedTuple):
    """A table whose first `n_training` rows are to be fitted, and whose others are held out."""

    X: pd.DataFrame
    y: np.ndarray
    n_training: int

    @property
    def many(self):
        return [name for name in self.X if name.startswith("level")]

    def split(self):
        n = self.n_training
        return self.X[:n], self.X[n:], self.y[:n], self.y[n:]


def names(codes):
    return pd.Categorical.from_codes(codes, [f"L{code}" for code in range(codes.max() + 1)])


def echo(rng):
    """400 rows from 500 names. Each name has a size, and x and y are that plus noise."""
    codes = rng.integers(500, size=1600)
    size = rng.normal(size=500)[codes]
    return Case(pd.DataFrame({"x": rng.normal(size, 0.1), "level": names(codes)}), rng.normal(size, 0.3), 400)


def effect(rng, size=1.0, noise=0.5):
    """400 levels of five rows, each with an effect of its own."""
    codes, x = rng.integers(400, size=4000), rng.normal(size=(4000, 2))
    y = rng.normal(x[:, 0] + rng.normal(0, size, 400)[codes], noise)
    return Case(pd.DataFrame({"x": x[:, 0], "z": x[:, 1], "level": names(codes)}), y, 2000)


def no_effect(rng):
    return effect(rng, size=0.0, noise=1.0)


def faint_effect(rng):
    """The only other column is yes or no, so that a full tree without the levels has two leaves."""
    X, y, n_training = effect(rng, size=0.4, noise=1.0)
    return Case(X.assign(x=X["x"] > 0).drop(columns="z"), y, n_training)


def six_classes(rng):
    """300 levels of ten rows. A level's own class is the label three times in five."""
    codes, x = rng.integers(300, size=4500), rng.normal(size=(4500, 2))
    otherwise = np.where(rng.random(4500) < 0.5, x[:, 0] > 0, rng.integers(6, size=4500))
    y = np.where(rng.random(4500) < 0.6, rng.integers(6, size=300)[codes], otherwise)
    return Case(pd.DataFrame({"x": x[:, 0], "z": x[:, 1], "level": names(codes)}), y, 3000)


def merchants(rng):
    """2,000 merchants, of which 20 have 40% fraud against 1%."""
    codes, x = rng.integers(2000, size=60_000), rng.random((60_000, 2))
    y = rng.random(60_000) < np.where(rng.permutation(2000)[codes] < 20, 0.4, 0.01)
    return Case(pd.DataFrame({"x": x[:, 0], "z": x[:, 1], "level": names(codes)}), y, 20_000)


def shops(rng):
    """200 shops, in each of which y is x or -x."""
    codes, x = rng.integers(200, size=10_000), rng.normal(size=10_000)
    y = rng.normal(x * rng.choice([-1, 1], 200)[codes], 0.1)
    return Case(pd.DataFrame({"x": x, "level": names(codes)}), y, 7500)


def patients(rng, visits=3):
    """1,000 patients, each with two measures and an effect of their own. Those held out are new."""
    codes = np.arange(2000).repeat(visits)
    a, b, own = rng.normal(size=(3, 2000))[:, codes]
    y = rng.normal(a + b + 0.5 * own, 0.3)
    return Case(pd.DataFrame({"a": a, "b": b, "level": names(codes)}), y, 1000 * visits)
