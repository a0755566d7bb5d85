"""C4.5 against the recorded answers of Weka's J48, fitted and tested on the whole of each table.

FASTFOREST_DATA names a folder of Parquet files, each with its label in `target`, and `reference/j48.json`.
For each table that file has `classes` and, `pruned` and `unpruned`, the numbers of `leaves` and `nodes` and
the `predictions`: indices into `classes`, with spaces between.
"""

import json
import os
from pathlib import Path

import pandas as pd
import pytest

from fastforest import C45Classifier

FOLDER = os.environ.get("FASTFOREST_DATA")
REFERENCE = Path(FOLDER or "", "reference", "j48.json")
ANSWERS = json.loads(REFERENCE.read_text()) if FOLDER and REFERENCE.exists() else {}


@pytest.mark.skipif(not ANSWERS, reason="set FASTFOREST_DATA to a folder that has reference/j48.json")
@pytest.mark.parametrize("mode", ["pruned", "unpruned"])
@pytest.mark.parametrize("name", list(ANSWERS) or [None])
def test_c45_has_j48s_size_and_its_every_prediction(name, mode):
    X = pd.read_parquet(Path(FOLDER, f"{name}.parquet"))
    y, classes, expected = X.pop("target"), ANSWERS[name]["classes"], ANSWERS[name][mode]
    model = C45Classifier(prune=mode == "pruned", min_value_gap=1e-5).fit(X, y)
    assert (model.get_n_leaves(), model.tree_.node_count) == (expected["leaves"], expected["nodes"])
    predictions = [str(classes[int(index)]) for index in expected["predictions"].split()]
    assert list(map(str, model.predict(X))) == predictions
