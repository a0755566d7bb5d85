import gc
import os
import sys
from contextlib import ExitStack
from functools import cache

import pytest

# Idle threads would spin on the core that another pytest worker needs. Both are read when a library loads.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The package is not installed, so it has no bytecode, and each child process would compile it again.
sys.dont_write_bytecode = False
# Imports and collection make millions of objects that last to the end. Do not search them for garbage.
gc.disable()
pytest.register_assert_rewrite("support")

from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*names): capabilities or parameters, from support.learners")


def pytest_collection(session):
    # Not at the top: xdist's controller collects nothing, and the workers would wait while it imported.
    session.config.pluginmanager.import_plugin("support.learner_cases")


def pytest_collection_finish():
    gc.freeze()
    gc.set_threshold(10_000)
    gc.enable()


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def start():
    """A function from a name to the system that runs an exported model. Each is started only once."""
    from support.runtimes import started  # The tests on Arm go without the databases.

    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(started(name)))
