"""Running one command, and turning whatever stops it into one line and an exit status."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from fastforest._cli.arguments import UsageError, make_parser
from fastforest._cli.output import log

FAILED, MISUSED = 1, 2
# As a shell reports a program that SIGINT or SIGPIPE ended.
INTERRUPTED, PIPE_CLOSED = 130, 141
EXTRAS = {"pyarrow": "cli", "python_calamine": "cli", "matplotlib": "plot"}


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
