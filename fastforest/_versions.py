"""What a bug report needs to know about an installation."""

import platform
import sys
from importlib import metadata

from fastforest._engine.parallel import HAS_OPENMP
from fastforest._engine.simd.kernels import instructions_in_use
from fastforest._estimator.threads import resolve_threads

_REQUIRED = ("numpy", "scipy", "scikit-learn", "narwhals", "joblib", "tqdm")
_OPTIONAL = ("pandas", "polars", "pyarrow", "duckdb", "dask", "onnx", "matplotlib")


def show_versions() -> None:
    """Print the versions in use, and whether this build uses OpenMP and vector instructions.

    "threads" is the number that `n_jobs=None` means at this moment. "vector instructions" is avx512, avx2,
    or portable if no hand-written vector kernel is in use.
    """
    facts = {
        "fastforest": sys.modules["fastforest"].__version__,
        "Python": f"{platform.python_version()} ({platform.python_implementation()})",
        "platform": platform.platform(),
        "OpenMP": "yes" if HAS_OPENMP else "no",
        "threads": resolve_threads(None) if HAS_OPENMP else 1,
        "vector instructions": instructions_in_use(),
        **{name: _version_of(name) for name in (*_REQUIRED, *_OPTIONAL)},
    }
    width = max(map(len, facts))
    for name, fact in facts.items():
        print(f"{name:>{width}}: {fact}")


def _version_of(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "not installed"
