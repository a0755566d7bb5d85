"""A saved or pickled model comes back whole, and is small."""

import copy
import datetime as dt
import enum
import pickle
import pickletools
import threading
import tracemalloc
from contextlib import nullcontext
from dataclasses import fields
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.metrics import balanced_accuracy_score
from support.learners import AUTO_FORESTS, DETECTORS, LEARNERS, SURVIVAL_FOREST, needs, outputs, variant
from support.model_files import assert_same_model, messy_frame, messy_target, put_together, take_apart
from support.tables import column, table_for

import fastforest
from fastforest import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier
from fastforest._estimator import saving

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.ffm"


@pytest.fixture
def through_file(path):
    def restore(model):
        model.save(path)
        return fastforest.load(path)

    return restore


def through_pickle(model):
    return pickle.loads(pickle.dumps(model))


@pytest.fixture(params=["file", "pickle"])
def restore(request, through_file):
    return through_file if request.param == "file" else through_pickle


def with_out_of_bag(learner):
    return variant(learner, oob_score=True) if "oob_score" in learner.get_params() else learner


def test_every_learner_and_every_field_of_the_state_can_be_stored():
    exported = {getattr(fastforest, name) for name in fastforest.__all__}
    learners = [*LEARNERS, *DETECTORS, *AUTO_FORESTS, SURVIVAL_FOREST]
    assert {type(learner) for learner in learners} == {kind for kind in exported if hasattr(kind, "fit")}
    assert all(saving.is_registered(type(learner)) for learner in learners)
    for state in {learner._state_class for learner in learners}:
        assert {field.name for field in fields(state)} == {part.field or part.key for part in state.parts}


def test_a_model_of_numbers_comes_back_the_same(learner, restore):
    X, y = table_for(learner, missing=0.1)
    weights = np.random.default_rng(0).choice([0, 0.3, 1, 2.5], len(y))
    model = with_out_of_bag(learner).fit(X, y, weights)
    assert_same_model(restore(model), model, X)


@pytest.mark.parametrize("n_outputs", [1, pytest.param(2, marks=needs("several_outputs"))])
def test_a_model_of_a_messy_frame_comes_back_the_same(learner, restore, n_outputs):
    model = with_out_of_bag(learner).fit(messy_frame(), messy_target(learner, n_outputs=n_outputs))
    later = messy_frame(start=500).iloc[:, ::-1].assign(kind=[10, 999, 30] * 40)
    assert_same_model(restore(model), model, later)


def test_a_warm_start_after_loading_equals_one_without(forest, restore):
    X, y = table_for(forest)
    model = variant(forest, warm_start=True, random_state=None, oob_score=True).fit(X, y)
    restored = restore(model).set_params(n_estimators=8).fit(X, y)
    assert_same_model(restored, model.set_params(n_estimators=8).fit(X, y), X)


def test_a_forest_grown_on_several_tables_keeps_the_bags_of_each(forest, restore):
    X, y = table_for(forest)
    model = variant(forest, warm_start=True, bootstrap=True, max_samples=900).fit(X, y)
    model.set_params(n_estimators=7, bootstrap=False, max_samples=None).fit(X[:50], y[:50], np.arange(50) % 3)
    assert_same_model(restore(model), model, X)


def test_parameters_set_after_fit_do_not_stop_a_load(forest, restore):
    X, y = table_for(forest)
    model = forest.fit(X, y).set_params(n_estimators=2, oob_score=True, max_features=99)
    assert_same_model(restore(model), model, X)


def test_a_member_of_a_forest_can_be_stored_alone(forest, restore):
    X, y = table_for(forest)
    member = forest.fit(X, y).estimators_[3]
    assert_same_model(restore(member), member, X)


def test_trees_in_several_blocks_keep_their_order(forest, restore, monkeypatch):
    monkeypatch.setattr("fastforest._storage.trees.BLOCK_NODES", 200)
    X, y = table_for(forest)
    assert_same_model(restore(forest.fit(X, y)), forest, X)


