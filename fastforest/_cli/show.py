"""`fastforest show`, and the lines that describe a fitted model, which `fit` prints too."""

import sys
from argparse import Namespace
from typing import Any

import numpy as np

from fastforest import load
from fastforest._cli.main import UsageError
from fastforest._cli.output import check_output, counted, section, whole_output
from fastforest._input.columns.column import Column
from fastforest._input.messages import listing, printable, warn
from fastforest._input.schema import Schema
from fastforest._input.targets.labels import label_list
from fastforest._learners.auto.estimators import AutoState
from fastforest._learners.survival.state import SurvivalState
from fastforest.export import explain_split, export_graphviz, export_text, plot_tree
from fastforest.inspection import shap_values

MAX_IMPORTANCES = 20
MAX_ANOMALIES = 5
# The width of the bar of the most important column.
BAR = 30
# Unless it is given a depth, a picture stops at the last level of the tree that keeps it to this many nodes.
MAX_NODES = 30


def run(options: Namespace) -> None:
    """Print a summary of a saved model. A single tree is also printed, and may be drawn and explained."""
    if (options.file is None) != (options.target is None):
        raise UsageError("--gains and --target go together, as in --gains weather.csv --target play.")
    model = load(options.model)
    state, is_tree = model._fitted, hasattr(type(model), "tree_")
    lines = [printable(" ".join(model.__repr__(N_CHAR_MAX=sys.maxsize).split()))]
    if is_tree:
        lines.append(f"Leaves: {model.get_n_leaves():,}, at depths up to {model.get_depth():,}")
    elif options.draw or options.file or options.max_depth is not None:
        raise ValueError(
            f"--draw, --gains and --max-depth are for a single tree, not {type(model).__name__}. "
            "Fit one with --model cart, id3 or c45."
        )
    else:
        lines.append(f"{'Trees' if state.trees else 'Members'}: {len(state.members):,}")
    lines += class_lines(model)
    if estimate := getattr(state, "out_of_bag", None):
        unit = "fold" if isinstance(state, AutoState) else "bag"
        lines.append(f"Out-of-{unit} score: {estimate.score:.3f}")
    lines += column_lines(model) + importance_lines(model)
    if is_tree:
        text = export_text(model, max_depth=options.max_depth, decimals=4, max_levels=None)
        lines += ["", "Tree", text.removesuffix("\n")]
    if options.file:
        from fastforest._cli.training import read_examples  # Nothing else here needs PyArrow.

        X, y, weights = read_examples(options, model)
        table = explain_split(model, X, y, sample_weight=weights)
        lines += ["", f"Gains on {counted(len(y), 'row')}", str(table)]
    if options.draw:
        check_output(options.draw, options.model, *filter(None, [options.file]), option="--draw")
        _draw(model, options.draw, options.max_depth)
    print(*lines, sep="\n")


def _draw(model: Any, path: str, depth: int | None) -> None:
    n_nodes = np.bincount(model.tree_.compute_node_depths() - 1).cumsum()
    if depth is None and n_nodes[-1] > MAX_NODES:
        depth = int(np.count_nonzero(n_nodes <= MAX_NODES)) - 1
        warn(f"The tree has {n_nodes[-1]:,} nodes, so it is drawn to depth {depth}. See --max-depth.")
    style: dict[str, Any] = {"max_depth": depth, "filled": True, "rounded": True}
    with whole_output(path) as file:
        if (form := path.rpartition(".")[2].lower()) == "dot":
            file.write(str(export_graphviz(model, **style)).encode())
            return
        import matplotlib as mpl
        from matplotlib import pyplot

        mpl.use("agg")
        plot_tree(model, **style)
        pyplot.savefig(file, format=form, dpi=150)
        pyplot.close()


def class_lines(model: Any) -> list[str]:
    """Return a line for the classes of each output, and none for a regressor."""
    return [
        f"Classes: {len(classes):,} ({listing(list(map(str, label_list(classes))))})"
        for classes in model._fitted.classes
    ]


def column_lines(model: Any) -> list[str]:
    """Return each column's name and type."""
    schema = model._fitted.schema
    rows = [
        (name, _type_of(schema.column(at)) + _words_of(schema, at))
        for at, name in enumerate(schema.column_names())
    ]
    return section("Columns", rows)


def importance_lines(model: Any) -> list[str]:
    """Return the most important columns, the greatest first."""
    shares = getattr(model, "feature_importances_", None)
    if shares is None:
        return []
    if not shares.any():
        return ["", "Importances: none, as no split gained anything"]
    names, order = model._fitted.schema.column_names(), np.argsort(-shares, kind="stable")
    rows = [
        (names[at], f"{shares[at]:.3f} {'#' * round(BAR * shares[at] / shares.max())}".rstrip())
        for at in order[:MAX_IMPORTANCES]
    ]
    if len(rest := order[MAX_IMPORTANCES:]):
        rows.append((f"({len(rest):,} more)", f"{shares[rest].sum():.3f}"))
    gain = "log-rank statistics" if isinstance(model._fitted, SurvivalState) else "decrease in impurity"
    return section(f"Importances (share of the {gain})", rows)


def anomaly_lines(model: Any, X: Any) -> list[str]:
    """Return the number of anomalies, and the oddest rows, each with its oddest column."""
    scores = model.score_samples(X)
    n_odd = int(np.count_nonzero(scores < model.offset_))
    title = f"Anomalies: {n_odd:,} ({n_odd / len(scores):.1%}), with scores below {model.offset_:.3f}"
    if not n_odd:
        return ["", title]
    oddest = np.argsort(scores, kind="stable")[: min(n_odd, MAX_ANOMALIES)]
    explained = shap_values(model, X.take(oddest))
    rows = [
        (f"row {row + 1:,}", f"{scores[row]:.3f}, mostly for its {explained.feature_names[column]!r}")
        for row, column in zip(oddest.tolist(), explained.values.argmin(axis=1), strict=True)
    ]
    return section(title, rows)


def _type_of(column: Column) -> str:
    if column.kind in ("nominal", "ordered"):
        kind = "ordered category" if column.kind == "ordered" else "category"
        return f"{kind}, {counted(len(column.keys) - column.missing_is_level, 'level')}"
    units = " or ".join(filter(None, column.reading.units))
    facts = column.kind, column.zone, column.reading.date_format, units and f"in {units}"
    return ", ".join(filter(None, facts))


def _words_of(schema: Schema, position: int) -> str:
    views = schema._views_of.get(position, {})
    words = [word for at, view in views.items() if view.kind == "word" for word in schema.column(at).levels]
    return f", with the words {listing(words)}" if words else ""
