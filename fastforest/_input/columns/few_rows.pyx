"""The cells that most short tables consist of, encoded at no cost in Python: known text, numbers and gaps."""

from libc.math cimport NAN

cdef long long EXACT_INTEGERS = 2**53


cdef bint encode_column(list cells, reading, double[:, :] values, Py_ssize_t position) except -1:
    cdef Py_ssize_t row
    if len(cells) != values.shape[0]:
        return False
    for row, cell in enumerate(cells):
        if cell is None or (type(cell) is float and <double>cell != <double>cell):
            values[row, position] = NAN
        elif reading is float:
            if not (type(cell) is float or (type(cell) in (int, bool) and abs(cell) < EXACT_INTEGERS)):
                return False
            values[row, position] = cell
        elif type(cell) is str and (code := (<dict?>reading).get(cell)) is not None:
            values[row, position] = code
        else:
            return False
    return True


def encode_plain(columns, readings, double[:, :] values):
    """Write the columns of such cells into `values`, and return the positions of the others.

    A column's reading is `float` for numbers, the code of each level for text, and otherwise None.
    """
    cdef Py_ssize_t position
    if not len(columns) == len(readings) <= values.shape[1]:
        raise ValueError("Expected a reading and a column of values for each column of cells.")
    others = []
    for position, cells in enumerate(columns):
        reading = readings[position]
        if cells is None or reading is None or not encode_column(cells, reading, values, position):
            others.append(position)
    return others
