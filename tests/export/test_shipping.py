"""ONNX Runtime, SQLite, DuckDB and PostgreSQL give the model's own predictions."""

import datetime as dt
import sqlite3
from contextlib import closing
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import NotFittedError
from sklearn.naive_bayes import GaussianNB
from support.choices import CLASS_LOSSES, NUMBER_LOSSES
from support.export_tables import HOSTILE, chain, many_levels, mixed
from support.learners import outputs, variant
from support.runtimes import OnnxRuntime, assert_same

import fastforest as ff
from fastforest._model.levels import level_orders
from fastforest.export import export_rules, export_sql, to_onnx
from fastforest.export._onnx import graph
from fastforest.export._sql import dialects

pytestmark = pytest.mark.filterwarnings("ignore:The number of unique classes")

NAMES = [
    *HOSTILE,
    "x'); DROP TABLE data;--",
    "\\'; --",
    "%s ? :a $1",
    "*/",
    "é表",
    "select",
    "x0",
    "v1",
    "source",
]


@pytest.fixture
def short_steps(monkeypatch):
    """Have a few trees take as many steps as hundreds would."""
    for dialect in dialects.DIALECTS.values():
        monkeypatch.setattr(dialect, "terms_a_step", 3)


def fitted(model, n_rows=120, n_classes=3):
    X, labels = mixed(n_rows)
    codes = np.unique(labels, return_inverse=True)[1].clip(max=n_classes - 1)
    noise = np.random.default_rng(0).random(n_rows)
    return model.fit(X, np.unique(labels)[codes] if is_classifier(model) else codes + noise)


@cache
def later():
    """Rows with unseen towns, and with sizes and dates on the thresholds as well as between them."""
    X, _ = mixed(200, seed=1, towns="abcdefghYZ")
    other, _ = mixed(200, seed=2)
    X["size"] = X["size"] / 2 + (X["size"] + np.resize([0, 0.1, 0.2], len(X))).round(1) / 2
    X["since"] += (other["since"] - X["since"]) / 2
    return X


def memorised(values, learner=ff.DecisionTreeClassifier, **params):
    """A tree that gives each value a class of its own, and its table."""
    X = pd.DataFrame({"it": values})
    return learner(**params).fit(X, np.arange(len(X))), X


def test_every_learner_on_a_mixed_table(runtime, learner):
    assert_same(runtime, fitted(learner), later())


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        *((ff.GradientBoostingClassifier(loss=loss), 2) for loss in CLASS_LOSSES),
        (ff.GradientBoostingClassifier(learning_rate=1e4), 2),
        (ff.GradientBoostingClassifier(learning_rate=1e4), 3),
        (ff.GradientBoostingClassifier(), 1),
        *((ff.GradientBoostingRegressor(loss=loss), 3) for loss in NUMBER_LOSSES),
        (ff.AdaBoostClassifier(), 2),
        (ff.AdaBoostClassifier(ff.ID3Classifier(max_depth=2)), 3),
        (ff.AdaBoostClassifier(ff.C45Classifier(max_depth=3)), 3),
        (ff.BaggingClassifier(ff.ID3Classifier(), max_features=3), 3),
        (ff.BaggingClassifier(ff.C45Classifier(), max_samples=0.1), 3),
        (ff.BaggingRegressor(max_features=3, bootstrap_features=True), 3),
        (ff.RandomForestClassifier(), 1),
    ],
    ids=repr,
)
@pytest.mark.usefixtures("short_steps")
def test_other_settings(runtime, model, n_classes):
    assert_same(runtime, fitted(variant(model, n_estimators=4, random_state=0), 80, n_classes), later())


@pytest.mark.parametrize("learner", [ff.AdaBoostClassifier, ff.GradientBoostingClassifier])
def test_a_class_of_no_weight(runtime, learner):
    X, labels = mixed(80)
    assert_same(runtime, learner(n_estimators=4).fit(X, labels, labels != labels[0]), later())


@pytest.mark.parametrize(
    "model",
    [ff.RandomForestClassifier(max_depth=1), ff.RandomForestRegressor(max_depth=1), ff.AdaBoostRegressor()],
    ids=repr,
)
@pytest.mark.usefixtures("short_steps")
def test_more_trees_than_one_step_adds(runtime, model):
    assert_same(runtime, fitted(variant(model, n_estimators=7, random_state=0)), later())


