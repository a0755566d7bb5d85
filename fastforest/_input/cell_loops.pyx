"""The loops over cells that NumPy has no quick way to run: factorizing text, and encoding a few rows."""

from datetime import date, datetime, time, timedelta

import numpy as np

from libc.math cimport NAN
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy

cdef long long EXACT_INTEGERS = 2**53
cdef set NUMBER_TYPES = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_}
cdef dict TIME_TYPES = {"date": date, "datetime": datetime, "time": time, "duration": timedelta}

cdef enum Outcome:
    DONE
    HAS_UNSEEN
    UNREAD

cdef enum:
    # So many bytes of a text are read at once. Most levels fit, so no branch depends on their lengths.
    HEAD = 24
    WORDS = 3

cdef struct Text:
    const uint8_t* start
    Py_ssize_t length
    uint64_t head[WORDS]  # with zeros after its end

# The bytes from MASKS[HEAD - n] on keep the first n bytes of a head.
cdef uint8_t[2 * HEAD] MASKS = [255] * HEAD + [0] * HEAD


def cell_types(list cells):
    """Return the set of the cells' types."""
    cdef set types = set()
    previous = None
    for cell in cells:
        if type(cell) is not previous:
            previous = type(cell)
            types.add(previous)
    return types


def factorize(list cells):
    """Return the distinct cells, and the place of each cell among them."""
    cdef dict places = {}
    cdef Py_ssize_t row
    cdef int[::1] codes = (result := np.empty(len(cells), np.intc))
    for row, cell in enumerate(cells):
        if (place := places.get(cell)) is None:
            place = places[cell] = len(places)
        codes[row] = place
    return list(places), result


def factorize_utf8(const uint8_t[::1] data, const int64_t[::1] offsets, const uint8_t[::1] is_null):
    """Do the same for Arrow's layout, in which row i is `data[offsets[i]:offsets[i + 1]]`. A null gets -1."""
    cdef Py_ssize_t n_rows = offsets.shape[0] - 1, row, slot
    cdef int[::1] codes = (result := np.empty(n_rows, np.intc))
    # An open hash table of 1 + each level's code. It has room for every row, since unused pages cost nothing.
    cdef int bits = int(n_rows).bit_length() + 1, n_levels = 0, code
    cdef int[::1] slots = np.zeros(<Py_ssize_t>1 << bits, np.intc)
    cdef uint8_t[::1] memory = np.empty((n_rows + 1) * sizeof(Text), np.uint8)
    cdef Text* levels = <Text*>&memory[0]
    cdef const uint8_t* start = &data[0] if data.shape[0] else MASKS
    cdef bint has_nulls = is_null is not None
    cdef Text text
    with nogil:
        for row in range(n_rows):
            if has_nulls and is_null[row]:
                codes[row] = -1
                continue
            text.start, text.length = start + offsets[row], offsets[row + 1] - offsets[row]
            slot = hash_text(&text, data.shape[0] - offsets[row]) >> (64 - bits)
            while (code := slots[slot] - 1) >= 0 and not is_equal(&levels[code], &text):
                slot = (slot + 1) & (slots.shape[0] - 1)
            if code < 0:
                code, levels[n_levels] = n_levels, text
                slots[slot] = n_levels = n_levels + 1
            codes[row] = code
    return [levels[code].start[:levels[code].length].decode() for code in range(n_levels)], result


cdef inline uint64_t hash_text(Text* text, Py_ssize_t readable) noexcept nogil:
    """Fill in the text's head too. `readable` bytes lie between its start and the end of the data."""
    cdef uint64_t total = text.length, word, mask
    cdef uint8_t[HEAD] padded
    cdef const uint8_t* head = text.start
    cdef const uint8_t* masks = &MASKS[HEAD - min(text.length, <Py_ssize_t>HEAD)]
    cdef Py_ssize_t i
    if readable < HEAD:
        head = <uint8_t*>memcpy(padded, head, readable)
    for i in range(WORDS):
        memcpy(&word, head + 8 * i, 8)
        memcpy(&mask, masks + 8 * i, 8)
        text.head[i] = word & mask
        total = mixed(total, text.head[i])
    for i in range(HEAD, text.length, 8):
        memcpy(&word, text.start + min(i, text.length - 8), 8)
        total = mixed(total, word)
    return total


cdef inline uint64_t mixed(uint64_t total, uint64_t word) noexcept nogil:
    return ((total << 32 | total >> 32) ^ word) * 0x9E3779B97F4A7C15ULL


cdef inline bint is_equal(const Text* one, const Text* other) noexcept nogil:
    cdef uint64_t differences = one.length ^ other.length
    cdef Py_ssize_t i
    for i in range(WORDS):
        differences |= one.head[i] ^ other.head[i]
    return differences == 0 and (one.length <= HEAD or memcmp(one.start, other.start, one.length) == 0)


cdef class CellReader:
    """What encoding a cell needs of its column. For a few rows, array operations take too long to start."""

    cdef object column, time_type
    cdef dict code_of
    cdef bint takes_text, takes_numbers, has_levels
    cdef double missing_code

    def __init__(self, column):
        self.column, self.code_of, self.missing_code = column, column.code_of, column.missing_code
        self.takes_text, self.takes_numbers = column.holds == "text", column.holds in ("number", "boolean")
        self.has_levels = column.category is not None
        self.time_type = () if self.has_levels else TIME_TYPES.get(column.holds, ())

    cdef int encode(self, list cells, double[:, :] values, Py_ssize_t position) except -1:
        cdef Py_ssize_t row
        cdef Outcome outcome = DONE
        for row, cell in enumerate(cells):
            if cell is None or (type(cell) is float and <double>cell != <double>cell):
                code = self.missing_code
            elif type(cell) is str and self.takes_text:
                if (code := self.code_of.get(cell)) is None:
                    code = self.code_of.get(self.column.respelled(cell))
            elif self.takes_numbers and is_exact_number(cell):
                code = self.code_of.get(float(cell)) if self.has_levels else cell
            elif self.is_plain_time(cell):
                code = self.column.seconds_of(cell)
            else:
                return UNREAD
            values[row, position] = NAN if code is None else code
            if code is None:
                outcome = HAS_UNSEEN
        return outcome

    cdef bint is_plain_time(self, cell) except -1:
        return (
            isinstance(cell, self.time_type)
            and cell == cell
            and (getattr(cell, "tzinfo", None) is None) == (self.column.zone is None)
            # pandas' timestamps can lie outside the years that Python's methods handle.
            and 1 <= getattr(cell, "year", 1) <= 9999
        )


cdef inline bint is_exact_number(cell) except -1:
    return type(cell) is float or (type(cell) in NUMBER_TYPES and -EXACT_INTEGERS < cell < EXACT_INTEGERS)


def encode_cells(columns, readers, double[:, :] values):
    """Write each column's floats into `values`.

    Return the positions of the columns that need `encode_series` instead, and of those with an unseen level.
    """
    cdef Py_ssize_t position
    if not len(columns) == len(readers) <= values.shape[1]:
        raise ValueError("Expected a reader and a column of values for each column of cells.")
    unread, with_unseen = [], []
    for position, cells in enumerate(columns):
        is_whole = cells is not None and len(cells) == values.shape[0]
        outcome = (<CellReader?>readers[position]).encode(cells, values, position) if is_whole else UNREAD
        if outcome != DONE:
            (unread if outcome == UNREAD else with_unseen).append(position)
    return unread, with_unseen
