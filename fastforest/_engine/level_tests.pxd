# cython: boundscheck=False, wraparound=False, cdivision=True
"""Tests on categories. Their node's threshold is a NaN, whose spare bits hold a kind and a word.

LEVEL_ORDER  The word is the last place that goes left. TESTS[feature] is where a list starts: the
             number of levels, then each level's place in the tree's order, or UNSEEN. Further
             orders of the same feature follow that list, and the kind's second byte says which is cut.
LEVEL_SET    The word is where a list starts: its length, then in ascending order 2 x level, plus 1 if
             the level goes right.
MULTIWAY     The word is the number of children. The list is as for LEVEL_ORDER, and a level's place is
             its branch.

Any other level is treated as a missing value.
"""

from libc.stdint cimport INT32_MAX, uint32_t, uint64_t

from fastforest._engine.nodes cimport (
    BLENDS_MISSING, FLAG_BITS, MISSING_GOES_RIGHT, STOPS_MISSING, Node, Payload
)


cdef enum:
    # The high 32 bits of the payload.
    LEVEL_ORDER = 0x7FF80001
    LEVEL_SET = 0x7FF80002
    MULTIWAY = 0x7FF80003
    ORDER_SHIFT = 8
    ORDER_MASK = 0xFF00
    # The place of a level that the tree never saw, and the branch of a row that takes no single one.
    UNSEEN = 0x7FFFFFFF


cdef inline Payload make_test(uint32_t kind, uint32_t word) noexcept nogil:
    cdef Payload payload
    payload.bits = <uint64_t>kind << 32 | word
    return payload


cdef inline uint32_t kind_of(Payload payload) noexcept nogil:
    return payload.bits >> 32


cdef inline uint32_t word_of(Payload payload) noexcept nogil:
    return <uint32_t>payload.bits


cdef inline uint32_t order_number(Payload payload) noexcept nogil:
    return (kind_of(payload) & ORDER_MASK) >> ORDER_SHIFT


cdef inline bint cuts_order(Payload payload) noexcept nogil:
    return kind_of(payload) & ~<uint32_t>ORDER_MASK == LEVEL_ORDER


cdef inline size_t count_children(const Node* node) noexcept nogil:
    if not node.child:
        return 0
    return word_of(node.payload) if kind_of(node.payload) == MULTIWAY else 2


cdef inline const uint32_t* list_of(const Node* node, const uint32_t* tests) noexcept nogil:
    if kind_of(node.payload) == LEVEL_SET:
        return tests + word_of(node.payload)
    cdef const uint32_t* first = tests + tests[node.test >> FLAG_BITS]
    return first + order_number(node.payload) * (<size_t>first[0] + 1)


cdef inline size_t special_branch(const Node* node, const uint32_t* tests, double x) noexcept nogil:
    """The child that x takes, where x or the threshold is NaN."""
    cdef size_t otherwise = node.test & MISSING_GOES_RIGHT != 0
    if node.test & (STOPS_MISSING | BLENDS_MISSING):
        otherwise = UNSEEN
    if not (node.child and 0 <= x < INT32_MAX):
        return otherwise
    cdef const uint32_t* items = list_of(node, tests)
    cdef uint32_t level = <uint32_t>x, left = items[0], place
    if kind_of(node.payload) != LEVEL_SET:
        place = items[1 + level] if level < left else <uint32_t>UNSEEN
        if kind_of(node.payload) == MULTIWAY:
            return place if place < word_of(node.payload) else otherwise
        return otherwise if place == UNSEEN else place > word_of(node.payload)
    items += 1
    while left > 1:
        items += (items[left // 2] >> 1 <= level) * (left // 2)
        left -= left // 2
    return items[0] & 1 if left and items[0] >> 1 == level else otherwise