@pytest.mark.usefixtures("short_steps")
def test_a_rate_changed_by_a_warm_start(runtime):
    model = fitted(ff.GradientBoostingRegressor(n_estimators=4, max_depth=1, warm_start=True))
    assert_same(runtime, fitted(model.set_params(n_estimators=8, learning_rate=0.7)), later())


@pytest.mark.parametrize(
    "tree", [ff.DecisionTreeClassifier(), ff.ID3Classifier(), ff.C45Classifier()], ids=repr
)
def test_levels_added_by_a_warm_start(runtime, tree):
    model = ff.BaggingClassifier(tree, 2, warm_start=True, random_state=0).fit(*mixed(80, towns="aceg"))
    assert_same(runtime, model.set_params(n_estimators=3).fit(*mixed(80)), later())


def test_a_forest_of_default_depth(runtime):
    forest = fitted(ff.RandomForestClassifier(3, random_state=0), n_rows=2000)
    assert max(tree.get_depth() for tree in forest.estimators_) > 15
    assert_same(runtime, forest, later())


def test_a_leaf_for_each_of_many_answers(runtime):
    forest = fitted(ff.RandomForestClassifier(2, min_samples_leaf=5, random_state=0), n_rows=1500)
    assert_same(runtime, forest, later())


@pytest.mark.parametrize("model", [ff.RandomForestClassifier(3), ff.RandomForestRegressor(3)], ids=repr)
def test_several_outputs(runtime, model):
    X, y = mixed(80)
    y = np.c_[y == "no", np.unique(y, return_inverse=True)[1] * 10]
    assert_same(runtime, variant(model, random_state=0).fit(X, y), later())


def test_a_tree_a_thousand_deep(runtime):
    X = pd.DataFrame({"it": np.arange(1001)})
    assert_same(runtime, ff.DecisionTreeClassifier().fit(X, X["it"] % 2), X)


@pytest.mark.parametrize("learner", [ff.DecisionTreeClassifier, ff.ID3Classifier])
def test_on_and_beside_thresholds_of_every_size(runtime, learner):
    random = np.random.default_rng(0)
    values = [*random.normal(size=20) * 10.0 ** random.integers(-300, 300, 20), *random.normal(size=20)]
    tree, _ = memorised([*values, 0, 5e-324, 2e-323, 2.0**53, 1.7e308, np.inf, -np.inf, np.nan], learner)
    cuts = tree.tree_.threshold[tree.tree_.feature >= 0]
    with np.errstate(over="ignore"):
        probes = np.r_[cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf), np.nan, -np.inf, np.inf]
    assert_same(runtime, tree, pd.DataFrame({"it": probes}))


def times(start, step):
    return [start + step * count for count in range(9)]


TICK = dt.timedelta(microseconds=1)
KINDS = {
    "float32": np.float32([0.1, 0.2, 0.3, np.nan, 0.7]),
    "integers": np.array([-(2**40), 0, 1, 2, 2**40 + 1, 2**40 + 2, 2**40 + 3]),
    "booleans": pd.array([True, False, None], "boolean"),
    "text": ["", "a", "A", "a ", "None", "1", "1.0", None],
    "many levels": [f"level {count}" for count in range(140)],
    "ordered": pd.Categorical(["low", "top", "mid", None], ["low", "mid", "high", "top"], ordered=True),
    "dates": [*times(dt.date(1969, 12, 28), dt.timedelta(1)), None],
    "timestamps": pd.to_datetime([*times(dt.datetime(2025, 1, 1) - 4 * TICK, TICK), None]),
    "before 1970": pd.to_datetime(times(dt.datetime(1960, 1, 1) - 4 * TICK, TICK)),
    "zoned": pd.date_range("2025-03-30", periods=9, freq="1800250ms", tz="Europe/Oslo"),
    "times of day": [dt.time(0), dt.time(0, 0, 0, 1), dt.time(0, 0, 0, 2), dt.time(23, 59, 59, 999999), None],
    "durations": pd.to_timedelta([*times(-4 * TICK, TICK), *times(dt.timedelta(-400), TICK), None]),
}