def test_a_tree_thousands_deep_is_stored(restore):
    X, y = column(*range(5000)), np.arange(5000) % 2
    assert_array_equal(restore(DecisionTreeClassifier().fit(X, y)).predict(X), y)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("weights", [[1e289] * 4, [5e-324] * 4, [1e-320, 1e289, 1e-320, 1]])
def test_extreme_values_and_weights_are_stored(learner, restore, weights):
    X = column(-np.inf, 5e-324, 1.79e308, np.inf)
    y = [0, 1, 2, 1] if is_classifier(learner) else [-1e100, 5e-324, -0.0, 1e100]
    is_too_light = isinstance(learner, fastforest.C45Classifier) and sum(weights) < 1
    with pytest.warns(UserWarning, match="too few to split") if is_too_light else nullcontext():
        learner.fit(X, y, weights)
    assert_same_model(restore(learner), learner, X)


def test_a_model_of_one_row_is_stored(learner, restore):
    assert_same_model(restore(learner.fit([[1.0]], [3])), learner, [[2.0]])


@needs("plain_bags")
def test_a_tiny_model_of_very_many_draws_still_loads(forest, restore):
    model = variant(forest, n_estimators=1, max_samples=4_000_000).fit([[0], [1]], [0, 1])
    assert restore(model).predict([[1]]).tolist() == [1]


def objects(*values):
    return np.fromiter(values, object)


LABELS = {
    "booleans": np.array([False, True]),
    "int8": np.array([-3, 4], np.int8),
    "uint64": np.array([1, 2**64 - 1], np.uint64),
    "big_endian": np.array([1, 2**40], ">i8"),
    "float32": np.array([-1, 2], np.float32),
    "text": np.array(["", "é東\U0001f332"]),
    "bytes": np.array([b"\0a", b"\xff"]),
    "datetime64": np.array(["1066-10-14", "2025-01-03"], "M8[D]"),
    "timedelta64": np.array([1, 2], "m8[ns]"),
    "str": objects("$tuple", "a\0\ud800"),
    "Decimal": objects(Decimal("0.10"), Decimal("7E+30")),
    "date": objects(dt.date(1, 1, 1), dt.date(2025, 1, 3)),
    "time": objects(dt.time(1), dt.time(2, 3, 4, 5)),
    "zoned": objects(*(dt.datetime(2025, month, 3, tzinfo=ZoneInfo("Europe/Oslo")) for month in (1, 7))),
}


@pytest.mark.parametrize("kind", LABELS)
def test_labels_of_any_type_come_back_as_classes_and_as_keys_of_class_weight(kind, restore):
    X, y = column(0, 1), LABELS[kind]
    labels = DecisionTreeClassifier().fit(X, y).classes_
    model = DecisionTreeClassifier(class_weight=dict(zip(labels, [1, 2.5], strict=True))).fit(X, y)
    restored = restore(model)
    assert repr(restored.class_weight) == repr(model.class_weight)
    assert restored.classes_.dtype.type is labels.dtype.type
    assert repr(restored.predict(X).tolist()) == repr(labels.tolist())


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_depth": np.int8(3), "max_features": np.float32(0.7), "bootstrap": np.True_},
        {"max_features": 1, "max_samples": 1.0, "max_depth": 10**30, "ccp_alpha": float("inf")},
        {"criterion": np.str_("entropy"), "class_weight": {np.int64(0): np.float16(2), 1: 1, 2: Decimal(3)}},
        {"monotonic_cst": np.zeros(5, np.int8), "categorical_features": (1,)},
        {"categorical_features": range(1, 2)},
    ],
)
def test_parameters_keep_their_types(parameters, restore):
    model = RandomForestClassifier(2)
    model.fit(*table_for(model)).set_params(**parameters)
    assert repr(restore(model).get_params()) == repr(model.get_params())


def test_an_index_of_names_comes_back_as_an_array(through_file):
    X = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    model = DecisionTreeClassifier().fit(X, [0, 1]).set_params(categorical_features=X.columns[1:])
    assert_array_equal(through_file(model).categorical_features, objects("b"), strict=True)


