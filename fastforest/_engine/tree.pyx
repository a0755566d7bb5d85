"""One grown tree: its arrays, their checks, and the figures that follow from them."""

import numpy as np

cimport cython
from libc.math cimport isnan
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from fastforest._engine.nodes cimport (
    FLAG_BITS, IMPURITIES, INNER_VALUES, IS_INNER, MET_MISSING, MISSING_GOES_RIGHT, NODES, ROWS, SLOTS, TESTS,
    VALUES, WEIGHTS, Entries, Node, add_leaf, append, free_tree
)
from fastforest._engine.level_tests cimport LEVEL_ORDER, LEVEL_SET, UNSEEN, kind_of, list_of, word_of

FEATURE_SHIFT = FLAG_BITS
MISSING_RIGHT = MISSING_GOES_RIGHT
SAW_MISSING = MET_MISSING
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
}
_DTYPES = tuple(ARRAY_DTYPES.values())


cdef Tree adopt_tree(TreeData* data):
    """Take over the memory of a tree that the engine grew."""
    cdef Tree tree = Tree.__new__(Tree)
    tree.data = data[0]
    memset(data, 0, sizeof(TreeData))
    return tree


cdef inline int require(bint condition, str fault) except -1:
    if not condition:
        raise ValueError(f"The tree is damaged: {fault}.")
    return 0


cdef int check_level_test(const TreeData* tree, const Node* node) except -1:
    cdef const uint32_t* tests = <uint32_t*>tree.arrays[<int>TESTS].data
    cdef Py_ssize_t size = tree.arrays[<int>TESTS].size, start = word_of(node.payload)
    if kind_of(node.payload) == LEVEL_ORDER:
        require(node.test >> FLAG_BITS < size, "a category has no order")
        start = tests[node.test >> FLAG_BITS]
    else:
        require(kind_of(node.payload) == LEVEL_SET, "a node has an unknown kind of test")
    return require(start < size and start + tests[start] < size, "a node's levels are absent")


