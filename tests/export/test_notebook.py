"""What a notebook shows of a model."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from sklearn import config_context
from sklearn.pipeline import make_pipeline
from support.export_tables import HOSTILE, SHOWN, chain, hostile_tree
from support.tables import table_for
from support.textbook import weather

from fastforest import DecisionTreeRegressor, ID3Classifier


def drawing(tree):
    """The part of the HTML that follows scikit-learn's, parsed strictly."""
    return ElementTree.fromstring(
        re.search("<section.*", tree._repr_mimebundle_()["text/html"], re.S)[0].replace("<br>", "\n")
    )


def outline(item):
    """A leaf's class, or else the column that a node tests and what each of its branches leads to."""
    lines = item.findtext("div").splitlines()
    if item.find("ul") is None:
        return lines[-1].removeprefix("class = ")
    return lines[0], {child.findtext("span"): outline(child) for child in item.find("ul")}


def test_the_weather_tree_is_quinlans():
    tree = ID3Classifier().fit(*weather())
    assert outline(drawing(tree).find("ul/li")) == (
        "outlook?",
        {
            "= overcast": "yes",
            "= rainy": ("windy?", {"= False": "yes", "= True": "no"}),
            "= sunny": ("humidity?", {"= high": "no", "= normal": "yes"}),
        },
    )
    assert not drawing(tree).findtext("p")
    assert "outlook?" in tree._repr_html_()


@pytest.mark.parametrize(
    "fit",
    [
        lambda: chain(500),
        lambda: DecisionTreeRegressor().fit(np.arange(500)[:, np.newaxis], np.arange(500)),
        lambda: ID3Classifier().fit([[f"id {row % 200}"] for row in range(600)], np.arange(600) % 2),
    ],
    ids=["deep", "bushy", "wide"],
)
def test_a_large_tree_is_cut_short_and_says_so(fit):
    shown = drawing(tree := fit())
    n_boxes = len(shown.findall(".//div"))
    assert 10 < n_boxes < 25
    assert f"{n_boxes} of its {tree.tree_.node_count:,} nodes" in shown.findtext("p")
    assert "(...)" in shown.itertext()


@pytest.mark.parametrize(("name", "shown"), list(zip(HOSTILE, SHOWN, strict=True)))
def test_any_name_stays_text(name, shown):
    column, branches = outline(drawing(hostile_tree(name)).find("ul/li"))
    assert (column, branches[f"= {shown}"]) == (f"{shown}?", shown)
    assert "<b><" not in hostile_tree("<b><i>")._repr_html_()


def test_there_is_no_drawing_before_fit_or_where_text_is_asked_for():
    assert "<section" not in ID3Classifier()._repr_html_()
    with config_context(display="text"):
        assert ID3Classifier().fit(*weather())._repr_mimebundle_() == {"text/plain": "ID3Classifier()"}


def test_no_private_name_or_address_is_shown(learner):
    learner.fit(*table_for(learner, 30))
    fitted = [name for name in dir(learner) if name.endswith("_") and not name.startswith("_")]
    texts = [learner._repr_html_(), make_pipeline(learner)._repr_html_()]
    texts += [repr(getattr(learner, name, None)) for name in fitted]
    assert not re.findall(r"fastforest\._\w*| at 0x", "".join(texts))
