"""Compile the kernels in _kernels/ into the package skforest._kernels."""

import os
import shlex
import shutil
import tempfile
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

KERNELS = Path("_kernels")
STAGE = Path("build/src")
TRANSLATED = Path("build/c")
# That translate or compile at once. Each takes a few hundred megabytes.
N_PROCESSES = min(os.cpu_count() or 1, 16)
# By setuptools' name for the compiler; GCC and Clang take the same flags. Fused multiply-adds
# would make results depend on the processor, and MSVC 2022 makes none under /fp:precise.
FLAGS = {
    "unix": ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno"],
    "msvc": ["/std:c11", "/O2", "/fp:precise", "/utf-8"],
}
# The ways to ask for OpenMP, as flags to compile and to link. Apple's Clang needs the second,
# with a libomp that CFLAGS and LDFLAGS point to.
OPENMP = {
    "unix": [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])],
    "msvc": [(["/openmp"], [])],
}
OPENMP_PROBE = """
#include <omp.h>
#ifndef _OPENMP
#error The flag was ignored.
#endif
int main(void) {
    int n = 0;
    #pragma omp parallel reduction(+:n)
    n += omp_get_max_threads();
    return !n;
}
"""
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "binding": False,  # plain builtins compile in half the time, and the stubs have the signatures
}
# Cython's own support code, such as memory views, is compiled once and not into every kernel.
SUPPORT = "skforest._kernels.cython_support"
# Built on NumPy 2's headers, these kernels also run with NumPy 1.26.
OTHER_HEADERS = {"allocator": [numpy.get_include()], "arrays": [numpy.get_include()]}
# The checked build, which .ci/checked makes and tests.
SANITIZERS = []
if os.environ.get("SKFOREST_CHECKED"):
    SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    FLAGS["unix"] += ["-O1", "-g1", "-fno-wrapv", "-fno-omit-frame-pointer", *SANITIZERS]
    DIRECTIVES |= {"boundscheck": True, "initializedcheck": True}


class BuildKernels(build_ext):
    """Build with OpenMP where the compiler has it, and serially where it does not."""

    def can_build_probe(self, to_compile: list[str], to_link: list[str]) -> bool:
        # A program, unlike a library, cannot be linked with symbols missing. It is linked without
        # LDFLAGS unless they are added.
        to_link = shlex.split(os.environ.get("LDFLAGS", "")) + to_link
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text(OPENMP_PROBE)
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=to_compile)
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=to_link)
            except (CompileError, LinkError):
                return False
        return True

    def openmp_flags(self, family: str) -> tuple[list[str], list[str]]:
        for flags in OPENMP[family]:
            if self.can_build_probe(*flags):
                return flags
        self.warn("The compiler has no OpenMP, so skforest will use one thread.")
        return [], []

    def build_extensions(self) -> None:
        family = "msvc" if self.compiler.compiler_type == "msvc" else "unix"
        to_compile, to_link = self.openmp_flags(family)
        for extension in self.extensions:
            extension.extra_compile_args = FLAGS[family] + to_compile
            extension.extra_link_args = SANITIZERS + to_link
        self.parallel = self.parallel or N_PROCESSES
        super().build_extensions()


def stage_declarations() -> None:
    """Lay the .pxd files out as the package they install to, so that kernels can cimport them.

    Cython looks for what has changed among the originals. It follows a cimport from one folder to
    another only because each has an __init__.pxd.
    """
    for declarations in KERNELS.glob("*/*.pxd"):
        folder = STAGE / "skforest" / declarations.parent
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy2(declarations, folder)


def translated_extensions() -> list[Extension]:
    stage_declarations()
    extensions = [
        Extension(
            f"skforest._kernels.{source.parent.name}.{source.stem}",
            [str(source)],
            include_dirs=[str(KERNELS), *OTHER_HEADERS.get(source.stem, [])],
            depends=[str(header) for header in KERNELS.glob("*/*.h")],
        )
        for source in sorted(KERNELS.glob("*/*.pyx"))
    ]
    extensions.append(Extension(SUPPORT, [str(STAGE / "cython_support.c")]))
    return cythonize(
        extensions,
        include_path=[str(STAGE)],
        build_dir=str(TRANSLATED),
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SUPPORT,
        nthreads=N_PROCESSES,
    )


if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(ext_modules=translated_extensions(), cmdclass={"build_ext": BuildKernels})
