"""From `--model` and `--set` to an estimator."""

import ast
from typing import Any

import fastforest
from fastforest._cli.messages import suggestion
from fastforest._learners.gradient_boosting.parameters import refuse_peer_names

CLASSIFICATION, REGRESSION = TASKS = ("classification", "regression")
SURVIVAL = "survival"
ISOLATION = "isolation-forest"
# What the names of each family's classes begin with.
FAMILIES = {
    "random-forest": "RandomForest",
    "balanced-forest": "BalancedRandomForest",
    "extra-trees": "ExtraTrees",
    "gradient-boosting": "GradientBoosting",
    "hist-gradient-boosting": "HistGradientBoosting",
    "adaboost": "AdaBoost",
    "bagging": "Bagging",
    "decision-tree": "DecisionTree",
    "id3": "ID3",
    "c45": "C45",
    ISOLATION: "IsolationForest",
}

_WORDS = {"true": True, "false": False, "none": None}


def can_regress(family: str) -> bool:
    """Return whether a family has a regressor."""
    return hasattr(fastforest, f"{FAMILIES[family]}Regressor")


def read_settings(pairs: list[tuple[str, str]]) -> dict[str, Any]:
    """Return the parameters that `--set` gave. A value is a Python literal, or else text."""
    settings = {name: _value_of(text) for name, text in pairs}
    if (text := dict(pairs).get("categorical_features")) not in (None, "from_dtype"):
        value = settings["categorical_features"]
        settings["categorical_features"] = value if isinstance(value, list) else str(text).split(",")
    return settings


def make_model(family: str, task: str | None, settings: dict[str, Any]) -> Any:
    """Return an estimator that gives the same model each time, and an out-of-bag score if it can."""
    if task == REGRESSION and not can_regress(family):
        raise ValueError(f"--model {family} only classifies. For regression, give --model decision-tree.")
    kind = "" if family == ISOLATION else "Regressor" if task == REGRESSION else "Classifier"
    model = getattr(fastforest, "RandomSurvivalForest" if task == SURVIVAL else FAMILIES[family] + kind)()
    if "estimator" in model.get_params() and any(name.startswith("estimator__") for name in settings):
        depth = getattr(model, "_default_depth", None)
        model.set_params(estimator=getattr(fastforest, f"DecisionTree{kind}")(max_depth=depth))
    known = model.get_params()
    for name in settings:
        if name not in known:
            refuse_peer_names(model, [name], known, ValueError)
            hint = suggestion(name, known) or f" It has {', '.join(known)}."
            raise ValueError(f"{type(model).__name__} has no parameter {name!r}.{hint}")
    defaults = {"random_state": 0, "oob_score": _leaves_rows_out(known | settings)}
    return model.set_params(**{name: defaults[name] for name in defaults if name in known} | settings)


def _leaves_rows_out(parameters: dict[str, Any]) -> bool:
    """Return whether rows of every class are sure to be out of some bags."""
    samples_all = parameters.get("sampling_strategy") == "all" and parameters["replacement"]
    return bool(parameters.get("bootstrap") or samples_all)


def _value_of(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return _WORDS.get(text.lower(), text)
