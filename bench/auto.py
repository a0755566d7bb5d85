"""Print AutoForest's held-out loss and fit time beside other learners', all with default parameters.

    FASTFOREST_DATA=folder python -m bench.auto [TABLE ...]

Each figure is a share of CatBoost's. The loss is the RMSE or the log loss, and the time is CPU time on one
thread. A table is cut to 9,000 rows, and a third is held out; a small one has each third held out in turn.
"""

import argparse
import time
import warnings

import catboost
import lightgbm
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold
from threadpoolctl import threadpool_limits

import fastforest
from bench import tables

MOST_ROWS, SMALL_ROWS = 9000, 2500
LEARNERS = ("CatBoost", "AutoForest", "LGBM", "HistGradientBoosting", "RandomForest")


def prepare(learner, kind, X):
    """Return an unfitted model, and the table with its text as the categories that the model takes."""
    text = list(X.select_dtypes(exclude=["number", "bool"]))
    coded = X.assign(**{name: pd.factorize(X[name])[0] for name in text})
    if learner == "CatBoost":
        quiet = {"verbose": 0, "allow_writing_files": False}
        return getattr(catboost, learner + kind)(thread_count=1, cat_features=text, **quiet), coded
    if learner == "LGBM":
        coded = coded.astype(dict.fromkeys(text, "category")).set_axis(range(X.shape[1]), axis=1)
        return getattr(lightgbm, learner + kind)(n_jobs=1, verbose=-1), coded
    return getattr(fastforest, learner + kind)(n_jobs=1, random_state=0), X


def measure(learner, X, y):
    """Return the mean held-out loss and the seconds of all the fits."""
    is_regression = y.dtype == float
    model, X = prepare(learner, "Regressor" if is_regression else "Classifier", X)
    splits = (KFold if is_regression else StratifiedKFold)(3, shuffle=True, random_state=0).split(X, y)
    losses, seconds = [], 0.0
    for train, test in list(splits)[: 3 if len(X) < SMALL_ROWS else 1]:
        start = time.process_time()
        model.fit(X.iloc[train], y[train])
        seconds += time.process_time() - start
        if is_regression:
            losses.append(root_mean_squared_error(y[test], model.predict(X.iloc[test])))
        else:
            # A forest can give a probability of zero, whose loss would swamp the rest.
            shares = model.predict_proba(X.iloc[test]).clip(1e-4)
            losses.append(log_loss(y[test], shares / shares.sum(axis=1, keepdims=True), labels=np.unique(y)))
    return np.mean(losses), seconds


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tables", nargs="*")
    files, rows = tables.parquet_files(), []
    if not files:
        parser.error(f"set {tables.DATA_VARIABLE} to a folder of Parquet files")
    for name in parser.parse_args().tables or files:
        X = pd.read_parquet(files[name])
        X = X.sample(min(len(X), MOST_ROWS), random_state=0)
        y = X.pop(tables.LABEL)
        y = y.to_numpy(float) if y.dtype.kind == "f" else pd.factorize(y, sort=True)[0]
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            figures = np.array([measure(learner, X, y) for learner in LEARNERS])
        rows.append(figures / figures[0])
        shown = zip(LEARNERS[1:], rows[-1][1:], strict=True)
        print(f"{name:18}", *(f"{own} {loss:.3f} in {cost:.3f} " for own, (loss, cost) in shown), flush=True)
    for learner, (losses, costs) in zip(LEARNERS, np.transpose(rows, (1, 2, 0)), strict=True):
        accuracy = f"loss {gmean(losses):.3f}, worst {losses.max():.3f}, better on {(losses < 1).sum()}"
        print(f"{learner:21} {accuracy}; time {gmean(costs):.3f}, worst {costs.max():.2f}")


if __name__ == "__main__":
    main()
