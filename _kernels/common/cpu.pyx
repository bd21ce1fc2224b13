"""What the processor and the OpenMP runtime offer."""

import os

cdef extern from "common/simd.h" nogil:
    const bint SKF_ARM
    int skf_best_path()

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

# The paths that this processor can run, in the order of simd.h. Each needs those before it.
PATHS = ("plain", "NEON" if SKF_ARM else "SSE42", "AVX2")[: skf_best_path() + 1]


def best_path_without(str features):
    """The quickest path that needs none of these features, which commas or spaces part."""
    disabled = features.upper().replace(",", " ").split()
    for name in disabled:
        if name not in ("AVX2", "SSE42", "NEON"):
            raise ValueError(
                f"SKFOREST_DISABLE_CPU_FEATURES may name AVX2, SSE42 and NEON, but has {name!r}."
            )
    for number, name in enumerate(PATHS):
        if name in disabled:
            return PATHS[number - 1]
    return PATHS[len(PATHS) - 1]


cdef int path = PATHS.index(best_path_without(os.environ.get("SKFOREST_DISABLE_CPU_FEATURES", "")))


cdef int simd_path() noexcept nogil:
    return path


def get_path():
    return PATHS[path]


def set_path(str name):
    """Run one of PATHS from now on."""
    global path
    path = PATHS.index(name)


def max_threads():
    """OpenMP's limit, which OMP_NUM_THREADS, joblib and threadpoolctl set."""
    return skf_max_threads()


def stop_threads():
    """Before a fork: GNU's OpenMP hangs in a child that inherits idle threads.

    They start again when they are next needed.
    """
    skf_stop_threads()
