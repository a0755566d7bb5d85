"""Print histogram boosting's held-out loss beside scikit-learn's, both with default parameters.

    FASTFOREST_DATA=folder python -m bench.hist_accuracy [TABLE ...]

The loss is the log loss or the squared error. Both get text as categories, but scikit-learn gets integer
codes for a column of more levels than it takes. The exit status is 1 if ours is on average over 1% higher.
"""

import argparse
import sys
import warnings

import numpy as np
import pandas as pd
import sklearn.ensemble
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold

import fastforest
from bench import tables

LEAST_ROWS, MOST_ROWS = 200, 60_000
MOST_LEVELS, MOST_CLASSES = 255, 100
TOLERANCE = 0.01


def read(path):
    """Return our table, scikit-learn's and the target, or None if the table is small or has no target."""
    X = pd.read_parquet(path)
    if len(X) < LEAST_ROWS or tables.LABEL not in X:
        return None
    X = X.sample(min(len(X), MOST_ROWS), random_state=0)
    y = X.pop(tables.LABEL)
    is_quantity = y.dtype == float or (y.dtype.kind == "i" and y.nunique() > MOST_CLASSES)
    y = y.to_numpy(float) if is_quantity else pd.factorize(y, sort=True)[0]
    X = X.assign(**{name: X[name].astype("int64") for name in X.select_dtypes(["datetime", "datetimetz"])})
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    many = [name for name in X.select_dtypes("category") if X[name].nunique() > MOST_LEVELS]
    return X, X.assign(**{name: X[name].cat.codes for name in many}), y


def held_out_loss(library, X, y, n_folds):
    losses = []
    for train, test in list(KFold(5, shuffle=True, random_state=0).split(X))[:n_folds]:
        kind = "Regressor" if y.dtype == float else "Classifier"
        model = getattr(library, "HistGradientBoosting" + kind)(random_state=0).fit(X.iloc[train], y[train])
        if kind == "Regressor":
            losses.append(mean_squared_error(y[test], model.predict(X.iloc[test])))
        else:
            test = test[np.isin(y[test], model.classes_)]
            losses.append(log_loss(y[test], model.predict_proba(X.iloc[test]), labels=model.classes_))
    return np.mean(losses)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help="by default, all")
    parser.add_argument("--folds", type=int, default=5, choices=range(1, 6), help="how many of five to score")
    options, paths, ratios = parser.parse_args(), tables.parquet_files(), []
    if not paths or set(options.tables) - set(paths):
        parser.error(f"the tables must be Parquet files in the folder that {tables.DATA_VARIABLE} names")
    warnings.simplefilter("ignore")
    print("| Table | fastforest | scikit-learn | Ratio |\n|---|---|---|---|")
    for name in options.tables or paths:
        if table := read(paths[name]):
            X, coded, y = table
            ours = held_out_loss(fastforest, X, y, options.folds)
            theirs = held_out_loss(sklearn.ensemble, coded, y, options.folds)
            ratios.append(ours / theirs)
            print(f"| {name} | {ours:.4g} | {theirs:.4g} | {ratios[-1]:.3f} |", flush=True)
    print(f"\nThe mean ratio is {np.mean(ratios):.3f}, and the median {np.median(ratios):.3f}.")
    return int(np.mean(ratios) > 1 + TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
