"""Whatever a file holds, `load` gives a ValueError that says what is wrong, or a model that works."""

import contextlib
import copy
import pickle
import random
import tracemalloc
import warnings

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from support.learners import AUTO_FORESTS, DETECTORS, SURVIVAL_FOREST, needs, suited
from support.model_files import (
    HEADER_BYTES,
    add_array,
    fitted_attributes,
    messy_frame,
    messy_target,
    put_together,
    read_array,
    take_apart,
)
from support.tables import table_for
from support.trees import bits, trees_of

import fastforest
from fastforest import RandomForestClassifier, RandomForestRegressor
from fastforest._storage.schema import schema_to_state

pytestmark = pytest.mark.filterwarnings("ignore:.*never out of bag")


@pytest.fixture
def load(tmp_path):
    def load_bytes(data):
        # Overwriting a file makes some file systems flush it, which is slow.
        (tmp_path / "model").unlink(missing_ok=True)
        (tmp_path / "model").write_bytes(data)
        return fastforest.load(tmp_path / "model")

    return load_bytes


def bytes_of(model, folder):
    model.save(folder / "saved")
    return (folder / "saved").read_bytes()


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    model = RandomForestClassifier(3, max_depth=2, oob_score=True, random_state=0)
    return bytes_of(model.fit(*table_for(model, 40), np.arange(40) % 5), tmp_path_factory.mktemp("files"))


def test_an_empty_file_says_so(load):
    with pytest.raises(ValueError, match="model' is empty"):
        load(b"")


def test_a_file_cut_anywhere_says_so(load, data):
    for length in [*range(1, 50), *range(50, len(data), 37), len(data) - 1]:
        with pytest.raises(ValueError, match="is cut short"):
            load(data[:length])


def test_a_file_with_a_changed_bit_or_an_added_byte_says_that_it_was_altered(load, data):
    for place in [*range(8, HEADER_BYTES), *range(HEADER_BYTES, len(data), 37), len(data) - 1]:
        with pytest.raises(ValueError, match="has been altered"):
            load(data[:place] + bytes([data[place] ^ 1 << place % 8]) + data[place + 1 :])
    with pytest.raises(ValueError, match="has been altered"):
        load(data + b"\n")


def test_a_foreign_file_says_so(load):
    with pytest.raises(ValueError, match="not a fastforest model file"):
        load(b"a,b\n1,2\n")


def test_a_pickle_is_recognised_and_not_run(load, tmp_path):
    class MakesFile:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    with pytest.raises(ValueError, match="looks like a pickle"):
        load(pickle.dumps(MakesFile()))
    assert not (tmp_path / "ran").exists()


def test_a_newer_format_says_so(load, data):
    with pytest.raises(ValueError, match=r"newer format, version 4.*Upgrade"):
        load(put_together(b"", b"anything", version=4))


@pytest.mark.parametrize("text", [b"", b"[]", b"\xff", b"[" * 100_000, b"9" * 100_000], ids=len)
def test_a_manifest_that_is_no_model_is_refused(load, text):
    with pytest.raises(ValueError, match="altered"):
        load(put_together(b"", text))


def holder_of(manifest, route):
    *steps, last = [int(step) if step.isdigit() else step for step in route.split("/")]
    for step in steps:
        manifest = manifest[step]
    return manifest, last


def edited(data, route, value):
    """The file with one entry set, removed if `value` is `...`, or with its array passed through `value`."""
    blobs, manifest = take_apart(data)
    holder, key = holder_of(manifest, route)
    if value is ...:
        del holder[key]
    else:
        holder[key] = add_array(blobs, value(read_array(blobs, holder[key]))) if callable(value) else value
    return put_together(blobs, manifest)


