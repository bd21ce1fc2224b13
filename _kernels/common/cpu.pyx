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

    #if !defined(_OPENMP)
    #define SKF_SURVIVES_FORK 1
    #define skf_stop_threads()
    #elif defined(__ELF__) && !defined(__clang__) && __GNUC__ >= 9
    /* Conda runs code from GCC on LLVM's runtime, which alone has this function. */
    extern int kmp_get_blocktime(void) __attribute__((weak));
    #define SKF_SURVIVES_FORK (!kmp_get_blocktime)
    #define skf_stop_threads() (SKF_SURVIVES_FORK ? omp_pause_resource_all(omp_pause_soft) : 0)
    #else
    #define SKF_SURVIVES_FORK 0
    #define skf_stop_threads()
    #endif
    """
    const bint SKF_SURVIVES_FORK
    int skf_max_threads()
    void skf_stop_threads()

# Whether a forked child may use threads, which takes GNU's runtime from GCC 9 on. GCC 8's cannot
# stop them. LLVM's has fork handlers, yet in version 14 a child waits for threads that it lacks.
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
