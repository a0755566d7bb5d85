"""A short table's cells, encoded one by one. Array operations would cost more to start than to finish."""

from datetime import date, datetime, time, timedelta

import numpy as np

from fastforest._input.temporal import split_cell

from libc.math cimport NAN

cdef long long EXACT_INTEGERS = 2**53
cdef set NUMBER_TYPES = {float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_}
cdef dict TIME_TYPES = {"date": date, "datetime": datetime, "time": time, "duration": timedelta}

cdef enum Outcome:
    DONE
    HAS_UNSEEN
    UNREAD


cdef class CellReader:
    """What encoding a cell needs of its column, at hand."""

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
                seconds, nanos = split_cell(cell, "")
                code = seconds - self.column.origin + nanos / 1e9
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
