"""The nodes that add up the trees, in the order that `predict` does."""

import numpy as np
from onnx import TensorProto, helper

from fastforest.export._onnx.graph import ROWS, Graph, described
from fastforest.export._onnx.trees import Trees, blend
from fastforest.export._outline import Outline
from fastforest.export._recipe import Recipe

OPERATORS = {"-": "Sub", "*": "Mul", "/": "Div"}


def scores(recipe: Recipe, graph: Graph, table: str) -> str:
    """Return the scores, of shape (n_rows, width)."""
    if recipe.has_scalar_leaves:
        trees = Trees(graph)
        for tree in recipe.trees:
            trees.add_tree(Outline(tree, recipe.schema), tree.node_values()[:, 0].tolist())
        found = (_median if recipe.rule == "median" else _add_numbers)(recipe, graph, trees.run(table))
    elif any(Outline(tree, recipe.schema).missing_rule == "fractional" for tree in recipe.trees):
        found = _add_blends(recipe, graph, table)
    else:
        found = _add_vectors(recipe, graph, table, range(len(recipe.trees)))
    for operator, operand in recipe.steps:
        found = graph.calculate(OPERATORS[operator], found, operand)
    return found


def first_best(graph: Graph, values: str, margin: float) -> str:
    """Return the place of each row's first value within `margin` of its best."""
    if margin:
        values = graph.add("Min", values, graph.add("Sub", graph.add("ReduceMax", values, [1]), margin))
    return graph.add("ArgMax", values, axis=1, keepdims=0)


def _add_numbers(recipe: Recipe, graph: Graph, answers: str) -> str:
    total = ""
    for run in recipe.runs:
        own = graph.add("Slice", answers, [run.trees.start], [run.trees.stop], [1])
        rounds = graph.add("Reshape", own, [0, len(run.trees) // recipe.width, recipe.width])
        # Unlike ReduceSum, CumSum adds in order.
        sums = graph.add("Gather", graph.add("CumSum", rounds, 1), -1, axis=1)
        if recipe.baseline is not None:
            sums = graph.calculate("Mul", sums, run.factor)
            if not total:
                sums = graph.calculate("Add", sums, recipe.baseline)
        total = graph.add("Add", total, sums) if total else sums
    return total


def _median(recipe: Recipe, graph: Graph, answers: str) -> str:
    # Before 1.31, ONNX Runtime's TopK ends the process if it has no rows, so it gets one more.
    padded = graph.add("Pad", answers, [0, 0, 1, 0])
    ordered, order = graph.add_many(2, "TopK", padded, [len(recipe.says)], largest=0)
    below = graph.add("CumSum", graph.add("Gather", recipe.says, order), 1)
    half = graph.add("Div", graph.add("Gather", below, [-1], axis=1), 2.0)
    enough = graph.add("Cast", graph.add("GreaterOrEqual", below, half), to=TensorProto.INT32)
    medians = graph.add("GatherElements", ordered, graph.add("ArgMax", enough, axis=1), axis=1)
    return graph.add("Slice", medians, [0], [-1], [0])


def _add_vectors(recipe: Recipe, graph: Graph, table: str, members: range) -> str:
    """Have each tree give the number of its answer, and add those answers up, one tree at a time."""
    trees, tables, n_answers = Trees(graph), [], 0
    for index in members:
        answers, places = recipe.answers(index)
        trees.add_tree(Outline(recipe.trees[index], recipe.schema), (places + n_answers).tolist())
        tables.append(answers)
        n_answers += len(answers)
        graph.check_room(n_answers * answers[0].nbytes)
    chosen = graph.add("Cast", trees.run(table), to=TensorProto.INT64)
    before, numbers, answer, after = (graph.name() for _ in range(4))
    body = helper.make_graph(
        [
            helper.make_node("Gather", [graph.constant(np.concatenate(tables)), numbers], [answer]),
            helper.make_node("Add", [before, answer], [after]),
        ],
        "add_tree",
        [described(before, float, [ROWS, recipe.width]), described(numbers, np.int64, [ROWS])],
        [described(after, float, [ROWS, recipe.width])],
    )
    shape = graph.add("Concat", graph.add("Shape", table, end=1), [recipe.width], axis=0)
    zeros = graph.add("Expand", 0.0, shape)
    return graph.add("Scan", zeros, graph.add("Transpose", chosen), body=body, num_scan_inputs=1)


def _add_blends(recipe: Recipe, graph: Graph, table: str) -> str:
    total = ""
    for index, tree in enumerate(recipe.trees):
        if tree.n_nodes == 1:
            added = _add_vectors(recipe, graph, table, range(index, index + 1))
        else:
            added = blend(graph, Outline(tree, recipe.schema), table)
            if recipe.rule == "vote":
                code = graph.add("Unsqueeze", first_best(graph, added, recipe.vote_margin), [1])
                is_chosen = graph.add("Equal", code, np.arange(recipe.width))
                added = graph.add("Where", is_chosen, recipe.says[index], 0.0)
        total = graph.add("Add", total, added) if total else added
    return total
