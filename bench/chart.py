"""Draw the forests' times from a run of the suite: python -m bench.chart results.json chart.png."""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

# Colours from Okabe and Ito's set, which colour-blind readers can tell apart.
BARS = {"fastforest": ("fastforest", "#0072B2"), "onedal": ("oneDAL", "#E69F00")}
PANELS = {"test_fit": "Fit", "test_predict": "Predict"}


def read_speeds(path):
    """Return each contender's speed as a multiple of scikit-learn's, by benchmark and table."""
    runs = pd.DataFrame(
        run["params"] | {"test": run["name"].partition("[")[0], "seconds": run["stats"]["median"]}
        for run in json.loads(Path(path).read_text())["benchmarks"]
    )
    forests = runs[(runs["learner"] == "RandomForest") & runs["test"].isin(PANELS)]
    seconds = forests.pivot_table("seconds", ["test", "task", "table"], "contender")
    return seconds.rdiv(seconds["sklearn"], axis=0)


def draw(speeds):
    figure, panels = plt.subplots(1, len(PANELS), figsize=(9, 4), sharey=True, layout="constrained")
    for axes, (test, title) in zip(panels, PANELS.items(), strict=True):
        own = speeds.loc[test]
        places = np.arange(len(own))
        for shift, contender in zip((-0.2, 0.2), [name for name in BARS if name in own], strict=False):
            label, colour = BARS[contender]
            bars = axes.barh(places + shift, own[contender], 0.4, label=label, color=colour)
            axes.bar_label(bars, fmt="%.1f", padding=2, fontsize=8)
        axes.axvline(1, color="black", linewidth=0.8, label="scikit-learn")
        axes.set_yticks(places, [f"{table} ({task})" for task, table in own.index])
        axes.set(title=title, xlabel="times as fast as scikit-learn", ylim=(len(own) - 0.4, -0.6))
        axes.margins(x=0.1)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


if __name__ == "__main__":
    results, picture = sys.argv[1:]
    draw(read_speeds(results)).savefig(picture, dpi=110)
