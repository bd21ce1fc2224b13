"""What the processor and the OpenMP runtime offer."""

cdef extern from "common/simd.h" nogil:
    bint skf_has_avx2()

cdef extern from * nogil:
    """
    #ifdef _OPENMP
    #include <omp.h>
    #define skf_max_threads() omp_get_max_threads()
    #else
    #define skf_max_threads() 1
    #endif

    #if !defined(_OPENMP) || !defined(__GNUC__) || defined(__clang__)
    #define SKF_SURVIVES_FORK 1 /* LLVM's runtime has fork handlers of its own */
    #define skf_stop_threads()
    #elif __GNUC__ >= 9
    /* GNU's runtime ends its threads at either kind of pause. Conda runs code from GCC on LLVM's,
       where a hard pause would take the runtime away from other threads that are using it. */
    #define SKF_SURVIVES_FORK 1
    #define skf_stop_threads() omp_pause_resource_all(omp_pause_soft)
    #else
    #define SKF_SURVIVES_FORK 0
    #define skf_stop_threads()
    #endif
    """
    const bint SKF_SURVIVES_FORK
    int skf_max_threads()
    void skf_stop_threads()

# Whether a forked child may use threads. With GCC 8, which cannot stop them, it may not.
SURVIVES_FORK = SKF_SURVIVES_FORK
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
    """Before a fork: GNU's OpenMP hangs in a child that inherits idle threads.

    They start again when they are next needed.
    """
    skf_stop_threads()