BLOCK = "fitted/ensemble/blocks/0"
BATCH = "fitted/sampling/batches/0"
FAULTS = [
    ("class", "os.system", "class 'os.system'.*newer release"),
    ("class", "RandomForestRegressor", "class_weight.*newer release"),
    ("parameters/novelty", 1, "'novelty'.*newer release"),
    ("fitted/novelty", {}, "'novelty'.*newer release"),
    (f"{BLOCK}/novelty", {}, "'novelty'.*newer release"),
    ("parameters/max_depth", {"$novelty": 1}, "novelty.*newer release"),
    ("parameters/max_depth", {"$object": 0}, "absent object"),
    ("parameters/max_depth", {"$array": ["|O", [1], [0, 9]]}, "unknown type"),
    ("parameters/max_depth", -1, "'max_depth' is -1"),
    ("fitted", ..., "nothing fitted"),
    ("fitted/classes", ..., "a classifier has classes"),
    ("fitted/sampling", ..., "lacks 'sampling'"),
    ("fitted/max_features/count", 6, "from 1 to 5"),
    ("fitted/ensemble/n_features", 6, "trees and its schema differ"),
    ("fitted/ensemble/width", 2, "altered"),
    ("fitted/ensemble/width", 4, "altered"),
    (f"{BLOCK}/nodes/child", lambda child: child * 1000, "child is not its own"),
    (f"{BLOCK}/nodes/child", np.sign, "child is not its own"),
    (f"{BLOCK}/nodes/column", lambda column: column + 5, "unknown feature"),
    (f"{BLOCK}/nodes/column", lambda column: column + 2**31, "unknown feature"),
    (f"{BLOCK}/nodes/flags", lambda flags: flags + 2**20, "flag.*newer release"),
    (f"{BLOCK}/slots/entries", lambda slots: slots + 1, "tree is damaged"),
    (f"{BLOCK}/values/entries", lambda values: values * np.nan, "not finite"),
    (f"{BLOCK}/weights/entries", lambda weights: -weights, "negative"),
    (f"{BLOCK}/rows/entries", lambda rows: rows * 9, "more rows than its bag"),
    (f"{BATCH}/n_trees", 2, "more trees than bags"),
    (f"{BATCH}/n_trees", 4, "more bags than trees"),
    (f"{BATCH}/eligible", np.zeros_like, "too few rows"),
    (f"{BATCH}/fingerprints", [1, 2], "'fingerprints' is malformed"),
    (f"{BATCH}/fingerprints/table", 2**64, "'table' in 'fingerprints' must be from 0"),
    (f"{BATCH}/fingerprints/target", ..., "lacks 'target'"),
    (f"{BATCH}/fingerprints/novelty", 1, "'novelty'.*newer release"),
    ("fitted/out_of_bag/values", lambda values: values[1:], r"shape \(40, 3\)"),
]


@pytest.mark.parametrize(("route", "value", "words"), FAULTS, ids=[fault[0] for fault in FAULTS])
def test_parts_that_disagree_or_are_unknown_are_refused(load, data, route, value, words):
    with pytest.raises(ValueError, match=words):
        load(edited(data, route, value))


@pytest.mark.parametrize(
    ("route", "value"),
    [
        ("fitted/ensemble/width", 10**6),
        (f"{BLOCK}/n_trees", 10**9),
        (f"{BLOCK}/nodes/lengths", lambda lengths: lengths + 10**9),
        (f"{BLOCK}/nodes/child/$array/1", [10**12]),
        (f"{BLOCK}/nodes/child/$array/2", [0, 10**12]),
        (f"{BATCH}/n_rows", 10**9),
        (f"{BATCH}/n_draws", 10**9),
        ("parameters/monotonic_cst", {"$range": [0, 10**9, 1]}),
        ("parameters/monotonic_cst", {"$array": ["<f8", [10**12, 0], [0, 1]]}),
    ],
)
def test_a_vast_size_is_refused_before_anything_is_allocated(load, route, value, tmp_path):
    model = RandomForestRegressor(2, random_state=0).fit([[0], [1]], [0, 0])
    altered = edited(bytes_of(model, tmp_path), route, value)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="altered"):
            load(altered)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_a_tree_cannot_test_levels_that_its_column_lacks(load, learner, tmp_path):
    levels = np.array(list("abcdefgh") * 20, object)
    data = bytes_of(learner.fit(levels[:, None], np.isin(levels, list("adf")) * 1), tmp_path)
    for other, words in ([["a"], ["b"]], "unknown level|than levels"), ([[0], [1]], "column that has none"):
        blobs, manifest = take_apart(data)
        more_blobs, source = take_apart(bytes_of(learner.fit(other, [0, 1]), tmp_path))
        manifest["fitted"]["schema"] = source["fitted"]["schema"]
        for holder, key in places_in(manifest["fitted"]["schema"]):
            if key == "$array":
                holder[key][2][0] += len(blobs)
        with pytest.raises(ValueError, match=words):
            load(put_together(blobs + more_blobs, manifest))


@pytest.mark.parametrize(
    ("route", "value", "words"),
    [
        (f"{BLOCK}/nodes/threshold", lambda words: words + 1, "child is not its own"),
        (f"{BLOCK}/nodes/threshold", lambda words: words - 1, "no parent"),
        (f"{BLOCK}/tests/entries", lambda tests: tests + 9, "levels are absent"),
        (f"{BLOCK}/weights/entries", np.zeros_like, "no weight"),
        (f"{BLOCK}/weights/entries", lambda weights: weights[::-1].copy(), "outweigh"),
        (f"{BLOCK}/nodes/flags", lambda flags: flags & 1, "kind of tree"),
        ("class", "DecisionTreeClassifier", "newer release"),
    ],
)
def test_a_multiway_node_is_checked(load, route, value, words, tmp_path):
    model = fastforest.C45Classifier().fit([["a"], ["b"], ["c"]] * 4, [0, 1, 2] * 4)
    with pytest.raises(ValueError, match=words):
        load(edited(bytes_of(model, tmp_path), route, value))


