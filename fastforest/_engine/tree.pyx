"""One grown tree: its arrays, their checks, and the figures that follow from them."""

import numpy as np

cimport cython
from libc.stdint cimport uint32_t
from libc.string cimport memcpy, memset

from fastforest._engine.nodes cimport (
    FLAG_BITS, IMPURITIES, IS_INNER, MET_MISSING, MISSING_GOES_RIGHT, NODES, ROWS, SLOTS, VALUES, WEIGHTS,
    Entries, Node,
    add_leaf, append, free_tree
)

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


@cython.final
cdef class Tree:
    """An immutable tree. Its arrays are copied in and checked, so any tree is safe to walk."""

    def __init__(self, Py_ssize_t n_features, Py_ssize_t width, arrays):
        cdef const unsigned char[::1] raw
        require(self.data.width == 0, "it cannot be built twice")
        require(n_features > 0 and width > 0, "it has no features or no outputs")
        self.data.n_features = n_features
        self.data.width = width
        for index, (name, dtype) in enumerate(ARRAY_DTYPES.items()):
            array = np.ascontiguousarray(arrays[name], dtype).reshape(-1)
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
                require(nodes[i].payload.threshold == nodes[i].payload.threshold, "a threshold is NaN")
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
        """Return each node's class shares or means. An inner node's are its children's, by weight."""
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
        return result
