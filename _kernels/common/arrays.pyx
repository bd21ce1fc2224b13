"""NumPy arrays, read and made through NumPy's C interface, for calls that may be on one row.

A memory view takes half a microsecond to set up, which is as long as a few trees take on a row.
"""


cdef extern from *:
    """
    #define NPY_NO_DEPRECATED_API NPY_1_22_API_VERSION
    #define NPY_TARGET_VERSION NPY_1_22_API_VERSION
    #include <numpy/arrayobject.h>
    """
    ctypedef Py_ssize_t npy_intp
    ctypedef struct PyArrayObject:
        pass
    ctypedef struct PyArray_Descr:
        char kind
    enum: NPY_DOUBLE

    int _import_array() except -1
    bint PyArray_Check(object)
    bint PyArray_CheckExact(object)
    bint PyArray_IS_C_CONTIGUOUS(PyArrayObject*)
    bint PyArray_ISALIGNED(PyArrayObject*)
    bint PyArray_ISNOTSWAPPED(PyArrayObject*)
    PyArray_Descr* PyArray_DESCR(PyArrayObject*)
    void* PyArray_DATA(PyArrayObject*)
    int PyArray_NDIM(PyArrayObject*)
    npy_intp PyArray_DIM(PyArrayObject*, int)
    npy_intp PyArray_SIZE(PyArrayObject*)
    npy_intp PyArray_ITEMSIZE(PyArrayObject*)
    object PyArray_SimpleNew(int, npy_intp*, int)

_import_array()


cdef inline bint holds(PyArrayObject* array, char kind, Py_ssize_t itemsize) noexcept:
    cdef Py_ssize_t size = PyArray_ITEMSIZE(array)
    return (
        PyArray_DESCR(array).kind == kind and PyArray_ISNOTSWAPPED(array)
        and (size == itemsize if itemsize else size == 4 or size == 8)
    )


cdef Array read_array(object array, str name, char kind, Py_ssize_t itemsize) except *:
    """Check a C-ordered array against a dtype's `kind` and `itemsize`, where 0 allows 4 and 8.

    The result is valid while the array lives.
    """
    cdef PyArrayObject* own = <PyArrayObject*>array
    if not (PyArray_Check(array) and holds(own, kind, itemsize)):
        raise TypeError(f"The array {name!r} cannot be of type {getattr(array, 'dtype', None)}.")
    cdef int n_axes = PyArray_NDIM(own)
    if not (PyArray_IS_C_CONTIGUOUS(own) and 1 <= n_axes <= 2):
        raise ValueError(f"The array {name!r} is not a C-contiguous vector or matrix.")
    return Array(
        PyArray_DATA(own), PyArray_SIZE(own), PyArray_ITEMSIZE(own), PyArray_DIM(own, 0),
        PyArray_DIM(own, 1) if n_axes == 2 else 1,
    )


cdef double* read_doubles(object array, str name, Py_ssize_t size) except? NULL:
    cdef Array found = read_array(array, name, b"f", 8)
    if found.size != size:
        raise ValueError(f"The array {name!r} has {found.size} numbers, and not {size}.")
    return <double*>found.first


cdef object new_vector(Py_ssize_t size, double** first):
    """An empty float64 array, and its `first` (OUT) number."""
    cdef npy_intp length = size
    array = PyArray_SimpleNew(1, &length, NPY_DOUBLE)
    first[0] = <double*>PyArray_DATA(<PyArrayObject*>array)
    return array


cdef object new_matrix(Py_ssize_t n_rows, Py_ssize_t n_columns, double** first):
    cdef npy_intp[2] shape = [n_rows, n_columns]
    array = PyArray_SimpleNew(2, shape, NPY_DOUBLE)
    first[0] = <double*>PyArray_DATA(<PyArrayObject*>array)
    return array


def is_float_matrix(X, Py_ssize_t n_columns, Py_ssize_t max_rows):
    """Whether X is a plain array of floats that kernels can read, with one row or more."""
    cdef PyArrayObject* own = <PyArrayObject*>X
    return (
        PyArray_CheckExact(X) and PyArray_NDIM(own) == 2 and holds(own, b"f", 0)
        and PyArray_IS_C_CONTIGUOUS(own) and PyArray_ISALIGNED(own)
        and 0 < PyArray_DIM(own, 0) <= max_rows and PyArray_DIM(own, 1) == n_columns
    )
