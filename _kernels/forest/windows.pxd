from libc.stdint cimport int32_t, uint32_t, uint64_t

from .types cimport Arena, Batch, Rules, Sample, Split


cdef extern from "forest/windows.h" nogil:  # which describes the fields
    ctypedef struct Window "skf_window":
        float threshold[8]
        uint32_t levels[8]
        float gain[8]
        float weight[8]
        int32_t first

    ctypedef struct Search "skf_search":
        const float** cells
        float** amount
        float* total
        float* left
        const float* ones
        int32_t* line
        int32_t* line_end
        const float* key
        Window* windows
        const uint32_t* is_level
        uint64_t state
        uint32_t n_rows, n_lines, n_places, n_usable
        int32_t wanted, most, most_windows
        float least
        bint classifying, entropy, is_plain


cdef struct WindowBuffers:
    Search search
    Py_ssize_t most_rows  # in a sample
    double gain_unit  # what a gain of 1 in the search is


cdef void lay_out_windows(
    WindowBuffers* buffers, Arena* arena, const Batch* batch, const Rules* rules
) noexcept nogil
cdef double search_windows(
    WindowBuffers* buffers, const Batch* batch, Sample sample, const Rules* rules,
    Py_ssize_t n_candidates, double least, uint64_t seed, Split* split,
) noexcept nogil
