"""Bars, steps and curves on Matplotlib's Axes. Names are shown as they are, never read as formulas."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fastforest._input.messages import printable
from fastforest._model.links import Floats
from fastforest.export._numbers import number_text

# Told apart with any kind of colour blindness.
BLUE, ORANGE, GREY = "#0072b2", "#d55e00", "#555555"
# A new figure's size, in inches.
WIDTH, MARGINS, ROW_HEIGHT, CURVE_HEIGHT = 7.5, 1.3, 0.3, 4.0
# A longer label loses its middle, so that it leaves room for the chart.
LONGEST_LABEL = 44
# Past this many curves the colours repeat, and a legend would mislead.
LONGEST_LEGEND = 10


def draw_bars(
    names: Sequence[str], sizes: Floats, spreads: Floats | None, unit: str, ax: Axes | None
) -> Axes:
    """Draw a bar for each name, the first at the top."""
    ax = _rows(names, unit, ax)
    ax.barh(range(len(names)), sizes, 0.7, xerr=spreads, color=BLUE, ecolor="black", capsize=2)
    ax.axvline(0, color=GREY, linewidth=0.8)
    return ax


def draw_steps(names: Sequence[str], steps: Floats, base: float, unit: str, ax: Axes | None) -> Axes:
    """Draw bars that lead, each from the end of the one above, from a base value to a prediction."""
    ends = base + np.append(0, steps.cumsum())
    span = float(np.ptp(ends) or abs(base) or 1)
    first, last = (_value_text(end, span) for end in ends[[0, -1]])
    ax = _rows([f"base value: {first}", *names, f"prediction: {last}"], unit, ax)
    places = np.arange(1, len(ends))
    ax.use_sticky_edges = False
    ax.barh(places, steps, 0.7, ends[:-1], color=[ORANGE if step > 0 else BLUE for step in steps])
    ax.vlines(ends, np.arange(len(ends)), np.arange(len(ends)) + 1, GREY, linewidth=0.8)
    ax.plot(ends[[0, -1]], [0, len(ends)], "o", color="black")
    for place, step, right in zip(places.tolist(), steps, np.maximum(ends[:-1], ends[1:]), strict=True):
        text = _value_text(step, span)
        text = f"+{text}" if float(text) > 0 else text
        ax.annotate(text, (right, place), (4, 0), textcoords="offset points", va="center", fontsize="small")
    for label in ax.get_yticklabels()[:: len(ends)]:
        label.set_fontweight("bold")
    low, high = ax.get_xlim()
    ax.set_xlim(low, high + 0.13 * (high - low))  # for the last figure
    return ax


def draw_curve(errors: Floats, unit: str, ax: Axes | None) -> Axes:
    """Draw an error against the number of trees."""
    ax = ax or _new_axes(CURVE_HEIGHT)
    ax.plot(np.arange(1, len(errors) + 1), errors, marker="o", markevery=[-1], markersize=4)
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
    ax.set(xlabel="Number of trees", ylabel=unit)
    ax.grid(visible=True, alpha=0.3)
    return ax


def draw_step_curves(times: Floats, curves: Floats, names: Sequence[str], unit: str, ax: Axes | None) -> Axes:
    """Draw curves that keep each value until the next time."""
    ax = ax or _new_axes(CURVE_HEIGHT)
    for curve, name in zip(curves, names, strict=True):
        # Matplotlib leaves a label that starts with an underscore out of the legend.
        ax.step(times, curve, where="post", label=" " * name.startswith("_") + _shortened(name))
    ax.set(xlabel="Time", ylabel=unit)
    ax.set_ylim(bottom=0, auto=None)
    ax.grid(visible=True, alpha=0.3)
    if len(names) <= LONGEST_LEGEND:
        for text in ax.legend().get_texts():
            text.set_parse_math(False)
    return ax


def _rows(names: Sequence[str], unit: str, ax: Axes | None) -> Axes:
    ax = ax or _new_axes(MARGINS + ROW_HEIGHT * len(names))
    ax.set_yticks(range(len(names)), list(map(_shortened, names)), parse_math=False)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.set_xlabel(printable(unit), parse_math=False)
    ax.grid(visible=True, axis="x", alpha=0.3)
    ax.set_axisbelow(True)
    return ax


def _new_axes(height: float) -> Axes:
    from matplotlib import pyplot  # A caller who brings an Axes may not want a backend chosen.

    return pyplot.subplots(figsize=(WIDTH, height), layout="constrained")[1]


def _shortened(name: str) -> str:
    text, half = printable(name), LONGEST_LABEL // 2
    return text if len(text) <= LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


def _value_text(number: float, span: float) -> str:
    """Return a number to about a thousandth of the chart's span. What is mere rounding shows as zero."""
    return number_text(number if abs(number) > 1e-12 * span else 0.0, max(3 - math.ceil(math.log10(span)), 0))
