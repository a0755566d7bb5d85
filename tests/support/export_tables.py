"""Tables and trees for the tests of text, rules and drawings."""

import numpy as np
import pandas as pd

from fastforest import DecisionTreeClassifier
from support import level_tables
from support.tables import built_once

HOSTILE = ['a"b', "<b>", "back\\slash\\", "two\nlines", "$x$", "$\\frac$", "&amp;", "\\N"]
# As they are shown: a line break is spelled out.
SHOWN = [name.replace("\n", "\\n") for name in HOSTILE]


@built_once
def mixed(n_rows=300, seed=0, towns="abcdefgh"):
    """A column of each kind, a tenth of each missing, and noisy labels."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": random.normal(size=n_rows).round(1),
            "town": random.choice(list(towns), n_rows),
            "grade": pd.Categorical.from_codes(random.integers(0, 3, n_rows), ["low", "mid", "top"], True),
            "member": pd.array(random.random(n_rows) < 0.5, "boolean"),
            "since": np.datetime64("2024-01-01", "s") + random.integers(0, 40, n_rows).astype("m8[D]"),
        }
    )
    y = (X["size"] > 0).to_numpy() + X["town"].isin(list("ace")).to_numpy().astype(int)
    y = np.where(random.random(n_rows) < 0.3, random.integers(0, 3, n_rows), y)
    return X.mask(random.random(X.shape) < 0.1), np.array(["no", "perhaps", "yes"])[y]


def hostile_tree(name):
    """A stump whose column, first level and first class all have this name."""
    return DecisionTreeClassifier().fit(pd.DataFrame({name: [name, "z", "z"]}), [name, "z", "z"])


def chain(depth):
    """A tree with one leaf at each depth."""
    x = np.arange(depth + 1)
    return DecisionTreeClassifier().fit(x[:, np.newaxis], x % 2)


def crowded(rng):
    """Levels with an effect on either side of x = 0, so that they have a mean and a slope."""
    codes, x = rng.integers(66, size=6300), rng.normal(size=6300)
    y = rng.normal(rng.normal(size=(66, 2))[codes, (x > 0).astype(int)] + 2 * (x > 0), 0.1)
    return level_tables.Case(pd.DataFrame({"x": x, "level": level_tables.names(codes)}), y, 6000)


@built_once
def many_levels(name):
    """A table of many levels with gaps, its target, and later rows with missing and unseen levels."""
    X, y, n = (crowded if name == "crowded" else getattr(level_tables, name))(np.random.default_rng(0))
    X = X[: n + 300].astype({"level": object})
    X.loc[::17, "level"] = None
    X.loc[::23, "x"] = np.nan
    X.loc[n::11, "level"] = "unseen"
    return X[:n], y[:n], X[n:]
