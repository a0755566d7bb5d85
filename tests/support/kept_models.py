"""Write the files, pickles and answers that every later release must still read and give.

    PYTHONPATH=.:tests python -m support.kept_models

It fills tests/kept/v<version>/ for the current version of the format, with the cases that no version has
yet. Delete the folder first to write it anew, but never once that version has been released.
"""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from fastforest._storage.container import VERSION
from support.learners import AUTO_FORESTS, DETECTORS, LEARNERS, SURVIVAL_FOREST, can, outputs, suited
from support.model_files import fitted_attributes, messy_frame, messy_target
from support.trees import trees_of

KEPT = Path(__file__).parents[1] / "kept"
N_ROWS = 40
SMALL = {"n_estimators": 3, "max_depth": 4, "oob_score": True, "max_features": 0.6}
# What each kind of case needs of a learner.
KINDS = {"array": (), "outputs": ("several_outputs",), "frame": (), "targets": ("keep_targets",)}
KINDS["views"] = ("split_gain",)
KINDS["readings"] = ("split_gain",)
KINDS["levels"] = ("binary_splits",)
KINDS["quantiles"] = ("quantile",)


def text_frame(n_rows, start):
    """Dates, amounts and codes, all as text."""
    rows = np.arange(start, start + n_rows)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rows, "D")
    prices, codes = [f"${row * 37 % 5000:,}" for row in rows], [str(100 + row * 7 % 12) for row in rows]
    return pd.DataFrame({"day": days.strftime("%d %b %Y"), "price": prices, "code": codes})


def worded_frame(n_rows, start):
    """Units, short years, offsets, minutes and numbered levels, all as text."""
    rows = np.arange(start, start + n_rows)
    days = pd.Timestamp("1935-01-01") + pd.to_timedelta(rows % 400 * 43, "D")
    return pd.DataFrame(
        {
            "size": [f"{row % 50},5 {'GB' if row % 3 else 'MB'}" for row in rows],
            "born": days.strftime("%d%b%y"),
            "seen": days.strftime("%Y-%m-%d 10:00+02:00"),
            "took": [f"{row % 59}:30" for row in rows],
            "week": [f"week {row % 53}" for row in rows],
        }
    )


def shops(n_rows, start):
    """Many levels, some of them missing."""
    rows = np.arange(start, start + n_rows)
    return pd.DataFrame(
        {"shop": [f"shop {row * 7 % 45}" if row % 11 else None for row in rows], "x": rows % 4}
    )


def table(kind, n_rows=N_ROWS, start=0):
    if kind == "levels":
        return shops(n_rows, start)
    if kind in ("views", "readings"):
        return (text_frame if kind == "views" else worded_frame)(n_rows, start)
    frame = messy_frame(n_rows, start)
    return frame if kind == "frame" else frame[["number", "count"]].to_numpy(float, na_value=np.nan)


def plain(value):
    if isinstance(value, list):
        return [plain(entry) for entry in value]
    return np.asarray(value).tolist()


def answers(model, kind):
    """What a model predicts for rows that it has not seen, and what it says of itself."""
    X = table(kind, 12, start=1000)
    found = {"predict": model.predict(X), "outputs": outputs(model, X), **fitted_attributes(model)}
    if kind == "targets":
        found["quantiles"] = model.predict_quantiles(X, [0.1, 0.5, 0.9])
    found["n_node_samples"] = [tree.n_node_samples for tree in trees_of(model)]
    found["impurity"] = [tree.impurity for tree in trees_of(model)]
    return {name: plain(found[name]) for name in sorted(found)}


def write(learner, kind, folder):
    stem = folder / f"{type(learner).__name__}-{kind}"
    if any(KEPT.glob(f"v*/{stem.name}.ffm")) or not can(learner, *KINDS[kind]):
        return
    model = suited(learner, **SMALL, keep_targets=kind == "targets")
    if kind == "quantiles":
        model.set_params(loss="quantile", quantile=[0.4, 0.5, 0.6])
    if kind == "views":
        rows = np.arange(10 * N_ROWS)
        model.fit(table(kind, len(rows)), 2 * (rows % 7 > 4) + (rows * 7 % 12 % 3 == 1))
        assert any(any(tree.view) for tree in trees_of(model))
    elif kind == "readings":
        rows = np.arange(10 * N_ROWS)
        model.fit(
            table(kind, len(rows)), (rows % 3 > 0) * 1 + (rows > 99) + (rows % 59 > 29) + (rows % 53 > 9)
        )
    elif kind == "levels":
        rows = np.arange(10 * N_ROWS)
        model.set_params(**{"oob_score": False} if "oob_score" in model.get_params() else {})
        model.fit(table(kind, len(rows)), np.where(rows % 11, rows * 7 % 45 % 3, 2))
    else:
        y = messy_target(learner, N_ROWS, n_outputs=2 if kind == "outputs" else 1)
        grouped = {"groups": np.arange(N_ROWS) * 7 % 15} if kind == "targets" else {}
        model.fit(table(kind), y, np.arange(N_ROWS) % 7 / 2, **grouped)
    model.save(stem.with_suffix(".ffm"))
    stem.with_suffix(".pickle").write_bytes(pickle.dumps(model, protocol=4))
    stem.with_suffix(".json").write_text(json.dumps(answers(model, kind)) + "\n")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*never out of bag")
    folder = KEPT / f"v{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    for kind in KINDS:
        for learner in [*LEARNERS, *DETECTORS, *AUTO_FORESTS, SURVIVAL_FOREST]:
            write(learner, kind, folder)
