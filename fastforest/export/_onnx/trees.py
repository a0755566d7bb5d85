"""Trees as ONNX's TreeEnsemble operator, whose nodes have two branches and whose leaves hold one number."""

import math
from array import array
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from fastforest.export._decoded_tree import Branch, DecodedTree
from fastforest.export._onnx.graph import ML, Graph, tensor

AT_MOST, ABOVE, MEMBER = 0, 3, 6
# ONNX Runtime loads a tree by recursion, and one 1,500 deep overflows a stack of 1 MiB.
MAX_DEPTH = 1000
# The least that a node and a leaf add to the file.
NODE_BYTES = 24

# A node's place in the operator, and whether it is a leaf.
NodeRef: TypeAlias = tuple[int, bool]
Route: TypeAlias = tuple[Branch, NodeRef]


class TreeEnsemble:
    """One TreeEnsemble, in which each tree has a column of the output to itself.

    The operator could add them up, but in an order that depends on its threads, and rounding settles ties.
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
        self._graph.check_room(
            NODE_BYTES * (len(self._modes) + decoded.tree.n_leaves) + 8 * len(self._members)
        )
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


def fractional_shares(graph: Graph, decoded: DecodedTree, table: str) -> str:
    """Return a C4.5 tree's class shares, of shape (n_rows, n_classes).

    A stump for each branch gives the part of a row that it takes from its parent: all or none of it, or its
    part of the training weight if the row's value is missing. These are multiplied down the tree by levels.
    """
    depths, is_leaf = decoded.tree.depths(), decoded.features < 0
    level, reach, shares = [0], None, []
    for _ in range(int(depths.max())):
        stumps, below, parents = TreeEnsemble(graph), [], []
        for place, node in enumerate(level):
            if is_leaf[node]:
                continue
            *routes, (held, _) = decoded.routes(node)
            known = _is_known(held)
            for branch, child in routes:
                part = decoded.weights[child] / decoded.weights[node]
                stumps.add_stump([(branch, 1.0), (known, 0.0), (held, part)])
                below.append(child)
                parents.append(place)
        parts, level = stumps.run(table), below
        reach = (
            parts if reach is None else graph.add("Mul", graph.add("Gather", reach, parents, axis=1), parts)
        )
        if is_leaf[level].any():
            shares.append(graph.add("MatMul", reach, decoded.values[level] * is_leaf[level, np.newaxis]))
    return graph.add("Sum", *shares)


def _is_known(held: Branch) -> Branch:
    """Return the test for a value that is not held up."""
    if held.codes is None:
        return Branch(held.feature, False, upper=math.inf)
    # A range spares each of a column's many branches a list of all its levels.
    if max(held.codes) == len(held.codes) - 1:
        return Branch(held.feature, False, upper=len(held.codes) - 1)
    return Branch(held.feature, False, codes=held.codes)
