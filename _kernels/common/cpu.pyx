"""What the processor and the OpenMP runtime offer."""

cdef extern from "common/simd.h" nogil:
    bint skf_has_avx2()

cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define skf_max_threads() omp_get_max_threads()
    #define skf_stop_threads() omp_pause_resource_all(omp_pause_hard)
    #else
    #define skf_max_threads() 1
    #define skf_stop_threads() 0
    #endif
    """
    int skf_max_threads()
    int skf_stop_threads()

cdef bint use_avx2 = skf_has_avx2()


cdef bint vectorised() noexcept nogil:
    return use_avx2


def set_vectorised(bint wanted):
    """Choose between the AVX2 kernels and their portable twins; return whether AVX2 is on."""
    global use_avx2
    use_avx2 = wanted and skf_has_avx2()
    return use_avx2


def is_vectorised():
    return use_avx2


def max_threads():
    """OpenMP's limit, which OMP_NUM_THREADS, joblib and threadpoolctl set."""
    return skf_max_threads()


def stop_threads():
    """End OpenMP's idle threads. They start again when they are next needed."""
    skf_stop_threads()
