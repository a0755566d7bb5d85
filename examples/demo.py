"""Show the README's claims on this machine: a messy table, speed, and accuracy with no tuning.

scikit-learn is always compared. LightGBM and CatBoost are too, if they are installed.
"""

import statistics
import sys
import time
from importlib.util import find_spec
from typing import Any, NamedTuple

import make_tables
import numpy as np
import sklearn.ensemble
from sklearn import datasets
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import train_test_split

import fastforest
from fastforest.export import export_rules

# Each time that is compared is the median of this many runs.
REPEATS = 3


class Rows(NamedTuple):
    """The same rows as they are, for fastforest, and as numbers, for the other libraries."""

    raw: Any
    numbers: np.ndarray
    y: np.ndarray


class Table(NamedTuple):
    name: str
    kind: str  # "Classifier" or "Regressor"
    train: Rows
    test: Rows


def split(name, kind, raw, numbers, y):
    parts = train_test_split(raw, numbers, y, test_size=1 / 3, random_state=0)
    return Table(name, kind, Rows(*parts[0::2]), Rows(*parts[1::2]))


def real_tables():
    """The tables that come with scikit-learn, so that nothing is downloaded."""
    for name, kind, load in [
        ("digits", "Classifier", datasets.load_digits),
        ("breast cancer", "Classifier", datasets.load_breast_cancer),
        ("diabetes", "Regressor", datasets.load_diabetes),
    ]:
        X, y = load(return_X_y=True)
        yield split(name, kind, X, X, y)


def messy_table(n_rows):
    columns = make_tables.customers(n_rows)
    del columns["customer"]
    churned = columns.pop("churned")
    by_hand = [
        np.unique(columns["contract"], return_inverse=True)[1],
        [np.nan if bill == "?" else float(bill.removeprefix("$")) for bill in columns["bill"]],
        columns["joined"].astype("datetime64[D]").astype(int),
        columns["calls"].astype(float),
        np.unique(columns["city"].astype(str), return_inverse=True)[1],
    ]
    if find_spec("pandas"):
        import pandas as pd

        raw = pd.DataFrame(columns).infer_objects()
    else:
        raw = np.rec.fromarrays(list(columns.values()), names=list(columns))
    return split("made-up customers", "Classifier", raw, np.column_stack(by_hand), churned)


def forests(kind):
    return {
        name: getattr(module, f"RandomForest{kind}")(50, n_jobs=-1, random_state=0)
        for name, module in [("fastforest", fastforest), ("scikit-learn", sklearn.ensemble)]
    }


def boosters(kind, early_stopping=False):
    models = {
        name: getattr(module, f"HistGradientBoosting{kind}")(early_stopping=early_stopping)
        for name, module in [("fastforest", fastforest), ("scikit-learn", sklearn.ensemble)]
    }
    if find_spec("lightgbm"):
        import lightgbm

        models["LightGBM"] = getattr(lightgbm, f"LGBM{kind}")(verbose=-1)
    return models


def untuned(kind):
    models = boosters(kind, early_stopping="auto")
    models["fastforest"] = getattr(fastforest, f"AutoForest{kind}")(random_state=0)
    if find_spec("catboost"):
        import catboost

        models["CatBoost"] = getattr(catboost, f"CatBoost{kind}")(verbose=0, allow_writing_files=False)
    return models


def input_for(library, rows):
    return rows.raw if library == "fastforest" else rows.numbers


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def median_seconds(function, *arguments):
    return statistics.median(seconds(function, *arguments) for _ in range(REPEATS))


def print_row(label, cells):
    print(f"  {label:<26}" + "".join(f"{cell:>18}" for cell in cells))


def show_messy_table(table):
    print("A messy table goes in as it is. Which of these made-up customers will leave?\n")
    tree = fastforest.DecisionTreeClassifier(max_leaf_nodes=6).fit(table.train.raw, table.train.y)
    for row in zip(*([name, *table.train.raw[name][:8]] for name in tree.feature_names_in_), strict=True):
        print("".join(f"{cell!s:>12}" for cell in row))
    print(f"\nThe rules of a small tree, fitted with no encoder or imputer:\n\n{export_rules(tree)}\n")


def show_speed(title, make_models, tables):
    """Print fastforest's time, and each other library's as a multiple of it."""
    print(f"\n{title}")
    print_row("", make_models("Classifier"))
    for table in tables:
        models = make_models(table.kind).items()
        fits = [
            median_seconds(model.fit, input_for(name, table.train), table.train.y) for name, model in models
        ]
        predictions = [median_seconds(model.predict, input_for(name, table.test)) for name, model in models]
        for step, (ours, *others) in [("fit", fits), ("predict", predictions)]:
            cells = [f"{1000 * ours:.1f} ms", *(f"{other / ours:.1f}x as long" for other in others)]
            print_row(f"{step} {table.name}", cells)


def held_out_loss(model, X, table):
    if table.kind == "Classifier":
        return log_loss(table.test.y, model.predict_proba(X))
    return root_mean_squared_error(table.test.y, model.predict(X))


def show_accuracy(tables):
    print("\nNo tuning: AutoForest's held-out log loss or RMSE beside boosting's. Lower is better")
    print_row("", untuned("Classifier"))
    for table in tables:
        cells = []
        for name, model in untuned(table.kind).items():
            fit = seconds(model.fit, input_for(name, table.train), table.train.y)
            cells.append(f"{held_out_loss(model, input_for(name, table.test), table):.3f} in {fit:.2f} s")
        print_row(table.name, cells)


def main(tables):
    show_messy_table(tables[0])
    print("Training rows:", ", ".join(f"{table.name} {len(table.train.y):,}" for table in tables))
    print("The other libraries get the customers already converted to numbers, which is not timed.")
    show_speed("Random forest of 50 trees, on every core", forests, tables)
    show_speed("Histogram boosting of 100 rounds, on every core", boosters, tables)
    show_accuracy(tables)
    print("\nThe real tables here are small, which exaggerates the speed-ups and makes the losses noisy.")
    print("The README's figures are for larger ones: see docs/performance.md.")
    if absent := [name for name in ("lightgbm", "catboost") if not find_spec(name)]:
        print(f"To compare with more libraries: {sys.executable} -m pip install {' '.join(absent)}")


if __name__ == "__main__":
    main([messy_table(30_000), *real_tables()])
