"""One grown tree: its arrays, their checks, and the figures that follow from them."""

import numpy as np

cimport cython
from libc.math cimport isnan
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from fastforest._engine.level_tests cimport (
    LEVEL_ORDER, LEVEL_SET, MULTIWAY, ORDER_MASK, ORDER_SHIFT, UNSEEN, count_children, cuts_order, kind_of,
    list_of, order_number, word_of
)
from fastforest._engine.node_stats cimport (
    count_counted, derive_class_impurities, derive_variances, read_counts
)
from fastforest._engine.nodes cimport (
    BLENDS_MISSING, FLAG_BITS, IMPURITIES, INNER_VALUES, IS_INNER, MET_MISSING, MISSING_GOES_RIGHT, NO_RULE,
    NODES, ROWS, SLOTS, STEP_ENDS, STEP_HAZARDS, STEP_TIMES, STOPS_MISSING, TESTS, VARIANCE_RULE, WEIGHTS,
    Node, Payload, add_values, append, free_tree
)

# The constants of the node format, for Python.
globals().update(
    FLAG_BITS=FLAG_BITS, MISSING_GOES_RIGHT=MISSING_GOES_RIGHT, MET_MISSING=MET_MISSING,
    STOPS_MISSING=STOPS_MISSING, BLENDS_MISSING=BLENDS_MISSING, LEVEL_ORDER=LEVEL_ORDER, LEVEL_SET=LEVEL_SET,
    MULTIWAY=MULTIWAY, ORDER_MASK=ORDER_MASK, ORDER_SHIFT=ORDER_SHIFT, UNSEEN=UNSEEN,
)
NODE_DTYPE = np.dtype([("threshold", np.float64), ("child", np.uint32), ("test", np.uint32)])
# In the order of TreeData.arrays.
ARRAY_DTYPES = {
    "nodes": NODE_DTYPE,
    "impurities": np.dtype(np.float64),
    "rows": np.dtype(np.uint32),
    "weights": np.dtype(np.float64),
    "slots": np.dtype(np.uint32),
    "values": np.dtype(np.float64),
    "tests": np.dtype(np.uint32),
    "inner_values": np.dtype(np.float64),
    "step_ends": np.dtype(np.uint32),
    "step_times": np.dtype(np.float64),
    "step_hazards": np.dtype(np.float64),
}
cdef object _GROWN = object()
_DTYPES = tuple(ARRAY_DTYPES.values())


cdef Tree adopt_tree(TreeData* data):
    """Take over the memory of a tree that the engine grew."""
    cdef Tree tree = Tree(0, 0, _GROWN)
    tree.data = data[0]
    memset(data, 0, sizeof(TreeData))
    return tree


cdef inline int require(bint condition, str fault) except -1:
    if not condition:
        raise ValueError(f"The tree is damaged: {fault}.")
    return 0


cdef int check_level_test(const TreeData* tree, const Node* node) except -1:
    cdef const uint32_t* tests = <uint32_t*>tree.arrays[<int>TESTS].data
    cdef Py_ssize_t size = tree.arrays[<int>TESTS].size, start = word_of(node.payload), following, _
    require(count_children(node) >= 2, "a node has too few children")
    if cuts_order(node.payload) or kind_of(node.payload) == MULTIWAY:
        require(node.test >> FLAG_BITS < size, "a category has no order")
        start = tests[node.test >> FLAG_BITS]
        for _ in range(order_number(node.payload)):
            following = start + tests[start] + 1 if start < size else size
            require(following < size and tests[following] == tests[start], "its orders differ in length")
            start = following
    else:
        require(kind_of(node.payload) == LEVEL_SET, "a node has an unknown kind of test")
    return require(start < size and start + tests[start] < size, "a node's levels are absent")


cdef int check_values(const TreeData* tree, Payload payload) except -1:
    if tree.width == 1:
        return 0
    cdef Py_ssize_t count = payload.entries.count
    require(count <= tree.width, "a node has too many values")
    return require(
        payload.entries.first + count <= tree.arrays[<int>SLOTS].size, "a node's values are absent"
    )


cdef int check_steps(const TreeData* tree) except -1:
    cdef const uint32_t* ends = <uint32_t*>tree.arrays[<int>STEP_ENDS].data
    cdef const double* times = <double*>tree.arrays[<int>STEP_TIMES].data
    cdef const double* hazards = <double*>tree.arrays[<int>STEP_HAZARDS].data
    cdef Py_ssize_t n_steps = tree.arrays[<int>STEP_TIMES].size, start = 0, node, step
    cdef Py_ssize_t n_ends = tree.arrays[<int>STEP_ENDS].size
    require(n_ends == 0 or n_ends == tree.arrays[<int>NODES].size, "only some of its nodes have steps")
    require(tree.arrays[<int>STEP_HAZARDS].size == n_steps, "its hazards and their times differ in number")
    for node in range(n_ends):
        require(start <= ends[node] <= n_steps, "a node's steps are absent")
        for step in range(start, ends[node]):
            require(times[step] >= (times[step - 1] if step > start else 0), "a leaf's times do not ascend")
            require(0 <= hazards[step] <= 1, "a hazard is not from 0 to 1")
        start = ends[node]
    return require(start == n_steps, "a step belongs to no node")


