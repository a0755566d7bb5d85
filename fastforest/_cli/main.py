"""The commands and their options. Whatever stops one becomes one line and an exit status."""

import argparse
import ast
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

from fastforest import __version__
from fastforest._cli.output import log

FAILED, MISUSED = 1, 2
# As a shell reports a program that SIGINT or SIGPIPE ended.
INTERRUPTED, PIPE_CLOSED = 130, 141
EXTRAS = {"pyarrow": "cli", "python_calamine": "cli", "matplotlib": "plot"}

CLASSIFICATION, REGRESSION = TASKS = ("classification", "regression")
ISOLATION = "isolation-forest"
# What the names of each family's classes begin with.
FAMILIES = {
    "random-forest": "RandomForest",
    "auto": "AutoForest",
    "balanced-forest": "BalancedRandomForest",
    "extra-trees": "ExtraTrees",
    "gradient-boosting": "GradientBoosting",
    "hist-gradient-boosting": "HistGradientBoosting",
    "adaboost": "AdaBoost",
    "bagging": "Bagging",
    "cart": "DecisionTree",
    "decision-tree": "DecisionTree",
    "id3": "ID3",
    "c45": "C45",
    ISOLATION: "IsolationForest",
}

PICTURES = (".png", ".svg", ".pdf", ".dot")
_FILE = "a text, Excel, Parquet, ARFF or JSON lines file"
_WORDS = {"true": True, "false": False, "none": None}
_REPEATABLE: dict[str, Any] = {"action": "append", "default": []}


class UsageError(ValueError):
    """A command line that cannot be understood."""


def main() -> int:
    """Be the `fastforest` program, and return its exit status."""
    # So that `kill`, like Ctrl-C, leaves no temporary file.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    return run(sys.argv[1:])


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        # Warnings wait until the end, so that a failure says one thing only.
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default", UserWarning)
            options = make_parser().parse_args(arguments)
            import_module(f"fastforest._cli.{options.command}").run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes standard output once more as it exits, and would complain.
        with open(os.devnull, "wb") as nowhere:  # noqa: PTH123
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        return PIPE_CLOSED
    except KeyboardInterrupt:
        log("fastforest: interrupted")
        return INTERRUPTED
    except Exception as error:
        log(f"fastforest: error: {_describe(error)}")
        return MISUSED if isinstance(error, UsageError) else FAILED
    for message in dict.fromkeys(str(warning.message) for warning in caught):
        log(f"fastforest: warning: {message}")
    return 0


def _describe(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and (extra := EXTRAS.get(str(error.name))):
        return f'This command needs {error.name}. In a checkout of fastforest, run: pip install ".[{extra}]"'
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {os.fspath(error.filename)!r}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "Memory ran out. Use fewer rows, or a smaller model."
    return str(error) if isinstance(error, ValueError | TypeError) else f"{type(error).__name__}: {error}"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation that works today would break when a later release adds an option.
        super().__init__(allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See '{self.prog} --help'.")


def make_parser() -> argparse.ArgumentParser:
    """Return the parser of a command line. Among its options, `command` names the module that runs it."""
    parser = _Parser(prog="fastforest", description="Fit trees and forests on a file, and predict with them.")
    parser.add_argument("--version", action="version", version=f"fastforest {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="{fit,predict,show}")

    _add_fit(commands.add_parser("fit", help="fit a model, score it and save it"))
    _add_predict(commands.add_parser("predict", help="write a prediction for each row of a file, as CSV"))
    _add_show(commands.add_parser("show", help="describe a model, and print, draw or explain a single tree"))
    for command in commands.choices.values():
        _add_reading_options(command)
    return parser


def _add_fit(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", metavar="FILE", help=_FILE)
    add("--target", metavar="COLUMN", help=f"the column to predict, unless the model is {ISOLATION}")
    add("--event", metavar="COLUMN", help="for a survival forest, whether the event happened at --target")
    add("--output", metavar="MODEL", required=True, help="where to save the model")
    families = "one of %(choices)s (default: %(default)s)"
    add("--model", metavar="NAME", choices=FAMILIES, default="random-forest", help=families)
    add("--task", choices=TASKS, help="(default: chosen from the target's values)")
    settings = "parameters of the model, such as n_estimators=500 max_depth=8"
    add("--set", metavar="NAME=VALUE", type=_setting, nargs="+", action="extend", default=[], help=settings)


def _add_predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a saved model")
    add("file", metavar="FILE", help=_FILE)
    add("--output", metavar="FILE", help="where to write (default: standard output)")
    add("--probabilities", action="store_true", help="add a column for each class")
    from_up = (
        "of two classes, predict the second from this probability up. Classes are sorted, so of churned and "
        "stayed the second is stayed"
    )
    add("--threshold", metavar="P", type=float, help=from_up)
    largest = (
        "add each row's N largest SHAP values, with their columns and cells. They are for the second of two "
        "classes, or else for the prediction"
    )
    add("--reasons", metavar="N", type=partial(_count, least=1), default=0, help=largest)
    at_times = "with a survival forest, add the probability of no event up to each of these times"
    add("--times", metavar="TIME", type=float, nargs="+", default=[], help=at_times)
    add("--keep", metavar="COLUMN", help="a column to copy to the output (repeatable)", **_REPEATABLE)


def _add_show(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a saved model")
    add("--draw", metavar="PICTURE", type=_picture, help=f"draw the tree in a file: {', '.join(PICTURES)}")
    add("--max-depth", metavar="N", type=_count, help="cut the tree short at this depth (the root's is 0)")
    add("--gains", metavar="FILE", dest="file", help="print each column's gain at the root, on these rows")
    add("--target", metavar="COLUMN", help="with --gains, the column that the tree predicts")


def _add_reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading FILE").add_argument
    add("--ignore", metavar="COLUMN", help="a column to leave out (repeatable)", **_REPEATABLE)
    add("--skip", metavar="N", type=_count, help="the number of lines above the table")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns")
    add("--separator", metavar="TEXT", type=_separator, help=r"the delimiter, such as ';' or '\t'")
    add("--missing", metavar="TEXT", help="a missing value, such as NA (repeatable)", **_REPEATABLE)
    add("--decimal", metavar="MARK", choices=(".", ","), help="'.' or ',', where 1,234 could be either")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y (repeatable)", **_REPEATABLE)
    add("--encoding", metavar="NAME", type=_encoding, help="such as cp1252 or utf-16 (default: UTF-8)")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")


def _setting(given: str) -> tuple[str, Any]:
    """Return a parameter's name and its value: a Python literal, or else text."""
    name, equals, text = given.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, but got {given!r}")
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        value = _WORDS.get(text.lower(), text)
    is_names = name == "categorical_features" and text != "from_dtype" and not isinstance(value, list)
    return name, text.split(",") if is_names else value


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is unknown. Try cp1252 or utf-16") from None
    return name


def _count(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least {least}, but got {text!r}")
    return int(text)


def _picture(name: str) -> str:
    if not name.lower().endswith(PICTURES):
        raise argparse.ArgumentTypeError(f"{name!r} must end in one of {', '.join(PICTURES)}")
    return name


def _separator(text: str) -> str:
    text = text.replace(r"\t", "\t")
    if not 0 < len(text.encode()) <= 4:
        raise argparse.ArgumentTypeError(rf"expected a character, such as ';' or '\t', but got {text!r}")
    return text
