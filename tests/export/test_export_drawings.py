"""Drawn trees: what Graphviz and Matplotlib make of them."""

import io
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn.datasets import load_iris
from support.export_tables import HOSTILE, SHOWN, chain, hostile_tree, mixed
from support.systems import require

from fastforest import C45Classifier, DecisionTreeClassifier, DecisionTreeRegressor
from fastforest.export import export_graphviz, plot_tree

mpl.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def stump():
    return DecisionTreeClassifier().fit([[1], [2], [3], [9]], ["a", "a", "a", "b"])


def dot(source, kind):
    require(shutil.which("dot"), "Graphviz's dot")
    done = subprocess.run(["dot", f"-T{kind}"], input=source.encode(), capture_output=True, check=True)
    return done.stdout.decode()


def svg_texts(svg):
    return {text.text.strip() for text in ElementTree.fromstring(svg).findall(".//{*}text")}


def assert_apart_and_inside(texts):
    figure = texts[0].figure
    figure.draw_without_rendering()
    frames = [text.get_bbox_patch().get_window_extent() for text in texts]
    for place, frame in enumerate(frames):
        assert not frame.count_overlaps(frames[:place]), texts[place]
        assert all(figure.bbox.contains(*corner) for corner in frame.corners())


@pytest.mark.parametrize(
    ("options", "root"),
    [
        ({}, "feature_0?|gini = 0.375|samples = 4|value = [a: 3, b: 1]|class = a"),
        ({"label": "none", "node_ids": True}, "node #0|feature_0?|0.375|4|[a: 3, b: 1]|a"),
        (
            {"impurity": False, "proportion": True},
            "feature_0?|samples = 100%|value = [a: 0.75, b: 0.25]|class = a",
        ),
        ({"precision": 2, "class_names": False}, "feature_0?|gini = 0.38|samples = 4|value = [3, 1]"),
        ({"feature_names": ["x"], "class_names": ["p", "q"], "label": "none"}, "x?|0.375|4|[p: 3, q: 1]|p"),
    ],
)
def test_options_choose_what_a_box_says(stump, options, root):
    assert plot_tree(stump, **options)[0].get_text().split() == root.replace("|", " ").split()
    assert root.replace("|", "\\n") in export_graphviz(stump, **options)


def test_a_tie_at_an_inner_node_goes_to_the_first_class():
    source = export_graphviz(DecisionTreeClassifier().fit(*load_iris(return_X_y=True)))
    assert "value = [1: 50, 2: 50]\\nclass = 1" in source


def test_branches_are_labelled_and_max_depth_cuts_them_off(stump):
    texts = [text.get_text() for text in plot_tree(stump, max_depth=0, filled=True)]
    assert texts[1:] == ["(...)", "(...)", "≤ 6", "> 6"]
    assert export_graphviz(stump, label="root").count("samples") == 1
    assert plot_tree(stump.fit([[1], [9], [None]], list("aba")))[-2].get_text() == "≤ 5\nor missing"


def test_out_file_takes_a_path_or_an_open_file(stump, tmp_path):
    source, stream = export_graphviz(stump, special_characters=True), io.StringIO()
    for target in tmp_path / "a.dot", str(tmp_path / "b.dot"), stream:
        assert export_graphviz(stump, target, special_characters=True) is None
    assert "≤ 6" in source
    assert {path.read_text("utf-8") for path in tmp_path.iterdir()} == {stream.getvalue()} == {source}


def test_dot_turns_the_tree_and_lines_up_its_leaves():
    source = export_graphviz(chain(3), rotate=True, leaves_parallel=True, rounded=True, fontname="Courier")
    nodes = [line.split() for line in dot(source, "plain").splitlines() if line.startswith("node")]
    across = {float(node[2]) for node in nodes if "?" not in node[6]}
    assert len(across) == 1
    assert across.pop() > float(nodes[0][2])
    assert "Courier" in dot(source, "svg")


def test_dot_reads_a_label_of_thousands_of_levels():
    levels = [[f"level-{number:04}"] for number in range(3000)] * 2
    source = export_graphviz(
        DecisionTreeClassifier(max_depth=1).fit(levels, np.arange(6000) % 2), max_levels=None
    )
    assert dot(source, "svg").count("level&#45;") == 3000


