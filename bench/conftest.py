"""Print the figures that are not times, such as scores and memory, beside the timing tables."""

from collections import defaultdict

import pytest


def pytest_terminal_summary(terminalreporter):
    rows = defaultdict(list)
    for report in terminalreporter.getreports("passed"):
        for title, (contender, value) in report.user_properties:
            rows[title].append(f"{contender} {value:<10.4g}")
    if rows:
        terminalreporter.section("scores and memory")
    for title, cells in sorted(rows.items()):
        terminalreporter.line(f"{title:<50}{''.join(cells).rstrip()}")


@pytest.fixture
def report(record_property, contender):
    """Give a function that records a figure for the current contender, under a title."""
    return lambda title, value: record_property(title, (contender, float(value)))