@pytest.mark.parametrize("marked", ["from_dtype", ["it"]], ids=["as it is", "as levels"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_column(runtime, kind, marked):
    X = pd.DataFrame({"it": KINDS[kind], "empty": np.nan})
    # The rows left out are unseen levels, or lie on thresholds.
    for rows in X, X[::2]:
        tree = ff.DecisionTreeRegressor(categorical_features=marked).fit(rows, np.arange(len(rows)))
        assert_same(runtime, tree, X)


def test_identifiers_too_wide_for_a_float(runtime):
    assert_same(runtime, *memorised(2**62 + np.arange(4), categorical_features=["it"]))


@pytest.mark.parametrize("name", ["sqlite", "duckdb", "onnx"])  # PostgreSQL has only microseconds.
def test_nanoseconds(start, name):
    assert_same(start(name), *memorised(pd.date_range("2025-01-01", periods=6, freq="ns") - pd.Timedelta(3)))


def test_dates_past_the_range_of_nanoseconds(runtime):
    tree, X = memorised([dt.date(1, 1, 1), dt.date(2025, 1, 1), dt.date(9999, 12, 30), dt.date(9999, 12, 31)])
    if runtime.dialect == "onnx":
        with pytest.raises(ValueError, match=r"column 'it' is split at .* another time_unit"):
            to_onnx(tree)
    assert_same(runtime, tree, X, **({"time_unit": "s"} if runtime.dialect == "onnx" else {}))


@pytest.mark.parametrize("learner", [ff.ID3Classifier, ff.C45Classifier])
def test_a_branch_for_each_of_many_levels(runtime, learner):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"it": np.arange(600) % 40, "size": random.random(600)})
    y = np.where(X["size"] < 0.25, 3, X["it"] % 3)
    tree = learner(categorical_features=["it"]).fit(X[X["it"] != 7], y[X["it"] != 7])
    assert tree.tree_.n_children.max() == 39
    assert_same(runtime, tree, X.mask(random.random(X.shape) < 0.2))


@pytest.mark.parametrize("model", [ff.RandomForestClassifier(2), ff.DecisionTreeClassifier()], ids=repr)
def test_a_column_of_many_levels_tested_many_times(runtime, model):
    towns = tuple(f"town {count}" for count in range(110))
    X, _ = mixed(1200, towns=towns[:100])
    y = X["town"].isin(towns[::3]) ^ (X["size"] > 1)
    model = variant(model, random_state=0).fit(X, y ^ (np.arange(len(y)) % 20 == 0))
    assert_same(runtime, model, mixed(300, seed=1, towns=towns)[0])


CROSS_FITTED = {
    "tree": ("DecisionTree", {"max_depth": 6}),
    "forest": ("RandomForest", {"n_estimators": 2, "max_depth": 6, "max_features": 2}),
    "AdaBoost": ("AdaBoost", {"n_estimators": 5}),
    "Newton": ("GradientBoosting", {"n_estimators": 2, "max_depth": 5, "split_gain": "newton"}),
}


@pytest.fixture(scope="module", params=product(CROSS_FITTED, ["effect", "crowded", "six_classes"]), ids=str)
def cross_fitted(request):
    (kind, params), (X, y, rows) = CROSS_FITTED[request.param[0]], many_levels(request.param[1])
    learner = getattr(ff, kind + ("Regressor" if y.dtype == float else "Classifier"))
    model = learner(random_state=0, **params).fit(X, y)
    n_orders = max(len(list(level_orders(tree))) for tree in model._fitted.trees)
    has_several = request.param[1] == "crowded" or (
        request.param[1] == "six_classes" and kind in ("tree", "forest")
    )
    assert n_orders > has_several or (kind == "AdaBoost" and n_orders)
    return model, rows


def test_cross_fitted_levels(runtime, cross_fitted):
    assert_same(runtime, *cross_fitted)


