"""The whole graph: the trees, their scores added up in the order that `predict` does, and the outputs."""

import math
from array import array
from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto

from fastforest._input.targets.labels import Labels
from fastforest._model.aggregation import Aggregation, Median, PathLength, Sum, Vote
from fastforest._model.links import ClassLink, Logistic, Operation
from fastforest.export._decoded_tree import Branch, DecodedTree
from fastforest.export._onnx.graph import ML, Graph, tensor
from fastforest.export._onnx.inputs import append_orders, encode_inputs
from fastforest.export._portable import PortableModel, derive_orders, plain_labels

OPERATORS = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "minimum": "Min", "maximum": "Max",
    "abs": "Abs", "sqrt": "Sqrt", "exp": "Exp", "log": "Log",
}  # fmt: skip
# TreeEnsemble's node modes BRANCH_LEQ, BRANCH_GT and BRANCH_MEMBER.
AT_MOST, ABOVE, MEMBER = 0, 3, 6
# ONNX Runtime loads a tree by recursion, and one 1,500 deep overflows a stack of 1 MiB.
MAX_DEPTH = 1000
# The least that a node and a leaf add to the file.
NODE_BYTES = 24

# A node's place in the operator, and whether it is a leaf.
NodeRef: TypeAlias = tuple[int, bool]
Route: TypeAlias = tuple[Branch, NodeRef]


def convert(portable: PortableModel, name: str, time_unit: str) -> ModelProto:
    """Return the ONNX model."""
    graph = Graph()
    classes = list(map(_label_array, portable.classes))
    table = encode_inputs(portable, graph, time_unit)
    portable, orders = derive_orders(portable)
    found = _scores(portable, graph, append_orders(graph, table, orders))
    link, compute = portable.aggregation.link, partial(_compute, graph)
    if isinstance(isolation := portable.aggregation, PathLength):
        score = link.inverse(compute, graph.add("Gather", found, 0, axis=1))
        is_anomaly = graph.add("Less", score, isolation.offset)
        graph.output("prediction", graph.add("Where", is_anomaly, -1, 1), np.int64)
        graph.output("score", score, float)
    elif not classes:
        scores = [graph.add("Gather", found, output, axis=1) for output in range(portable.width)]
        for (suffix, _), own in zip(portable.outputs(), link.outputs(compute, scores), strict=True):
            graph.output(f"prediction{suffix}", own, float)
    else:
        found = link.inverse(compute, found)
        if isinstance(link, Logistic):  # The first class has a score of zero.
            found = graph.add("Pad", found, [0, 1, 0, 0])
        for labels, (suffix, slots) in zip(classes, portable.outputs(), strict=True):
            own = graph.add("Slice", found, [slots.start], [slots.stop], [1])
            codes = _class_codes(portable, graph, own)
            graph.output(f"prediction{suffix}", graph.add("Gather", labels, codes), labels.dtype)
            if isinstance(link, ClassLink):
                own = graph.add("Softmax", graph.add("Mul", own, 1 / link.temperature), axis=1)
            graph.output(f"probabilities{suffix}", own, float, len(labels))
    return graph.model(name)


def _label_array(labels: Labels) -> NDArray[Any]:
    plain = plain_labels(labels, "ONNX")
    if isinstance(plain[0], str):
        return np.array(plain, object)
    array = labels.astype(labels.dtype.newbyteorder("=")) if labels.dtype.kind in "biu" else np.array(plain)
    if array.dtype == object or array.tolist() != plain:
        raise ValueError(
            f"No ONNX type holds all of the classes from {plain[0]} to {plain[-1]}. "
            "Convert y to text, and fit again."
        )
    return array


def _scores(portable: PortableModel, graph: Graph, table: str) -> str:
    """Return the scores, of shape (n_rows, width)."""
    if portable.has_scalar_leaves:
        trees = TreeEnsemble(graph)
        for tree in portable.trees:
            trees.add_tree(DecodedTree(tree, portable.schema), tree.node_values()[:, 0].tolist())
        combine = _median if isinstance(portable.aggregation, Median) else _add_numbers
        found = combine(portable.aggregation, graph, trees.run(table))
    elif portable.divides_rows:
        found = _add_fractional(portable, graph, table)
    else:
        found = _add_vectors(portable, graph, table, range(len(portable.trees)))
    for operation, operand in portable.aggregation.steps:
        found = _compute(graph, operation, found, operand)
    return found


def _compute(graph: Graph, operation: Operation, *terms: Any) -> str:
    """Add an operation on values and constants, in a way that no optimiser rounds.

    ONNX Runtime reads a constant of one element as float32, and drops the node if that is 0 or 1. So a
    constant takes a value's shape.
    """
    shape = graph.add("Shape", next(term for term in terms if isinstance(term, str)))
    inputs = (
        own if isinstance(own, str) else graph.add("Expand", np.asarray(own, np.float64), shape)
        for own in terms
    )
    return graph.add(OPERATORS[operation], *inputs)