def test_a_random_state_goes_on_where_it_was(forest, restore):
    generator = np.random.RandomState(1)
    model = variant(forest, random_state=generator).fit(*table_for(forest))
    generator.normal()
    assert_array_equal(restore(model).random_state.normal(size=700), generator.normal(size=700))


def test_a_scoring_function_is_kept_by_a_pickle_and_saved_as_true_with_a_warning(through_file):
    model = RandomForestClassifier(5, oob_score=balanced_accuracy_score, random_state=0)
    model.fit(*table_for(model))
    assert through_pickle(model).oob_score is balanced_accuracy_score
    with pytest.warns(UserWarning, match="oob_score is saved as True"):
        loaded = through_file(model)
    assert (loaded.oob_score, loaded.oob_score_) == (True, model.oob_score_)
    assert model.oob_score is balanced_accuracy_score


class Grade(enum.Enum):
    LOW, HIGH = 1, 2

    def __lt__(self, other):
        return self.value < other.value


@pytest.mark.parametrize(
    ("parameters", "y", "words"),
    [
        ({"random_state": np.random.RandomState(np.random.PCG64(0))}, [0, 1], "PCG64.*'random_state'"),
        ({"class_weight": {0: 1, 1: 1, Grade.LOW: 1}}, [0, 1], "Grade in the parameter 'class_weight'"),
        ({}, objects(Grade.LOW, Grade.HIGH), "Grade in its classes"),
    ],
)
def test_what_only_a_pickle_can_hold_is_refused_by_name(parameters, y, words, path):
    model = DecisionTreeClassifier(**parameters).fit(column(0, 1), y)
    with pytest.raises(TypeError, match=f"{words}.*pickle"):
        model.save(path)
    assert list(path.parent.iterdir()) == []
    assert through_pickle(model).predict(column(0, 1)).tolist() == list(y)


class Answer(enum.StrEnum):
    NO, YES = "no", "yes"


def test_labels_of_a_subclass_of_str_are_kept_by_a_pickle_and_saved_as_str_with_a_warning(through_file):
    model = DecisionTreeClassifier().fit(column(0, 1), objects(*Answer))
    assert through_pickle(model).predict([[1]])[0] is Answer.YES
    with pytest.warns(UserWarning, match="'Answer'"):
        assert through_file(model).predict([[1]]).tolist() == ["yes"]


class Wrapper(DecisionTreeRegressor):
    def __init__(self, estimator=None, max_depth=None):
        super().__init__(max_depth=max_depth)
        self.estimator = estimator


def test_a_nested_estimator_is_saved_if_it_is_one_of_ours(through_file, monkeypatch):
    monkeypatch.setitem(saving.REGISTRY, "Wrapper", Wrapper)
    X, y = column(0, 1), [0, 1]
    model = Wrapper().fit(X, y)
    for name in vars(DecisionTreeRegressor()).keys() - model.get_params().keys():
        delattr(model, name)
    for inner in DecisionTreeClassifier(max_depth=3), DecisionTreeClassifier().fit(X, y):
        loaded = through_file(model.set_params(estimator=inner)).estimator
        assert (repr(loaded), hasattr(loaded, "tree_")) == (repr(inner), hasattr(inner, "tree_"))
    with pytest.raises(TypeError, match=r"Ridge.*'estimator'"):
        through_file(model.set_params(estimator=Ridge()))


def test_an_unfitted_model_or_an_invalid_parameter_is_not_saved(learner, path):
    with pytest.raises(NotFittedError):
        learner.save(path)
    with pytest.raises(ValueError, match="n_jobs"):
        learner.fit(*table_for(learner)).set_params(n_jobs=0).save(path)
    assert not path.exists()


def test_added_attributes_are_kept_by_a_pickle_and_named_when_a_file_drops_them(learner, through_file):
    learner.fit(*table_for(learner))
    learner.notes, learner.itself = {"by": "me"}, learner
    restored = through_pickle(learner)
    assert restored.notes == {"by": "me"}
    assert restored.itself is restored
    with pytest.warns(UserWarning, match="'notes', 'itself'"):
        assert not hasattr(through_file(learner), "notes")


