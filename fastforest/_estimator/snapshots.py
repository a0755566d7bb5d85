"""Reading a model that another thread may be refitting.

`fit` replaces the fitted state in one step, but a method reads it many times. So each runs on a snapshot: a
shallow copy of the model, which no later fit changes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from inspect import isfunction
from typing import Any, TypeVar, cast

from fastforest._estimator.state import FittedState

Model = TypeVar("Model")
View = TypeVar("View")
Method = TypeVar("Method", bound=Callable[..., Any])

# Of a model's public methods, only these change it.
_WRITERS = ("fit", "set_")
_SPECIAL_READERS = ("__getitem__", "__getstate__", "__iter__", "__len__", "__sklearn_is_fitted__")
_preview: ContextVar[tuple[object, FittedState] | None] = ContextVar("preview", default=None)


def snapshot(model: Model, **changes: Any) -> Model:
    """Return a shallow copy of a model, with any `changes`. `copy.copy` would pack and unpack the trees."""
    copy = object.__new__(type(model))
    copy.__dict__ = model.__dict__ | changes
    if (preview := _preview.get()) is not None and preview[0] is model:
        copy.__dict__["_state"] = preview[1]
    return copy


@contextmanager
def previewing(model: object, state: FittedState) -> Iterator[None]:
    """Let this thread alone see a model with the state of a fit that has not ended."""
    token = _preview.set((model, state))
    try:
        yield
    finally:
        _preview.reset(token)


def on_snapshot(method: Method) -> Method:
    """Make a method run on a snapshot. A generator's is taken at the call, and serves all of its steps."""

    @wraps(method)
    def run(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return method(snapshot(self), *args, **kwargs)

    return cast("Method", run)


def guard_readers(cls: type) -> None:
    """Apply `on_snapshot` to each public method and property that a class defines and that only reads."""
    for name, member in list(vars(cls).items()):
        if name.startswith(("_", *_WRITERS)) and name not in _SPECIAL_READERS:
            continue
        if isinstance(member, property) and member.fget:
            setattr(cls, name, member.getter(on_snapshot(member.fget)))
        elif isfunction(member):
            setattr(cls, name, on_snapshot(member))


def cached_view(make: Callable[[Model], View]) -> Callable[[Model], View]:
    """Cache a property's value in the fitted state, so that a fit replaces both in the same step."""

    @wraps(make)
    def get(model: Any) -> View:
        kept = vars(model._fitted)
        return kept["view"] if "view" in kept else kept.setdefault("view", make(model))

    return get
