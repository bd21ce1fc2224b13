from libc.stdint cimport int32_t, uint64_t

from .types cimport Batch, Rules, Sample


cdef struct RowSampler:
    uint64_t* state  # of the random stream
    int32_t* rows  # room for a sample as large as the leaf
    double* weight  # likewise


cdef Py_ssize_t bag(
    uint64_t seed, const Rules* rules, const double* weight, const int32_t* order, Py_ssize_t n,
    int32_t* rows, double* bag_weight,
) noexcept nogil
cdef void balance_classes(
    const Batch* batch, const Rules* rules, double* bag_weight, double* factors
) noexcept nogil
cdef double total_weight(const Batch* batch, Sample rows) noexcept nogil
cdef bint is_pure(const Batch* batch, Sample rows) noexcept nogil
cdef void fetch_rows(const Batch* batch, Sample rows) noexcept nogil
cdef void spread_sample(
    uint64_t* state, const int32_t* rows, Py_ssize_t n, Py_ssize_t size, int32_t* sample
) noexcept nogil
cdef Sample sample_rows(
    RowSampler* sampler, const Batch* batch, Sample rows, Py_ssize_t size
) noexcept nogil