def test_cross_fitted_levels_in_a_saved_model_and_in_rules(cross_fitted, tmp_path):
    model, rows = cross_fitted
    model.save(tmp_path / "model")
    loaded = ff.load(tmp_path / "model")
    np.testing.assert_array_equal(outputs(loaded, rows), outputs(model, rows))
    assert_same(OnnxRuntime(), loaded, rows)
    for fit in model, loaded:
        tree = fit if hasattr(fit, "tree_") else np.ravel(np.array(list(fit.estimators_), object))[-1]
        leaves, predicted = tree.apply(rows), tree.predict(rows)
        for rule in export_rules(tree):
            assert rule.matches(rows).tolist() == (leaves == rule.node).tolist()
            assert set(predicted[leaves == rule.node]) <= {rule.prediction}


def test_a_forest_writes_many_levels_once():
    random = np.random.default_rng(0)
    codes = random.integers(0, 200, 1000)
    forest = ff.RandomForestRegressor(5, categorical_features=[0], random_state=0).fit(np.c_[codes], codes)
    n_leaves = sum(tree.get_n_leaves() for tree in forest)
    assert len(export_sql(forest)) < 150 * n_leaves
    assert to_onnx(forest).ByteSize() < 100 * n_leaves
    one, ten = (variant(forest, n_estimators=n, max_depth=3).fit(np.c_[codes], codes) for n in (1, 10))
    assert len(export_sql(ten)) < 3 * len(export_sql(one))


def test_more_classes_than_a_function_has_arguments(runtime):
    assert_same(runtime, *memorised(np.arange(130)))


def test_hostile_names_levels_and_classes(runtime):
    X = pd.DataFrame({name: np.where(np.array(NAMES) == name, name, "z") for name in NAMES})
    X.loc[len(X)] = "z"
    tree = ff.DecisionTreeClassifier().fit(X, [*NAMES, "z"])
    assert (tree.feature_importances_ > 0).all()
    assert_same(runtime, tree, X)


@pytest.mark.parametrize(
    "labels", [[False, True], [-1, 2**62], [1.0, 3.0], np.int8([3, 4]), ["1", "é"]], ids=str
)
def test_classes_keep_their_values(runtime, labels):
    X = pd.DataFrame({"it": [0, 1]})
    assert_same(runtime, ff.DecisionTreeClassifier().fit(X, labels), X)


def test_a_tie_goes_to_the_first_class(runtime, classifier):
    X = pd.DataFrame({"it": [0, 0, 1, 1, 2, 2]})
    assert_same(runtime, classifier.fit(X, list("babaaa")), X)


# SQL alone


def test_a_single_tree_has_its_classes_in_its_leaves(database, single_tree):
    database.store(X := later())
    assert database.score(fitted(single_tree))["prediction"] == single_tree.predict(X).tolist()


@pytest.mark.parametrize("table", ['a"b; DROP TABLE data;--', "step0", "STEP1", "source", "members", "a.b"])
def test_any_name_of_a_table(database, table):
    database.store(X := later(), table)
    model = fitted(ff.AdaBoostRegressor(n_estimators=2, random_state=0))
    assert database.score(model, table)["prediction"] == model.predict(X).tolist()


def test_a_qualified_table_and_other_names_for_the_columns(database):
    database.store(pd.DataFrame({"it": [0, 1], "feature_0": [1, 0]}))
    tree = ff.DecisionTreeRegressor().fit([[0], [1]], [5, 6])
    table = ("public" if database.dialect == "postgresql" else "main", "data")
    assert database.score(tree, table) == {"row id": [0, 1], "prediction": [6, 5]}
    assert database.score(tree, feature_names=["it"])["prediction"] == [5, 6]
    assert list(database.select(export_sql(tree, dialect=database.dialect))) == ["prediction"]


def test_an_absent_column_is_an_error_and_not_a_string(database):
    database.store(pd.DataFrame({"other": [0]}))
    with pytest.raises(Exception, match=r"column.*\bit\b"):
        database.score(memorised([0, 1])[0])


@pytest.mark.parametrize("name", ["duckdb", "postgresql"])  # SQLite stores NaN as NULL.
def test_nan_is_missing(start, name):
    database = start(name)
    database.store(pd.DataFrame({"it": [0.0]}))
    database.connection.execute("UPDATE data SET it = 'NaN'")
    assert database.score(memorised([0, 1, np.nan])[0])["prediction"] == [2]


