from libc.stdint cimport int32_t, int64_t

from ..common.tree cimport Tree
from .growing_tree cimport GrowingTree


cdef Tree harvest(
    GrowingTree growing, const int32_t[::1] leaves, const int64_t[::1] weights, double weight_unit,
    Py_ssize_t first_output,
)
