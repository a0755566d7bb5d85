"""The classes that a file may name, and what each must hold. Nothing is ever imported by name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastforest._estimator.state import FittedState
from fastforest._storage.errors import refuse_unknown, require


@dataclass(frozen=True)
class Layout:
    """What a kind of learner keeps in its `FittedState`.

    Attributes
    ----------
    required, optional : tuple of str
        The names of its parts, from `parts.PARTS`.
    checks : tuple of callable
        Rules of its own for a state that was read. Each raises a ValueError.
    with_members : Layout or None
        The layout of a state that has `members` in place of trees.
    """

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    checks: tuple[Callable[[FittedState], None], ...] = ()
    with_members: "Layout | None" = None


_classes: dict[str, type[Any]] = {}
_layouts: dict[type[Any], Layout] = {}


def register(layout: Layout, *classes: type[Any]) -> None:
    """Let these classes be saved and loaded. Their names become part of the format."""
    for cls in classes:
        _classes[cls.__name__] = cls
        _layouts[cls] = layout


def is_registered(cls: type[Any]) -> bool:
    """Return whether this very class is registered, and not just one of its bases."""
    return cls in _layouts


def class_named(name: object) -> type[Any]:
    """Return the class that a file names."""
    require(type(name) is str, "it names no class")
    if name not in _classes:
        refuse_unknown(f"a model of the class {name!r:.80}")
    return _classes[str(name)]


def layout_of(cls: type[Any]) -> Layout | None:
    """Return the layout of a class or of its nearest registered base."""
    return next((_layouts[base] for base in cls.__mro__ if base in _layouts), None)