@pytest.mark.parametrize("name", ["sqlite", "duckdb"])
def test_a_column_that_ignores_case(start, name):
    database = start(name)
    database.connection.execute('CREATE TABLE folded (it TEXT COLLATE NOCASE, "row id" INTEGER)')
    database.connection.execute("INSERT INTO folded VALUES ('A', 0), ('a', 1)")
    assert database.score(memorised(["A", "a"])[0], "folded")["prediction"] == [0, 1]


def test_a_full_tree_deeper_than_sqlite_can_nest(start):
    X = pd.DataFrame({"it": np.arange(2.0**13)})
    tree = ff.DecisionTreeRegressor().fit(X, X["it"] / 3)
    assert tree.get_n_leaves() == 2 ** tree.get_depth()
    assert_same(start("sqlite"), tree, X[::7].mask(X[::7] == 70))


def test_sqlite_reads_every_number_exactly(start):
    numbers = np.random.default_rng(0).integers(0, 2**64, 5000, np.uint64).view(float)
    numbers = numbers[np.isfinite(numbers)].tolist()
    rows = ", ".join(f"({dialects.SQLite().number(number)})" for number in numbers)
    assert start("sqlite").select(f"VALUES {rows}")["column1"] == numbers


def test_the_deepest_c45_tree_that_sqlite_takes(start):
    X = pd.DataFrame(np.eye(80).repeat(4, axis=0)).add_prefix("c")
    y = np.arange(len(X)) // 4 % 40
    deepest = ff.C45Classifier(max_depth=60, prune=False).fit(X, y)
    assert deepest.get_depth() == 60
    assert_same(start("sqlite"), deepest, X[::9].mask(X[::9] > 0))
    with pytest.raises(ValueError, match="nested syntax, past SQLite's limit"):
        export_sql(deepest.set_params(max_depth=70).fit(X, y))


@pytest.mark.parametrize(("name", "limit"), [("sqlite", 2000), ("postgresql", 1664)])
def test_the_most_columns_that_a_database_takes(start, name, limit):
    database, tree = start(name), ff.DecisionTreeRegressor().fit([[0], [1]], np.eye(2, limit))
    database.store(pd.DataFrame({"feature_0": [1]}))
    assert list(database.select(export_sql(tree, dialect=name)).values()) == np.eye(limit, 1, -1).tolist()
    with pytest.raises(ValueError, match=f"{limit + 1:,} columns at once"):
        export_sql(tree, dialect=name, keep="row id")


@pytest.mark.usefixtures("short_steps")
def test_more_steps_than_postgresql_plans_in_good_time():
    forest = ff.RandomForestRegressor(310).fit([[0]], [0])
    with pytest.raises(ValueError, match="nested queries, past PostgreSQL's limit"):
        export_sql(forest, dialect="postgresql")


def test_postgresql_does_not_compile_a_forest(start):
    database, forest = start("postgresql"), fitted(ff.RandomForestRegressor(5, random_state=0))
    database.store(later())
    with database.connection.transaction(force_rollback=True):
        # The planner goes by the table's size, so a billion rows need not be there.
        database.connection.execute(
            "UPDATE pg_class SET reltuples = 1e9, relpages = 1 WHERE relname = 'data';"
        )
        cost = [
            database.select(f"EXPLAIN (FORMAT JSON) {query}")["QUERY PLAN"][0][0]["Plan"]["Total Cost"]
            for query in (export_sql(forest, dialect="postgresql"), "SELECT * FROM data")
        ]
    assert cost[0] < float(database.select("SHOW jit_above_cost")["jit_above_cost"][0]) < cost[1]


def test_backslashes_under_postgresqls_old_setting(start):
    database, (tree, X) = start("postgresql"), memorised(["\\", "\\'; --", "\\n"])
    with database.connection.transaction():
        database.connection.execute("SET LOCAL standard_conforming_strings = off")
        assert_same(database, tree, X)


