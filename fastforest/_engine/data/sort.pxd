# cython: boundscheck=False, wraparound=False, cdivision=True
"""A stable sort of items by key. No spread of the keys makes it slow."""

from libc.stdint cimport uint32_t
from libc.string cimport memset

from fastforest._engine.data.types cimport Item, bit_length


cdef enum:
    # Up to here, insertion costs less than clearing and adding up a radix pass's counters.
    MAX_INSERTED = 20
    # Up to here, two digits leave few items out of place, and inserting them all would still be quick.
    MAX_SORTED_ROUGHLY = 256
    # A wider digit saves passes, but scatters to more lines than the L1 cache holds.
    MAX_DIGIT_BITS = 11


cdef inline Item make_item(uint32_t key, uint32_t payload) noexcept nogil:
    return (<Item>key << 32) | payload


cdef inline uint32_t key_of(Item item) noexcept nogil:
    return item >> 32


cdef inline uint32_t payload_of(Item item) noexcept nogil:
    return <uint32_t>item


cdef inline bint is_gap(const Item* items, Py_ssize_t i) noexcept nogil:
    return key_of(items[i - 1]) != key_of(items[i])


cdef inline Item* sort_items(Item* items, Item* spare, Py_ssize_t n, uint32_t greatest) noexcept nogil:
    """Sort items whose keys are at most `greatest`, and return whichever array holds them."""
    if n <= MAX_INSERTED:
        insert_in_order(items, n)
        return items
    cdef int bits = bit_length(greatest)
    if bits == 0:
        return items
    cdef int widest = min(bit_length(n), <int>MAX_DIGIT_BITS)
    cdef int n_passes = (bits + widest - 1) // widest
    cdef int digit_bits = (bits + n_passes - 1) // n_passes
    cdef int first = n_passes - 2 if n_passes > 3 and n <= MAX_SORTED_ROUGHLY else 0, digit
    for digit in range(first, n_passes):
        scatter_by_digit(items, spare, n, 32 + digit * digit_bits, digit_bits)
        items, spare = spare, items
    if first:
        insert_in_order(items, n)
    return items


cdef inline void insert_in_order(Item* items, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, place
    cdef Item item
    for i in range(1, n):
        item = items[i]
        place = i
        while place and key_of(items[place - 1]) > key_of(item):
            items[place] = items[place - 1]
            place -= 1
        items[place] = item


cdef inline void scatter_by_digit(
    const Item* items, Item* ordered, Py_ssize_t n, int shift, int digit_bits
) noexcept nogil:
    cdef uint32_t starts[1 << MAX_DIGIT_BITS]
    cdef uint32_t mask = (1 << digit_bits) - 1, total = 0, digit
    cdef Py_ssize_t i
    memset(starts, 0, sizeof(uint32_t) << digit_bits)
    for i in range(n):
        starts[(items[i] >> shift) & mask] += 1
    for digit in range(mask + 1):
        starts[digit], total = total, total + starts[digit]
    for i in range(n):
        digit = (items[i] >> shift) & mask
        ordered[starts[digit]] = items[i]
        starts[digit] += 1
