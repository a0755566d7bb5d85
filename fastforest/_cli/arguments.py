"""The commands and their options."""

import argparse
from collections.abc import Mapping
from typing import Any, NoReturn

from fastforest import __version__

CLASSIFICATION, REGRESSION = TASKS = ("classification", "regression")
SURVIVAL = "survival"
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
    "decision-tree": "DecisionTree",
    "id3": "ID3",
    "c45": "C45",
    ISOLATION: "IsolationForest",
}

# What a model keeps from `fit`, by type. Its columns keep their own decimal marks and date formats.
REMEMBERED: dict[str, type] = {
    "missing": list,
    "ignore": list,
    "encoding": str,
    "separator": str,
    "sheet": str,
}
REMEMBERED |= {"skip": int, "header": bool, "width": int, "target": int, "event": int}


class UsageError(ValueError):
    """A command line that cannot be understood."""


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

    fit = commands.add_parser("fit", help="fit a model, score it and save it")
    fit.add_argument("file", metavar="FILE", help="a text, Excel, Parquet, ARFF or JSON lines file")
    target = f"the column to predict, unless the model is {ISOLATION}"
    fit.add_argument("--target", metavar="COLUMN", help=target)
    event = (
        "fit a survival forest: the column that says whether the event happened, with the time as --target"
    )
    fit.add_argument("--event", metavar="COLUMN", help=event)
    fit.add_argument("--output", metavar="MODEL", required=True, help="where to save the model")
    fit.add_argument(
        "--model",
        metavar="NAME",
        choices=FAMILIES,
        default="random-forest",
        help="one of %(choices)s (default: %(default)s)",
    )
    fit.add_argument("--task", choices=TASKS, help="(default: chosen from the target's values)")
    fit.add_argument(
        "--set",
        metavar="NAME=VALUE",
        type=_setting,
        nargs="+",
        action="extend",
        default=[],
        help="parameters of the model, such as n_estimators=500 max_depth=8",
    )
    _add_reading_options(fit)

    predict = commands.add_parser("predict", help="write a prediction for each row of a file, as CSV")
    predict.add_argument("model", metavar="MODEL", help="a saved model")
    predict.add_argument("file", metavar="FILE", help="a text, Excel, Parquet, ARFF or JSON lines file")
    predict.add_argument("--output", metavar="FILE", help="where to write (default: standard output)")
    predict.add_argument("--probabilities", action="store_true", help="add a column for each class")
    from_up = (
        "of two classes, predict the second from this probability up. Classes are sorted, so of churned and "
        "stayed the second is stayed"
    )
    predict.add_argument("--threshold", metavar="P", type=float, help=from_up)
    largest = (
        "add each row's N largest SHAP values, with their columns and cells. They are for the second of two "
        "classes, or else for the prediction"
    )
    predict.add_argument("--reasons", metavar="N", type=_reason_count, default=0, help=largest)
    at_times = "with a survival forest, add the probability of no event up to each of these times"
    predict.add_argument("--times", metavar="TIME", type=float, nargs="+", default=[], help=at_times)
    keeps = "a column to copy to the output, as it is written (repeatable)"
    predict.add_argument("--keep", metavar="COLUMN", action="append", default=[], help=keeps)
    _add_reading_options(predict)

    show = commands.add_parser("show", help="print a summary of a model, and the tree if it is one")
    show.add_argument("model", metavar="MODEL", help="a saved model")
    return parser


def check_target(options: argparse.Namespace) -> None:
    """Refuse a `fit` that lacks a target, or has one that its model cannot use."""
    if options.model != ISOLATION and options.target is None:
        raise UsageError(
            f"Give --target with the column to predict, or --model {ISOLATION} to find anomalies. "
            "See 'fastforest fit --help'."
        )
    if options.event is not None and (options.model != "random-forest" or options.task):
        raise UsageError(
            "--event fits a random survival forest, so it takes no other --model, and no --task."
        )
    if options.model == ISOLATION and (options.target is not None or options.task):
        raise UsageError(
            f"--model {ISOLATION} takes no --target or --task. To leave a column out, give --ignore."
        )


def remembered_options(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that a model file keeps, once they are checked."""
    for name, value in stored.items():
        is_texts = type(value) is not list or all(type(item) is str for item in value)
        if type(value) is not REMEMBERED.get(name) or not is_texts:
            raise ValueError(f"The model is damaged: its option {name!r} cannot be {value!r}.")
    return dict(stored)


def _add_reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading FILE").add_argument
    repeatable: dict[str, Any] = {"action": "append", "default": []}
    add("--ignore", metavar="COLUMN", help="a column to leave out (repeatable)", **repeatable)
    add("--skip", metavar="N", type=_line_count, help="the number of lines above the table")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns")
    add("--separator", metavar="TEXT", type=_separator, help=r"what parts the cells, such as ';' or '\t'")
    add("--missing", metavar="TEXT", help="what marks a missing value, such as NA (repeatable)", **repeatable)
    add("--decimal", metavar="MARK", choices=(".", ","), help="'.' or ',', where 1,234 could be either")
    add("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y (repeatable)", **repeatable)
    add("--encoding", metavar="NAME", type=_encoding, help="such as cp1252 or utf-16 (default: UTF-8)")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, but got {text!r}")
    return name, value


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is unknown. Try cp1252 or utf-16") from None
    return name


def _line_count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a number of lines, but got {text!r}")
    return int(text)


def _reason_count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1, but got {text!r}")
    return int(text)


def _separator(text: str) -> str:
    text = text.replace(r"\t", "\t")
    if not 0 < len(text.encode()) <= 4:
        raise argparse.ArgumentTypeError(rf"expected a character, such as ';' or '\t', but got {text!r}")
    return text