def _class_codes(portable: PortableModel, graph: Graph, scores: str) -> str:
    """Return the code of each row's predicted class, given one output's scores."""
    if portable.cutoff is None:
        return _first_best(graph, scores, portable.tie_margin)
    second = graph.add("Gather", scores, 1, axis=1)
    if isinstance(portable.aggregation.link, ClassLink):
        second = graph.add("Sub", second, graph.add("Gather", scores, 0, axis=1))
    return graph.add("Cast", graph.add("GreaterOrEqual", second, portable.cutoff), to=TensorProto.INT64)


def _first_best(graph: Graph, values: str, margin: float) -> str:
    """Return the place of each row's first value within `margin` of its best."""
    if margin:
        values = graph.add("Min", values, graph.add("Sub", graph.add("ReduceMax", values, [1]), margin))
    return graph.add("ArgMax", values, axis=1, keepdims=0)


def _add_numbers(aggregation: Aggregation, graph: Graph, leaves: str) -> str:
    def add_up(trees: range) -> str:
        own = graph.add("Slice", leaves, [trees.start], [trees.stop], [1])
        rounds = graph.add("Reshape", own, [0, len(trees) // aggregation.width, aggregation.width])
        # Unlike ReduceSum, CumSum adds in order.
        return graph.add("Gather", graph.add("CumSum", rounds, 1), -1, axis=1)

    if not isinstance(aggregation, Sum):
        return add_up(range(len(aggregation.weights)))
    total: Any = aggregation.baseline
    for trees, weight in aggregation.stretches:
        total = _compute(graph, "add", total, _compute(graph, "multiply", add_up(trees), weight))
    return total


def _median(aggregation: Aggregation, graph: Graph, leaves: str) -> str:
    # Before 1.31, ONNX Runtime's TopK ends the process if it has no rows, so it gets one more.
    padded = graph.add("Pad", leaves, [0, 0, 1, 0])
    ordered, order = graph.add_many(2, "TopK", padded, [len(aggregation.weights)], largest=0)
    below = graph.add("CumSum", graph.add("Gather", aggregation.weights, order), 1)
    half = graph.add("Div", graph.add("Gather", below, [-1], axis=1), 2.0)
    enough = graph.add("Cast", graph.add("GreaterOrEqual", below, half), to=TensorProto.INT32)
    medians = graph.add("GatherElements", ordered, graph.add("ArgMax", enough, axis=1), axis=1)
    return graph.add("Slice", medians, [0], [-1], [0])


def _add_vectors(portable: PortableModel, graph: Graph, table: str, members: range) -> str:
    """Have each tree give the index of its leaf's vector, and add those vectors up, one tree at a time."""
    trees, tables, n_vectors = TreeEnsemble(graph), [], 0
    for index in members:
        vectors, places = portable.leaf_vectors(index)
        trees.add_tree(portable.decoded(index), (places + n_vectors).tolist())
        tables.append(vectors)
        n_vectors += len(vectors)
        graph.check_room(n_vectors * vectors[0].nbytes)
    chosen = graph.add("Cast", trees.run(table), to=TensorProto.INT64)
    joined = graph.constant(np.concatenate(tables))

    def add_tree(total: str, places: str) -> str:
        return graph.add("Add", total, graph.add("Gather", joined, places))

    shape = graph.add("Concat", graph.add("Shape", table, end=1), [portable.width], axis=0)
    return graph.scan(graph.add("Expand", 0.0, shape), chosen, [float, np.int64], add_tree)


def _add_fractional(portable: PortableModel, graph: Graph, table: str) -> str:
    total = ""
    for index, tree in enumerate(portable.trees):
        if tree.n_nodes == 1:
            added = _add_vectors(portable, graph, table, range(index, index + 1))
        else:
            added = _fractional_shares(graph, portable.decoded(index), table)
            if isinstance(vote := portable.aggregation, Vote):
                code = graph.add("Unsqueeze", _first_best(graph, added, vote.tie_margin), [1])
                is_chosen = graph.add("Equal", code, np.arange(portable.width))
                added = graph.add("Where", is_chosen, vote.weights[index], 0.0)
        total = graph.add("Add", total, added) if total else added
    return total


class TreeEnsemble:
    """ONNX's TreeEnsemble operator, whose nodes have two branches and whose leaves have one number.

    Each tree has a column of the output to itself. The operator could add them up, but in an order that
    depends on its threads, and rounding settles ties.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._roots, self._targets, self._features, self._modes = (array("q") for _ in range(4))
        self._values, self._splits, self._members = (array("d") for _ in range(3))
        self._children = array("q")

    def add_tree(self, decoded: DecodedTree, values: Sequence[float]) -> None:
        """Add a tree that gives the entry of `values` for the node at which a row ends."""
        if (depth := int(decoded.tree.depths().max())) > MAX_DEPTH:
            raise ValueError(
                f"This model has a tree {depth:,} deep, and ONNX Runtime can crash on one deeper than "
                f"{MAX_DEPTH:,}. Set max_depth, or use export_sql."
            )
        n_nodes = len(self._modes) + decoded.tree.n_leaves
        self._graph.check_room(NODE_BYTES * n_nodes + 8 * len(self._members))
        done: dict[int, NodeRef] = {}
        for node in reversed(range(decoded.tree.n_nodes)):
            if not decoded.children(node) or decoded.missing_rule == "stops":
                done[node] = self._leaf(values[node])
            if decoded.children(node):
                done[node] = self._split([(branch, done.pop(end)) for branch, end in decoded.routes(node)])
        self._add_root(done[0])

    def add_stump(self, routes: Sequence[tuple[Branch, float]]) -> None:
        """Add a tree that gives the value of the first route that a row can take."""
        self._add_root(self._split([(branch, self._leaf(value)) for branch, value in routes]))

    def run(self, table: str) -> str:
        """Add the operator to the graph, and return its output, of shape (n_rows, n_trees)."""
        children = np.reshape(self._children, (-1, 4)).T
        names = "nodes_truenodeids", "nodes_trueleafs", "nodes_falsenodeids", "nodes_falseleafs"
        return self._graph.add(
            "TreeEnsemble",
            table,
            domain=ML,
            n_targets=len(self._roots),
            tree_roots=self._roots.tolist(),
            nodes_featureids=self._features.tolist(),
            nodes_modes=tensor(self._modes, np.uint8),
            nodes_splits=tensor(self._splits),
            membership_values=tensor(self._members) if self._members else None,
            leaf_targetids=self._targets.tolist(),
            leaf_weights=tensor(self._values),
            **dict(zip(names, children.tolist(), strict=True)),
        )

    def _add_root(self, root: NodeRef) -> None:
        if root[1]:  # A root must be a node.
            root = self._node(Branch(0, False, upper=0.0), root, self._leaf(self._values[root[0]]))
        self._roots.append(root[0])

    def _leaf(self, value: float) -> NodeRef:
        self._values.append(value)
        self._targets.append(len(self._roots))
        return len(self._values) - 1, True

    def _node(self, test: Branch, passed: NodeRef, failed: NodeRef) -> NodeRef:
        """Add a node. NaN fails every test, so no node needs a direction for missing values."""
        self._features.append(test.feature)
        self._children.extend((*passed, *failed))
        self._modes.append(MEMBER if test.codes is not None else AT_MOST if test.lower is None else ABOVE)
        self._splits.append(next((bound for bound in (test.lower, test.upper) if bound is not None), 0.0))
        if test.codes is not None:
            self._members.extend([*sorted(test.codes), math.nan])
        return len(self._modes) - 1, False

    def _split(self, routes: list[Route]) -> NodeRef:
        (otherwise,) = (child for branch, child in routes if branch.missing)
        tested = [route for route in routes if not route[0].missing and route[0].codes != frozenset()]
        if tested[2:]:
            tested = [self._halve(tested)]
        for branch, child in reversed(tested):
            otherwise = self._node(branch, child, otherwise)
        return otherwise

    def _halve(self, routes: list[Route]) -> Route:
        """Return many routes for levels as one, which leads to a balanced tree of them."""
        if len(routes) == 1:
            return routes[0]
        half = len(routes) // 2
        (first, passed), (second, failed) = self._halve(routes[:half]), self._halve(routes[half:])
        either = Branch(first.feature, False, codes=frozenset([*(first.codes or ()), *(second.codes or ())]))
        return either, self._node(first, passed, failed)


def _fractional_shares(graph: Graph, decoded: DecodedTree, table: str) -> str:
    """Return a C4.5 tree's class shares, of shape (n_rows, n_classes).

    A stump for each branch gives the fraction of a row that it takes from its parent: 1, 0 or, if the row's
    value is missing, its share of the training weight. These are multiplied down the tree, depth by depth.
    """
    depths, is_leaf = decoded.tree.depths(), decoded.features < 0
    level, reach, shares = [0], "", []
    for _ in range(int(depths.max())):
        stumps, below, parents = TreeEnsemble(graph), [], []
        for place, node in enumerate(level):
            if is_leaf[node]:
                continue
            *routes, (missing, _) = decoded.routes(node)
            known = _is_known(missing)
            for branch, child in routes:
                fraction = decoded.weights[child] / decoded.weights[node]
                stumps.add_stump([(branch, 1.0), (known, 0.0), (missing, fraction)])
                below.append(child)
                parents.append(place)
        taken, level = stumps.run(table), below
        reach = graph.add("Mul", graph.add("Gather", reach, parents, axis=1), taken) if reach else taken
        if is_leaf[level].any():
            shares.append(graph.add("MatMul", reach, decoded.values[level] * is_leaf[level, np.newaxis]))
    return graph.add("Sum", *shares)


def _is_known(missing: Branch) -> Branch:
    """Return the opposite of a node's route for missing values."""
    if missing.codes is None:
        return Branch(missing.feature, False, upper=math.inf)
    # A range spares each of a column's many branches a list of all its levels.
    if max(missing.codes) == len(missing.codes) - 1:
        return Branch(missing.feature, False, upper=len(missing.codes) - 1)
    return Branch(missing.feature, False, codes=missing.codes)
