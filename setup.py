"""Compile the kernels in _kernels/ into the package skforest._kernels."""

import os
import shutil
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

KERNELS = Path("_kernels")
STAGE = Path("build/src")
# Fused multiply-adds would make results depend on the processor.
FLAGS = ["-O3", "-g0", "-ffp-contract=off", "-fno-math-errno"]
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
# The checked build, which .ci/checked makes and tests.
SANITIZERS = []
if os.environ.get("SKFOREST_CHECKED"):
    SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    FLAGS += ["-O1", "-g1", "-fno-wrapv", "-fno-omit-frame-pointer", *SANITIZERS]
    DIRECTIVES |= {"boundscheck": True, "initializedcheck": True}


class BuildKernels(build_ext):
    """Build with OpenMP where the compiler has it, and serially where it does not."""

    def has_openmp(self) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            probe = Path(folder, "probe.c")
            probe.write_text("#include <omp.h>\nint main(void) { return !omp_get_max_threads(); }")
            try:
                objects = self.compiler.compile([str(probe)], folder, extra_postargs=["-fopenmp"])
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=["-fopenmp"])
            except (CompileError, LinkError):
                return False
        return True

    def build_extensions(self) -> None:
        openmp = ["-fopenmp"] if self.has_openmp() else []
        for extension in self.extensions:
            extension.extra_compile_args = FLAGS + openmp
            extension.extra_link_args = SANITIZERS + openmp
        self.parallel = self.parallel or os.cpu_count()
        super().build_extensions()


def stage_declarations() -> None:
    """Lay the .pxd files out as the package they install to, so that kernels can cimport them."""
    package = STAGE / "skforest" / "_kernels"
    for declarations in KERNELS.glob("*/*.pxd"):
        folder = package / declarations.parent.name
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy2(declarations, folder)
        for parent in (folder, package, package.parent):
            if not (parent / "__init__.pxd").exists():
                (parent / "__init__.pxd").touch()


stage_declarations()
extensions = [
    Extension(
        f"skforest._kernels.{source.parent.name}.{source.stem}",
        [str(source)],
        include_dirs=[str(KERNELS)],
        depends=[str(header) for header in KERNELS.glob("*/*.h")],
    )
    for source in sorted(KERNELS.glob("*/*.pyx"))
]
extensions.append(Extension(SUPPORT, [str(STAGE / "cython_support.c")]))
setup(
    ext_modules=cythonize(
        extensions,
        include_path=[str(STAGE)],
        build_dir="build/c",
        compiler_directives=DIRECTIVES,
        shared_utility_qualified_name=SUPPORT,
    ),
    cmdclass={"build_ext": BuildKernels},
)
