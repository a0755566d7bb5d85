"""The split criteria. Each is one compiled module here, and one line of `_MODULES`.

A module has its `NAMES` (its own, then any aliases), the `TASK` whose estimators accept them, and the
`CRITERION` that criterion.pxd describes. If it suits only some targets, it has
`check_target(values, weights, parameter)` too, whose errors name that parameter.
"""

from importlib import import_module

from fastforest._engine.data.specs import Target

_MODULES = (
    "gini",
    "entropy",
    "squared_error",
    "absolute_error",
    "poisson",
    "gradients",
    "log_rank",
)
CRITERIA = {
    name: module
    for module in (import_module(f"{__name__}.{file}") for file in _MODULES)
    for name in module.NAMES
}


def criterion_names(task: str) -> tuple[str, ...]:
    """Return what `criterion` may be, for "classification" or "regression"."""
    return tuple(name for name, module in CRITERIA.items() if task == module.TASK)


def resolve_criterion(name: str, target: Target, parameter: str = "criterion") -> str:
    """Return the criterion's own name, after checking that the target suits it."""
    module = CRITERIA[name]
    if hasattr(module, "check_target"):
        module.check_target(target.values, target.weights, parameter)
    return module.NAMES[0]
