"""What is public is kept for ever, so it changes only on purpose, and all of it is documented."""

import inspect
import re
from pathlib import Path

import pytest
from public_names import PROTOCOLS, RESULTS, exported, field_names, listing, members, public_modules
from tables import table_for

CLASSES = [*filter(inspect.isclass, exported()), *RESULTS]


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
    if parameters and not inspect.isclass(item) and signature.return_annotation is not None:
        assert section(item, "Returns") or section(item, "Yields"), item.__qualname__


def test_the_names_signatures_and_commands_are_the_listed_ones():
    pinned = Path(__file__).with_name("public_names.txt").read_text(encoding="utf-8").splitlines()
    assert list(listing()) == pinned, "only add to the interface; tests/public_names.py says how"


@pytest.mark.parametrize("module", list(public_modules()), ids=lambda module: module.__name__)
def test_a_public_module_defines_no_public_name_that_it_does_not_export(module):
    own = {name for name, item in vars(module).items() if getattr(item, "__module__", "") == module.__name__}
    assert module.__doc__
    assert {name for name in own if not name.startswith("_")} <= set(module.__all__)


def test_a_fit_adds_no_public_attribute_that_the_listing_would_miss(learner):
    learner.fit(*table_for(learner, 30))
    assert {name for name in vars(learner) if not name.startswith("_")} == learner.get_params(False).keys()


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
