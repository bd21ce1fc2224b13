from libc.stdint cimport int32_t, uint8_t, uint64_t

from .types cimport Batch, Rules, Sample, Slot


cdef enum:
    BUCKETS = 2048


cdef struct CountBuffers:  # working memory
    uint8_t* sides  # [group of LANES][STRIDE]: the candidates that send each row left, as bits
    uint64_t* bytes  # [statistic][group]: a counter for each lane; all 0 between uses
    int32_t* class_rows  # [statistic]: likewise
    int32_t* bucket  # [BUCKETS]: 1 + the first candidate whose feature hashes here, else 0
    int32_t* chain  # [lane]: 1 + the next one


cdef int allocate_buffers(
    CountBuffers* buffers, Py_ssize_t n_values, Py_ssize_t n_lanes
) noexcept nogil
cdef void free_buffers(CountBuffers* buffers) noexcept nogil
cdef void clear_statistics(Slot* slot, const Rules* rules) noexcept nogil
cdef void count(
    Slot* slot, const Batch* batch, Sample sample, const Rules* rules, CountBuffers* buffers
) noexcept nogil
