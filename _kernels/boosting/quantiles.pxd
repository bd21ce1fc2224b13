from libc.stdint cimport int32_t, int64_t

from .partition cimport Partition


cdef object residual_quantiles(
    Partition partition, const int32_t[::1] nodes, const double[::1] y, const double[::1] raw,
    const int64_t[::1] weight, const double[::1] shares,
)