@cython.final
cdef class Tree:
    """An immutable tree. Its arrays are copied in and checked, so any tree is safe to walk."""

    def __init__(self, Py_ssize_t n_features, Py_ssize_t width, arrays):
        cdef const unsigned char[::1] raw
        require(self.data.width == 0, "it cannot be built twice")
        require(0 < n_features < 1 << 29 and 0 < width < 1 << 30, "its features or outputs are out of range")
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
        cdef const Node* nodes = <Node*>self.data.arrays[<int>NODES].data
        cdef const uint32_t* slots = <uint32_t*>self.data.arrays[<int>SLOTS].data
        cdef Py_ssize_t n_nodes = self.n_nodes, n_entries = self.data.arrays[<int>SLOTS].size
        cdef Py_ssize_t n_leaves = 0, i, child
        cdef Entries entries
        require(n_nodes > 0, "it has no nodes")
        cdef unsigned char[::1] has_parent = np.zeros(n_nodes, np.uint8)
        for i in range(n_nodes):
            require(i == 0 or has_parent[i], "a node has no parent")
            if nodes[i].child:
                require(nodes[i].test & IS_INNER, "an inner node is marked as a leaf")
                require(nodes[i].test >> FLAG_BITS < self.data.n_features, "a node tests an unknown feature")
                if isnan(nodes[i].payload.threshold):
                    check_level_test(&self.data, &nodes[i])
                for child in range(i + nodes[i].child, i + nodes[i].child + 2):
                    require(child < n_nodes and not has_parent[child], "a node's child is not its own")
                    has_parent[child] = True
                continue
            n_leaves += 1
            entries = nodes[i].payload.entries
            require(nodes[i].test == 0, "a leaf has a test")
            if self.data.width > 1:
                require(entries.count <= self.data.width, "a leaf has too many values")
                require(<Py_ssize_t>entries.first + entries.count <= n_entries, "a leaf's values are absent")
        for i in range(n_entries):
            require(slots[i] < self.data.width, "a value is for an unknown class or output")
        require(
            self.data.arrays[<int>VALUES].size == n_entries, "its values and their slots differ in number"
        )
        require(self.data.arrays[<int>IMPURITIES].size == n_nodes, "it has the wrong number of impurities")
        require(self.data.arrays[<int>ROWS].size == n_leaves, "it has the wrong number of row counts")
        require(self.data.arrays[<int>WEIGHTS].size == n_leaves, "it has the wrong number of weights")
        cdef Py_ssize_t n_inner_values = self.data.arrays[<int>INNER_VALUES].size
        require(
            n_inner_values in (0, (n_nodes - n_leaves) * self.data.width), "it has the wrong number of values"
        )
        return 0

    cdef object copy_array(self, int index):
        array = np.empty(self.data.arrays[index].size, _DTYPES[index])
        cdef unsigned char[::1] raw = array.view(np.uint8)
        if raw.shape[0]:
            memcpy(&raw[0], self.data.arrays[index].data, raw.shape[0])
        return array

    cdef object pool(self, leaf_amounts):
        """Give each node the sum of its leaves' amounts."""
        amounts = np.zeros(self.n_nodes)
        amounts[self.nodes()["child"] == 0] = leaf_amounts
        cdef double[::1] sums = amounts
        cdef Py_ssize_t[::1] parents = self.parents()
        cdef Py_ssize_t i
        for i in range(sums.shape[0] - 1, 0, -1):
            sums[parents[i]] += sums[i]
        return amounts

    @property
    def n_nodes(self):
        return self.data.arrays[<int>NODES].size

    @property
    def n_leaves(self):
        return self.data.arrays[<int>ROWS].size

    @property
    def n_features(self):
        return self.data.n_features

    @property
    def width(self):
        return self.data.width

    def arrays(self):
        """Return all that the constructor needs besides the two sizes."""
        return {name: self.copy_array(index) for index, name in enumerate(ARRAY_DTYPES)}

    def nodes(self):
        return self.copy_array(NODES)

    def impurities(self):
        return self.copy_array(IMPURITIES)

    def levels(self, Py_ssize_t index):
        """Return the codes that a category's node sends left, and right. The rest go with missing values."""
        if not 0 <= index < self.n_nodes:
            raise IndexError(f"There is no node {index}.")
        cdef const Node* node = <Node*>self.data.arrays[<int>NODES].data + index
        if not (node.child and isnan(node.payload.threshold)):
            raise ValueError(f"Node {index} does not test a category.")
        cdef const uint32_t* listed = list_of(node, <uint32_t*>self.data.arrays[<int>TESTS].data)
        items = np.asarray(<uint32_t[:listed[0] + 1]><uint32_t*>listed)[1:].astype(np.intp)
        if kind_of(node.payload) == LEVEL_SET:
            return items[items % 2 == 0] // 2, items[items % 2 == 1] // 2
        goes_left, is_seen = items <= word_of(node.payload), items != UNSEEN
        return np.flatnonzero(goes_left & is_seen), np.flatnonzero(~goes_left & is_seen)

    def parents(self):
        """Return each node's parent, and -1 for the root."""
        cdef const Node* nodes = <Node*>self.data.arrays[<int>NODES].data
        result = np.full(self.n_nodes, -1, np.intp)
        cdef Py_ssize_t[::1] parents = result
        cdef Py_ssize_t i
        for i in range(parents.shape[0]):
            if nodes[i].child:
                parents[i + nodes[i].child] = parents[i + nodes[i].child + 1] = i
        return result

    def depths(self):
        result = np.zeros(self.n_nodes, np.intp)
        cdef Py_ssize_t[::1] depths = result, parents = self.parents()
        cdef Py_ssize_t i
        for i in range(1, depths.shape[0]):
            depths[i] = depths[parents[i]] + 1
        return result

    def node_rows(self):
        return self.pool(self.copy_array(ROWS)).astype(np.intp)

    def node_weights(self):
        return self.pool(self.copy_array(WEIGHTS))

    def node_values(self):
        """Return each node's class shares or means. Unless stored, an inner node's are pooled by weight."""
        cdef const Node* nodes = <Node*>self.data.arrays[<int>NODES].data
        result = np.zeros((self.n_nodes, self.width))
        cdef double[:, ::1] values = result
        cdef double[::1] weights = self.node_weights()
        cdef Py_ssize_t[::1] parents = self.parents()
        cdef Py_ssize_t i, slot
        for i in range(values.shape[0] - 1, -1, -1):
            if not nodes[i].child:
                add_leaf(&self.data, &nodes[i], &values[i, 0])
            if i and weights[i] > 0:
                for slot in range(values.shape[1]):
                    values[parents[i], slot] += values[i, slot] * (weights[i] / weights[parents[i]])
        if self.data.arrays[<int>INNER_VALUES].size:
            result[self.nodes()["child"] != 0] = self.copy_array(INNER_VALUES).reshape(-1, self.width)
        return result
