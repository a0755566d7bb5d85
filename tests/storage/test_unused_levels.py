"""Nothing that leaves the process holds a level that the trees do not use, and no answer depends on one."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support.commands import succeed
from support.kept_models import KEPT
from support.learners import adjust, needs, outputs, variant

import fastforest
from fastforest import (
    BaggingClassifier,
    DecisionTreeClassifier,
    GradientBoostingClassifier,
    ID3Classifier,
    RandomForestClassifier,
)
from fastforest._storage.container import Reader
from fastforest._storage.records import Record
from fastforest.export import explain_split, export_rules, export_sql, export_text, to_onnx
from fastforest.inspection import oob_permutation_importance, shap_values

pytestmark = pytest.mark.filterwarnings("error:.*never saw", "ignore:.*looks like an identifier")

SHOPS = [f"shop-{number:02}" for number in range(60)]
RISKY = SHOPS[3::10]


def orders(seed=0, n_rows=1800):
    """Six shops in sixty give the label, but for some noise. Addresses say nothing."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"shop": rng.choice(SHOPS, n_rows), "size": rng.integers(0, 9, n_rows)})
    X["email"] = [f"user{seed}-{row}@example.org" for row in range(n_rows)]
    return X, (X["shop"].isin(RISKY) ^ (rng.random(n_rows) < 0.02)).astype(int)


def stored_levels(path):
    """The levels in a file, read without the loader's help. Its text is packed, so a search would miss it."""
    with path.open("rb") as file:
        reader = Reader(file)
        schema = Record(reader.manifest["fitted"]["schema"], reader, "the schema").value("state")
    stored = [column["levels"] for column in schema["columns"] if "ends" in column.get("levels", ())]
    pieces = [piece for own in stored for piece in np.split(own["values"], own["ends"][:-1])]
    return {piece.tobytes().decode() for piece in pieces}


def pickled_levels(model, tmp_path):
    (tmp_path / "inner").write_bytes(model.__getstate__()["_fastforest"]["bytes"])
    return stored_levels(tmp_path / "inner")


def reloaded(model, tmp_path):
    model.save(tmp_path / "model")
    return fastforest.load(tmp_path / "model")


def test_a_column_that_no_tree_tests_leaves_no_text(learner, tmp_path):
    X = pd.DataFrame({"side": ["left", "right"] * 30, "email": [f"u{row % 15}@x.org" for row in range(60)]})
    X["grade"] = pd.Categorical(X["email"].str.upper(), ordered=True)
    X.index = X["email"] + "-index"
    model = variant(learner, max_depth=1)
    if "bootstrap" in model.get_params():
        model.set_params(max_features=None).fit(X, [0, 1] * 30, groups=X["email"] + "-group")
    else:
        model.fit(X, [0, 1] * 30)
    assert_array_equal(outputs(reloaded(model, tmp_path), X), outputs(model, X))
    assert stored_levels(tmp_path / "model") == pickled_levels(model, tmp_path) == {"left", "right"}
    assert not re.search(rb"-index|-group|@", pickle.dumps(model.__getstate__() | {"_fastforest": None}))


def test_levels_that_go_the_way_of_an_unseen_one_are_left_out(tmp_path):
    X, y = orders()
    model = DecisionTreeClassifier(max_depth=1).fit(X := X[["shop"]], y)
    loaded = reloaded(model, tmp_path)
    assert stored_levels(tmp_path / "model") == set(RISKY)
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert sorted(loaded.tree_.levels(0)) == [[], RISKY]
    assert set(re.findall(r"shop-\d\d", export_sql(model, "t"))) == set(RISKY)
    assert set(re.findall(r"shop-\d\d", str(pickle.dumps(model.tree_)))) == set(RISKY)
    assert_array_equal(sum(rule.matches(X) for rule in export_rules(loaded)), 1)
    pytest.importorskip("onnx")
    assert set(re.findall(r"shop-\d\d", str(to_onnx(model)))) == set(RISKY)


@needs("directed_missing")
def test_a_stored_level_is_one_that_some_node_parts_from_an_unseen_one(learner, tmp_path):
    X, y = orders()
    model = variant(learner, max_depth=2).fit(X := X[["shop", "size"]], y)
    expected = set()
    for view in (tree.tree_ for tree in np.ravel(getattr(model, "estimators_", [model]))):
        for node in np.flatnonzero(view.is_categorical):
            expected.update(view.levels(node)[int(view.missing_go_to_left[node])])
    assert_array_equal(outputs(reloaded(model, tmp_path), X), outputs(model, X))
    assert stored_levels(tmp_path / "model") == expected


