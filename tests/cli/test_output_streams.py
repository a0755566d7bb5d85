"""Whatever writes a file adds to an open descriptor, and never empties or replaces what is behind it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import PLAY, WEATHER, command, fit, fitting, refusal, succeed

from fastforest import load
from fastforest.export import export_graphviz

pytestmark = [
    pytest.mark.usefixtures("in_empty_folder"),
    pytest.mark.skipif(sys.platform != "linux", reason="needs /proc"),
]

EARLIER = b"earlier\n"
PREDICTIONS = "\n".join(["prediction", *PLAY, ""]).encode()
WRITERS = {
    "predict": lambda path: succeed(f"predict m.ffm t.csv --output {path}"),
    "fit": lambda path: succeed(f"{fitting()} --output {path}"),
    "save": lambda path: load("m.ffm").save(path),
    "export_graphviz": lambda path: export_graphviz(load("m.ffm"), path),
}


@pytest.fixture(autouse=True)
def _model(in_empty_folder):
    fit(WEATHER)


@pytest.fixture(params=WRITERS)
def writer(request):
    """A function that writes to a path, and the bytes that it puts in an ordinary file."""
    WRITERS[request.param]("plain")
    return WRITERS[request.param], Path("plain").read_bytes()


@pytest.mark.parametrize("mode", ["ab", "wb"], ids=[">>", ">"])
def test_every_name_for_a_descriptor(writer, mode):
    write, expected = writer
    with Path("all").open(mode, buffering=0) as file:
        Path("link").symlink_to(f"/dev/fd/{file.fileno()}")
        Path("folder").symlink_to("/dev/fd")
        folders = "/dev/fd", "/proc/self/fd", "/proc/thread-self/fd", f"/proc/{os.getpid()}/fd", "folder"
        names = [*(f"{folder}/{file.fileno()}" for folder in folders), "link"]
        for name in names:
            file.write(EARLIER)
            write(name)
    assert Path("all").read_bytes() == (EARLIER + expected) * len(names)


@pytest.mark.parametrize(("name", "stream"), [("/dev/stdout", "out"), ("/dev/stderr", "err")])
def test_the_standard_streams(name, stream, capfdbinary):
    os.write(1 if stream == "out" else 2, EARLIER)
    WRITERS["predict"](name)
    assert getattr(capfdbinary.readouterr(), stream) == EARLIER + PREDICTIONS


def test_a_model_on_standard_output_is_not_mixed_with_the_report(capfdbinary):
    outcome = WRITERS["fit"]("/dev/stdout")
    assert capfdbinary.readouterr().out == Path("m.ffm").read_bytes()
    assert outcome.out == ""
    assert "Rows: 20" in outcome.err


def test_another_processs_descriptor_is_added_to():
    Path("all").write_bytes(EARLIER)
    with Path("all").open("ab") as file, subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=file) as child:
        WRITERS["predict"](f"/proc/{child.pid}/fd/1")
    assert Path("all").read_bytes() == EARLIER + PREDICTIONS


def test_a_descriptor_that_is_closed_or_only_for_reading_is_refused():
    Path("all").write_bytes(EARLIER)
    with Path("all").open("rb") as file:
        name = f"/dev/fd/{file.fileno()}"
        assert name in refusal(f"predict m.ffm t.csv --output {name}")
    assert name in refusal(f"predict m.ffm t.csv --output {name}")


def test_a_failure_adds_nothing():
    Path("bad.csv").write_text(WEATHER + "sun,hot,2024-03-13,no\n" * 30)
    with Path("all").open("ab") as file:
        assert "'hot'" in refusal(f"predict m.ffm bad.csv --output /dev/fd/{file.fileno()}")


def test_a_named_pipe_takes_predictions_and_is_refused_for_a_model_before_the_fit():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        WRITERS["predict"]("pipe")
        assert reader.read() == PREDICTIONS
    assert "ordinary file" in refusal(f"{fitting()} --output pipe")
    assert Path("pipe").is_fifo()


def test_an_error_names_the_file_that_is_at_fault():
    assert refusal("predict m.ffm absent.csv --output out.csv").endswith("directory: 'absent.csv'.")
    assert command("predict m.ffm t.csv --output /dev/full").err.endswith("device: '/dev/full'.\n")
