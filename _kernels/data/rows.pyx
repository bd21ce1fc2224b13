"""Rows of Python objects, encoded without the cost of a NumPy call for each column.

`levels` says how each column is read: None for numbers, or else a dict of codes and how many of
them count. Plain numbers, gaps and known levels are encoded here. Any other cell goes to
`convert(column, cell)`, which gives its number, or None to give up. The result is then None too.
"""

import numpy as np

cimport cython
from libc.float cimport FLT_MAX
from libc.math cimport NAN, fabs, isfinite
from libc.stdint cimport uint8_t

from ..common.arrays cimport Array, new_matrix, read_array

# Beside floats and Python's integers: the numbers that a dict finds as it finds those.
cdef frozenset PLAIN = frozenset([bool, np.bool_, np.int8, np.int16, np.int32, np.int64])


cdef bint encode(
    object cell, Py_ssize_t column, list levels, object convert, double* out
) except -1:
    """Whether `out` (OUT) has the cell's number."""
    cdef bint is_plain = isinstance(cell, float) or type(cell) is int or type(cell) in PLAIN
    known = levels[column]
    if cell is None or (isinstance(cell, float) and <double>cell != <double>cell):
        out[0] = NAN
        return True
    if known is None and is_plain:
        try:
            out[0] = cell
            return True
        except OverflowError:
            pass
    elif known is not None and (is_plain or type(cell) is str):
        codes, size = <tuple>known
        code = (<dict?>codes).get(cell)
        if code is not None and code < size:
            out[0] = code
            return True
    number = convert(column, cell)
    if number is None:
        return False
    out[0] = number
    return True


@cython.boundscheck(True)
def encode_columns(columns, Py_ssize_t n_rows, list levels, convert):
    """A float64 matrix of columns that are lists. None if any column is something else."""
    cdef Py_ssize_t row, column, n_columns = len(levels)
    cdef double* out
    matrix = new_matrix(n_rows, n_columns, &out)
    for column in range(n_columns):
        cells = columns[column]
        if type(cells) is not list:
            return None
        for row in range(n_rows):
            if not encode(cells[row], column, levels, convert, out + row * n_columns + column):
                return None
    return matrix


def encode_records(list records, dict positions, list levels, convert, accepts):
    """A float64 matrix of dicts, whose keys have these `positions`. An absent key is NaN.

    A record with an unknown key, or with none, is given up unless `accepts(record, its unknown
    keys)`.
    """
    cdef Py_ssize_t row, column, n_rows = len(records), n_columns = len(levels)
    cdef double* out
    cdef dict record
    matrix = new_matrix(n_rows, n_columns, &out)
    for row in range(n_rows):
        record, unknown = records[row], []
        for column in range(n_columns):
            out[column] = NAN
        for key, cell in record.items():
            position = positions.get(key)
            if position is None:
                unknown.append(key)
                continue
            column = position
            if not encode(cell, column, levels, convert, out + column):
                return None
        if (unknown or not record) and not accepts(record, unknown):
            return None
        out += n_columns
    return matrix


def beyond_float32(values, skipped):
    """The columns of a matrix, but for those in the mask `skipped`, that float32 would change."""
    cdef Array table = read_array(values, "values", b"f", 0)
    cdef Array mask = read_array(skipped, "skipped", b"b", 1)
    cdef Py_ssize_t row, column
    cdef const double* cells = <const double*>table.first
    cdef double x
    if mask.size != table.n_columns:
        raise ValueError(f"The mask has {mask.size} entries for {table.n_columns} columns.")
    found = []
    if table.itemsize == 4:
        return found
    cdef bytearray marks = (<char*>mask.first)[:mask.size]
    cdef uint8_t* is_done = <uint8_t*><char*>marks
    cdef Py_ssize_t n_left = marks.count(0)
    for row in range(table.n_rows):
        if not n_left:
            break
        for column in range(table.n_columns):
            if is_done[column]:
                continue
            x = cells[row * table.n_columns + column]
            if isfinite(x) and (fabs(x) > FLT_MAX or <float>x != x):
                is_done[column] = True
                n_left -= 1
                found.append(column)
    return found