@cython.final
cdef class Tree:
    """An immutable tree. Its arrays are copied in and checked, so any tree is safe to traverse."""

    def __cinit__(self, Py_ssize_t n_features, Py_ssize_t width, arrays):
        cdef const unsigned char[::1] raw
        if arrays is _GROWN:
            return
        require(0 < n_features < 1 << 27 and 0 < width < 1 << 30, "its features or outputs are out of range")
        self.data.n_features = n_features
        self.data.width = width
        for index, (name, dtype) in enumerate(ARRAY_DTYPES.items()):
            array = np.ascontiguousarray(arrays.get(name, np.empty(0, dtype)), dtype).reshape(-1)
            raw = array.view(np.uint8)
            if append(&self.data.arrays[index], &raw[0] if array.size else NULL, array.size, dtype.itemsize):
                raise MemoryError
        self.check()

    def __dealloc__(self):
        free_tree(&self.data)

    def __reduce__(self):
        return Tree, (self.n_features, self.width, self.arrays())

    cdef int check(self) except -1:
        cdef const TreeData* tree = &self.data
        cdef const Node* nodes = <Node*>tree.arrays[<int>NODES].data
        cdef Py_ssize_t n_nodes = self.n_nodes, n_entries = tree.arrays[<int>SLOTS].size
        cdef Py_ssize_t n_leaves = 0, i, child
        cdef uint32_t flags = 0
        require(n_nodes > 0, "it has no nodes")
        cdef unsigned char[::1] has_parent = np.zeros(n_nodes, np.uint8)
        for i in range(n_nodes):
            require(i == 0 or has_parent[i], "a node has no parent")
            if not nodes[i].child:
                require(nodes[i].test == 0, "a leaf has a test")
                check_values(tree, nodes[i].payload)
                n_leaves += 1
                continue
            flags |= nodes[i].test
            require(nodes[i].test & IS_INNER, "an inner node is marked as a leaf")
            require(nodes[i].test >> FLAG_BITS < tree.n_features, "a node tests an unknown feature")
            if isnan(nodes[i].payload.threshold):
                check_level_test(tree, &nodes[i])
            for child in range(
                i + nodes[i].child, i + nodes[i].child + <Py_ssize_t>count_children(&nodes[i])
            ):
                require(child < n_nodes and not has_parent[child], "a node's child is not its own")
                has_parent[child] = True
        for i in range(n_entries):
            require((<uint32_t*>tree.arrays[<int>SLOTS].data)[i] < tree.width, "a value has an unknown slot")
        for i in range(tree.arrays[<int>INNER_VALUES].size):
            check_values(tree, (<Payload*>tree.arrays[<int>INNER_VALUES].data)[i])
        check_steps(tree)

        sizes = {name: tree.arrays[index].size for index, name in enumerate(ARRAY_DTYPES)}
        counted = {n_nodes, n_nodes if flags & BLENDS_MISSING else n_leaves}
        valued = {n_nodes, n_nodes if flags & STOPS_MISSING else 0}
        require(sizes["values"] == n_entries, "its values and their slots differ in number")
        require(sizes["impurities"] == n_nodes, "it has the wrong number of impurities")
        require(sizes["rows"] in counted and sizes["weights"] in counted, "it has the wrong number of counts")
        return require(sizes["inner_values"] in valued, "it has the wrong number of inner values")

    cdef object copy_array(self, int index):
        """Return one of ARRAY_DTYPES, in full."""
        cdef double[::1] counts
        if index == IMPURITIES and self.data.impurity_rule != NO_RULE:
            return self.derive_impurities()
        if index == ROWS or index == WEIGHTS:
            counts = np.empty(count_counted(&self.data, index))
            read_counts(&self.data, index, &counts[0])
            return np.asarray(counts, _DTYPES[index])
        array = np.empty(self.data.arrays[index].size, _DTYPES[index])
        cdef unsigned char[::1] raw = array.view(np.uint8)
        if raw.shape[0]:
            memcpy(&raw[0], self.data.arrays[index].data, raw.shape[0])
        return array

    cdef object derive_impurities(self):
        result = np.empty(self.n_nodes)
        cdef double[::1] impurities = result, weights = self.node_weights()
        cdef double[::1] room = np.zeros(self.n_nodes * max(self.width, 2))
        if self.data.impurity_rule == VARIANCE_RULE:
            derive_variances(&self.data, &weights[0], &room[0], &impurities[0])
        else:
            derive_class_impurities(&self.data, &weights[0], &room[0], &impurities[0])
        return result

    cdef object sum_up(self, leaf_amounts):
        """Give each node the sum of its leaves' amounts, unless each has its own."""
        if len(leaf_amounts) == self.n_nodes:
            return leaf_amounts
        amounts = np.zeros(self.n_nodes)
        cdef const Node* nodes = <Node*>self.data.arrays[<int>NODES].data
        cdef double[::1] sums = amounts, own = leaf_amounts.astype(np.float64, copy=False)
        cdef Py_ssize_t leaf = own.shape[0], i, child
        for i in range(sums.shape[0] - 1, -1, -1):
            for child in range(<Py_ssize_t>count_children(&nodes[i]) - 1, -1, -1):
                sums[i] += sums[i + nodes[i].child + child]
            if not nodes[i].child:
                leaf -= 1
                sums[i] = own[leaf]
        return amounts

    @property
    def n_nodes(self):
        return self.data.arrays[<int>NODES].size

    @property
    def n_leaves(self):
        return int(np.count_nonzero(self.nodes()["child"] == 0))

    @property
    def n_features(self):
        return self.data.n_features

    @property
    def width(self):
        return self.data.width

    def arrays(self):
        """Return all that the constructor needs besides the two sizes."""
        return {name: self.copy_array(index) for index, name in enumerate(ARRAY_DTYPES)}

    def with_values(self, node_values):
        """Return a copy of a tree of width 1 in which each node has the given value."""
        arrays = self.arrays()
        np.copyto(arrays["nodes"]["threshold"], node_values, where=arrays["nodes"]["child"] == 0)
        return Tree(self.n_features, 1, arrays | {"inner_values": node_values})

    def nodes(self):
        return self.copy_array(NODES)

    def tests(self):
        return self.copy_array(TESTS)

    def impurities(self):
        return self.copy_array(IMPURITIES)

    def levels(self, Py_ssize_t index):
        """Return the codes that a category's node sends to each child. The rest count as missing."""
        if not 0 <= index < self.n_nodes:
            raise IndexError(f"There is no node {index}.")
        cdef const Node* node = <Node*>self.data.arrays[<int>NODES].data + index
        if not (node.child and isnan(node.payload.threshold)):
            raise ValueError(f"Node {index} does not test a category.")
        cdef const uint32_t* listed = list_of(node, <uint32_t*>self.data.arrays[<int>TESTS].data)
        items = np.asarray(<uint32_t[:listed[0] + 1]><uint32_t*>listed)[1:].astype(np.intp)
        if kind_of(node.payload) == LEVEL_SET:
            return items[items % 2 == 0] // 2, items[items % 2 == 1] // 2
        if kind_of(node.payload) == MULTIWAY:
            codes = np.argsort(items, kind="stable")
            ends = np.searchsorted(items[codes], np.arange(count_children(node)), side="right")
            return tuple(np.split(codes, ends)[:count_children(node)])
        goes_left, is_seen = items <= word_of(node.payload), items != UNSEEN
        return np.flatnonzero(goes_left & is_seen), np.flatnonzero(~goes_left & is_seen)

    def parents(self):
        """Return each node's parent, and -1 for the root."""
        cdef const Node* nodes = <Node*>self.data.arrays[<int>NODES].data
        result = np.full(self.n_nodes, -1, np.intp)
        cdef Py_ssize_t[::1] parents = result
        cdef Py_ssize_t i, child
        for i in range(parents.shape[0]):
            for child in range(<Py_ssize_t>count_children(&nodes[i])):
                parents[i + nodes[i].child + child] = i
        return result

    def depths(self):
        result = np.zeros(self.n_nodes, np.intp)
        cdef Py_ssize_t[::1] depths = result, parents = self.parents()
        cdef Py_ssize_t i
        for i in range(1, depths.shape[0]):
            depths[i] = depths[parents[i]] + 1
        return result

    def node_rows(self):
        return self.sum_up(self.copy_array(ROWS)).astype(np.intp)

    def node_weights(self):
        return self.sum_up(self.copy_array(WEIGHTS))

    def node_values(self):
        """Return each node's class shares or means. An inner node's are stored, or else averaged."""
        cdef const Node* nodes = <Node*>self.data.arrays[<int>NODES].data
        result = np.zeros((self.n_nodes, self.width))
        cdef double[:, ::1] values = result
        cdef double[::1] weights = self.node_weights()
        cdef Py_ssize_t[::1] parents = self.parents()
        cdef const Payload* stored = <Payload*>self.data.arrays[<int>INNER_VALUES].data
        cdef bint is_averaged = self.data.arrays[<int>INNER_VALUES].size == 0
        cdef Py_ssize_t i, slot
        for i in range(values.shape[0] - 1, -1, -1):
            if not (nodes[i].child and is_averaged):
                add_values(&self.data, stored[i] if nodes[i].child else nodes[i].payload, 1, &values[i, 0])
            if is_averaged and i and weights[i] > 0:
                for slot in range(values.shape[1]):
                    values[parents[i], slot] += values[i, slot] * (weights[i] / weights[parents[i]])
        return result
