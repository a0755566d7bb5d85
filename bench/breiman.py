"""Print our test errors beside those in table 2 of Breiman's "Random Forests" (2001).

    FASTFOREST_DATA=folder python -m bench.breiman

Each repeat holds out a random tenth of the rows and grows two forests of 100 trees on the rest, with 1
and with int(log2(M) + 1) of the M features at a split. The one with the lower out-of-bag error is tested.
The exit status is 1 if a mean error is more than two points from Breiman's.
"""

import argparse
import math
import sys

import numpy as np
from sklearn.model_selection import train_test_split

from bench import tables
from fastforest import RandomForestClassifier

# Per cent. These come from a secondary source, and have not been checked against the paper.
PUBLISHED_ERRORS = {"glass": 20.6, "vowel": 3.4, "ecoli": 12.8, "votes": 4.1, "segment": 2.1}
TOLERANCE = 2.0
# 100 repeats leave a standard error of a whole point on glass, which is half the tolerance.
REPEATS = 1000


def held_out_error(X, y, seed):
    X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.1, random_state=seed)
    forests = [
        RandomForestClassifier(n_estimators=100, max_features=max_features, oob_score=True, random_state=seed)
        for max_features in (1, int(math.log2(X.shape[1]) + 1))
    ]
    best = max((forest.fit(X_train, y_train) for forest in forests), key=lambda forest: forest.oob_score_)
    return 100 * (1 - best.score(X_test, y_test))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--repeats", type=int, default=REPEATS, help=f"splits of each table (default: {REPEATS})"
    )
    repeats = parser.parse_args().repeats
    if repeats < 2:
        parser.error("--repeats must be at least 2, to give a standard error")
    files = tables.parquet_files()
    if not files.keys() & PUBLISHED_ERRORS:
        wanted = ", ".join(f"{name}.parquet" for name in PUBLISHED_ERRORS)
        parser.error(f"set {tables.DATA_VARIABLE} to a folder that holds any of {wanted}")

    print(f"{'error, %':<10}{'fastforest':>12}{'std. error':>12}{'Breiman':>10}{'gap':>8}")
    gaps = []
    for name, published in PUBLISHED_ERRORS.items():
        if name not in files:
            print(f"{name:<10}{'no file':>12}")
            continue
        X, y = tables.read_parquet(files[name])
        errors = np.array([held_out_error(X, y, seed) for seed in range(repeats)])
        mean, standard_error = errors.mean(), errors.std(ddof=1) / math.sqrt(repeats)
        gaps.append(mean - published)
        print(f"{name:<10}{mean:>12.1f}{standard_error:>12.1f}{published:>10.1f}{gaps[-1]:>+8.1f}")
    return int(max(map(abs, gaps)) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
