"""The other systems that tests run. If one is absent its test is skipped, but in CI it fails."""

import os
import sys

import pytest


def require(found, name):
    if found:
        return
    if os.environ.get("CI"):
        pytest.fail(f"{name} is not installed, and CI must not skip the tests against it", pytrace=False)
    pytest.skip(f"{name} is not installed")


def import_onnxruntime():
    # The dev extra leaves it out where it has no wheel. On those Pythons alone it may be absent.
    if sys.version_info >= (3, 15):
        return pytest.importorskip("onnxruntime")
    import onnxruntime

    return onnxruntime


def python_command(program):
    """The command that runs a program in a new interpreter."""
    # Searching the imported modules for garbage, then and at the exit, would take a quarter of its time.
    return [sys.executable, "-c", f"import atexit, gc; gc.disable(); atexit.register(gc.freeze)\n{program}"]
