from libc.stdint cimport int32_t, uint64_t

from .types cimport Lesson, Rules, Sample, Slot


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
    int32_t* rows  # room for a sample
    double* weight


cdef void start_sampler(Sampler* sampler, uint64_t seed, const Lesson* lesson) noexcept nogil
cdef Py_ssize_t bag(
    uint64_t seed, const Rules* rules, const double* weight, Py_ssize_t n,
    int32_t* rows, double* bag_weight,
) noexcept nogil
cdef bint is_pure(const Lesson* lesson, Sample rows) noexcept nogil
cdef void fetch_rows(const Lesson* lesson, Sample rows) noexcept nogil
cdef Sample sample_rows(
    Sampler* sampler, const Lesson* lesson, Sample rows, Py_ssize_t size
) noexcept nogil
cdef bint sample_candidates(
    Sampler* sampler, Slot* slot, const Lesson* lesson, Sample sample, const Rules* rules
) noexcept nogil
cdef void open_candidates(
    Sampler* sampler, Slot* slot, const Lesson* lesson, Py_ssize_t row, const Rules* rules
) noexcept nogil
cdef void close_candidates(
    Sampler* sampler, Slot* slot, const Lesson* lesson, Sample sample, const Rules* rules
) noexcept nogil
