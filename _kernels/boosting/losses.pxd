# A loss on some rows, as the kernel that makes integer gradients sees it.

from libc.stdint cimport int32_t


cdef enum:
    BLOCK = 256  # the most rows in one call of a method below


cdef class Objective:
    cdef const double[:, ::1] y  # [target][row]
    cdef const double[:, ::1] raw  # [output][row]; its owner changes it between rounds
    cdef readonly Py_ssize_t n_rows, n_outputs
    cdef double[BLOCK] ones  # the weights of unweighted rows

    cdef const double* targets(self, Py_ssize_t output) noexcept nogil
    cdef void renew_block(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil
    cdef void derive(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, const double* w, double* g, double* h
    ) noexcept nogil
    cdef void cross_factors(
        self, Py_ssize_t k, Py_ssize_t first, Py_ssize_t n, double* p
    ) noexcept nogil
    cdef void evaluate(self, const int32_t* rows, Py_ssize_t n, double* loss) noexcept nogil
    cdef void add_losses(
        self, Py_ssize_t k, const double* y, double* r, Py_ssize_t n, double* loss
    ) noexcept nogil


cdef class Tabulated(Objective):
    cdef readonly double[:, ::1] gradients, hessians  # [output][row]
