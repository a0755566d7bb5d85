"""Plot test error against the number of members: python examples/compare_ensembles.py docs/ensembles.png

The task is Hastie, Tibshirani and Friedman's nested spheres: ten Gaussian columns, and a label that says
whether a row lies far from the origin.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_hastie_10_2

from fastforest import (
    AdaBoostClassifier,
    BaggingClassifier,
    DecisionTreeClassifier,
    GradientBoostingClassifier,
    RandomForestClassifier,
)
from fastforest.measures import majority_vote_error

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("picture", nargs="?", default="ensembles.png", help="the file to write")
parser.add_argument("--members", type=int, default=400, help="the size of each ensemble")
parser.add_argument("--rows", type=int, default=2000, help="training rows; five times as many are held out")
options = parser.parse_args()

X, y = make_hastie_10_2(6 * options.rows, random_state=0)
X_train, X_test = np.split(X, [options.rows])
y_train, y_test = np.split(y, [options.rows])
sizes = np.arange(1, options.members + 1)
settings = {"n_estimators": options.members, "random_state": 0}


def averaged_stages(model):
    """Yield the predictions of a bagged model's first member, its first two, and so on."""
    total = np.zeros((len(X_test), len(model.classes_)))
    for member in model.estimators_:
        total += member.predict_proba(X_test)
        yield model.classes_[total.argmax(axis=1)]


stages = {
    "Bagging": averaged_stages(BaggingClassifier(**settings).fit(X_train, y_train)),
    "Random forest": averaged_stages(RandomForestClassifier(**settings).fit(X_train, y_train)),
    "AdaBoost": AdaBoostClassifier(**settings).fit(X_train, y_train).staged_predict(X_test),
    "Gradient boosting": GradientBoostingClassifier(**settings).fit(X_train, y_train).staged_predict(X_test),
}
errors = {name: [np.mean(guess != y_test) for guess in guesses] for name, guesses in stages.items()}
tree_error = 1 - DecisionTreeClassifier().fit(X_train, y_train).score(X_test, y_test)

figure, axes = plt.subplots(figsize=(8, 4.8), layout="constrained")
axes.axhline(tree_error, color="black", linewidth=1, label="One tree")
print(f"One tree: {tree_error:.3f}")
for name, curve in errors.items():
    axes.plot(sizes[: len(curve)], curve, label=name)
    print(f"{name}: {curve[-1]:.3f}")
# Trees grown on one table make many of the same mistakes, so no real vote falls this fast.
ideal = majority_vote_error(sizes, tree_error)
axes.plot(sizes, ideal, "--", color="grey", label="Vote of such trees, if they erred independently")
axes.set(xscale="log", xlabel="Members", ylabel="Test error", ylim=(-0.01, 0.5), title="Nested spheres")
axes.xaxis.set_major_formatter("{x:g}")
axes.grid(alpha=0.3)
axes.legend(loc="upper right", fontsize="small")
figure.savefig(options.picture, dpi=110)
