"""What holds for any column of text, whatever its spelling, unit and strays."""

import contextlib
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support.commands import fitting, predicted, succeed, write
from support.spellings import DATES, KINDS, STRAYS, frame, with_strays, written

from fastforest import DecisionTreeRegressor, load
from fastforest._distributed.survey import merge_surveys, settle_schema, survey_part
from fastforest._input.schema import Schema
from fastforest._input.text.reading import AmbiguousTextError

pytestmark = pytest.mark.filterwarnings("ignore:.*(cannot be read so|never saw|time zone)")
each_kind = pytest.mark.parametrize("kind", KINDS)


def values_of(schema, encoded):
    """The numbers or seconds, which for levels such as week 12 are a view."""
    return encoded[:, 1 if schema.column(0).kind == "nominal" else 0]


@each_kind
def test_a_row_is_read_alike_in_any_batch(kind):
    schema, _ = Schema.learn(frame(with_strays(written(kind, 200, 0).texts, 4, 0)[0]))
    alone = {}
    for text in [*written(kind, 40, 1).texts, *STRAYS]:
        with contextlib.suppress(AmbiguousTextError):
            alone[text] = schema.encode(frame([text]))[0]
    random = np.random.default_rng(0)
    for size in 2, 5, 16, 19:
        batch = random.choice(list(alone), size).tolist()
        assert_array_equal(schema.encode(frame(batch)), [alone[text] for text in batch])
    assert_array_equal(schema.encode(frame(list(alone))), list(alone.values()))


def test_a_row_is_predicted_alike_in_any_batch(learner):
    X = pd.DataFrame(
        {kind: with_strays(written(kind, 60, 0).texts, 2, 1)[0] for kind in ("dollars", "zoned")}
    )
    model = learner.fit(X, written("dollars", 60, 0).values > 100)
    later = X[:12].assign(dollars=["$15,000", "$12,50", "¥9"] * 4, zoned=["1960-01-01 01:00", *X.zoned[:11]])
    assert_array_equal(model.predict(later), [model.predict(later[row : row + 1])[0] for row in range(12)])


@each_kind
def test_a_few_changed_cells_change_no_other_and_the_order_is_kept(kind):
    for seed in range(8):
        texts, values = written(kind, 40 * (1 + seed), seed)
        texts, is_changed = with_strays(texts, min(seed, 5), seed)
        schema, encoded = Schema.learn(frame(texts))
        assert_array_equal(values_of(schema, encoded)[~is_changed], values[~is_changed])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in DATES])
def test_texts_with_other_digits_are_told_apart(kind):
    texts = written(kind, 100, 0).texts
    texts += [text.replace("1", "01", 1) for text in texts[:30]] + ["ask", "free", "<5"]
    encoded = np.nan_to_num(Schema.learn(frame(texts))[1], nan=-0.125)
    assert len(np.unique(encoded, axis=0)) == len(set(texts))


def mixed_table(seed):
    kinds = np.random.default_rng(seed).permutation(KINDS)[:12]
    table = {kind: with_strays(written(kind, 120, seed).texts, 3, at)[0] for at, kind in enumerate(kinds)}
    # A file has no empty text, only missing values.
    return pd.DataFrame(table).replace("", None), np.random.default_rng(seed).normal(size=120).round(4)


@pytest.mark.parametrize("seed", range(3))
def test_every_container_and_partitioning_gives_the_same_schema(seed):
    X, _ = mixed_table(seed)
    schema, encoded = Schema.learn(X)
    for other in pl.from_pandas(X), pa.table(X), X.astype(object), X[::-1]:
        assert Schema.learn(other)[0] == schema
    parts = [survey_part(X[start : start + 7], "from_dtype", None) for start in range(0, len(X), 7)]
    assert settle_schema(merge_surveys(parts, None), takes_views=True) == schema
    assert_array_equal(pickle.loads(pickle.dumps(schema)).encode(X), encoded)


def to_arff(table, file):
    lines = [
        "@relation t",
        *(f"@attribute '{name}' string" for name in table.columns[:-1]),
        "@attribute y real",
    ]
    cells = table.map(lambda cell: "?" if pd.isna(cell) else json.dumps(cell, ensure_ascii=False))
    write("\n".join([*lines, "@data", *cells.agg(",".join, axis=1)]), file)


WRITERS = {
    "t.csv": lambda table, file: table.to_csv(file, index=False),
    "t.tsv": lambda table, file: table.to_csv(file, index=False, sep="\t"),
    "t.jsonl": lambda table, file: table.to_json(file, orient="records", lines=True),
    "t.parquet": lambda table, file: table.to_parquet(file),
    "t.xlsx": lambda table, file: table.to_excel(file, index=False),
    "t.arff": to_arff,
}


@pytest.fixture(scope="module", params=range(3))
def frame_fit(request):
    """A table, its target and its tree, with later rows and their predictions."""
    X, y = mixed_table(request.param)
    model = DecisionTreeRegressor(random_state=0).fit(X, y)
    later = pd.DataFrame({kind: written(kind, 50, 99).texts for kind in X})
    return X, y, model, later, model.predict(later)


@pytest.mark.usefixtures("in_empty_folder")
@pytest.mark.parametrize("file", WRITERS)
def test_a_file_of_any_format_gives_the_model_of_its_frame(frame_fit, file):
    X, y, expected, later, predictions = frame_fit
    WRITERS[file](X.assign(y=y), file)
    succeed(fitting(target="y", file=file))
    WRITERS[file](later.assign(y=0.5), file)
    assert_array_equal(load("m.ffm").tree_.threshold, expected.tree_.threshold)
    assert_array_equal(np.array(predicted(file=file), float), predictions)
