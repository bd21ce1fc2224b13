from libc.stdint cimport int32_t, uint64_t

from .slots cimport Pool
from .types cimport Batch, Rules, Sample, Slot
from ..common.tree cimport Nodes


cdef struct Pair:  # two rows, i and j, and their values in a candidate's feature
    double a
    double b
    int32_t i
    int32_t j


cdef struct Sampler:  # one tree's randomness, and working memory
    uint64_t state
    const int32_t* allowed  # the tree's columns in rising order, or NULL for all
    Py_ssize_t n_allowed
    int32_t* shuffled  # the features drawn; if dense, followed by the tree's other columns
    Pair* pairs  # by lane


cdef void start_sampler(Sampler* sampler, uint64_t seed, const Batch* batch) noexcept nogil
cdef bint sample_candidates(
    Sampler* sampler, Slot* slot, const Batch* batch, Sample sample, const Rules* rules
) noexcept nogil
cdef void open_candidates(
    Sampler* sampler, Slot* slot, const Batch* batch, Py_ssize_t row, const Rules* rules
) noexcept nogil
cdef void close_at_once(
    Sampler* sampler, Slot* slot, const Batch* batch, Py_ssize_t row, const Nodes* nodes,
    const Pool* pool,
) noexcept nogil
cdef void close_candidates(
    Sampler* sampler, Slot* slot, const Batch* batch, Sample sample, const Rules* rules
) noexcept nogil