def test_a_multiway_tree_cannot_pass_for_a_binary_one(load, tmp_path):
    data = bytes_of(fastforest.ID3Classifier().fit([["a"], ["b"], ["c"]], [0, 1, 2]), tmp_path)
    with pytest.raises(ValueError, match="kind of tree"):
        load(edited(data, "class", "DecisionTreeClassifier"))


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("weights", lambda weights: weights * np.nan, "not positive shares"),
        ("weights", lambda weights: weights - weights[0], "not positive shares"),
        ("weights", lambda weights: weights * 2, "not positive shares"),
        ("weight_codes", lambda codes: codes + 1, "not listed"),
        ("weight_codes", lambda codes: codes[1:], r"shape \(40,\)"),
        ("n_draws", ..., "no draw for them to steer"),
        ("steered", ..., "no draw for them to steer"),
    ],
)
def test_the_weights_of_bags_are_checked(load, field, value, words, tmp_path):
    model = RandomForestRegressor(2, max_depth=1, random_state=0)
    model.fit(*table_for(model, 40), np.arange(40) % 3 + 1)
    with pytest.raises(ValueError, match=words):
        load(edited(bytes_of(model, tmp_path), f"{BATCH}/{field}", value))


KEPT = "fitted/leaf_targets"


@pytest.mark.parametrize(
    ("route", "value", "words"),
    [
        (f"{KEPT}/values", lambda values: values[::-1].copy(), "out of order"),
        (f"{KEPT}/values", lambda values: values * np.nan, "not a number"),
        (f"{KEPT}/weights", np.zeros_like, "not a positive number"),
        (f"{KEPT}/weights", lambda weights: weights[1:], r"shape \(40,\)"),
        (f"{KEPT}/blocks/0/n_trees", 4, "more trees than it has"),
        (f"{KEPT}/blocks/0/n_trees", 2, "'sizes'"),
        (f"{KEPT}/blocks/0/sizes", np.zeros_like, "'entries'"),
        (f"{KEPT}/calibration/pool_rows", 0, "'pool_rows'"),
        (f"{KEPT}/calibration/tail_share", -0.5, "tails' share"),
        (f"{KEPT}/calibration/shares", lambda shares: shares[::-1].copy(), "does not ascend"),
        (f"{KEPT}/calibration/quantiles", lambda quantiles: quantiles * np.nan, "does not ascend"),
        (f"{KEPT}/blocks/0/sizes", lambda sizes: sizes + 2**31, "'entries'"),
        (f"{KEPT}/blocks/0/entries", lambda entries: entries + 1, "one that is absent"),
        (f"{BLOCK}/nodes/flags", lambda flags: flags | 16, "altered"),
    ],
)
def test_kept_targets_are_checked(load, route, value, words, tmp_path):
    model = RandomForestRegressor(3, max_depth=2, keep_targets=True, random_state=0)
    with pytest.raises(ValueError, match=words):
        load(edited(bytes_of(model.fit(*table_for(model, 40)), tmp_path), route, value))


def test_one_blob_cannot_be_unpacked_many_times(load, data):
    blobs, manifest = take_apart(data)
    manifest["fitted"]["ensemble"]["blocks"] *= 50
    with pytest.raises(ValueError, match="blobs overlap"):
        load(put_together(blobs, manifest))


def test_a_random_state_cannot_point_outside_its_key(load, tmp_path):
    model = RandomForestRegressor(1, random_state=np.random.RandomState(0)).fit([[0]], [0])
    with pytest.raises(ValueError, match="position"):
        load(edited(bytes_of(model, tmp_path), "parameters/random_state/$random_state/1", 10**6))


N_FUZZED = 60
ODD_VALUES = [
    None,
    True,
    0,
    1,
    -1,
    2,
    3,
    255,
    2**31 - 1,
    2**32,
    2**64,
    0.5,
    1e308,
    "",
    "a",
    "<u4",
    [],
    [0],
    {},
]


def places_in(manifest):
    """Each container in the manifest, paired with each of its keys."""
    places, pending = [], [manifest]
    while pending:
        holder = pending.pop()
        for key in holder if isinstance(holder, dict) else range(len(holder)):
            places.append((holder, key))
            if isinstance(holder[key], dict | list):
                pending.append(holder[key])
    return places


