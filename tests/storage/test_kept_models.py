"""Models from earlier releases still open. If this fails, mend the reader: do not write the files again."""

import json
import pickle

import pytest
from support.kept_models import KEPT, answers

import fastforest

FILES = sorted([*KEPT.glob("v*/*.ffm"), *KEPT.glob("v*/*.pickle")])


def assert_agree(found, expected):
    if found == expected:
        return
    if isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_agree(*pair)
    else:
        # Importances are sums made after loading, whose last bit may differ between machines.
        assert isinstance(expected, float), (found, expected)
        assert found == pytest.approx(expected, rel=1e-12, abs=1e-15, nan_ok=True)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_kept_model_gives_the_answers_that_it_gave_when_it_was_saved(path):
    model = fastforest.load(path) if path.suffix == ".ffm" else pickle.loads(path.read_bytes())
    name, kind = path.stem.split("-")
    assert type(model) is getattr(fastforest, name)
    assert model.get_params().get("random_state", 0) == 0
    found = answers(model, kind)
    for key, expected in json.loads(path.with_suffix(".json").read_text()).items():
        assert_agree(found[key], expected)


def test_each_learner_has_kept_models(learner):
    assert any(path.name.startswith(f"{type(learner).__name__}-") for path in FILES), "run kept_models.py"