class Locked(RandomForestClassifier):
    def __init__(self, label="none"):
        super().__init__(3, random_state=0)
        self.label, self.lock = label, threading.Lock()

    def __getstate__(self):
        state = super().__getstate__()
        del state["lock"]
        return state


def test_a_subclass_pickles_but_is_not_saved_as_its_base(path):
    X, y = table_for(Locked())
    model = Locked("mine").fit(X, y)
    assert_same_model(through_pickle(model), model, X)
    with pytest.raises(TypeError, match=r"Locked.*pickle"):
        model.save(path)


@pytest.mark.parametrize("duplicate", [through_pickle, copy.copy, copy.deepcopy, clone])
def test_an_unfitted_model_is_duplicated_even_with_an_invalid_parameter(learner, duplicate):
    assert vars(duplicate(learner.set_params(n_jobs="many"))) == vars(learner)


def test_a_parameter_newer_than_the_file_or_pickle_takes_its_default(learner, path):
    X, y = table_for(learner)
    learner.fit(X, y).set_params(n_jobs=1).save(path)
    blobs, manifest = take_apart(path.read_bytes())
    del manifest["parameters"]["n_jobs"], learner.n_jobs
    path.write_bytes(put_together(blobs, manifest))
    assert fastforest.load(path).n_jobs is None
    assert through_pickle(learner).n_jobs is None


def test_a_pickle_names_the_public_class_and_no_other(learner):
    model = with_out_of_bag(learner).fit(messy_frame(), messy_target(learner))
    getattr(model, "estimators_", None), getattr(model, "tree_", None)
    named = {name for code, name, _ in pickletools.genops(pickle.dumps(model, 3)) if code.name == "GLOBAL"}
    assert named == {f"{type(model).__module__} {type(model).__name__}"}
    assert "._" not in named.pop()


def test_a_pickle_of_a_newer_format_says_so(learner):
    state = learner.__getstate__()
    state["_fastforest"]["version"] += 1
    with pytest.raises(ValueError, match=r"pickle.*newer format"):
        learner.__setstate__(state)


def test_the_view_of_a_tree_can_be_pickled(single_tree):
    X = messy_frame()
    tree = single_tree.fit(X, messy_target(single_tree)).tree_
    assert_array_equal(through_pickle(tree).apply(X), tree.apply(X))


def test_one_model_gives_the_same_bytes_each_time(learner, through_file, path):
    loaded = through_file(learner.fit(*table_for(learner)))
    first = path.read_bytes()
    assert_equal(outputs(through_file(loaded), np.ones((1, 5))), outputs(learner, np.ones((1, 5))))
    assert path.read_bytes() == first


@pytest.mark.parametrize("name", ["RandomForestClassifier", "RandomForestRegressor"])
@pytest.mark.parametrize("parameters", [{"n_estimators": 4}, {"n_estimators": 60, "max_depth": 1}])
def test_file_and_pickle_are_under_a_quarter_of_scikit_learns_pickle(name, parameters, path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 4))
    y = X[:, 0] + rng.normal(size=2000)
    y = y > 0 if "Classifier" in name else y
    ours, theirs = (
        getattr(package, name)(random_state=0, **parameters).fit(X, y) for package in (fastforest, ensemble)
    )
    ours.save(path)
    assert max(path.stat().st_size, len(pickle.dumps(ours))) < len(pickle.dumps(theirs)) / 4


def test_saving_and_loading_hold_a_block_of_trees_and_not_the_forest(through_file, path, monkeypatch):
    monkeypatch.setattr("fastforest._storage.trees.BLOCK_NODES", 2000)
    monkeypatch.setattr("fastforest._storage.container.CHUNK_BYTES", 2**14)
    model = fastforest.RandomForestRegressor(60, max_features=1, random_state=0)
    model.fit(*table_for(model, 2000))
    tracemalloc.start()
    try:
        through_file(model)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < path.stat().st_size