def alter_a_byte(rng, blobs, manifest):
    blobs[rng.randrange(len(blobs))] ^= rng.choice([1 << rng.randrange(8), rng.randrange(1, 256)])


def alter_an_array(rng, blobs, manifest):
    holder, key = rng.choice(
        [
            (holder, key)
            for holder, key in places_in(manifest)
            if isinstance(holder[key], dict) and holder[key].get("$array", ["<U"])[0][1] in "iuf"
        ]
    )
    array = read_array(blobs, holder[key])
    if words := array.size and array.reshape(-1).view(f"u{array.itemsize}").data:
        place, n_bits = rng.randrange(array.size), 8 * array.itemsize
        choices = [0, -1, words[place] + 1, words[place] - 1, words[place] ^ 1 << rng.randrange(n_bits)]
        words[place] = rng.choice([*choices, words[rng.randrange(array.size)]]) % 2**n_bits
    holder[key] = add_array(blobs, array)


def alter_the_manifest(rng, blobs, manifest):
    places = places_in(manifest)
    (holder, key), (other, other_key) = rng.choice(places), rng.choice(places)
    value = holder[key]
    if rng.random() < 0.15:
        del holder[key]
    elif isinstance(value, int) and rng.random() < 0.5:
        holder[key] = value + rng.choice([-1, 1, value, 1000])
    elif isinstance(value, list) and rng.random() < 0.5:
        holder[key] = rng.choice([value[::-1], value + value[:1]])
    else:
        holder[key] = copy.deepcopy(rng.choice([other[other_key], rng.choice(ODD_VALUES)]))


def use_every_method(model, X, y, fits_table):
    """Only a model whose columns or classes have changed may refuse the table."""
    fitted_attributes(model), repr(model), clone(model)
    for tree in trees_of(pickle.loads(pickle.dumps(model))):
        (
            bits(tree),
            tree.children(0),
            tree.max_depth,
            tree.compute_node_depths(),
            tree.compute_feature_importances(),
        )
    with contextlib.nullcontext() if fits_table else contextlib.suppress(ValueError, TypeError):
        for name in (
            "predict",
            "predict_proba",
            "predict_log_proba",
            "apply",
            "decision_path",
            "predict_survival_function",
        ):
            if hasattr(model, name):
                getattr(model, name)(X)
        if getattr(model._state, "leaf_targets", None):
            assert np.isfinite(model.predict_quantiles(X, [0, 0.5, 1])).all()
    if "warm_start" in model.get_params():
        with contextlib.suppress(ValueError, TypeError):
            model.set_params(warm_start=True, n_estimators=len(model) + 1, max_samples=None, verbose=0)
            model.fit(X, y).predict(X)


@pytest.mark.parametrize("n_outputs", [1, pytest.param(2, marks=needs("several_outputs"))])
def test_altered_files_with_right_checksums_give_an_error_or_a_working_model(
    learner, n_outputs, load, tmp_path
):
    assert_altered_files_are_refused_or_work(learner, n_outputs, load, tmp_path)


@pytest.mark.parametrize(
    "other", [*DETECTORS, SURVIVAL_FOREST, AUTO_FORESTS[0]], ids=lambda other: type(other).__name__
)
def test_so_do_those_of_the_other_learners(other, load, tmp_path):
    assert_altered_files_are_refused_or_work(other, 1, load, tmp_path)


def assert_altered_files_are_refused_or_work(learner, n_outputs, load, tmp_path):
    small = {"n_estimators": 2, "max_depth": 3, "oob_score": True, "random_state": np.random.RandomState(0)}
    model = suited(learner, **small, keep_targets=n_outputs == 1)
    X, y = messy_frame(30), messy_target(learner, 30, n_outputs)
    data = bytes_of(model.fit(X, y, np.arange(30) % 7), tmp_path)
    columns = repr(schema_to_state(model._state.schema))
    rng, n_loaded = random.Random(n_outputs + 2 * is_classifier(learner)), 0
    for _ in range(N_FUZZED):
        blobs, manifest = take_apart(data)
        rng.choice([alter_a_byte, alter_an_array, alter_the_manifest, alter_the_manifest])(
            rng, blobs, manifest
        )
        try:
            loaded = load(put_together(blobs, manifest))
        except ValueError:
            continue
        n_loaded += 1
        same_columns = repr(schema_to_state(loaded._state.schema)) == columns
        with warnings.catch_warnings(action="ignore"):
            use_every_method(loaded, X, y, same_columns)
    assert 0 < n_loaded < N_FUZZED
