"""Messy frames: as they are for us, encoded for scikit-learn, and as categories for LightGBM."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn.compose import make_column_transformer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OrdinalEncoder

from bench import contenders, tables
from bench.test_hist_boosting import MODELS
from bench.timing import time_fit

N_ROWS = 50_000


def orders():
    """Text of few and of many levels, an id, a category, a boolean and numbers, some with gaps."""
    rng = np.random.default_rng(0)
    country, product, size = (rng.integers(n_levels, size=N_ROWS) for n_levels in (12, 800, 4))
    price, member = rng.lognormal(3, 1, N_ROWS), rng.random(N_ROWS) < 0.3
    frame = pd.DataFrame(
        {
            "id": [f"order {number}" for number in rng.permutation(N_ROWS)],
            "country": [f"country {number}" for number in country],
            "product": [f"product {number}" for number in product],
            "size": pd.Categorical.from_codes(size, ["S", "M", "L", "XL"], ordered=True),
            "member": member,
            "price": price,
            "quantity": rng.poisson(3, N_ROWS),
        }
    )
    for name in ("country", "size", "price"):
        frame[name] = frame[name].mask(rng.random(N_ROWS) < 0.1)
    score = rng.normal(size=12)[country] + rng.normal(size=800)[product] + size / 2 + member * np.log(price)
    return frame, (score + rng.normal(size=N_ROWS) > np.median(score)).astype(int)


def text_columns(frame):
    return list(frame.select_dtypes(exclude=["number", "bool"]))


def messy_files():
    """The user's classification tables that would need an encoder."""
    names = tables.names("classification")
    return {
        name: path
        for name, path in tables.parquet_files().items()
        if name in names
        and text_columns(pq.read_schema(path).empty_table().to_pandas().drop(columns=tables.LABEL))
    }


FILES = messy_files()
pytestmark = pytest.mark.parametrize("table", list(dict.fromkeys(["orders", *FILES])))
forests = pytest.mark.parametrize("contender", ["fastforest", "sklearn"])
boosters = pytest.mark.parametrize("contender", ["fastforest", "lightgbm"])


@cache
def load(name):
    if name in FILES:
        frame = pd.read_parquet(FILES[name])
        y = pd.factorize(frame.pop(tables.LABEL), sort=True)[0]
    else:
        frame, y = orders()
    return tables.Split(*train_test_split(frame, y, test_size=0.2, random_state=0))


def make_model(contender, frame, threads=contenders.THREADS):
    forest = contenders.make_model(contender, "RandomForest", "classification", threads)
    if contender == "fastforest":
        return forest
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    columns = make_column_transformer((encoder, text_columns(frame)), remainder="passthrough")
    return make_pipeline(columns, forest)


@forests
def test_fit_frame(benchmark, report, table, contender):
    benchmark.group = f"fit: frame, {table}"
    split = load(table)
    fitted = time_fit(benchmark, make_model(contender, split.X_train), split.X_train, split.y_train)
    benchmark.extra_info["score"] = fitted.score(split.X_test, split.y_test)
    report(f"score: frame, {table}", benchmark.extra_info["score"])


@forests
def test_predict_frame(benchmark, table, contender):
    benchmark.group = f"predict: frame, {table}"
    split = load(table)
    model = make_model(contender, split.X_train).fit(split.X_train, split.y_train)
    benchmark(model.predict_proba, split.X_test)


@forests
def test_one_row_frame(benchmark, table, contender):
    benchmark.group = f"one row: frame, {table}"
    split = load(table)
    model = make_model(contender, split.X_train, threads=1).fit(split.X_train, split.y_train)
    rows = itertools.cycle([split.X_test.iloc[[row]] for row in range(500)])
    benchmark(lambda: model.predict_proba(next(rows)))


def make_booster(contender):
    module, name, params = MODELS[contender]
    model = getattr(pytest.importorskip(module), f"{name}Classifier")(random_state=0, **params)
    as_categories = FunctionTransformer(lambda X: X.astype(dict.fromkeys(text_columns(X), "category")))
    return model if contender == "fastforest" else make_pipeline(as_categories, model)


@boosters
def test_fit_frame_boosted(benchmark, report, table, contender):
    benchmark.group = f"fit: boosting, frame, {table}"
    split = load(table)
    fitted = time_fit(benchmark, make_booster(contender), split.X_train, split.y_train)
    report(f"score: boosting, frame, {table}", fitted.score(split.X_test, split.y_test))


@boosters
def test_predict_frame_boosted(benchmark, table, contender):
    benchmark.group = f"predict: boosting, frame, {table}"
    split = load(table)
    benchmark(make_booster(contender).fit(split.X_train, split.y_train).predict_proba, split.X_test)
