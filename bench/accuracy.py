"""Print held-out scores on real tables that go in as they are, beside the usual ways to prepare them.

    FASTFOREST_DATA=folder python -m bench.accuracy [TABLE ...]

The first table is for categories of many levels, with known levels held out and with new ones. The exit
status is 1 if those columns raise a learner's error by over 10%. The second has dates and amounts in text, as
they are and prepared by hand. There the first may be 0.03 worse.
"""

import argparse
import os
import sys
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

import fastforest
from bench import tables

WITH_LEVELS = ("amazon_access", "chem97", "flights", "hotel_rates", "king_county", "lectures")
MOST_ROWS = 30_000
FEW_LEVELS = 32
MOST_HARM, PREPARED_TOLERANCE = 1.1, 0.03
NEWTON = {"max_depth": None, "max_leaf_nodes": 31, "min_samples_leaf": 20, "max_bins": 255}
LEARNERS = {
    "tree": ("DecisionTree", {}),
    "forest": ("RandomForest", {}),
    "boosting": ("GradientBoosting", {}),
    "Newton": ("GradientBoosting", NEWTON | {"split_gain": "newton"}),
}


def births():
    """The last year is held out. By hand, the date is a number, a weekday and a day of the year."""
    X = pd.read_parquet(tables.parquet_files()["births"])
    y, dates = X.pop(tables.LABEL).to_numpy(float), X["date"]
    prepared = pd.DataFrame(
        {"t": dates.astype("int64"), "weekday": dates.dt.day_of_week, "day": dates.dt.day_of_year}
    )
    return X.astype(str), prepared, y, (dates.dt.year == dates.dt.year.max()).to_numpy()


def california(form):
    """The income is in text, with a question mark in one row of fifty."""
    X, random = pd.read_parquet(tables.parquet_files()["california"]), np.random.default_rng(0)
    y, income = X.pop(tables.LABEL).to_numpy(float), (X["medianIncome"] * 1e4).round()
    income[random.random(len(X)) < 0.02] = np.nan
    text = income.map(form.format).where(income.notna(), "?")
    return X.assign(medianIncome=text), X.assign(medianIncome=income), y, random.random(len(X)) < 0.2


WRITTEN = {
    "births": births,
    "california_digits": partial(california, "{:.0f}"),
    "california_dollars": partial(california, "${:,.0f}"),
}


def error(model, X, y, fold):
    """The RMSE of predictions or probabilities, over three folds."""
    errors = []
    for held in (fold == number for number in range(3)):
        model.fit(X[~held], y[~held])
        found = model.predict(X[held]) if y.dtype == float else model.predict_proba(X[held])[:, 1]
        errors.append(found - y[held])
    return np.sqrt(np.mean(np.concatenate(errors) ** 2))


def print_levels(files):
    """Return whether the columns of many levels did harm."""
    import lightgbm

    print("| Table | Levels | Boosting, without them | As they are | `TargetEncoder` | LightGBM ", end="")
    print("| Forest, without them | As they are |\n" + "|---" * 8 + "|")
    harmed = False
    for name, file in files.items():
        X = pd.read_parquet(file)
        X = X.sample(min(len(X), MOST_ROWS), random_state=0)
        y = X.pop(tables.LABEL)
        y, task = (y.to_numpy(), "Regressor") if y.dtype == float else (pd.factorize(y)[0], "Classifier")
        X = X.astype(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), "category"))
        counts = X.select_dtypes("category").nunique()
        many, codes = list(counts.index[counts > FEW_LEVELS]), X[counts.idxmax()].cat.codes.to_numpy()
        without = X.drop(columns=many).assign(constant=0)
        boosting, forest = (
            getattr(fastforest, family + task)(random_state=0)
            for family in ("HistGradientBoosting", "RandomForest")
        )
        encoder = TargetEncoder(target_type="continuous" if task == "Regressor" else "binary")
        encoded = make_column_transformer((encoder, many), remainder="passthrough").set_output(
            transform="pandas"
        )
        peer = getattr(lightgbm, f"LGBM{task}")(verbose=-1)
        fits = [(boosting, without), (boosting, X), (make_pipeline(encoded, boosting), X), (peer, X)]
        for levels, fold in ("known", np.arange(len(y)) % 3), ("new", codes % 3):
            np.random.seed(0)  # noqa: NPY002  The encoder's folds are shuffled by NumPy's global state.
            errors = [error(*fit, y, fold) for fit in [*fits, (forest, without), (forest, X)]]
            harmed |= max(errors[1] / errors[0], errors[5] / errors[4]) > MOST_HARM
            print_row(name, levels, np.divide(errors, errors[0]))
    return harmed


def print_written(sources):
    """Return whether a table lost by being text."""
    print("\n| Table | Learner | As it is | Prepared by hand |\n" + "|---" * 4 + "|")
    harmed = False
    for name, source in sources.items():
        *forms, y, held = source()
        for learner in LEARNERS:
            family, params = LEARNERS[learner]
            model = getattr(fastforest, f"{family}Regressor")(random_state=0, **params)
            scores = [model.fit(X[~held], y[~held]).score(X[held], y[held]) for X in forms]
            harmed |= scores[0] < scores[1] - PREPARED_TOLERANCE
            print_row(name, learner, scores)
    return harmed


def print_row(name, learner, scores):
    cells = [name, learner, *(f"{score:.3f}" for score in scores)]
    print(f"| {' | '.join(cells)} |".replace("| -", "| −"), flush=True)


def main():
    files = Path(os.environ.get(tables.DATA_VARIABLE, "")).rglob("*.parquet")
    levels = dict(sorted((file.stem, file) for file in files if file.stem in WITH_LEVELS))
    written = {name: own for name, own in WRITTEN.items() if name.split("_")[0] in tables.parquet_files()}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(levels | written)}")
    chosen = parser.parse_args().tables or [*levels, *written]
    if unknown := set(chosen) - {*levels, *written}:
        parser.error(f"there is no table {min(unknown)}. Tables come from {tables.DATA_VARIABLE}")
    warnings.simplefilter("ignore")
    harmed = False
    for sources, show in (levels, print_levels), (written, print_written):
        if own := {name: sources[name] for name in chosen if name in sources}:
            harmed |= show(own)
    return int(harmed)


if __name__ == "__main__":
    sys.exit(main())
