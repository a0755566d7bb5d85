"""The check that what a function was given as a model is one of ours."""

from fastforest._estimator.base import Estimator
from fastforest._estimator.snapshots import snapshot


def check_model(model: object, wanted: str = "model") -> Estimator:
    """Return a snapshot of the model, or raise a TypeError that says what to pass in its place."""
    if isinstance(model, Estimator):
        return snapshot(model)
    if hasattr(model, "steps"):
        raise TypeError(
            f"Expected a {wanted}, but got a pipeline. Pass its last step, pipeline[-1], whose table is "
            "pipeline[:-1].transform(X)."
        )
    raise TypeError(
        f"Expected a fastforest {wanted}, but got {type(model).__module__}.{type(model).__name__}. "
        f"Make a {wanted} with one of fastforest's classes, and pass that."
    )
