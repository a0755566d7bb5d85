"""The public interface as it is now, a line to a name.

After adding to it: PYTHONPATH=.:tests python -m support.public_names > tests/support/public_names.txt
"""

import argparse
import inspect
import pkgutil
from dataclasses import fields, is_dataclass
from importlib import import_module

from sklearn.base import BaseEstimator

import fastforest
from fastforest._cli.main import make_parser
from fastforest._estimator.tree_view import TreeView
from fastforest._measures import FeatureScore
from fastforest.export._split_table import Candidate, Group, SplitTable
from fastforest.export._text import Condition, Rule, Rules
from fastforest.inspection._shap import Contributions

# Users are handed these and never make them, so their members are public, but not their homes.
RESULTS = [Candidate, Condition, Contributions, FeatureScore, Group, Rule, Rules, SplitTable, TreeView]
PROTOCOLS = ["__getitem__", "__iter__", "__len__"]


def public_modules(package=fastforest):
    yield package
    for found in sorted(pkgutil.iter_modules(getattr(package, "__path__", [])), key=lambda found: found.name):
        if not found.name.startswith("_"):
            yield from public_modules(import_module(f"{package.__name__}.{found.name}"))


def exported():
    """Each function and class, once."""
    return list(
        dict.fromkeys(getattr(module, name) for module in public_modules() for name in module.__all__)
    )


def field_names(cls):
    names = [field.name for field in fields(cls)] if is_dataclass(cls) else getattr(cls, "_fields", [])
    return [name for name in names if not name.startswith("_")]


def members(cls):
    """The methods and properties that we wrote. What scikit-learn adds varies with its version."""
    found = {}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("fastforest"):
            found |= vars(base)
    return {
        name: getattr(cls, name)
        for name in sorted(found.keys() - set(field_names(cls)))
        if (name in PROTOCOLS or not name.startswith("_")) and not name.endswith("_request")
    }


def signature(function):
    """The parameters and their defaults, without annotations, which NumPy's versions spell differently."""
    given = inspect.signature(function).parameters.values()
    return str(inspect.Signature([one.replace(annotation=one.empty) for one in given if one.name != "self"]))


def class_lines(cls):
    yield f"{cls.__name__}{signature(cls) if issubclass(cls, BaseEstimator) else ''}"
    yield from (f"    .{name}" for name in field_names(cls))
    for name, member in members(cls).items():
        yield f"    .{name}{signature(member) if callable(member) else ''}"


def command_lines(parser):
    yield parser.prog
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for command in action.choices.values():
                yield from command_lines(command)
            continue
        words = [" ".join(action.option_strings) or action.metavar]
        if action.option_strings and action.nargs != 0:
            words.append("{" + "|".join(action.choices) + "}" if action.choices else action.metavar)
        if action.nargs == "+":
            words.append("...")
        if action.option_strings and action.required:
            words.append("required")
        if isinstance(action, argparse._AppendAction):
            words.append("repeatable")
        elif action.default not in (None, argparse.SUPPRESS):
            words.append(f"default={action.default!r}")
        yield "    " + " ".join(words)


def listing():
    for module in public_modules():
        yield f"# {module.__name__}"
        for name in sorted(module.__all__):
            item = getattr(module, name)
            if not inspect.isclass(item):
                yield f"{name}{signature(item)}"
            # A model's pickle finds its class by this module's name. Other classes have private homes.
            elif item.__module__ == module.__name__ or not (hasattr(item, "fit") or item in RESULTS):
                yield from class_lines(item)
            else:
                yield name
        yield ""
    yield "# Results"
    for cls in RESULTS:
        yield from class_lines(cls)
    yield ""
    yield "# Commands"
    yield from command_lines(make_parser())


if __name__ == "__main__":
    print(*listing(), sep="\n")
