"""The systems that run an exported model, each started once for a test file."""

from contextlib import ExitStack
from functools import cache

import pytest
from support.runtimes import started

from fastforest.export._sql.dialects import DIALECTS


@pytest.fixture(scope="module")
def start():
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(started(name)))


@pytest.fixture(params=[*DIALECTS, "onnx"])
def runtime(request, start):
    return start(request.param)


@pytest.fixture(params=DIALECTS)
def database(request, start):
    return start(request.param)