@pytest.mark.parametrize(
    ("dialect", "names"),
    [("sqlite", ["a", "A"]), ("duckdb", ["a", "A"]), ("postgresql", ["n" * 63 + "1", "n" * 63 + "2"])],
)
def test_names_that_a_database_would_confuse(dialect, names):
    tree = ff.DecisionTreeRegressor().fit(pd.DataFrame([[0, 0], [0, 1]], columns=names), [0, 1])
    with pytest.raises(ValueError, match="for one column"):
        export_sql(tree, dialect=dialect)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"dialect": "mysql"}, ValueError, "dialect must be one of 'sqlite'"),
        ({"table": ""}, ValueError, "empty name"),
        ({"table": ()}, ValueError, "table is empty"),
        ({"table": None}, TypeError, "table takes names as text"),
        ({"keep": ["Prediction"]}, ValueError, "out of keep"),
        ({"feature_names": ["a", "b"]}, ValueError, "has 2 names"),
        ({"probabilities": True}, ValueError, "has no probabilities"),
    ],
)
def test_bad_options(options, error, words):
    with pytest.raises(error, match=words):
        export_sql(ff.DecisionTreeRegressor().fit([[0], [1]], [0, 1]), **options)


def assert_same_as_fetched(database, declared, cells, fitted_on=None):
    """Check the query against `predict` on what the driver hands to Python."""
    database.connection.execute("DROP TABLE IF EXISTS typed")
    database.connection.execute(f'CREATE TABLE typed (it {declared}, "row id" INTEGER)')
    rows = ", ".join(f"('{cell}', {at})" for at, cell in enumerate(cells))
    database.connection.execute(f"INSERT INTO typed VALUES {rows}, (NULL, {len(cells)})")
    X = pd.DataFrame(database.select('SELECT it FROM typed ORDER BY "row id"'))
    tree, _ = memorised(X["it"] if fitted_on is None else fitted_on, categorical_features=["it"])
    assert len(set(tree.predict(X))) >= len(cells)
    assert database.score(tree, "typed")["prediction"] == tree.predict(X).tolist()


@pytest.mark.parametrize("declared", ["REAL", "FLOAT8", "DECIMAL(5, 2)", "DECIMAL(38, 18)"])
@pytest.mark.parametrize("dtype", [None, np.float32, np.float64])
def test_fractional_levels_in_every_numeric_type(database, declared, dtype):
    levels = [0.1, 0.2, 0.3, 1.14, 2.28, 3, 4.56]
    assert_same_as_fetched(database, declared, levels, dtype and dtype([*levels, np.nan]))


def test_whole_levels_that_float32_would_merge(database):
    assert_same_as_fetched(database, "REAL", [2**24 + 4, 2**24 + 8], 2**24 + np.arange(10))


@pytest.mark.parametrize("declared", ["char(4)", "varchar(4)", "text"])
def test_padded_levels(database, declared):
    assert_same_as_fetched(database, declared, ["a", "b ", " b", "full", "", "é'' "])


def test_postgresqls_padding_does_not_hide_a_level_that_was_fitted_without(start):
    database, (tree, _) = start("postgresql"), memorised(["a", "b ", None])
    database.connection.execute("""CREATE TABLE padded (it char(2), "row id" serial)""")
    database.connection.execute("INSERT INTO padded VALUES ('a'), ('b'), (NULL)")
    assert database.score(tree, "padded")["prediction"] == [0, 1, 2]


# ONNX alone


@pytest.mark.parametrize(
    ("rate", "scale"), [(1 + 1e-9, 1), (1 - 1e-9, 1), (1e-50, 1), (0.1, 1e-50), (1, 1e50)]
)
@pytest.mark.parametrize(
    "model",
    [ff.GradientBoostingRegressor(), ff.GradientBoostingClassifier(), ff.AdaBoostRegressor()],
    ids=repr,
)
def test_constants_that_float32_takes_for_zero_or_one(start, model, rate, scale):
    X, labels = mixed(80)
    y = labels == "no" if is_classifier(model) else np.random.default_rng(0).random(80) * scale
    model = variant(model, n_estimators=3, learning_rate=rate, random_state=0)
    assert_same(start("onnx"), model.fit(X, y), later())


def test_votes_whose_total_float32_takes_for_one(start):
    X = pd.DataFrame({"it": [0, 0, 0, 1]})
    model = ff.AdaBoostClassifier(n_estimators=1, learning_rate=(1 + 1e-9) / np.log(3)).fit(X, [0, 0, 1, 1])
    assert 0 < model.estimator_weights_.sum() - 1 < 1e-8
    assert_same(start("onnx"), model, X)


