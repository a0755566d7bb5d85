"""The systems that run an exported model."""

import pytest

from fastforest.export._sql.dialects import DIALECTS


@pytest.fixture(params=[*DIALECTS, "onnx"])
def runtime(request, start):
    return start(request.param)


@pytest.fixture(params=DIALECTS)
def database(request, start):
    return start(request.param)
