"""Run scikit-learn's own tests, from the installed package, on our classes of the same names.

    python -m bench.sklearn_suite [NAME...] [pytest's options]

It fails if a test fails that `sklearn_suite.toml` does not account for. `--lf` runs only the last failures,
and `--tb=short` shows why they fail.
"""

import re
import sys
import tomllib
from collections import Counter, defaultdict
from itertools import takewhile
from pathlib import Path

import pytest
import sklearn.ensemble
import sklearn.tree

import fastforest

PROJECT, SKLEARN = Path(__file__).parents[1], Path(sklearn.__file__).parent
HISTOGRAMS = "ensemble/_hist_gradient_boosting/tests"
SUITES = {
    "trees": [f"tree/tests/test_{name}.py" for name in ("tree", "monotonic_tree", "split")],
    "forests": ["ensemble/tests/test_forest.py"],
    "bagging": ["ensemble/tests/test_bagging.py"],
    "adaboost": ["ensemble/tests/test_weight_boosting.py"],
    "boosting": ["ensemble/tests/test_gradient_boosting.py"],
    "hist_boosting": [
        f"{HISTOGRAMS}/test_{name}.py"
        for name in ("gradient_boosting", "monotonic_constraints", "warm_start")
    ],
    "isolation": ["ensemble/tests/test_iforest.py"],
}
REASONS = "private", "stream", "difference"


def read_account():
    """Return each suite's reasons, by the pattern of a test's name."""
    account = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    manual = " ".join((PROJECT / "docs/scikit-learn.md").read_text(encoding="utf-8").split())
    reasons = defaultdict(dict)
    for suite, entries in account.items():
        for test, entry in entries.items():
            reason, _, detail = entry.partition(": ")
            if reason not in REASONS:
                raise SystemExit(f"The reason for {test} is {reason!r}, which is not one of {REASONS}.")
            if reason == "difference" and not (detail and detail in manual):
                raise SystemExit(f"docs/scikit-learn.md does not say {detail!r}, which {test} cites.")
            reasons[suite][re.escape(test).replace(r"\*", ".*") + r"(\[.*)?"] = reason
    return reasons


class OurClasses:
    """A pytest plugin that puts our classes in scikit-learn's public modules, and sorts the outcomes."""

    def __init__(self):
        self.reasons = read_account()
        self.tests = {}
        self.outcomes = {}

    def pytest_configure(self):
        for module in sklearn.tree, sklearn.ensemble:
            for name in set(module.__all__) & set(fastforest.__all__):
                setattr(module, name, getattr(fastforest, name))

    def pytest_itemcollected(self, item):
        file = item.path.relative_to(SKLEARN).as_posix()
        self.tests[item.nodeid] = next(suite for suite in SUITES if file in SUITES[suite]), item.name

    def pytest_runtest_logreport(self, report):
        if report.failed:
            suite, name = self.tests[report.nodeid]
            found = (reason for test, reason in self.reasons[suite].items() if re.fullmatch(test, name))
            self.outcomes[report.nodeid] = next(found, "unaccounted")
        elif report.skipped or report.when == "call":
            self.outcomes[report.nodeid] = report.outcome

    def print_counts(self):
        counts = defaultdict(Counter)
        for test, outcome in self.outcomes.items():
            suite, name = self.tests[test]
            counts[suite][outcome] += 1
            if outcome == "unaccounted":
                print(f"Not accounted for in {suite}: {name}")
        columns = "passed", "skipped", "failed", *REASONS, "unaccounted"
        print(" " * 14, *(f"{column:>11}" for column in columns))
        for suite, own in counts.items():
            own["failed"] = own.total() - own["passed"] - own["skipped"]
            print(f"{suite:<14}", *(f"{own[column]:>11}" for column in columns))


def main(arguments):
    names = list(takewhile(lambda argument: not argument.startswith("-"), arguments))
    if unknown := set(names) - set(SUITES):
        raise SystemExit(f"There is no suite {min(unknown)!r}. Choose from {', '.join(SUITES)}.")
    files = [SKLEARN / file for name in names or SUITES for file in SUITES[name]]
    options = ["-q", "--tb=no", "-rN", "--disable-warnings", f"--rootdir={SKLEARN}"]
    options += ["-o", f"cache_dir={PROJECT / '.pytest_cache/sklearn'}", *arguments[len(names) :]]
    plugin = OurClasses()
    # Older releases lack some of the files.
    status = pytest.main([*(str(file) for file in files if file.exists()), *options], [plugin])
    plugin.print_counts()
    finished = status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    return int(not finished or "unaccounted" in plugin.outcomes.values())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