def test_a_member_keeps_only_its_own_levels(tmp_path):
    X, y = orders()
    forest = RandomForestClassifier(12, max_depth=1, max_features=1, random_state=0)
    forest.fit(X[["shop", "size"]], y)
    assert pickled_levels(forest, tmp_path) >= set(RISKY)
    on_size = next(tree for tree in forest if tree.tree_.feature[0] == 1)
    assert pickled_levels(on_size, tmp_path) == set()


def test_addresses_are_in_neither_a_boosted_model_nor_its_exports(tmp_path):
    X, y = orders()
    model = GradientBoostingClassifier(n_estimators=5).fit(X, y)
    loaded = reloaded(model, tmp_path)
    assert stored_levels(tmp_path / "model") | pickled_levels(model, tmp_path) <= set(SHOPS)
    assert "@" not in export_sql(model, "t")
    assert export_sql(loaded, "t") == export_sql(model, "t")
    assert_array_equal(shap_values(loaded, X[:20]).values, shap_values(model, X[:20]).values)


@pytest.mark.parametrize("kind", [RandomForestClassifier, BaggingClassifier])
def test_a_loaded_model_explains_as_the_one_in_memory(kind, tmp_path):
    X, y = orders()
    model = variant(kind(n_estimators=3, random_state=0), max_depth=2).fit(X, y)
    loaded = reloaded(model, tmp_path)
    assert export_text(loaded[0], max_levels=None) == export_text(model[0], max_levels=None)
    assert str(explain_split(loaded, X, y, tree=1)) == str(explain_split(model, X, y, tree=1))
    found, expected = (oob_permutation_importance(own, X, y).importances for own in (loaded, model))
    assert_array_equal(found, expected)


@needs("warm_start")
@pytest.mark.parametrize("seed", [0, 1], ids=["the same table", "another"])
def test_a_loaded_model_goes_on_as_the_one_in_memory(learner, seed, tmp_path):
    (X, y), (later, labels) = orders(n_rows=600), orders(seed, 600)
    model = variant(learner, max_depth=2, n_estimators=2, warm_start=True).fit(X, y)
    loaded, leaves = reloaded(model, tmp_path), np.ravel(model.estimators_)[0].apply(later)
    for own in loaded, model:
        adjust(own, n_estimators=5).fit(later, labels)
        assert_array_equal(np.ravel(own.estimators_)[0].apply(later), leaves)
    assert_array_equal(outputs(loaded, X), outputs(model, X))
    if seed == 0:
        assert_array_equal(outputs(loaded, X), outputs(variant(model, n_estimators=5).fit(X, y), X))


def test_bagged_id3_makes_no_branch_for_a_dropped_level():
    X = pd.DataFrame({"a": 0, "b": list("rs") * 8})
    model = BaggingClassifier(ID3Classifier(), 1, bootstrap=False, warm_start=True)
    model.fit(pd.DataFrame({"a": [0, 1] * 8, "b": list("ppqqttuu") * 2}), [0, 1] * 8)
    assert model.set_params(n_estimators=2).fit(X, [0, 1] * 8)[1].tree_.levels(0) == [["r"], ["s"]]


def test_an_untested_ordered_category_is_learned_again_by_a_warm_start(tmp_path):
    X = pd.DataFrame({"x": [0, 1, 0, 1], "size": pd.Categorical(list("SSLL"), list("SML"), ordered=True)})
    model = RandomForestClassifier(1, bootstrap=False, max_features=None, warm_start=True).fit(X, X["x"])
    loaded = reloaded(model, tmp_path).set_params(n_estimators=2)
    with pytest.raises(ValueError, match=r"'size'.*ordered category again"):
        loaded.fit(X.astype({"size": str}), [0, 0, 1, 1])
    assert "size = L" in export_text(loaded.fit(X, [0, 0, 1, 1])[1])


def test_a_model_of_version_1_sheds_its_unused_levels_when_it_is_saved_again(tmp_path):
    n_shed = 0
    for path in KEPT.glob("v1/*.ffm"):
        model = fastforest.load(path)
        loaded = reloaded(model, tmp_path)
        n_shed += len(stored_levels(path) - stored_levels(tmp_path / "model"))
        assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    assert n_shed


@pytest.mark.usefixtures("in_empty_folder")
def test_the_command_line_saves_no_address_and_misses_none(tmp_path):
    X, y = orders(n_rows=600)
    X.assign(y=y).to_csv("t.csv", index=False)
    succeed("fit t.csv --target y --output m.ffm --model gradient-boosting --set n_estimators=3")
    assert set(RISKY) <= stored_levels(tmp_path / "m.ffm") <= set(SHOPS)
    assert succeed("predict m.ffm t.csv").err == ""