@pytest.mark.parametrize(
    ("X", "marked"),
    [([[0.5, 7], [np.nan, 7], [0.5, -0.0], [2, 9]], [1]), ([["a", "x"], ["b", "x"], ["a", "y"]], [])],
)
def test_an_array_is_one_input(start, X, marked):
    tree = ff.DecisionTreeClassifier(categorical_features=marked).fit(X, range(len(X)))
    session = start("onnx").session(tree)
    assert [(given.name, given.shape) for given in session.get_inputs()] == [("X", ["n_rows", 2])]
    assert session.run(None, {"X": np.array(X)})[0].tolist() == list(range(len(X)))


def test_a_column_named_as_an_output(start):
    X = pd.DataFrame({"prediction": [0, 1]})
    assert start("onnx").run(ff.DecisionTreeRegressor().fit(X, [5, 6]), X)["prediction_"].tolist() == [5, 6]


def test_a_batch_of_no_rows(start, learner):
    session = start("onnx").session(learner.fit(np.c_[:20], np.arange(20) // 7))
    assert session.run(["prediction"], {"X": np.empty((0, 1))})[0].shape == (0,)


def test_a_model_too_large_for_a_file(monkeypatch):
    forest = fitted(ff.RandomForestClassifier(3, random_state=0))
    monkeypatch.setattr(graph, "MAX_BYTES", to_onnx(forest).ByteSize() - 1)
    with pytest.raises(ValueError, match="the most that an ONNX file holds"):
        to_onnx(forest)


def test_a_tree_too_deep_for_onnx_runtime():
    with pytest.raises(ValueError, match="1,001 deep"):
        to_onnx(chain(1001))


# Refusals


@pytest.mark.parametrize("export", [export_sql, to_onnx])
@pytest.mark.parametrize(
    ("model", "X", "y", "words"),
    [
        (ff.BaggingClassifier(GaussianNB(), 2, bootstrap=False), [0, 1], [0, 1], "members are .*GaussianNB"),
        (ff.GradientBoostingRegressor(init=DummyRegressor()), [0, 1], [0, 1], "its init, a DummyRegressor"),
        (ff.DecisionTreeClassifier(), ["a\0b", "c"], [0, 1], "column 'it' has a NUL"),
        (ff.DecisionTreeClassifier(), [0, 1], ["a\0b", "c"], "has a NUL"),
        (ff.DecisionTreeClassifier(), [0, 1], [dt.date(2025, 1, 1), dt.date(2025, 1, 2)], "is a date"),
        (ff.DecisionTreeClassifier(), [0, 1], [2**70, 2**70 + 1], "Convert .* to text"),
        (
            ff.DecisionTreeClassifier(categorical_features=["it"]),
            [1, 2**63 + 1],
            [0, 1],
            "column 'it' has the",
        ),
    ],
)
def test_what_cannot_be_carried_is_refused(export, model, X, y, words):
    model = variant(model).fit(pd.DataFrame({"it": X}), y)
    with pytest.raises(ValueError, match=words):
        export(model)


@pytest.mark.parametrize("export", [export_sql, to_onnx])
def test_it_takes_a_fitted_model_of_ours(export):
    with pytest.raises(NotFittedError):
        export(ff.RandomForestClassifier())
    with pytest.raises(TypeError, match="GaussianNB"):
        export(GaussianNB())


@pytest.mark.parametrize(
    ("values", "cells", "declared"),
    [
        ([0, 2**60 + 1], [0, 2**60 + 1], "INTEGER"),
        ([0.0, 1.5], ["0", "1.5"], "TEXT"),
        ([False, True], ["false", "TRUE"], "BOOLEAN"),
        ([dt.timedelta(0), dt.timedelta(seconds=1.5)], [0, 1.5], "REAL"),
    ],
)
def test_sqlite_takes_stray_text_for_missing_and_not_for_zero(values, cells, declared):
    model = ff.DecisionTreeClassifier().fit(pd.DataFrame({"x": [*values, None]}, dtype=object), [0, 1, 2])
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t (id, x {declared})")
        database.executemany("INSERT INTO t VALUES (?, ?)", enumerate([*cells, "", "NA", None]))
        found = database.execute(export_sql(model, "t", keep="id") + " ORDER BY id").fetchall()
    assert [label for _, label in found] == [0, 1, 2, 2, 2]