@pytest.mark.parametrize(("name", "shown"), list(zip(HOSTILE, SHOWN, strict=True)))
def test_any_name_stays_text_in_graphviz(name, shown):
    svg = dot(export_graphviz(hostile_tree(name), special_characters=True), "svg")
    assert {f"{shown}?", f"= {shown}", f"class = {shown}"} <= svg_texts(svg)


@pytest.mark.parametrize(("name", "shown"), list(zip(HOSTILE, SHOWN, strict=True)))
def test_any_name_stays_text_in_matplotlib(name, shown):
    ax, svg = Figure().add_subplot(), io.StringIO()
    plot_tree(hostile_tree(name), ax=ax)
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    assert {f"{shown}?", f"= {shown}", f"class = {shown}"} <= svg_texts(svg.getvalue())


@pytest.mark.parametrize("tree", [DecisionTreeClassifier(max_depth=4), C45Classifier(min_samples_leaf=15)])
@pytest.mark.parametrize("size", [None, (12, 5), (9, 12)])
@pytest.mark.filterwarnings("ignore:.*too small to read")
def test_no_boxes_overlap(tree, size):
    ax = size and pyplot.subplots(figsize=size, layout="constrained")[1]
    texts = plot_tree(tree.fit(*mixed()), ax=ax, filled=True, rounded=True)
    assert_apart_and_inside(texts)
    assert size or texts[0].get_fontsize() > 8


def test_text_follows_the_current_figure_unless_its_size_is_fixed():
    tree, figure = DecisionTreeClassifier(max_depth=3).fit(*mixed()), pyplot.figure(figsize=(16, 9))
    texts = plot_tree(tree)
    assert texts[0].figure is figure
    figure.set_size_inches(7, 4)
    assert_apart_and_inside(texts)
    texts = plot_tree(tree, fontsize=3)
    figure.canvas.draw()
    assert {text.get_fontsize() for text in texts} == {3}


def test_fills_tell_classes_and_values_apart():
    for tree in DecisionTreeClassifier(), DecisionTreeRegressor():
        boxes = plot_tree(tree.fit([[0], [1]], [0, 1]), filled=True)[:3]
        assert len({box.get_bbox_patch().get_facecolor() for box in boxes}) == 3
        assert "fillcolor" in export_graphviz(tree.fit([[0], [1]], [[0, 1], [1, 1]]), filled=True)


def test_many_classes_are_summed_up():
    tree = DecisionTreeClassifier().fit([[0]] * 13, list("abcdefghijkll"))
    assert "value = [l: 2, a: 1, b: 1, ... 9 more]" in plot_tree(tree)[0].get_text().replace("\n", " ")


def test_a_tree_too_deep_to_read_is_drawn_with_a_warning():
    with pytest.warns(UserWarning, match="lower max_depth"):
        texts = plot_tree(chain(1100), ax=Figure().add_subplot())
    assert len(texts) == 4401


def test_without_matplotlib_the_error_names_the_extra(stump, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"\.\[plot\]"):
        plot_tree(stump)


def test_the_readmes_picture_can_be_drawn_again(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["draw_tree.py", str(tmp_path / "tree.png")])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "draw_tree.py"))
    assert (tmp_path / "tree.png").stat().st_size


def test_fill_colors_colour_the_classes_or_the_values():
    X, y = [[0], [1]], [0, 1]
    tree = DecisionTreeClassifier().fit(X, y)
    dot = export_graphviz(tree, filled=True, fill_colors=["red", (0, 0, 1)])
    assert dot.index('fillcolor="#ff0000"') < dot.index('fillcolor="#0000ff"')
    boxes = plot_tree(DecisionTreeRegressor().fit(X, y), filled=True, fill_colors=["#00ff00"])
    assert boxes[2].get_bbox_patch().get_facecolor() == (0, 1, 0, 1)
    with pytest.raises(ValueError, match="has 1 colours, but this tree needs 2"):
        export_graphviz(tree, filled=True, fill_colors=["red"])
