"""The libraries being compared, and how to make the same model in each."""

import importlib
import importlib.util

import joblib

THREADS = joblib.cpu_count()
N_TREES = 50

# For each learner, the module in which each contender keeps its classes.
MODULES = {
    "DecisionTree": {"fastforest": "fastforest", "sklearn": "sklearn.tree"},
    "RandomForest": {
        "fastforest": "fastforest",
        "sklearn": "sklearn.ensemble",
        "onedal": "sklearnex.ensemble",
    },
}
SUFFIXES = {"classification": "Classifier", "regression": "Regressor"}


def installed(learner):
    """Name the contenders that have this learner and can be imported."""
    return [
        contender
        for contender, module in MODULES[learner].items()
        if importlib.util.find_spec(module.partition(".")[0])
    ]


def make_model(contender, learner, task, threads=THREADS):
    """Make an unfitted model, with the common settings wherever its class takes them."""
    module = importlib.import_module(MODULES[learner][contender])
    model = getattr(module, learner + SUFFIXES[task])()
    settings = {"n_estimators": N_TREES, "n_jobs": threads, "random_state": 0}
    return model.set_params(**{name: settings[name] for name in settings.keys() & model.get_params()})
