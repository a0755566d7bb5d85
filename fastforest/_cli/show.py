"""`fastforest show`."""

import sys
from argparse import Namespace

from fastforest import load
from fastforest._cli import report
from fastforest._input.messages import printable
from fastforest._learners.bagged.state import BaggedState
from fastforest.export import export_text


def run(options: Namespace) -> None:
    """Print a summary of a saved model, and a single tree in full."""
    model = load(options.model)
    state, is_tree = model._fitted, hasattr(type(model), "tree_")
    lines = [printable(" ".join(model.__repr__(N_CHAR_MAX=sys.maxsize).split()))]
    if is_tree:
        lines.append(f"Leaves: {model.get_n_leaves():,}, at depths up to {model.get_depth():,}")
    else:
        lines.append(f"{'Trees' if state.trees else 'Members'}: {len(state.members):,}")
    lines += report.class_lines(model)
    if isinstance(state, BaggedState) and state.out_of_bag:
        lines.append(f"Out-of-bag score: {state.out_of_bag.score:.3f}")
    print(*lines, *report.column_lines(model), *report.importance_lines(model), sep="\n")
    if is_tree:
        print("\nTree\n" + export_text(model, max_depth=None, decimals=4, max_levels=None), end="")
