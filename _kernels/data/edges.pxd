from libc.stdint cimport uint8_t


cdef extern from "data/edges.h" nogil:
    void count_edges_float "skf_count_edges_float"(
        int path, const float*, Py_ssize_t, Py_ssize_t, const float*, int, uint8_t*
    )
    void count_edges_double "skf_count_edges_double"(
        int path, const double*, Py_ssize_t, Py_ssize_t, const double*, int, uint8_t*
    )
