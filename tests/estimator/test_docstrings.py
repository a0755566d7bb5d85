"""Every public name has a numpydoc docstring that fits its signature, and whose examples are true."""

import doctest
import inspect
import pydoc
import re
import typing

import pytest
from support.public_names import PROTOCOLS, RESULTS, exported, field_names, members
from support.systems import import_onnxruntime

from fastforest import RandomForestClassifier
from fastforest.export._text import Rules

CLASSES = [*filter(inspect.isclass, exported()), *RESULTS]
DOCUMENTED = dict.fromkeys(
    [*exported(), *RESULTS, *(one for cls in CLASSES for one in members(cls).values())]
)


def section(item, title):
    """The text under a numpydoc heading, or nothing."""
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^\w[\w ]*\n-+$|\Z)", inspect.getdoc(item), re.M | re.S)
    return found[1] if found else ""


def names_under(item, title):
    entries = re.findall(r"^([\w*][\w*, ]*?)(?: :.*)?$", section(item, title), re.M)
    return [name.lstrip("*") for entry in entries for name in entry.split(", ")]


def assert_documented(item):
    assert inspect.getdoc(item), f"{item.__qualname__} has no docstring"
    signature = inspect.signature(item)
    parameters = [name for name in signature.parameters if name != "self"]
    assert sorted(names_under(item, "Parameters")) == sorted(parameters), item.__qualname__
    if parameters and not inspect.isclass(item) and item.__annotations__["return"] is not None:
        assert section(item, "Returns") or section(item, "Yields"), item.__qualname__


@pytest.mark.parametrize("item", exported(), ids=lambda item: item.__name__)
def test_functions_and_classes_document_just_their_parameters(item):
    assert_documented(item)


@pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__name__)
def test_methods_attributes_and_fields_are_documented(cls):
    assert set(field_names(cls)) <= set(names_under(cls, "Attributes"))
    for name, member in members(cls).items():
        if name in PROTOCOLS:
            continue
        if callable(member):
            assert_documented(member)
        else:
            assert member.__doc__, f"{name} has no docstring"


def test_help_shows_short_signatures_and_the_type_hints_remain():
    for item in filter(callable, DOCUMENTED):
        if item.__module__ != "fastforest.distributed" and item is not Rules:
            assert not re.search(r"(numpy|collections|fastforest)\.", str(inspect.signature(item))), (
                item.__qualname__
            )
    page = pydoc.render_doc(RandomForestClassifier, renderer=pydoc.plaintext)
    assert "fit(self, X, y, sample_weight=None, groups=None)\n" in page
    assert "numpy._typing" not in page
    assert typing.get_type_hints(RandomForestClassifier.__init__)["n_estimators"] is int


@pytest.mark.parametrize(
    "item", [item for item in DOCUMENTED if ">>>" in (item.__doc__ or "")], ids=lambda item: item.__name__
)
def test_examples_show_real_output(item):
    if "onnxruntime" in item.__doc__:
        import_onnxruntime()
    names = dict(vars(inspect.getmodule(item)))
    examples = doctest.DocTestParser().get_doctest(item.__doc__, names, item.__name__, None, 0)
    results = doctest.DocTestRunner().run(examples)
    assert results.attempted
    assert not results.failed
