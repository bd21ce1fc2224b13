from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from .gradients cimport Gradients, Measures
from .histogram cimport Histograms
from .partition cimport Partition
from .small_leaves cimport SmallLeaves


cdef class TreeRows:
    # None unless the rows are at hand.
    cdef SmallLeaves small
    cdef Histograms counter

    cpdef Measures gradients(self, Py_ssize_t output, bint anew, uint64_t key)
    cpdef quantise(self, double g_scale, double h_scale, bint is_narrow, uint64_t key)
    cpdef histograms(
        self, const int32_t[::1] nodes, int64_t[:, :, ::1] out, const int32_t[::1] slots
    )
    cpdef split(self, const int32_t[:, ::1] splits, const uint8_t[::1] masks)
    cpdef leaf_sums(self, const int32_t[::1] leaves, double g_scale, double h_scale)
    cpdef weigh(self, const int32_t[::1] nodes)
    cpdef quantiles(self, const int32_t[::1] nodes, Py_ssize_t output, const double[::1] shares)
    cpdef add(self, const int32_t[::1] leaves, const double[:, ::1] steps, Py_ssize_t output)


cdef class LocalRows(TreeRows):
    cdef Partition partition
    cdef Gradients derivatives
    cdef const double[:, ::1] y  # [target][row]
    cdef double[:, ::1] raw  # [output][row]
    cdef const int64_t[::1] units
    cdef int64_t unit
    cdef int max_threads
