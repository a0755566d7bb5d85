"""Fit a random forest to handwritten digits with fastforest and with scikit-learn, and compare them."""

import statistics
import time

import sklearn.ensemble
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastforest

N_TREES = 500
N_FEATURES_SHOWN = 8


def median_milliseconds(work):
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def print_row(label, ours, theirs, style="", note=""):
    print(f"{label:<16}{ours:>14{style}}{theirs:>14{style}}   {note}".rstrip())


def print_times(label, work, forests):
    ours, theirs = (median_milliseconds(lambda forest=forest: work(forest)) for forest in forests)
    print_row(label, ours, theirs, ".1f", f"{theirs / ours:.1f}x as fast")


def main():
    digits = load_digits()
    X_train, X_test, y_train, y_test = train_test_split(digits.data, digits.target, random_state=0)
    forests = [
        library.RandomForestClassifier(n_estimators=N_TREES, n_jobs=-1, random_state=0)
        for library in (fastforest, sklearn.ensemble)
    ]

    print(f"Handwritten digits: {len(X_train)} rows to fit, {len(X_test)} to test, {X_test.shape[1]} pixels.")
    print(f"Each forest has {N_TREES} trees and uses every core.\n")
    print_row("", "fastforest", "scikit-learn")
    print_times("fit, ms", lambda forest: forest.fit(X_train, y_train), forests)
    print_times("predict, ms", lambda forest: forest.predict(X_test), forests)
    print_row("test accuracy", *(forest.score(X_test, y_test) for forest in forests), ".3f")

    print("\nMost important pixels")
    ours, theirs = (forest.feature_importances_ for forest in forests)
    for pixel in ours.argsort()[::-1][:N_FEATURES_SHOWN]:
        print_row(digits.feature_names[pixel], ours[pixel], theirs[pixel], ".4f")


if __name__ == "__main__":
    main()
