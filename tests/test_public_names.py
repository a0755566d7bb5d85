"""What is public is kept for ever, so it changes only on purpose."""

from pathlib import Path

import pytest
from support.public_names import listing, public_modules
from support.tables import table_for


def test_the_names_signatures_and_commands_are_the_listed_ones():
    pinned = (
        Path(__file__)
        .with_name("support")
        .joinpath("public_names.txt")
        .read_text(encoding="utf-8")
        .splitlines()
    )
    assert list(listing()) == pinned, "only add to the interface; tests/support/public_names.py says how"


@pytest.mark.parametrize("module", list(public_modules()), ids=lambda module: module.__name__)
def test_a_public_module_defines_no_public_name_that_it_does_not_export(module):
    own = {name for name, item in vars(module).items() if getattr(item, "__module__", "") == module.__name__}
    assert module.__doc__
    assert {name for name in own if not name.startswith("_")} <= set(module.__all__)


def test_a_fit_adds_no_public_attribute_that_the_listing_would_miss(learner):
    learner.fit(*table_for(learner, 30))
    assert {name for name in vars(learner) if not name.startswith("_")} == learner.get_params(False).keys()
