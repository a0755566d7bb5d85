"""Running the command line in this process, on small files."""

import csv
import io
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from shlex import split

import pytest

from fastforest import load
from fastforest._cli.main import run

pytest.importorskip("pyarrow")

# Play is "yes" where heat is under 20. No other column tells.
HEADER = "sky,heat,day,play"
ROWS = [
    f"{('sun', 'rain', 'fog')[i % 3]},{10.5 + i},2024-03-{13 + i % 4},{'yes' if i < 10 else 'no'}"
    for i in range(20)
]
WEATHER = "\n".join([HEADER, *ROWS, ""])
PLAY = ["yes"] * 10 + ["no"] * 10


@dataclass
class Outcome:
    status: int
    out: str
    err: str


def command(line):
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline=""), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = run(split(line))
    out.seek(0)
    return Outcome(status, out.read(), err.getvalue())


def succeed(line):
    outcome = command(line)
    assert outcome.status == 0, outcome.err
    return outcome


def refusal(line):
    """The message of a command that must fail in one line, and leave the folder as it was."""
    before = folder_contents()
    outcome = command(line)
    assert outcome.status != 0
    assert outcome.out == ""
    assert folder_contents() == before
    (message,) = outcome.err.splitlines()
    assert message.startswith("fastforest: error: ")
    return message


def folder_contents():
    return {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def write(text, name="t.csv"):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())


def fitting(options="", target="play", file="t.csv"):
    return f"fit {file} --target {target} --output m.ffm --model decision-tree {options}"


def fit(text, options="", target="play"):
    """The tree that `fit` saves for a file with this text."""
    write(text)
    succeed(fitting(options, target))
    return load("m.ffm")


def kinds(model):
    schema = model._fitted.schema
    return {name: schema.column(at).kind for at, name in enumerate(schema.names)}


def predicted(options="", file="t.csv"):
    rows = csv.DictReader(io.StringIO(succeed(f"predict m.ffm {file} {options}").out))
    return [row["prediction"] for row in rows]
