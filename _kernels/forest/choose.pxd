from .types cimport Rules, Slot


cdef Py_ssize_t choose(
    const Slot* slot, const Rules* rules, const double* scales, double least, double* gain
) noexcept nogil
cdef bint has_waited(const Rules* rules, double n_rows, long long opened) noexcept nogil
cdef bint has_clear_lead(
    const Slot* slot, const Rules* rules, const double* gain, Py_ssize_t best
) noexcept nogil
cdef double poisson_gain(double w_left, double left, double w_right, double right) noexcept nogil
cdef double class_impurity(const double* sums, double weight, const Rules* rules) noexcept nogil
