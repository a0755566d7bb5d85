"""Build the Cython extensions. The project's metadata is in pyproject.toml.

Set FASTFOREST_NO_OPENMP=1 to build without threads. A debugging or optimisation flag in CFLAGS
(``-g``, ``-O1``) replaces our default of the same kind. FASTFOREST_SANITIZE=1, which
``make sanitize`` sets, adds AddressSanitizer, UBSan and Cython's own checks, and builds in build/sanitize.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

from Cython import __version__ as cython_version
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

PACKAGE = Path("fastforest")
HEADERS = PACKAGE / "_engine" / "simd"
# Cython's code for memoryviews is compiled once, here, and not into each module that uses one.
SUPPORT_MODULE = "fastforest._cython_support"
SANITIZE = os.environ.get("FASTFOREST_SANITIZE") == "1"
BUILD = Path("build", "sanitize") if SANITIZE else Path("build")
GENERATED = BUILD / "cython"
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": SANITIZE,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": SANITIZE,
}

OPENMP_PROGRAM = """
#include <omp.h>
#ifndef _OPENMP
#error the compiler ignores OpenMP pragmas
#endif
int main(void) {
    int threads = 0;
    #pragma omp parallel reduction(+ : threads)
    threads += 1;
    return threads > omp_get_max_threads();
}
"""
# The version macro is no guide: gcc 12 has this OpenMP 5.0 function, yet reports 4.5.
OPENMP_PAUSE_PROGRAM = """
#include <omp.h>
int main(void) { return omp_pause_resource_all(omp_pause_hard); }
"""


@dataclass(frozen=True)
class Flags:
    """Arguments for the C compiler and for the linker."""

    compile: tuple[str, ...] = ()
    link: tuple[str, ...] = ()

    def __add__(self, other):
        return Flags(self.compile + other.compile, self.link + other.link)


def optimisation_flags(compiler):
    # A fused multiply-add rounds differently, which would make the trees depend on the processor.
    if compiler.compiler_type == "msvc":
        return Flags(("/O2", "/fp:precise"))
    chosen = os.environ.get("CFLAGS", "").split()
    defaults = [flag for flag in ("-O3", "-g0") if not any(own.startswith(flag[:2]) for own in chosen)]
    return Flags((*defaults, "-ffp-contract=off"))


def sanitizer_flags():
    if not SANITIZE:
        return Flags()
    checks = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")
    # Python's own flags include -fwrapv, under which UBSan lets signed overflow pass.
    return Flags((*checks, "-fno-wrapv", "-O1", "-g1", "-fno-omit-frame-pointer"), checks)


def openmp_candidates(compiler):
    if compiler.compiler_type == "msvc":
        yield Flags(("/openmp",))
        return
    yield Flags(("-fopenmp",), ("-fopenmp",))
    if sys.platform == "darwin":
        # Apple's clang understands the pragmas but ships no runtime, and Homebrew keeps libomp off the path.
        apple = Flags(("-Xpreprocessor", "-fopenmp"), ("-lomp",))
        yield apple
        if shutil.which("brew"):
            brew = subprocess.run(["brew", "--prefix", "libomp"], capture_output=True, text=True, check=False)
            home = brew.stdout.strip()
            yield apple + Flags((f"-I{home}/include",), (f"-L{home}/lib", f"-Wl,-rpath,{home}/lib"))


def links(compiler, program, flags):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "probe.c")
        source.write_text(program)
        linker_flags = [*os.environ.get("LDFLAGS", "").split(), *flags.link]
        try:
            objects = compiler.compile([str(source)], output_dir=folder, extra_postargs=list(flags.compile))
            compiler.link_executable(objects, "probe", output_dir=folder, extra_postargs=linker_flags)
        except (CompileError, LinkError):
            return False
    return True


def openmp_flags(compiler):
    if os.environ.get("FASTFOREST_NO_OPENMP") == "1":
        reason = "FASTFOREST_NO_OPENMP is set"
    else:
        for flags in openmp_candidates(compiler):
            if links(compiler, OPENMP_PROGRAM, flags):
                can_pause = links(compiler, OPENMP_PAUSE_PROGRAM, flags)
                return flags + Flags(("-DFASTFOREST_HAS_OMP_PAUSE=1",)) if can_pause else flags
        reason = "the compiler has no OpenMP (with clang, install libomp and build again)"
    warnings.warn(f"fastforest will run on one thread, because {reason}.", stacklevel=1)
    return Flags()


def discard_stale_output(flags):
    """Start afresh when a setting has changed: Cython and setuptools compare only file times."""
    environment = [os.environ.get(name) for name in ("CC", "CFLAGS", "CPPFLAGS", "LDFLAGS")]
    settings = repr((cython_version, DIRECTIVES, SUPPORT_MODULE, flags, environment))
    record = GENERATED / "settings.txt"
    if not record.exists() or record.read_text() != settings:
        shutil.rmtree(GENERATED, ignore_errors=True)
        GENERATED.mkdir(parents=True)
        record.write_text(settings)


class BuildExtensions(build_ext):
    """Translate and compile in parallel. Translating this late keeps generated C out of the sdist."""

    def build_extensions(self):
        flags = optimisation_flags(self.compiler) + openmp_flags(self.compiler) + sanitizer_flags()
        discard_stale_output(flags)
        self.parallel = self.parallel or os.cpu_count() or 1
        translated = cythonize(
            self.extensions,
            build_dir=str(GENERATED),
            compiler_directives=DIRECTIVES,
            force=self.force,
            nthreads=self.parallel,
            shared_utility_qualified_name=SUPPORT_MODULE,
        )
        sources = {extension.name: extension.sources for extension in translated}
        for extension in self.extensions:
            extension.sources = sources[extension.name]
            extension.depends = [header.as_posix() for header in headers_of(Path(extension.sources[0]))]
            extension.extra_compile_args = list(flags.compile)
            extension.extra_link_args = list(flags.link)
        super().build_extensions()


def headers_of(source):
    """Return our headers that a C file includes, directly or not."""
    names = re.findall(r'^ *#include "(.+)"', source.read_text(encoding="utf-8"), re.MULTILINE)
    direct = {HEADERS / name for name in names if (HEADERS / name).exists()}
    return direct.union(*map(headers_of, direct))


def find_extensions():
    modules = [
        Extension(".".join(source.with_suffix("").parts), [source.as_posix()], [HEADERS.as_posix()])
        for source in sorted(PACKAGE.rglob("*.pyx"))
    ]
    return [Extension(SUPPORT_MODULE, []), *modules]


if __name__ == "__main__":
    setup(
        ext_modules=find_extensions(),
        cmdclass={"build_ext": BuildExtensions},
        options={"build": {"build_base": str(BUILD)}},
    )
