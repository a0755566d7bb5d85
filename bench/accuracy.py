"""Print held-out scores on tables with categories of many levels, beside the usual ways to treat them.

    FASTFOREST_DATA=folder python -m bench.accuracy [TABLE ...]

Each learner has its default parameters, and gets the table as it is, without those columns, with integer
codes for them, and behind scikit-learn's TargetEncoder. The exit status is 1 if the first is over 0.01 worse
than the second. A second table has dates and amounts in text, as they are and prepared by hand. There the
first may be 0.03 worse.
"""

import argparse
import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder

import fastforest
from bench import level_tables, tables

REAL = ("auto_mpg", "lectures", "flights", "adult")
MOST_ROWS = 60_000
FEW_LEVELS = 32
TOLERANCE, PREPARED_TOLERANCE = 0.01, 0.03
NEWTON = {"max_depth": None, "max_leaf_nodes": 31, "min_samples_leaf": 20, "max_bins": 255}
LEARNERS = {
    "tree": ("DecisionTree", {}),
    "forest": ("RandomForest", {}),
    "boosting": ("GradientBoosting", {}),
    "Newton": ("GradientBoosting", NEWTON | {"split_gain": "newton"}),
}


def real_splits(name):
    """Three of five folds or, of a small table, all five under three shuffles."""
    X = pd.read_parquet(tables.parquet_files()[name])
    X = X.sample(min(len(X), MOST_ROWS), random_state=0)
    y = X.pop(tables.LABEL)
    y = y.to_numpy() if y.dtype == float else pd.factorize(y, sort=True)[0]
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    many = [column for column in X.select_dtypes("category") if X[column].nunique() > FEW_LEVELS]
    folds = [fold for seed in range(3) for fold in KFold(5, shuffle=True, random_state=seed).split(X)]
    for train, test in folds if len(X) < 1000 else folds[:3]:
        yield many, X.iloc[train], X.iloc[test], y[train], y[test]


def generated_splits(generate):
    for seed in range(5):
        case = generate(np.random.default_rng(seed))
        yield case.many, *case.split()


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


def as_it_is(many, X, X_test, y):
    return X, X_test


def dropped(many, X, X_test, y):
    return [
        part.assign(blank=0).drop(columns=many if len(many) == X.shape[1] else [*many, "blank"])
        for part in (X, X_test)
    ]


def integer_codes(many, X, X_test, y):
    return [part.assign(**{name: part[name].cat.codes for name in many}) for part in (X, X_test)]


def target_encoded(many, X, X_test, y):
    encoder = TargetEncoder(target_type="continuous" if y.dtype == float else "auto")
    # Its folds are shuffled by NumPy's global state, in every release.
    np.random.seed(0)  # noqa: NPY002
    encoded = encoder.fit_transform(X[many], y), encoder.transform(X_test[many])
    return [
        part.drop(columns=many).assign(**dict(zip(encoder.get_feature_names_out(), numbers.T, strict=True)))
        for part, numbers in zip((X, X_test), encoded, strict=True)
    ]


def our_model(learner, is_regression):
    name, params = LEARNERS[learner]
    return getattr(fastforest, name + ("Regressor" if is_regression else "Classifier"))(**params)


def lightgbm_model(is_regression):
    import lightgbm

    return (lightgbm.LGBMRegressor if is_regression else lightgbm.LGBMClassifier)(verbose=-1)


def mean_score(make_model, treat, splits):
    """R², accuracy or, where under a twentieth of the labels are 1, average precision."""
    scores = []
    for seed, (many, X, X_test, y, y_test) in enumerate(splits):
        X, X_test = treat(many, X, X_test, y)
        model = make_model(y.dtype == float).set_params(random_state=seed).fit(X, y)
        if y.dtype != float and y.mean() < 0.05:
            scores.append(average_precision_score(y_test, model.predict_proba(X_test)[:, 1]))
        else:
            scores.append(model.score(X_test, y_test))
    return float(np.mean(scores))


def print_levels(sources):
    """Return whether a column of many levels did harm."""
    print("| Table | Learner | As it is | Dropped | Integer codes | `TargetEncoder` | LightGBM |")
    print("|---" * 7 + "|")
    harmed = False
    for name, source in sources.items():
        splits = list(source())
        peer = f"{mean_score(lightgbm_model, as_it_is, splits):.3f}"
        for learner in LEARNERS:
            treatments = as_it_is, dropped, integer_codes, target_encoded
            scores = [mean_score(partial(our_model, learner), treat, splits) for treat in treatments]
            harmed |= scores[0] < scores[1] - TOLERANCE
            print_row(name, learner, scores, peer * (learner == "Newton"))
    return harmed


def print_written(sources):
    """Return whether a table lost by being text."""
    print("\n| Table | Learner | As it is | Prepared by hand |\n" + "|---" * 4 + "|")
    harmed = False
    for name, source in sources.items():
        *forms, y, held = source()
        for learner in LEARNERS:
            splits = [[([], X[~held], X[held], y[~held], y[held])] for X in forms]
            scores = [mean_score(partial(our_model, learner), as_it_is, own) for own in splits]
            harmed |= scores[0] < scores[1] - PREPARED_TOLERANCE
            print_row(name, learner, scores)
    return harmed


def print_row(name, learner, scores, *others):
    cells = [name, learner, *(f"{score:.3f}" for score in scores), *others]
    print(f"| {' | '.join(cells)} |".replace("| -", "| −"), flush=True)


def main():
    levels = {name: partial(real_splits, name) for name in REAL if name in tables.parquet_files()}
    levels |= {case.__name__: partial(generated_splits, case) for case in level_tables.GENERATED}
    written = {name: own for name, own in WRITTEN.items() if name.split("_")[0] in tables.parquet_files()}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(levels | written)}")
    chosen = parser.parse_args().tables or [*levels, *written]
    if unknown := set(chosen) - {*levels, *written}:
        parser.error(f"there is no table {min(unknown)}. Real ones come from {tables.DATA_VARIABLE}")
    warnings.simplefilter("ignore")
    harmed = False
    for sources, show in (levels, print_levels), (written, print_written):
        if own := {name: sources[name] for name in chosen if name in sources}:
            harmed |= show(own)
    return int(harmed)


if __name__ == "__main__":
    sys.exit(main())
